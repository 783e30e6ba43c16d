"""Access to the frames of any IVUS scan, polar or Cartesian, as grey levels on a polar grid."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from specklestat.core.arrays import Array, subsample
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.ivus import screen
from specklestat.ivus.catheter import DYNAMIC_RANGE, as_ivus, open_raw_frames
from specklestat.ivus.polar import Polar, UnwrappedPolar
from specklestat.ivus.views import CartesianView, PolarView, View, get_pixel_size
from specklestat.scan.acquisition import Acquisition, Origin, Source, amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import FRAME, as_scan, select_filled_frames
from specklestat.scan.signal_kind import looks_like_ivus
from specklestat.scan.stacks import stack_lazily
from specklestat.signal.annotations import find_scanned_pixels
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope

GRID = (160, 128)  # radii and angles of the images that the network was trained on
_CLASSIFIER_GRID = (256, 256)  # that of a polar frame after the chapter's downsampling
_SAMPLE_FRAMES = 9  # frames, spread over the pullback
_IMAGE_LIMITS = (0.005, 0.999)  # the quantiles that become black and white
_ECHO_LIMITS = (0.03, 0.99)
_CATHETER = 1 / 8  # Ring-down within this fraction of the field must not set the white level.
_PIXELS_FOR_LIMITS, _SAMPLES_FOR_LIMITS = 200_000, 8000
_LOG_PER_DB = math.log(10) / 20


def as_pullback(scan: ArrayLike) -> xr.DataArray:
    """Treat a scan as IVUS. It is polar if its geometry is "ivus", and otherwise Cartesian."""
    scan = as_scan(scan)
    known = Acquisition.of(scan)
    if known.kind in ("rf", "iq") or known.geometry == "convex":
        return as_ivus(scan)
    if screen.has_round_field(select_filled_frames(scan, 1)[0]):
        if known.geometry == "ivus":
            source = Source(Origin.GUESSED, "a round image is Cartesian, and not polar")
            known = known.with_facts({"geometry": "linear"}, source)
    elif known.geometry == "ivus" or not (known.kind == "bmode" or known.pitch or known.converted):
        return as_ivus(scan)
    return replace(_complete_pixel_size(known), converted=True).written_to(scan)


def _complete_pixel_size(known: Acquisition) -> Acquisition:
    origin = known.origin("pitch") or known.origin("sample_spacing") or Origin.ASSUMED
    aspect, source = known.pixel_aspect or 1, Source(origin)
    if known.pitch and not known.spacing:
        return known.with_facts({"sample_spacing": known.pitch / aspect}, source)
    if known.spacing and not known.pitch:
        return known.with_facts({"pitch": known.spacing * aspect}, source)
    return known


@dataclass
class Pullback:
    """The frames of an IVUS scan, with the geometry and the grey scale that they share."""

    frames: Frames

    @classmethod
    def of(cls, scan: ArrayLike, band: Band | None = None) -> Self:
        """Create a pullback from RF, an envelope or B-mode."""
        scan = as_pullback(scan)
        known = Acquisition.of(scan)
        if known.geometry == "ivus" and known.kind != "bmode":
            return cls(open_raw_frames(scan, band))
        return cls(Frames.of(scan, accept_images=True, exclude=False))

    @property
    def scan(self) -> xr.DataArray:
        """The scan that the frames belong to."""
        assert self.frames.scan is not None
        return self.frames.scan

    def require_catheter(self) -> None:
        """Refuse a file that neither states nor shows that it is IVUS.

        The network would take the dark top of any other scan for a lumen. An array that is passed
        to an IVUS function is not checked.
        """
        known = self.frames.recipe.acquisition
        if not known.file or known.geometry != "ivus" or known.origin("geometry") != Origin.ASSUMED:
            return
        if not any(looks_like_ivus(each, is_rf=known.kind == "rf") for each in self._sample_frames):
            raise InputError(
                "This scan does not look like IVUS: its last line does not join its first under a "
                "catheter's ring-down.",
                "If it is polar IVUS after all, give `geometry=ivus`.",
            )

    @property
    def is_raw(self) -> bool:
        """Whether it holds polar echo, whose speckle statistics are the tissue's."""
        return self.frames.geometry.name == "ivus" and not self._is_compressed

    @property
    def _is_compressed(self) -> bool:
        return self.frames.recipe.acquisition.kind == "bmode"

    @lazy
    def view(self) -> View:
        """The positions of the samples relative to the catheter."""
        geometry = self.frames.geometry
        if geometry.name == "ivus":
            if not geometry.wraps:
                raise InputError("Contours need all 360 degrees, but some lines were cropped.")
            return PolarView(geometry)
        grey = np.array([self._convert_to_levels(values) for values in self._sample_frames])
        low, high = np.quantile(subsample(grey, _PIXELS_FOR_LIMITS), _IMAGE_LIMITS)
        grey, pixel = (
            ((grey - low) / (high - low or 1)).astype(np.float32),
            get_pixel_size(geometry),
        )
        widest = min(np.multiply(geometry.shape, pixel)) / 2
        centre, marks = screen.locate_catheter(grey, pixel), screen.find_console_marks(grey)
        view = CartesianView(geometry, centre, float(widest), marks)
        unwrapped = (view.build_unwrapping(*GRID) @ grey.reshape(len(grey), -1).T).T
        return replace(
            view, radius=view.radius * screen.measure_field_of_view(unwrapped.reshape(-1, *GRID))
        )

    @lazy
    def _sample_frames(self) -> list[Array]:
        return select_filled_frames(self.scan, _SAMPLE_FRAMES)

    @lazy
    def _unwrapping(self) -> sparse.csr_array:
        return self.view.build_unwrapping(*GRID)

    def _convert_to_levels(self, amplitude: Array) -> Array:
        """Return grey levels, or the logarithm of an envelope. Missing samples become darkest."""
        if self._is_compressed and amplitude.dtype.kind != "f":
            return amplitude.astype(np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):
            level = (amplitude if self._is_compressed else np.log(amplitude)).astype(np.float32)
        if (present := np.isfinite(level)).all():
            return level
        return np.where(present, level, level[present].min() if present.any() else np.float32(0))

    @lazy
    def _image_limits(self) -> Array:
        levels = [
            self._unwrapping @ self._convert_to_levels(each).ravel() for each in self._sample_frames
        ]
        return np.quantile(levels, _IMAGE_LIMITS)

    def grey(self, frame: Frame) -> Array:
        """Return a frame on its own grid, from 0 for black to 1 for white."""
        level = self._convert_to_levels(frame.values if self._is_compressed else frame.amplitude)
        if self._is_compressed:
            low, high = self._image_limits
        else:
            # Each frame has its own limits, so that a change of gain moves no contour.
            beyond = level[round(_CATHETER * len(level)) :] if self.is_raw else level
            low, high = np.quantile(subsample(beyond, _SAMPLES_FOR_LIMITS), _ECHO_LIMITS)
            low = max(low, high - DYNAMIC_RANGE * _LOG_PER_DB)
        if high <= low or level.min() == level.max():
            raise NoDataError("The frame is blank.")
        return np.clip((level - np.float32(low)) / np.float32(high - low), 0, 1)

    def display_grey(self, frame: Frame) -> Array:
        """Return `grey` for a figure, without the annotations outside the field of view."""
        return self.grey(frame) * self._scanned_pixels

    @lazy
    def _scanned_pixels(self) -> Array:
        """The field of view is the same in every frame, so the first and the last show it."""
        if not self._is_compressed:
            return np.array(True)
        return find_scanned_pixels(self._sample_frames[0]) | find_scanned_pixels(
            self._sample_frames[-1]
        )

    def unwrapped(self, frame: Frame) -> Array:
        """Return `grey` on the network's polar grid."""
        return self.unwrap(self.grey(frame))

    def unwrap(self, values: Array) -> Array:
        """Average any values of a frame onto the network's polar grid."""
        return (self._unwrapping @ values.ravel()).reshape(GRID)

    def polar(self, frame: Frame, factor: int | None = None) -> Polar:
        """Return a frame on the grid of the mixtures and the classifier.

        Grey levels are taken to span the scan's stated dynamic range, or else the chain's.
        """
        if self.is_raw:
            # `frame.envelope` would also measure the noise, which is not needed here.
            return Polar.of(Envelope.of(frame.amplitude, frame.geometry), factor)
        geometry, (_, wrapping, samples) = self.classifier_grid, self._to_classifier_grid
        decibels = frame.recipe.acquisition.dynamic_range or DYNAMIC_RANGE
        grey = self.on_classifier_grid(frame)
        amplitude = np.exp(grey * np.float32(decibels * _LOG_PER_DB))
        rings = screen.count_catheter_rows(grey)
        envelope = Envelope.of(amplitude.copy(), geometry, clean=False)
        amplitude[:rings] = np.nan
        return UnwrappedPolar(envelope, 1, amplitude / envelope.scale, rings, wrapping, samples)

    def as_polar(self) -> xr.DataArray:
        """Return the images as polar B-mode from 0 to 1. Frames are unwrapped on use."""

        def unwrap_frame(position: int) -> Array:
            with suppress(NoDataError):
                return self.on_classifier_grid(self.frames[position])
            return np.zeros(_CLASSIFIER_GRID, np.float32)

        frames, grid = self.frames, self.classifier_grid
        stack = xr.DataArray(stack_lazily(unwrap_frame, len(frames)), {FRAME: list(frames.numbers)})
        scale = {"sample_spacing": grid.spacing, "start_depth": grid.spacing and grid.start}
        timing = {name: getattr(frames.facts, name) for name in ("frame_spacing", "frame_rate")}
        scan = as_scan(stack if frames.stacked else stack[0], kind="bmode", geometry="ivus")
        return amend_facts(scan, file=frames.facts.file, **scale, **timing)

    def on_classifier_grid(self, frame: Frame) -> Array:
        """Return the grey levels of an image on the polar grid on which it is classified."""
        return (self._to_classifier_grid[0] @ self.grey(frame).ravel()).reshape(_CLASSIFIER_GRID)

    @lazy
    def classifier_grid(self) -> Geometry:
        """The polar grid on which B-mode is classified."""
        rows, lines = _CLASSIFIER_GRID
        spacing = self.view.reach / rows if self.view.geometry.calibrated else None
        start, turn = (spacing or 1) / 2, math.tau / lines
        return Geometry(_CLASSIFIER_GRID, "ivus", spacing, start, turn, radius=0, wraps=True)

    @lazy
    def _to_classifier_grid(self) -> tuple[sparse.csr_array, Array, Array]:
        (rows, lines), view = _CLASSIFIER_GRID, self.view
        (radius, angle), step, turn = view.places, view.reach / rows, math.tau / lines
        row, line = (radius / step).astype(int), np.rint(angle / turn).astype(int) % lines
        wrapping = np.where(row < rows, row * lines + line, rows * lines)
        samples = view.find_nearest(
            (np.arange(rows)[:, None] + 0.5) * step, np.arange(lines) * turn
        )
        return view.build_unwrapping(rows, lines), wrapping, samples


def recognise_cross_section(scan: xr.DataArray) -> xr.DataArray:
    """Give round B-mode the square pixels of the IVUS commands, so that `pitch` is its scale."""
    known = Acquisition.of(scan)
    if not known.pitch or known.geometry == "convex":
        return scan
    return as_pullback(scan) if screen.has_round_field(select_filled_frames(scan, 1)[0]) else scan
