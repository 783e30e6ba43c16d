"""The opening of a methods paragraph: the data, and their preparation. Subjects add the rest."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr

from specklestat.report.facts import hides_probe
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.units import QUANTITIES
from specklestat.signal.detection import BUTTERWORTH_ORDER

Recorded = Mapping[str, Any]  # An analysis's `recorded`, with the options of its preparation.

_KINDS = {"rf": "RF", "iq": "IQ", "envelope": "envelope", "bmode": "log-compressed B-mode"}
_PROBES = {"linear": "a linear probe", "convex": "a convex probe", "ivus": "an IVUS catheter"}
_FACTS = ("center_frequency", "fs", "sample_spacing", "sound_speed")
_MOST_ACQUISITIONS = 3  # With more kinds of acquisition, they are not listed.
_TIME_GAINS = {
    "chapter": "Time-gain compensation attenuated the catheter's ring-down [@vegas2014chapter].",
    "attenuation": "Time-gain compensation corrected for attenuation.",
}


def describe_result(scan: xr.DataArray, result: xr.Dataset) -> list[str]:
    """Describe the scan, and how it became the samples from which this result was made."""
    known, made = Acquisition.of(scan), Acquisition.of(result)
    preparation = describe_preparation(
        read_recorded_settings(result), uses_cell="cell_samples" in result
    )
    return [describe_scan(known), *describe_detection(known, made), *preparation]


def describe_scan(known: Acquisition) -> str:
    """Describe the data of one scan."""
    return describe_scans([summarise_data(known)])


def describe_scans(data: Iterable[str]) -> str:
    """Describe the data of a study, from each scan's `summarise_data`."""
    counts = Counter(data).most_common()
    if len(counts) == 1:
        return f"The analysis was of {counts[0][0]}."
    parts = [f"{n} {'was' if n == 1 else 'were'} of {text}" for text, n in counts]
    if len(parts) > _MOST_ACQUISITIONS:
        simulated = any(text.startswith("simulated") for text, _ in counts)
        return f"The scans{', which include simulated ones,' * simulated} differed in acquisition."
    return f"The scans differed in acquisition: {', '.join(parts[:-1])}, and {parts[-1]}."


def summarise_data(known: Acquisition) -> str:
    """Describe a scan in a few words. A geometry that was only assumed is not claimed."""
    kind = ("simulated " if known.simulated else "") + _KINDS[known.kind or "envelope"]
    is_known = known.geometry and known.origin("geometry") != Origin.ASSUMED
    probe = f" from {_PROBES[str(known.geometry)]}" if is_known else ""
    labels = {name: QUANTITIES[name].label for name in _FACTS}
    if hides_probe(known):
        probe = ""
        labels["sample_spacing"] = "pixel size" if known.pitch == known.spacing else "pixel height"
    facts = [
        f"{labels[name]} {QUANTITIES[name].show(value)}"
        + (", assumed" if known.origin(name) == Origin.ASSUMED else "")
        for name in _FACTS
        if (value := getattr(known, name))
    ]
    return f"{kind} data{probe}" + (f" ({'; '.join(facts)})" if facts else "")


def describe_detection(known: Acquisition, made: Acquisition) -> list[str]:
    """Describe how a scan with the `known` facts became an envelope with the `made` facts."""
    said = []
    if made.band != known.band:
        edges = " to ".join(map(QUANTITIES["fs"].show, made.band))
        said.append(f"A zero-phase Butterworth filter of order {BUTTERWORTH_ORDER} passed {edges}.")
    if known.kind in ("rf", "iq") and made.kind == "envelope":
        signal = "analytic signal (Hilbert transform)" if known.kind == "rf" else "IQ signal"
        said.append(f"The envelope was the magnitude of the {signal}, before scan conversion.")
    if known.kind == "bmode" and made.approximate and known.dynamic_range:
        said.append(
            f"Compression was undone for a dynamic range of {known.dynamic_range:g} dB, so the "
            "results are approximate."
        )
    if made.tgc != known.tgc and made.tgc in _TIME_GAINS:
        said.append(_TIME_GAINS[made.tgc])
    if made.downsampling != known.downsampling and (made.downsampling or 1) > 1:
        said.append(f"Each {made.downsampling} radial samples were averaged into one.")
    return said


def describe_preparation(settings: Recorded, *, uses_cell: bool = True) -> list[str]:
    """Describe which samples were used, and where their resolution cell came from."""
    said = ["Only samples inside a supplied mask were used."] if settings.get("masked") else []
    if settings.get("exclude"):
        said.append("Regions without usable echo, such as noise and shadow, were left out.")
    if uses_cell and (cell := settings.get("cell")):
        said.append("The resolution cell was set to {:g} samples by {:g} lines.".format(*cell))
    elif uses_cell:
        said.append(
            "The resolution cell was measured from the speckle's autocovariance [@wagner1983]."
        )
    return said
