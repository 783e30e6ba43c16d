"""Comparing a scan with an earlier one."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.changes.registration import UNRELATED, BlockView, best_shift
from specklestat.changes.zones import Difference, changed_zones, gain_between
from specklestat.core.arrays import Array, Pair
from specklestat.core.errors import InputError, NoDataError, shape_text
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import TINY, guided_sums, smooth
from specklestat.engine.analysis import Analysis, Fields, Output, Scale, number
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.engine.runner import run
from specklestat.maps.adaptive import SAME_GAP
from specklestat.maps.cells import Cells
from specklestat.signal.cell import Cell
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import quick_shapes

_BASELINE_FRAMES = 4
_MOST_CHANGED = 0.5  # of what both show; more is another plane, or another patient
_CELL_RATIOS = (1.3, 1.6)  # along and across the beam, beyond which two pulses are not the same
_LEVELS = 4  # of the pooling of the changes: a standard deviation of 9 blocks
_REFLECTOR_REACH = 4  # blocks: smaller holes in what both scans show are closed
_ZONE_EDGE = 10  # a step of the guide that no pooling crosses
_SAME_SETTING = 0.01  # the relative difference that is allowed
_SETTINGS = ("geometry", "band", "approximate", "center_frequency")


def compare(
    before: ArrayLike, after: ArrayLike, *, cell: Pair | None = None, exclude: bool = True
) -> xr.Dataset:
    """The change in m and in brightness between two scans of one plane, and the zone that changed.

    Parameters
    ----------
    before, after : xarray.DataArray or array_like
        As for `nakagami`; so are `cell` and `exclude`. They must be acquired alike, but for gain.
        If `after` is a stack, each of its frames is compared. If `before` is one, it is a
        baseline; but two sweeps of as many slices, with a `frame_spacing`, go slice by slice.

    Returns
    -------
    xarray.Dataset
        On the grid of `after`: `changed`, the zone that differs beyond chance; `m_ratio` and
        `contrast_db`, after over before, with the gain taken out. For each frame: the zone's
        `zone_samples`, `zone_area_mm2`, `zone_m_ratio` and `zone_contrast_db`; `gain_db`; and
        `shift_samples` and `shift_lines`, by which the anatomy moved.

    Notes
    -----
    The scans are registered by a slide within their plane. A change of the whole frame's
    brightness cannot be told from gain. Scans that cannot be registered are refused.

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
    earlier, later = (Frames.of(each, cell=cell, exclude=exclude) for each in (before, after))
    return later.analysed(Comparing(before=earlier, after=later))


@dataclass(kw_only=True)
class Comparing(Analysis):
    """`compare`, as an analysis of each frame of the later scan."""

    OUTPUTS: ClassVar = {
        "m_ratio": Output(
            "Change in m",
            Scale("after / before", 0.5, 2, "RdBu_r", True, (0.5, 0.7, 1, 1.4, 2), "both"),
        ),
        "contrast_db": Output(
            "Change in brightness", Scale("dB", -10, 10, "PuOr_r", extend="both"), "dB"
        ),
        "changed": Output("zone that changed beyond chance", dtype=bool),
        "zone_samples": number("samples in the zone"),
        "zone_area_mm2": number("area of the zone", "mm2"),
        "zone_m_ratio": number("median change in m in the zone"),
        "zone_contrast_db": number("median change in brightness in the zone", "dB"),
        "gain_db": number("change of gain at mid depth", "dB"),
        "shift_samples": number("movement of the anatomy along the beam, in samples"),
        "shift_lines": number("movement of the anatomy across the beam, in lines"),
    }
    before: Frames
    after: Frames

    def __post_init__(self) -> None:
        _require_alike(self.before, self.after)
        is_sweep = self.before.facts.frame_spacing and self.after.facts.frame_spacing
        self.by_slice = bool(is_sweep) and len(self.before) == len(self.after) > 1
        spread = np.linspace(0, len(self.before) - 1, _BASELINE_FRAMES)
        picks = np.unique(spread.round().astype(int)).tolist()
        outcomes = run((self.before[at] for at in picks), lambda frame: frame.envelope)
        envelopes = [each.found for each in outcomes if each.found is not None]
        self.cell, self.scale = envelopes[0].cell.size, envelopes[0].scale
        # Blocks of one height, so that a slide is the same number of them at every depth.
        self.blocks = Cells.blocks_of(
            replace(envelopes[0], known_cell=Cell.uniform(self.cell, envelopes[0].shape[0]))
        )
        self.baseline = [self._view(each) for each in envelopes]

    @property
    def recorded(self) -> dict[str, object]:
        frames = (
            "slice by slice" if self.by_slice else f"{len(self.baseline)} of {len(self.before)}"
        )
        return {"model": "change", "before": self.before.facts.file, "baseline_frames": frames}

    def _view(self, envelope: Envelope) -> BlockView:
        ratios = np.maximum(envelope.cell.size, 1) / np.maximum(self.cell, 1)
        if np.any(np.abs(np.log(ratios)) > np.log(_CELL_RATIOS)):
            raise NoDataError(
                "The two scans were acquired differently: their resolution cells are {:.3g} x "
                "{:.3g} and {:.3g} x {:.3g} samples x lines, and m depends on the cell. Use one "
                "probe, frequency and focus.".format(*self.cell, *envelope.cell.size)
            )
        view = BlockView.of(envelope, self.blocks)
        to_baseline = f32((envelope.scale / self.scale) ** 2)
        return replace(view, intensity=view.intensity * to_baseline, omega=view.omega * to_baseline)

    def _registered(self, after: BlockView, position: int) -> tuple[BlockView, Array]:
        """The earlier scan moved onto a view, and its shift in samples and lines."""
        views = [self._view(self.before[position].envelope)] if self.by_slice else self.baseline
        shifts = [best_shift(view, after) for view in views]
        moved = [view.moved(shift) for view, shift in zip(views, shifts, strict=True)]
        return BlockView.mean(moved), np.mean(shifts, axis=0) * self.blocks.size

    def run(self, frame: Frame) -> Fields:
        after = self._view(frame.envelope)
        before, shift = self._registered(after, frame.position)
        shared = (before.intensity_weight > 0) & (after.intensity_weight > 0)
        gain, sides = _gain_and_zones(before, after, shared)
        seen = _with_reflectors(shared)
        planes = np.array([*_changes(before, after, gain, sides > 0), smooth(sides, 1), seen])
        m_ratio, contrast, zone, seen = self.blocks.interpolate(planes, frame.envelope)
        m_ratio[seen < 0.5] = contrast[seen < 0.5] = np.nan
        changed, geometry = (zone > 0) & (seen >= 0.5), frame.geometry
        area = changed.sum(axis=1) @ geometry.sample_areas() if geometry.calibrated else np.nan
        return {
            "m_ratio": m_ratio,
            "contrast_db": contrast,
            "changed": changed,
            "zone_samples": float(changed.sum()),
            "zone_area_mm2": area,
            "zone_m_ratio": float(np.median(m_ratio[changed])) if changed.any() else np.nan,
            "zone_contrast_db": float(np.median(contrast[changed])) if changed.any() else np.nan,
            "gain_db": 10 * math.log10(gain[len(gain) // 2, 0]),
            "shift_samples": shift[0],
            "shift_lines": shift[1],
        }


def _gain_and_zones(before: BlockView, after: BlockView, shared: Array) -> tuple[Array, Array]:
    gain = gain_between(before, after, shared)
    sides = changed_zones(Difference.of(before, after, gain))
    if np.mean(sides[shared] > 0) > _MOST_CHANGED:
        raise NoDataError(UNRELATED.format("most of the frame differs"))
    if np.any(sides > 0):  # the zone has pulled the gain towards itself
        gain = gain_between(before, after, sides < 0)
        sides = changed_zones(Difference.of(before, after, gain))
    return gain, sides


def _with_reflectors(shared: Array) -> Array:
    """A reflector's blocks have no weight, but lie within what both scans show."""
    reach = _REFLECTOR_REACH
    closed = ndimage.binary_closing(np.pad(shared, reach, "edge"), iterations=reach)
    return closed[reach:-reach, reach:-reach]


def _changes(before: BlockView, after: BlockView, gain: Array, zone: Array) -> tuple[Array, Array]:
    """The ratio of m and the contrast in dB. Views are pooled alike, within the zone's edge."""
    apart = _ZONE_EDGE * zone.astype(f32)

    def pooled(first: Array, second: Array, weight: Array, guide: Array) -> list[Array]:
        sums = (
            list(guided_sums(each, weight, np.array([apart, guide]), _LEVELS))[-1]
            for each in (first, second)
        )
        return [(total + TINY) / (support + TINY) for total, support in sums]

    weight = np.minimum(before.gap_weight, after.gap_weight)
    gaps = pooled(before.gap, after.gap, weight, np.log(before.pooled_gap) / f32(2 * SAME_GAP))
    weight = np.minimum(before.intensity_weight, after.intensity_weight)
    level = np.sqrt(before.omega) * np.sqrt(after.omega / gain)
    first, second = pooled(
        before.intensity / level, after.intensity / gain / level, weight, np.zeros_like(level)
    )
    return quick_shapes(gaps[1]) / quick_shapes(gaps[0]), 10 * np.log10(second / first)


def _require_alike(before: Frames, after: Frames) -> None:
    if after.geometry.name == "ivus":
        raise InputError("Scans are compared in linear and convex geometry, and this one is IVUS.")
    first, second = before.geometry, after.geometry
    pairs: dict[str, tuple[Any, Any]] = {
        "size": (shape_text(first.shape), shape_text(second.shape)),
        "sample spacing": (first.spacing, second.spacing),
        "line spacing": (first.line_step, second.line_step),
        "probe radius": (first.radius, second.radius),
    }
    pairs |= {name: (getattr(before.facts, name), getattr(after.facts, name)) for name in _SETTINGS}
    for name, (old, new) in pairs.items():
        if not _agree(old, new):
            raise InputError(
                f"The two scans were acquired differently: their {name.replace('_', ' ')} is {old} "
                f"and {new}. Compare scans made with the same settings."
            )


def _agree(old: object, new: object) -> bool:
    """A setting that either scan does not state is taken to agree."""
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=_SAME_SETTING)
    return old is None or new is None or old == new
