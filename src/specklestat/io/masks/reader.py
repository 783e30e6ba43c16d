"""Reading a mask of any kind onto a scan's grid."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError, check_option
from specklestat.core.paths import expand_home
from specklestat.io.candidates import SMALLEST_SIDE, Candidate, require_room
from specklestat.io.dispatch import read_candidates
from specklestat.io.formats.headerless import parse_matrix
from specklestat.io.formats.series import is_dicom
from specklestat.io.masks import drawings, images, polygons
from specklestat.io.masks.alignment import (
    VIEWS,
    align_by_shape,
    find_drawing_shape,
    fits,
    make_whole_recording,
)
from specklestat.io.masks.outlines import Canvas, Outline, rasterise_outlines
from specklestat.io.masks.polygons import Sides, parse_box, rasterise_box
from specklestat.io.masks.regions import Regions, merge_segments, select_label
from specklestat.io.masks.volumes import place_by_header
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.results import load
from specklestat.io.scan_selection import find_candidate, format_candidates, match_candidates
from specklestat.io.tables import TABLE_ENDINGS, read_table, read_text
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import validate_labels
from specklestat.scan.model import DEPTH, FRAME, LINE, count_frames, label_axes

_BYTES_TO_PAINT = 32  # Rasterising needs this much memory for each pixel.
RoiLike = ArrayLike | PathLike | Sides


def read_mask(
    path: PathLike,
    scan: ArrayLike,
    *,
    variable: str | None = None,
    label: int | str | None = None,
    view: str | None = None,
    allow_empty: bool = False,
) -> Array:
    """Read regions onto a scan's grid.

    Parameters
    ----------
    path : path
        An image, an array in any format that `read` opens, a result with `labels`, a table of
        polygon corners, or outlines from ImageJ, labelme or napari. A box in millimetres, such as
        ``"x=-10..10mm,z=30..60mm"``, can stand in for it.
    scan : xarray.DataArray
        The mask has this scan's shape, or its file's, or that of its `scan_convert` image.
        One with a header (NRRD, NIfTI, MetaImage) is placed by that.
    variable : str, optional
        The array to read, if the file holds several. ``"file.mat:roi1"`` says the same.
    label : int or str, optional
        The number or name of the only region to keep. ``"mask.png:2"`` and
        ``"scan.seg.nrrd:tumour"`` say the same.
    view : {"polar", "cartesian"}, optional
        Whether it was drawn on the samples and lines or on the scan-converted image, where that
        is unclear. ``"file.roi:cartesian"`` says the same. A polar IVUS mask may have fewer radii.
    allow_empty : bool
        Accept a mask without any region, which is otherwise taken for a mistake.

    Returns
    -------
    numpy.ndarray
        Whole numbers, 0 outside, as (depth, line) or (frame, depth, line). A mask with only
        one value besides 0 keeps that value, except that white (255) becomes 1. Names are
        numbered in alphabetical order.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> sst.write_mask(truth["labels"], scan, "mask.nc")
    >>> int(sst.read_mask("mask.nc", scan).max())
    1
    """
    return read_regions(
        path, scan, variable=variable, label=label, view=view, allow_empty=allow_empty
    ).labels


def read_regions(
    path: PathLike,
    scan: ArrayLike,
    *,
    variable: str | None = None,
    label: int | str | None = None,
    view: str | None = None,
    allow_empty: bool = False,
) -> Regions:
    """Read a mask as `read_mask` does, together with the names of its regions."""
    (path, suffix), scan = split_name(expand_home(path)), label_axes(scan)
    if box := parse_box(path.name):
        return Regions(rasterise_box(box, scan))
    words = suffix.split(":") if suffix else []
    view = view or next((word for word in words if word in VIEWS), None)
    if view is not None:
        check_option("view", view, VIEWS)
    choices = [word for word in words if word not in VIEWS]
    choices = [str(each) for each in (variable, *choices, label) if each is not None]
    source = _MaskFile(path, choices, view, scan)
    if path.suffix.lower() == ".nc":
        values = validate_labels(source.read_result_labels(), scan.shape, allow_empty)
        with explain_read_errors(path):
            return select_label(values, source.label) if source.label else Regions(values)
    with explain_read_errors(path):
        if not path.is_file():
            raise InputError(f"there is no file at {path}.")
        regions = source.regions()
        values = regions.labels
        if values.ndim == 3 and values.shape == source.whole.shape and FRAME in scan.coords:
            values = values[scan[FRAME].values]
        elif values.ndim == 3 and len(values) == 1 and scan.ndim == 2:
            values = values[0]
        return Regions(validate_labels(values, scan.shape, allow_empty), regions.names)


def resolve_regions(roi: RoiLike | None, scan: ArrayLike) -> Regions | None:
    """Convert an array of labels, a mask file or a box into regions."""
    if roi is None:
        return None
    if isinstance(roi, str | os.PathLike):
        return read_regions(roi, scan)
    if isinstance(roi, Mapping):
        return Regions(rasterise_box(roi, label_axes(scan)))
    return Regions(validate_labels(roi, label_axes(scan).shape))


class _MaskFile:
    """A mask file, whose labels cover one frame, the chosen frames or the whole recording.

    `choices` holds the name of an array, the label of a region, or both in that order.
    """

    def __init__(
        self, path: Path, choices: list[str], view: str | None, scan: xr.DataArray
    ) -> None:
        self.path, self.choices, self.view = path, choices, view
        self.scan, self.whole = scan, make_whole_recording(scan)
        self.is_ivus = Acquisition.of(scan).geometry == "ivus"

    @property
    def label(self) -> str | None:
        """The one region to keep. Read this after an array has been chosen."""
        return ":".join(self.choices) or None

    def regions(self) -> Regions:
        ending = self.path.suffix.lower()
        if ending in TABLE_ENDINGS:
            return self._read_table()
        if ending in drawings.IMAGEJ_ENDINGS:
            return self._rasterise(drawings.read_imagej(self.path))
        if ending == ".json":
            return self._rasterise(*drawings.read_labelme(self.path))
        if ending in images.ENDINGS:
            values = images.read_labels(self.path, tissues=self.is_ivus)
            images.require_crisp(values)
            return select_label(self._align(values, stored=False), self.label)
        return self._read_array(self._choose_candidate())

    def _read_table(self) -> Regions:
        def is_header(keys: list[str]) -> bool:
            return polygons.is_header(keys) or set(keys) >= drawings.NAPARI_COLUMNS

        table = read_table(self.path, is_header)
        if table and polygons.is_header(table.keys):
            outlines, canvas = polygons.read_outlines(table, self.whole)
            return rasterise_outlines(outlines, canvas, count_frames(self.whole), self.label)
        if table:
            return self._rasterise(drawings.read_napari(table))
        return self._read_array(Candidate("matrix", self._read_matrix()))

    def _read_matrix(self) -> Array:
        text = "" if self.path.suffix.lower() == ".xlsx" else read_text(self.path)
        text = re.sub(r"(?i)\btrue\b", "1", re.sub(r"(?i)\bfalse\b", "0", text))
        values = parse_matrix(text) if re.search(r"\d", text) else np.empty(0)
        if values.ndim < 2 or min(values.shape) < SMALLEST_SIDE:
            raise InputError(
                "no row of it names the columns sample and line, or x_mm and z_mm.",
                "Add a header with those columns.",
            )
        return values

    def _choose_candidate(self) -> Candidate:
        if is_dicom(self.path):
            from specklestat.io.masks.dicom_segmentation import read_segments

            if segments := read_segments(self.path, self.whole):
                return Candidate("segmentation", np.empty(0), segments=segments)
        format_name, found = read_candidates(self.path)
        if format_name == "video":
            raise InputError("video compression blurs a mask's values.", "Save it as a TIFF stack.")
        if self.choices and (len(found) != 1 or match_candidates(found, self.choices[0])):
            return find_candidate(found, self.choices.pop(0))
        if len(found) != 1:
            raise InputError(
                f"it holds {format_candidates(found)}.", f"Name the mask as {self.path.name}:NAME."
            )
        return found[0]

    def _read_array(self, mask: Candidate) -> Regions:
        if mask.segments:
            merged = merge_segments(mask.segments, self.label, is_ivus=self.is_ivus)
            return Regions(self._place(replace(mask, values=merged.labels)), merged.names)
        mask = replace(mask, values=mask.values[...])
        images.require_crisp(np.squeeze(mask.values[...]))
        labels = self._place(mask)
        return select_label(validate_labels(labels, labels.shape, allow_empty=True), self.label)

    def _place(self, mask: Candidate) -> Array:
        values = np.squeeze(mask.values[...])
        has_header = mask.placement is not None
        if has_header:
            fitting = any(fits(values.shape, each) for each in (self.whole, self.scan))
            labels = place_by_header(mask, self.whole, self.scan, fitting)
            if labels is not None:
                return labels
        is_beside = has_header or self.path.name == Acquisition.of(self.scan).file
        return self._align(values, stored=is_beside or None, any_size=not has_header)

    def _rasterise(self, outlines: list[Outline], shape: tuple[int, int] | None = None) -> Regions:
        """Rasterise outlines that are in the pixels of an image, whose shape may be unknown."""
        is_known = shape is not None
        shape = shape or find_drawing_shape(self.scan, self.view, self.path.parent)
        require_room(_BYTES_TO_PAINT * shape[0] * shape[1])
        regions = rasterise_outlines(
            outlines, Canvas.of_pixels(shape), count_frames(self.whole), self.label
        )
        if not is_known and shape == self.scan.shape[-2:] and self.view != "cartesian":
            return regions
        return Regions(self._align(regions.labels, stored=False), regions.names)

    def _align(self, values: Array, *, stored: bool | None, any_size: bool = True) -> Array:
        try:
            return align_by_shape(values, self.whole, self.view, stored, any_size)
        except InputError:  # The mask may hold only the frames that were chosen.
            return align_by_shape(values, self.scan, self.view, stored, any_size)

    def read_result_labels(self) -> xr.DataArray:
        """Read a result's labels. Frames are matched by number, so a part of a recording works."""
        result, name, scan = load(self.path), self.path.name, self.scan
        variable = self.choices.pop(0) if self.choices and self.choices[0] in result else "labels"
        if variable not in result:
            raise InputError(f"{name} holds no labels.")
        labels = result[variable]
        for dim in {DEPTH, LINE} & set(labels.coords):
            if labels[dim].shape == scan[dim].shape and any(labels[dim].values != scan[dim].values):
                raise InputError(f"{name} was drawn on another crop of the scan, along {dim}.")
        if FRAME in labels.dims and FRAME in scan.coords:
            if not np.isin(scan[FRAME], labels[FRAME]).all():
                raise InputError(f"{name} lacks some of the scan's frames.", "Give `frames=`.")
            return labels.sel({FRAME: scan[FRAME].values})
        return labels


def split_name(path: Path) -> tuple[Path, str | None]:
    """Split ``file.mat:array:label`` into the file and the choices that follow its name."""
    if path.exists() or ":" not in path.name:
        return path, None
    colons = [at for at, letter in enumerate(path.name) if letter == ":" and at]
    existing = (at for at in colons if path.with_name(path.name[:at]).is_file())
    end = next(existing, colons[-1] if colons else len(path.name))
    return path.with_name(path.name[:end]), path.name[end + 1 :]
