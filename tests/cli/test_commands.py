import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scenes
import xarray as xr

import specklestat as sst
from specklestat.cli.app import list_commands
from specklestat.io.tables import write_table


@pytest.fixture
def scan(tmp_path):
    np.save(tmp_path / "scan.npy", scenes.counts((600, 96)))
    return tmp_path / "scan.npy"


def test_map_writes_what_the_library_computes(run, scan, tmp_path):
    run("map", scan, "-o", tmp_path / "out", "--fs", "20MHz", "--pitch", "0.2")
    saved = xr.load_dataset(tmp_path / "out/maps.nc")
    xr.testing.assert_equal(saved, sst.nakagami(sst.read(scan, fs=20e6, pitch=0.2)))
    assert (saved.fs, saved.format_version) == (20e6, 3)
    assert pd.read_csv(tmp_path / "out/regions.csv").m.item() == pytest.approx(0.95, abs=0.08)
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "20 MHz" in report
    linked = re.findall(r"""(?:src|href)=["']?([^"',>]*)|url\(|@import""", report)
    assert linked and set(linked) == {"data:image/png;base64"}


def test_a_stack_streams_and_a_blank_frame_is_missing(run, tmp_path):
    frame = scenes.counts((600, 96))
    np.save(tmp_path / "cine.npy", [0 * frame, frame, frame[::-1]])
    run("map", tmp_path / "cine.npy", "-o", tmp_path / "out", "--method", "mkl")
    expected = sst.nakagami(sst.read(tmp_path / "cine.npy"), method="mkl", exclude=True)
    xr.testing.assert_equal(sst.load(tmp_path / "out/maps.nc"), expected)
    assert pd.read_csv(tmp_path / "out/regions.csv").m.isna().tolist() == [True, False, False]


def test_results_are_not_overwritten_unasked(run, scan, tmp_path):
    run("map", scan, "-o", tmp_path)
    assert "replace them with --overwrite" in run("map", scan, "-o", tmp_path, status=1)
    run("map", scan, "-o", tmp_path, "--overwrite", "--method", "mkl")
    assert "kernel" in sst.load(tmp_path / "maps.nc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--window", "999x9"], "smaller --window"),
        (["--kind", "bmode"], "log-compressed"),
        (["--fs", "40Hz"], "--fs"),
        (["--band", "2-5MHz"], "Give --fs"),
        (["--frames", "3"], "none of the frames"),
        (["--roi", "nowhere.png"], "no file"),
    ],
)
def test_a_failed_run_says_why_and_leaves_nothing(run, scan, tmp_path, options, message):
    assert message in run("map", scan, "-o", tmp_path / "out", *options, status=1)
    assert list(tmp_path.iterdir()) == [scan]


def test_info_tells_guesses_from_facts(run, scan):
    lines = {line[:13].strip(): line for line in run("info", scan, "--fs", "20").splitlines()}
    assert "guessed" in lines["signal"] and "given" in lines["sampling rate"]
    assert "assumed" in lines["sound speed"]


def test_locate_scores_against_a_reference(run, tmp_path):
    lesion = scenes.rounded_square()
    np.save(tmp_path / "scan.npy", scenes.speckle(np.where(lesion, 0.5, 1)))
    np.save(tmp_path / "mine.npy", lesion)
    run(
        "locate",
        tmp_path / "scan.npy",
        "-o",
        tmp_path / "out",
        "--reference",
        tmp_path / "mine.npy",
    )
    assert pd.read_csv(tmp_path / "out/agreement.csv").dice.item() > 0.94
    assert scenes.dice(sst.read_mask(tmp_path / "out/labels.nrrd", lesion), lesion) > 0.94
    assert "not diagnoses" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_demo(run, tmp_path):
    run("demo", "-o", tmp_path)
    assert len(pd.read_csv(tmp_path / "candidates.csv")) == 1
    assert "simulated" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cited = (tmp_path / "methods.bib").read_text(encoding="utf-8")
    assert all(key in cited for key in ("tsui2014", "alkadi2019", "xu2022", "vegas2014chapter"))


@pytest.mark.skipif(sys.platform == "win32", reason="no such names")
def test_a_file_name_stays_text_in_html(run, scan, tmp_path):
    run("map", scan.rename(tmp_path / "<img src=x> $_{ \u00e9.npy"), "-o", tmp_path / "out")
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;" in report and "<img src=x>" not in report


def test_text_stays_text_in_csv(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "-5", "007", "@x"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["'=a", "'=1+1", "-5", "007", "'@x"]


def test_saved_results_are_versioned(tmp_path):
    result = sst.nakagami(scenes.speckle())
    sst.save(result, tmp_path / "maps.nc")
    xr.testing.assert_equal(sst.load(tmp_path / "maps.nc"), result)
    with pytest.raises(sst.InputError, match="exists"):
        sst.save(result, tmp_path / "maps.nc")
    result.assign_attrs(format_version=4).to_netcdf(tmp_path / "later.nc")
    with pytest.raises(sst.InputError, match="newer specklestat"):
        sst.load(tmp_path / "later.nc")


def test_import_and_help_load_nothing_heavy():
    code = (
        "import sys, specklestat.cli as cli; cli.build_app()(['--help'], standalone_mode=False);"
        "print('loaded', *sorted({'numpy', 'numba', 'xarray', 'matplotlib'} & set(sys.modules)))"
    )
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert output.stdout.endswith("loaded\n")


def test_the_viewer_says_what_it_needs(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "napari", None)
    assert 'pip install ".[viewer]"' in run("view", status=1)


def test_an_input_is_never_replaced(run, tmp_path):
    np.save(tmp_path / "scan.npy", scenes.speckle(1, 8.0 * scenes.rounded_square()))
    run("locate", tmp_path / "scan.npy", "-o", tmp_path)
    words = "map", tmp_path / "scan.npy", "--roi", tmp_path / "maps.nc", "-o", tmp_path
    assert "would replace" in run(*words, "--overwrite", status=1)
    assert "labels" in xr.load_dataset(tmp_path / "maps.nc")


def test_another_models_map_is_summarised_and_clipping_is_noted(run, tmp_path):
    np.save(tmp_path / "scan.npy", scenes.speckle().clip(max=2))
    said = run("map", tmp_path / "scan.npy", "--model", "gamma", "-o", tmp_path)
    assert "of the first frame is clipped" in said and "shape median" in said
    assert pd.read_csv(tmp_path / "regions.csv").shape_median[0] == pytest.approx(3.14, rel=0.03)


def test_implausible_input_is_questioned(run, tmp_path):
    np.save(tmp_path / "scan.npy", scenes.speckle())
    assert "0.05 mm" in run("info", tmp_path / "scan.npy", "--probe-radius", "0.05", status=1)
    refusal = run("ivus", "map", tmp_path / "scan.npy", "-o", tmp_path, status=1)
    assert "Nothing in this scan shows" in refusal and "--geometry ivus" in refusal


@pytest.mark.parametrize("words", ["", "ivus", *list_commands()])
def test_help_names_no_python_types(run, words):
    shown = run(*words.split(), "--help")
    assert "--help" in shown and not re.search(r"<\w+>|\bVALUE\n|\bNone\b", shown)
