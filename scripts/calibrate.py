"""Calibrate the adaptive map on simulated scans whose m is known.

    python scripts/calibrate.py errors        fits ERROR_WEIGHTS, so that m_se covers
    python scripts/calibrate.py [NAME ...]    scales each other constant down and up in turn

A well-set constant gains no lower error either way, without taking the coverage further from 68%
and 95%.
"""

import sys
from unittest import mock

import numpy as np
from scipy import optimize

import specklestat as sst
from specklestat.maps import adaptive, detrending
from specklestat.simulate import Tumour, liver, nakagami_speckle, texture

SEEDS = range(2000, 2030)  # none that the tests or the benchmarks use
FACTORS = (0.7, 1.4)
COVERAGE = {1: 0.683, 1.96: 0.95}
# Scatterers in a cell and dB; and for speckle that is exactly Nakagami, m and dB.
TUMOURS = ((1, -1.5), (1.5, 0), (12, 5), (2, -5), (0.7, 3))
PATCHES = ((0.5, 0), (0.6, -5), (1.5, 3), (0.95, 8), (0.55, 4))


def scenes():
    """By kind of speckle: each scan, its true m, and where its lesions are."""
    found = {"scatterers": [], "nakagami": [], "discs": []}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        place = rng.uniform([5, 50, 8], [18, 66, 17])
        scan, truth = liver([Tumour(*place, *TUMOURS[seed % 5])], rng=rng)
        found["scatterers"].append(
            (sst.envelope(scan), truth["m"].values, truth["labels"].values > 0)
        )
        picture, (m, decibels) = texture("clouds", rng=rng), PATCHES[seed % 5]
        inside = picture > np.quantile(picture, 0.85)
        truth = np.where(inside, m, 0.95)
        speckle = nakagami_speckle(truth, 10 ** (decibels * inside / 10), (7, 2), rng=rng)
        found["nakagami"].append((speckle, truth, inside))
        z, x = np.mgrid[:900, :240]
        distance = np.hypot((z - rng.uniform(300, 600)) / 3.5, x - rng.uniform(80, 160))
        inside = distance < rng.uniform(25, 55)
        truth = np.where(inside, m, rng.uniform(0.85, 1.05))
        speckle = nakagami_speckle(
            truth, 10 ** ((decibels * inside - z / 90) / 10), (7, 2), rng=rng
        )
        found["discs"].append((speckle, truth, inside))
    return found


def scores(cases):
    """The mean error of m; and for lesions and the rest, the shares within each `COVERAGE`."""
    errors, covered = [], []
    for scan, truth, inside in cases:
        maps = sst.nakagami(scan)
        errors.append(np.nanmean(error := abs(maps["m"].values - truth)))
        z = error / maps["m_se"].values
        covered.append(
            [[np.mean(z[part & (z == z)] < k) for k in COVERAGE] for part in (inside, ~inside)]
        )
    return np.mean(errors), np.mean(covered, axis=0)


def described(kinds):
    text = "{}: error {:.4f}, lesions {:.0%} and {:.0%}, elsewhere {:.0%} and {:.0%}"
    found = {name: scores(cases) for name, cases in kinds.items()}
    return "; ".join(text.format(name, error, *c.ravel()) for name, (error, c) in found.items())


def fit_errors(kinds):
    """Each share is held to its target in units of a binomial's deviation, so 95% counts more."""
    names, start = list(adaptive.ERROR_WEIGHTS), np.log(list(adaptive.ERROR_WEIGHTS.values()))
    target = np.array(list(COVERAGE.values()))

    def misses(logs):
        adaptive.ERROR_WEIGHTS.update(zip(names, np.exp(logs).tolist(), strict=True))
        off = [
            (scores(cases)[1] - target) / np.sqrt(target * (1 - target)) for cases in kinds.values()
        ]
        return np.r_[np.ravel(off), 0.02 * (logs - start)]

    fit = optimize.least_squares(
        lambda step: misses(start + step - 1), np.ones(len(names)), diff_step=0.1, max_nfev=6
    )
    misses(start + fit.x - 1)
    print({name: float(f"{weight:.2g}") for name, weight in adaptive.ERROR_WEIGHTS.items()})
    print("fitted:", described(kinds))


def scaled(value, factor):
    if isinstance(value, dict):
        return {key: scaled(each, factor) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(scaled(each, factor) for each in value)
    return round(value * factor) if isinstance(value, int) else value * factor


def vary(kinds, names):
    for module in (adaptive, detrending):
        for name, value in list(vars(module).items()):
            tuned = (
                name.startswith("_")
                and name.isupper()
                and name not in ("_WIDEST_LEVEL", "_TREND_LAG")
            )
            for factor in FACTORS if tuned and name in (names or [name]) else ():
                with mock.patch.object(module, name, scaled(value, factor)):
                    print(f"{name} x {factor}:", described(kinds))


if __name__ == "__main__":
    kinds = scenes()
    print("as they are:", described(kinds))
    if sys.argv[1:] == ["errors"]:
        fit_errors(kinds)
    else:
        vary(kinds, sys.argv[1:])
