import numpy as np
import pytest
import scenes
from driving import screenshot, settle, show

import specklestat as sst
from specklestat.lesions.subject import CANDIDATES
from specklestat.toolkit.widgets import layers


def test_an_outlined_lesion_shows_its_features_and_follows_the_brush(panel):
    mask = scenes.rounded_square((240, 240))
    grey = 120 + 20 * np.log10(scenes.speckle(1, -20.0 * mask, mask.shape))
    scan = sst.as_scan(grey.astype("u1"), kind="bmode", pitch=0.1, sample_spacing=0.1)
    opened, tab = show(panel, scan), panel.tab("Lesions")
    panel.tabs.setCurrentIndex(panel.tools.index(tab))
    layer = tab.show_layer(layers.create_labels_layer(opened, mask.astype("u2"), CANDIDATES))
    settle(panel)
    before = tab.features.row["area_mm2"]
    assert tab.features.table.item(0, 0).text() == "Long axis (mm)"
    layer.paint((120, 150), 1)
    settle(panel)
    expected = sst.lesion_table(scan, opened.grid.sampled(layer.data)).iloc[0]
    assert tab.features.row["area_mm2"] > before
    for name in ("solidity", "echogenicity", "posterior_echo"):
        assert tab.features.row[name] == pytest.approx(expected[name])
    screenshot(panel, "lesion-features")
    layer.selected_label = 2
    settle(panel)
    assert tab.features.table.rowCount() == 0
