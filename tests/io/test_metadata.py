"""Facts are taken from the part of a file that describes the image."""

import h5py
import numpy as np
import pytest
import pyuff_ustb
import writers
from scipy.io import savemat
from writers import IQ, RF

import specklestat as sst
from specklestat.scan.geometry import Geometry

CHANNELS = {"fs": 30.4e6, "fc": 7.6e6, "pitch": 3e-4, "c": 1540.0, "TXdelay": np.zeros(40)}
DEPTHS, ACROSS, ANGLES = 10 + 0.1 * np.arange(256), 0.5 * np.arange(40), np.linspace(-0.5, 0.5, 40)


def facts(scan, *names):
    return pytest.approx([scan.attrs.get(name, 0) for name in names], rel=1e-3, abs=1e-3)


def fan(radius):
    """The x and z of each sample in mm, from the middle of the probe's face."""
    distances = radius + DEPTHS[:, None]
    return distances * np.sin(ANGLES), distances * np.cos(ANGLES) - radius


@pytest.mark.parametrize("unit", [1, 1e-3])
@pytest.mark.parametrize("form", ["vectors", "planes", "turned"])
def test_an_image_grid_outranks_the_channels(tmp_path, unit, form):
    x, z = (ACROSS, DEPTHS) if form == "vectors" else np.meshgrid(ACROSS, DEPTHS)
    arrays = {"image": IQ[0], "x": unit * x, "z": unit * z}
    if form == "turned":
        arrays = {name: values.T for name, values in arrays.items()}
    savemat(tmp_path / "image.mat", arrays | {"param": CHANNELS})
    scan = sst.read(tmp_path / "image.mat")
    np.testing.assert_array_equal(scan, IQ[0])
    assert facts(scan, "sample_spacing", "pitch", "start_depth") == [0.1, 0.5, 10]
    assert "fs" not in scan.attrs


@pytest.mark.parametrize("radius", [0, 50])
def test_a_polar_grid(tmp_path, radius):
    x, z = fan(radius)
    savemat(tmp_path / "fan.mat", {"IQb": IQ[0], "x": x / 1e3, "z": z / 1e3, "param": CHANNELS})
    geometry = Geometry.of(sst.read(tmp_path / "fan.mat"))
    np.testing.assert_allclose(geometry.positions(*np.indices(x.shape)), [x, z], atol=0.01)


def test_the_pitch_of_elements_is_not_that_of_other_lines(tmp_path):
    savemat(tmp_path / "rf.mat", {"rf": RF[0], "param": {"pitch": 3e-4, "Nelements": 128}})
    assert "pitch" not in sst.read(tmp_path / "rf.mat").attrs


@pytest.mark.parametrize(
    "stated",
    [
        {"param": {"radius": 0.06, "pitch": 0.06 / 39}},
        {"probe_radius": 60, "sector_angle": np.degrees(1)},
        {"probe_radius": 0.06, "theta": ANGLES},
    ],
)
def test_a_stated_radius_and_angles(tmp_path, stated):
    savemat(tmp_path / "rf.mat", {"rf": RF[0], "fs": 2e7, **stated})
    geometry = Geometry.of(sst.read(tmp_path / "rf.mat"))
    assert (geometry.radius, geometry.line_step) == pytest.approx((60, 1 / 39))


def test_each_entry_of_a_struct_array_has_its_own_settings(tmp_path):
    entries = np.array([(RF[0], 2e7), (RF[1], 4e7)], [("rf", "O"), ("fs", "O")])
    savemat(tmp_path / "study.mat", {"scans": entries})
    assert sst.read(tmp_path / "study.mat", variable="scans[1].rf").fs == 4e7


def write_uff(path, scan, pixels):
    image = pyuff_ustb.BeamformedData(scan=scan, data=pixels.reshape(-1, 1, 1, 1))
    image.write(str(path), "image", ignore_missing_compulsory_fields=True)
    return sst.read(path)


def point(x, z):
    return pyuff_ustb.Point(distance=np.hypot(x, z), azimuth=np.arctan2(x, z), elevation=0.0)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("origins", ["apex", "each line"])
def test_a_uff_sector(tmp_path, order, origins):
    x, z = np.array(fan(60)) / 1e3
    origin, depths = point(0.0, -0.06), (60 + DEPTHS) / 1e3
    if origins == "each line":
        origin = [point(0.06 * np.sin(angle), 0.06 * np.cos(angle) - 0.06) for angle in ANGLES]
        depths = DEPTHS / 1e3
    places = {"x": x.ravel(order), "y": np.zeros(x.size), "z": z.ravel(order)}
    sector = pyuff_ustb.SectorScan(azimuth_axis=ANGLES, depth_axis=depths, origin=origin, **places)
    scan = write_uff(tmp_path / "fan.uff", sector, IQ[0].ravel(order))
    np.testing.assert_array_equal(scan, IQ[0])
    assert facts(scan, "probe_radius", "start_depth", "sector_angle") == [60, 10, np.degrees(1)]


def test_uff_whose_first_pixel_is_blank_is_still_iq(tmp_path):
    values = IQ[0].copy()
    values[:9] = 0
    grid = pyuff_ustb.LinearScan(x_axis=ACROSS / 1e3, z_axis=DEPTHS / 1e3)
    np.testing.assert_array_equal(write_uff(tmp_path / "iq.uff", grid, values.T), values)


def test_plus_tags_real_rf_as_i_and_q_too(tmp_path):
    from scipy.signal import hilbert

    writers.plus(writers.BY_LINE, "RF_I_LINE_Q_LINE", "FM")(tmp_path / "real.mha")
    np.testing.assert_array_equal(sst.read(tmp_path / "real.mha"), RF)
    analytic = hilbert(writers.BY_LINE)
    lines = np.stack([analytic.real, analytic.imag], axis=2).reshape(2, 80, 256)
    writers.plus(lines, "RF_I_LINE_Q_LINE", "FM")(tmp_path / "analytic.mha")
    np.testing.assert_array_equal(sst.read(tmp_path / "analytic.mha"), analytic.swapaxes(1, 2))


@pytest.mark.parametrize(("code", "cause"), [(3, "pulsed Doppler"), (2, "not supported")])
def test_a_clarius_stream_is_what_its_id_says(tmp_path, code, cause):
    (tmp_path / "other.raw").write_bytes(writers.clarius_raw(writers.PAIRS, 4, code))
    with pytest.raises(sst.InputError, match=cause):
        sst.read(tmp_path / "other.raw")


@pytest.mark.parametrize(
    ("probe", "steered", "expected"),
    [
        ("radius: 45 mm", False, [45, 0]),
        ("radius: 45 mm", True, [45, 39]),
        ("pitch: 200 um", True, [3.9 / np.tan(np.radians(19.5)), 39]),
    ],
)
def test_a_clarius_fan(tmp_path, probe, steered, expected):
    text = writers.sidecar(2).replace("pitch: 200 um", probe)
    for line in range(40) if steered else ():
        text = text.replace("angle: 0 ", f"angle: {line - 19.5} ", 1)
    (tmp_path / "fan.yml").write_text(text, encoding="utf-8")
    (tmp_path / "fan.raw").write_bytes(writers.clarius_raw(writers.BY_LINE, 2))
    assert facts(sst.read(tmp_path / "fan.raw"), "probe_radius", "sector_angle") == expected


def verasonics(path, grid, **more):
    workspace = {"IQData": np.moveaxis(IQ, 0, -1), "PData": grid, "Trans": {"frequency": 3.08}}
    savemat(path, workspace | more)
    return sst.read(path)


def test_a_squeezed_verasonics_buffer(tmp_path):
    path, grid = tmp_path / "squeezed.mat", {"PDelta": [1, 0, 0.5], "Size": [256, 40, 1]}
    np.testing.assert_array_equal(verasonics(path, grid), IQ)
    with pytest.raises(sst.InputError, match="planes or pages"):
        verasonics(path, {"PDelta": [1, 1, 0.5], "Size": [256, 40, 2]})
    with pytest.raises(sst.InputError, match="planes or pages"):
        verasonics(path, grid, Resource={"InterBuffer": {"pagesPerFrame": 2}})


def test_a_polar_verasonics_grid(tmp_path):
    grid = {"Coord": "polar", "PDelta": [1 / 39, 2, 0], "Origin": [0, 0, -120]}
    geometry = Geometry.of(verasonics(tmp_path / "polar.mat", grid))
    expected = [255 * np.sin(0.5), 255 * np.cos(0.5) - 60]
    np.testing.assert_allclose(geometry.positions(255, 39), expected)


@pytest.mark.parametrize(
    "given",
    [
        {"fs": 4e7, "sample_spacing": 0.1},
        {"geometry": "linear", "probe_radius": 60},
        {"geometry": "ivus", "sector_angle": 60},
        {"pitch": 0.3, "probe_radius": 60, "sector_angle": 60},
        {"kind": "rf", "dynamic_range": 60},
    ],
)
def test_options_that_contradict_each_other(tmp_path, given):
    np.save(tmp_path / "rf.npy", RF)
    with pytest.raises(sst.InputError, match="contradicts"):
        sst.read(tmp_path / "rf.npy", **given)
    with pytest.raises(sst.InputError, match="contradicts"):
        sst.as_scan(RF, **given)


def test_options_that_agree():
    agreeing = {"pitch": 1.6, "probe_radius": 60, "sector_angle": 60}
    assert sst.as_scan(RF, fs=4e7, sample_spacing=0.0193, **agreeing).sector_angle == 60


def test_a_struct_array_of_version_73_is_not_searched_for_each_entry(tmp_path, monkeypatch):
    path = tmp_path / "study.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        entries = [file.create_dataset(f"#refs#/{at}", data=RF[at % 2].T).ref for at in range(9)]
        file["data/rf"] = np.array(entries, h5py.ref_dtype)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    monkeypatch.setattr(h5py.Dataset, "name", property(lambda _: pytest.fail("it was searched")))
    np.testing.assert_array_equal(sst.read(path, variable="data[7].rf"), RF[1])
