"""What a report shows of a recording: a small image of each frame, and cuts through a volume."""

import base64
import io
import math
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import colors
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.engine.analysis import OUTLINE, Scale
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.report.charts import create_chart
from specklestat.report.document import Report
from specklestat.report.drawing import add_colour_bar
from specklestat.report.greys import DYNAMIC_RANGE, ECHO, GreyScale, make_grey_scale
from specklestat.report.panels import MISSING, choose_scale, make_norm
from specklestat.signal.scan_conversion import Raster

_MOST_PAGES = 300  # Each page of the slider takes about 25 kB.
_SIDE = 380  # The side of a page, in pixels.
_QUALITY = 75
_COLOURS = 256


class _Axis(NamedTuple):
    label: str
    first: float
    last: float


def encode_jpeg(image: Array, quality: int = _QUALITY) -> str:
    """Encode an image with levels from 0 to 255 as a JPEG in Base64."""
    opaque = Image.fromarray(image.astype(np.uint8, copy=False))
    opaque = opaque.convert("RGB") if opaque.mode == "RGBA" else opaque
    opaque.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return base64.b64encode(buffer.getvalue()).decode()


class Overview:
    """A collector of one map from each frame, for the report's slider and a volume's three cuts.

    Without a colour scale, the map is itself an envelope or a B-mode image, like the frames.
    """

    def __init__(self, frames: Frames, scale: Scale | None, *, volume: bool = False) -> None:
        self.frames, self.is_echo = frames, scale is None
        self.slider = _SliderPages(frames, scale or ECHO)
        self.views = _OrthogonalViews(frames, scale or ECHO) if volume else None

    @cached_property
    def _grey_scale(self) -> GreyScale:
        return make_grey_scale(self.frames)

    def _to_scales(self, echo: Array, values: Array) -> tuple[Array, Array]:
        """Convert the echo, and a map that is itself an echo, to the range of the scale `ECHO`."""

        def to_levels(image: Array) -> Array:
            return np.where(np.isnan(image), np.nan, DYNAMIC_RANGE * (self._grey_scale(image) - 1))

        return to_levels(echo), to_levels(values) if self.is_echo else values

    def add(self, frame: Frame, values: Array, zone: Array | None = None) -> None:
        """Keep what the report needs of this frame, with the outline of any zone."""
        if not self.frames.stacked:
            return
        if self.views:
            self.views.add(frame, np.array(self._to_scales(frame.amplitude, values)))
        if frame.position % self.slider.stride == 0:
            small = self.slider.shrink(frame.amplitude), self.slider.shrink(values)
            self.slider.add(frame, *self._to_scales(*small), zone)

    def describe(self, report: Report) -> None:
        """Add the slider and the cuts to the report of a stack."""
        if self.views and self.frames.stacked:
            caption = "Three cuts through the middle of the volume."
            report.figure(self.views.figure(), caption, name="volume")
        self.slider.describe(report)


class _SliderPages:
    """The pages of the slider. Each shows a frame's B-mode beside its map, on shared scales."""

    def __init__(self, frames: Frames, scale: Scale) -> None:
        self.frames, self.scale, self.is_echo = frames, scale, scale is ECHO
        self.stride = math.ceil(len(frames) / _MOST_PAGES)
        self.raster = Raster(frames.geometry, _SIDE) if frames.geometry.proportioned else None
        self.pages: list[dict[str, Any]] = []

    def add(self, frame: Frame, levels: Array, values: Array, zone: Array | None) -> None:
        """Add a page from a frame's B-mode and its map, both of which `shrink` has reduced."""
        self.scale = _set_limits(self.scale, values)
        panels = [_apply_colours(levels, ECHO), _apply_colours(values, self.scale)]
        if zone is not None:
            inside = self.shrink(zone.astype(np.float32)) > 0.5
            border = inside & ~ndimage.binary_erosion(inside, iterations=2)
            for panel in panels:
                panel[border] = np.multiply(colors.to_rgba(OUTLINE), 255)
        rate = self.frames.facts.frame_rate
        caption = f"Frame {frame.number}" + (f", at {frame.number / rate:.2f} s" if rate else "")
        self.pages.append({"image": encode_jpeg(np.hstack(panels)), "caption": caption})

    def shrink(self, values: Array) -> Array:
        """Resample a frame to the size of a page. Outside the scan, the values are NaN."""
        if self.raster:
            return self.raster.convert(values)
        rows, columns = (np.linspace(0, n - 1, _SIDE).astype(int) for n in values.shape)
        return values[rows].take(columns, axis=1)

    def describe(self, report: Report) -> None:
        """Add the pages to a report, if there are several."""
        if len(self.pages) < 2:
            return
        report.heading("Frame by frame")
        some = f" One frame in {self.stride} is shown." if self.stride > 1 else ""
        limits = f": {self.scale.label}, from {self.scale.low:.3g} to {self.scale.high:.3g}"
        if self.is_echo:
            limits = ""
        report.text(
            f"Each frame's B-mode, beside its result{limits}. All frames share these scales, and "
            f"light grey has no result.{some}"
        )
        report.flipbook(self.pages, 0)


class _OrthogonalViews:
    """Three orthogonal cuts through the middle of a volume, of its B-mode and of a map."""

    def __init__(self, frames: Frames, scale: Scale) -> None:
        self.frames, self.scale = frames, scale
        rows, columns = frames.geometry.shape
        self.row, self.column = rows // 2, columns // 2
        # The B-mode and the map, in each view.
        self.slice = np.full((2, rows, columns), np.nan, np.float32)
        self.along_line = np.full((2, rows, len(frames)), np.nan, np.float32)
        self.at_depth = np.full((2, len(frames), columns), np.nan, np.float32)
        self.number = 0

    def add(self, frame: Frame, both: Array) -> None:
        self.along_line[:, :, frame.position] = both[:, :, self.column]
        self.at_depth[:, frame.position] = both[:, self.row]
        if frame.position <= len(self.frames) // 2 or np.isnan(self.slice).all():
            self.slice, self.number = both, frame.number

    def figure(self) -> Figure:
        """Draw the B-mode above the map, in true proportions along the axes that have a scale."""
        geometry, step = self.frames.geometry, self.frames.facts.frame_spacing
        rows, columns = geometry.shape
        depths = geometry.depths([-0.5, rows - 0.5])
        down = _Axis("depth (mm)" if geometry.spacing else "depth (sample)", *depths)
        across = _Axis("line", -0.5, columns - 0.5)
        if geometry.calibrated and geometry.name == "linear":
            across = _Axis("lateral (mm)", *geometry.positions([0, 0], [-0.5, columns - 0.5])[0])
        first, last = self.frames.numbers[0], self.frames.numbers[-1]
        margin = (last - first) / max(len(self.frames) - 1, 1) / 2 or 0.5
        ends = np.array([first - margin, last + margin]) * (step or 1)
        sweep = _Axis("along the sweep (mm)" if step else "frame", *ends)
        depth = f"{geometry.depths(self.row):.3g} mm" if geometry.spacing else f"sample {self.row}"
        views = (
            (f"Frame {self.number}", self.slice, across, down),
            (f"Across the frames, at line {self.column}", self.along_line, sweep, down),
            (f"Across the frames, at {depth}", self.at_depth, across, sweep),
        )
        figure, axes = create_chart(3, 2, (4.0, 3.6))
        scale = _set_limits(self.scale, self.slice[1])
        for row, own in enumerate((ECHO, scale)):
            for each, (title, both, x, y) in zip(axes[3 * row :], views, strict=False):
                image = each.imshow(
                    both[row],
                    matplotlib.colormaps[own.colours].with_extremes(bad=MISSING),
                    make_norm(own),
                    aspect="equal" if "(mm)" in x.label and "(mm)" in y.label else "auto",
                    extent=(x.first, x.last, y.last, y.first),
                )
                each.set(title="" if row else title, xlabel=x.label, ylabel=y.label)
            add_colour_bar(image, own, ax=axes[3 * row + 2])
        return figure


def _set_limits(scale: Scale, values: Array) -> Scale:
    """Return a scale that fits these values, and whose limits are both set."""
    scale = choose_scale(scale, values)
    if None not in (scale.low, scale.high):
        return scale
    known = values[np.isfinite(values) & (values > 0 if scale.log else True)]
    low, high = np.quantile(known, [0.01, 0.99]) if known.size else (0.1, 1)
    return replace(
        scale,
        low=low if scale.low is None else scale.low,
        high=high if scale.high is None else scale.high,
    )


def _apply_colours(values: Array, scale: Scale) -> Array:
    """Look up each value's colour, as red, green, blue and opacity."""
    limits = np.array([scale.low, scale.high], float)
    if scale.log:
        values, limits = np.log(np.where(values > 0, values, np.nan)), np.log(limits)
    low, high = limits.tolist()
    places = np.clip((values - low) * (_COLOURS / (high - low or 1)), 0, _COLOURS - 1)
    return _list_colours(scale.colours).take(np.fmin(places, _COLOURS).astype(np.intp), axis=0)


@cache
def _list_colours(name: str) -> Array:
    """List a colour map's colours, and last the colour of missing values."""
    colour_map = matplotlib.colormaps[name].with_extremes(bad=MISSING)
    return np.asarray(colour_map(np.r_[(np.arange(_COLOURS) + 0.5) / _COLOURS, np.nan], bytes=True))


_THUMBNAIL = 112  # The side of a thumbnail, in pixels.
_THUMBNAIL_DECADES = 3  # The decades of amplitude from black to white.
_PURPLE_TINT, _GREEN = (70, 30, 100), (25, 230, 90)


def draw_thumbnail(amplitude: Array, no_echo: Array | None, regions: Array | None) -> str:
    """Draw a small B-mode in samples and lines. Regions are green, and no echo is purple."""
    picks = np.ix_(*(np.linspace(0, n - 1, _THUMBNAIL).astype(int) for n in amplitude.shape))
    small = np.nan_to_num(amplitude[picks])
    white = np.quantile(small, 0.999) or 1
    decades = np.log10(np.clip(small / white, 10**-_THUMBNAIL_DECADES, 1))
    grey = 255 * np.maximum(1 + decades / _THUMBNAIL_DECADES, 0)
    image = np.repeat(grey[..., None], 3, axis=2)
    if no_echo is not None:
        image[no_echo[picks]] = image[no_echo[picks]] / 2 + _PURPLE_TINT
    if regions is not None:
        marks = np.pad(regions[picks], 1)
        edges = (marks[:-2, 1:-1] != marks[2:, 1:-1]) | (marks[1:-1, :-2] != marks[1:-1, 2:])
        image[edges] = _GREEN
    return encode_jpeg(image)
