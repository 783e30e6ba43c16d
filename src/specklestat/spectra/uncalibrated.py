"""The spectral measures that need no phantom. They depend on the scanner and on depth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.engine.analysis import Fields, Output
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.spectra.analysis import (
    REASON,
    SIGNS,
    TOO_LITTLE_ECHO,
    SpectralAnalysis,
    interval_columns,
)
from specklestat.spectra.gates import Gates
from specklestat.spectra.measures import hscan_colour
from specklestat.spectra.noise import TINY, Background, in_band
from specklestat.spectra.phantom import MIN_BINS
from specklestat.spectra.sampling import Sampling
from specklestat.spectra.settings import SpectralSettings

_MIN_TILES = 3  # the fewest tiles of 2 x 2 blocks from which an interval is estimated


@dataclass(kw_only=True)
class Uncalibrated(SpectralAnalysis):
    """The mean frequency and the H-scan's colour."""

    OUTPUTS: ClassVar = {
        "mean_frequency_scanner": Output("Mean frequency (depends on the scanner)", units="MHz"),
        "hscan_scanner": Output("H-scan (depends on the scanner)"),
    }
    frequency: float  # MHz, between the H-scan's filters

    @classmethod
    def of(cls, frames: Frames, settings: SpectralSettings) -> Self:
        """Prefer a stated frequency to a measured one, because all scans of a study share it."""
        sampling = Sampling.of(frames)
        centre, probe = sampling.centre(frames), (sampling.facts.center_frequency or 0) / 1e6
        frequency = settings.megahertz or probe or centre
        return cls(settings=settings, gates=Gates.of(sampling, centre), frequency=frequency)

    @property
    def recorded(self) -> dict[str, object]:
        return {"frequency": self.frequency * 1e6}

    @property
    def columns(self) -> list[str]:
        return list(self.OUTPUTS)

    def run(self, frame: Frame) -> Fields:
        return self.expand_blocks(*self._blocks(frame), frame)

    def region_rows(self, frame: Frame, regions: Mapping[int | str, Array]) -> dict[int | str, Row]:
        blocks, used = self._blocks(frame)
        return {name: self._row(blocks, used, inside) for name, inside in regions.items()}

    def _blocks(self, frame: Frame) -> tuple[dict[str, Array], Array]:
        spectra, frequencies = self.spectra(frame), self.gates.frequencies
        background = Background.of(spectra)
        echo = np.maximum(spectra.power - background.noise[..., None], 0)
        band = in_band(ndimage.uniform_filter(echo, 3), background.floor[..., None])
        echo *= band
        total = echo.sum(axis=2)
        used = (band.sum(axis=2) >= MIN_BINS) & (total > 0)
        if not used.any():
            raise NoDataError("The frame has no echo above its noise.", "Check the contact.")
        values = (
            echo @ frequencies / (total + TINY),
            hscan_colour(echo, frequencies / self.frequency),
        )
        return dict(zip(self.OUTPUTS, np.nan_to_num(values), strict=True)), used

    def _row(self, blocks: Mapping[str, Array], used: Array, inside: Array) -> Row:
        """Return a region's columns, with intervals from the scatter of 2 x 2 tiles."""
        covered = self.gates.coverage(inside)
        shares = covered * used
        tiles = np.count_nonzero(_tile_sums(shares))
        if shares.sum() < 1 or tiles < _MIN_TILES:
            return {REASON: TOO_LITTLE_ECHO}
        row: Row = {"frequency_mhz": self.frequency, REASON: ""}
        row["spectral_fraction"] = float(shares.sum() / covered.sum())
        for name, values in blocks.items():
            mean = np.average(values, weights=shares)
            variance = np.sum(_tile_sums(shares * (values - mean)) ** 2) * tiles / (tiles - 1)
            half = special.stdtrit(tiles - 1, 0.975) * np.sqrt(variance) / shares.sum()
            row |= interval_columns(name, mean + half * SIGNS)
        return row


def _tile_sums(values: Array) -> Array:
    for axis in (0, 1):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], 2), axis)
    return values
