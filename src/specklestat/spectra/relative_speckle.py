"""Speckle statistics relative to a phantom's at the same depth, where the beam is as wide."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from specklestat.core.arrays import Array, Row
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.maps.homodyned import HomodynedK
from specklestat.maps.regions.estimates import Z_95, estimate_region
from specklestat.signal.samples import Envelope
from specklestat.spectra.analysis import SIGNS, interval_columns
from specklestat.spectra.aperture import FullAperture

COLUMNS = (
    *("m_relative", "m_relative_low", "m_relative_high"),
    *("inverse_alpha_difference", "kappa_difference"),
)
_SLABS = 12


@dataclass(frozen=True)
class PhantomSpeckle:
    """A phantom's statistics in slabs of depth. They are NaN where it has no echo."""

    aperture: FullAperture
    edges: Array  # the depths between the slabs, as `Geometry.depths` gives them
    m: Array
    m_se: Array
    homodyned: Array  # (2, slab): the homodyned-K parameters 1 / alpha and kappa

    @classmethod
    def of(cls, frames: Frames) -> Self:
        """Average over all frames, and over all lines that have the whole aperture."""
        rows = np.linspace(0, frames.geometry.shape[0], _SLABS + 1).astype(int)
        slab = np.digitize(np.arange(rows[-1]), rows[1:])[:, None]
        aperture = FullAperture.of(frames)
        lines = aperture.lines_of(frames.geometry)

        def measure(frame: Frame) -> list[list[float]]:
            envelope, found = frame.envelope, []
            for number in range(_SLABS):
                region = envelope.region(envelope.usable & lines & (slab == number))
                row = estimate_region(region) if region.usable.any() else {}
                found.append(
                    [row["m"], row["m_se"], *_estimate_homodyned(region)]
                    if "m" in row
                    else [np.nan] * 4
                )
            return found

        values = np.ma.masked_invalid(frames.found(measure))
        m, error, *homodyned = values.mean(axis=0).filled(np.nan).T
        error = error / np.sqrt(np.maximum(values[..., 0].count(axis=0), 1))
        return cls(aperture, frames.geometry.depths(rows - 0.5), m, error, np.array(homodyned))

    def compare(self, envelope: Envelope, inside: Array) -> Row:
        """Return a region's `COLUMNS`, if the phantom has echo at most of its depths."""
        inside = inside & self.aperture.lines_of(envelope.geometry)
        kept = inside & envelope.usable
        depths = envelope.geometry.depths(np.arange(len(kept)))
        counts = np.histogram(depths, self.edges, weights=kept.sum(axis=1))[0] * np.isfinite(self.m)
        if counts.sum() <= kept.sum() / 2:
            return {}
        region, slabs = envelope.region(inside), counts > 0
        if "m" not in (own := estimate_region(region)):
            return {}
        shares = counts[slabs] / counts.sum()
        m, error = shares @ self.m[slabs], np.linalg.norm(shares * self.m_se[slabs])
        spread = Z_95 * np.hypot(own["m_se"] / own["m"], error / m)
        differences = _estimate_homodyned(region) - self.homodyned[:, slabs] @ shares
        row = interval_columns("m_relative", own["m"] / m * np.exp(spread * SIGNS))
        return row | dict(zip(COLUMNS[3:], differences.tolist(), strict=True))


def _estimate_homodyned(region: Envelope) -> Array:
    """Return 1 / alpha, which stays finite in a phantom's Rayleigh speckle, and kappa."""
    found = HomodynedK().region_measures(region)
    return np.array([1 / found["alpha"], found["kappa"]])
