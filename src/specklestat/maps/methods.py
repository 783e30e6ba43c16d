"""The sentences of a methods paragraph that describe speckle maps and region statistics."""

from collections.abc import Container, Iterable

import xarray as xr

from specklestat.report.methods import Recorded
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import FURTHER, recorded_settings

REGIONS = (
    "In each region, the Nakagami m and omega [@shankar2000] were estimated by maximum likelihood "
    "once smooth changes of brightness were taken out, with 95% intervals that allow for the "
    "correlation of neighbouring samples."
)
_UNSCALED_PULSES = (
    "The scan's proportions were unknown, so a window in pulse lengths spanned as many resolution "
    "cells across the beam as along it, and was not a square."
)
_ESTIMATORS = {
    "corrected": "maximum likelihood, corrected for the number of independent samples",
    "ml": "maximum likelihood",
    "moments": "the method of moments",
}
_ADAPTIVE = (
    "adaptively: smooth changes of brightness were taken out, lone reflectors were left out, and "
    "samples were pooled as widely as edges allowed"
)


def of_map_result(result: xr.Dataset) -> list[str]:
    """Describe how the maps of a result were made."""
    settings = recorded_settings(result)
    windows = [each.get("window") or "" for each in (settings, *settings.get(FURTHER, ()))]
    if any("pulses" in window for window in windows) and not Geometry.of(result).proportioned:
        return [*of_maps(settings), _UNSCALED_PULSES]
    return of_maps(settings)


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


METHOD_NAMES = {
    "adaptive": "Adaptive",
    "window": "Fixed window",
    "mkl": "MKL",
    "wmc": "WMC",
    "wmc-large": "WMC, large windows",
    "gkf": "GKF",
}
