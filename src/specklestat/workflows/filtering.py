"""Despeckling one scan."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from specklestat.compiled import Array
from specklestat.despeckling.filters import despeckle
from specklestat.despeckling.quality import measuring_regions, quality
from specklestat.errors import InputError, NoDataError
from specklestat.io.results import ResultStream
from specklestat.report import facts
from specklestat.report.panels import Panels, brightest
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import FRAME, frame_at, frame_count
from specklestat.signal.analysis import Envelopes, mask_at
from specklestat.signal.detection import envelope
from specklestat.workflows.recording import REPORT, Progress

FILES = ("despeckled.nc", "despeckled.png", REPORT)


def despeckle_scan(
    scan: xr.DataArray,
    folder: Path,
    progress: Progress,
    roi: Any = None,
    mask: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Write `FILES`, and return the first usable frame's scores before and after."""
    linear = scan.attrs["kind"] != "bmode"
    stream, shown = (
        ResultStream(folder / FILES[0], scan[FRAME] if FRAME in scan.dims else None),
        None,
    )
    for position in range(frame_count(scan)):
        frame = envelope(frame_at(scan, position)) if linear else frame_at(scan, position)
        try:
            filtered = despeckle(
                frame, mask=None if mask is None else mask_at(mask, position), **options
            )
        except NoDataError:
            if shown is None and position == frame_count(scan) - 1:
                raise
            continue
        result = filtered.to_dataset(name="despeckled", promote_attrs=True)
        stream.put(position, result)
        shown = shown or (position, frame.values, filtered.values)
        progress(position + 1, frame_count(scan))
    assert shown is not None
    position, before, after = shown
    regions = (
        _even_tiles(frame_at(scan, position), after) if roi is None else mask_at(roi, position)
    )
    scores = {
        name: quality(image, regions, linear=linear)
        for name, image in (("before", before), ("after", after))
    }
    table = pd.DataFrame(scores).rename_axis("score").reset_index()
    report = facts.opening("Despeckling", scan)
    figure = _figure(Geometry.of(scan), before, after, regions, linear)
    report.figure(
        figure, "What was removed should show speckle alone, and no structure.", folder / FILES[1]
    )
    chosen = (
        "your first two regions"
        if roi is not None
        else "two even tiles, chosen on the result, which flatters it"
    )
    report.text(f"Scores are measured in the outlines: {chosen}.")
    report.frame(table)
    facts.closing(report, facts.settings_facts(result), scan)
    report.save(folder / REPORT)
    return table


def _even_tiles(frame: xr.DataArray, after: Array) -> Array:
    """Two tiles to score, in echo where that can be told."""
    with suppress(InputError):  # a picture, or a frame without echo
        echo = Envelopes.of(frame, exclude=True, downsampled=True).frame().usable
        after = np.where(echo, after, np.nan)
    return measuring_regions(after)


def _figure(
    geometry: Geometry, before: Array, after: Array, regions: Array, linear: bool
) -> Figure:
    panels = Panels(geometry, 3)
    grey = {"cmap": "gray", "vmin": np.nanmin(before), "vmax": np.nanmax(before)}
    for title, image in (("Before", before), ("After", after)):
        axes = (
            panels.bmode(title, image, brightest(before))
            if linear
            else panels.map(title, image, "grey level", **grey)
        )
    panels.regions(axes, regions)
    if linear:
        ratio = before / np.where(after > 0, after, np.nan)
        panels.map("Ratio", ratio, "before / after", cmap="gray", vmin=0, vmax=2.5, extend="max")
    else:
        reach = 3 * np.nanstd(before - after)
        panels.map(
            "Ratio",
            before - after,
            "before - after (grey levels)",
            cmap="gray",
            vmin=-reach,
            vmax=reach,
        )
    return panels.figure
