"""Nakagami parametric imaging: the public function, and the choice between its methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Pair
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import setting
from specklestat.engine.analysis import Analysis, Fields, Output, Pass, Scale
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.maps.adaptive import interpolate_maps
from specklestat.maps.detrending import REFLECTOR
from specklestat.maps.mkl import map_mkl
from specklestat.maps.volume import (
    REACH,
    compound_slices,
    make_compounding_pass,
    make_slice_passes,
    pool_speckle,
    volume_setting,
)
from specklestat.maps.window_estimators import (
    ESTIMATORS,
    GKF_BANDWIDTH,
    WMC_SIDES,
    map_gkf,
    map_in_window,
    map_wmc,
)
from specklestat.maps.windows import (
    WINDOW_OUTPUTS,
    WindowSides,
    WindowSize,
    window_fields,
    window_setting,
)
from specklestat.signal.detection import Band

METHODS = ("adaptive", "mkl", "window", "wmc", "wmc-large", "gkf")
_DEFAULT_WINDOWS = {"window": [3], "gkf": [1], **WMC_SIDES}  # in pulse lengths
# In real human and mouse livers, 90% of the adaptive map lies between 0.73 and 1.02.
_M_LABEL = "m (1 = Rayleigh)"
_ANY_M = Scale(_M_LABEL, 0.4, 2.5, "viridis", True, (0.4, 0.5, 0.7, 1, 1.4, 2, 2.5), "both")
M_SCALE = Scale(_M_LABEL, 0.4, 1.2, "viridis", extend="both", wider=_ANY_M)
OMEGA = Output("Omega", Scale("dB below the highest", colours="cividis", log=True))


def nakagami(
    envelope: ArrayLike,
    *,
    method: str | None = None,
    window: WindowSize | Sequence[WindowSize] | None = None,
    estimator: str | None = None,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    bandwidth: float | None = None,
    band: Band | None = None,
    exclude: bool = True,
    volume: bool = False,
) -> xr.Dataset:
    """Map the Nakagami shape m and the mean intensity omega.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        A scan of any linear kind, or a plain array of linear amplitudes, laid out
        ([frame,] depth, line). Zeros and NaN are missing.
    method : {"adaptive", "mkl", "window", "wmc", "wmc-large", "gkf"}, optional
        The default is "adaptive", or "window" if a `window` is given. See docs/methods.md and
        docs/adaptive.md.
    window : (samples, lines) or str, optional
        A size such as (33, 9), "5 mm", "8 cells" or "3 pulses". Compounding takes a list.
    estimator : {"corrected", "ml", "moments"}, optional
        The default is maximum likelihood, corrected for the number of independent samples.
    mask : array_like, optional
        Only samples where it is non-zero are used. Give one mask for all frames, or one for each.
    cell : (samples, lines), optional
        The resolution cell. By default it is measured.
    bandwidth : float, optional
        GKF's kernel width, as a fraction of the window's root-mean-square amplitude (0.05).
    band : (low, high) or str, optional
        A band-pass filter for RF, in Hz or as text such as "2-5 MHz".
    exclude : bool
        Leave out regions without usable echo, such as noise and shadows. If False, every sample
        is mapped.
    volume : bool
        The frames are slices of a volume. Each is pooled with its neighbours where the tissue is
        the same, allowing for the correlation between slices. Otherwise frames are analysed
        independently.

    Returns
    -------
    xarray.Dataset
        `m` (1 is Rayleigh) and `omega` (amplitude squared) on the input's grid, NaN where
        missing. "adaptive" adds `m_se`, the standard error, and `reflector`, the isolated bright
        points that were left out; "mkl" adds `kernel`, the chosen side in cells; exclusion adds
        `no_echo`.

    References
    ----------
    Shankar (2000). A general statistical model for ultrasonic backscattering from tissues. IEEE
    Trans Ultrason Ferroelectr Freq Control 47:727-736. doi:10.1109/58.842062

    Al-Kadi. Multiscale Nakagami parametric imaging for improved liver tumor localization.
    arXiv:1906.04333

    Tsui et al. (2014). Window-modulated compounding Nakagami imaging for ultrasound tissue
    characterization. Ultrasonics 54:1448-1459.

    Larrue and Noble (2011). Nakagami imaging with small windows. IEEE ISBI, 887-890.

    Examples
    --------
    >>> speckle = np.random.default_rng(0).rayleigh(size=(512, 256))
    >>> round(float(nakagami(speckle).m.median()), 1)
    1.0
    """
    analysis = Nakagami.given(
        method=method, window=window, estimator=estimator, bandwidth=bandwidth, volume=volume
    )
    return Frames.of(envelope, mask, cell=cell, band=band, exclude=exclude).analysed(analysis)


@dataclass(kw_only=True)
class Nakagami(Analysis):
    """The settings of `nakagami`."""

    NAME = "map"
    OUTPUTS: ClassVar = {
        "m": Output("Nakagami m", M_SCALE),
        "omega": OMEGA,
        "m_se": Output("Standard error of m", Scale("standard error", 0, 0.2, extend="max")),
        **REFLECTOR,
        "kernel": Output("Chosen kernel", Scale("side (resolution cells)", nearest=True)),
    }
    method: str = setting(
        "", f"{', '.join(METHODS)}. Default: adaptive, or window if a size is given.", "NAME"
    )
    window: Any = window_setting(None)  # a size, or several for compounding
    estimator: str = setting("", "corrected (the default), ml or moments.", "NAME")
    bandwidth: float | None = setting(
        None, f"GKF's kernel width ({GKF_BANDWIDTH}).", "FRACTION", float
    )
    volume: bool = volume_setting()

    def __post_init__(self) -> None:
        method = self.method = self.method or ("adaptive" if self.window is None else "window")
        check_option("method", method, METHODS)
        valid = {"gkf": ("moments",), "adaptive": ("corrected",)}.get(method, ESTIMATORS)
        self.estimator = self.estimator or valid[0]
        check_option("estimator", self.estimator, valid)
        self.sizes = _parse_sizes(method, self.window)
        if method == "gkf" and self.bandwidth is None:
            self.bandwidth = GKF_BANDWIDTH
        if self.bandwidth is not None and not (method == "gkf" and 0 < self.bandwidth <= 0.5):
            raise InputError("`bandwidth=` belongs to `method=gkf`, and lies between 0 and 0.5.")

    @property
    def outputs(self) -> Mapping[str, Output]:
        own = {"adaptive": ["m_se", "reflector"], "mkl": ["kernel"]}.get(self.method, [])
        outputs = {name: self.OUTPUTS[name] for name in ("m", "omega", *own)}
        return outputs | WINDOW_OUTPUTS if self._has_derived_window else outputs

    @property
    def _has_derived_window(self) -> bool:
        return bool(self.sizes) and self.sizes[-1].unit != "samples"

    @property
    def uses_cell(self) -> bool:
        sized_by_it = not self.sizes or any(size.uses_cell for size in self.sizes)
        return sized_by_it or self.estimator == "corrected"

    @property
    def recorded(self) -> dict[str, object]:
        settings = super().recorded | {"window": ", ".join(map(str, self.sizes))}
        return {"model": "nakagami"} | {name: value for name, value in settings.items() if value}

    @property
    def reach(self) -> int:
        return REACH if self.volume else 0

    def passes(self) -> Sequence[Pass]:
        if not self.volume:
            return ()
        if self.method == "adaptive":
            return make_slice_passes()
        return [*make_slice_passes(), make_compounding_pass(self._estimate_in_windows)]

    def run(self, frame: Frame) -> Fields:
        if self.method == "adaptive":
            envelope, (speckle, pooled) = frame.envelope, pool_speckle(frame, volume=self.volume)
            maps = interpolate_maps(envelope, speckle, pooled, frame.destinations)
            return maps | {"reflector": speckle.cells.reflector_samples(envelope)}
        return (
            compound_slices(frame, ("m", "omega"))
            if self.volume
            else self._estimate_in_windows(frame)
        )

    def _estimate_in_windows(self, frame: Frame) -> Fields:
        envelope = frame.envelope
        windows = [size.window(envelope) for size in self.sizes]
        fields = window_fields(windows[-1]) if self._has_derived_window else {}
        if self.method == "mkl":
            m, omega, fields["kernel"] = map_mkl(envelope, self.estimator)
        elif self.bandwidth:
            m, omega = map_gkf(envelope, windows[0], self.bandwidth)
        elif self.method == "window":
            m, omega = map_in_window(envelope, windows[0], self.estimator)
        else:
            m, omega = map_wmc(envelope, windows, self.estimator)
        return {"m": m, "omega": envelope.rescaled(omega, 2), **fields}


def _parse_sizes(method: str, window: Any) -> list[WindowSides]:
    if window is None:
        return [WindowSides(side, side, "pulses") for side in _DEFAULT_WINDOWS.get(method, ())]
    if method not in _DEFAULT_WINDOWS:
        raise InputError(
            f"`method={method}` chooses its own windows.",
            "Leave out `window=`.",
            "Give `method=window`.",
        )
    if method not in WMC_SIDES:
        return [WindowSides.parse(window)]
    several = window.split(",") if isinstance(window, str) else window
    if not isinstance(several, Sequence) or len(several) < 2 or isinstance(several[0], int):
        raise InputError(
            "Compounding needs several windows.",
            "Give a list, such as `window=4cells,8cells`.",
        )
    return [WindowSides.parse(size) for size in several]
