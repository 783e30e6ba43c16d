from pathlib import Path

import numpy as np
import pytest
import scenes

import specklestat as sst


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(3):
        np.save(f"{n}.npy", scenes.speckle(shape=(256, 48), seed=n))


def manifest(name, *numbers):
    Path(name).write_text("\n".join(["file", *(f"{n}.npy" for n in numbers)]))
    return name


def test_the_users_own_files_stay():
    Path("groups.csv").write_text("mine")
    Path(".partial-notes").mkdir()
    sst.batch(manifest("study.csv", 0, 1), ".")
    Path("subjects.csv").write_text("mine")
    sst.batch("study.csv", ".")
    Path("study.csv").write_text("file,subject\n0.npy,A\n1.npy,A")
    with pytest.raises(sst.InputError, match=r"subjects\.csv, which"):
        sst.batch("study.csv", ".", overwrite=True, progress=lambda *_: pytest.fail("too late"))
    assert Path("groups.csv").read_text() == Path("subjects.csv").read_text() == "mine"
    assert Path(".partial-notes").is_dir()


def test_our_own_table_stays_when_it_is_the_manifest():
    sst.batch(manifest("study.csv", 0), ".")
    with pytest.raises(sst.InputError, match="which this run reads"):
        sst.batch("results.csv", ".", overwrite=True)


def test_a_study_resumes_when_it_grows_or_is_cut():
    for numbers, recalled in [((0, 9), 0), ((0, 1, 2), 1), ((0, 2), 2)]:
        assert sst.batch(manifest("study.csv", *numbers), "out").attrs["recalled"] == recalled


def test_sharing_a_scan_does_not_make_it_the_same_study():
    sst.batch(manifest("a.csv", 0, 1), "out")
    table = Path("out/results.csv").read_text()
    for other in (manifest("b.csv", 0, 1, 2), manifest("a.csv", 1, 2), ["0.npy"]):
        with pytest.raises(sst.InputError, match="another study"):
            sst.batch(other, "out")
    assert Path("out/results.csv").read_text() == table
    assert sst.batch("b.csv", "out", overwrite=True).attrs["recalled"] == 2


def test_another_commands_results_end_a_study(run):
    sst.batch(manifest("study.csv", 0), "out")
    run("map", "0.npy", "-o", "out", "--overwrite")
    with pytest.raises(sst.InputError, match="another study or command"):
        sst.batch("study.csv", "out")
