"""Finding end diastole in a pullback that pulsates, from its pictures alone."""

import numpy as np
import scipy  # its `signal` loads on first use, which spares other runs half a second

from specklestat.core.arrays import Array

_HEART_RATES = (35, 180)  # beats a minute
_PERIODS = (6, 60)  # frames, if their rate is unknown
_FEWEST_BEATS = 3
# A beat later, pictures must have regained this share of the likeness that they had lost.
_LEAST_RETURN = 0.15
_LAG_COST = 0.25  # the handicap of the longest lag, so that two beats do not pass for one
_GAPS, _IRREGULARITY = (0.6, 1.5), 0.25  # of the usual beat: the limits, and the usual spread
_LIKENESS = 3.0  # the cost of linking opposite phases, against an onset of one deviation
_SYSTOLE = 0.25  # of a beat: the fast motion that follows end diastole
_BLOCK = 4  # samples a side that are averaged, which takes most of the speckle out


def thumbnail(picture: Array) -> Array:
    """What gating keeps of an unwrapped picture: a flat vector of unit length and zero mean."""
    rows, lines = picture.shape
    small = picture.reshape(rows // _BLOCK, _BLOCK, lines // _BLOCK, _BLOCK).mean(axis=(1, 3))
    small = (small - small.mean()).ravel()
    return small / (np.sqrt(np.sum(small**2)) + np.float32(1e-9))


def _unlikeness(thumbnails: Array, lag: int) -> Array:
    return 1 - np.einsum("ij,ij->i", thumbnails[lag:], thumbnails[:-lag])


def heart_period(thumbnails: Array, frame_rate: float | None) -> int | None:
    """The frames after which pictures come to look alike again, or None if they do not."""
    shortest, longest = _PERIODS
    if frame_rate:
        shortest = max(shortest, int(60 * frame_rate / _HEART_RATES[1]))
        longest = int(60 * frame_rate / _HEART_RATES[0])
    longest = min(longest, len(thumbnails) // _FEWEST_BEATS)
    if longest < shortest:
        return None
    curve = np.array([np.median(_unlikeness(thumbnails, lag)) for lag in range(1, longest + 3)])
    least = _LEAST_RETURN * curve.max()
    dips = 1 + scipy.signal.find_peaks(-curve, prominence=least / 2)[0]
    dips = [lag for lag in dips if lag >= shortest and curve[:lag].max() - curve[lag - 1] > least]
    if not dips:
        return None
    # The vessel also passes a place twice within a beat, but that dip is the shallower.
    return int(min(dips, key=lambda lag: curve[lag - 1] * (1 + _LAG_COST * lag / longest)))


def end_diastole(thumbnails: Array, frame_rate: float | None) -> Array:
    """For each frame, whether it is the last still one before a beat. All false without a pulse."""
    chosen = np.zeros(len(thumbnails), bool)
    if (period := heart_period(thumbnails, frame_rate)) is None:
        return chosen
    chosen[_beats(thumbnails, _onset(thumbnails, period), period)] = True
    chosen[-round(_SYSTOLE * period) :] = False  # no beat can be seen to follow these
    return chosen


def _onset(thumbnails: Array, period: int) -> Array:
    """How far the picture is about to move, less how far it has just moved, in deviations."""
    noise = np.quantile(_unlikeness(thumbnails, 1), 0.1)
    onset = np.zeros(len(thumbnails))
    for lag in range(1, 1 + max(1, round(_SYSTOLE * period))):
        moved = np.sqrt(np.maximum(_unlikeness(thumbnails, lag) - noise, 0))
        onset[lag:-lag] += (moved[lag:] - moved[:-lag]) / lag
    return onset / (onset.std() + 1e-12)


def _beats(thumbnails: Array, onset: Array, period: int) -> list[int]:
    """The chain of frames, about a beat apart and alike, that has the strongest onsets."""
    gaps = np.arange(round(_GAPS[0] * period), round(_GAPS[1] * period) + 1)
    unlike = np.array(
        [np.pad(_unlikeness(thumbnails, gap), (gap, 0), "edge") for gap in gaps.tolist()]
    )
    scale = np.median(_unlikeness(thumbnails, period // 2)) - np.median(unlike.min(axis=0))
    costs = _LIKENESS * (unlike - unlike.min(axis=0).mean()) / max(scale, 1e-9)
    costs += (np.log(gaps / period)[:, None] / _IRREGULARITY) ** 2 / 2
    total, before = onset.copy(), np.full(len(onset), -1)
    for at in range(gaps[0], len(onset)):
        reached = total[at - gaps[gaps <= at]] - costs[gaps <= at, at]
        if at >= gaps[-1] or reached.max() > 0:  # a chain must start within the first beat
            total[at], before[at] = total[at] + reached.max(), at - gaps[reached.argmax()]
    chain = [len(onset) - gaps[-1] + int(total[-gaps[-1] :].argmax())]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return chain
