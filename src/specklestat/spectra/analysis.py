"""What the analyses with and without a phantom share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame
from specklestat.spectra.gates import Gates, Spectra, nearest_kept
from specklestat.spectra.settings import SpectralSettings

REASON = "spectral_reason"
TOO_LITTLE = "The region holds too little usable echo for a spectrum."
# A value and the ends of its interval: their columns' endings, and their half-widths from it.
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
        """The columns of each region of a frame, by its name."""
        raise NotImplementedError

    def usable(self, frame: Frame) -> Array:
        """Return the samples of a frame that may be used."""
        return frame.envelope.usable

    def spectra(self, frame: Frame) -> Spectra:
        """Return the spectra of the frame's usable samples."""
        return self.gates.spectra(self.gates.sampling.echo(frame), self.usable(frame))

    def enlarged(self, blocks: Mapping[str, Array], used: Array, frame: Frame) -> Fields:
        """Maps on the scan's grid, missing wherever the block or the sample was left out."""
        missing = ~(self.gates.nearest(used) & self.usable(frame))
        nearest = nearest_kept(used)
        maps = {name: self.gates.enlarged(values[nearest]) for name, values in blocks.items()}
        if missing.any():
            for values in maps.values():
                values[missing] = np.nan
        return maps


def interval(name: str, values: Array) -> Row:
    """The columns of a value and the two ends of its interval, which may come in either order."""
    ordered = values[0], min(values[1:]), max(values[1:])
    return {name + end: float(value) for end, value in zip(INTERVAL, ordered, strict=True)}
