"""Despeckling: the public function, the choice between its methods, and volumes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, subsample
from specklestat.core.errors import InputError, check_option, shape_text
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import weigh_up_to_edge
from specklestat.core.settings import setting
from specklestat.despeckling.bmode import filter_as_envelope, filter_grey_levels, filter_image
from specklestat.despeckling.diffusion_filters import admss, oriented_srad, posrad, srad
from specklestat.despeckling.nonlocal_means import filter_amplitude
from specklestat.engine.analysis import Analysis, Fields, Output, Pass
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.maps.volume import volume_setting
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import as_scan, label_axes
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope

REACH, _SPREAD = 4, 2.5  # the slices used on each side, and the standard deviation of their weights
_SAME = 0.3  # A difference of this many speckle standard deviations (1.7 dB) halves a weight.


class _DiffusionFilter(NamedTuple):
    run: Callable[..., Array]
    steps: int  # the default number of steps
    time_step: float
    is_steered: bool = False  # whether probability maps steer it


_DIFFUSIONS = {
    "posrad": _DiffusionFilter(posrad, 30, 0.3, is_steered=True),
    "admss": _DiffusionFilter(admss, 80, 0.15, is_steered=True),
    "srad": _DiffusionFilter(srad, 100, 0.5),
    "osrad": _DiffusionFilter(oriented_srad, 40, 0.5),
}
METHODS = ("nonlocal", *_DIFFUSIONS)
DESPECKLED = "despeckled"


def despeckle(
    scan: ArrayLike,
    *,
    method: str | None = None,
    mask: ArrayLike | None = None,
    strength: float | None = None,
    steps: int | None = None,
    time_step: float | None = None,
    maps: ArrayLike | None = None,
    kind: str | None = None,
    band: Band | None = None,
    volume: bool = False,
) -> xr.DataArray:
    """Remove speckle from an envelope, RF, IQ or a log-compressed B-mode image.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        A plain array is an envelope unless `kind` says otherwise, or it is 8-bit.
    method : {"nonlocal", "posrad", "admss", "srad", "osrad"}
        "nonlocal", the default, measures the speckle itself and estimates the root-mean-square
        amplitude. The diffusion filters keep the mean, which is 0.89 of that in Rayleigh speckle.
        In B-mode all keep the mean grey level, and "nonlocal" averages over only a few speckles.
    mask : array_like, optional
        Only samples where it is non-zero are used. The others are NaN in the result.
    strength : float, optional
        For "nonlocal": above 1 smooths more, below 1 less.
    steps, time_step : optional
        For the diffusion filters. A step too long to be stable is split.
    maps : array_like, optional
        For "posrad" and "admss": probabilities as (class, [frame,] depth, line), blood first.
        By default they come from a Gamma mixture of the image as it evolves.
    band : (low, high) or str, optional
        A band-pass filter for RF, as for `nakagami`.
    volume : bool
        Treat the frames as slices of a volume. Each result is averaged with those of its
        neighbours, wherever their brightness is similar.

    Returns
    -------
    xarray.DataArray
        The filtered scan in the input's units. RF and IQ are returned as an envelope. Zeros and an
        image's black background are unchanged. The result is marked as despeckled, so that speckle
        statistics refuse it.

    References
    ----------
    Buades, Coll and Morel (2005). A non-local algorithm for image denoising. IEEE CVPR 2:60-65.
    doi:10.1109/CVPR.2005.38

    Yu and Acton (2002). Speckle reducing anisotropic diffusion. IEEE Trans Image Process
    11:1260-1270. doi:10.1109/TIP.2002.804276

    Krissian et al. (2007). Oriented speckle reducing anisotropic diffusion. IEEE Trans Image
    Process.

    Vegas-Sanchez-Ferrero et al. (2010). Probabilistic-driven oriented speckle reducing anisotropic
    diffusion with application to cardiac ultrasonic images. MICCAI, 518-525.

    Ramos-Llorden et al. (2015). Anisotropic diffusion filter with memory based on speckle
    statistics for ultrasound images. IEEE Trans Image Process 24:345-358.
    doi:10.1109/TIP.2014.2371244

    Examples
    --------
    >>> speckle = sst.simulate.nakagami_speckle(np.ones((256, 128)), 4, (4, 2), rng=0)
    >>> round(float(despeckle(speckle).median()), 1)  # the root of omega
    2.0
    """
    frames = prepare_despeckling(scan, mask, kind, band)
    options = {"method": method, "strength": strength, "steps": steps, "time_step": time_step}
    steering = None if maps is None else _validate_maps(maps, frames.shape)
    return frames.analysed(Despeckling.given(maps=steering, volume=volume, **options))[DESPECKLED]


def prepare_despeckling(
    data: ArrayLike,
    mask: ArrayLike | None = None,
    kind: str | None = None,
    band: Band | None = None,
) -> Frames:
    """Prepare the frames of any scan for despeckling, and mark their results as despeckled."""
    scan = label_axes(data)
    if kind is None and Acquisition.of(scan).kind is None:
        linear = "iq" if scan.dtype.kind == "c" else "envelope"
        kind = "bmode" if scan.dtype == np.uint8 else linear
    frames = Frames.of(as_scan(scan, kind=kind), mask, accept_images=True, exclude=False, band=band)
    return replace(frames, facts=replace(frames.facts, processed=DESPECKLED))


@dataclass(kw_only=True)
class Despeckling(Analysis):
    """The settings of `despeckle`."""

    NAME = "despeckle"
    OUTPUTS: ClassVar = {DESPECKLED: Output("despeckled amplitude or grey level", is_scan=True)}
    method: str = setting(METHODS[0], f"One of {', '.join(METHODS)}.", "NAME")
    strength: float | None = setting(None, "For nonlocal: above 1 smooths more.", "FACTOR", float)
    steps: int | None = setting(None, "Steps of a diffusion filter.", "N", int)
    time_step: float | None = setting(None, "The length of each step.", "TIME", float)
    volume: bool = volume_setting()
    maps: Array | None = None

    def __post_init__(self) -> None:
        check_option("method", self.method, METHODS)
        self.values: dict[str, float] = {"strength": 1.0}
        if diffusion := _DIFFUSIONS.get(self.method):
            self.values = {"steps": diffusion.steps, "time_step": diffusion.time_step}
            if diffusion.is_steered:
                self.values["maps"] = False
        given = {"strength": self.strength, "steps": self.steps, "time_step": self.time_step}
        for name, value in (given | {"maps": None if self.maps is None else True}).items():
            if value is None:
                continue
            if name not in self.values:
                raise InputError(f"`{name}=` is not an option of `method={self.method}`.")
            if not 0 < value < np.inf:
                raise InputError(f"`{name}=` must be above 0; got {value}.")
            self.values[name] = value

    @property
    def recorded(self) -> dict[str, object]:
        return {"method": self.method, **self.values} | ({"volume": True} if self.volume else {})

    @property
    def reach(self) -> int:
        return REACH if self.volume else 0

    def passes(self) -> Sequence[Pass]:
        def keep(frame: Frame) -> None:
            is_linear = frame.recipe.acquisition.kind != "bmode"
            found = FilteredSlice.of(
                frame.amplitude, self._filter_frame(frame), is_linear=is_linear
            )
            frame.notes[FilteredSlice] = found

        return [Pass(keep)] if self.volume else ()

    def run(self, frame: Frame) -> Fields:
        # A slice that could not be filtered fails again here, with its reason.
        is_pooled = self.volume and FilteredSlice in frame.notes
        return {
            DESPECKLED: average_across_slices(frame) if is_pooled else self._filter_frame(frame)
        }

    def _filter_frame(self, frame: Frame) -> Array:
        given, filtered = frame.amplitude, partial(self._filter_envelope, frame)
        if frame.recipe.acquisition.kind == "bmode":
            run = partial(filter_as_envelope, filtered)
            if self.method == "nonlocal":
                strength, wraps = self.values["strength"], frame.geometry.wraps
                run = partial(filter_grey_levels, strength=strength, wraps=wraps)
            result = filter_image(given, frame.mask, run)
        else:
            result = np.where(given == 0, 0, filtered(given, frame.mask))
        result = result.astype(np.result_type(given, np.float32), copy=False)
        return result if frame.mask is None else np.where(frame.mask, result, np.nan)

    def _filter_envelope(self, frame: Frame, amplitude: Array, keep: Array | None = None) -> Array:
        # Constant and clipped areas are part of the image here, so they are kept.
        envelope = Envelope.of(amplitude, frame.geometry, clean=False)
        envelope = envelope if keep is None else envelope.within(keep)
        if self.method == "nonlocal":
            result = filter_amplitude(envelope, self.values["strength"])
        else:
            diffusion, maps = _DIFFUSIONS[self.method], self.maps
            if maps is not None and maps.ndim == 4:
                maps = maps[:, frame.position]
            steering = [maps] if diffusion.is_steered else []
            schedule = int(self.values["steps"]), self.values["time_step"]
            result = diffusion.run(envelope, *schedule, *steering)
        return envelope.rescaled(np.where(envelope.usable, result, np.float32(np.nan)), 1)


def _validate_maps(maps: ArrayLike, shape: tuple[int, ...]) -> Array:
    maps = np.nan_to_num(np.asarray(maps, np.float32))
    if maps.shape[1:] not in (shape, shape[-2:]) or maps.min() < 0 or maps.max() > 1.001:
        raise InputError(
            f"`maps=` holds probabilities from 0 to 1, as classes x {shape_text(shape)}; got "
            f"{shape_text(maps.shape)} from {maps.min():.3g} to {maps.max():.3g}."
        )
    return maps


@dataclass
class FilteredSlice:
    """One filtered slice, whose `levels` are its log amplitudes or its grey levels."""

    filtered: Array
    levels: Array
    is_linear: bool
    speckle: float  # the standard deviation of what was removed

    @classmethod
    def of(cls, given: Array, filtered: Array, *, is_linear: bool) -> "FilteredSlice":
        """Wrap a filtered slice. Zeros, which no filter changes, are treated as missing."""
        before, after = (np.where(filtered > 0, each, np.nan) for each in (given, filtered))
        if is_linear:
            before, after = (np.log(np.where(each > 0, each, np.nan)) for each in (before, after))
        removed = subsample((before - after).ravel(), 20_000)
        removed = removed[np.isfinite(removed)]
        return cls(filtered, after, is_linear, float(removed.std()) if removed.size else 0.0)


def average_across_slices(frame: Frame) -> Array:
    """Average a filtered slice with its neighbours, stopping where the tissue changes."""
    slices = frame.noted_nearby(FilteredSlice)
    own = slices[0]
    filtered = own.filtered
    if not own.speckle:
        return filtered
    steps = {lag: each.levels - own.levels for lag, each in slices.items()}
    apart = {lag: step / f32(_SAME * own.speckle) for lag, step in steps.items()}
    weights = weigh_up_to_edge(apart, _SPREAD, filtered.shape)
    total = sum(weight * np.nan_to_num(steps[lag]) for lag, weight in weights.items())
    change = total / sum(weights.values(), np.zeros_like(own.levels))
    return filtered * np.exp(change) if own.is_linear else filtered + change
