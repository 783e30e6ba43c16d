"""The MKL paper's figures, and an analogue of its table 1."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from specklestat.core.arrays import Array
from specklestat.maps.methods import METHOD_NAMES
from specklestat.maps.nakagami import M_SCALE, nakagami
from specklestat.papers.claims import (
    Claim,
    Experiment,
    PairedDifference,
    compare_pairs,
    decide_verdict,
)
from specklestat.report import maps
from specklestat.report.maps import draw_excluded_samples
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry
from specklestat.signal.detection import envelope
from specklestat.simulate.abdomen import liver
from specklestat.simulate.textures import TEXTURES, from_texture, texture

_PUBLISHED = {"gkf": 0.403, "wmc": 0.204, "mkl": 0.069}
_PUBLISHED_WINS, _PHANTOMS = 10, 11
_ABOUT_A_THIRD = 0.4  # The largest ratio that counts as about a third.
_WINDOWS = (6, 8, 12, 16, 24, 32)  # In resolution cells.
_METHODS = [*_PUBLISHED, "best window", "adaptive"]
_SCATTERERS = [
    ("dense", "random"),
    ("sparse", "random"),
    ("sparse", "periodic"),
    ("dense", "periodic"),
]
_TRUE, _TEXTURE_M = "true m", "m of the texture"


def run_methods_study(shape: tuple[int, int], rng: np.random.Generator) -> Experiment:
    """Score every method on 11 texture phantoms of this shape."""
    rows, samples = [], {}
    for number, name in enumerate(TEXTURES):
        density, arrangement = _SCATTERERS[number % len(_SCATTERERS)]
        pattern = texture(name, shape, rng=rng)
        scan, truth = from_texture(pattern, density=density, arrangement=arrangement, rng=rng)
        amplitude = envelope(scan).values
        samples[f"{name}: {density}, {arrangement}"] = amplitude
        # The paper's reference is the m of the texture image, estimated as if it were an envelope.
        grey = np.rint(1 + 254 * pattern) * rng.uniform(0.999, 1.001, shape)
        texture_m = nakagami(grey, window=(65, 21), estimator="ml")["m"].clip(max=2).values
        truths = {_TRUE: truth["m"].values, _TEXTURE_M: texture_m}
        for against, errors in _measure_errors(amplitude, truths).items():
            rows.append({"texture": name, "against": against, **errors})
    table = pd.DataFrame(rows)
    means = table.groupby("against", sort=False)[_METHODS].mean()
    figures = [
        (_draw_phantom(samples), "Figure 1: four of the phantoms."),
        *_draw_liver_figures(rng),
    ]
    method = (
        f"Maps of m were scored on {len(TEXTURES)} generated textures of {shape[0]} x {shape[1]} "
        "samples, since the paper's simulator and images are not available. GKF and WMC (7 to "
        "10 pulse lengths) used moments and MKL plain maximum likelihood, as published. The best "
        "window was chosen for each phantom, knowing the truth."
    )
    tables = {"mean_errors": means.reset_index(), "errors": table}
    return Experiment(
        "Nakagami methods (MKL paper)", method, _test_claims(table, means), tables, figures
    )


def _map_by_published_methods(amplitude: Array | xr.DataArray) -> dict[str, xr.Dataset]:
    return {
        "gkf": nakagami(amplitude, method="gkf"),
        "wmc": nakagami(amplitude, method="wmc-large", estimator="moments"),
        "mkl": nakagami(amplitude, method="mkl", estimator="ml"),
    }


def _measure_errors(amplitude: Array, truths: dict[str, Array]) -> dict[str, dict[str, float]]:
    results = _map_by_published_methods(amplitude) | {
        "adaptive": nakagami(amplitude, exclude=False)
    }
    windows = [nakagami(amplitude, window=f"{side} cells") for side in _WINDOWS]

    def error(result: xr.Dataset, truth: Array) -> float:
        return float(np.nanmean(np.abs(result["m"].values - truth)))

    return {
        against: {name: error(result, truth) for name, result in results.items()}
        | {"best window": min(error(result, truth) for result in windows)}
        for against, truth in truths.items()
    }


def _test_claims(table: pd.DataFrame, means: pd.DataFrame) -> list[Claim]:
    published = ", ".join(f"{name.upper()} {error}" for name, error in _PUBLISHED.items())
    notes = {
        _TRUE: "WMC's windows span the changes of brightness in these textures, which lowers m.",
        _TEXTURE_M: "The m of a texture image is not the m of its speckle: where the "
        "image is uniform it has no bound (we cap it at 2). Every method is far from it, so this "
        "ranking means little.",
    }
    claims = [
        Claim(
            f"MKL has the least error, then WMC, then GKF, against the {against}",
            published,
            *compare_pairs(rows, ("mkl", "wmc"), ("wmc", "gkf")),
            notes[str(against)],
        )
        for against, rows in table.groupby("against", sort=False)
    ]
    true, mean = table[table["against"] == _TRUE], means.loc[_TRUE]
    wins = int((true["mkl"] < true[["gkf", "wmc"]].min(axis=1)).sum())
    is_too_few = stats.binomtest(wins, len(true)).proportion_ci().high < _PUBLISHED_WINS / _PHANTOMS
    over_limit = PairedDifference.of(true["mkl"], _ABOUT_A_THIRD * true["wmc"])
    return [
        *claims,
        Claim(
            "MKL wins on nearly every phantom",
            f"{_PUBLISHED_WINS} of {_PHANTOMS}",
            f"{wins} of {len(true)}",
            decide_verdict(holds=wins >= _PUBLISHED_WINS, refuted=is_too_few),
        ),
        Claim(
            "MKL has about a third of WMC's error",
            "0.34",
            f"{mean['mkl'] / mean['wmc']:.2f}; MKL minus {_ABOUT_A_THIRD} WMC {over_limit}",
            over_limit.is_negative,
            "The margin depends on the textures and the pulse, which the paper does not give.",
        ),
        Claim(
            "A varying kernel beats any fixed window",
            "section 4, without figures",
            *compare_pairs(true, ("mkl", "best window")),
            "The paper compares with no tuned window. Ours is also corrected for its sample count.",
        ),
    ]


def _draw_phantom(samples: dict[str, Array]) -> Figure:
    shown = list(samples.items())[:4]
    panels = Panels(Geometry(shown[0][1].shape), len(shown))
    for title, amplitude in shown:
        panels.bmode(title, amplitude)
    return panels.figure


def _draw_liver_figures(rng: np.random.Generator) -> list[tuple[Figure, str]]:
    amplitude = envelope(liver(rng=rng)[0])
    results = _map_by_published_methods(amplitude)
    kernels = maps.draw_other_maps(results["mkl"].drop_vars("omega"), Geometry.of(amplitude))
    assert kernels is not None
    return [
        (
            draw_methods(amplitude, results),
            "Figure 2, on a simulated liver: the paper's scan is not public.",
        ),
        (kernels, "Figure 3: the kernel that MKL chose."),
    ]


METHODS_SCALE = M_SCALE.wider or M_SCALE  # It is wide enough for the noisiest method.


def draw_methods(amplitude: xr.DataArray, results: dict[str, xr.Dataset]) -> Figure:
    """Draw the B-mode beside each method's map, with the outlines of any result that has labels."""
    panels = Panels(Geometry.of(amplitude), 1 + len(results))
    panels.bmode("B-mode (simulated)", amplitude.values)
    key: dict[str, str] = {}
    for name, result in results.items():
        axes = panels.map(METHOD_NAMES[name], result["m"].values, METHODS_SCALE)
        key |= draw_excluded_samples(panels, axes, result)
        if "labels" in result:
            panels.outline(axes, result["labels"].values > 0)
    panels.footer(key)
    return panels.figure
