"""Maps of the Shannon entropy of the backscattered signal."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from specklestat.core.arrays import Array, Pair, Row
from specklestat.core.errors import InputError
from specklestat.core.kernels.compilation import f32, is_usable, kernel, u64
from specklestat.core.kernels.sums import Window, sum_in_windows
from specklestat.core.settings import parse_pair, setting
from specklestat.core.threads import run_spans
from specklestat.engine.analysis import Fields, Output, Scale
from specklestat.engine.frames import Frames
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.maps.pooled_statistics import PooledMap
from specklestat.maps.window_estimators import map_in_window
from specklestat.maps.windows import WindowSize
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope
from specklestat.stats.entropy import EDGES, compute_rf_entropy
from specklestat.stats.shape import BINS, validate_bins

_BAND_SAMPLES = 50_000  # Histograms are computed for bands of this many samples, to limit memory.


def entropy_map(
    envelope: ArrayLike,
    *,
    window: WindowSize | None = None,
    bins: int | None = None,
    limits: Pair | None = None,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Map the Shannon entropy of the backscattered signal.

    Parameters
    ----------
    envelope, mask, cell, band, exclude
        As for `nakagami`.
    window : (samples, lines) or str, optional
        The method's authors use 1 pulse length. Without a window, the intensity is divided by its
        local mean and samples are pooled within edges, as for the adaptive map of m.
    bins : int, optional
        The number of histogram bins, 30 by default.
    limits : (low, high), optional
        Use the histogram of the envelope instead, with bins that span these amplitudes. Values
        beyond them count in the end bins. This needs a window, by default of 1 pulse length.

    Returns
    -------
    xarray.Dataset
        `entropy`, in bits. It depends on the bins, the limits and the window, so compare only
        maps made with the same.

    Notes
    -----
    The histogram is of RF, in bins that span its own range, so gain has no effect and entropy rises
    with m. It is derived from the envelope's, and the range ends at the 99.5th percentile.

    References
    ----------
    Tsui et al. (2017). Small-window parametric imaging based on information entropy for ultrasound
    tissue characterization. Sci Rep 7. doi:10.1038/srep41004

    Examples
    --------
    >>> even = np.random.default_rng(0).uniform(0, 1, (256, 256))
    >>> maps = entropy_map(even, window=(65, 65), bins=8, limits=(0, 1))
    >>> round(float(maps.entropy.median()), 2)
    3.0
    """
    analysis = Entropy.given(window=window, bins=bins, limits=limits)
    return Frames.of(envelope, mask, cell=cell, band=band, exclude=exclude).analysed(analysis)


@dataclass(kw_only=True)
class Entropy(PooledMap):
    """The settings of `entropy_map`."""

    name = "entropy"
    OUTPUTS: ClassVar = {
        "entropy": Output("Shannon entropy", Scale("bits"), "bit", summarised=True)
    }
    bins: int = setting(BINS, "Histogram bins.", "N", int)
    limits: Pair | None = setting(
        None, "Use the envelope's histogram, with bins that span these amplitudes.", "LOW,HIGH"
    )

    def __post_init__(self) -> None:
        if self.limits is not None and self.window is None:
            self.window = "1 pulse"
        super().__post_init__()
        self.bins = validate_bins(self.bins)
        self.span = None if self.limits is None else parse_pair("limits", self.limits)
        if self.span and not 0 <= self.span[0] < self.span[1] < np.inf:
            raise InputError(f"`limits=` is a low and a higher amplitude; got {self.limits}.")

    def block_terms(self, frame: Envelope, speckle: DetrendedSpeckle) -> Array:
        cells, blocks = speckle.cells, speckle.cells.blocks
        counts = np.zeros((len(EDGES) - 1, *blocks.shape), np.float32)
        rms = np.sqrt(cells.margin.removed(speckle.omega))
        numbers = _find_bins(frame.amplitude / blocks.repeat(rms))
        _count(numbers, frame.amplitude, *blocks.owners, counts)
        return cells.margin.added(counts / np.maximum(counts.sum(axis=0), 1))

    def of_terms(self, terms: Array) -> dict[str, Array]:
        return {"entropy": compute_rf_entropy(terms.swapaxes(0, 1), self.bins)}

    def region_measures(self, region: Envelope) -> Row:
        return {} if self.span else super().region_measures(region)

    def estimate(self, frame: Envelope, window: Window) -> Fields:
        omega = map_in_window(frame, window, "ml")[1]
        entropy = np.empty(frame.shape, f32)
        above, below = window.samples // 2, (window.samples - 1) // 2

        def fill(start: int, stop: int) -> None:
            first = max(start - above, 0)
            band, kept = np.s_[first : stop + below], np.s_[start - first : stop - first]
            lines = window.lines if len(window.lines) == 1 else window.lines[band]
            members = self._assign_bins(frame.amplitude[band], omega[band], frame.scale)
            fractions = sum_in_windows(members, window._replace(lines=lines))[kept]
            fractions /= np.maximum(fractions.sum(axis=1, keepdims=True), 1)
            entropy[start:stop] = np.where(
                omega[start:stop] > 0, self._compute_entropy(fractions), np.nan
            )

        run_spans(fill, len(omega), max(_BAND_SAMPLES // omega.shape[1], 4 * window.samples))
        return {"entropy": entropy}

    def _assign_bins(self, amplitude: Array, omega: Array, scale: float) -> Array:
        """Return whether each sample lies in each bin, shaped (row, bin, column)."""
        if self.span:
            (low, high), count = self.span, self.bins
            place = (amplitude * np.float64(scale) - low) / (high - low) * count
        else:
            place, count = _find_bins(amplitude / np.sqrt(omega)), len(EDGES) - 1
        numbers = np.where(omega > 0, np.clip(place, 0, count - 1), -1).astype(np.int16)
        return numbers[:, None] == np.arange(count, dtype=np.int16)[:, None]

    def _compute_entropy(self, fractions: Array) -> Array:
        if self.span:
            return special.entr(fractions).sum(axis=1) / f32(math.log(2))
        return compute_rf_entropy(fractions, self.bins)


def _find_bins(ratios: Array) -> Array:
    """Return the bin of `EDGES` for each ratio of an amplitude to its RMS."""
    return sum((ratios > edge for edge in EDGES[1:-1]), np.zeros(ratios.shape, np.int8))


@kernel
def _count(numbers: Array, amplitude: Array, down: Array, across: Array, counts: Array) -> None:
    """Accumulate each block's histogram of the bin numbers of its usable samples."""
    for row in range(len(numbers)):
        for j in range(numbers.shape[1]):
            if is_usable(amplitude[row, j]):
                counts[u64(numbers[row, j]), u64(down[row]), u64(across[j])] += f32(1)
