"""The comparison of a scan with an earlier one, as a public function and as an analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.changes.baseline import (
    Baseline,
    fit_rows,
    holds_grey_levels,
    is_pair_of_sweeps,
    pick_frames,
    require_same_settings,
)
from specklestat.changes.block_image import DECIBELS, warp
from specklestat.changes.detection import BlockChange
from specklestat.changes.measures import (
    MAPS,
    label_by_size,
    measure_area,
    measure_margin,
    measure_shape,
    median_in,
)
from specklestat.changes.shadows import find_lost_echo, is_darker
from specklestat.core.arrays import Array, Pair
from specklestat.core.kernels.smoothing import smooth
from specklestat.engine.analysis import OUTLINE, Analysis, Fields, Output, Scale, scalar_output
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.masks import RoiLike, resolve_regions
from specklestat.scan.acquisition import Acquisition, is_grey_image
from specklestat.scan.labels import mask_at
from specklestat.signal.samples import Envelope

_SMALLEST_PART = 9  # In blocks. A search region may cut smaller parts off a zone.
SHADOW_COLOUR, TUMOUR_COLOUR = "#00d0ff", "#ff3b30"
_RATIO_SCALE = Scale("after / before", 0.5, 2, "RdBu_r", True, (0.5, 0.7, 1, 1.4, 2), "both")
_OF_RAW_ECHO = {
    "m_ratio": Output("Change in m", _RATIO_SCALE),
    "contrast_db": Output(
        "Change in brightness", Scale("dB", -10, 10, "PuOr_r", extend="both"), "dB"
    ),
    "zone_m_ratio": scalar_output("median ratio of m in the largest zone"),
    "zone_contrast_db": scalar_output("median change in brightness in the largest zone", "dB"),
    "gain_db": scalar_output("change of gain at mid depth", "dB"),
}
_OF_BMODE = {
    "contrast_grey": Output(
        "Change in brightness", Scale("grey levels", -50, 50, "PuOr_r", extend="both")
    ),
    "zone_contrast_grey": scalar_output("median change in grey level in the largest zone"),
    "gain_grey": scalar_output("change of gain at mid depth, in grey levels"),
}
_OF_ANY_SCAN = {
    "changed": Output(
        "zones that changed significantly, without shadows",
        dtype=bool,
        outline=OUTLINE,
        layer="changed",
        note_if_empty="No zone changed significantly.",
    ),
    "zones": Output("label of each zone, from 1 for the largest", dtype=np.uint8),
    "shadow": Output(
        "acoustic shadow that appeared or disappeared", dtype=bool, outline=SHADOW_COLOUR
    ),
    "zone_count": scalar_output("number of zones"),
    "zone_samples": scalar_output("samples in all zones"),
    "zone_area_mm2": scalar_output("area of all zones", "mm2"),
    "zone_long_axis_mm": scalar_output("long axis of the largest zone", "mm"),
    "zone_short_axis_mm": scalar_output("short axis of the largest zone", "mm"),
    "shadow_samples": scalar_output("samples in all shadows"),
    "shadow_area_mm2": scalar_output("area of all shadows", "mm2"),
    "shift_samples": scalar_output("mean movement of the anatomy along the beam, in samples"),
    "shift_lines": scalar_output("mean movement of the anatomy across the beam, in lines"),
}
_OF_SEARCH = {"outside_search": Output("outside the search region", dtype=bool)}
_OF_TUMOUR = {
    "tumour": Output("the tumour, moved with the tissue", dtype=bool, outline=TUMOUR_COLOUR),
    "margin_mm": scalar_output(
        "minimal ablation margin, negative if the tumour is not covered", "mm"
    ),
    "tumour_covered": scalar_output("share of the tumour that lies in a zone"),
    "tumour_hidden": scalar_output("share of the tumour that lies in a shadow or has no echo"),
}


def compare(
    before: ArrayLike,
    after: ArrayLike,
    *,
    search: RoiLike | None = None,
    tumour: RoiLike | None = None,
    cell: Pair | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Find the zones in which m or the brightness changed between two scans of one plane.

    Parameters
    ----------
    before, after : xarray.DataArray or array_like
        As for `nakagami`, and so are `cell` and `exclude`. Two B-mode scans are compared by their
        brightness alone. The scans must have the same settings, except for the gain, the time-gain
        compensation and up to 5% of the depth. If `after` is a stack, each of its frames is
        compared. If `before` is a stack, up to four of its frames are averaged, but two sweeps
        that have a `frame_spacing` and as many slices are compared slice by slice. Sweeps whose
        slices do not correspond are refused.
    search : array_like, path or box, optional
        A mask on the grid of `after`. Zones are reported only inside it. The whole frame is still
        used for the registration and the gain, and the whole of each such zone for the margin.
    tumour : array_like or path, optional
        The tumour's mask on the first frame of `before`, for the ablation margin.

    Returns
    -------
    xarray.Dataset
        On the grid of `after`, `changed` marks the zones, `zones` numbers them, and `shadow` marks
        new acoustic shadows, which belong to no zone. `m_ratio` and `contrast_db` compare after
        with before once the gain is removed. For each frame, `zone_area_mm2` is the area of all
        zones, and `zone_m_ratio` and `zone_contrast_db` describe the largest. `zone_table`
        describes each zone, and docs/change.md lists all variables.

    Notes
    -----
    The scans are registered by a translation and by optical flow within their plane. A change of
    brightness across the whole width of the frame cannot be told from time-gain compensation.
    Scans that cannot be registered, and mirror images, are refused.

    Examples
    --------
    >>> m = np.ones((700, 200))
    >>> before = sst.simulate.nakagami_speckle(m, 1, (6, 2), rng=0)
    >>> m[200:450, 60:140] = 0.6
    >>> after = sst.simulate.nakagami_speckle(m, 4, (6, 2), rng=1)
    >>> found = compare(before, after)
    >>> round(float(found.zone_m_ratio), 1), round(float(found.gain_db))
    (0.6, 6)
    """
    earlier, later = (read_frames(each, cell=cell, exclude=exclude) for each in (before, after))
    return later.analysed(Comparison(before=earlier, after=later, search=search, tumour=tumour))


def read_frames(scan: ArrayLike, **preparation: Any) -> Frames:
    """The frames of a scan of any kind, including B-mode."""
    if isinstance(scan, xr.DataArray):
        # Some files state their own gain as a coordinate, whose name one of the results needs.
        scan = scan.drop_vars("gain_db", errors="ignore")
    return Frames.of(scan, accept_images=is_grey_image(Acquisition.of(scan)), **preparation)


@dataclass(kw_only=True)
class Comparison(Analysis):
    """The analysis that compares each frame of a later scan with a baseline."""

    NAME = "compare"
    OUTPUTS: ClassVar = _OF_RAW_ECHO | _OF_BMODE | _OF_ANY_SCAN | _OF_SEARCH | _OF_TUMOUR
    before: Frames
    after: Frames
    search: RoiLike | None = None
    tumour: RoiLike | None = None

    def __post_init__(self) -> None:
        before, after = self.before, self.after
        require_same_settings(before, after)
        self.is_bmode, self.rows = holds_grey_levels(after.recipe), after.geometry.shape[0]
        self.by_slice = is_pair_of_sweeps(before, after)
        self._search, self._tumour = (
            _read_mask(self.search, after),
            _read_mask(self.tumour, before),
        )
        if not self.by_slice:
            picks = pick_frames(range(len(before)))
            self.baseline = Baseline([before[at] for at in picks], self.rows)

    @property
    def outputs(self) -> Mapping[str, Output]:
        return select_outputs(self.is_bmode, self.search is not None, self.tumour is not None)

    @property
    def recorded(self) -> dict[str, object]:
        used = "slice by slice"
        if not self.by_slice:
            used = f"{self.baseline.frame_count} of {len(self.before)}"
        baseline = {"before": self.before.facts.file, "baseline_frames": used}
        masks = {"search_region": self.search is not None, "tumour_mask": self.tumour is not None}
        return {"model": "change", **baseline, **masks}

    def run(self, frame: Frame) -> Fields:
        position = frame.position if self.by_slice else 0
        baseline = Baseline([self.before[position]], self.rows) if self.by_slice else self.baseline
        envelope = baseline.envelope_of(frame)
        change = BlockChange.detect(baseline.image, baseline.summarise(envelope), baseline.display)
        fields = _sample_maps(change, baseline, frame, envelope)
        compared, candidates = fields.pop("compared"), fields.pop("candidates")
        smallest = _SMALLEST_PART * baseline.blocks.areas.mean()
        zones = whole_zones = label_by_size(candidates, smallest)
        if self._search is not None:
            inside = mask_at(self._search, frame.position)
            fields["outside_search"] = ~inside
            zones = label_by_size([each & inside for each in candidates], smallest)
        fields |= {"zones": zones, "changed": zones > 0}
        if self._tumour is not None:
            tumour = _move_mask(mask_at(self._tumour, position), change, baseline)
            hidden = fields["shadow"] | ~compared
            # The border of a search region is no boundary of a zone, so it must not set the margin.
            treated = np.isin(whole_zones, whole_zones[zones > 0]) & (whole_zones > 0)
            fields |= {"tumour": tumour} | measure_margin(tumour, treated, hidden, frame.geometry)
        return fields | _summarise(fields, frame)


def select_outputs(is_bmode: bool, has_search: bool, has_tumour: bool) -> dict[str, Output]:
    """The variables that a comparison of this kind gives."""
    outputs = (_OF_BMODE if is_bmode else _OF_RAW_ECHO) | _OF_ANY_SCAN
    return outputs | (_OF_SEARCH if has_search else {}) | (_OF_TUMOUR if has_tumour else {})


def _read_mask(mask: RoiLike | None, frames: Frames) -> Array | None:
    regions = resolve_regions(mask, frames.values if frames.scan is None else frames.scan)
    return None if regions is None else regions.labels != 0


def _sample_maps(
    change: BlockChange, baseline: Baseline, frame: Frame, envelope: Envelope
) -> Fields:
    """The results of the blocks on the samples of the later frame."""
    blocks, grey_range = baseline.blocks, baseline.grey_range
    unit, scale = ("grey", grey_range.levels_per_unit) if grey_range else ("db", DECIBELS)
    maps = {f"contrast_{unit}": scale * change.map_contrast()}
    shadows = change.membership(change.shadows)
    if not grey_range:
        shadows[find_lost_echo(change.before, frame, blocks)] = 1
        maps["m_ratio"] = change.map_m_ratio()
    # A darker zone stays apart from a brighter one that it touches.
    darker = change.membership([each for each in change.zones if is_darker(each)])
    regions = smooth(np.array([change.membership(change.zones), shadows]), 1)
    zone, shadow, darker, compared = (
        blocks.interpolate(np.array([*regions, smooth(darker, 1), change.compared - 0.5])) > 0
    )
    fields = dict(zip(maps, blocks.interpolate(np.array([*maps.values()]), envelope), strict=True))
    for each in fields.values():
        each[~compared] = np.nan
    zone &= compared
    middle = tuple(np.array(blocks.shape) // 2)
    shift = change.displacement[:, change.shared].mean(axis=1) * blocks.size
    return fields | {
        "candidates": [zone & darker, zone & ~darker],
        "compared": compared,
        "shadow": shadow & ~zone,
        f"gain_{unit}": scale * float(change.gain[middle]),
        "shift_samples": shift[0],
        "shift_lines": shift[1],
    }


def _move_mask(mask: Array, change: BlockChange, baseline: Baseline) -> Array:
    """A mask of the earlier scan at the place to which its tissue has moved."""
    blocks = baseline.blocks
    displacement = blocks.interpolate(change.displacement) * np.reshape(blocks.size, (2, 1, 1))
    return warp(fit_rows(mask, baseline.rows).astype(np.float32), displacement, True) > 0.5


def _summarise(fields: Fields, frame: Frame) -> Fields:
    """The numbers that describe one frame."""
    largest, geometry = fields["zones"] == 1, frame.geometry
    shape = measure_shape(largest, geometry) if largest.any() else {}
    summary = {f"zone_{name}": median_in(fields[name], largest) for name in MAPS if name in fields}
    summary |= {
        f"zone_{name}": shape.get(name, np.nan) for name in ("long_axis_mm", "short_axis_mm")
    }
    for name, inside in (("zone", fields["changed"]), ("shadow", fields["shadow"])):
        summary[f"{name}_samples"] = float(inside.sum())
        summary[f"{name}_area_mm2"] = measure_area(inside, geometry)
    return summary | {"zone_count": float(fields["zones"].max())}
