"""The sentences of a methods paragraph that describe speckle maps and region statistics."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr

from specklestat.core.settings import parse_names
from specklestat.report.methods import Recorded
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import FURTHER, read_recorded_settings

METHOD_NAMES = {
    "adaptive": "Adaptive",
    "window": "Fixed window",
    "mkl": "MKL",
    "wmc": "WMC",
    "wmc-large": "WMC, large windows",
    "gkf": "GKF",
}
_ESTIMATORS = {
    "corrected": "maximum likelihood, corrected for the number of independent samples",
    "ml": "maximum likelihood",
    "moments": "the method of moments",
}
_ADAPTIVE = (
    "adaptively: the intensity was divided by its local mean, isolated reflectors were left out, "
    "and samples were pooled as widely as edges allowed"
)
_REGIONS = (
    "In each region, the Nakagami m and omega [@shankar2000] were estimated by maximum likelihood, "
    "after the intensity was divided by its local mean and isolated reflectors were left out. "
    "Their 95% confidence intervals allow for the correlation of neighbouring samples."
)
_UNSCALED_PULSES = (
    "The scan's aspect ratio was unknown, so a window in pulse lengths spanned as many resolution "
    "cells across the beam as along it, and was not a square."
)
# A sentence for each entry of the column `corrections`.
_CORRECTIONS = {
    "clipping": "Samples clipped at the amplifier's limit were replaced by their expected value",
    "quantisation": "Samples that were too faint for the quantisation step were replaced by their "
    "expected value or left out",
    "noise": "The electronic noise was measured at each depth, and the regions' m and omega and "
    "any adaptive map of them were corrected for it, by interpolating between the corrections for "
    "Nakagami and K-distributed echo",
}
_POOLED_ESTIMATES = {
    "alpha": "The homodyned-K alpha and kappa of each region were estimated from the same samples "
    "by the XU estimator [@destrempes2013].",
    "entropy": "The Shannon entropy [@tsui2017] of each region was estimated likewise.",
}


def describe_map_result(result: xr.Dataset) -> list[str]:
    """Describe how the maps of a result were made."""
    settings = read_recorded_settings(result)
    windows = [each.get("window") or "" for each in (settings, *settings.get(FURTHER, ()))]
    if any("pulses" in window for window in windows) and not Geometry.of(result).proportioned:
        return [*describe_maps(settings), _UNSCALED_PULSES]
    return describe_maps(settings)


def describe_maps(settings: Recorded) -> list[str]:
    """Return one sentence for each model. The adaptive method is explained only once."""
    sentences = [_describe_map(each) for each in (settings, *settings.get(FURTHER, ()))]
    repeats = [index for index, text in enumerate(sentences) if _ADAPTIVE in text][1:]
    return [
        text.replace(_ADAPTIVE, "adaptively too") if index in repeats else text
        for index, text in enumerate(sentences)
    ]


def describe_comparison(others: Iterable[Recorded]) -> str:
    """Describe the further methods by which m was mapped."""
    methods = "; and ".join(map(_describe_nakagami_method, others))
    return f"For comparison, m was also mapped {methods}."


def describe_regions(table: pd.DataFrame, *, volume: bool = False) -> list[str]:
    """Describe how the estimates in a table of regions were made, if it has any."""
    table = table.dropna(subset="m")
    if table.empty:
        return []
    filled = table.dropna(axis="columns", how="all")
    sentences = [_REGIONS, *describe_corrections(table)]
    sentences += [text for name, text in _POOLED_ESTIMATES.items() if f"{name}_low" in filled]
    if "m_moments_3_pulses" in filled:
        sentences.append(
            "The conventional m was the region's mean of moment estimates in square windows of "
            "3 pulse lengths."
        )
    if volume:
        sentences.append("Each region was pooled over its slices, allowing for their correlation.")
    return sentences


def describe_ranking() -> str:
    """Describe how the distributions of a region were ranked."""
    return (
        "The intensity was divided by its local mean, and isolated reflectors were left out. The "
        "Rayleigh, Rice, K, Nakagami and Gamma distributions were fitted to the amplitudes by "
        "maximum likelihood, the homodyned-K distribution by the XU estimator [@destrempes2013], "
        "and mixtures by expectation maximisation [@dempster1977]. They were ranked by the "
        "Bayesian information criterion [@schwarz1978] for the number of independent samples."
    )


def describe_window_scores(window: object, bins: int) -> str:
    """Describe how the distributions were compared in small windows."""
    where = f"in disjoint windows of {_describe_window(str(window))}"
    return f"{_describe_scores(bins)} {where} [@vegas2014chapter]."


def describe_corrections(table: pd.DataFrame) -> list[str]:
    """Describe the corrections that the estimates in a table of regions or lesions include."""
    table = table.dropna(subset="m")
    if table.empty:
        return []
    applied = table.reindex(columns=["corrections"])["corrections"].fillna("").map(parse_names)
    sentences = []
    for name, text in _CORRECTIONS.items():
        count = sum(name in names for names in applied)
        if count == len(table):
            sentences.append(f"{text}.")
        elif count:
            sentences.append(f"{text} (in {count} of the {len(table)} measurements).")
    return sentences


def _describe_map(settings: Recorded) -> str:
    """Describe one model's map. The text is empty if the settings name no model."""
    model = settings.get("model")
    where, by = _describe_pooling(settings), _describe_estimator(settings)
    match model:
        case None:
            return ""
        case "nakagami":
            return _describe_nakagami(settings)
        case "homodyned-k":
            return (
                "The homodyned-K alpha and kappa were mapped by the XU estimator "
                f"[@destrempes2013], {where}."
            )
        case "entropy":
            histogram = _describe_histogram(settings)
            return f"Shannon entropy [@tsui2017] of {histogram} was mapped {where}."
        case "gamma":
            return (
                "The shape and scale of the Gamma distribution [@vegas2014chapter] were mapped "
                f"{where}{by}."
            )
        case "goodness of fit":
            return f"{_describe_scores(settings['bins'])} {where}."
    return f"The model {model} was mapped {where}{by}."


def _describe_nakagami(settings: Recorded) -> str:
    method = _describe_nakagami_method(settings)
    text = f"The Nakagami m and omega [@shankar2000] were mapped {method}."
    if settings.get("volume"):
        return f"{text} Neighbouring slices were pooled, allowing for their correlation."
    return text


def _describe_nakagami_method(settings: Recorded) -> str:
    where, by = _describe_pooling(settings), _describe_estimator(settings)
    compounding = (
        f"by compounding [@tsui2014] windows of {_describe_window(settings.get('window'))}"
    )
    return {
        "adaptive": _ADAPTIVE,
        "window": where + by,
        "mkl": f"by multiscale kernel localisation [@alkadi2019], with estimates{by.lstrip(',')}",
        "gkf": f"by the gamma-kernel estimator [@larrue2011] {where}, with a bandwidth of "
        f"{settings.get('bandwidth')} of the root-mean-square amplitude",
    }.get(settings["method"], compounding + by)


def _describe_pooling(settings: Recorded) -> str:
    window = _describe_window(settings.get("window"))
    return f"in sliding windows of {window}" if window else _ADAPTIVE


def _describe_estimator(settings: Recorded) -> str:
    return f", by {_ESTIMATORS[settings['estimator']]}" if "estimator" in settings else ""


def _describe_window(window: str | None) -> str:
    """Spell out recorded window sizes, such as "4 cells, 8 cells"."""
    words = {"cells": "resolution cells", "pulses": "pulse lengths"}
    sides: dict[str, list[str]] = {}
    for size in window.split(", ") if window else ():
        side, _, unit = size.rpartition(" ")
        both = side if " x " in side else f"{side} x {side}"
        sides.setdefault(words.get(unit, unit), []).append(both)
    return ", ".join(f"{', '.join(each)} {unit}" for unit, each in sides.items())


def _describe_histogram(settings: Recorded) -> str:
    if limits := settings.get("limits"):
        low, high = limits.split(",") if isinstance(limits, str) else limits
        return f"the envelope, in {settings['bins']} bins from {low} to {high},"
    return f"the RF histogram that the envelope implies, in {settings['bins']} bins,"


def _describe_scores(bins: int) -> str:
    return (
        "The Rayleigh, Nakagami and Gamma distributions were fitted by maximum likelihood, and "
        "scored by the Kolmogorov-Smirnov distance [@massey1951] and the Kullback-Leibler "
        f"divergence [@kullback1951] over {bins} bins,"
    )
