"""Running an analysis of one envelope frame over any input, and recording how it was run."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from specklestat.compiled import Array
from specklestat.errors import InputError, NoDataError, shape_text
from specklestat.scan.geometry import PLACING, Geometry
from specklestat.scan.model import (
    DEPTH,
    DIMS,
    FRAME,
    LINE,
    check_layout,
    labelled,
    plain_array,
    require_speckle,
)
from specklestat.scan.stacks import blank, dask_fields
from specklestat.signal.echo import with_echo_only
from specklestat.signal.frame import Frame
from specklestat.threads import run_each, thread_count
from specklestat.version import __version__

Fields = dict[str, Any]  # maps on the frame's grid, and single numbers
Found = TypeVar("Found")
_GRIDS = {0: (), 1: (LINE,), 2: (DEPTH, LINE)}
_ENCODER = json.JSONEncoder(default=lambda value: np.asarray(value).tolist())


@dataclass(frozen=True)
class Analysis:
    """A function of one frame, and the settings by which its results record it."""

    run: Callable[[Frame], Fields]
    settings: Fields
    in_order: bool = False  # it remembers earlier frames, so they cannot be taken in parallel

    def __call__(self, frame: Frame) -> Fields:
        """The results for one frame, with the cell that they used and what was left out."""
        fields = self.run(frame) | frame.cell_used
        return fields if frame.no_echo is None else fields | {"no_echo": frame.no_echo}


@dataclass(frozen=True)
class Envelopes:
    """The frames of an input, with what is known about them."""

    values: Any  # ([frame,] depth, line), perhaps not yet loaded
    geometry: Geometry
    scan: xr.DataArray | None
    mask: Array | None
    cell: tuple[float, float] | None
    exclude: bool

    @classmethod
    def of(
        cls,
        data: Any,
        mask: Any = None,
        cell: Any = None,
        exclude: bool = False,
        downsampled: bool = False,
    ) -> "Envelopes":
        """Take a scan of any linear kind, or a plain array as an envelope.

        `downsampled` accepts the IVUS chain's filtered grid, as mixtures can.
        """
        if isinstance(data, xr.DataArray):
            scan = _as_envelope(labelled(data), downsampled)
            values, geometry = scan.variable, Geometry.of(scan)
        else:
            scan, values = None, plain_array(data)
            check_layout(values)
            geometry = Geometry(values.shape[-2:])
        keep = None if mask is None else checked_mask(mask, values.shape) != 0
        return cls(
            values, geometry, scan, keep, None if cell is None else _checked_cell(cell), exclude
        )

    @property
    def stacked(self) -> bool:
        """Whether there is a frame dimension."""
        return self.values.ndim == 3

    @property
    def attrs(self) -> dict[Any, Any]:
        """What the scan knows about its acquisition."""
        return {} if self.scan is None else self.scan.attrs

    def __len__(self) -> int:
        return len(self.values) if self.stacked else 1

    def marked(self, table: Any) -> Any:
        """A table of results, with a column that says so if they are approximate."""
        return table.assign(approximate=True) if "approximate" in self.attrs else table

    def number(self, position: int) -> int:
        """The number that the frame at this position has in its recording."""
        if self.scan is None or FRAME not in self.scan.coords:
            return position
        return self.scan[FRAME].values.ravel()[position].item()

    def envelope(self, position: int = 0) -> Array:
        """One frame's values."""
        return np.asarray(self.values[position] if self.stacked else self.values)

    def frame(self, position: int = 0) -> Frame:
        """One frame, masked, and without its echo-free regions if those are excluded."""
        return self._prepared(self.envelope(position), position)

    def _prepared(self, values: Array, position: int) -> Frame:
        frame = Frame.of(values, self.geometry, self.cell, self.attrs.get("pulse_length"), position)
        if self.mask is not None:
            keep = mask_at(self.mask, position)
            if not (keep & frame.usable).any():
                raise NoDataError(
                    "The mask keeps no usable samples. Check that it lies on the echo."
                )
            frame = frame.within(keep)
        return with_echo_only(frame) if self.exclude else frame

    def each(self, analyse: Callable[[Frame], Found]) -> Iterator[tuple[int, Frame, Found]]:
        """Each frame's position, the frame and its results. Blank frames of a stack are skipped."""
        done: dict[int, tuple[Frame, Found]] = {}
        blanks: list[NoDataError] = []

        def attempt(position: int) -> None:
            try:
                frame = self.frame(position)
                done[position] = frame, analyse(frame)
            except NoDataError as error:
                blanks[:] = [error]

        batch, any_found = 1 if getattr(analyse, "in_order", False) else thread_count(), False
        for start in range(0, len(self), batch):
            run_each(attempt, range(start, min(start + batch, len(self))))
            for position in sorted(done):
                any_found = True
                yield position, *done.pop(position)
        if not any_found:
            raise blanks[0]

    def analysed(self, analysis: Analysis) -> xr.Dataset:
        """The results for every frame. A blank frame of a stack comes out missing.

        Those of a Dask-backed scan are lazy, unless the frames must be taken in order.
        """
        if self.scan is not None and self.scan.chunks is not None and not analysis.in_order:
            bare = replace(
                self, values=None, scan=xr.DataArray(0, attrs=self.attrs)
            )  # light to send
            fields = dask_fields(self.scan, partial(bare._fields_if_any, analysis))
            return self.dataset(fields, analysis.settings, self.stacked)
        if not self.stacked:
            return self.dataset(analysis(self.frame()), analysis.settings)
        stacks: Fields = {}
        for position, _, fields in self.each(analysis):
            for name, field in fields.items():
                field = np.asarray(field)
                if name not in stacks:
                    stacks[name] = blank((len(self), *field.shape), field.dtype)
                if field.dtype.itemsize > stacks[name].dtype.itemsize:
                    stacks[name] = stacks[name].astype(field.dtype)
                stacks[name][position] = field
        return self.dataset(stacks, analysis.settings, stacked=True)

    def _fields_if_any(self, analysis: Analysis, values: Array, position: int) -> Fields:
        try:
            return analysis(self._prepared(values, position))
        except NoDataError:
            return {}

    def dataset(self, fields: Fields, settings: Fields, stacked: bool = False) -> xr.Dataset:
        """Fields on the input's grid, with its acquisition, the settings and our version."""
        shared = {"cell": self.cell, "masked": self.mask is not None, "exclude": self.exclude}
        # Each map carries the geometry, so that it can be scan-converted alone.
        placing = {key: value for key, value in self.attrs.items() if key in PLACING}
        variables = {}
        for name, field in fields.items():
            field = field if hasattr(field, "dask") else np.asarray(field)
            dims = (FRAME,) * stacked + _GRIDS[field.ndim - stacked]
            variables[name] = xr.Variable(dims, field, placing, fastpath=True)
        attrs = self.attrs | provenance(settings | shared)
        # The usual constructor aligns and merges, which takes a third as long as a window map.
        result = xr.Dataset._construct_direct(variables, set(), attrs=attrs)
        if self.scan is None:
            return result
        coords = self.scan.coords.items()
        return result.assign_coords(
            {k: v.variable for k, v in coords if stacked or FRAME not in v.dims}
        )


def provenance(settings: Mapping[str, Any]) -> dict[str, str]:
    """The attributes by which a result remembers what made it."""
    return {"settings": _ENCODER.encode(settings), "specklestat_version": __version__}


def checked_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    """A mask for every frame, or one for each. NaN counts as outside."""
    if isinstance(mask, xr.DataArray) and set(mask.dims) <= set(DIMS):
        mask = mask.transpose(*DIMS, missing_dims="ignore")
    mask = np.asarray(mask)
    if mask.shape not in (tuple(shape), tuple(shape[-2:])):
        raise InputError(
            f"The mask is {shape_text(mask.shape)} but the scan is {shape_text(shape)} "
            "([frames x] samples x lines). Draw the mask on the scan's own grid."
        )
    return np.nan_to_num(mask) if mask.dtype.kind == "f" else mask


def checked_labels(labels: Any, shape: tuple[int, ...], allow_empty: bool = False) -> Array:
    """A mask whose whole numbers name regions."""
    values = checked_mask(labels, shape)
    small = values.dtype in (np.uint8, np.uint16)  # left as they are: a recording's are large
    if not small and (values.dtype.kind not in "biuf" or np.any((values < 0) | (values % 1 != 0))):
        raise InputError(
            "Regions are whole numbers from 1, with 0 outside, but the mask has other values. If "
            "it was resized or smoothed, save it again without interpolation."
        )
    if not (allow_empty or values.any()):
        raise InputError("The mask is empty: every value is 0.")
    return values if small else values.astype(np.int32, copy=False)


def mask_at(mask: Array, position: int) -> Array:
    """The part of a checked mask that belongs to one frame."""
    return mask[position] if mask.ndim == 3 else mask


def _as_envelope(scan: xr.DataArray, downsampled: bool) -> xr.DataArray:
    require_speckle(
        scan.attrs | {"kind": None}, downsampled=downsampled
    )  # the kind is checked below
    if scan.attrs.get("kind", "envelope") == "envelope":
        return scan
    from specklestat.signal.detection import envelope

    return envelope(scan)


def _checked_cell(cell: Any) -> tuple[float, float]:
    try:
        samples, lines = map(float, cell.lower().split("x") if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        samples = lines = np.nan
    if not (0 < samples < np.inf and 0 < lines < np.inf):
        raise InputError(f"`cell=` is two positive numbers, samples x lines; got {cell!r}.")
    return samples, lines


def resolution_cell(envelope: Any, *, mask: Any = None, exclude: bool = True) -> xr.Dataset:
    """The resolution cell: the width at half maximum of the point-spread function.

    It is measured from the speckle itself, as the width of the intensity's autocorrelation.
    `mask` and `exclude` are as for `nakagami`.

    Returns
    -------
    xarray.Dataset
        `cell_samples` along the beam and `cell_lines` across it: medians over depth, one for
        each frame. A size under 1 means that neighbouring samples are nearly independent.
    """

    def measure(frame: Frame) -> Fields:
        return {"cell_samples": frame.cell.size[0], "cell_lines": frame.cell.size[1]}

    result = Envelopes.of(envelope, mask, exclude=exclude).analysed(Analysis(measure, {}))
    return result[["cell_samples", "cell_lines"]]
