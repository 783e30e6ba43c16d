"""A user's training images: reading them from a manifest, and adding outlines to a manifest."""

import csv
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.io.manifest import Entry, read_manifest
from specklestat.io.masks import read_mask, write_mask
from specklestat.io.reader import read
from specklestat.io.results import write_atomically
from specklestat.io.tables import normalise_heading, write_table
from specklestat.lesions.bmode import BmodeImage, prepare_images, resize
from specklestat.scan.labels import mask_at

MIN_OUTLINED = 8
_MAX_SIDE = 448  # In pixels. Larger images are reduced, which bounds the memory that they take.
_MIN_IN_SCANNED_AREA = 0.5  # Of an outline.


@dataclass(frozen=True)
class TrainingImage:
    """The scanned area of one frame, with its mask."""

    file: str  # As the manifest gives it.
    frame: int
    subject: str
    grey: Array  # From 0 to 1.
    mask: Array  # It is empty for an image without a lesion.
    label_count: int  # How many different labels were merged into the mask.

    @property
    def digest(self) -> str:
        """A hash of the grey levels, by which duplicates are recognised."""
        return hashlib.sha256(self.grey.tobytes()).hexdigest()


def read_training_set(manifest: PathLike | pd.DataFrame) -> list[TrainingImage]:
    """Read every image of a manifest, and check that a model can be trained and tested on them."""
    entries = read_manifest(manifest)
    if "roi" not in entries[0].by_key:
        raise InputError(
            "Training needs a manifest with the columns file, roi and subject. It has no roi.",
            "Name the column of masks roi.",
        )
    if unnamed := [entry for entry in entries if entry.get("subject") is None]:
        raise InputError(
            f"The manifest gives no subject for {unnamed[0].get('file')}. Whole subjects are held "
            "out to test the model, since a test on images of the same patient would flatter it.",
            "Fill in the column subject, with a different value for each patient.",
        )
    images: list[TrainingImage] = []
    faults = []
    for entry in entries:
        try:
            images += _read_entry(entry)
        except InputError as error:
            faults.append((entry.get("file"), error))
    if faults:
        (file, fault), others = faults[0], ", ".join(str(file) for file, _ in faults[1:6])
        count_text = f"{len(faults)} rows cannot be used, among them {others}. " if others else ""
        raise InputError(f"{count_text}In the row of {file}: {fault.cause}", *fault.fixes)
    _require_enough(images)
    return images


def _read_entry(entry: Entry) -> Iterator[TrainingImage]:
    """Read the outlined frames of one row. A row without any outline gives its middle frame."""
    scan = read(entry.required_path("file"), **entry.hints)
    frames, roi = prepare_images(scan), entry.path("roi")
    labels = read_mask(roi, scan, allow_empty=True) if roi else np.zeros(scan.shape[-2:], np.uint8)
    if len(frames) > 1 and labels.ndim == 2 and labels.any():
        raise InputError(
            f"The scan has {len(frames)} frames, and the mask does not say which one it outlines.",
            "Give that frame's number in a column named frames.",
        )
    # An empty frame in an outlined stack may only have been skipped, so it is not used.
    outlined = [position for position in range(len(frames)) if mask_at(labels, position).any()]
    for position in outlined or [len(frames) // 2]:
        image, own = BmodeImage.of(frames[position]), mask_at(labels, position)
        scale = min(1, _MAX_SIDE / max(image.grey.shape))
        shape = tuple(max(round(side * scale), 1) for side in image.grey.shape)
        mask = resize(image.from_frame(own > 0), shape) > 0.5
        if own.any():
            _check_outline(own > 0, image.to_frame(mask) > 0.5)
        file, subject = str(entry.get("file")), str(entry.get("subject")).casefold()
        grey, label_count = resize(image.grey, shape), len(np.unique(own[own > 0]))
        yield TrainingImage(file, frames.numbers[position], subject, grey, mask, label_count)


def _check_outline(given: Array, kept: Array) -> None:
    if given[np.ix_([0, -1], [0, -1])].all():
        raise InputError(
            "The mask covers all four corners of the image, so it seems to mark the background.",
            "Save it with 0 outside the lesion.",
        )
    if kept[given].mean() < _MIN_IN_SCANNED_AREA:
        raise InputError(
            "The outline lies mostly outside the scanned area, or is only a few pixels wide.",
            "Check that the mask belongs to this image, and that its outline is filled.",
        )


def _require_enough(images: Sequence[TrainingImage]) -> None:
    outlined = [image for image in images if image.mask.any()]
    if len(outlined) < MIN_OUTLINED:
        raise InputError(
            f"Training needs at least {MIN_OUTLINED} outlined images, and the manifest has "
            f"{len(outlined)}.",
            "Outline more images. About 30 give a useful model.",
        )
    if len({image.subject for image in outlined}) < 2:
        raise InputError(
            "All the outlined images are of one subject, so none can be held out for testing.",
            "Add images of other subjects.",
        )
    first_seen: dict[str, TrainingImage] = {}
    for image in images:
        if (twin := first_seen.setdefault(image.digest, image)).subject != image.subject:
            raise InputError(
                f"{twin.file} and {image.file} are the same image under two subjects, so the model "
                "would be tested on an image that it was trained on.",
                "Remove one of the two rows.",
            )


def add_to_manifest(
    manifest: Path, file: Path, frame: xr.DataArray, labels: Array, cells: Mapping[str, object]
) -> int:
    """Save one frame's labels beside a training manifest, and list them in it.

    `cells` holds the subject, and the options with which `read` gets that frame from `file`. A row
    for the same frame is updated, and its earlier mask stays on disk. Return the number of rows.
    """
    folder = manifest.absolute().parent
    rows = _read_plain_rows(manifest) if manifest.exists() else []
    texts = {name: str(value) for name, value in cells.items()}
    if not np.array_equal(read(file, **Entry(texts, folder).hints), frame, equal_nan=True):
        raise InputError(
            f"A manifest row would not read {file.name} as it is shown here.",
            "Export the scan, open the exported file, and outline that.",
        )
    masks = (folder / "masks" / f"{file.stem}-{number}.nc" for number in count(1))
    mask = next(path for path in masks if not path.exists())
    mask.parent.mkdir(parents=True, exist_ok=True)
    write_mask(labels, frame, mask)
    texts = {"file": _write_path(file, folder), "roi": _write_path(mask, folder), **texts}

    def is_same_frame(row: dict[str, str]) -> bool:
        entry = Entry(row, folder)
        is_same_file = os.path.realpath(entry.path("file") or "") == os.path.realpath(file)
        return is_same_file and entry.get("frames") == texts.get("frames")

    headings = {normalise_heading(heading): heading for row in rows[:1] for heading in row}
    if (row := next(filter(is_same_frame, rows), None)) is None:
        rows.append(row := {})
    row |= {headings.get(name, name): text for name, text in texts.items()}
    with write_atomically(manifest, overwrite=True) as partial:
        write_table(pd.DataFrame(rows), partial)
    return len(rows)


def _read_plain_rows(manifest: Path) -> list[dict[str, str]]:
    """Read a manifest that can be written back without losing a title, a delimiter or a letter."""
    rows = [entry.cells for entry in read_manifest(manifest)]
    with manifest.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        if list(csv.DictReader(text, restval="")) != rows:
            raise InputError(
                f"{manifest.name} is not a plain comma-separated UTF-8 table, so adding a row "
                "could change the others.",
                "Save it as CSV UTF-8.",
                "Start a new manifest.",
            )
    return rows


def _write_path(path: Path, folder: Path) -> str:
    """Write a path relative to the manifest if it lies below it, so that both can be moved."""
    path = path.absolute()
    return f"./{path.relative_to(folder).as_posix()}" if path.is_relative_to(folder) else str(path)
