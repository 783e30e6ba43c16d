import errno
import os
import shutil
from pathlib import Path

import pytest

from specklestat import InputError
from specklestat.core.paths import record_inputs
from specklestat.engine.folder import output_folder
from specklestat.io.read_errors import explain_read_errors

NAMES = ("maps.nc", "table.csv", "optional.csv", "report.html")


def write(folder, text, names=NAMES, overwrite=True):
    with output_folder(folder, NAMES, overwrite=overwrite) as scratch:
        for name in names:
            (scratch / name).write_text(text)


def texts(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*") if path.is_file()}


def test_two_runs_never_mix(tmp_path):
    write(tmp_path, "first")
    write(tmp_path, "second", ["maps.nc"])
    assert texts(tmp_path) == {"maps.nc": "second"}


@pytest.mark.parametrize("earlier", [[], ["maps.nc"], NAMES])
def test_a_file_that_the_user_made_or_edited_stays(tmp_path, earlier):
    write(tmp_path, "first", earlier)
    (tmp_path / "optional.csv").write_text("mine")
    write(tmp_path, "second", ["maps.nc"])
    with pytest.raises(InputError, match=r"optional\.csv, which specklestat has no record"):
        write(tmp_path, "third")
    assert texts(tmp_path) == {"maps.nc": "second", "optional.csv": "mine"}


def test_a_file_that_appears_during_the_run_stays(tmp_path):
    with (
        pytest.raises(InputError, match="no record"),
        output_folder(tmp_path, NAMES, overwrite=True) as scratch,
    ):
        (scratch / "table.csv").write_text("ours")
        (tmp_path / "table.csv").write_text("mine")
    assert texts(tmp_path) == {"table.csv": "mine"}


@pytest.mark.parametrize("how", ["link", "header"])
def test_an_input_stays_under_any_name(tmp_path, how):
    write(tmp_path / "out", "first")
    given = tmp_path / "scan.mhd"
    if how == "link":
        os.link(tmp_path / "out/maps.nc", given)
    else:
        given.write_text("ElementDataFile = out/maps.nc\n")
    with record_inputs(), pytest.raises(InputError, match="which this run reads"):
        with explain_read_errors(given):
            given.read_bytes()
        write(tmp_path / "out", "second")
    assert set(texts(tmp_path / "out").values()) == {"first"}


def test_a_folder_of_the_first_release_is_refused(tmp_path):
    old = dict.fromkeys(NAMES, "Made with specklestat 0.1.0, numpy 2.0")
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="no record"):
        write(tmp_path, "new")
    assert texts(tmp_path) == old


def test_a_folder_of_the_second_release_is_still_ours(tmp_path):
    stored = Path(__file__).parents[1] / "releases/0.2.0/export"
    folder = shutil.copytree(stored, tmp_path / "out", copy_function=shutil.copyfile)
    names = ["bmode.png", "bmode.nrrd"]
    with (
        pytest.raises(InputError, match="overwrite"),
        output_folder(folder, names, overwrite=False),
    ):
        pass
    with output_folder(folder, names, overwrite=True) as scratch:
        (scratch / "bmode.png").write_text("new")
    assert texts(folder) == {"bmode.png": "new"}


@pytest.mark.parametrize("opened_late", [False, True])
def test_a_table_that_is_open_in_excel_changes_nothing(tmp_path, monkeypatch, opened_late):
    write(tmp_path, "first")
    replace = Path.replace

    def as_on_windows(source, target):
        if tmp_path / "table.csv" in (source, target) and not (opened_late and source == target):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"table\.csv .* Excel"):
        patch.setattr(Path, "replace", as_on_windows)
        write(tmp_path, "second")
    assert texts(tmp_path) == dict.fromkeys(NAMES, "first")
    write(tmp_path, "third")
    assert texts(tmp_path) == dict.fromkeys(NAMES, "third")


def test_files_are_made_in_a_folder_with_ordinary_rights(tmp_path):
    (tmp_path / "ordinary").mkdir()
    with output_folder(tmp_path / "out", NAMES, overwrite=False) as scratch:
        between = [each for each in (scratch, *scratch.parents) if tmp_path in each.parents]
        assert {each.stat().st_mode for each in between} == {(tmp_path / "ordinary").stat().st_mode}
        assert tmp_path / "out" in between
