"""DICOM Segmentations and Parametric Maps: written, validated and read back."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import scenes
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

import specklestat as sst
from specklestat import write_dicom
from specklestat.io.masks import read_regions

hd = pytest.importorskip("highdicom")

GREY = np.random.default_rng(0).integers(0, 200, (4, 25, 31), "u1")  # no whole bytes of bits
LABELS = np.zeros(GREY.shape, "u1")
LABELS[0, 3:9, 4:20], LABELS[2:, 12:20, 2:9], LABELS[3, :5, :5] = 2, 5, 2
STUDY = {
    **{"PatientName": "M\u00fcller^Zo\u00eb", "PatientID": "4711", "PatientSex": "F"},
    **{"PatientBirthDate": "19610304", "StudyDate": "20260105", "StudyTime": "1200"},
    **{"StudyID": "1", "AccessionNumber": "", "SpecificCharacterSet": "ISO_IR 100"},
    **{"StudyInstanceUID": "2.25.71", "SeriesInstanceUID": "2.25.72", "Modality": "US"},
}


def write_image(path, pixels, **tags):
    data = Dataset()
    classes = {2: uid.UltrasoundImageStorage, 3: uid.UltrasoundMultiFrameImageStorage}
    data.update(STUDY | {"SOPClassUID": classes[pixels.ndim], "PixelSpacing": [0.2, 0.3]} | tags)
    data.set_pixel_data(pixels, "MONOCHROME2", 8)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture(params=["image", "cine", "series"])
def source(request, tmp_path):
    if request.param != "series":
        return write_image(tmp_path / "scan.dcm", GREY[0] if request.param == "image" else GREY)
    (tmp_path / "series").mkdir()
    for at, frame in enumerate(GREY):
        write_image(tmp_path / "series" / f"IM{9 - at}", frame, InstanceNumber=at + 1)
    return tmp_path / "series"


def like(scan, stack):
    return scan.copy(data=stack[scan["frame"].values] if "frame" in scan.coords else stack[0])


def assert_valid(path):
    if shutil.which("dciodvfy"):
        said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
        assert [line for line in said.stderr.splitlines() if line.startswith("Error")] == []


@pytest.mark.parametrize("frames", [None, slice(0, None, 3)])
def test_labels_come_back_on_their_frames(tmp_path, source, frames):
    scan, path = sst.read(source, frames=frames), tmp_path / "labels.dcm"
    write_dicom(like(scan, LABELS), source, path, names={5: "L\u00e4sion"})
    regions = read_regions(path, scan)
    np.testing.assert_array_equal(regions.labels > 0, like(scan, LABELS) > 0)
    np.testing.assert_array_equal(regions.labels == 2, like(scan, LABELS) == 2)
    assert list(regions.names.values()) == (["l\u00e4sion"] if scan.ndim == 3 else [])
    stored = hd.seg.segread(path)
    assert (stored.PatientName, stored.StudyInstanceUID) == (STUDY["PatientName"], "2.25.71")
    assert_valid(path)


def test_highdicom_finds_the_segments_by_their_source_frames(tmp_path):
    source = write_image(tmp_path / "scan.dcm", GREY)
    write_dicom(like(sst.read(source), LABELS), source, tmp_path / "labels.dcm")
    found = hd.seg.segread(tmp_path / "labels.dcm").get_pixels_by_source_frame(
        pydicom.dcmread(source).SOPInstanceUID, [1, 3, 4], combine_segments=True
    )
    np.testing.assert_array_equal(found, np.searchsorted([0, 2, 5], LABELS[[0, 2, 3]]))


def test_an_empty_segmentation(tmp_path, source):
    scan = sst.read(source)
    write_dicom(scan * 0, source, tmp_path / "labels.dcm")
    assert not sst.read_mask(tmp_path / "labels.dcm", scan, allow_empty=True).any()


def test_a_map_keeps_its_values_and_its_scale(tmp_path, source):
    values = like(sst.read(source), np.where(LABELS, np.nan, GREY / np.float32(100)))
    write_dicom(values.rename("m"), source, tmp_path / "m.dcm")
    stored = pydicom.dcmread(tmp_path / "m.dcm")
    groups = stored.PerFrameFunctionalGroupsSequence
    order = np.argsort([each.PlanePositionSequence[0].ImagePositionPatient[2] for each in groups])
    pixels = stored.pixel_array.reshape(-1, *GREY.shape[1:])[order]
    np.testing.assert_array_equal(pixels.squeeze(), values)
    measures = stored.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert measures.PixelSpacing == [0.2, 0.3]
    assert_valid(tmp_path / "m.dcm")


def test_what_does_not_belong_together_is_refused(tmp_path):
    first, second = (write_image(tmp_path / name, GREY[0], PixelSpacing=None) for name in "ab")
    scan, path = sst.read(first), tmp_path / "labels.dcm"
    with pytest.raises(sst.InputError, match="not made from b"):
        write_dicom(like(scan, LABELS), second, path)
    with pytest.raises(sst.InputError, match="no scale"):
        write_dicom(scan / 2, first, path)
    write_dicom(like(scan, LABELS), first, path)
    assert_valid(path)
    with pytest.raises(sst.InputError, match="another DICOM image"):
        sst.read_mask(path, sst.read(second))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segmentation_from_highdicom_is_a_mask(tmp_path, kind):
    source = write_image(tmp_path / "scan.dcm", GREY[3], PatientName="Doe^Jane")
    masks = np.stack([LABELS[3] == 2, LABELS[3] == 5], axis=-1)[None]
    tissue = codes.SCT.Tissue
    descriptions = [
        hd.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(["Tumour", "Cyst"], 1)
    ]
    pixels = np.where(masks, 0.8, 0.1) if kind == "FRACTIONAL" else masks
    series = uid.generate_uid(), 2, uid.generate_uid(), 1, "maker", "model", "1", "1"
    segmentation = hd.seg.Segmentation(
        [pydicom.dcmread(source)], pixels, kind, descriptions, *series
    )
    segmentation.save_as(tmp_path / "seg.dcm")
    cyst = read_regions(tmp_path / "seg.dcm:cyst", sst.read(source))
    np.testing.assert_array_equal(cyst.labels, 2 * masks[0, ..., 1])
    assert cyst.names == {2: "cyst"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "files"),
    [
        (["locate", "--box", "20,20,70,80"], ["labels.dcm", "map.dcm"]),
        (["map", "--dynamic-range", "50", "--window", "15x15"], ["map.dcm"]),
    ],
)
def test_a_command_writes_identifiers_only_on_request(run, tmp_path, words, files):
    decibels = [20 * np.log10(scenes.speckle(shape=(96, 112), seed=seed)) for seed in range(3)]
    grey = np.uint8(255 * np.clip(1 + (decibels - np.max(decibels)) / 50, 0, 1))
    source, output = write_image(tmp_path / "scan.dcm", grey), tmp_path / "out"
    said = run(*words, source, "-o", output, "--frames", "1", "--dicom")
    assert "identifiers" in said and sorted(path.name for path in output.glob("*.dcm")) == files
    groups = pydicom.dcmread(output / files[0]).PerFrameFunctionalGroupsSequence[0]
    assert groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber == 2
    run(*words, source, "-o", output, "--frames", "1", "--overwrite")
    assert not list(output.glob("*.dcm"))
