"""What is measured on contours whose answers are known exactly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from specklestat import InputError
from specklestat.ivus import gating, summarise
from specklestat.ivus.sections import agreement, section_measures

ANGLES = np.linspace(0, 2 * np.pi, 256, endpoint=False)
SEEN = {
    **dict.fromkeys(("lumen_inferred", "wall_inferred", "calcium"), np.zeros(len(ANGLES), bool)),
    **dict.fromkeys(("lumen_given", "wall_given", "end_diastole"), False),
}


def circle(radius, offset=0.0, towards=0.0):
    """As a catheter sees a circle whose centre is `offset` away."""
    aside = offset * np.sin(ANGLES - towards)
    return offset * np.cos(ANGLES - towards) + np.sqrt(radius**2 - aside**2)


@given(st.floats(0, 1.1), st.floats(0, 6.28))
def test_measures_do_not_depend_on_where_the_catheter_lies(offset, towards):
    lumen = circle(1.5, offset, towards)
    about_the_lumen = np.angle(
        lumen * np.exp(1j * ANGLES) - offset * np.exp(1j * towards), deg=True
    )
    calcium = (abs(about_the_lumen) < 45) | (abs(about_the_lumen) > 165)
    fields = {"lumen_radius": lumen, "wall_radius": circle(2, offset, towards), "calcium": calcium}
    row = section_measures(SEEN | fields)
    assert row["plaque_burden"] == pytest.approx(1 - 1.5**2 / 2**2)
    assert [row["lumen_diameter_min"], row["lumen_diameter_max"]] == pytest.approx([3, 3], abs=0.01)
    assert [row["calcium_arc_deg"], row["calcium_total_deg"]] == pytest.approx([90, 120], abs=4)


@pytest.mark.parametrize(
    ("arcs", "wall"),
    [([(0, 85)], "estimated"), ([(0, 70), (100, 170)], "estimated"), ([(310, 410)], "hidden")],
)
def test_a_wall_is_not_measured_behind_one_wide_shadow(arcs, wall):
    inferred = np.any([(np.degrees(ANGLES) - a) % 360 < b - a for a, b in arcs], axis=0)
    fields = {"lumen_radius": circle(1), "wall_radius": circle(2), "wall_inferred": inferred}
    row = section_measures(SEEN | fields)
    assert (row["wall"], row["lumen_area"]) == (wall, pytest.approx(np.pi))
    assert row["hidden_arc_deg"] == pytest.approx(arcs[0][1] - arcs[0][0], abs=2)
    for name in ("vessel_area", "plaque_area", "plaque_burden", "vessel_diameter_max"):
        assert np.isnan(row[name]) == (wall == "hidden")


def test_agreement():
    found = np.array([[circle(1), circle(1) * np.nan]])
    scores = agreement(found, np.array([[circle(2), circle(3)]]), [7])
    assert scores.jaccard.tolist() == pytest.approx([0.25, 0])
    assert scores.hausdorff[0] == pytest.approx(1)


def table(lumen, vessel, spacing):
    frames = pd.DataFrame({"lumen_area": lumen, "vessel_area": vessel}, dtype=float)
    frames["plaque_area"] = frames.vessel_area - frames.lumen_area
    frames["plaque_burden"] = frames.plaque_area / frames.vessel_area
    return frames.assign(frame=frames.index, position_mm=frames.index * spacing, area_unit="mm2")


def test_a_pullbacks_results():
    frames = table([12, 8, 9, 5, 3, 5, 8], [14, 10, 12, 12, 15, 12, 10], 4)
    results = summarise(frames)
    assert (results.minimal_lumen_area, results.mla_frame, results.reference_frame) == (3, 4, 2)
    assert (results.area_stenosis, results.remodelling_index) == pytest.approx((2 / 3, 1.25))
    assert (results.lesion_length_mm, results.lesion_first_frame) == (12, 3)
    assert results.plaque_volume_mm3 == 4 * 35
    assert results.percent_atheroma_volume == pytest.approx(100 * 35 / 85)
    gated = summarise(frames.assign(end_diastole=frames.frame % 2 == 1))
    assert (gated.frames_used, gated.minimal_lumen_area, gated.lesion_length_mm) == (3, 5, 0)


def test_a_gap_is_bridged_and_an_unknown_spacing_gives_no_volume():
    lumen, vessel = [5, 5, np.nan, 4, 5], [10, 10, np.nan, 9, 10]
    assert summarise(table(lumen, vessel, 1)).plaque_volume_mm3 == 25
    results = summarise(table(lumen, vessel, np.nan))
    assert np.isnan([results.plaque_volume_mm3, results.lesion_length_mm]).all()
    assert results.area_stenosis == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("vessel", "length"),
    [
        ([np.nan, np.nan, 10, np.nan, 10], np.nan),
        ([np.nan, 10, 10, 10, 6], np.nan),
        ([10, np.nan, 10, 10, 6], 4.5),
        ([np.nan, 5, 4, 5, 6], 0),
    ],
)
def test_a_lesion_that_ends_at_a_hidden_wall_has_no_length(vessel, length):
    results = summarise(table([5, 4, 3, 4, 5], vessel, 1))
    assert results.frames_without_wall == np.isnan(vessel).sum()
    np.testing.assert_equal(results.lesion_length_mm, length)


def test_a_table_without_any_lumen_is_refused():
    with pytest.raises(InputError, match="No frame has a lumen"):
        summarise(pd.DataFrame({"frame": [0], "reason": ["The frame is blank."]}))


def moving(swing, seed=0):
    """Thumbnails of a slow pullback in which the vessel is displaced by `swing` rows."""
    rng = np.random.default_rng(seed)
    tissue = ndimage.gaussian_filter(rng.normal(size=(len(swing), 80, 32)), (40, 2, 2))
    frames = np.array([ndimage.shift(f, (s, 0))[20:60] for f, s in zip(tissue, swing, strict=True)])
    frames = frames / frames.std() + rng.normal(0, 0.3, frames.shape)
    return np.array([gating.thumbnail(np.kron(frame, np.ones((4, 4)))) for frame in frames])


@pytest.mark.parametrize(("period", "rate"), [(25, 30), (40, None), (11, 12)])
def test_gating_finds_each_end_diastole(period, rate):
    starts = np.cumsum(np.rint(period * np.random.default_rng(1).uniform(0.92, 1.08, 10)))
    phase = np.interp(np.arange(starts[-1]), np.r_[0, starts], np.arange(11)) % 1
    swing = np.interp(phase, [0, 0.3, 0.4, 0.7, 1], [0, 5, 5, 0.7, 0])
    chosen = np.flatnonzero(gating.end_diastole(moving(swing), rate))
    assert len(chosen := chosen[chosen > period / 2]) == 9
    assert np.abs(chosen - starts[:-1]).max() <= max(1, 0.08 * period)


def test_a_pullback_without_a_pulse_is_not_gated():
    assert not gating.end_diastole(moving(np.zeros(200)), 30).any()
    assert not gating.end_diastole(moving(np.random.default_rng(0).normal(0, 2, 200)), None).any()
