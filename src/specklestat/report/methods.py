"""The sentences of a methods paragraph, from the settings that a result records."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import Any

import xarray as xr

from specklestat.ivus.sections import WIDEST_HIDDEN_ARC
from specklestat.maps.several import FURTHER
from specklestat.report.facts import hides_probe
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import recorded_settings
from specklestat.scan.units import QUANTITIES
from specklestat.signal.detection import BUTTERWORTH_ORDER

Recorded = Mapping[str, Any]  # an analysis's `recorded`, with the options of its preparation

REGIONS = (
    "In each region, the Nakagami m and omega [@shankar2000] were estimated by maximum likelihood "
    "once smooth changes of brightness were taken out, with 95% intervals that allow for the "
    "correlation of neighbouring samples."
)
_UNSCALED_PULSES = (
    "The scan's proportions were unknown, so a window in pulse lengths spanned as many resolution "
    "cells across the beam as along it, and was not a square."
)
_KINDS = {"rf": "RF", "iq": "IQ", "envelope": "envelope", "bmode": "log-compressed B-mode"}
_PROBES = {"linear": "a linear probe", "convex": "a convex probe", "ivus": "an IVUS catheter"}
_FACTS = ("center_frequency", "fs", "sample_spacing", "sound_speed")
_MOST_ACQUISITIONS = 3  # that are spelt out
_NETWORKS = "neural networks trained on simulations and on public annotated pictures [@xu2022]"
_TIME_GAINS = {
    "chapter": "The catheter's neighbourhood was dimmed by a time gain [@vegas2014chapter].",
    "attenuation": "A time gain made up for attenuation.",
}
_ESTIMATORS = {
    "corrected": "maximum likelihood, corrected for the number of independent samples",
    "ml": "maximum likelihood",
    "moments": "the method of moments",
}
_ADAPTIVE = (
    "adaptively: smooth changes of brightness were taken out, lone reflectors were left out, and "
    "samples were pooled as widely as edges allowed"
)
_FILTERS = {
    "nonlocal": "a non-local filter [@buades2005] adapted to speckle",
    "srad": "speckle-reducing anisotropic diffusion [@yu2002]",
    "osrad": "oriented speckle-reducing anisotropic diffusion [@krissian2007]",
    "posrad": "probabilistic-driven oriented diffusion [@vegas2010]",
    "admss": "anisotropic diffusion with memory, based on speckle statistics [@ramos2015]",
}
_ATTENUATION_METHODS = {
    "joint": "one edge-preserving fit of both to the log spectra of the whole frame",
    "spectral-difference": "the spectral difference",
    "log-difference": "the spectral log difference",
    "regularised": "the spectral log difference under total variation",
}
_BORDER_SOURCES = {
    "given": "was supplied",
    "partly given": "was supplied in some frames and found by a network in the others",
    "estimated": "was found by a network trained on simulated arteries",
}


def of_result(scan: xr.DataArray, result: xr.Dataset) -> list[str]:
    """All that was done to a scan to make this result."""
    settings, made = recorded_settings(result), Acquisition.of(result)
    said = [of_scan(Acquisition.of(scan)), *of_detection(Acquisition.of(scan), made)]
    said += of_preparation(settings, uses_cell="cell_samples" in result)
    if "despeckled" in result:
        return [*said, of_despeckling(settings)]
    if "attenuation_method" in settings or "hscan_scanner" in result:
        return [*said, *of_spectra(settings)]
    if "gated" in settings:
        return [*said, *of_vessel(settings)]
    said += of_maps(settings)
    windows = [each.get("window") or "" for each in (settings, *settings.get(FURTHER, ()))]
    if any("pulses" in window for window in windows) and not Geometry.of(scan).proportioned:
        said.append(_UNSCALED_PULSES)
    if "search" not in settings:
        return said
    return [
        *said,
        of_lesions(settings, has_liver="liver" in result and bool(result["liver"].any())),
    ]


def of_scan(known: Acquisition) -> str:
    """What the data are."""
    return of_scans([data_text(known)])


def of_scans(data: Iterable[str]) -> str:
    """The same of a study, from each scan's `data_text`."""
    counts = Counter(data).most_common()
    if len(counts) == 1:
        return f"The analysis was of {counts[0][0]}."
    parts = [f"{n} {'was' if n == 1 else 'were'} of {text}" for text, n in counts]
    if len(parts) > _MOST_ACQUISITIONS:
        simulated = any(text.startswith("simulated") for text, _ in counts)
        return f"The scans{', which include simulated ones,' * simulated} differed in acquisition."
    return f"The scans differed in acquisition: {', '.join(parts[:-1])}, and {parts[-1]}."


def data_text(known: Acquisition) -> str:
    """A scan in a few words. A geometry that was only assumed is not claimed."""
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


def of_detection(known: Acquisition, made: Acquisition) -> list[str]:
    """How a scan with the `known` facts became the envelope with those that were `made`."""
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


def of_preparation(settings: Recorded, *, uses_cell: bool = True) -> list[str]:
    """Which samples were used, and where their resolution cell came from."""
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


def of_maps(settings: Recorded) -> list[str]:
    """A sentence for each model."""
    said = [of_map(each) for each in (settings, *settings.get(FURTHER, ()))]
    repeats = [at for at, text in enumerate(said) if _ADAPTIVE in text][1:]
    return [
        text.replace(_ADAPTIVE, "adaptively too") if at in repeats else text
        for at, text in enumerate(said)
    ]


def of_map(settings: Recorded) -> str:
    """How a map was made. Empty if the settings name no model."""
    model = settings.get("model")
    where, by = _where_and_by(settings)
    match model:
        case None:
            return ""
        case "nakagami":
            return _of_nakagami(settings)
        case "homodyned-k":
            return (
                "The homodyned-K alpha and kappa were mapped by the XU estimator "
                f"[@destrempes2013], {where}."
            )
        case "entropy":
            return f"Shannon entropy [@tsui2017] of {_histogram_text(settings)} was mapped {where}."
        case "gamma":
            return f"The Gamma law's shape and scale [@vegas2014chapter] were mapped {where}{by}."
        case "goodness of fit":
            return f"{_scores_text(settings['bins'])} {where}."
        case "change":
            return _of_change(settings)
    return f"The model {model} was mapped {where}{by}."


def of_comparison(others: Iterable[Recorded]) -> str:
    """The further methods by which m was mapped."""
    return f"For comparison, m was also mapped {'; and '.join(map(_nakagami_method, others))}."


def _where_and_by(settings: Recorded) -> tuple[str, str]:
    window = _window_text(settings.get("window"))
    where = f"in sliding windows of {window}" if window else _ADAPTIVE
    return where, f", by {_ESTIMATORS[settings['estimator']]}" if "estimator" in settings else ""


def _nakagami_method(settings: Recorded) -> str:
    window, (where, by) = _window_text(settings.get("window")), _where_and_by(settings)
    return {
        "adaptive": _ADAPTIVE,
        "window": where + by,
        "mkl": f"by multiscale kernel localisation [@alkadi2019], with estimates{by.lstrip(',')}",
        "gkf": f"by the gamma-kernel estimator [@larrue2011] {where}, with a bandwidth of "
        f"{settings.get('bandwidth')} of the root-mean-square amplitude",
    }.get(settings["method"], f"by compounding [@tsui2014] windows of {window}{by}")


def _of_nakagami(settings: Recorded) -> str:
    said = f"The Nakagami m and omega [@shankar2000] were mapped {_nakagami_method(settings)}."
    if settings.get("volume"):
        return f"{said} Neighbouring slices were pooled, for as much as their speckle was new."
    return said


def _window_text(window: str | None) -> str:
    """Recorded sizes, such as "4 cells, 8 cells", in a reader's words."""
    words = {"cells": "resolution cells", "pulses": "pulse lengths"}
    sides: dict[str, list[str]] = {}
    for size in window.split(", ") if window else ():
        side, _, unit = size.rpartition(" ")
        both = side if " x " in side else f"{side} x {side}"
        sides.setdefault(words.get(unit, unit), []).append(both)
    return ", ".join(f"{', '.join(each)} {unit}" for unit, each in sides.items())


def _histogram_text(settings: Recorded) -> str:
    if limits := settings.get("limits"):
        low, high = limits.split(",") if isinstance(limits, str) else limits
        return f"the envelope, in {settings['bins']} bins from {low} to {high},"
    return f"the RF histogram that the envelope implies, in {settings['bins']} bins,"


def _scores_text(bins: int) -> str:
    return (
        "The Rayleigh, Nakagami and Gamma laws were fitted by maximum likelihood, and scored by "
        "the Kolmogorov-Smirnov distance [@massey1951] and the Kullback-Leibler divergence "
        f"[@kullback1951] over {bins} bins,"
    )


def _of_change(settings: Recorded) -> str:
    frames = settings["baseline_frames"]
    special = {"slice by slice": ", slice by slice", "1 of 1": ""}
    baseline = special.get(frames, f", using {frames} baseline frames")
    return (
        f"The earlier scan was registered to the later by a shift within their plane{baseline}, "
        "and the change of gain was taken out. The ratio of the Nakagami m [@shankar2000] and the "
        "change in brightness were mapped, and the zone that differed beyond the speckle's own "
        "variation was outlined."
    )


def of_regions(columns: Container[str], *, volume: bool = False) -> list[str]:
    """How a table of regions with these columns was made."""
    said = [REGIONS]
    for name, words in (("alpha", "Homodyned-K parameters were"), ("entropy", "Entropy was")):
        if f"{name}_low" in columns:
            said.append(f"{words} estimated likewise, from each region's pooled samples.")
    return [*said, "Each region was pooled over its slices."] if volume else said


def of_ranking() -> str:
    """How the laws of a region were ranked."""
    return (
        "Once smooth changes of brightness were taken out and lone reflectors left out, single "
        "laws were fitted to the amplitudes, and mixtures by expectation maximisation "
        "[@dempster1977]. They were ranked by the Bayesian information criterion [@schwarz1978] "
        "for the number of independent samples."
    )


def of_window_scores(window: object, bins: int) -> str:
    """How the laws were compared in small windows."""
    where = f"in disjoint windows of {_window_text(str(window))}"
    return f"{_scores_text(bins)} {where} [@vegas2014chapter]."


def of_lesions(settings: Recorded, *, has_liver: bool = False) -> str:
    """How lesions were looked for, or how the user's own was outlined."""
    how = _NETWORKS + (", together with the speckle's statistics" if "model" in settings else "")
    if given := " and a ".join(name for name in ("seed", "box") if settings.get(name)):
        return (
            f"The user placed a region by a {given}, and its border was drawn by {how}. The "
            "networks did not judge whether it was a lesion."
        )
    within = " within a supplied search mask" if settings["search"] else ""
    if not settings.get("organ"):
        return f"Candidate lesions were searched for{within} by {how}."
    if has_liver:
        return f"The liver was outlined, and searched for candidate masses{within}, by {how}."
    return f"No liver was found by {_NETWORKS}, so no mass was looked for."


def of_despeckling(settings: Recorded) -> str:
    """How speckle was removed."""
    values = ", ".join(
        f"{name.replace('_', ' ')} {settings[name]:g}"
        for name in ("strength", "steps", "time_step")
        if name in settings
    )
    said = f"Speckle was reduced by {_FILTERS[settings['method']]}, with {values}."
    if settings.get("volume"):
        return f"{said} Each slice's result was then averaged with those of its neighbours."
    return said


def of_spectra(settings: Recorded) -> list[str]:
    """How attenuation and backscatter were measured, or what was without a phantom."""
    frequency = settings.get("frequency")
    at = f"{frequency / 1e6:.3g} MHz" if frequency else "the echo's centre frequency"
    if "reference_attenuation" not in settings:
        return [
            f"The mean frequency, and an H-scan about {at}, were mapped without a reference "
            "phantom, and so depend on the scanner."
        ]
    method = _ATTENUATION_METHODS[settings.get("attenuation_method", "joint")]
    if window := settings.get("attenuation_window"):
        method += f", in windows {window:g} mm deep"
    band = (
        " from {:.3g} to {:.3g} MHz".format(*settings["band_mhz"]) if "band_mhz" in settings else ""
    )
    said = [
        f"Power spectra{band} were divided by those of a reference phantom [@yao1990] with an "
        f"attenuation of {settings['reference_attenuation']:g} dB/cm/MHz.",
        f"Attenuation, and backscatter at {at}, were estimated by {method}; the spectral slope, "
        "intercept and mid-band fit [@lizzi1983] were derived from them.",
    ]
    if "reference_backscatter" in settings:
        said.append(
            f"The phantom's backscatter coefficient was {settings['reference_backscatter']:g} "
            f"1/(cm sr) there, with a frequency exponent of {settings['reference_exponent']:g}."
        )
    elif "reference_table" in settings:
        said.append("The phantom's backscatter coefficient was interpolated from its table.")
    else:
        said.append("Backscatter is relative to the phantom's.")
    if (above := settings.get("attenuation_above")) is not None:
        said.append(f"Tissue above the first echo was taken to attenuate by {above:g} dB/cm/MHz.")
    return said


def of_vessel(settings: Recorded) -> list[str]:
    """How an IVUS pullback was outlined, measured and classified."""
    lumen, wall = (_BORDER_SOURCES[settings[name]] for name in ("lumen", "wall"))
    said = [
        f"The lumen's border {lumen}, and the vessel's {'likewise' if wall == lumen else wall}.",
        "Areas and plaque burden follow the consensus definitions [@mintz2001], and the burden was "
        f"not measured where over {WIDEST_HIDDEN_ARC} degrees of an estimated wall were hidden.",
    ]
    if settings["gated"]:
        said.append("Only frames at end diastole, found from the images, count in the summary.")
    if "components" in settings:
        said.append(
            f"A {settings['model'].title().replace('Mixture', 'mixture')} of "
            f"{settings['components']} components [@vegas2014chapter] was fitted to each frame by "
            "expectation maximisation [@dempster1977], and its posterior probabilities were mapped."
        )
    elif "trained_on_simulation" in settings:
        source = "simulated" if settings["trained_on_simulation"] else "labelled"
        said.append(f"Plaque was classified by a model trained on {source} frames.")
    return said


def of_classifier(parameters: Recorded, scans: int) -> str:
    """How a plaque classifier was trained. `parameters` are its `get_params`."""
    mixtures = (
        f"a {parameters['family'].capitalize()} mixture of {parameters['n_components']} components "
        "for each tissue [@vegas2014chapter]"
    )
    how = (
        f"Bayes' rule, sample by sample, with {mixtures}"
        if parameters["method"] == "bayes"
        else "a small neural network on each sample's brightness, texture and surroundings"
    )
    return f"Plaque was classified by {how}, trained on {scans} labelled scans."
