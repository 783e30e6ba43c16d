"""Gating, on a texture that moves in a known way."""

import numpy as np
import pytest
from scipy import ndimage

from specklestat.ivus import gating


def move_texture(swing, seed=0):
    """Return thumbnails of a slow pullback in which the vessel is displaced by `swing` rows."""
    rng = np.random.default_rng(seed)
    tissue = ndimage.gaussian_filter(rng.normal(size=(len(swing), 60, 16)), (40, 3, 2))
    rows = np.arange(10, 50)[:, None] - np.reshape(swing, (-1, 1, 1))
    places = np.broadcast_arrays(np.arange(len(swing))[:, None, None], rows, np.arange(16))
    frames = ndimage.map_coordinates(tissue, places, order=1, mode="nearest")
    frames = frames / frames.std() + rng.normal(0, 0.15, frames.shape)
    return np.array([gating.make_thumbnail(np.kron(frame, np.ones((4, 4)))) for frame in frames])


@pytest.mark.parametrize(("period", "rate"), [(25, 30), (40, None), (12, 12)])
def test_each_end_diastole_is_found_through_premature_beats_and_pauses(period, rate):
    beats = np.rint(period * np.array([0.5, 1, 1.05, 0.75, 1.4, 0.95, 1, 1.7, 1, 1.05, 0.95, 1]))
    starts = np.cumsum(beats).astype(int)
    frames = np.arange(starts[-1])
    elapsed = frames - np.r_[-period, starts][np.searchsorted(starts, frames, "right")]
    swing = np.interp(elapsed / period, [0, 0.25, 0.35, 0.65], [0, 4, 4, 0])
    chosen = np.flatnonzero(gating.gate_frames(move_texture(swing), rate).end_diastole)
    assert len(chosen) == len(starts) - 1
    assert np.abs(chosen - starts[:-1]).max() <= max(1, 0.1 * period)


@pytest.mark.parametrize("jitter", [0, 2])
@pytest.mark.parametrize("rate", [30, None])
def test_a_pullback_without_a_pulse_is_not_gated(jitter, rate):
    swing = np.random.default_rng(0).normal(0, jitter, 200)
    assert not gating.gate_frames(move_texture(swing), rate).end_diastole.any()


def test_the_heart_rate_passes_over_a_stretch_without_gated_frames():
    assert gating.measure_heart_rate(np.array([0, 0.8, 1.6, 9, 9.8])) == pytest.approx(75)
