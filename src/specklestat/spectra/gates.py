"""Power spectra of short gates, pooled into a coarse grid of blocks."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from specklestat.core.arrays import Array, thinned
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError
from specklestat.spectra.blas import single_threaded
from specklestat.spectra.sampling import Sampling

GATE_PERIODS = 16  # 8 wavelengths of depth; gates overlap by half
MIN_ROWS = 6  # of blocks, for a slope with depth
_SHORTEST_HOP = 4  # samples from one gate to the next
_BINS = (4, 36)  # from a quarter of the centre frequency to over twice it
_MOST_ROWS, _MOST_COLUMNS, _FEWEST_LINES = 64, 24, 6  # the fit's time grows as columns cubed
# Of Hann gates that overlap by half: how many bins hold one independent sample.
BINS_PER_SAMPLE = 2.1


@dataclass(frozen=True)
class Spectra:
    """A frame's blocks, as (row, column, frequency)."""

    power: Array
    cross: Array  # between neighbouring lines, which share echo and not noise
    count: Array  # (row, column): the gated lines that each is the mean of


@dataclass(frozen=True)
class Gates:
    """Where the blocks of a frame lie, and the frequencies at which they are measured."""

    sampling: Sampling
    length: int  # samples in a gate; even
    pooled: int  # gates in a row of blocks
    top: int = 0  # the sample at which the first gate starts

    @classmethod
    def of(cls, sampling: Sampling, centre: float) -> Self:
        """For echo that is centred on a frequency in MHz."""
        hop = max(round(GATE_PERIODS / 2 * sampling.rate / centre), _SHORTEST_HOP)
        count = sampling.shape[0] // hop - 1
        gates = cls(sampling, length=2 * hop, pooled=max(math.ceil(count / _MOST_ROWS), 1))
        gates.require_slope()
        return gates

    def carried_to(self, sampling: Sampling) -> tuple[Self, slice]:
        """The same gates on a scan of some of these depths, and which of these rows they are."""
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
                f"short for a slope with depth. Give at least {self.shortest:.1f} mm, and do not "
                "crop it to the region."
            )

    @property
    def stride(self) -> int:
        """Samples from one row of blocks to the next."""
        return self.pooled * self.length // 2

    @property
    def step(self) -> float:
        """The same, in cm."""
        return self.stride * self.sampling.spacing / 10

    @property
    def shortest(self) -> float:
        """The least depth, in mm, over which a slope is taken."""
        return 10 * self.step * (MIN_ROWS + 1)

    @property
    def rows(self) -> int:
        """Of blocks."""
        return (self.sampling.shape[0] - self.top - self.length // 2) // self.stride

    @lazy
    def row_edges(self) -> Array:
        """The samples between rows of blocks."""
        return self.top + self.length // 4 + self.stride * np.arange(self.rows + 1)

    @lazy
    def column_edges(self) -> Array:
        """The lines between columns of blocks."""
        lines = self.sampling.shape[1]
        columns = min(max(lines // _FEWEST_LINES, 1), _MOST_COLUMNS)
        return np.linspace(0, lines, columns + 1).round().astype(int)

    @property
    def depths(self) -> Array:
        """Of the edges of the rows, in cm from the probe."""
        return (self.sampling.first_sample + self.row_edges) * self.sampling.spacing / 10

    @property
    def row_depths(self) -> Array:
        """The depth of the middle of each row, in cm from the probe."""
        return np.maximum(self.depths[:-1] + self.step / 2, 0)

    @lazy
    def frequencies(self) -> Array:
        """In MHz."""
        bins = np.arange(*_BINS) * self.sampling.rate / self.length
        low, high = self.sampling.limits
        return bins[(bins > low) & (bins < high)]

    @property
    def blur(self) -> float:
        """The variance, in MHz squared, by which a Hann gate blurs a power spectrum."""
        return (self.sampling.rate / self.length) ** 2 / 3

    @single_threaded()
    def spectra(self, echo: Array, usable: Array) -> Spectra:
        """Of a frame. A gated line that holds an unusable sample is left out."""
        gates, hop = self.rows * self.pooled, self.length // 2
        span = slice(self.top, self.top + (gates + 1) * hop)
        whole: Array = np.all(usable[span].reshape(gates + 1, hop, -1), axis=1)
        kept = (whole[:-1] & whole[1:]).astype(np.float32)[:, None]
        gated = sliding_window_view(echo[span], self.length, axis=0)[::hop].swapaxes(1, 2)
        scale = float(np.abs(thinned(echo, 20_000)).max()) or 1.0  # so that squares fit in float32
        real, imaginary = self._transformed(gated, scale)
        pairs = kept[..., 1:] * kept[..., :-1]
        products = real[..., 1:] * real[..., :-1] + imaginary[..., 1:] * imaginary[..., :-1]
        power, count = self._block_means(real**2 + imaginary**2, kept)
        return Spectra(power * scale**2, self._block_means(products, pairs)[0] * scale**2, count)

    def _transformed(self, gated: Array, scale: float) -> tuple[Array, Array]:
        """Only the wanted bins, as a product of matrices, which is quicker than an FFT."""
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
        """From (gate, frequency, line) to (row, column, frequency), with the counts."""
        shares = kept.swapaxes(1, 2) * _membership(self.column_edges)[: kept.shape[-1]]
        sums = (values @ shares).reshape(self.rows, self.pooled, *values.shape[1:2], -1).sum(axis=1)
        count = shares.reshape(self.rows, -1, shares.shape[-1]).sum(axis=1)
        return sums.swapaxes(1, 2) / np.maximum(count, 1)[..., None].astype(float), count

    @single_threaded()
    def shares(self, inside: Array) -> Array:
        """How much of each block a mask on the scan's grid covers."""
        rows = inside[self.row_edges[0] : self.row_edges[-1]].reshape(self.rows, self.stride, -1)
        return rows.mean(axis=1) @ _membership(self.column_edges) / np.diff(self.column_edges)

    @single_threaded()
    def enlarged(self, blocks: Array) -> Array:
        """A map of blocks on the scan's grid, by linear interpolation."""
        down, across = self._interpolators
        return down @ (blocks.astype(np.float32) @ across.T)

    def nearest(self, blocks: Array) -> Array:
        """A map of blocks on the scan's grid, without interpolation."""
        down, across = self._interpolators
        return blocks[:, across.argmax(axis=1)][down.argmax(axis=1)]

    @lazy
    def _interpolators(self) -> list[Array]:
        edges = self.row_edges, self.column_edges
        return [_tents(*each) for each in zip(edges, self.sampling.shape, strict=True)]


def nearest_kept(kept: Array) -> tuple[Array, ...]:
    """The index that fills each block that is left out from the nearest that is not."""
    return tuple(ndimage.distance_transform_edt(~kept, return_distances=False, return_indices=True))


def _membership(edges: Array) -> Array:
    """(line, column): 1 where the line is in the column."""
    lines = np.arange(edges[-1])
    return np.array([(lines >= a) & (lines < b) for a, b in pairwise(edges)], np.float32).T


def _tents(edges: Array, size: int) -> Array:
    """(sample, block): the weights of linear interpolation between the blocks' centres."""
    blocks = np.arange(len(edges) - 1, dtype=np.float32)
    place = np.interp(np.arange(size) + 0.5, (edges[1:] + edges[:-1]) / 2, blocks)
    return np.maximum(1 - np.abs(place.astype(np.float32)[:, None] - blocks), 0)
