"""What a command says beside its results, when its input is doubtful."""

import numpy as np
import pytest
from scipy import ndimage, signal
from scipy.io import savemat

import specklestat as sst
from specklestat.maps.methods import describe_map_result
from specklestat.maps.regions.display import format_region_table
from specklestat.report.facts import list_cautions


@pytest.fixture(scope="module")
def liver():
    return sst.simulate.liver(rng=0)[0]


@pytest.mark.parametrize(("given", "notes"), [("40MHz", 1), ("12.1MHz", 0), (None, 0)])
def test_a_rate_that_contradicts_the_file_is_noted(liver, tmp_path, given, notes):
    savemat(tmp_path / "scan.mat", {"rf": liver.values, "fs": 12e6})
    said = list_cautions(sst.read(tmp_path / "scan.mat", fs=given))
    expected = "The sampling rate is taken as 40 MHz, though the file says 12 MHz."
    assert [each for each in said if "file says" in each] == [expected] * notes


def test_filtered_noise_is_noted_and_echo_is_not(liver):
    receiver = signal.butter(4, [0.2, 0.6], "band", output="sos")
    noise = signal.sosfilt(receiver, np.random.default_rng(0).normal(size=(1500, 192)), axis=0)
    assert "unrelated" in " ".join(list_cautions(sst.as_scan(noise + 7, kind="rf")))
    assert "unrelated" not in " ".join(list_cautions(liver))


def test_of_real_scans_only_the_probe_in_air_is_noted(data):
    names = "terason/1.mat", "terason/2.mat", "ultrasonix/phant1.rf", "itk/MouseLiverRF.mha"
    air = "plus/UltrasonixLinearRfData.igs.mha"
    said = {name: " ".join(list_cautions(sst.read(data / name))) for name in (*names, air)}
    assert [name for name in said if "unrelated" in said[name]] == [air]


def test_a_phantom_as_uneven_as_tissue_is_noted(run, tmp_path, recwarn):
    phantom = sst.simulate.reference_phantom(1, rng=0)
    sst.ReferencePhantom.of(phantom * np.linspace(0.3, 1, phantom.shape[-1]))  # as a sector fades
    assert not recwarn.list
    anatomy = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=phantom.shape[-2:]), 15)
    sst.save(phantom * 10 ** (4 * anatomy / anatomy.std() / 20), path := tmp_path / "tissue.nc")
    with pytest.warns(UserWarning, match="not uniform"):
        sst.ReferencePhantom.of(sst.read(path))
    options = ["--phantom", path, "--reference-attenuation", "0.5", "-o", tmp_path / "out"]
    assert "Note: The phantom is not uniform" in run("spectral", path, *options)
    assert "not uniform" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_window_in_pulses_is_the_literatures_only_with_a_scale(liver):
    for scan, is_scaled in ((liver, True), (sst.as_scan(liver.values, kind="rf"), False)):
        said = " ".join(describe_map_result(sst.nakagami(scan, window="3 pulses")))
        assert ("was not a square" not in said) == is_scaled
        assert (
            "moment m, 3 pulses" in format_region_table(sst.region_statistics(scan))
        ) == is_scaled
