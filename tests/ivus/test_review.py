"""Editing a review, and saving it."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import specklestat as sst
from specklestat import InputError
from specklestat.ivus.review import ContourOrigin, Exclusion, Review
from specklestat.ivus.review_files import import_contours, open_review, write_review
from specklestat.ivus.views import restore_view
from tests.ivus.reviews import arc, circle, make_review


@pytest.fixture
def edited():
    review = make_review(6, lumen=circle(1.3, 0.4, 1), wall=circle(2.1, 0.3, 2))
    review.inferred[:, 1], review.shadow[:], review.calcium[:3] = (
        arc(300, 420),
        arc(0, 50),
        arc(5, 45),
    )
    review.set_contour(1, 0, circle(1.1))
    review.set_contour(2, 2, circle(1.6), ContourOrigin.IMPORTED)
    review.accept(3)
    review.remove_contour(4, 1)
    review.excluded[4:] = Exclusion.READER, Exclusion.GUIDE_CATHETER
    review.end_diastole[::2], review.gating_signal[:] = True, 0.5
    review.choose_frames(first=1, last=4, proximal=3)
    return review


def reopen(path, review):
    import_contours(review, open_review(path, review))
    return review


def test_a_review_survives_the_xml(edited, tmp_path):
    write_review(edited, path := tmp_path / "review.xml")
    again = reopen(path, make_review(6))
    for name, values in edited.fields(slice(None)).items():
        np.testing.assert_allclose(again.fields(slice(None))[name], values, atol=3e-4, err_msg=name)
    assert (again.segment, again.references) == ((1, 4), (None, 3))


def test_contours_keep_their_pixels_if_the_catheter_is_located_elsewhere(tmp_path):
    write_review(make_review(1), path := tmp_path / "review.xml")
    moved = reopen(path, make_review(1, centre=(119.5, 114.5)))
    np.testing.assert_allclose(moved.radii[0, 0], circle(1, 0.2), atol=1e-3)


def test_points_that_another_program_moved_are_imported(edited, tmp_path):
    write_review(edited, path := tmp_path / "review.xml")
    tree = ElementTree.parse(path)
    wall = tree.findall("FrameState/Fm/Ctr")[1]
    wall.find("p").text, wall.find("HandDrawn").text = "200,120", "T"
    tree.write(path)
    again = reopen(path, make_review(6))
    assert again.origins[0, :2].tolist() == [ContourOrigin.NETWORK, ContourOrigin.IMPORTED]
    assert again.radii[0, 1, 0] == pytest.approx(80.5 * 0.04, abs=0.3)


def test_the_xml_has_what_other_programs_read(edited, tmp_path):
    write_review(edited, path := tmp_path / "review.xml")
    root = ElementTree.parse(path).getroot()
    assert root.findtext("ImageCalibration/PullbackSpeed") and root.findtext("FrameState/Xoffset")
    assert [each.findtext("Type") for each in root.findall("FrameState/Fm")[2].iter("Ctr")] == [
        *"LVS"
    ]
    assert all(part.isdigit() for point in root.iter("p") for part in point.text.split(","))


@pytest.mark.parametrize(
    ("other", "cause"), [({"count": 7}, "6 frames"), ({"count": 6, "pixel": 0.03}, "0.04 mm")]
)
def test_contours_of_another_scan_are_refused(edited, tmp_path, other, cause):
    write_review(edited, path := tmp_path / "review.xml")
    with pytest.raises(InputError, match=cause):
        open_review(path, make_review(**other))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('format_version="2"', 'format_version="3"', "newer"),
        ('origin="edited"', 'origin="x"', "read"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(edited, tmp_path, old, new, cause):
    write_review(edited, path := tmp_path / "review.xml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        reopen(path, make_review(6))


def test_a_correction_fades_along_the_pullback_and_stops_at_a_reviewed_frame():
    review = make_review(12, spacing=0.25)
    review.accept(3)
    before = review.copy()
    assert review.correct_contour(5, 0, circle(1.2)) == [4, 5, 6, 7, 8]
    gains = (review.radii - before.radii)[:, 0, 0] / 0.2
    assert gains[3:10] == pytest.approx([0, 0.854, 1, 0.854, 0.5, 0.146, 0], abs=0.001)
    assert review.reviewed[:, 0].nonzero()[0].tolist() == [3, 5]


@pytest.mark.parametrize("name", ["contours.nc", "contours.xml"])
def test_contours_of_the_last_release_open_whole(name):
    folder = Path(__file__).parents[1] / "releases" / "0.2.0"
    stored = sst.load(folder / "contours.nc")
    review = reopen(folder / name, Review.blank(stored, restore_view(stored)))
    for border, part in enumerate(("lumen", "wall")):
        np.testing.assert_allclose(review.radii[:, border], stored[f"{part}_radius"], atol=0.025)
    if name == "contours.nc":
        np.testing.assert_array_equal(review.shadow, stored.wall_inferred)
        np.testing.assert_array_equal(review.calcium, stored.calcium)
    else:
        assert review.reviewed[:, :2].all()
