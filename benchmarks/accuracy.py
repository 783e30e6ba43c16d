"""Errors on simulated scans, whose truth is known."""

from functools import partial

import numpy as np
from skimage import restoration

import specklestat as sst
from benchmarks import baselines
from specklestat.simulate import Tumour, artery, liver, nakagami_speckle, texture

SEEDS = range(1000, 1010)


def _livers(lesions=True):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        place = rng.uniform([5, 50, 10], [18, 66, 17])
        look = rng.choice([(1.0, -1.5), (1.5, 0.0), (12.0, 5.0), (2.0, -5.0), (0.7, 3.0)])
        scan, truth = liver([Tumour(*place, *look)] * lesions, rng=rng)
        yield sst.envelope(scan), truth


def _errors(cases, estimate):
    """The mean absolute error overall and in tumours, where there is a truth and a map."""
    errors = [(abs(estimate(scan) - truth.m), truth.labels > 0) for scan, truth in cases]
    return np.mean([(error.mean(), error.where(inside).mean()) for error, inside in errors], 0)


def maps():
    """Ten livers. The fixed window is the best of five, chosen with the truth for each column."""
    cases = list(_livers())

    def fixed(cells, scan):
        return baselines.nakagami_map(np.nan_to_num(scan.values) + 1e-3, (7 * cells, 2 * cells))

    found = {
        "best fixed window": np.min(
            [_errors(cases, partial(fixed, cells)) for cells in (6, 9, 13, 18, 25)], axis=0
        )
    }
    for method in ("gkf", "window", "wmc", "wmc-large", "mkl", "adaptive"):
        found[method] = _errors(cases, partial(_m, method))
    for name, (overall, inside) in found.items():
        yield {"method": name, "mean error of m": overall, "in tumours": inside}


def _m(method, scan):
    return sst.nakagami(scan, method=method, exclude=True).m


def lesions():
    """Ten livers with a tumour and ten without, all with vessels, a wall and a shadow."""
    for name, cases in (("with a tumour", _livers()), ("without", _livers(False))):
        rows = [sst.compare_lesions(sst.locate(s).labels, t.labels).iloc[0] for s, t in cases]
        dice = [row.dice for row in rows if row.lesions]
        yield {
            "ten livers": name,
            "mean Dice": float(np.mean(dice)) if dice else "",
            "worst Dice": min(dice, default=""),
            "false positives": int(sum(row.false_positives for row in rows)),
        }


def plaque():
    """Twenty arteries in five folds."""
    scans, truths = zip(*(artery(rng=seed) for seed in range(1000, 1020)), strict=True)
    for method in ("bayes", "context"):
        labels = [truth.labels for truth in truths]
        found = sst.PlaqueClassifier(method).cross_validate(scans, labels, range(len(scans)))
        recall = found.recall["per_pixel"].to_dict()
        yield {"method": method, "balanced accuracy": found.balanced_accuracy, **recall}


def filters():
    """The root-mean-square error in dB on three pictures. The peers are tuned with the truth."""
    truths = [20 * texture(name, (400, 400), rng=0) for name in sst.simulate.TEXTURES[:3]]
    frames = [nakagami_speckle(1, 10 ** (truth / 10), (2.5, 2.5), rng=1) for truth in truths]

    def error(estimate):
        pairs = zip(frames, truths, strict=True)
        return float(np.mean([np.std(estimate(frame) - truth) for frame, truth in pairs]))

    def peer(call, **options):
        return error(lambda frame: call(20 * np.log10(frame), **options))

    variation = partial(restoration.denoise_tv_chambolle, eps=1e-6, max_num_iter=300)
    found = {
        "scikit-image total variation": min(peer(variation, weight=w) for w in (6, 9, 12, 16, 22)),
        "scikit-image non-local means": min(
            peer(restoration.denoise_nl_means, h=h) for h in (4, 5, 6, 8)
        ),
    }
    for method in ("nonlocal", "srad", "osrad", "posrad"):
        found[method] = error(lambda x, m=method: 20 * np.log10(sst.despeckle(x, method=m).values))
    for name, value in found.items():
        yield {"filter": name, "error (dB, offset aside)": value}
