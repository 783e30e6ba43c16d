"""Averaging the filtered slices of a volume, up to where the tissue changes."""

from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array, thinned
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import weights_up_to_edge
from specklestat.engine.frame import Frame

REACH, _SPREAD = 4, 2.5  # the slices used on each side, and the standard deviation of their weights
_SAME = 0.3  # A difference of this many speckle standard deviations (1.7 dB) halves a weight.


@dataclass
class FilteredSlice:
    """One filtered slice, whose `levels` are its log amplitudes or its grey levels."""

    filtered: Array
    levels: Array
    is_linear: bool
    speckle: float  # the standard deviation of what was removed

    @classmethod
    def of(cls, given: Array, filtered: Array, *, is_linear: bool) -> "FilteredSlice":
        """Wrap a filtered slice. Zeros, which no filter changes, are treated as missing."""
        before, after = (np.where(filtered > 0, each, np.nan) for each in (given, filtered))
        if is_linear:
            before, after = (np.log(np.where(each > 0, each, np.nan)) for each in (before, after))
        removed = thinned((before - after).ravel(), 20_000)
        removed = removed[np.isfinite(removed)]
        return cls(filtered, after, is_linear, float(removed.std()) if removed.size else 0.0)


def across_slices(frame: Frame) -> Array:
    """Average a filtered slice with its neighbours, stopping where the tissue changes."""
    slices = frame.noted_nearby(FilteredSlice)
    own = slices[0]
    filtered = own.filtered
    if not own.speckle:
        return filtered
    steps = {lag: each.levels - own.levels for lag, each in slices.items()}
    apart = {lag: step / f32(_SAME * own.speckle) for lag, step in steps.items()}
    weights = weights_up_to_edge(apart, _SPREAD, filtered.shape)
    total = sum(weight * np.nan_to_num(steps[lag]) for lag, weight in weights.items())
    change = total / sum(weights.values(), np.zeros_like(own.levels))
    return filtered * np.exp(change) if own.is_linear else filtered + change
