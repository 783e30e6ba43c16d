"""The speckle statistics of a lesion's core, rim and surroundings, and their heterogeneity."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array, Box, Row
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError
from specklestat.core.kernels.morphology import dilate_by_rectangle, find_bounding_box
from specklestat.engine.frame import Frame
from specklestat.lesions.features.texture import estimate_fractal_dimension, estimate_lacunarity
from specklestat.maps.adaptive import map_adaptive_m
from specklestat.maps.entropy import Entropy
from specklestat.maps.homodyned import HomodynedK
from specklestat.maps.regions.estimates import estimate_region
from specklestat.maps.regions.table import list_corrections
from specklestat.maps.window_estimators import map_in_window
from specklestat.maps.windows import WindowSides
from specklestat.scan.geometry import Geometry
from specklestat.signal.samples import Envelope

ESTIMATES = ("m", "m_low", "m_high", "omega", "omega_low", "omega_high")
AFTER_SELECTION = "95%, made after selection"
_POOLED = ("alpha", "kappa", "entropy")
_REPORTED = {  # for each zone, by the prefix of its columns
    "": (*ESTIMATES, "m_se", *(name + end for name in _POOLED for end in ("", "_low", "_high"))),
    "core_": ("m", *_POOLED),
    "rim_": ("m", *_POOLED),
    "around_": (*ESTIMATES, *_POOLED),
}
_BLUR, _RING = 1.0, 7.0  # resolution cells: the margin that the beam blurs, and the ring around it
_CONVENTIONAL_WINDOW = WindowSides(3, 3, "pulses")


@dataclass(frozen=True)
class LesionZones:
    """The masks of a lesion's zones, within a box of the frame."""

    box: Box
    interior: Array  # the lesion without the margin that the beam blurs
    core: Array  # the half of the interior that is farthest from the margin
    rim: Array  # its other half
    around: Array  # a ring outside, without any lesion

    @classmethod
    def of(cls, inside: Array, lesions: Array, cell: Array, geometry: Geometry) -> Self:
        """Divide the lesion `inside`. The mask `lesions` marks all lesions of the frame."""
        blur, ring = np.ceil(_BLUR * cell), np.ceil(_RING * cell)
        box = find_bounding_box(dilate_by_rectangle(inside, ring + blur))
        inside = inside[box]
        interior = inside & ~dilate_by_rectangle(~inside, blur)
        around = dilate_by_rectangle(inside, ring) & ~dilate_by_rectangle(lesions[box], blur)
        spacings = geometry.spacing or 1.0, geometry.line_spacings()[box[0]].mean()
        depth = ndimage.distance_transform_edt(inside, sampling=spacings)
        core = interior & (depth > np.median(depth[interior])) if interior.any() else interior
        return cls(box, interior, core, interior & ~core, around)

    @property
    def by_prefix(self) -> dict[str, Array]:
        """The three zones that do not overlap, by the prefix of their columns."""
        return {"core_": self.core, "rim_": self.rim, "around_": self.around}

    def summarise_maps(self, maps: Mapping[str, Array]) -> Row:
        """Return the mean of each map in each zone, and its interquartile range in the lesion."""
        row: Row = {}
        for name, values in maps.items():
            for prefix, zone in self.by_prefix.items():
                known = self._select(values, zone)
                row[prefix + name] = known.mean(dtype=float) if known.size else math.nan
            row[f"{name}_iqr"] = self.compute_iqr(values)
        return row

    def compute_iqr(self, values: Array) -> float:
        """Return the interquartile range of a map of the frame within the lesion's interior."""
        known = self._select(values, self.interior)
        return float(np.ptp(np.quantile(known, [0.25, 0.75]))) if known.size else math.nan

    def _select(self, values: Array, zone: Array) -> Array:
        return values[self.box][zone & np.isfinite(values[self.box])]


@dataclass
class FrameSpeckle:
    """The speckle of one frame. Its maps are made once, for all the frame's lesions."""

    frame: Frame

    def measure(self, zones: LesionZones) -> Row:
        """Return the speckle statistics of one lesion."""
        envelope = self.frame.envelope.cropped(zones.box)
        row: Row = {"intervals": AFTER_SELECTION}
        for prefix, zone in ({"": zones.interior} | zones.by_prefix).items():
            found = _estimate_zone(envelope.within(zone))
            row |= {prefix + name: found.get(name, math.nan) for name in _REPORTED[prefix]}
        row["contrast_db"] = 10 * math.log10(row["omega"] / row["around_omega"])
        row["m_ratio"] = row["m"] / row["around_m"]
        has_estimate = not math.isnan(row["m"])
        if has_estimate:
            interior = envelope.within(zones.interior)
            row["corrections"] = list_corrections(self.frame.envelope, interior)
        for name, values in self._adaptive_maps.items():
            row[f"{name}_iqr"] = zones.compute_iqr(values) if has_estimate else math.nan
        # Windows that hold only the lesion's samples keep its margin out of the map.
        m = _map_conventionally(envelope.within(zones.interior))
        row["m_fractal_dimension"] = estimate_fractal_dimension(m, envelope.cell.size)
        row["m_lacunarity"] = estimate_lacunarity(m, envelope.cell.size)
        return row

    @lazy
    def _adaptive_maps(self) -> dict[str, Array]:
        maps = HomodynedK().run(self.frame) | Entropy().run(self.frame)
        return {"m": map_adaptive_m(self.frame.envelope)} | {name: maps[name] for name in _POOLED}


def _estimate_zone(zone: Envelope) -> Row:
    """Pool the samples of a zone. The result is empty or lacks m if they are too few."""
    found = estimate_region(zone) if zone.usable.any() else {}
    if "m" not in found:
        return found
    return found | HomodynedK().region_measures(zone) | Entropy().region_measures(zone)


def _map_conventionally(region: Envelope) -> Array:
    """Return the published sliding-window map of m, on which its texture is defined."""
    try:
        window = _CONVENTIONAL_WINDOW.window(region)
    except InputError:  # the lesion is smaller than the window
        return np.full(region.shape, np.nan)
    return np.where(region.usable, map_in_window(region, window, "moments")[0], np.nan)
