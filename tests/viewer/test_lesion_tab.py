"""Following a lesion, using a trained model and collecting outlines, in a real window."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import scenes
from driving import settle

import specklestat as sst
from specklestat.io.manifest import read_manifest
from specklestat.lesions.organs import WEIGHTS, load_shipped_organs

pytestmark = pytest.mark.slow
SHAPE = (160, 240)
ROWS, COLUMNS = np.indices(SHAPE)
MASKS = [np.hypot(ROWS - 60, COLUMNS - 80 - 15 * n) < 24 for n in range(3)]


def test_a_lesion_is_followed_corrected_and_added_to_a_training_set(panel, press, tmp_path):
    echo = [scenes.speckle(1, -16.0 * m, SHAPE, (2, 4), seed=n) for n, m in enumerate(MASKS)]
    grey = np.clip(130 + 60 * np.log10(echo), 0, 255).astype(np.uint8)
    sst.save(sst.as_scan(grey, kind="bmode", sample_spacing=1, pitch=1), tmp_path / "cine.nc")
    panel.viewer.open(tmp_path / "cine.nc", plugin="specklestat")
    settle(panel)
    tab = panel.tab("Lesions")
    assert "Click in one first" in press(tab, "Follow")
    panel.viewer.dims.set_current_step(0, 0)
    to_world = panel.viewer.layers[0].data_to_world
    tab.point([to_world((0, 60, 80))])
    settle(panel)
    assert "in 3 frames" in press(tab, "Follow")
    labels = panel.viewer.layers["candidates"].data
    assert min(scenes.dice(*pair) for pair in zip(labels, MASKS, strict=True)) > 0.85

    panel.viewer.dims.set_current_step(0, 2)
    tab.point([to_world((2, 60, 128))], inside=False)
    settle(panel)
    assert labels.max() == 1 and labels[2, 60, 105] and not labels[2, 60, 128]
    tab.add_outline(tmp_path / "few.csv", "P1")
    settle(panel)
    [row] = read_manifest(tmp_path / "few.csv")
    frame = sst.read(row.path("file"), **row.hints)
    assert (frame == grey[2]).all() and (sst.read_mask(row.path("roi"), frame) == labels[2]).all()

    shutil.copy(WEIGHTS / "breast.onnx", tmp_path)
    replace(load_shipped_organs()["breast"], name="mine").write(tmp_path / "model.json")
    assert "diagnoses): 1." in press(tab, "My model", tmp_path / "model.json")
