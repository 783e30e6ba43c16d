import itertools
from dataclasses import replace

import numpy as np
import pytest
import scenes
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import specklestat as sst
from specklestat.engine.frames import Frames
from specklestat.engine.runner import run, run_analysis
from specklestat.maps.nakagami import Nakagami
from specklestat.scan.stacks import stack_lazily

STACK = np.array([scenes.counts(seed=seed) for seed in range(3)])


def endless():
    frame = Frames.of(sst.as_scan(STACK[0], kind="rf"))[0]
    for position in itertools.count():
        yield replace(frame, position=position)


@given(st.integers(1, 9), st.integers(0, 4))
def test_every_frame_sees_its_neighbours_in_order(count, reach):
    frames = itertools.islice(endless(), count)
    outcomes = run(frames, lambda frame: [each.position for each in frame.neighbours], reach=reach)
    expected = [list(range(max(at - reach, 0), min(at + reach + 1, count))) for at in range(count)]
    assert [outcome.found for outcome in outcomes] == expected


def test_frames_need_no_length_and_keep_their_rf():
    outcome = next(run(endless(), lambda frame: frame.values, reach=2))
    np.testing.assert_array_equal(outcome.found, STACK[0])


@pytest.mark.parametrize("chunked", [False, True])
def test_a_blank_frame_stays_with_its_reason(chunked):
    scan = sst.as_scan(STACK * np.array([1, 0, 1])[:, None, None], kind="rf")
    maps = sst.nakagami(scan.chunk(frame=1) if chunked else scan).compute()
    assert maps.m.isnull().all(["depth", "line"]).values.tolist() == [False, True, False]
    assert ["no usable samples" in text for text in maps.reason.values] == [False, True, False]
    assert "no usable samples" in sst.region_statistics(scan).reason[1]
    assert "no usable samples" in sst.lesion_table(scan, scenes.rounded_square((512, 64))).reason[1]
    assert "no usable samples" in sst.despeckle(scan).reason[1].item()


def test_a_stack_of_blank_frames_is_refused():
    with pytest.raises(sst.InputError, match="no usable samples"):
        sst.nakagami(np.zeros((3, 64, 64)))


def test_padding_is_left_out_of_any_input():
    padded = scenes.speckle()
    padded[500:] = 1
    for data in (padded, sst.as_scan(padded, kind="envelope")):
        m = sst.nakagami(data, window=(65, 17)).m
        assert m[500:].isnull().all() and m[:500].mean() == pytest.approx(1, abs=0.03)


def test_results_follow_the_cf_conventions():
    scan = sst.as_scan(STACK, kind="rf", fs=7.7e6, pitch=0.5, frame_spacing=2)
    maps = sst.nakagami(scan[1:, 100::2])
    assert all({"long_name", "units"} <= each.attrs.keys() for each in maps.values())
    assert maps.Conventions.startswith("CF-") and maps.depth_mm.units == "mm"
    np.testing.assert_allclose(maps.depth_mm[:2], [10, 10.2])
    np.testing.assert_allclose(maps.x_mm[[0, -1]], [-15.75, 15.75])
    np.testing.assert_allclose(maps.position_mm, [2, 4])


def test_a_volume_loses_no_frame_of_a_one_shot_iterator():
    frames = Frames.of(sst.as_scan(STACK, kind="rf"))
    outcomes = list(run_analysis(iter(frames), Nakagami(volume=True)))
    expected = sst.nakagami(frames.scan, volume=True).m
    np.testing.assert_array_equal([outcome.found["m"] for outcome in outcomes], expected)


def test_a_live_source_is_not_read_ahead():
    source = endless()
    next(run_analysis(source, Nakagami(), one_by_one=True))
    assert next(source).position == 1


@pytest.mark.parametrize("volume", [False, True])
@pytest.mark.parametrize("bad", [0, 1])
def test_an_invalid_frame_stops_nothing(bad, volume):
    stack = np.array([scenes.speckle(shape=(256, 64), seed=seed) for seed in range(3)])
    frames = Frames.of(sst.as_scan(stack, kind="envelope"))
    source = [
        replace(each, values=-each.values) if each.position == bad else each for each in frames
    ]
    outcomes = run_analysis(source, Nakagami(volume=volume))
    assert [outcome.found is None for outcome in outcomes] == [at == bad for at in range(3)]


def test_a_frame_that_cannot_be_read_keeps_its_reason():
    def read_frame(position):
        if position == 3:
            raise sst.InputError("This frame is corrupt.")
        return STACK[position % 3]

    scan = sst.as_scan(xr.DataArray(stack_lazily(read_frame, 5)), kind="rf")
    assert sst.nakagami(scan).reason.values.tolist() == ["", "", "", "This frame is corrupt.", ""]
