"""Errors on simulated scans, whose truth is known."""

from collections import defaultdict
from functools import partial

import numpy as np
from scipy import ndimage
from skimage import restoration

import specklestat as sst
from benchmarks import baselines
from specklestat.simulate import TEXTURES, Tumour, artery, backscatter, liver, texture
from specklestat.simulate.speckle import modulated

SEEDS = range(1000, 1010)
_BORDERS = ("nearest", "wrap")  # as the simulator has them
_MEAN = np.sqrt(np.pi) / 2  # Rayleigh speckle's mean amplitude over its RMS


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


def coverage():
    """How often the adaptive map of those livers is within one and 1.96 standard errors."""
    scores = {"parenchyma": [], "tumours": []}
    for scan, truth in _livers():
        maps = sst.nakagami(scan)
        z = (abs(maps.m - truth.m) / maps.m_se).values
        for inside, each in enumerate(scores.values()):
            each.append(z[np.isfinite(z) & (truth.labels.values == inside)])
    for name, each in scores.items():
        z = np.concatenate(each)
        yield {"in": name, "68% interval": np.mean(z < 1), "95% interval": np.mean(z < 1.96)}


def _m(method, scan):
    return sst.nakagami(scan, method=method).m


def noise():
    """A region's m in noisy RF of sparse scatterers, against that of the same RF without noise."""
    for scatterers in (0.5, 1, 3, 10):
        found = defaultdict(list)
        for rng in map(np.random.default_rng, range(1000, 1020)):
            rf = modulated(backscatter(np.full((1000, 128), scatterers), 1, (10, 2), rng=rng), 0.15)
            clean = sst.region_statistics(sst.as_scan(rf, kind="rf")).m.item()
            found["clean"].append(clean)
            for snr in (20, 12, 6):
                noisy = rf + rf.std() * 10 ** (-snr / 20) * rng.normal(size=rf.shape)
                row = sst.region_statistics(sst.as_scan(noisy, kind="rf")).iloc[0]
                found[snr].append((row.m - clean, row.m_low < clean < row.m_high))
        row = {"scatterers per cell": scatterers, "m": np.mean(found.pop("clean"))}
        for snr, runs in found.items():
            row[f"bias at {snr} dB"], row[f"coverage at {snr} dB"] = np.mean(runs, axis=0)
        yield row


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
    """The error on 11 generated pictures, over that of the best peer, tuned on each picture."""
    cell, ratios = (2.4, 2.4), defaultdict(list)
    variation = partial(restoration.denoise_tv_chambolle, eps=1e-6, max_num_iter=200)
    peers = [partial(variation, weight=weight) for weight in (4, 6, 9, 12, 16, 22)]
    peers += [partial(restoration.denoise_nl_means, h=h) for h in (3, 4, 5, 6)]
    for name in TEXTURES:
        power = 100 ** texture(name, (360, 360), rng=SEEDS[0])
        frame = np.abs(backscatter(300, power, cell, rng=SEEDS[0]))
        truth = 10 * np.log10(ndimage.gaussian_filter(power, 0.3 * cell[0], mode=_BORDERS))
        unbiased = 20 * np.log10(frame) + 10 * np.euler_gamma / np.log(10)
        best = min(np.linalg.norm(peer(unbiased) - truth) for peer in peers)
        for method in ("nonlocal", "srad", "osrad", "posrad"):
            rms = sst.despeckle(frame, method=method) / (1 if method == "nonlocal" else _MEAN)
            ratios[method].append(np.linalg.norm(20 * np.log10(rms) - truth) / best)
    for method, each in ratios.items():
        yield {"method": method, "mean": np.mean(each), "best": min(each), "worst": max(each)}
