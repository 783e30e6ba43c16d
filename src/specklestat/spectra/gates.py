"""Power spectra of short gates along each line, averaged in a coarse grid of blocks.

A gate is a stretch of one line under a Hann window. A block holds one or more successive gates of
several neighbouring lines, and is the unit to which attenuation and backscatter are fitted.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from threading import current_thread, main_thread
from typing import Self

import numpy as np
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before the libraries are listed.
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from threadpoolctl import ThreadpoolController

from specklestat.core.arrays import Array, subsample
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError
from specklestat.spectra.sampling import Sampling

GATE_PERIODS = 16  # which is 8 wavelengths of depth
MIN_ROWS = 6  # the fewest rows of blocks from which a slope with depth is taken
_MIN_HOP = 4  # samples from one gate to the next
_BINS = (4, 36)  # from a quarter of the centre frequency to over twice it
_MAX_ROWS, _MAX_COLUMNS, _MIN_LINES = 64, 24, 6  # the fit's time grows as columns cubed
# With Hann gates that overlap by half, this many frequency bins hold one independent sample.
BINS_PER_SAMPLE = 2.1
_thread_controller = cache(ThreadpoolController)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep linear algebra on the calling thread.

    The matrices are small and frames already run in parallel, so BLAS's own threads gain nothing,
    and on a busy machine waiting for them triples the time. The limit holds for the whole process,
    so only the main thread sets and lifts it. That thread takes part in all work that it starts.
    """
    is_main = current_thread() is main_thread()
    with _thread_controller().limit(limits=1, user_api="blas") if is_main else nullcontext():
        yield


@dataclass(frozen=True)
class Spectra:
    """The mean spectra of a frame's blocks, as (row, column, frequency)."""

    power: Array
    cross: Array  # the cross-spectrum of neighbouring lines, which share echo but not noise
    count: Array  # (row, column): the number of gates that were averaged


@dataclass(frozen=True)
class Gates:
    """Where the blocks of a frame lie, and the frequencies at which they are measured."""

    sampling: Sampling
    length: int  # samples in a gate; even
    pooled: int  # gates in a row of blocks
    top: int = 0  # the sample at which the first gate starts

    @classmethod
    def of(cls, sampling: Sampling, centre: float) -> Self:
        """Choose gates for an echo whose centre frequency is `centre` MHz."""
        hop = max(round(GATE_PERIODS / 2 * sampling.rate / centre), _MIN_HOP)
        count = sampling.shape[0] // hop - 1
        gates = cls(sampling, length=2 * hop, pooled=max(math.ceil(count / _MAX_ROWS), 1))
        gates.require_slope()
        return gates

    def transfer_to(self, sampling: Sampling) -> tuple[Self, slice]:
        """Return the same gates for a scan of some of these depths, and the rows that it has."""
        offset = round(sampling.first_sample - self.sampling.first_sample)
        first = max(math.ceil(offset / self.stride), 0)
        gates = replace(self, sampling=sampling, top=first * self.stride - offset)
        gates.require_slope()
        return gates, slice(first, first + gates.rows)

    def require_slope(self) -> None:
        """Refuse a frame that is too short."""
        if self.rows < MIN_ROWS:
            raise InputError(
                f"The frame is {self.sampling.shape[0] * self.sampling.spacing:.1f} mm deep, too "
                f"short for a slope with depth.",
                f"Give at least {self.min_depth:.1f} mm, and do not crop the scan to the region.",
            )

    @property
    def stride(self) -> int:
        """The number of samples from one row of blocks to the next."""
        return self.pooled * self.length // 2

    @property
    def step(self) -> float:
        """The distance in cm from one row of blocks to the next."""
        return self.stride * self.sampling.spacing / 10

    @property
    def min_depth(self) -> float:
        """The least depth, in mm, over which a slope is taken."""
        return 10 * self.step * (MIN_ROWS + 1)

    @property
    def rows(self) -> int:
        """The number of rows of blocks."""
        return (self.sampling.shape[0] - self.top - self.length // 2) // self.stride

    @lazy
    def row_edges(self) -> Array:
        """The samples between rows of blocks."""
        return self.top + self.length // 4 + self.stride * np.arange(self.rows + 1)

    @lazy
    def column_edges(self) -> Array:
        """The lines between columns of blocks."""
        lines = self.sampling.shape[1]
        columns = min(max(lines // _MIN_LINES, 1), _MAX_COLUMNS)
        return np.linspace(0, lines, columns + 1).round().astype(int)

    @property
    def depths(self) -> Array:
        """The depths of the edges of the rows, in cm from the probe."""
        return (self.sampling.first_sample + self.row_edges) * self.sampling.spacing / 10

    @property
    def row_depths(self) -> Array:
        """The depth of the middle of each row, in cm from the probe."""
        return np.maximum(self.depths[:-1] + self.step / 2, 0)

    @lazy
    def frequencies(self) -> Array:
        """The frequency of each bin, in MHz."""
        bins = np.arange(*_BINS) * self.sampling.rate / self.length
        low, high = self.sampling.limits
        return bins[(bins > low) & (bins < high)]

    @property
    def blur(self) -> float:
        """The variance, in MHz squared, by which a Hann gate blurs a power spectrum."""
        return (self.sampling.rate / self.length) ** 2 / 3

    @single_threaded()
    def spectra(self, echo: Array, usable: Array) -> Spectra:
        """Return the spectra of a frame. A gate that holds an unusable sample is left out."""
        gates, hop = self.rows * self.pooled, self.length // 2
        span = slice(self.top, self.top + (gates + 1) * hop)
        whole: Array = np.all(usable[span].reshape(gates + 1, hop, -1), axis=1)
        kept = (whole[:-1] & whole[1:]).astype(np.float32)[:, None]
        gated = sliding_window_view(echo[span], self.length, axis=0)[::hop].swapaxes(1, 2)
        scale = (
            float(np.abs(subsample(echo, 20_000)).max()) or 1.0
        )  # so that squares fit in float32
        real, imaginary = self._transform(gated, scale)
        pairs = kept[..., 1:] * kept[..., :-1]
        products = real[..., 1:] * real[..., :-1] + imaginary[..., 1:] * imaginary[..., :-1]
        power, count = self._block_means(real**2 + imaginary**2, kept)
        return Spectra(power * scale**2, self._block_means(products, pairs)[0] * scale**2, count)

    def _transform(self, gated: Array, scale: float) -> tuple[Array, Array]:
        """Compute only the wanted bins, by a matrix product, which is quicker than an FFT."""
        time = np.arange(self.length) + 0.5
        cycles = (self.frequencies - self.sampling.demodulation) / self.sampling.rate
        hann = np.sin(np.pi * time / self.length) ** 2
        basis = hann * np.exp(-2j * np.pi * np.outer(cycles, time))
        basis /= scale
        if gated.dtype.kind == "c":
            spectrum = basis.astype(np.complex64) @ gated
            return spectrum.real, spectrum.imag
        return basis.real.astype(np.float32) @ gated, basis.imag.astype(np.float32) @ gated

    def _block_means(self, values: Array, kept: Array) -> tuple[Array, Array]:
        """Average (gate, frequency, line) into (row, column, frequency), and count the gates."""
        shares = kept.swapaxes(1, 2) * _membership(self.column_edges)[: kept.shape[-1]]
        sums = (values @ shares).reshape(self.rows, self.pooled, *values.shape[1:2], -1).sum(axis=1)
        count = shares.reshape(self.rows, -1, shares.shape[-1]).sum(axis=1)
        return sums.swapaxes(1, 2) / np.maximum(count, 1)[..., None].astype(float), count

    @single_threaded()
    def coverage(self, inside: Array) -> Array:
        """Return the fraction of each block that a mask on the scan's grid covers."""
        rows = inside[self.row_edges[0] : self.row_edges[-1]].reshape(self.rows, self.stride, -1)
        return rows.mean(axis=1) @ _membership(self.column_edges) / np.diff(self.column_edges)

    @single_threaded()
    def interpolate(self, blocks: Array) -> Array:
        """Interpolate a map of blocks linearly onto the scan's grid."""
        down, across = self._interpolators
        return down @ (blocks.astype(np.float32) @ across.T)

    def nearest(self, blocks: Array) -> Array:
        """Give each sample of the scan the value of its nearest block."""
        down, across = self._interpolators
        return blocks[:, across.argmax(axis=1)][down.argmax(axis=1)]

    @lazy
    def _interpolators(self) -> list[Array]:
        edges = self.row_edges, self.column_edges
        return [
            _interpolation_weights(*each) for each in zip(edges, self.sampling.shape, strict=True)
        ]


def nearest_kept(kept: Array) -> tuple[Array, ...]:
    """Return an index that replaces each block that was left out by the nearest that was kept."""
    return tuple(ndimage.distance_transform_edt(~kept, return_distances=False, return_indices=True))


def _membership(edges: Array) -> Array:
    """Return a (line, column) matrix that is 1 where the line belongs to the column."""
    lines = np.arange(edges[-1])
    return np.array([(lines >= a) & (lines < b) for a, b in pairwise(edges)], np.float32).T


def _interpolation_weights(edges: Array, size: int) -> Array:
    """Return the (sample, block) weights of linear interpolation between the blocks' centres."""
    blocks = np.arange(len(edges) - 1, dtype=np.float32)
    place = np.interp(np.arange(size) + 0.5, (edges[1:] + edges[:-1]) / 2, blocks)
    return np.maximum(1 - np.abs(place.astype(np.float32)[:, None] - blocks), 0)
