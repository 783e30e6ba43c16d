"""DICOM series, volumes and incomplete headers."""

import numpy as np
import pydicom
import pytest
import writers
from pydicom import Dataset, uid

import specklestat as sst
from specklestat.io.manifest import read_manifest

GREY = np.random.default_rng(0).integers(0, 200, (24, 32), "u1")
REGION = {
    **{"RegionSpatialFormat": 1, "RegionLocationMaxX1": 31, "RegionLocationMaxY1": 23},
    **{"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3},
    **{"PhysicalDeltaX": 0.02, "PhysicalDeltaY": 0.02},
}


def items(**tags):
    item = Dataset()
    item.update(tags)
    return [item]


def write(path, marks, without=None, **tags):
    """Write frames whose first pixels are `marks`."""
    frames = np.array([GREY] * len(marks))
    frames[:, 0, 0] = marks
    [data] = items(SOPClassUID=uid.UltrasoundImageStorage, Modality="US")
    data.set_pixel_data(frames.squeeze(), "MONOCHROME2", 8)
    data.update(tags)
    data.pop(without or "PatientName", None)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("name", ["IM{}", "{}.dcm", "1.2.840.{}"])
@pytest.mark.parametrize(
    "tags",
    [
        lambda at: {"InstanceNumber": 8 + at},
        lambda at: {"InstanceNumber": 1, "ContentTime": f"1200{at:02}.5"},
        lambda at: {"InstanceNumber": [1, 3, 2, 4][at], "ImagePositionPatient": [0, at / 2, 0]},
        lambda at: {"ImagePositionPatient": [0, at / 2, 0]},
    ],
)
def test_a_series_follows_its_headers(tmp_path, name, tags):
    for number, at in enumerate([2, 0, 3, 1]):
        write(tmp_path / name.format(number), [at], **tags(at))
    report = {"SOPClassUID": uid.BasicTextSRStorage, "Modality": "SR"}
    write(tmp_path / "REPORT", [0], without="PixelData", **report)
    scan = sst.read(tmp_path)
    assert scan.values[:, 0, 0].tolist() == [0, 1, 2, 3]
    assert scan.attrs.get("frame_spacing") == (0.5 if "ImagePositionPatient" in tags(0) else None)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"SequenceOfUltrasoundRegions": items(**REGION | {"PhysicalDeltaX": 0.01})}, "scale"),
        ({"SequenceOfUltrasoundRegions": []}, "no scale"),
        ({"SeriesInstanceUID": "1.3"}, "2 DICOM series"),
        ({"PatientID": "B"}, "several patients"),
        ({"without": "PixelData"}, "no DICOM image"),
    ],
)
def test_every_file_of_a_series_is_checked(tmp_path, last, cause):
    usual = {"SequenceOfUltrasoundRegions": items(**REGION), "SeriesInstanceUID": "1.2"}
    for at, tags in enumerate([{}, {}, last]):
        write(tmp_path / f"{at}.dcm", [at], **{"PatientID": "A"} | usual | tags)
    with pytest.raises(sst.InputError, match=cause):
        sst.read(tmp_path)


def test_a_study_finds_files_without_endings(tmp_path):
    write(tmp_path / "IM1", [0])
    (tmp_path / "README").write_text("notes")
    assert [entry.get("file") for entry in read_manifest(tmp_path)] == ["IM1"]


@pytest.mark.parametrize("missing", [*REGION, "BitsStored", "PixelRepresentation"])
def test_a_missing_tag_is_no_damage(tmp_path, missing):
    region = items(**{key: value for key, value in REGION.items() if key != missing})
    empty = dict.fromkeys(["FrameTime", "PixelSpacing", "IVUSPullbackRate", "PixelAspectRatio"])
    without = None if missing in REGION else missing
    scan = sst.read(
        write(tmp_path / "a", [1], without, SequenceOfUltrasoundRegions=region, **empty)
    )
    assert scan.shape == GREY.shape
    assert scan.attrs.get("pitch") == (None if missing.startswith("Physical") else 0.2)


def test_an_enhanced_volume_is_split_by_time_and_sorted_by_position(tmp_path):
    planes = [(t, z, kind) for z in (0, 2, 1, 3) for t in (1, 2) for kind in ("FLOW", "TISSUE")]
    groups = [
        items(
            FrameContentSequence=items(TemporalPositionIndex=time),
            PlanePositionVolumeSequence=items(ImagePositionVolume=[0, 0, 0.7 * z]),
            ImageDataTypeSequence=items(DataType=f"{kind}_INTENSITY"),
        )[0]
        for time, z, kind in planes
    ]
    path = write(
        tmp_path / "volume.dcm",
        [10 * time + z if kind == "TISSUE" else 0 for time, z, kind in planes],
        SOPClassUID=pydicom.uid.EnhancedUSVolumeStorage,
        SharedFunctionalGroupsSequence=items(PixelMeasuresSequence=items(PixelSpacing=[0.4, 0.3])),
        PerFrameFunctionalGroupsSequence=groups,
    )
    scan = sst.read(path, variable="volume[1]")
    assert scan.values[:, 0, 0].tolist() == [20, 21, 22, 23]
    assert (scan.sample_spacing, scan.pitch, scan.frame_spacing) == (0.4, 0.3, 0.7)


@pytest.mark.parametrize(("times", "rate"), [([7, 7.05, 7.1], 20), ([7, 7, 7], None)])
def test_the_time_stamps_of_plus_give_the_frame_rate(tmp_path, times, rate):
    fields = {f"Seq_Frame{at:04}_Timestamp": str(time) for at, time in enumerate(times)}
    fields |= {"UltrasoundImageOrientation": "MF", "UltrasoundImageType": "BRIGHTNESS"}
    writers.itk(tmp_path / "sweep.mha", np.array([GREY] * 3), **fields)
    assert sst.read(tmp_path / "sweep.mha").attrs.get("frame_rate") == pytest.approx(rate)
