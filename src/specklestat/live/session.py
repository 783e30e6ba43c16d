"""The public function `stream`, and the session that joins a source to its analyses."""

import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from threading import Event
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from specklestat.changes.baseline import pick_frames
from specklestat.changes.comparison import read_frames
from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home
from specklestat.core.settings import Given
from specklestat.engine.frame import Preparation
from specklestat.engine.frames import Frames
from specklestat.io.candidates import Candidate
from specklestat.io.masks import RoiLike
from specklestat.io.reader import READ_OPTIONS, describe_array, parse_frames, read
from specklestat.live.intake import (
    ONLY_FOR_FILES,
    Intake,
    check_recording_path,
    list_frame_axes,
    record_frames,
)
from specklestat.live.monitor import Monitor, StreamResult
from specklestat.live.sources import LinkSettings, Source, open_source, skip_to_latest
from specklestat.maps.models import create_map_analysis
from specklestat.scan.model import FRAME, as_scan, to_plain_array


def stream(
    frames: Source,
    model: str | Sequence[str] | None = None,
    *,
    roi: RoiLike | None = None,
    baseline: str | slice | int | None = None,
    before: ArrayLike | PathLike | None = None,
    search: RoiLike | None = None,
    tumour: RoiLike | None = None,
    record: PathLike | None = None,
    **options: Any,
) -> Iterator[xr.Dataset]:
    """Analyse frames as they arrive, without knowing how many there will be.

    Parameters
    ----------
    frames : iterable, path or str
        Any iterable of frames; a recording, which is replayed at its own frame rate; or the
        address of a scanner's OpenIGTLink server, as "igtl://HOST:PORT". Every frame of an
        iterable is analysed. A scanner or a replay does not wait, so when the analysis falls
        behind, it skips to the latest frame.
    model : str or list of str, optional
        The map, as for `speckle_map`. The default is the adaptive Nakagami map.
    roi : array_like, path or box, optional
        Regions to measure in every frame, as for `region_statistics`.
    baseline : str, slice or int, optional
        Compare each frame with these frames of the stream. "0:3" is the first three.
    before : xarray.DataArray, array_like or path, optional
        Or compare each frame with this earlier scan.
    search, tumour : optional
        As for `compare`.
    record : path, optional
        Also write every frame, including those that are skipped, to a new file whose name ends in
        .frames. `read` opens it, even after a crash.
    **options
        The hints of `read`, such as `kind`, `axes` and `fs`; `band`, `cell` and `exclude`; the
        options of the map, such as `window`; and `reconnect`, `speed`, `image_type` and
        `orientation`, which docs/live.md explains.

    Yields
    ------
    xarray.Dataset
        The maps of one frame. A comparison adds the variables of `compare`, and regions add
        `region_m`, `region_m_low` and the other columns of `region_statistics`. The coordinates
        `frame`, `time_s` and `scanner_time_s` place it in the stream, `skipped` counts the frames
        that have been skipped so far, and `latency_s` is the time from its arrival to its result.
        If all or part of a result is missing, `reason` says why. `note` reports a change of size or
        depth.

    Examples
    --------
    >>> scan, truth = sst.simulate.ablation(frames=3, baseline=2, rng=0)
    >>> for result in stream(iter(scan), baseline="0:2"):
    ...     print(int(result.frame), int(result.zone_count))
    0 0
    1 0
    2 1
    """
    session = LiveSession(
        frames,
        options | {"model": model},
        roi=roi,
        baseline=baseline,
        before=before,
        search=search,
        tumour=tumour,
        record=record,
    )

    def label_results() -> Iterator[xr.Dataset]:
        with closing(session.run()) as results:
            yield from map(session.monitor.to_dataset, results)

    return label_results()


class LiveSession:
    """A source with its recording and its analyses. The arguments are those of `stream`."""

    def __init__(
        self,
        source: Source,
        options: Given,
        *,
        roi: RoiLike | None = None,
        baseline: str | slice | int | None = None,
        before: ArrayLike | PathLike | None = None,
        search: RoiLike | None = None,
        tumour: RoiLike | None = None,
        record: PathLike | None = None,
    ) -> None:
        if baseline is not None and before is not None:
            raise InputError("There can be only one baseline.", "Give `baseline=` or `before=`.")
        options = dict(options)
        hints, preparation, link = (
            {name: options.pop(name) for name in names if name in options}
            for names in (READ_OPTIONS, Preparation.options(), LinkSettings.options())
        )
        Preparation.given(**preparation)
        self.stop = Event()
        self.source = open_source(source, LinkSettings.given(**link), hints, self.stop)
        self.intake = Intake(self.source.hints, preparation)
        self.monitor = Monitor(
            analysis=create_map_analysis(**options),
            roi=roi,
            before=None if before is None else _read_baseline(before, hints, preparation),
            baseline_frames=() if baseline is None else pick_frames(_parse_range(baseline)),
            search=search,
            tumour=tumour,
        )
        self.recording = None if record is None else expand_home(record)
        if self.recording:
            check_recording_path(self.recording)

    def run(self) -> Generator[StreamResult]:
        """Yield each result until the source ends or `stop` is set."""
        frames: Any = self.intake.admit_all(self.source.arrivals)
        if self.recording:
            frames = record_frames(frames, self.recording)
        if self.source.is_paced:
            frames = skip_to_latest(frames, self.monitor.needs, self.stop)
        with closing(frames):
            yield from self.monitor.follow(frames)


def _read_baseline(before: ArrayLike | PathLike, hints: Given, preparation: Given) -> Frames:
    """Describe an earlier scan with the same hints as the stream's frames."""
    facts = {name: value for name, value in hints.items() if name not in ("axes", "frames")}
    if isinstance(before, str | os.PathLike):
        # A file knows its own axes better than the hint for the stream does.
        return read_frames(read(before, **facts), **preparation)
    facts = {name: value for name, value in facts.items() if name not in ONLY_FOR_FILES}
    if isinstance(before, xr.DataArray):
        return read_frames(as_scan(before, **facts), **preparation)
    values, axes = to_plain_array(before), list_frame_axes(hints.get("axes"))
    if axes and values.ndim == 3:
        axes = [FRAME, *axes]
    scan, _ = describe_array(Candidate("before", values), axes, facts)
    return read_frames(scan, **preparation)


def _parse_range(frames: str | slice | int) -> range:
    """The numbers of a stream's frames. A stream has no end to count back from."""
    try:
        picked = parse_frames(frames) if isinstance(frames, str) else frames
        bounds = picked if isinstance(picked, slice) else slice(picked, picked + 1)
        if 0 <= (bounds.start or 0) < bounds.stop:
            return range(sys.maxsize)[bounds]
    except (TypeError, ValueError):
        pass
    raise InputError(
        "`baseline=` must name frames of the stream, such as 0:3 for the first three.",
        "Give an earlier scan as `before=` instead.",
    )
