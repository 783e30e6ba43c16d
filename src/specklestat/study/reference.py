"""A study's reference phantom, prepared once and sent to every worker."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.engine.frames import Frames
from specklestat.maps.adaptive import adaptive_m
from specklestat.spectra.calibrated import reporting_frequency
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.settings import SpectralSettings
from specklestat.spectra.speckle import PhantomSpeckle

DEPTH_BINS = 24


@dataclass(frozen=True)
class Reference:
    """A uniform phantom's speckle by depth, and its spectra if its attenuation was stated."""

    speckle: PhantomSpeckle
    spectra: PhantomSpectra | None
    m: Array  # the median of its map in bins of depth, as the report draws that of each scan
    rows: int
    spacing: float | None
    start: float
    kind: str | None

    @classmethod
    def of(cls, frames: Frames, settings: SpectralSettings) -> Self:
        """Pool all frames and lines."""
        spectra = None
        if settings.reference_attenuation is not None:
            spectra = PhantomSpectra.of(frames)
            reporting_frequency(spectra, settings)  # refuse a wrong one once, not for every scan
        profiles = frames.found(lambda frame: depth_profile(adaptive_m(frame.envelope)))
        m, geometry = np.ma.masked_invalid(profiles).mean(axis=0).filled(np.nan), frames.geometry
        return cls(
            speckle=PhantomSpeckle.of(frames),
            spectra=spectra,
            m=m,
            rows=geometry.shape[0],
            spacing=geometry.spacing,
            start=geometry.start,
            kind=frames.recipe.acquisition.kind,
        )

    @property
    def fingerprint(self) -> list[object]:
        """What a scan's results take from it."""
        speckle = [each.tolist() for each in vars(self.speckle).values()]
        return [speckle, self.spectra and self.spectra.echo.tolist()]

    def require_like(self, frames: Frames) -> None:
        """Refuse a scan whose rows are not the phantom's. Spectra have a check of their own."""
        geometry, theirs = frames.geometry, (self.rows, self.spacing or 0, self.start)
        same_rows = np.allclose((geometry.shape[0], geometry.spacing or 0, geometry.start), theirs)
        if self.spectra is None and not (same_rows and frames.recipe.acquisition.kind == self.kind):
            raise InputError(
                "Its signal kind, depth or sampling differs from the reference phantom's."
            )


def depth_profile(m: Array) -> Array:
    """The median of a map in each bin of depth."""
    parts = [part[np.isfinite(part)] for part in np.array_split(m[:, ::4], DEPTH_BINS)]
    return np.array([np.median(part) if part.size else np.nan for part in parts])
