"""The public functions for spectra."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import PathLike
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.masks import RoiLike, resolve_regions
from specklestat.spectra.analysis import SpectralAnalysis
from specklestat.spectra.calibrated import Calibrated
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.region_columns import SpectralColumns
from specklestat.spectra.relative_speckle import PhantomSpeckle
from specklestat.spectra.sampling import echo_frames
from specklestat.spectra.settings import SpectralSettings
from specklestat.spectra.uncalibrated import Uncalibrated


@dataclass(frozen=True, repr=False)
class ReferencePhantom:
    """A uniform phantom's spectra and speckle by depth, prepared once for a whole study.

    Examples
    --------
    >>> phantom = ReferencePhantom.of(sst.simulate.reference_phantom(frames=2, rng=0))
    >>> scan, _ = sst.simulate.fatty_liver(attenuation=0.8, rng=1)
    >>> maps = sst.spectral(scan, phantom, reference_attenuation=0.5)
    """

    spectra: PhantomSpectra
    speckle: PhantomSpeckle

    @classmethod
    def of(cls, scan: ArrayLike, *, mask: ArrayLike | None = None, exclude: bool = True) -> Self:
        """Pool all frames and lines of a phantom's RF or IQ.

        Parameters
        ----------
        scan : xarray.DataArray
            Frames at several places, made with the study's probe and settings.
        mask, exclude
            As for `nakagami`. Wires and strong inclusions are left out without a mask.
        """
        frames = echo_frames(scan, "phantom", mask, exclude=exclude)
        return cls(PhantomSpectra.of(frames), PhantomSpeckle.of(frames))


def spectral(
    scan: ArrayLike,
    reference: ArrayLike | ReferencePhantom | None = None,
    *,
    reference_attenuation: float | None = None,
    reference_attenuation_exponent: float | None = None,
    reference_backscatter: float | None = None,
    reference_exponent: float | None = None,
    reference_table: PathLike | ArrayLike | None = None,
    frequency: float | str | None = None,
    attenuation_exponent: float | None = None,
    attenuation_method: str | None = None,
    attenuation_window: float | None = None,
    attenuation_above: float | None = None,
    mask: ArrayLike | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Map attenuation, backscatter and derived measures against a reference phantom.

    Parameters
    ----------
    scan : xarray.DataArray
        RF, or IQ with its `demodulation_frequency`, with a known `fs`, from the skin down. A
        coordinate `gain_db` is undone.
    reference : xarray.DataArray or ReferencePhantom, optional
        A uniform phantom, scanned with the same probe and settings and at least as deep.
    reference_attenuation : float
        The phantom's one-way attenuation, in dB/cm/MHz.
    reference_attenuation_exponent : float, optional
        The power p of frequency that the phantom's attenuation follows, if it is not 1. The
        phantom then attenuates by ``reference_attenuation * f**p`` dB/cm, with f in MHz.
    reference_backscatter, reference_exponent : float, optional
        The phantom's backscatter coefficient at `frequency`, in 1/(cm sr), and the power of
        frequency that it follows.
    reference_table : path or array_like, optional
        Instead of those two, a table of the phantom's backscatter. The headings of a file or a
        DataFrame may state the units; otherwise they are MHz and 1/(cm sr).
    frequency : float or str, optional
        The frequency in Hz at which attenuation and backscatter are reported. By default it is
        the centre frequency of the phantom's echo.
    attenuation_exponent : float, optional
        The power of frequency that the tissue's attenuation follows. By default the joint fit
        estimates it, and the other methods take it to be 1.
    attenuation_method : {"joint", "spectral-difference", "log-difference", "regularised"}
        The default, "joint", keeps edges and does not mistake a bright lesion for attenuation.
    attenuation_window : float, optional
        For the other methods, the window's depth in mm.
    attenuation_above : float, optional
        The attenuation in dB/cm/MHz of the tissue above the first usable echo, if the scan does
        not start at the skin.
    mask, exclude
        As for `nakagami`.

    Returns
    -------
    xarray.Dataset
        All maps lie on the scan's grid. `attenuation` and `attenuation_se` are one-way, in
        dB/cm/MHz at `frequency`, and `attenuation_exponent` is there if it was estimated.
        `backscatter` is in dB over the phantom's. `backscatter_exponent`, `spectral_slope`
        (dB/MHz), `spectral_intercept` (dB), `midband_fit` (dB) and `hscan` end in `_relative`
        unless the phantom's backscatter is given, which also adds `backscatter_coefficient` in
        1/(cm sr) and `scatterer_diameter` in micrometres. Without a phantom there are only
        `mean_frequency_scanner` (MHz) and `hscan_scanner`, which depend on the scanner and depth.

    Notes
    -----
    Dividing by the phantom's spectrum at the same depth cancels the pulse, the focus and the time
    gain. What remains is the tissue's backscatter spectrum, reduced by the attenuation of all the
    tissue above, which follows a power of frequency. Both are fitted to all blocks of a frame at
    once, as maps that are smooth except at edges. docs/spectra.md has the equations.

    References
    ----------
    Yao, Zagzebski and Madsen (1990). Backscatter coefficient measurements using a reference phantom
    to extract depth-dependent instrumentation effects. Ultrason Imaging 12:58-70.

    Coila and Lavarello (2018). Regularized spectral log difference technique for ultrasonic
    attenuation imaging.

    Lizzi et al. (1983). Theoretical framework for spectrum analysis in ultrasonic tissue
    characterization. J Acoust Soc Am 73:1366-1373.

    Insana et al. (1990). Describing small-scale structure in random media using pulse-echo
    ultrasound. J Acoust Soc Am 87:179-192.

    Examples
    --------
    >>> scan, _ = sst.simulate.fatty_liver(attenuation=0.8, rng=1)
    >>> phantom = sst.simulate.reference_phantom(frames=2, rng=0)
    >>> maps = spectral(scan, phantom, reference_attenuation=0.5, frequency="3 MHz")
    >>> round(float(maps.attenuation[600:1200].median()), 1)
    0.8
    """
    settings = SpectralSettings.given(
        reference_attenuation=reference_attenuation,
        reference_attenuation_exponent=reference_attenuation_exponent,
        reference_backscatter=reference_backscatter,
        reference_exponent=reference_exponent,
        reference_table=reference_table,
        frequency=frequency,
        attenuation_exponent=attenuation_exponent,
        attenuation_method=attenuation_method,
        attenuation_window=attenuation_window,
        attenuation_above=attenuation_above,
    )
    frames, phantom = echo_frames(scan, "scan", mask, exclude=exclude), None
    if isinstance(reference, ReferencePhantom):
        phantom = reference.spectra
    elif reference is not None:
        phantom = PhantomSpectra.of(echo_frames(reference, "phantom", exclude=exclude))
    return frames.analysed(create_analysis(frames, phantom, settings))


def spectral_statistics(
    scan: ArrayLike,
    reference: ArrayLike | ReferencePhantom | None = None,
    roi: RoiLike | None = None,
    *,
    mask: ArrayLike | None = None,
    exclude: bool = True,
    **options: object,
) -> pd.DataFrame:
    """Return the region table, with each spectral measure and its 95% interval.

    Parameters
    ----------
    scan, reference, mask, exclude, **options
        As for `spectral`.
    roi : array_like, path or box, optional
        As for `region_statistics`. The whole frame is fitted, so the tissue above a region counts.

    Returns
    -------
    pandas.DataFrame
        The columns of `region_statistics`; the mean of each map of `spectral`, in its unit, with
        `_low` and `_high`; and m and homodyned K relative to the phantom's at the same depths.
        `spectral_reason` says why any is missing.

    Examples
    --------
    >>> scan, truth = sst.simulate.fatty_liver(attenuation=0.8, rng=1)
    >>> phantom = sst.simulate.reference_phantom(frames=2, rng=0)
    >>> table = spectral_statistics(scan, phantom, truth["labels"], reference_attenuation=0.5)
    >>> round(float(table.attenuation[0]), 1)
    0.8
    """
    settings = SpectralSettings.given(**options)
    frames = echo_frames(scan, "scan", mask, exclude=exclude)
    if reference is not None and not isinstance(reference, ReferencePhantom):
        reference = ReferencePhantom.of(reference, exclude=exclude)
    regions, columns = resolve_regions(roi, scan), create_columns(frames, reference, settings)
    table = columns.table(frames, regions.labels if regions else None)
    return regions.named(table) if regions else table


def create_analysis(
    frames: Frames, phantom: PhantomSpectra | None, settings: SpectralSettings
) -> SpectralAnalysis:
    """Create the analysis of a scan, with or without a phantom."""
    settings.require_phantom(phantom is not None)
    if phantom is None:
        return Uncalibrated.of(frames, settings)
    return Calibrated.of(frames, phantom, settings)


def prepare_tissue_maps(frames: Frames) -> Callable[[Frame], Fields]:
    """Return a function that makes those spectral maps of a frame which need no phantom."""
    return create_analysis(frames, None, SpectralSettings.given()).run


def create_columns(
    frames: Frames, phantom: ReferencePhantom | None, settings: SpectralSettings
) -> SpectralColumns:
    """Create the spectral columns of a scan's region table."""
    spectra, speckle = (phantom.spectra, phantom.speckle) if phantom else (None, None)
    return SpectralColumns(create_analysis(frames, spectra, settings), speckle)
