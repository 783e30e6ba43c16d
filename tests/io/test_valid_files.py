"""A file is called damaged only if it is."""

import errno
import struct

import h5py
import hdf5plugin
import numpy as np
import pydicom
import pytest
import writers
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from scipy import sparse
from scipy.io import savemat
from writers import GREY, RF

import specklestat as sst
from specklestat.io.formats import numpy_files
from specklestat.io.numerals import normalise_numbers


def refusal(path):
    with pytest.raises(sst.InputError) as caught:
        sst.read(path)
    return str(caught.value)


@pytest.mark.parametrize("compressed", [False, True])
def test_what_else_a_mat_file_holds_is_no_obstacle(tmp_path, compressed):
    others = {"text": "", "cell": writers.cell("a", [], {"b": 1j}), "none": {}, "empty": []}
    others |= {"sparse": sparse.eye(3, format="csc") * 1j, "flags": np.array([True, False])}
    savemat(
        tmp_path / "all.mat", {"nested": others, **others, "rf": RF[0]}, do_compression=compressed
    )
    np.testing.assert_array_equal(sst.read(tmp_path / "all.mat"), RF[0])


def test_scalars_with_one_dimension_as_alpinion_writes_them(tmp_path):
    path = tmp_path / "alpinion.mat"
    savemat(path, {"system": {"fs": 4e7}, "count": 7, "rf": RF[0]})
    two, one = struct.pack("<4i", 5, 8, 1, 1), struct.pack("<4i", 5, 4, 1, 0)
    path.write_bytes(path.read_bytes().replace(two, one))
    assert sst.read(path).fs == 4e7


def test_blosc(tmp_path):
    with h5py.File(tmp_path / "zea.hdf5", "w") as file:
        file.create_dataset("data/beamformed_data", data=RF, **hdf5plugin.Blosc())
    np.testing.assert_array_equal(sst.read(tmp_path / "zea.hdf5"), RF)


@pytest.mark.parametrize("form", ["deflated", "no preamble", "no meta", "implicit"])
@pytest.mark.parametrize("name", ["cine.dcm", "IM0001"])
def test_dicom_in_any_wrapping(tmp_path, form, name):
    path, grey = tmp_path / name, np.tile(GREY, (1, 4, 1))
    writers.dicom(path, pixels=(grey, "MONOCHROME2", 8))
    data = pydicom.dcmread(path)
    if form == "deflated":
        data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    else:
        data.preamble = None
    if form in ("no meta", "implicit"):
        data.file_meta = pydicom.FileMetaDataset()
    data.save_as(path, implicit_vr=form == "implicit", little_endian=True)
    np.testing.assert_array_equal(sst.read(path), grey)


def test_video_is_unsupported(tmp_path):
    writers.dicom(tmp_path / "video.dcm")
    data = pydicom.dcmread(tmp_path / "video.dcm")
    data.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    data.PixelData = pydicom.encaps.encapsulate([b"video!"])
    data.save_as(tmp_path / "video.dcm")
    said = refusal(tmp_path / "video.dcm")
    assert "not supported" in said and "damaged" not in said


def test_a_missing_data_file_is_named(tmp_path):
    writers.itk(tmp_path / "scan.nhdr")
    (tmp_path / "scan.raw").unlink()
    said = refusal(tmp_path / "scan.nhdr")
    assert "scan.raw" in said and "damaged" not in said


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "not enough memory"),
        (BlockingIOError(errno.EAGAIN, "unable to lock file"), "locked"),
        (PermissionError(), "another program"),
        (OSError(errno.EMFILE, ""), "too many open files"),
    ],
)
def test_the_system_is_blamed_for_its_own_failures(tmp_path, monkeypatch, error, cause):
    def fail(_):
        raise error

    np.save(tmp_path / "rf.npy", RF)
    monkeypatch.setattr(numpy_files, "read", fail)
    said = refusal(tmp_path / "rf.npy")
    assert cause in said and "damaged" not in said


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'.", "\u202f,"])
@pytest.mark.parametrize("decimals", [0, 1, 3])
@pytest.mark.parametrize("delimiter", ["\t", ";", ","])
def test_thousands_separators(tmp_path, marks, decimals, delimiter):
    counts, table = RF[0].astype(int) * 9, str.maketrans(",.", marks)
    rows = [[f'"{n:,.{decimals}f}"'.translate(table) for n in row] for row in counts]
    (tmp_path / "rf.csv").write_text("\n".join(map(delimiter.join, rows)), encoding="utf-8")
    np.testing.assert_array_equal(sst.read(tmp_path / "rf.csv"), counts)


@given(st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=20), st.sampled_from(".,"))
def test_numbers_without_separators_stay_as_they_are(numbers, mark):
    cells = [f"{number:.4f}" for number in numbers]
    assert normalise_numbers("\t".join(cells).replace(".", mark)).split("\t") == cells


def test_a_data_file_may_be_called_like_a_keyword(tmp_path):
    writers.itk(tmp_path / "listeria.mhd")
    writers.itk(tmp_path / "scan.mhd")
    np.testing.assert_array_equal(*(sst.read(tmp_path / f"{n}.mhd") for n in ("listeria", "scan")))
