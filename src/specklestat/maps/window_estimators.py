"""The Nakagami estimators that use sliding windows: one fixed window, WMC and GKF."""

from collections.abc import Sequence

import numpy as np

from specklestat.core.arrays import Array, allocate_aligned
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.compilation import NAN, f32, fast_log, inline, is_usable, kernel
from specklestat.core.kernels.sums import (
    LOG_MOMENTS,
    MOMENTS,
    POWERS,
    PlainWindow,
    Window,
    Work,
    advance,
    at_row,
    get_middle_size,
    sweep,
)
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import MAX_SHAPE, approximate_shape, remove_shape_bias

ESTIMATORS = ("corrected", "ml", "moments")
# The bias correction subtracts 3 / count of the estimate, so it needs more than 3 samples.
FEWEST_INDEPENDENT = 4
_UNCORRECTED = np.zeros(1, np.float32)

# WMC's window sides in pulse lengths, as Tsui et al. (2014) define them and as the MKL paper
# describes them.
WMC_SIDES = {"wmc": range(1, 8), "wmc-large": range(7, 11)}

GKF_BANDWIDTH = 0.05  # GKF's default, as a fraction of the window's RMS amplitude


def map_in_window(frame: Envelope, window: Window, estimator: str) -> tuple[Array, Array]:
    """Map m, and omega at the frame's unit scale, in one sliding window."""
    maps = allocate_aligned(frame.shape), allocate_aligned(frame.shape)
    terms, redundancy = prepare_estimator(frame, window, estimator)
    sweep(_estimate_in_window, frame.source, terms, window, redundancy, *maps)
    return maps


def prepare_estimator(frame: Envelope, window: Window, estimator: str) -> tuple[int, Array]:
    """Return the terms that an estimator sums, and the redundancy that it corrects for by row."""
    redundancy = (
        _compute_bias_redundancy(frame, window) if estimator == "corrected" else _UNCORRECTED
    )
    return MOMENTS if estimator == "moments" else LOG_MOMENTS, redundancy


def _compute_bias_redundancy(frame: Envelope, window: Window) -> Array:
    """Return the samples per independent sample at each row, as they affect the bias of m.

    A third of that bias comes from estimating omega, and the rest from the sampling error of the
    gap.
    """
    for_omega, for_gap = frame.cell.redundancy((window.samples, window.lines))
    redundancy = (for_omega + 2 * for_gap) / 3
    if (window.lines / redundancy).max() * window.samples < FEWEST_INDEPENDENT:
        raise InputError(
            f"A window of {shape_text(get_middle_size(window))} samples x lines holds fewer than "
            f"{FEWEST_INDEPENDENT} independent samples of this speckle.",
            "Give a larger `window=`.",
        )
    return redundancy.astype(np.float32)


@inline
def count_required_samples(window: PlainWindow, row: int) -> float:
    """Return the number of usable samples that an estimate needs: a tenth of the window."""
    return f32(max(window[0] * at_row(window[1], row) // 10, 3))


@inline
def estimate_from_sums(
    count: float,
    first: float,
    second: float,
    terms: int,
    fewest: float,
    samples_per_independent: float,
) -> tuple[float, float]:
    """Estimate m and omega from a window's three sums. Omega is 0 if there is no estimate."""
    inverse_count = f32(1) / count
    mean = first * inverse_count
    if terms == MOMENTS:
        excess = second * inverse_count / (mean * mean) - f32(1)
        shape = f32(1) / max(excess, f32(1 / MAX_SHAPE))
    else:
        shape = remove_shape_bias(
            approximate_shape(fast_log(mean) - second * inverse_count),
            samples_per_independent * inverse_count,
        )
    enough = (count >= fewest) & (count >= f32(FEWEST_INDEPENDENT) * samples_per_independent)
    return shape, mean if enough else f32(0)


@kernel
def _estimate_in_window(
    work: Work, start: int, stop: int, redundancy: Array, m_map: Array, omega_map: Array
) -> None:
    source, terms, window = work[2:]
    for row in range(start, stop):
        sums = advance(work, row, start)
        fewest, samples_per_independent = (
            count_required_samples(window, row),
            at_row(redundancy, row),
        )
        for j in range(source.shape[2]):
            m, omega = estimate_from_sums(
                sums[0, j], sums[1, j], sums[2, j], terms, fewest, samples_per_independent
            )
            kept = is_usable(source[row, 0, j]) & (omega > 0)
            m_map[row, j] = m if kept else NAN
            omega_map[row, j] = omega if kept else NAN


def map_wmc(frame: Envelope, windows: Sequence[Window], estimator: str) -> tuple[Array, Array]:
    """Map m, and omega at the frame's unit scale, by window-modulated compounding (WMC).

    The result is the mean of the maps from several windows. Near a mask, some windows contain too
    few samples, and the mean is taken over the others.
    """
    m_total, omega_total, count = (np.zeros(frame.shape, np.float32) for _ in range(3))
    for window in windows:
        m, omega = map_in_window(frame, window, estimator)
        count += m > 0
        m_total += np.fmax(m, 0, out=m)
        omega_total += np.fmax(omega, 0, out=omega)
    count[count == 0] = np.nan
    return m_total / count, omega_total / count


def map_gkf(frame: Envelope, window: Window, bandwidth: float) -> tuple[Array, Array]:
    """Map m, and omega at the frame's unit scale, by the gamma-kernel estimator (GKF).

    GKF takes the moments of a window's density after smoothing it with Chen's kernel, Gamma(R; x /
    b + 1, b). As a function of x / b, that kernel is the Poisson distribution with mean R / b. Its
    moments are polynomials in R, so four window sums replace an integral at every sample.
    """
    maps = allocate_aligned(frame.shape), allocate_aligned(frame.shape)
    sweep(_estimate_gkf, frame.source, POWERS, window, np.float32(bandwidth), *maps)
    return maps


@kernel
def _estimate_gkf(
    work: Work, start: int, stop: int, b: float, m_map: Array, omega_map: Array
) -> None:
    source, _, window = work[2:]
    for row in range(start, stop):
        sums = advance(work, row, start)
        fewest = count_required_samples(window, row)
        for j in range(source.shape[2]):
            inverse_count = f32(1) / sums[0, j]
            power = sums[2, j] * inverse_count
            rms = np.sqrt(power)
            first = sums[1, j] * inverse_count / rms
            third = sums[3, j] * inverse_count / (power * rms)
            fourth = sums[4, j] * inverse_count / (power * power)
            square = f32(1) + b * first
            quartic = fourth + b * (f32(6) * third + b * (f32(7) + b * first))
            kept = is_usable(source[row, 0, j]) & (sums[0, j] >= fewest)
            m_map[row, j] = square * square / (quartic - square * square) if kept else NAN
            omega_map[row, j] = power if kept else NAN
