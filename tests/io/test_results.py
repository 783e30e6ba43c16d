import numpy as np
import pytest
import scenes
from scipy.io import loadmat

import specklestat as sst
from specklestat.scan.geometry import Geometry

CONVEX = {"fs": 20e6, "probe_radius": 40, "sector_angle": 50}


@pytest.fixture
def scan():
    frames = [scenes.speckle(shape=(120, 60), seed=seed) for seed in range(2)]
    return sst.as_scan(np.array(frames), kind="envelope", **CONVEX)


def test_matlab_gets_frames_last_with_positions_and_facts(scan, tmp_path):
    result = sst.nakagami(scan, window=(15, 9), exclude=True)
    sst.save(result, tmp_path / "maps.MAT")
    stored = loadmat(tmp_path / "maps.MAT", simplify_cells=True)
    np.testing.assert_array_equal(stored["m"][:, :, 1], result["m"][1])
    assert stored["grid_x_mm"][0, -1] == pytest.approx(40 * np.sin(np.radians(25)))
    assert (
        stored["attributes"]["fs"] == 20e6 and stored["attributes"]["settings"] == result.settings
    )
    indices = [stored[name] for name in ("frame", "depth", "line")]
    assert all(np.asarray(each).dtype == float for each in indices)
    assert isinstance(stored["attributes"]["line_count"], float)
    with pytest.raises(sst.InputError, match="loadmat"):
        sst.load(tmp_path / "maps.MAT")


def test_names_that_matlab_would_confuse_are_refused(scan, tmp_path):
    with pytest.raises(sst.InputError, match="two things a_b"):
        sst.save(scan.to_dataset(name="a b").assign(a_b=scan), tmp_path / "maps.mat")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["scan", "mine", None])
@pytest.mark.parametrize("crop", [{}, {"depth": slice(30, 100), "line": slice(5, 40)}])
def test_a_saved_scan_is_read_in_its_place(scan, tmp_path, name, crop):
    part = scan.isel(crop)
    sst.save(part.to_dataset(name=name, promote_attrs=True) if name else part, tmp_path / "s.nc")
    read = sst.read(tmp_path / "s.nc")
    np.testing.assert_array_equal(read, part)
    corners = [0, 69], [0, 34]
    np.testing.assert_allclose(
        Geometry.of(read).positions(*corners), Geometry.of(part).positions(*corners)
    )


def test_a_thinned_scan_is_read_without_a_false_scale(scan, tmp_path):
    sst.save(scan[:, ::2], tmp_path / "s.nc")
    assert Geometry.of(sst.read(tmp_path / "s.nc")).spacing is None


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    sst.save(sst.as_scan(np.ones((16, 16)), kind="envelope"), "~/scan.nc")
    assert (tmp_path / "home/scan.nc").exists() and sst.load("~/scan.nc").scan.shape == (16, 16)
