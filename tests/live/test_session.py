import numpy as np
import pytest
import xarray as xr

import specklestat as sst
from tests import scenes

SHAPE = (512, 64)
SCALE = {"sample_spacing": 0.1, "pitch": 0.3}
FRAMES = [scenes.counts(SHAPE, seed) for seed in range(4)]


def test_each_map_comes_before_the_next_frame_is_taken():
    taken = []

    def source():
        buffer = np.empty(SHAPE, np.int16)
        for frame in FRAMES:
            taken.append(frame)
            buffer[:] = frame
            yield buffer

    for number, result in enumerate(sst.stream(source(), kind="rf", frame_rate=2)):
        assert len(taken) == number + 1
        assert (result.frame, result.time_s, result.reason) == (number, number / 2, "")
        alone = sst.nakagami(sst.as_scan(FRAMES[number], kind="rf"))
        np.testing.assert_array_equal(result.m, alone.m)


def test_frames_of_a_recording_keep_their_times():
    scan = sst.as_scan(FRAMES, kind="rf", frame_rate=2)
    assert [each.time_s for each in sst.stream(iter(scan[1::2]))] == [0, 1]
    assert [each.time_s for each in sst.stream([scan[0]] * 2)] == [0, 0.5]
    assert [each.time_s for each in sst.stream(scan[:2], frame_rate=10)] == [0, 0.1]


@pytest.mark.parametrize("axes", ["line,depth", "frame,line,depth", None])
def test_axes_are_taken_or_guessed_as_in_a_file(axes):
    [result] = sst.stream([FRAMES[0].T], "gamma", axes=axes)
    assert (result.sizes["depth"], result.kind) == (512, "envelope")


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(
    "bad", [np.zeros(SHAPE, np.int16), np.full(SHAPE, np.nan), None, "text", np.ones(9), [[1], []]]
)
def test_bad_frame_gets_its_reason_and_stops_nothing(bad, position):
    frames = FRAMES[:2]
    frames.insert(position, bad)
    results = list(sst.stream(frames))
    assert [bool(each.reason.item()) for each in results] == [n == position for n in range(3)]
    assert [bool(each.m.isnull().all()) for each in results] == [n == position for n in range(3)]
    assert not any(each.note.item() for each in results)


def test_stream_without_any_usable_frame_ends_in_an_error():
    with pytest.raises(sst.InputError, match="blank"):
        list(sst.stream([np.zeros(SHAPE)] * 2))


@pytest.mark.parametrize(
    "options",
    [{"kind": "echo"}, {"windw": 3}, {"volume": True}, {"baseline": "3:"}, {"record": "a.npy"}],
)
def test_wrong_option_is_refused_before_any_frame_is_taken(options):
    with pytest.raises(sst.InputError):
        sst.stream(iter(FRAMES), **options)


def test_regions_are_measured_as_in_a_scan():
    labels = 1 + (scenes.grid(SHAPE)[0] > 0.5)
    results = list(sst.stream([FRAMES[0], 0 * FRAMES[0]], roi=labels, kind="rf"))
    table = sst.region_statistics(sst.as_scan(FRAMES[0], kind="rf"), labels)
    np.testing.assert_allclose(results[0].region_m, table.m)
    assert results[1].region.values.tolist() == [1, 2]
    assert results[1].region_m.isnull().all()


def test_change_of_size_is_noted_and_a_mask_lapses_but_a_box_does_not():
    frames = [FRAMES[0], FRAMES[1][:400], FRAMES[2]]
    masked = list(sst.stream(frames, roi=np.ones(SHAPE), kind="rf"))
    assert "from 512 x 64 to 400 x 64" in masked[1].note.item()
    assert "region was drawn before" in masked[1].reason.item()
    assert masked[1].m.shape == (400, 64)
    assert masked[1].m.notnull().any()
    assert masked[2].region_m.notnull().all()
    boxed = sst.stream(frames, roi={"z_mm": (10, 30)}, kind="rf", **SCALE)
    assert all(each.region_m.notnull().all() for each in boxed)


def test_comparison_equals_that_of_a_recording():
    zone = scenes.rounded_square()
    frames = [scenes.speckle(1, 8 * zone * (n == 3), seed=n) for n in range(4)]
    results = list(sst.stream(frames, baseline="1:3", kind="envelope", **SCALE))
    assert "no baseline yet" in results[0].reason.item()
    assert np.isnan(results[0].zone_area_mm2)
    before, after = (
        sst.as_scan(each, kind="envelope", **SCALE) for each in (frames[1:3], frames[3])
    )
    expected = sst.compare(before, after)
    assert scenes.dice(expected.changed, zone) > 0.9
    np.testing.assert_array_equal(results[3].changed, expected.changed)
    [given] = sst.stream(frames[3:], before=frames[1:3], kind="envelope", **SCALE)
    assert given.zone_area_mm2 == expected.zone_area_mm2


def test_recording_keeps_every_frame_and_survives_a_cut(tmp_path):
    path, frames = tmp_path / "a.frames", [*FRAMES[:3], FRAMES[3][:400]]
    results = sst.stream(frames, kind="rf", fs="20 MHz", frame_rate=5, record=path)
    next(results)
    np.testing.assert_array_equal(sst.read(path), FRAMES[0])  # The file is still open.
    list(results)
    scan = sst.read(path)
    np.testing.assert_array_equal(scan, FRAMES[:3])
    assert (scan.kind, scan.fs, scan.frame_rate) == ("rf", 20e6, 5)
    assert sst.read(tmp_path / "a-2.frames").shape == (400, 64)
    with pytest.raises(sst.InputError, match="never replaced"):
        sst.stream(frames, record=path)
    path.write_bytes(path.read_bytes()[:-1000])
    np.testing.assert_array_equal(sst.read(path), FRAMES[:2])


def test_replay_gives_the_results_of_the_stream_that_was_recorded(tmp_path):
    iq = [scenes.backscatter(np.full(SHAPE, 15.0), 1, (8, 2), rng=n) for n in range(2)]
    live = list(sst.stream(iq, frame_rate=10, record=tmp_path / "a.frames", **SCALE))
    replayed = list(sst.stream(tmp_path / "a.frames", speed=np.inf))
    assert len(replayed) == 2
    for first, second in zip(live, replayed, strict=True):
        xr.testing.assert_equal(*(each.m.drop_vars("latency_s") for each in (first, second)))
