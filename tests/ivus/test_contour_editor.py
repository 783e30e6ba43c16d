import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specklestat as sst
from specklestat.ivus.contour_editor import HANDLES, ReviewEditor
from specklestat.toolkit.widgets.open_scan import OpenScan

FRAMES = 6
POSITIONS = st.integers(0, FRAMES - 1)


@pytest.fixture(scope="module")
def editor():
    return ReviewEditor(sst.simulate.pullback(FRAMES, frame_spacing=0.3, rng=0)[0])


def circle(editor, radius, centre=(0, 0)):
    angles = np.linspace(0, 2 * np.pi, 60)
    return np.stack(editor.review.view.indices(np.array(radius), angles), axis=-1) + centre


@given(st.lists(st.tuples(st.sampled_from("rxd"), POSITIONS, st.integers(0, 2)), max_size=5))
def test_undoing_every_edit_restores_the_review(editor, edits):
    before, table = editor.review.copy(), editor.table
    for kind, position, border in edits:
        if kind == "r":
            editor.redraw(position, border, circle(editor, 1.0 + border))
        elif kind == "x":
            editor.toggle_exclusion(position)
        else:
            with editor.edit() as review:
                review.remove_contour(position, border)
    with pytest.raises(sst.InputError, match="nothing to undo"):
        while True:
            editor.undo()
    np.testing.assert_array_equal(editor.review.radii, before.radii)
    assert editor.review.reasons == before.reasons
    pd.testing.assert_frame_equal(editor.table, table)


def test_a_contour_beside_the_catheter_is_refused(editor):
    with pytest.raises(sst.InputError, match="surround the catheter"):
        editor.redraw(0, 0, circle(editor, 0.5, centre=(0, 60)))


def test_a_stent_gets_handles_of_its_own(editor):
    editor.redraw(2, 2, circle(editor, 1.5))
    assert [len(editor.locate_handles(at)) // HANDLES for at in (1, 2)] == [2, 3]
    assert editor.table.stent_area[2] == pytest.approx(np.pi * 1.5**2, rel=0.01)
    editor.undo()


def test_a_frame_without_a_wall_is_doubtful_and_an_inferred_arc_is_dashed(editor):
    with editor.edit() as review:
        review.inferred[4, 1] = np.arange(review.inferred.shape[-1]) < 128
    assert 4 in editor.list_doubtful_frames()
    assert sum(border == 1 for border, _ in editor.trace_curves(4)) > 20
    editor.toggle_exclusion(4)
    assert 4 not in editor.list_doubtful_frames()
    editor.undo(), editor.undo()


@pytest.mark.parametrize("angle", [0, 1, 2.5])
def test_the_longitudinal_view_is_the_diameter_at_its_angle(editor, angle):
    view, cut = editor.review.view, editor.cut_along(angle)[0]
    along = np.linspace(-view.reach, view.reach, len(cut))
    rows, columns = np.rint(view.indices(0.99 * along, np.array(angle))).astype(int)
    grey = editor.pullback.grey(editor.pullback.frames[0])[rows, columns]
    assert np.corrcoef(cut, grey)[0, 1] > max(0.8, np.corrcoef(cut[::-1], grey)[0, 1])


def test_the_pitch_alone_scales_an_array_in_the_viewer(editor):
    scan = sst.as_scan(editor.pullback.scan.values, kind="bmode", pitch=0.03)
    assert OpenScan(scan).area(np.ones(scan.shape[1:], bool)) == pytest.approx((320 * 0.03) ** 2)
