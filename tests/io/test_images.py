import numpy as np
import pydicom
import pytest
import writers
from PIL import Image
from writers import GREY

import specklestat as sst

DARK = GREY // 3


def amplitudes(path, **hints):
    return sst.envelope(sst.read(path, dynamic_range=60, **hints)).values


def deepened(grey, bits):
    return np.rint(grey / 255 * (2**bits - 1)).astype("u2")


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_dark_dicom_reads_the_same_at_any_depth(tmp_path, bits):
    writers.dicom(tmp_path / "8.dcm", pixels=(DARK, "MONOCHROME2", 8))
    writers.dicom(tmp_path / "deep.dcm", pixels=(deepened(DARK, bits), "MONOCHROME2", bits))
    expected = amplitudes(tmp_path / "8.dcm")
    np.testing.assert_allclose(amplitudes(tmp_path / "deep.dcm"), expected, rtol=0.005)


def test_an_unknown_white_is_asked_for(tmp_path):
    Image.fromarray(DARK[0]).save(tmp_path / "8.png")
    Image.fromarray(deepened(DARK[0], 12)).save(tmp_path / "12.png")
    with pytest.raises(sst.InputError, match="which level is white"):
        amplitudes(tmp_path / "12.png", kind="bmode")
    with pytest.raises(sst.InputError, match="above its `white_level=`"):
        amplitudes(tmp_path / "12.png", kind="bmode", white_level=255)
    found = amplitudes(tmp_path / "12.png", kind="bmode", white_level=4095)
    np.testing.assert_allclose(found, amplitudes(tmp_path / "8.png"), rtol=0.005)


@pytest.mark.parametrize("name", ["flow.dcm", "deep.dcm", "flow.png"])
def test_colour_flow_is_no_echo(tmp_path, name):
    colours, expected = np.repeat(GREY[..., None], 3, axis=-1), GREY.copy()
    colours[:, 100:160, 10:30, 1:] = 20
    colours[:, 100:160, 10:30, 0] |= 128
    colours[:, 170:] = colours[:, :80] = 40, 60, 100  # banners, larger than the scan
    expected[:, 100:160, 10:30] = expected[:, 170:] = expected[:, :80] = 0
    writers.dicom(tmp_path / "flow.dcm", pixels=(colours, "RGB", 8))
    writers.dicom(tmp_path / "deep.dcm", pixels=(deepened(colours, 12), "RGB", 12))
    Image.fromarray(colours[0]).save(tmp_path / "flow.png")
    np.testing.assert_array_equal(sst.read(tmp_path / name, frames=0), expected[0])
    assert np.isnan(amplitudes(tmp_path / name, frames=0)[100:160, 10:30]).all()


@pytest.mark.parametrize("gain", [0.4, 1])
@pytest.mark.parametrize("tint", [(1, 0.8, 0.5), (0.85, 0.9, 1), (1, 0.97, 0.93)])
def test_a_tinted_image_keeps_its_echo(tmp_path, tint, gain):
    colours = np.rint(gain * GREY[0, ..., None] * tint).astype("u1")
    (picture := Image.fromarray(colours)).save(tmp_path / "tinted.png")
    np.testing.assert_allclose(
        sst.read(tmp_path / "tinted.png").astype(int), np.array(picture.convert("L")), atol=1
    )


@pytest.mark.parametrize(
    ("timing", "rate"),
    [
        ({"FrameTime": 40}, 25),
        ({"FrameTimeVector": [0, 33, 33, 34]}, 30),
        ({"FrameTimeVector": [0, 33, 33, 200]}, None),
        ({}, None),
    ],
)
def test_a_cine_has_a_rate_only_if_it_is_even(tmp_path, timing, rate):
    frames = np.concatenate([GREY, GREY]), "MONOCHROME2", 8
    writers.dicom(tmp_path / "cine.dcm", pixels=frames, **timing)
    assert sst.read(tmp_path / "cine.dcm").attrs.get("frame_rate") == pytest.approx(rate)


@pytest.mark.parametrize("form", ["plain", "colour", "run lengths"])
def test_a_long_cine_is_read_a_frame_at_a_time(tmp_path, monkeypatch, form):
    pixels = (
        (np.repeat(GREY[..., None], 3, -1), "RGB") if form == "colour" else (GREY, "MONOCHROME2")
    )
    writers.dicom(path := tmp_path / "cine.dcm", pixels=(*pixels, 8))
    if form == "run lengths":
        (data := pydicom.dcmread(path)).compress(pydicom.uid.RLELossless)
        data.save_as(path)
    for module in ("reader", "formats.dicom"):
        monkeypatch.setattr(f"specklestat.io.{module}.EAGER_BYTES", 0)
    monkeypatch.setattr("specklestat.io.candidates.MAX_BYTES", GREY[0].size)
    np.testing.assert_array_equal(sst.read(path)[::-1], GREY[::-1])
