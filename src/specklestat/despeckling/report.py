"""The files and the report of the command `despeckle`."""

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
from specklestat.despeckling.bmode import find_background
from specklestat.despeckling.filters import DESPECKLED, Despeckling
from specklestat.despeckling.methods import describe_despeckling
from specklestat.despeckling.quality import (
    choose_measuring_regions,
    measure_anatomy_lost,
    measure_quality,
)
from specklestat.engine.analysis import Fields, Scale
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.report.greys import as_bytes, find_white_amplitude, make_grey_scale
from specklestat.report.panels import Panels
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.labels import mask_at
from specklestat.signal.exclusion import exclude_echo_free
from specklestat.signal.scan_conversion import DRAWING_SIZE, Raster

_RESULT, _FIGURE = "despeckled.nc", "despeckled.png"
_IMAGE, _IMAGE_STACK = "result.png", "result.tif"
FILES = (_RESULT, _FIGURE, _IMAGE, _IMAGE_STACK, REPORT)


def despeckle_recording(
    recording: Recording, analysis: Despeckling, roi: Array | None = None
) -> pd.DataFrame:
    """Write `FILES`, and return the quality scores of the first usable frame.

    The table has a column for the frame before filtering, and one for after.
    """
    overview = Overview(recording.frames, None, volume=analysis.pools_slices)
    _write_results(recording, analysis, overview)
    shown, linear = recording.shown, recording.frames.facts.kind != "bmode"
    before, after = shown.amplitude, recording.result[DESPECKLED].values
    levels = _measure_echo_levels(shown, linear)
    regions = choose_measuring_regions(levels) if roi is None else mask_at(roi, shown.position)
    scores = {
        name: measure_quality(image, regions, linear=linear)
        for name, image in (("before", before), ("after", after))
    }
    filtered = _to_decibels(after) if linear else after
    lost = f"anatomy lost ({'dB' if linear else 'grey levels'})"
    scores["before"][lost], scores["after"][lost] = 0.0, measure_anatomy_lost(levels, filtered)
    table = pd.DataFrame(scores).rename_axis("score").reset_index()
    report = recording.report("Despeckling")
    report.figure(
        _draw_figure(recording, regions, linear),
        "The last panel shows what the filter removed. It should be speckle without any structure.",
        recording.folder / _FIGURE,
    )
    tiles = "two homogeneous tiles, which were chosen before filtering"
    if regions.any():
        report.text(f"The scores are of {tiles if roi is None else 'your first two regions'}.")
    else:
        report.text("No two tiles contain only speckle. To score regions, give them with `roi=`.")
    report.text(
        "Any blurring raises the equivalent number of looks and the contrast-to-noise ratio. Weigh "
        "them against the anatomy lost, which is the standard deviation of the low spatial "
        "frequencies that the filter removed."
    )
    report.frame(table)
    overview.describe(report)
    recording.finish(report, describe_despeckling(read_recorded_settings(recording.result)))
    return table


def _write_results(recording: Recording, analysis: Despeckling, overview: Overview) -> None:
    """Write the NetCDF file, an image of the first usable frame, and a TIFF of a whole stack."""
    frames, folder = recording.frames, recording.folder
    to_image = _make_image_converter(frames)
    blank = to_image(np.zeros(frames.geometry.shape))

    def convert_page(frame: Frame, fields: Fields) -> Array:
        overview.add(frame, fields[DESPECKLED])
        return to_image(fields[DESPECKLED])

    pages = (
        blank if outcome.found is None else convert_page(outcome.frame, outcome.found)
        for outcome in recording.stream(analysis, _RESULT)
    )
    if frames.stacked:
        shape = len(frames), *blank.shape
        tifffile.imwrite(
            folder / _IMAGE_STACK, pages, shape=shape, dtype="u1", photometric="minisblack"
        )
    deque(pages, maxlen=0)  # The stream closes its file only when it is exhausted.
    Image.fromarray(to_image(recording.result[DESPECKLED].values)).save(folder / _IMAGE)


def _make_image_converter(frames: Frames) -> Callable[[Array], Array]:
    """Return a converter to 8-bit grey on the input's scale, in true proportions if known."""
    geometry, to_fractions = frames.geometry, make_grey_scale(frames)
    is_8_bit = frames.facts.kind == "bmode" and frames.values.dtype == np.uint8
    is_image = frames.facts.converted or not geometry.proportioned
    raster = None if is_image else Raster(geometry, DRAWING_SIZE)

    def to_image(values: Array) -> Array:
        fractions = values / 255 if is_8_bit else to_fractions(values)
        return as_bytes(raster.convert(fractions) if raster else fractions)

    return to_image


def _to_decibels(amplitude: Array) -> Array:
    return 20 * np.log10(np.where(amplitude > 0, amplitude, np.nan))


def _measure_echo_levels(frame: Frame, linear: bool) -> Array:
    """Return decibels or grey levels, with NaN outside the mask and where there is no echo."""
    given = frame.amplitude
    levels = (
        _to_decibels(given)
        if linear
        else np.where(find_background(given.astype(float)), np.nan, given)
    )
    if linear:
        with suppress(InputError):
            levels = np.where(exclude_echo_free(frame.envelope).usable, levels, np.nan)
    return levels if frame.mask is None else np.where(frame.mask, levels, np.nan)


def _draw_figure(recording: Recording, regions: Array, linear: bool) -> Figure:
    before, after = recording.shown.amplitude, recording.result[DESPECKLED].values
    panels, title = Panels(recording.frames.geometry, 3), recording.titled("Before")
    if linear:
        panels.bmode(title, before)
        panels.regions(panels.bmode("After", after, find_white_amplitude(before)), regions)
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
