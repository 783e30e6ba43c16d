"""A scan in the viewer, and what can be computed of it. Nothing here touches the window."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from specklestat.compiled import Array
from specklestat.distributions.distances import ks_distance
from specklestat.distributions.laws import fit_distribution
from specklestat.errors import NoDataError
from specklestat.io.masks import read_mask, write_mask
from specklestat.maps.models import MODELS, map_analysis
from specklestat.maps.nakagami import METHODS
from specklestat.report.panels import grey_levels
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import frame_at
from specklestat.signal.analysis import Envelopes, Fields, mask_at
from specklestat.tissue.localisation import locate_analysis
from specklestat.tissue.regions import frame_statistics
from specklestat.tissue.vessel import probability_maps
from specklestat.viewer.grid import Grid

MIXTURE = "IVUS mixture"
MAPS: dict[str, dict[str, str]] = {
    **{f"nakagami, {method}": {"method": method} for method in METHODS},
    **{model: {"model": model} for model in MODELS[1:]},
    MIXTURE: {},
}
_LAWS = ("rayleigh", "nakagami", "gamma", "homodyned-k")
_MOST_FITTED = 50_000


@dataclass(frozen=True)
class Region:
    """One painted region of one frame."""

    statistics: Fields  # its row of `region_statistics`
    amplitudes: Array
    laws: dict[str, Any]  # by their name and KS distance


class OpenScan:
    """Arrays that come in or go out are on the viewer's grid."""

    def __init__(self, scan: xr.DataArray) -> None:
        self.scan, self.grid = scan, Grid(Geometry.of(scan))
        self.name = scan.attrs.get("file", "scan")
        self.shape = (*scan.shape[:-2], *self.grid.shape)
        self._grey = grey_levels(scan)
        self._frame = lru_cache(4)(lambda position: self._frames.frame(position))

    def __deepcopy__(self, _: object) -> "OpenScan":
        return self  # a duplicated layer belongs to the same scan

    @cached_property
    def _frames(self) -> Envelopes:
        return Envelopes.of(self.scan, exclude=True)

    def bmode(self, position: int) -> Array:
        """One frame in grey levels."""
        grey = self.grid.shown(frame_at(self._grey, position).values.astype(np.float32))
        return np.nan_to_num(grey).round().astype(np.uint8)

    def blank(self) -> Array:
        """Labels with nothing painted. Frames take memory only once they are painted."""
        return np.zeros(self.shape, np.uint16)

    def maps(self, position: int, name: str, window: str) -> xr.Dataset:
        """One of `MAPS` for one frame, on the scan's own grid."""
        if name == MIXTURE:
            return probability_maps(frame_at(self.scan, position))
        analysis = map_analysis(**MAPS[name], window=window.strip() or None)
        return self._frames.dataset(analysis(self._frame(position)), analysis.settings)

    def region(self, position: int, inside: Array) -> Region:
        """What ``specklestat map --roi`` would say of a region, and laws fitted to it."""
        frame, inside = self._frame(position), self.grid.sampled(inside)
        rows = frame_statistics(frame, inside)
        if not rows or "m" not in rows[0]:
            raise NoDataError("The region holds too little usable echo. Paint a larger one.")
        x = frame.rescaled(frame.amplitude[inside & frame.usable], 1)
        x = x[:: 1 + 2 * (len(x) // (2 * _MOST_FITTED))]
        laws = {name: fit_distribution(x, name) for name in _LAWS}
        named = {f"{name} (KS {ks_distance(x, law):.3f})": law for name, law in laws.items()}
        return Region(rows[0], x, named)

    def candidates(self) -> Array:
        """The candidate lesions of every frame."""
        labels = self.blank()
        for position, _, fields in self._frames.each(locate_analysis(self._frames)):
            mask_at(labels, position)[:] = self.grid.shown(fields["labels"])
        return labels

    def classified(self, classifier: Any) -> Array:
        """The tissues of every frame."""
        return self._shown_labels(classifier.predict(self.scan).values)

    def read_labels(self, path: Path) -> Array:
        """Any mask that ``--roi`` takes."""
        return self._shown_labels(read_mask(path, self.scan))

    def _shown_labels(self, labels: Array) -> Array:
        shown = self.blank()
        for position, frame in enumerate(shown.reshape(-1, *self.grid.shape)):
            if mask_at(labels, position).any():
                frame[:] = self.grid.shown(mask_at(labels, position))
        return shown

    def write_labels(self, labels: Array, path: Path, *, overwrite: bool) -> None:
        """Save labels on the scan's own grid. Those of one frame then hold for every frame."""
        write_mask(self.grid.sampled(labels), self.scan, path, overwrite=overwrite)
