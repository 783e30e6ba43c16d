"""The earlier scan of a comparison, prepared once so that any number of frames can follow it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from specklestat.changes.block_image import BlockImage, GreyRange
from specklestat.changes.detection import Display
from specklestat.changes.registration import add_deformation, find_translation
from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError, shape_text
from specklestat.engine.frame import Frame, Recipe
from specklestat.engine.frames import Frames
from specklestat.maps.detrending import BlockStatistics
from specklestat.scan.acquisition import is_grey_image
from specklestat.signal.cell import Cell
from specklestat.signal.samples import Envelope

_MOST_FRAMES = 4  # More frames of a baseline would add little, since they share their speckle.
_DEPTH_TOLERANCE = 0.05  # The share by which the number of samples in a line may differ.
_CELL_RATIOS = (1.3, 1.6)  # Along and across the beam. Beyond these, two pulses are not the same.
_ROUGHNESS_RATIO = 1.1  # Two such pulses also differ by this much in `_measure_roughness`.
_THICKEST_PLANE = 2.0  # In mm. Slices that lie further apart show different tissue.
_SETTING_TOLERANCE = 0.01
_SETTINGS = ("geometry", "band", "approximate", "center_frequency")


class Baseline:
    """The mean of a few registered frames, on a grid of blocks that fits the later scan."""

    def __init__(self, frames: Sequence[Frame], rows: int) -> None:
        """`rows` is the number of samples in a line of the later scan."""
        self.rows = rows
        self.grey_range: GreyRange | None = None
        envelopes, failure = [], None
        for frame in frames:
            try:
                if holds_grey_levels(frame.recipe) and self.grey_range is None:
                    self.grey_range = GreyRange.of(frame.values)
                envelopes.append(self.envelope_of(frame))
            except InputError as error:
                failure = error
        if failure and not envelopes:
            raise NoDataError(f"The baseline cannot be used. {failure.cause}", *failure.fixes)
        self.cell, self.frame_count = envelopes[0].cell, len(envelopes)
        self._first = envelopes[0]
        # Blocks have one height, so that a translation is the same number of blocks at any depth.
        uniform = replace(envelopes[0], known_cell=Cell.uniform(self.cell.size, rows))
        self.blocks = BlockStatistics.blocks_of(uniform)
        scale = self.grey_range
        self.display = Display(scale.limits, scale.measure_depths(self.blocks)) if scale else None
        first, *others = (self.summarise(each) for each in envelopes)
        self.image = BlockImage.average([first, *(_register(each, first) for each in others)])

    def envelope_of(self, frame: Frame) -> Envelope:
        """A frame's envelope, cropped or padded to the depth of the later scan."""
        envelope = self.grey_range.decompress(frame) if self.grey_range else frame.envelope
        if envelope.shape[0] == self.rows:
            return envelope
        nearest = np.minimum(np.arange(self.rows), envelope.shape[0] - 1)
        return replace(
            envelope,
            amplitude=fit_rows(envelope.amplitude, self.rows),
            geometry=replace(envelope.geometry, shape=(self.rows, envelope.shape[1])),
            known_cell=envelope.cell.in_rows(nearest),  # type: ignore[arg-type]
            no_echo=None if envelope.no_echo is None else fit_rows(envelope.no_echo, self.rows),
            noise=None if envelope.noise is None else envelope.noise[nearest],
        )

    def summarise(self, envelope: Envelope) -> BlockImage:
        """The block image of an envelope, which must have the baseline's resolution cell."""
        if not self.grey_range and any(self._cell_differs(envelope, axis) for axis in (0, 1)):
            raise NoDataError(
                "The two scans were acquired differently. Their resolution cells are {:.3g} x "
                "{:.3g} and {:.3g} x {:.3g} samples x lines, and m depends on the cell.".format(
                    *self.cell.size, *envelope.cell.size
                ),
                "Use the same probe, frequency and focus for both scans.",
            )
        # The cell decides which detail counts as speckle. If each frame used its own estimate of
        # the cell, the errors of those estimates would appear as changes of m.
        same_cell = replace(envelope, known_cell=self.cell)
        return BlockImage.of(same_cell, self.blocks, is_bmode=self.grey_range is not None)

    def _cell_differs(self, envelope: Envelope, axis: int) -> bool:
        """Whether an envelope has a wider or a narrower resolution cell than the baseline.

        The edges of a zone can enlarge the estimate of the cell. They hardly affect the differences
        between close samples, so those must confirm it.
        """
        old, new = (max(cell.size[axis], 1) for cell in (self.cell, envelope.cell))
        if max(old, new) / min(old, new) <= _CELL_RATIOS[axis]:
            return False
        lag = max(round(min(old, new) / 3), 1)
        narrower, wider = (self._first, envelope) if old < new else (envelope, self._first)
        rough, smooth = (_measure_roughness(each, axis, lag) for each in (narrower, wider))
        return rough > _ROUGHNESS_RATIO * smooth


def _measure_roughness(envelope: Envelope, axis: int, lag: int) -> float:
    """The mean absolute difference between log amplitudes that lie `lag` apart along an axis."""
    logs = np.moveaxis(envelope.logs, axis, 0)
    return float(np.nanmean(np.abs(logs[lag:] - logs[:-lag])))


def pick_frames(numbers: Sequence[int]) -> list[int]:
    """Choose the few frames that are averaged, spread evenly over these numbers."""
    positions = np.linspace(0, len(numbers) - 1, _MOST_FRAMES).round().astype(int)
    return [numbers[position] for position in np.unique(positions)]


def _register(image: BlockImage, target: BlockImage) -> BlockImage:
    return image.warp(add_deformation(image, target, find_translation(image, target)))


def holds_grey_levels(recipe: Recipe) -> bool:
    """Whether frames are a B-mode whose compression cannot be undone."""
    return is_grey_image(recipe.acquisition)


def fit_rows(values: Array, rows: int) -> Array:
    """An image that is cropped, or padded with zeros, at its deep end."""
    return np.pad(values[:rows], [(0, max(rows - len(values), 0)), (0, 0)])


def require_same_settings(before: Frames, after: Frames) -> None:
    """Refuse two scans whose acquisition differs in more than gain and a few samples of depth."""
    first, second = before.geometry, after.geometry
    if second.name == "ivus":
        raise InputError("Only linear and convex scans can be compared here, and this is IVUS.")
    kinds = ["B-mode" if holds_grey_levels(each.recipe) else "raw echo" for each in (before, after)]
    pairs: dict[str, Sequence[Any]] = {
        "kind": kinds,
        "sample spacing": (first.spacing, second.spacing),
        "line spacing": (first.line_step, second.line_step),
        "probe radius": (first.radius, second.radius),
    }
    has_similar_depth = math.isclose(first.shape[0], second.shape[0], rel_tol=_DEPTH_TOLERANCE)
    if first.shape[1] != second.shape[1] or not has_similar_depth:
        pairs["size"] = shape_text(first.shape), shape_text(second.shape)
    for name in _SETTINGS:
        pairs[name] = getattr(before.facts, name), getattr(after.facts, name)
    for name, (old, new) in pairs.items():
        if not _agree(old, new):
            raise InputError(
                f"The two scans were acquired differently. Their {name.replace('_', ' ')} is {old} "
                f"and {new}.",
                "Compare scans that were made with the same settings.",
            )


def is_pair_of_sweeps(before: Frames, after: Frames) -> bool:
    """Whether two scans are sweeps whose slices correspond. Other pairs of sweeps are refused."""
    spacings = before.facts.frame_spacing, after.facts.frame_spacing
    if not all(spacings) or min(len(before), len(after)) == 1:
        return False
    if len(before) == len(after) and _agree(*spacings):
        return True
    first, second = ((each.facts.file, each.facts.frames_in_file) for each in (before, after))
    is_one_recording = before.facts.file is not None and first == second
    if not is_one_recording and np.ptp(before.numbers) * spacings[0] > _THICKEST_PLANE:
        raise InputError(
            f"These scans are sweeps of {len(before)} slices {spacings[0]:g} mm apart and of "
            f"{len(after)} slices {spacings[1]:g} mm apart, so their slices do not correspond.",
            "Pick as many slices of each, from the same planes, with `frames=`.",
            "Compare one slice of each.",
        )
    return False


def _agree(old: object, new: object) -> bool:
    """A setting that either scan does not state is assumed to agree."""
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=_SETTING_TOLERANCE)
    return old is None or new is None or old == new
