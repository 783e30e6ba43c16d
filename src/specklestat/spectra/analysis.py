"""The base class of the spectral analyses with and without a reference phantom."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame
from specklestat.spectra.gates import Gates, Spectra, nearest_kept
from specklestat.spectra.settings import SpectralSettings

REASON = "spectral_reason"
TOO_LITTLE_ECHO = "The region holds too little usable echo for a spectrum."
# For a value and the two ends of its interval, these are the endings of their columns and their
# distances from the value, in half-widths.
INTERVAL, SIGNS = ("", "_low", "_high"), np.array([0, -1, 1])


@dataclass(kw_only=True)
class SpectralAnalysis(Analysis):
    """An analysis of one scan's blocks, which also measures regions."""

    NAME = "spectral"
    settings: SpectralSettings
    gates: Gates

    @property
    def columns(self) -> list[str]:
        """The measures that regions get, each with an interval."""
        raise NotImplementedError

    def region_rows(self, frame: Frame, regions: Mapping[int | str, Array]) -> dict[int | str, Row]:
        """Return the columns of each region of a frame, by its name."""
        raise NotImplementedError

    def usable(self, frame: Frame) -> Array:
        """Return the samples of a frame that may be used."""
        return frame.envelope.usable

    def spectra(self, frame: Frame) -> Spectra:
        """Return the spectra of the frame's usable samples."""
        return self.gates.spectra(self.gates.sampling.echo(frame), self.usable(frame))

    def expand_blocks(self, blocks: Mapping[str, Array], used: Array, frame: Frame) -> Fields:
        """Return maps on the scan's grid, with NaN wherever a block or a sample was left out."""
        missing = ~(self.gates.nearest(used) & self.usable(frame))
        nearest = nearest_kept(used)
        maps = {name: self.gates.interpolate(values[nearest]) for name, values in blocks.items()}
        if missing.any():
            for values in maps.values():
                values[missing] = np.nan
        return maps


def interval_columns(name: str, values: Array) -> Row:
    """Return the columns of a value and of its interval, whose ends may come in either order."""
    ordered = values[0], min(values[1:]), max(values[1:])
    return {name + end: float(value) for end, value in zip(INTERVAL, ordered, strict=True)}
