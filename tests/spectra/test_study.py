"""The command and `batch`, on the simulated fatty liver."""

import numpy as np
import pandas as pd
import pytest

import specklestat as sst


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steatosis")
    np.save(folder / "phantom.npy", sst.simulate.reference_phantom(2, rng=0))
    for name, attenuation, backscatter in (("lean", 0.55, 1e-3), ("fat", 1.0, 8e-3)):
        scan, truth = sst.simulate.fatty_liver(attenuation, backscatter, rng=1)
        np.save(folder / f"{name}.npy", scan)
    np.save(folder / "box.npy", truth["labels"].values)
    rows = "file,roi,subject,grade,fs\nlean.npy,box.npy,a,S0,12\nfat.npy,box.npy,b,S3,12"
    (folder / "study.csv").write_text(rows)
    return folder


def test_the_command(study, run, tmp_path):
    words = "spectral", study / "fat.npy", "--roi", study / "box.npy", "-o", tmp_path / "out"
    words += "--fs", 12
    phantom = "--phantom", study / "phantom.npy"
    assert "Give --reference-attenuation" in run(*words, *phantom, status=1)
    run(*words, *phantom, "--reference-attenuation", 0.5, "--frequency", "3MHz")
    row = pd.read_csv(tmp_path / "out/regions.csv").iloc[0]
    assert row.attenuation_low < 1.0 < row.attenuation_high
    assert row.backscatter_low < 9.03 < row.backscatter_high
    maps = sst.load(tmp_path / "out/maps.nc")
    assert float(maps.attenuation[600:1000, 110:200].mean()) == pytest.approx(1.0, abs=0.04)
    assert "relative to this phantom" in (tmp_path / "out/report.html").read_text("utf-8")
    methods = (tmp_path / "out/methods.txt").read_text("utf-8")
    assert "exponent was estimated" in methods and "homodyned-K" in methods
    assert "scatterer diameter" not in methods
    (numbers,) = (tmp_path / "out/figures").glob("*spectra*.csv")
    spectrum = pd.read_csv(numbers).query("fraction_used > 0.9")
    truth = 9.03 + (1.5 - 3.5) * 10 * np.log10(spectrum.frequency_mhz / 3)
    error = spectrum.measured_db - truth
    assert len(spectrum) > 8 and error.std() < 0.7 and abs(error.mean()) < 3
    assert "depend on the scanner" in run(*words, "--overwrite")


@pytest.mark.slow
def test_backscatter_rises_with_fat_in_a_study(study, tmp_path):
    options = {"phantom": study / "phantom.npy", "reference_attenuation": 0.5, "workers": 1}
    table = sst.batch(study / "study.csv", tmp_path / "out", **options)
    assert table.attenuation.tolist() == pytest.approx([0.55, 1.0], abs=0.04)
    assert table.backscatter[1] - table.backscatter[0] > 6
    subjects = pd.read_csv(tmp_path / "out/subjects.csv")
    assert subjects.attenuation.tolist() == pytest.approx(table.attenuation.tolist(), abs=1e-4)
    assert sst.batch(study / "study.csv", tmp_path / "out", **options).attrs["recalled"] == 2
    other = sst.batch(
        study / "study.csv", tmp_path / "out", **options | {"reference_attenuation": 0.6}
    )
    assert (other.attenuation - table.attenuation).tolist() == pytest.approx([0.1, 0.1], abs=0.005)


@pytest.mark.slow
def test_a_study_can_keep_each_scans_maps(study, tmp_path):
    table = sst.batch(study / "study.csv", tmp_path / "out", analyses="spectral", workers=1)
    assert table.mean_frequency_scanner[1] < table.mean_frequency_scanner[0]
    assert (tmp_path / "out" / table.folder[0] / "spectral/maps.nc").exists()
