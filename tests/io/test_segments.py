"""Segmentations from 3D Slicer, and the choice of one region."""

import nrrd
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import specklestat as sst
from specklestat.io.masks import read_regions

SHAPE = (120, 160)
SPECKLE = np.random.default_rng(0).rayleigh(size=SHAPE)
SCAN = sst.as_scan(SPECKLE, kind="envelope")
TUMOUR, LIVER, ORGAN = np.zeros((3, *SHAPE), bool)
TUMOUR[40:80, 60:100], LIVER[90:115, 10:150], ORGAN[20:100, 20:140] = True, True, True


def write_segments(path, segments, *, layered=False):
    """Write as 3D Slicer does, in UTF-8 and with label values in the order of drawing."""
    header = {"space": "left-posterior-superior", "space directions": np.eye(3)}
    for at in range(len(segments)):
        fields = {"Name": f"@{at}", "Layer": at * layered, "LabelValue": 1 if layered else at + 1}
        header |= {f"Segment{at}_{key}": value for key, value in fields.items()}
    values = np.stack(list(segments.values()), axis=-1)[None].astype("u1")
    if layered:
        header["space directions"] = np.vstack([np.full(3, np.nan), np.eye(3)])
    else:
        values = values @ np.arange(1, len(segments) + 1, dtype="u1")
    nrrd.write(str(path), values, header, index_order="C")
    head, blank, body = path.read_bytes().partition(b"\n\n")
    for at, name in enumerate(segments):
        head = head.replace(f"@{at}".encode(), name.encode())
    path.write_bytes(head + blank + body)
    return path


@pytest.mark.parametrize("layered", [False, True])
def test_the_order_of_drawing_changes_no_result(tmp_path, layered):
    orders = {"Tumour": TUMOUR, "肝臓": LIVER}, {"肝臓": LIVER, "tumour ": TUMOUR}
    for segments in orders:
        path = write_segments(tmp_path / "scan.seg.nrrd", segments, layered=layered)
        regions = read_regions(path, SCAN)
        sizes = {name: np.sum(regions.labels == number) for number, name in regions.names.items()}
        assert sizes == {"tumour": TUMOUR.sum(), "肝臓": LIVER.sum()}
    assert sorted(sst.region_statistics(SCAN, path)["region"]) == ["tumour", "肝臓"]


@pytest.mark.parametrize("choice", ["Liver", "1"])
def test_a_chosen_segment_is_whole_under_another(tmp_path, choice):
    path = write_segments(tmp_path / "a.seg.nrrd", {"liver": ORGAN, "cyst": TUMOUR}, layered=True)
    regions = read_regions(f"{path}:{choice}", SCAN)
    np.testing.assert_array_equal(regions.labels, ORGAN)
    assert regions.names == {1: "liver"}
    with pytest.raises(sst.InputError, match=r"liver \(1\), cyst \(2\)"):
        read_regions(f"{path}:spleen", SCAN)


def test_default_names_are_numbers_and_ivus_tissues_have_their_own(tmp_path):
    path = write_segments(tmp_path / "a.seg.nrrd", {"Segment_1": TUMOUR, "Segment_2": LIVER})
    assert not read_regions(path, SCAN).names
    write_segments(path, {"Calcified": TUMOUR, "Lumen": LIVER})
    artery = sst.as_scan(SCAN, geometry="ivus")
    np.testing.assert_array_equal(sst.read_mask(path, artery), 4 * TUMOUR + LIVER)


def test_an_array_and_then_a_label(tmp_path):
    savemat(tmp_path / "masks.mat", {"first": TUMOUR + 2 * LIVER, "second": 1 * ORGAN})
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "masks.mat:first:2", SCAN), 2 * LIVER)


@pytest.mark.parametrize(
    ("name", "dpi", "step", "facts"),
    [
        ("scan.jpg", 96, 25.4 / 96, {}),
        ("scan.tif", 300, 25.4 / 300, {"pitch": 0.1, "sample_spacing": 0.1}),
        ("scan.bmp", 72, 25.4 / 72, {"pitch": 0.5, "sample_spacing": 0.5}),
        ("scan.png", 96, 1, {}),
        ("scan.png", 96, 0.07, {}),  # typed into the viewer
        ("scan.jpg", 96, 0.1, {"pitch": 0.1, "sample_spacing": 0.1}),  # drawn on our export
    ],
)
def test_a_cropped_segment_lands_on_its_pixels(tmp_path, name, dpi, step, facts):
    Image.fromarray(np.uint8(50 * SPECKLE)).save(tmp_path / name, dpi=(dpi, dpi))
    header = {"space": "left-posterior-superior", "space directions": np.diag([step, step, 1])}
    header["space origin"] = [60 * step, 40 * step, 0]
    nrrd.write(str(tmp_path / "cut.seg.nrrd"), np.ones((40, 40, 1), "u1"), header)
    scan = sst.read(tmp_path / name, **facts)
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "cut.seg.nrrd", scan), TUMOUR)
