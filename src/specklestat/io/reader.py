"""Reading a scan from a file, and selecting its frames."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home
from specklestat.core.settings import Option
from specklestat.io.axis_order import Axes, Layout, find_layout
from specklestat.io.candidates import (
    EAGER_BYTES,
    Candidate,
    Stored,
    Values,
    count_bytes,
    require_room,
)
from specklestat.io.dispatch import read_candidates
from specklestat.io.formats.headerless import Shape
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.scan_selection import choose_scan
from specklestat.scan import model
from specklestat.scan.acquisition import (
    GIVEN,
    STATED,
    Acquisition,
    Fact,
    Origin,
    Source,
    agree,
    amend_facts,
    require_consistent,
)
from specklestat.scan.model import DEPTH, FRAME, LINE, count_frames
from specklestat.scan.signal_kind import looks_like_ivus
from specklestat.scan.stacks import stack_lazily
from specklestat.scan.units import QUANTITIES

_MOST_CLASSES = 16  # A longer stack cannot be a set of probability maps.
_CHECKED = ("geometry", *QUANTITIES)  # These settings need a source, and may be placeholders.
READ_OPTIONS = {
    "variable": Option("The array to read, if the file holds several.", "NAME"),
    "kind": Option("rf, iq, envelope or bmode.", "KIND"),
    "axes": Option("The stored axes in order, such as line,depth.", "AXES"),
    "geometry": Option("linear, convex or ivus.", "NAME"),
    **{name: Option(each.help, each.unit.upper()) for name, each in QUANTITIES.items()},
    "shape": Option("Of a file without a header, slowest axis first: 256x2048.", "SHAPE"),
    "dtype": Option("Of a file without a header, such as int16.", "TYPE"),
    "frames": Option("Only these frames, counted from 0: 5, or 10:20 for 10 to 19.", "RANGE"),
}

FrameChoice: TypeAlias = int | slice | str | Sequence[int]


@dataclass(frozen=True)
class WholeScan:
    """A scan with every frame of its file."""

    scan: xr.DataArray
    sweep: range | None  # The probe moved in these frames, and rested in the others.

    def picked(self, frames: FrameChoice | None, option: str = "frames") -> xr.DataArray:
        """Select the frames that the user gave as `option`.

        The default is the sweep, or else all.
        """
        frames = self.sweep if frames is None else frames
        if frames is None:
            return self.scan
        index = _index_frames(frames, count_frames(self.scan), option)
        chosen = self.scan.isel({FRAME: index}, missing_dims="ignore")
        has_rests = self.sweep and not np.isin(chosen[FRAME], self.sweep).all()
        if has_rests and Acquisition.of(chosen).origin("frame_spacing") != Origin.GIVEN:
            # The file's spacing holds only for the sweep.
            chosen = amend_facts(chosen, frame_spacing=None)
        return amend_facts(chosen, frames_in_file=count_frames(self.scan))


def read(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    axes: Axes | None = None,
    frames: FrameChoice | None = None,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
    **facts: Fact,
) -> xr.DataArray:
    """Read a scan from a file.

    Parameters
    ----------
    path : path
        The formats are listed in docs/formats.md.
    variable : str, optional
        Which array to read, when the file holds several that could be the scan.
    axes : str, optional
        The stored array's axes in order, such as "line,depth" or "depth,line,frame".
    frames : int, slice or str, optional
        Only these frames, counted from 0: 5, or "10:20" for 10 to 19. By default all, but of an
        IVUS pullback whose file says when the catheter moved, only those frames.
    shape, dtype : optional
        For a file without a header: its axes' lengths, slowest first, and its NumPy type.
    **facts
        `kind`, `geometry`, `fs` and the others that `as_scan` takes. They override the file.

    Returns
    -------
    xarray.DataArray
        Dimensions ([frame,] depth, line). The attribute `sources` tells for each fact whether it
        was given, stated in the file, guessed or assumed. Long recordings stay on disk, and are
        read a frame at a time.

    Examples
    --------
    >>> np.save("rf.npy", sst.simulate.liver(rng=0)[0])
    >>> scan = read("rf.npy", fs="12 MHz")
    >>> scan.kind, scan.shape
    ('rf', (1700, 256))
    """
    whole = read_whole(path, variable=variable, axes=axes, shape=shape, dtype=dtype, **facts)
    return whole.picked(frames)


def read_whole(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    axes: Axes | None = None,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
    **facts: Fact,
) -> WholeScan:
    """Read a scan as `read` does, but keep all its frames."""
    path = expand_home(path)
    with explain_read_errors(path):
        format_name, found = read_candidates(path, shape, dtype)
        kind = str(facts["kind"]).lower() if facts.get("kind") else None
        candidate = choose_scan(found, variable, axes, kind)
        scan, known = _build_scan(path, candidate, find_layout(candidate, axes, kind), facts)
    known = replace(known, file=path.name, format=format_name, variable=candidate.name)
    return WholeScan(known.written_to(scan), candidate.sweep)


def describe_array(
    candidate: Candidate, axes: Axes | None, facts: Mapping[str, Fact]
) -> tuple[xr.DataArray, Layout]:
    """Turn an array that came from no file into a scan, by the same rules as `read`."""
    kind = str(facts["kind"]).lower() if facts.get("kind") else candidate.kind
    layout = find_layout(candidate, axes, kind)
    scan, known = _build_scan(Path(candidate.name), candidate, layout, facts)
    return known.written_to(scan), layout


def _build_scan(
    path: Path, candidate: Candidate, layout: Layout, given: Mapping[str, Fact]
) -> tuple[xr.DataArray, Acquisition]:
    scan = model.number_axes(_read_values(path, candidate.values, layout))
    if candidate.gain is not None:
        scan.coords["gain_db"] = scan.dims[:-1], candidate.gain.reshape(scan.shape[:-1])
    for name, values in candidate.timing.items():
        if scan.sizes.get(FRAME) == len(values):
            scan.coords[name] = FRAME, values
    require_consistent(given, scan.sizes[LINE])
    unchecked: dict[str, Any] = dict.fromkeys(_CHECKED) | model.count_samples(scan)
    known = replace(candidate.stated, **unchecked, place=layout.place_of(candidate))
    known = known.with_facts({"axes": layout.named}, layout.source)
    known = known.with_facts({"kind": candidate.kind, **_collect_stated(candidate, layout)}, STATED)
    known = _apply_overrides(known, given)
    if known.kind is None and _are_probabilities(scan):
        raise InputError("its frames add up to 1, so they are probability maps and not a scan.")
    scan, known = model.determine_facts(scan, known)
    if known.origin("geometry") == Origin.ASSUMED and _may_be_ivus(scan, known):
        source = Source(
            Origin.GUESSED, "the last line joins the first, under a catheter's ring-down"
        )
        known = known.with_facts({"geometry": "ivus"}, source)
    return scan, known


def _are_probabilities(scan: xr.DataArray) -> bool:
    if scan.dtype.kind != "f" or not 1 < model.count_frames(scan) <= _MOST_CLASSES:
        return False
    return bool(np.allclose(scan.variable[:, ::16, ::16].values.sum(axis=0), 1, atol=1e-4))


def _may_be_ivus(scan: xr.DataArray, known: Acquisition) -> bool:
    if known.geometry != "linear" or known.pitch or known.kind == "bmode":
        return False
    return looks_like_ivus(model.select_filled_frames(scan, 1)[0], is_rf=known.kind == "rf")


def _read_values(path: Path, values: Values, layout: Layout) -> Array | xr.Variable:
    count, size = layout.frame_count(values), count_bytes(values.shape, values.dtype)
    if isinstance(values, Stored) and count > 1 and size > EAGER_BYTES:

        def frame(position: int) -> Array:
            with explain_read_errors(path):
                return _convert_byte_order(layout.frame(values, position))

        return stack_lazily(frame, count)
    require_room(size)
    return _convert_byte_order(layout.whole(values))


def _convert_byte_order(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _apply_overrides(stated: Acquisition, given: Mapping[str, Fact]) -> Acquisition:
    """Apply the user's settings. One that contradicts the file records what the file said."""
    known = stated.with_facts(given, GIVEN)
    sources = dict(known.sources)
    for name in given.keys() & QUANTITIES.keys():
        before = stated.sampling_rate if name == "fs" else getattr(stated, name)
        if given[name] is not None and before and not agree(before, getattr(known, name)):
            sources[name] = Source(Origin.GIVEN, f"the file says {QUANTITIES[name].show(before)}")
    return replace(known, sources=sources)


def _collect_stated(candidate: Candidate, layout: Layout) -> dict[str, Fact]:
    """Return the settings that the file states, without zeros and other placeholders."""
    facts = {name: getattr(candidate.stated, name) for name in _CHECKED}
    steps = dict(zip(layout.axes, candidate.spacings or (), strict=False))
    for dim, fact in ((DEPTH, "sample_spacing"), (LINE, "pitch"), (FRAME, "frame_spacing")):
        if steps.get(dim, 1) != 1:  # A spacing of 1 is a placeholder.
            facts[fact] = steps.get(dim)
    return {
        name: value
        for name, value in facts.items()
        if value is not None and (name not in QUANTITIES or QUANTITIES[name].allows(value))
    }


def _index_frames(frames: FrameChoice, count: int, option: str) -> int | slice | Sequence[int]:
    try:
        index = parse_frames(frames) if isinstance(frames, str) else frames
        if np.size(np.arange(count)[index]):
            return index
    except (ValueError, TypeError, IndexError):
        pass
    raise InputError(
        f"`{option}={frames}` picks none of the frames 0 to {count - 1}.",
        f"Write one number, or a range such as 0:{count}.",
    )


def parse_frames(text: str) -> int | slice:
    """Parse the number of a frame, or a range such as 10:20."""
    if ":" not in text:
        return int(text.removesuffix(".0"))  # pandas writes 5.0 in a column with blanks.
    return slice(*(int(bound) if bound.strip() else None for bound in text.split(":")))
