"""The frames of any input, and their results as a labelled dataset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame, Preparation, Recipe, Screening
from specklestat.engine.registry import load_subjects, resolve
from specklestat.engine.runner import (
    Found,
    Outcome,
    analyse_frame,
    attempt,
    list_outputs,
    run,
    run_analysis,
)
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.coordinates import build_coordinates
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import ANALYSIS, make_provenance
from specklestat.scan.labels import validate_mask
from specklestat.scan.model import (
    DEPTH,
    FRAME,
    LINE,
    as_scan,
    check_layout,
    label_axes,
    to_plain_array,
)
from specklestat.scan.signal_kind import require_plain_envelope
from specklestat.scan.stacks import blank, compute_with_dask, widen_dtype
from specklestat.signal.detection import Detector, compute_band_edges, make_detector

REASON = "reason"
# With the type `object`, a lazy result would be computed twice when it is saved.
_REASON_TEXT = np.dtype("U1000")
_CONVENTIONS = {"Conventions": "CF-1.11"}


@dataclass(frozen=True)
class Frames:
    """The frames of a scan or of a plain array."""

    values: Array | xr.Variable  # ([frame,] depth, line). They may not be loaded yet.
    scan: xr.DataArray | None  # It is None for a plain array.
    recipe: Recipe
    facts: Acquisition  # The facts of the envelope, which results record.

    @classmethod
    def of(
        cls,
        data: ArrayLike,
        mask: ArrayLike | None = None,
        *,
        downsampled: bool = False,
        accept_images: bool = False,
        screening: Screening = Screening.ALL,
        **preparation: object,
    ) -> Self:
        """Prepare a scan of RF, IQ or a linear envelope. A plain array is taken to be an envelope.

        `downsampled` also accepts the filtered grid of the IVUS chain, which mixtures can use.
        `accept_images` allows any image, for work that computes no speckle statistics.
        """
        prepared, scan = Preparation.given(**preparation), None
        facts = known = Acquisition.of(data)
        detect: Detector = np.asarray
        if not accept_images:
            known.require_unprocessed(downsampled=downsampled)
        if prepared.band and not known.kind:
            raise InputError(
                "`band=` filters RF, but a plain array is taken to be an envelope.",
                "Describe it with sst.as_scan(values, kind='rf', fs=...).",
            )
        if isinstance(data, xr.DataArray):
            scan = as_scan(data) if known.kind else label_axes(data)
            facts = known = replace(Acquisition.of(scan), log_contrast=None)
            as_it_is = known.kind in (None, "envelope") or (accept_images and known.kind == "bmode")
            if prepared.band or not as_it_is:
                detect, facts = make_detector(scan, prepared.band)
            if facts.kind == "bmode":
                prepared.exclude = False  # B-mode has no speckle by which to detect echo.
        values = to_plain_array(data) if scan is None else scan.variable
        check_layout(values)
        if known.kind is None and not accept_images and (scan is None or scan.chunks is None):
            middle = values[len(values) // 2] if values.ndim == 3 else values
            require_plain_envelope(np.asarray(middle))
        *_, rows, columns = values.shape
        geometry = Geometry((rows, columns)) if scan is None else Geometry.of(scan)
        keep = None if mask is None else validate_mask(mask, values.shape) != 0
        band = (
            compute_band_edges(scan, prepared.band) if scan is not None and prepared.band else None
        )
        recipe = Recipe(known, geometry, prepared, detect, keep, screening, band)
        return cls(values, scan, recipe, facts)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the scan: ([frames,] samples, lines)."""
        return self.values.shape

    @property
    def stacked(self) -> bool:
        """Whether there is a frame dimension."""
        return self.values.ndim == 3

    @property
    def geometry(self) -> Geometry:
        """The positions of the samples."""
        return self.recipe.geometry

    @lazy
    def numbers(self) -> Sequence[int]:
        """The number that each frame has in its recording."""
        if self.scan is None or FRAME not in self.scan.coords:
            return range(len(self))
        return self.scan[FRAME].values.ravel().tolist()

    def __len__(self) -> int:
        return self.shape[0] if self.stacked else 1

    def __getitem__(self, position: int) -> Frame:
        values = np.asarray(self.values[position] if self.stacked else self.values)
        return Frame(values, self.recipe, position, self.numbers[position])

    def __iter__(self) -> Iterator[Frame]:
        for position, number in enumerate(self.numbers):
            try:
                yield self[position]
            except InputError as error:  # One corrupt frame of a file must not end the run.
                values = blank(self.geometry.shape, self.values.dtype)
                yield Frame(values, self.recipe, position, number, fault=error)

    def each(self, analyse: Callable[[Frame], Found]) -> Iterator[Outcome[Found]]:
        """Apply a function to every frame, and yield the outcomes."""
        return run(self, analyse)

    def found(self, analyse: Callable[[Frame], Found]) -> list[Found]:
        """List a function's results for the usable frames, so that they can be pooled."""
        return [outcome.found for outcome in self.each(analyse) if outcome.found is not None]

    def outcomes(self, analysis: Analysis) -> Iterator[Outcome[Fields]]:
        """Run an analysis on every frame, and yield the outcomes."""
        return run_analysis(self, analysis)

    def analysed(self, analysis: Analysis) -> xr.Dataset:
        """Analyse every frame. A frame that cannot be analysed is missing, and has a reason.

        The result of a Dask-backed scan is lazy, unless the frames depend on one another.
        """
        independent = not (analysis.in_order or analysis.reach)
        if independent and self.scan is not None and self.scan.chunks:
            return self._analyse_lazily(self.scan, analysis)
        if self.stacked:
            return self._analyse_stack(analysis)
        [outcome] = self.outcomes(analysis)
        return self.dataset(analysis, outcome.found or {})

    def _layout(self, analysis: Analysis) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        """List the shape and the type of each output, for one frame."""
        sizes = dict(zip((DEPTH, LINE), self.geometry.shape, strict=True))
        return {
            name: (tuple(each.length or sizes[dim] for dim in each.dims), np.dtype(each.dtype))
            for name, each in list_outputs(analysis, self.recipe).items()
        }

    def blank_fields(self, analysis: Analysis) -> Fields:
        """Create the fields of one frame that has no result."""
        return {name: blank(*layout) for name, layout in self._layout(analysis).items()}

    def _analyse_lazily(self, scan: xr.DataArray, analysis: Analysis) -> xr.Dataset:
        layout = {
            name: (shape, widen_dtype(dtype, scan.dtype))
            for name, (shape, dtype) in self._layout(analysis).items()
        }
        analyse = partial(_analyse_block, analysis, self.recipe)
        fields = compute_with_dask(scan, analyse, layout | {REASON: ((), _REASON_TEXT)})
        reasons = fields.pop(REASON)
        return self.dataset(analysis, fields, reasons if self.stacked else None)

    def _analyse_stack(self, analysis: Analysis) -> xr.Dataset:
        stacks = {
            name: np.empty((len(self), *shape), dtype)
            for name, (shape, dtype) in self._layout(analysis).items()
        }

        def direct(frame: Frame) -> Frame:
            frame.destinations = {name: each[frame.position, ...] for name, each in stacks.items()}
            return frame

        texts = []
        for outcome in run_analysis(map(direct, self), analysis):
            texts.append(outcome.reason)
            found, position = outcome.found or {}, outcome.frame.position
            for name, stack in stacks.items():
                field = found[name] if name in found else blank((), stack.dtype)
                # An intensity can exceed the range of float32, and is then given as float64.
                if np.asarray(field).itemsize > stack.itemsize:
                    stacks[name] = np.empty(stack.shape, field.dtype)
                    stacks[name][:position] = stack[:position]
                stacks[name][position] = field
        return self.dataset(analysis, stacks, np.array(texts))

    def dataset(
        self, analysis: Analysis, fields: Fields, reasons: Array | None = None
    ) -> xr.Dataset:
        """Label one frame's fields as a dataset.

        With `reasons`, the fields are those of a stack.
        """
        preparation, lead = self.recipe.preparation, () if reasons is None else (FRAME,)
        shared = {"cell": preparation.cell_size, "exclude": preparation.exclude}
        settings = analysis.recorded | shared | {"masked": self.recipe.mask is not None}
        attrs = self.facts.attrs | make_provenance(settings) | {ANALYSIS: analysis.NAME}
        of_map, variables = self.facts.map_attrs | {ANALYSIS: analysis.NAME}, {}
        for name, output in list_outputs(analysis, self.recipe).items():
            own = {"long_name": output.long_name, "units": output.units}
            own_attrs = own | (attrs if output.is_scan else of_map)
            variables[name] = (lead + output.dims, fields[name], own_attrs)
        coords = {} if self.scan is None else build_coordinates(self.scan, stacked=bool(lead))
        if reasons is not None:
            coords[REASON] = xr.Variable(lead, reasons, {"long_name": "why a frame has no result"})
        users = {} if self.scan is None else Acquisition().written_to(self.scan).attrs
        attrs = users | attrs | _CONVENTIONS
        return xr.Dataset(variables, coords, attrs)

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the column `approximate` to a table, if the results come from decompressed B-mode."""
        return table.assign(approximate=True) if self.facts.approximate else table


def _analyse_block(analysis: Analysis, recipe: Recipe, values: Array, position: int) -> Fields:
    """Analyse one frame of a Dask array, and return its fields with the reason for any failure."""
    outcome = attempt(partial(analyse_frame, analysis), Frame(values, recipe, position))
    return (outcome.found or {}) | {REASON: outcome.reason}


def add_recognised_facts(scan: xr.DataArray) -> xr.DataArray:
    """Let each subject add what it recognises in a B-mode scan that is not known to be an image."""
    known = Acquisition.of(scan)
    if known.kind == "bmode" and not known.converted:
        for subject in load_subjects():
            scan = resolve(subject.recognise_bmode)(scan) if subject.recognise_bmode else scan
    return scan
