"""The Shannon entropy of RF, computed from a histogram of its envelope.

Entropy imaging counts a window's RF samples in bins that span their own range. RF is the envelope
times the cosine of a uniformly distributed phase, so the envelope's histogram determines that of
the RF.
"""

from functools import cache, partial

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous, f32, fast_log, kernel, pasted, u64
from specklestat.core.threads import run_spans

# The edges of the envelope's bins, in units of its RMS. They are finest near zero, where the
# amplitudes of a low m are concentrated.
EDGES = np.array(
    [0, 0.05, 0.12, 0.22, 0.35, 0.5, 0.7, 0.9, 1.1, 1.3, 1.55, 1.85, 2.25, 2.8, 3.6, 5, 10],
    np.float32,
)
_BEYOND_RANGE = 0.005  # The range leaves out this fraction, because the maximum is too noisy.
_RANGES = np.geomspace(0.3, 10, 120)
_RANGE_STEP = f32(np.log(_RANGES[1] / _RANGES[0]))
_ENVELOPE_BINS = len(EDGES) - 1
_MIN_SAMPLES_PER_THREAD = 5000


def compute_rf_entropy(fractions: Array, bins: int) -> Array:
    """Return the entropy in bits, given envelope histograms as (row, bin, column) fractions."""
    entropy = np.empty(fractions.shape[::2], np.float32)
    task = partial(_fill_entropy, contiguous(fractions), _tabulate_rf_fractions(bins), entropy)
    run_spans(task, len(entropy), max(1, _MIN_SAMPLES_PER_THREAD // fractions.shape[2]))
    return entropy


@cache
def _tabulate_rf_fractions(bins: int) -> Array:
    """Tabulate the fraction of RF in each bin, by (range, envelope bin, RF bin)."""
    amplitudes = EDGES[:-1, None] + np.diff(EDGES)[:, None] * (np.arange(8) + 0.5) / 8
    edges = _RANGES[:, None] * np.r_[-np.inf, np.linspace(-1, 1, bins + 1)[1:-1], np.inf]
    below = np.arcsin(np.clip(edges[:, None, None] / amplitudes[..., None], -1, 1)) / np.pi
    fractions = np.diff(below.mean(axis=2)).astype(np.float32)
    return np.pad(fractions, [(0, 0), (0, 0), (0, -bins % 16)])  # Pad to whole vector registers.


@kernel
def _fill_entropy(fractions: Array, table: Array, out: Array, start: int, stop: int) -> None:
    own = np.empty(_ENVELOPE_BINS, f32)
    for row in range(start, stop):
        for column in range(out.shape[1]):
            out[row, column] = _find_range(fractions, row, column)
        for column in range(out.shape[1]):
            place = fast_log(out[row, column] / f32(_RANGES[0])) / _RANGE_STEP
            nearest = u64(min(int(place + f32(0.5)), len(_RANGES) - 1))
            for k in range(_ENVELOPE_BINS):
                own[k] = fractions[row, k, column]
            nats = (f32(nearest) - place) * _RANGE_STEP
            for j in range(table.shape[2]):
                rf = f32(0)
                for k in range(_ENVELOPE_BINS):
                    rf += own[k] * table[nearest, k, j]
                nats -= rf * fast_log(max(rf, f32(1e-12)))
            out[row, column] = nats / f32(np.log(2))


@pasted
def _find_range(fractions: Array, row: int, column: int) -> float:
    """Return the amplitude that the fraction `_BEYOND_RANGE` of the samples exceed."""
    top, above = _ENVELOPE_BINS - 1, f32(0)
    while top > 0 and above + fractions[row, top, column] < _BEYOND_RANGE:
        above, top = above + fractions[row, top, column], top - 1
    # The tail falls exponentially through the bin that holds the range.
    beyond = max(above, f32(_BEYOND_RANGE / 8))
    fall = fast_log(max(above + fractions[row, top, column], beyond) / beyond)
    part = f32(1) - fast_log(f32(_BEYOND_RANGE) / beyond) / max(fall, f32(1e-6))
    reach = EDGES[top] + min(max(part, f32(0)), f32(1)) * (EDGES[top + 1] - EDGES[top])
    return reach if reach > f32(_RANGES[0]) else f32(_RANGES[0])
