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
from specklestat.core.paths import expanded
from specklestat.io.candidates import SMALLEST_SIDE, Candidate, require_room
from specklestat.io.dispatch import candidates_in
from specklestat.io.formats.headerless import matrix
from specklestat.io.formats.series import is_dicom
from specklestat.io.masks import drawings, images, polygons
from specklestat.io.masks.alignment import VIEWS, drawing_shape, fits, on_grid, whole_recording
from specklestat.io.masks.outlines import Canvas, Outline, painted
from specklestat.io.masks.polygons import Sides, box_in, box_mask
from specklestat.io.masks.regions import Regions, merge_segments, select_label
from specklestat.io.masks.volumes import placed
from specklestat.io.read_errors import reading_errors
from specklestat.io.results import load
from specklestat.io.scan_selection import listing, matching_candidates, named_candidate
from specklestat.io.tables import TABLE_ENDINGS, table_in, text_of
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import checked_labels
from specklestat.scan.model import DEPTH, FRAME, LINE, frame_count, labelled

_BYTES_TO_PAINT = 32  # for each pixel of a canvas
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
        A picture, an array in any format that `read` opens, a result with `labels`, a table of
        polygon corners, or outlines from ImageJ, labelme or napari. A box in millimetres, such as
        ``"x=-10..10mm,z=30..60mm"``, can stand in for it.
    scan : xarray.DataArray
        The mask has this scan's shape, or its file's, or that of its `scan_convert` picture.
        One with a header (NRRD, NIfTI, MetaImage) is placed by that.
    variable : str, optional
        The array to read, if the file holds several. ``"file.mat:roi1"`` says the same.
    label : int or str, optional
        The number or name of the only region to keep. ``"mask.png:2"`` and
        ``"scan.seg.nrrd:tumour"`` say the same.
    view : {"polar", "cartesian"}, optional
        Whether it was drawn on the samples and lines or on the scan-converted picture, where that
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
    """What `read_mask` gives, with the names of the regions if the file has any."""
    (path, suffix), scan = split_name(expanded(path)), labelled(scan)
    if box := box_in(path.name):
        return Regions(box_mask(box, scan))
    words = suffix.split(":") if suffix else []
    view = view or next((word for word in words if word in VIEWS), None)
    if view is not None:
        check_option("view", view, VIEWS)
    choices = [word for word in words if word not in VIEWS]
    choices = [str(each) for each in (variable, *choices, label) if each is not None]
    source = _MaskFile(path, choices, view, scan)
    if path.suffix.lower() == ".nc":
        values = checked_labels(source.labels_of_result(), scan.shape, allow_empty)
        with reading_errors(path):
            return select_label(values, source.label) if source.label else Regions(values)
    with reading_errors(path):
        if not path.is_file():
            raise InputError(f"there is no file at {path}.")
        regions = source.regions()
        values = regions.labels
        if values.ndim == 3 and values.shape == source.whole.shape and FRAME in scan.coords:
            values = values[scan[FRAME].values]
        elif values.ndim == 3 and len(values) == 1 and scan.ndim == 2:
            values = values[0]
        return Regions(checked_labels(values, scan.shape, allow_empty), regions.names)


def regions_of(roi: RoiLike | None, scan: ArrayLike) -> Regions | None:
    """Regions that were given as labels, as a file or as a box."""
    if roi is None:
        return None
    if isinstance(roi, str | os.PathLike):
        return read_regions(roi, scan)
    if isinstance(roi, Mapping):
        return Regions(box_mask(roi, labelled(scan)))
    return Regions(checked_labels(roi, labelled(scan).shape))


class _MaskFile:
    """A mask file, whose labels cover one frame, the chosen frames or the whole recording.

    `choices` holds the name of an array, the label of a region, or both in that order.
    """

    def __init__(
        self, path: Path, choices: list[str], view: str | None, scan: xr.DataArray
    ) -> None:
        self.path, self.choices, self.view = path, choices, view
        self.scan, self.whole = scan, whole_recording(scan)
        self.is_ivus = Acquisition.of(scan).geometry == "ivus"

    @property
    def label(self) -> str | None:
        """The one region to keep. Read this after an array has been chosen."""
        return ":".join(self.choices) or None

    def regions(self) -> Regions:
        ending = self.path.suffix.lower()
        if ending in TABLE_ENDINGS:
            return self._table()
        if ending in drawings.IMAGEJ_ENDINGS:
            return self._drawn(drawings.imagej_outlines(self.path))
        if ending == ".json":
            return self._drawn(*drawings.labelme_outlines(self.path))
        if ending in images.ENDINGS:
            values = images.labels_in(self.path, tissues=self.is_ivus)
            images.require_crisp(values)
            return select_label(self._on_grid(values, stored=False), self.label)
        return self._array(self._candidate())

    def _table(self) -> Regions:
        def is_header(keys: list[str]) -> bool:
            return polygons.is_header(keys) or set(keys) >= drawings.NAPARI_COLUMNS

        table = table_in(self.path, is_header)
        if table and polygons.is_header(table.keys):
            outlines, canvas = polygons.outlines_in(table, self.whole)
            return painted(outlines, canvas, frame_count(self.whole), self.label)
        if table:
            return self._drawn(drawings.napari_outlines(table))
        return self._array(Candidate("matrix", self._matrix()))

    def _matrix(self) -> Array:
        text = "" if self.path.suffix.lower() == ".xlsx" else text_of(self.path)
        text = re.sub(r"(?i)\btrue\b", "1", re.sub(r"(?i)\bfalse\b", "0", text))
        values = matrix(text) if re.search(r"\d", text) else np.empty(0)
        if values.ndim < 2 or min(values.shape) < SMALLEST_SIDE:
            raise InputError(
                "no row of it names the columns sample and line, or x_mm and z_mm. Add that as "
                "its header."
            )
        return values

    def _candidate(self) -> Candidate:
        if is_dicom(self.path):
            from specklestat.io.masks.dicom_segmentation import read_segments

            if segments := read_segments(self.path, self.whole):
                return Candidate("segmentation", np.empty(0), segments=segments)
        format_name, found = candidates_in(self.path)
        if format_name == "video":
            raise InputError("video compression blurs a mask's values.", "Save it as a TIFF stack.")
        if self.choices and (len(found) != 1 or matching_candidates(found, self.choices[0])):
            return named_candidate(found, self.choices.pop(0))
        if len(found) != 1:
            raise InputError(f"it holds {listing(found)}. Name the mask as {self.path.name}:NAME.")
        return found[0]

    def _array(self, mask: Candidate) -> Regions:
        if mask.segments:
            merged = merge_segments(mask.segments, self.label, is_ivus=self.is_ivus)
            return Regions(self._placed(replace(mask, values=merged.labels)), merged.names)
        mask = replace(mask, values=mask.values[...])
        images.require_crisp(np.squeeze(mask.values[...]))
        labels = self._placed(mask)
        return select_label(checked_labels(labels, labels.shape, allow_empty=True), self.label)

    def _placed(self, mask: Candidate) -> Array:
        values = np.squeeze(mask.values[...])
        has_header = mask.placement is not None
        if has_header:
            fitting = any(fits(values.shape, each) for each in (self.whole, self.scan))
            labels = placed(mask, self.whole, self.scan, fitting)
            if labels is not None:
                return labels
        is_beside = has_header or self.path.name == Acquisition.of(self.scan).file
        return self._on_grid(values, stored=is_beside or None, any_size=not has_header)

    def _drawn(self, outlines: list[Outline], shape: tuple[int, int] | None = None) -> Regions:
        """Outlines in the pixels of a picture, whose shape their file may not give."""
        is_known = shape is not None
        shape = shape or drawing_shape(self.scan, self.view, self.path.parent)
        require_room(_BYTES_TO_PAINT * shape[0] * shape[1])
        regions = painted(outlines, Canvas.of_pixels(shape), frame_count(self.whole), self.label)
        if not is_known and shape == self.scan.shape[-2:] and self.view != "cartesian":
            return regions
        return Regions(self._on_grid(regions.labels, stored=False), regions.names)

    def _on_grid(self, values: Array, *, stored: bool | None, any_size: bool = True) -> Array:
        try:
            return on_grid(values, self.whole, self.view, stored, any_size)
        except InputError:  # it may hold only the frames that were chosen
            return on_grid(values, self.scan, self.view, stored, any_size)

    def labels_of_result(self) -> xr.DataArray:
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
