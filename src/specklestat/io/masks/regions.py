"""The labels of a mask with their names, and the choice of one of them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import Segment

if TYPE_CHECKING:
    import pandas as pd

MOST_LABELS = 2**16 - 1
# The numbers that IVUS tissues must have, by the first five letters of their names.
_TISSUES = {"lumen": 1, "lipid": 2, "fibro": 3, "calci": 4}
_DEFAULT_NAME = re.compile(r"segment[_ ](\d+)")  # 3D Slicer gives this to an unnamed segment.
_MOST_LISTED = 12
_WHITES = ([255], [65535])


@dataclass(frozen=True)
class Regions:
    """Labels on a scan's grid, and the names that a mask file gives them."""

    labels: Array
    names: dict[int, str] = field(default_factory=dict)

    def name_of(self, label: int | str) -> int | str:
        """Return a region's name in tables. Unlike a number, a name is the same in every file."""
        return self.names.get(label, label) if isinstance(label, int) else label

    def named(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """Return a table whose column `region` holds these names."""
        return table.assign(region=table["region"].map(self.name_of))


def parse_label(text: str) -> int | str:
    """Parse a label, which is a whole number or else a name. Names are put in lower case."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        if not text.strip():
            raise InputError("one of its outlines has no label.", "Label every outline.") from None
        return unicodedata.normalize("NFKC", " ".join(text.split())).lower()
    if not (number.is_integer() and 0 <= number <= MOST_LABELS):
        raise InputError(f"the label {text} is neither a name nor a whole number to {MOST_LABELS}.")
    return int(number)


def number_labels(labels: Sequence[int | str]) -> dict[int | str, int]:
    """Give each label a number. Names follow any numbers, in alphabetical order."""
    numbers = {label for label in labels if isinstance(label, int)}
    names = sorted({label for label in labels if isinstance(label, str)})
    first = max(numbers, default=0) + 1
    by_name = _number_tissues(labels) or {name: first + at for at, name in enumerate(names)}
    return {number: number for number in numbers} | by_name


def _number_tissues(labels: Sequence[int | str]) -> dict[int | str, int]:
    """Return the fixed numbers of IVUS tissues, if every name is that of a different tissue."""
    tissues: dict[int | str, int] = {
        label: _TISSUES.get(label[:5], 0) for label in labels if isinstance(label, str)
    }
    return tissues if len(set(tissues.values()) - {0, *labels}) == len(tissues) else {}


def find_label(wanted: str, numbers: dict[int | str, int]) -> int:
    """Return the number of the label that the user asked for, by its name or by its number."""
    label = parse_label(wanted)
    if label in numbers:
        return numbers[label]
    if isinstance(label, int) and label in numbers.values():
        return label
    known = [str(n) if each == n else f"{each} ({n})" for each, n in numbers.items()]
    listed = ", ".join(known[:_MOST_LISTED])
    raise InputError(f"it has no region {wanted!r}. Its regions are: {listed}.")


def require_visible(labels: Array, numbers: dict[int | str, int]) -> None:
    """Refuse overlapping regions if one of them has vanished under the others."""
    visible = {0, *np.unique(labels).tolist()}
    if hidden := sorted(str(label) for label, number in numbers.items() if number not in visible):
        raise InputError(
            f"other regions cover all of {hidden[0]}, and a sample can have only one label.",
            "Remove those regions.",
            f"Choose it by adding :{hidden[0]} to the file's name.",
        )


def select_label(labels: Array, wanted: str | None) -> Regions:
    """Keep one label of a mask without names, or all. A mask that is only white becomes 1."""
    found = np.unique(labels[labels > 0]).tolist()
    numbers: dict[int | str, int] = {number: number for number in found}
    if found in _WHITES:
        labels, numbers = (labels > 0).astype(np.uint8), {1: 1, found[0]: 1}
    if wanted is None or not found:
        return Regions(labels)
    return Regions(np.where(labels == find_label(wanted, numbers), labels, 0))


def merge_segments(segments: Sequence[Segment], wanted: str | None, *, is_ivus: bool) -> Regions:
    """Paint the segments of a segmentation into one array, the smaller over the larger.

    Segments keep the numbers that the file gives them, except that IVUS tissues have fixed numbers.
    Segments of the same name form one region.
    """
    labels = [_label_segment(each) for each in segments]
    named = {label for label in labels if isinstance(label, str)}
    numbers: dict[int | str, int] = {label: label for label in labels if isinstance(label, int)}
    numbers |= _number_tissues(labels) if is_ivus else {}
    for label, segment in zip(labels, segments, strict=True):
        is_taken = segment.number in numbers.values()
        numbers.setdefault(label, max(numbers.values()) + 1 if is_taken else segment.number)
    chosen = None if wanted is None else find_label(wanted, numbers)
    kept = [
        pair for pair in zip(labels, segments, strict=True) if chosen in (None, numbers[pair[0]])
    ]
    sizes = [np.count_nonzero(segment.read_mask()) for _, segment in kept]
    merged = np.zeros(segments[0].read_mask().shape, np.uint16)
    for at in np.argsort(sizes, kind="stable")[::-1]:
        label, segment = kept[at]
        merged[segment.read_mask()] = numbers[label]
    drawn = {label: numbers[label] for (label, _), size in zip(kept, sizes, strict=True) if size}
    require_visible(merged, drawn)
    return Regions(merged, {numbers[label]: str(label) for label, _ in kept if label in named})


def _label_segment(segment: Segment) -> int | str:
    """Return a segment's label. A default name such as Segment_2 counts as its number."""
    label = parse_label(segment.name) if segment.name.strip() else segment.number
    default = _DEFAULT_NAME.fullmatch(str(label))
    return (int(default[1]) if default else label) or segment.number
