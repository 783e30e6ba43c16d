"""Summaries of tables whose answers are known exactly."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specklestat import InputError
from specklestat.ivus import summarise


def table(lumen, vessel, spacing=0.5, **columns):
    frames = pd.DataFrame({"lumen_area": lumen, "vessel_area": vessel}, dtype=float)
    frames["plaque_area"] = frames.vessel_area - frames.lumen_area
    frames["plaque_burden"] = frames.plaque_area / frames.vessel_area
    places = {"frame": frames.index, "position_mm": frames.index * spacing}
    return frames.assign(**places, area_unit="mm2", **columns)


def test_a_pullbacks_results():
    frames = table([12, 8, 9, 5, 3, 5, 8], [14, 10, 12, 12, 15, 12, 10], 4)
    results = summarise(frames)
    assert (results.minimal_lumen_area, results.mla_frame, results.reference_frame) == (3, 4, 2)
    assert (results.distal_reference_frame, results.proximal_reference_frame) == (2, 6)
    assert results.area_stenosis == pytest.approx(1 - 3 / 8.5)
    assert results.remodelling_index == pytest.approx(15 / 11)
    assert (results.lesion_length_mm, results.lesion_first_frame) == (12, 3)
    assert (results.plaque_volume_mm3, results.coverage) == (4 * 35, 1)
    assert results.percent_atheroma_volume == pytest.approx(100 * 35 / 85)


def test_references_lie_outside_a_long_lesion_with_a_dip_and_a_hidden_stretch():
    away = abs(np.arange(121) - 60) / 2
    lumen, vessel = np.where(away <= 15, 3 + away / 6, 10), np.where(away <= 15, 15.0, 13)
    vessel[50], vessel[58:63] = 5, np.nan
    results = summarise(table(lumen, vessel))
    assert results.area_stenosis == pytest.approx(0.7)
    assert (results.lesion_first_frame, results.lesion_last_frame) == (30, 90)


def test_diffuse_disease_has_no_reference_until_the_reader_chooses_one():
    frames = table([6, 5, 3, 5, 8], 20)
    assert np.isnan(summarise(frames).area_stenosis)
    assert summarise(frames, references=(0, None)).area_stenosis == 0.5
    marked = frames.assign(reference=["distal", "", "", "", "proximal"])
    assert summarise(marked, segment=(1, 3)).reference_lumen_area == 7
    with pytest.raises(InputError, match="Frame 9 cannot be the proximal reference"):
        summarise(frames, references=(0, 9))


@given(st.lists(st.sampled_from("wlxe"), min_size=2, max_size=40), st.sampled_from([0.03, 0.5, 3]))
def test_volumes_never_cover_more_than_the_segment(kinds, spacing):
    """A frame has a wall, only a lumen, no contour, or is excluded."""
    kinds = np.array([*kinds, "w", "w"])
    lumen, vessel = (
        np.where(kinds == "x", np.nan, 5),
        np.where(np.isin(kinds, ["w", "e"]), 12, np.nan),
    )
    results = summarise(
        table(lumen, vessel, spacing, excluded=np.where(kinds == "e", "reader", ""))
    )
    assert results.segment_length_mm == pytest.approx(len(kinds) * spacing)
    assert results.length_mm == pytest.approx(results.coverage * results.segment_length_mm)
    assert results.plaque_volume_mm3 == pytest.approx(7 * results.length_mm)


def test_only_a_short_gap_is_bridged():
    assert (
        summarise(table([5, 5, np.nan, 4, 5], [10, 10, np.nan, 9, 10], 1)).plaque_volume_mm3 == 25
    )
    long_gap = summarise(table([5] * 5 + [np.nan] * 10 + [5] * 5, 10))
    assert (long_gap.length_mm, long_gap.coverage) == (5, 0.5)
    hidden = summarise(table([5] * 4, [10, np.nan, 10, 10]))
    assert (hidden.length_mm, hidden.coverage, hidden.frames_without_wall) == (1.5, 0.75, 1)


def test_an_unknown_spacing_gives_no_volume():
    results = summarise(table([9, 5, 4, 5, 9], 10, np.nan))
    assert np.isnan([results.plaque_volume_mm3, results.lesion_length_mm]).all()
    assert results.percent_atheroma_volume == pytest.approx(36)
    assert results.area_stenosis == pytest.approx(5 / 9)


@pytest.mark.parametrize(
    ("vessel", "length"),
    [
        ([np.nan, np.nan, 10, np.nan, 10], np.nan),
        ([np.nan, 10, 10, 10, 6], np.nan),
        ([10, np.nan, 10, 10, 6], 4),
        ([np.nan, 5, 4, 5, 6], 0),
    ],
)
def test_a_lesion_that_ends_at_a_hidden_wall_has_no_length(vessel, length):
    np.testing.assert_equal(summarise(table([5, 4, 3, 4, 5], vessel, 1)).lesion_length_mm, length)


def test_the_guide_catheter_is_no_part_of_the_segment_even_in_a_csv_file():
    frames = table([8, 7, 8, 2, 2], 12, excluded=["", "", "", "guide catheter", "guide catheter"])
    results = summarise(pd.read_csv(io.StringIO(frames.to_csv())))
    assert (results.minimal_lumen_area, results.frames_in_guide, results.coverage) == (7, 2, 1)


class TestWhichFramesCount:
    FRAMES = table(10 - np.arange(40) / 10, 20, 0.1, end_diastole=np.arange(40) % 5 == 0)

    def test_a_traced_frame_counts_in_a_gated_pullback(self):
        assert summarise(self.FRAMES).mla_frame == 35
        origins = np.where(self.FRAMES.frame == 38, "imported", "network")
        assert summarise(self.FRAMES.assign(lumen_origin=origins)).mla_frame == 38

    def test_importing_every_frame_does_not_undo_gating(self):
        assert summarise(self.FRAMES.assign(lumen_origin="imported")).frames_used == 8

    def test_sampling(self):
        results = summarise(self.FRAMES.assign(end_diastole=False), interval=1, segment=(3, 35))
        assert (results.frames_used, results.mla_frame) == (4, 33)
        assert results.length_mm == pytest.approx(3.3)

    def test_reviewed_only(self):
        frames = self.FRAMES.assign(lumen_origin="network", wall_origin="network")
        with pytest.raises(InputError, match="reviewed lumen"):
            summarise(frames, reviewed_only=True)
        frames.loc[[0, 10, 20], "lumen_origin"] = frames.loc[[0, 10], "wall_origin"] = "accepted"
        results = summarise(frames, reviewed_only=True)
        assert (results.mla_frame, results.frames_without_wall) == (20, 1)
        assert results.percent_atheroma_volume == pytest.approx(53.2, abs=0.1)


def test_a_stent_that_is_traced_in_every_other_frame():
    stent = np.array([np.nan, np.nan, 8, np.nan, 6, np.nan, 8, np.nan])
    columns = {"stent_area": stent, "neointima_area": stent / 4, "malapposition_area": stent * 0}
    results = summarise(table([7, 6, 6, 5, 4.5, 5, 6, 9], 16, **columns))
    assert (results.minimal_stent_area, results.msa_frame, results.stent_expansion) == (6, 4, 0.75)
    assert (results.stent_length_mm, results.percent_neointima_volume) == (2.5, 25)


def test_a_table_without_any_lumen_is_refused():
    with pytest.raises(InputError, match="No frame has a lumen"):
        summarise(pd.DataFrame({"frame": [0], "reason": ["The frame is blank."]}))
