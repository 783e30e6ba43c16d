"""Where the lesions of one row of a manifest lie: by a seed, a box, a detection or a mask."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.settings import Given
from specklestat.engine.frames import Frames
from specklestat.engine.roi import list_named_regions
from specklestat.io.manifest import Entry
from specklestat.io.masks import Regions, read_regions
from specklestat.lesions.detection import LesionDetection
from specklestat.lesions.region_names import is_tissue, select_other_regions
from specklestat.scan.labels import mask_at
from specklestat.toolkit.study_step import StudyScan

PROMPT_COLUMNS = ("seed", "box", "outside")
MASK, ORGAN = "mask", "organ"  # Values of the column placed_by, beside "seed" and "box".
_POINT = re.compile(r"[\dm]\s*[,; ]\s*-?\d")  # two numbers, perhaps with a unit
_FILE_NAME = re.compile(r"\.[A-Za-z]")
_SMALLEST_PART = 25  # samples; a smaller part of a mask is a slip of the brush


@dataclass
class LesionPlacement:
    """The outlines of one scan, and how they were obtained."""

    placed_by: str
    regions: Regions
    settings: Given | None = None  # Those of the networks, as a result records them.
    scores: dict[tuple[int, int], float] = field(default_factory=dict)  # By frame and label.
    reasons: dict[int, str] = field(default_factory=dict)  # Why a frame could not be searched.
    frames_without_organ: int | None = None

    def select_lesions(self, labels: Array) -> Array:
        """Return `labels` without the regions that have the name of something else."""
        others = list(self.other_regions)
        return np.where(np.isin(labels, others), 0, labels) if others else labels

    @property
    def other_regions(self) -> dict[int, str]:
        """The named regions that are not lesions, such as a liver and a kidney."""
        return select_other_regions(self.regions.names)


def find_lesion_columns(entries: Sequence[Entry]) -> set[str]:
    """Return those of the columns seed, box, outside and truth that place or score lesions.

    A manifest may have such a column for another purpose, such as a random seed or a diagnosis.
    """
    patterns = dict.fromkeys(PROMPT_COLUMNS, _POINT) | {"truth": _FILE_NAME}
    return {
        name
        for name, pattern in patterns.items()
        if any(pattern.search(entry.get(name) or "") for entry in entries)
    }


def place_lesions(
    scan: StudyScan, frames: Frames, columns: set[str], organ: str | None, names: Sequence[str]
) -> LesionPlacement | None:
    """Outline a row's lesions, or return None if the row places none.

    A seed or a box comes first. Next comes `organ`, for which a mask is the region to search.
    """
    cells = {name: scan.entry.get(name) for name in PROMPT_COLUMNS if name in columns}
    prompts = {name: cell for name, cell in cells.items() if cell}
    if prompts:
        detection = LesionDetection.given(frames=frames, organ=organ, **prompts)
        return _detect("seed" if "seed" in prompts else "box", frames, detection)
    if organ is not None:
        # The liver's parenchyma leaves masses out, so it cannot serve as the region to search.
        search = None if scan.region in list_named_regions() else scan.roi.labels
        return _detect(ORGAN, frames, LesionDetection(frames=frames, organ=organ, search=search))
    if (regions := scan.roi.regions) is None:
        return None
    if not isinstance(scan.region, Path):  # A box, or a region that was found, holds tissue.
        return LesionPlacement(MASK, Regions(regions.labels, {1: scan.roi.name or "box"}))
    return LesionPlacement(MASK, split_lesions(_name_labels(regions, names)))


def read_truth(scan: StudyScan) -> Array | None:
    """Return a row's reference lesions, each with a number of its own, or None if it has none."""
    if (path := scan.entry.path("truth")) is None:
        return None
    truth = LesionPlacement(MASK, read_regions(path, scan.scan, allow_empty=True))
    labels, others = truth.regions.labels, truth.other_regions
    lesions = truth.select_lesions(labels)
    if not lesions.any() and len(others) == len(truth.regions.names):
        # If no name is that of a lesion, then the user's own words for lesions are meant.
        tissues = [label for label, name in others.items() if is_tissue(name)]
        lesions = np.where(np.isin(labels, tissues), 0, labels)
    return split_lesions(Regions(lesions)).labels


def _detect(placed_by: str, frames: Frames, detection: LesionDetection) -> LesionPlacement:
    labels = np.zeros(frames.shape, np.uint16)
    placement = LesionPlacement(placed_by, Regions(labels), dict(detection.recorded))
    without_organ = 0
    for outcome in frames.outcomes(detection):
        frame, fields = outcome.frame, outcome.found
        if fields is None:
            placement.reasons[frame.number] = outcome.reason
            continue
        mask_at(labels, frame.position)[:] = found = fields["labels"]
        for label in np.unique(found[found > 0]).tolist():
            placement.scores[frame.number, label] = float(fields["score"][found == label].max())
        if detection.organ_mask:
            without_organ += not fields[detection.organ_mask].any()
    if detection.organ_mask and placed_by == ORGAN:
        placement.frames_without_organ = without_organ
    return placement


def _name_labels(regions: Regions, names: Sequence[str]) -> Regions:
    """Give the user's `names` to the labels 1, 2 and so on, unless the mask has its own."""
    if regions.names or not names:
        return regions
    if (highest := int(regions.labels.max())) > len(names):
        raise InputError(
            f"The mask has the label {highest}, but `region_names=` has only {len(names)} names.",
            "Give a name for each label, starting from 1.",
        )
    return Regions(regions.labels, dict(enumerate(names, 1)))


def split_lesions(regions: Regions) -> Regions:
    """If a mask has one label for lesions, number its connected parts from the largest down."""
    labels, names = regions.labels, regions.names
    inside = LesionPlacement(MASK, regions).select_lesions(labels) > 0
    if len(used := np.unique(labels[inside]).tolist()) != 1:
        return regions
    parts, count = ndimage.label(inside, np.ones((3,) * inside.ndim))
    # In a stack, parts that never share a frame are one lesion that moved or was not drawn between.
    frames_of_parts = [box[0] for box in ndimage.find_objects(parts)]
    is_sequence = inside.ndim == 3 and inside.any(axis=(1, 2)).sum() == sum(
        each.stop - each.start for each in frames_of_parts
    )
    if count == 1 or is_sequence:
        return regions
    sizes = np.bincount(parts.ravel())[1:]
    numbers = np.zeros(count + 1, np.int32)
    numbers[1 + np.argsort(-sizes, kind="stable")] = np.arange(1, count + 1)
    numbers[1:][sizes < _SMALLEST_PART] = 1
    if not names:
        return Regions(numbers[parts])
    # The largest part keeps the label and its name. The others follow the mask's last label.
    last, name = max(*names, int(labels.max())), names.get(used[0], "lesion")
    further = {last + number: f"{name} {number}" for number in range(2, numbers.max() + 1)}
    return Regions(np.where(numbers[parts] > 1, last + numbers[parts], labels), names | further)
