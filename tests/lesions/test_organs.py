"""Organs as data, and guards that fail if a shipped network is dropped, swapped or ignored."""

import hashlib
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes
from PIL import Image
from scipy import ndimage, special

import specklestat as sst
from specklestat.lesions import networks, organ_segmentation
from specklestat.lesions.bmode import BmodeImage, brighten, prepare_images
from specklestat.lesions.organ_segmentation import OrganSegmentation, detect_lesions
from specklestat.lesions.organs import WEIGHTS, load_shipped_organs
from specklestat.simulate import Tumour, liver

ORGANS = load_shipped_organs()
SHAPE = (240, 300)
ROWS, COLUMNS = np.indices(SHAPE)
LESION = np.hypot((ROWS - 85) / 28, (COLUMNS - 170) / 42) < 1


def simulate_breast(decibels):
    """A linear probe's B-mode image of layered tissue, with an oval lesion of this contrast."""
    layers = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), (2, 20))
    level = layers / layers.std() * np.where(LESION & bool(decibels), 0.5, 3) + decibels * LESION
    grey = 125 + 70 * np.log10(
        ndimage.gaussian_filter(scenes.speckle(1, level, SHAPE, (2, 4)), 0.7)
    )
    return sst.as_scan(np.clip(grey, 0, 255).astype(np.uint8), kind="bmode")


def simulate_liver_image(contrast):
    scan, _ = liver([Tumour(x=18, z=55, radius=13, density=12, contrast=contrast)], rng=1)
    return BmodeImage.of(prepare_images(scan)[0]).grey


@pytest.fixture
def model(tmp_path):
    """A user's model, which needs no training because it borrows the breast's network."""
    (folder := tmp_path / "my model").mkdir()
    shutil.copy(WEIGHTS / "breast.onnx", folder)
    settings = replace(ORGANS["breast"].postprocessing, calibration=None)
    replace(ORGANS["breast"], name="kidney", postprocessing=settings).write(folder / "model.json")
    return folder


def test_every_shipped_weight_file_has_its_hash_recorded():
    package, readme = Path(sst.__file__).parent, Path(__file__).parents[2] / "training/README.md"
    recorded = dict(re.findall(r"\| `(\S+\.onnx)` \| `([0-9a-f]{64})`", readme.read_text("utf-8")))
    files = list(package.rglob("*.onnx"))
    assert {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in files} == recorded
    assert sum(file.stat().st_size for file in files) < 30e6


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"organ": "breast"}, {"breast.onnx"}),
        ({"organ": "breast", "seed": (85, 170)}, {"breast.onnx"}),
        ({"organ": "liver"}, {"liver-1.onnx", "liver-2.onnx"}),
    ],
)
def test_an_organ_runs_its_own_networks_and_no_others(options, expected, monkeypatch, recwarn):
    used = set()

    def record(organ, network, grey):
        used.add(network.file)
        return networks.run_organ_network(organ, network, grey)

    monkeypatch.setattr(organ_segmentation, "run_organ_network", record)
    sst.locate(simulate_breast(-16), **options)
    assert used == expected


def test_both_liver_networks_count_in_the_result():
    grey, organ = simulate_liver_image(-5), ORGANS["liver"]
    first, second = (
        OrganSegmentation(replace(organ, networks=[each]), grey).channels["lesion"]
        for each in organ.networks
    )
    assert np.abs(first - second).max() > 0.1
    both = OrganSegmentation(organ, grey).channels["lesion"]
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-5)


@pytest.mark.parametrize("gamma", [1.5, 2.0])
def test_a_darker_grey_curve_is_undone(gamma):
    grey = simulate_breast(-16).values / np.float32(255)
    grey /= np.quantile(grey, 0.995)
    typical = float(np.median(grey))
    np.testing.assert_allclose(brighten(grey**gamma, typical), grey, atol=0.01)
    np.testing.assert_array_equal(brighten(grey**0.7, typical), grey**0.7)
    assert not brighten(np.zeros_like(grey), typical).any()


def test_a_breast_lesion_is_found_and_plain_tissue_is_left_alone():
    found = sst.locate(simulate_breast(-16), organ="breast")
    assert scenes.dice(found.labels, LESION) > 0.88 and "liver" not in found
    assert not sst.locate(simulate_breast(0), organ="breast").labels.any()


def test_a_faint_lesion_scores_lower_than_a_plain_one():
    images = {
        "breast": [simulate_breast(decibels).values / np.float32(255) for decibels in (-1, -16)],
        "liver": [simulate_liver_image(contrast) for contrast in (-1.5, -9)],
    }
    for name, pair in images.items():
        found = (OrganSegmentation(ORGANS[name], grey).detections for grey in pair)
        faint, plain = (max((each.score for each in own), default=0) for own in found)
        assert faint < plain - 0.15 and plain > 0.7


@pytest.mark.parametrize("organ", ORGANS.values(), ids=ORGANS)
def test_the_score_is_the_calibration_of_both_channels(organ):
    channels = {"lesion": 0.8 * LESION, "confidence": 0.3 * LESION}
    [found] = detect_lesions(channels, organ.postprocessing)
    logit = np.dot(organ.postprocessing.calibration, [1, np.log(4), np.log(3 / 7)])
    assert found.score == pytest.approx(special.expit(logit)) and 0.1 < found.score < 0.9


def test_scores_of_raw_echo_rise_with_contrast_and_are_not_called_probabilities(run, tmp_path):
    lesion = scenes.rounded_square(half=0.06)
    faint, plain = (scenes.speckle(1, decibels * lesion) for decibels in (-2.5, -9))
    low, high = (float(sst.locate(each).probability.max()) for each in (faint, plain))
    assert low < high - 0.02
    np.save(file := tmp_path / "scan.npy", plain)
    run("locate", file, "-o", tmp_path / "out")
    assert "not probabilities" in (tmp_path / "out/report.html").read_text("utf-8")


def test_real_breasts_are_refused_by_the_learnt_test_for_a_liver(data):
    organ, fooled = ORGANS["liver"], 0
    for path in sorted(data.glob("breast/test/*.jpg"))[:8]:
        grey = BmodeImage.of(prepare_images(sst.read(path))[0]).grey
        assert not OrganSegmentation(organ, grey).organ_probability.any()
        found = OrganSegmentation(replace(organ, networks=organ.networks[:1]), grey)
        assert not found.organ_probability.any()
        del found.channels["presence"], found.organ_probability
        fooled += found.organ_probability.any()
    assert fooled  # Without that channel, the first network takes some of these for a liver.


def test_a_users_model_serves_python_the_command_and_a_study(model, run, tmp_path):
    Image.fromarray(simulate_breast(-16).values).save(file := tmp_path / "scan.png")
    found = sst.locate(sst.read(file), model=model)
    assert scenes.dice(found.labels, LESION) > 0.88 and "liver" not in found
    assert "diagnoses): 1" in run("locate", file, "--model", model, "-o", tmp_path / "out")
    assert "not probabilities" in (tmp_path / "out/report.html").read_text("utf-8")
    assert "user's own images" in (tmp_path / "out/methods.txt").read_text("utf-8")
    run("batch", file, "--organ", model, "--workers", 1, "-o", tmp_path / "study")
    assert pd.read_csv(tmp_path / "study/lesions.csv").samples.item() == (found.labels > 0).sum()
    assert "user's own images" in (tmp_path / "study/methods.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer specklestat"),
        ({"format": "plaque"}, "does not describe a lesion model"),
        ({"networks": []}, "lists no network"),
        ({"networks": [{"file": "../x", "shape": [], "channels": [], "sha256": ""}]}, "beside"),
    ],
)
def test_a_model_that_cannot_be_used_is_explained(model, change, message):
    path = model / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | change))
    with pytest.raises(sst.InputError, match=message):
        sst.locate(simulate_breast(0), model=model)


def test_a_truncated_network_and_a_second_choice_are_refused(model):
    with pytest.raises(sst.InputError, match="only one"):
        sst.locate(simulate_breast(0), organ="liver", model=model)
    (model / "breast.onnx").write_bytes((WEIGHTS / "breast.onnx").read_bytes()[:1000])
    with pytest.raises(sst.InputError, match="missing or corrupt"):
        sst.locate(simulate_breast(0), model=model)
