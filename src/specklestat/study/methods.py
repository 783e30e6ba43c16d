"""The sentences of a study's methods that say how its scans were measured."""

from collections.abc import Sequence

import pandas as pd

from specklestat.maps.models import map_analysis
from specklestat.report import methods
from specklestat.spectra.calibrated import reporting_frequency
from specklestat.study.records import ScanRecord
from specklestat.study.reference import Reference
from specklestat.study.settings import StudySettings


def measuring(
    results: pd.DataFrame,
    records: Sequence[ScanRecord],
    settings: StudySettings,
    reference: Reference | None,
) -> list[str]:
    """From the data to the measures of each region."""
    used = [record for record in records if record.acquisition and not record.error]
    analysis = map_analysis(**settings.mapping)
    said = [methods.of_scans(record.acquisition for record in used)]
    said += [sentence for record in used for sentence in record.steps]
    said += methods.of_preparation({"cell": settings.cell_size, "exclude": settings.exclude})
    said += methods.of_maps(analysis.recorded)
    if settings.percentiles and "m" not in analysis.outputs:  # those of m are of the default map
        said += methods.of_maps(map_analysis().recorded)
    said += methods.of_regions(results.columns, volume=analysis.pools_slices)
    if settings.percentiles:
        levels = ", ".join(f"{level:g}" for level in settings.percentiles)
        said.append(f"These percentiles of each map were taken over each region: {levels}.")
    spectral = dict(settings.spectral.stated)
    if reference and (phantom := reference.spectra):
        frequency = 1e6 * reporting_frequency(phantom, settings.spectral)
        spectral |= {"frequency": frequency, "band_mhz": phantom.usual_band}
    else:
        megahertz = settings.spectral.megahertz
        spectral["frequency"] = megahertz and 1e6 * megahertz
    return said + methods.of_spectra(spectral) if settings.wants_spectra else said
