"""Following a prompt through simulated cines and sweeps."""

import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst

SHAPE = (160, 240)
ROWS, COLUMNS = np.indices(SHAPE)


def disc(column, radius, row=80):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


def record(masks):
    """A B-mode cine with new speckle in every frame, and its frames numbered from 10."""
    echo = [scenes.speckle(1, -14.0 * m, SHAPE, (2.5, 4), seed=n) for n, m in enumerate(masks)]
    grey = np.clip(130 + 70 * np.log10(echo), 0, 255).astype(np.uint8)
    return sst.as_scan(grey, kind="bmode").assign_coords(frame=10 + np.arange(len(masks)))


def test_a_moving_lesion_is_followed_both_ways_past_a_dropped_frame():
    masks, other = [disc(50 + 14 * n, 22) for n in range(7)], disc(205, 20, row=40)
    cine = record([mask | other for mask in masks])
    cine.values[5] = 0
    found = sst.locate(cine, seed={12: (80, 78)})
    assert found.labels.max() == 1 and not found.labels[5].any() and found.score.isnull().all()
    assert min(scenes.dice(found.labels[n], masks[n]) for n in (0, 1, 2, 3, 4, 6)) > 0.85


def test_in_a_sweep_the_outline_changes_size_and_ends_with_the_lesion():
    masks = [disc(120, radius) for radius in (0, 0, 16, 23, 30, 38, 28, 20, 0, 0)]
    labels = sst.locate(record(masks), box="14:50,90,110,150").labels.values
    assert min(scenes.dice(labels[n], masks[n]) for n in range(2, 8)) > 0.82
    assert not labels[[0, 1, 8, 9]].any()


def test_a_correction_holds_for_the_frames_around_it():
    lesion, twin = disc(140, 26), disc(94, 24)
    cine = record([lesion | twin] * 5)
    seeds, outside = {10: [(80, 140), (80, 94)]}, {14: [(80, 90), (80, 104)]}
    labels = sst.locate(cine, seed=seeds | {14: (80, 145)}, outside=outside).labels.values > 0
    assert labels[:2, twin].mean() > 0.8 and labels[3:, twin].mean() < 0.4
    assert labels[:, lesion].mean() > 0.8


def test_a_lost_lesion_is_taken_up_again_at_the_next_seed(run, tmp_path):
    masks = [disc(50, 22), disc(54, 22), disc(0, 0), disc(180, 22), disc(184, 22)]
    np.save(file := tmp_path / "cine.npy", record(masks))
    output = run("locate", file, "--kind=bmode", "--seed=0:80,50;4:80,184", "-o", tmp_path / "out")
    assert "Seed in frame 4" in output
    table = pd.read_csv(tmp_path / "out/candidates.csv")
    assert table.frame.tolist() == [0, 1, 3, 4] and set(table.candidate) == {1}
    assert table.line.tolist() == pytest.approx([50, 54, 180, 184], abs=4)
    assert "followed" in (tmp_path / "out/methods.txt").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": "3:80,50"}, "numbered from 10 to 11"),
        ({"seed": "10:80,50;80,52"}, "must start with its frame"),
        ({"seed": "10:80,50", "outside": (5, 5)}, "others do not"),
        ({"outside": {10: (5, 5)}}, "Also give"),
        ({"seed": {10: (500, 5)}}, "within the frame"),
    ],
)
def test_bad_frames_are_explained(options, message):
    with pytest.raises(sst.InputError, match=message):
        sst.locate(record([disc(50, 22)] * 2), **options)
