"""Despeckling one scan."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import tifffile
from matplotlib.figure import Figure
from PIL import Image

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.despeckling.filters import DESPECKLED, Despeckling
from specklestat.despeckling.methods import of_despeckling
from specklestat.despeckling.pictures import surround
from specklestat.despeckling.quality import anatomy_lost, measuring_regions, quality
from specklestat.engine.analysis import Fields, Scale
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.report.greys import as_bytes, brightest, grey_scale
from specklestat.report.panels import Panels
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.scan.history import recorded_settings
from specklestat.scan.labels import mask_at
from specklestat.signal.conversion import DRAWING_SIZE, Raster
from specklestat.signal.echo import with_echo_only

_NUMBERS, _FIGURE = "despeckled.nc", "despeckled.png"
_PICTURE, _PICTURES = "result.png", "result.tif"
FILES = (_NUMBERS, _FIGURE, _PICTURE, _PICTURES, REPORT)


def despeckle_recording(
    recording: Recording, analysis: Despeckling, roi: Array | None = None
) -> pd.DataFrame:
    """Write `FILES`, and return the first usable frame's scores before and after."""
    overview = Overview(recording.frames, None, volume=analysis.pools_slices)
    _write_results(recording, analysis, overview)
    shown, linear = recording.shown, recording.frames.facts.kind != "bmode"
    before, after = shown.amplitude, recording.result[DESPECKLED].values
    levels = _echo_levels(shown, linear)
    regions = measuring_regions(levels) if roi is None else mask_at(roi, shown.position)
    scores = {
        name: quality(image, regions, linear=linear)
        for name, image in (("before", before), ("after", after))
    }
    filtered = _decibels(after) if linear else after
    lost = f"anatomy lost ({'dB' if linear else 'grey levels'})"
    scores["before"][lost], scores["after"][lost] = 0.0, anatomy_lost(levels, filtered)
    table = pd.DataFrame(scores).rename_axis("score").reset_index()
    report = recording.report("Despeckling")
    report.figure(
        _figure(recording, regions, linear),
        "What was removed should show speckle alone, and no structure.",
        recording.folder / _FIGURE,
    )
    tiles = "two even tiles of speckle, chosen before filtering and so the same for every method"
    if regions.any():
        report.text(f"Scores are of the outlines: {tiles if roi is None else 'your first two'}.")
    else:
        report.text("No two tiles hold speckle alone. To score regions, give them with `roi=`.")
    report.text("Any blur raises looks and contrast, so weigh them against the anatomy lost.")
    report.frame(table)
    overview.describe(report)
    recording.finish(report, of_despeckling(recorded_settings(recording.result)))
    return table


def _write_results(recording: Recording, analysis: Despeckling, overview: Overview) -> None:
    """Write the numbers, the first usable frame as a picture, and a stack's every frame."""
    frames, folder = recording.frames, recording.folder
    as_picture = _picture_maker(frames)
    blank = as_picture(np.zeros(frames.geometry.shape))

    def page(frame: Frame, fields: Fields) -> Array:
        overview.add(frame, fields[DESPECKLED])
        return as_picture(fields[DESPECKLED])

    pages = (
        blank if outcome.found is None else page(outcome.frame, outcome.found)
        for outcome in recording.stream(analysis, _NUMBERS)
    )
    if frames.stacked:
        shape = len(frames), *blank.shape
        tifffile.imwrite(
            folder / _PICTURES, pages, shape=shape, dtype="u1", photometric="minisblack"
        )
    deque(pages, maxlen=0)  # the stream ends its file only when it is run out
    Image.fromarray(as_picture(recording.result[DESPECKLED].values)).save(folder / _PICTURE)


def _picture_maker(frames: Frames) -> Callable[[Array], Array]:
    """8-bit grey on the scale of the input, and in true proportions if those are known."""
    geometry, shares_of = frames.geometry, grey_scale(frames)
    is_8_bit = frames.facts.kind == "bmode" and frames.values.dtype == np.uint8
    is_picture = frames.facts.converted or not geometry.proportioned
    raster = None if is_picture else Raster(geometry, DRAWING_SIZE)

    def as_picture(values: Array) -> Array:
        shares = values / 255 if is_8_bit else shares_of(values)
        return as_bytes(raster.convert(shares) if raster else shares)

    return as_picture


def _decibels(amplitude: Array) -> Array:
    return 20 * np.log10(np.where(amplitude > 0, amplitude, np.nan))


def _echo_levels(frame: Frame, linear: bool) -> Array:
    """Decibels or grey levels, NaN outside the mask and, where that can be told, the echo."""
    given = frame.amplitude
    levels = _decibels(given) if linear else np.where(surround(given.astype(float)), np.nan, given)
    if linear:
        with suppress(InputError):
            levels = np.where(with_echo_only(frame.envelope).usable, levels, np.nan)
    return levels if frame.mask is None else np.where(frame.mask, levels, np.nan)


def _figure(recording: Recording, regions: Array, linear: bool) -> Figure:
    before, after = recording.shown.amplitude, recording.result[DESPECKLED].values
    panels, title = Panels(recording.frames.geometry, 3), recording.titled("Before")
    if linear:
        panels.bmode(title, before)
        panels.regions(panels.bmode("After", after, brightest(before)), regions)
        ratio = before / np.where(after > 0, after, np.nan)
        panels.map("Ratio", ratio, Scale("before / after", 0, 2.5, "gray", extend="max"))
    else:
        grey = Scale("grey level", np.nanmin(before), np.nanmax(before), "gray")
        panels.map(title, before, grey)
        panels.regions(panels.map("After", after, grey), regions)
        reach = 3 * np.nanstd(before - after)
        scale = Scale("before \u2212 after (grey levels)", -reach, reach, "gray", extend="both")
        panels.map("Difference", before - after, scale)
    return panels.figure
