"""The measured backscatter spectrum of a region, beside the curve that was fitted to it."""

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array
from specklestat.spectra.fit import BACKSCATTER, BACKSCATTER_EXPONENT, CURVATURE, SpectralFit
from specklestat.spectra.ratio import DB, SpectralRatio


def measure_spectrum(ratio: SpectralRatio, fit: SpectralFit, weights: Array) -> pd.DataFrame:
    """Return a region's attenuation-corrected backscatter at each frequency that any block used.

    `weights` gives the fraction of each block that lies in the region. The columns `measured_db`
    and `fitted_db` are in dB over the phantom's backscatter at the reporting frequency, and
    `fraction_used` is the fraction of the region in which that frequency was used.
    """
    backscatter, exponent, curvature = (
        fit.maps[each, ..., None] for each in (BACKSCATTER, BACKSCATTER_EXPONENT, CURVATURE)
    )
    fitted = backscatter + exponent * ratio.exponent_term + curvature * ratio.curvature_term
    expected = ratio.expected_power(fitted - fit.cumulative)
    share = (weights / weights.sum())[..., None]
    used = share * (ratio.regression(expected).weight > 0)
    fraction = used.sum(axis=(0, 1))
    bins = fraction > 0
    # Powers are averaged relative to each block's own fit. Averaging their logarithms would be
    # biased, and averaging the powers themselves would let the brightest blocks dominate.
    relative = np.divide(ratio.echo, expected, out=np.zeros_like(expected), where=used > 0)
    excess = np.sum(used * relative, axis=(0, 1))[bins] / fraction[bins]
    mean_fitted = np.sum(share * fitted, axis=(0, 1))[bins]
    return pd.DataFrame(
        {
            "frequency_mhz": np.sum(share * ratio.frequencies, axis=(0, 1))[bins],
            "measured_db": mean_fitted + DB * np.log(np.where(excess > 0, excess, np.nan)),
            "fitted_db": mean_fitted,
            "fraction_used": fraction[bins],
        }
    )
