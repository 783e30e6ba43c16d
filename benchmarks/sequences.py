"""Volumes and change, on simulated scans."""

import numpy as np
import pandas as pd
from scipy import ndimage

import specklestat as sst
from specklestat.simulate import backscatter, nakagami_speckle

CELL = (7.0, 2.0)


def _ball(shape, rng):
    axes = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")
    return sum(((x - rng.uniform(0.4, 0.6)) / rng.uniform(0.15, 0.3)) ** 2 for x in axes) < 1


def _sweeps():
    for seed in range(100, 104):
        rng = np.random.default_rng(seed)
        inside = _ball((20, 480, 130), rng)
        m = np.where(inside, rng.uniform(0.5, 0.7), rng.uniform(0.9, 1.05))
        yield np.array([nakagami_speckle(each, 1, CELL, rng=rng) for each in m]), m, inside


def volumes():
    """Four sweeps of 20 independent slices through a lesion that differs only in m."""
    cases = list(_sweeps())
    for method in ("adaptive", "window", "mkl"):
        row = {"method": method}
        for name, volume in (("by slice", False), ("as a volume", True)):
            errors = [
                (np.abs(sst.nakagami(scan, method=method, volume=volume).m.values - m), inside)
                for scan, m, inside in cases
            ]
            row[name] = float(np.mean([np.nanmean(error) for error, _ in errors]))
            row[f"{name}, in the lesion"] = float(np.mean([np.nanmean(e[at]) for e, at in errors]))
        yield row


def _pair(seed, density, decibels, shape=(800, 220)):
    rng = np.random.default_rng(seed)
    anatomy = ndimage.gaussian_filter(rng.normal(size=shape), (28, 8))
    anatomy, zone = 3 * anatomy / anatomy.std(), _ball(shape, rng)
    moved = np.roll(anatomy, rng.integers([-50, -15], [50, 15]), (0, 1))
    later = moved + decibels * zone + rng.uniform(-6, 6)
    before = backscatter(np.full(shape, 12.0), 10 ** (anatomy / 10), CELL, rng=rng)
    after = backscatter(np.where(zone, density, 12), 10 ** (later / 10), CELL, rng=rng)
    return np.abs(before), np.abs(after), zone


def change():
    """Ten pairs of each kind, of point scatterers, with a slide and a change of gain."""
    for name, *kind in (("m and brightness", 1.5, 5), ("m", 1.5, 0), ("nothing", 12, 0)):
        scores, zones = [], 0
        for seed in range(100, 110):
            before, after, zone = _pair(seed, *kind)
            found = sst.compare(before, after).changed.values
            scores.append(float(2 * np.sum(found & zone) / (found.sum() + zone.sum())))
            zones += int(found.any())
        yield {
            "what changed": name,
            "pairs with a zone": zones,
            "mean Dice": float(np.mean(scores)),
            "worst Dice": min(scores),
        }


def ablation():
    """Five simulated ablations with breathing and a shadow, each against three baseline frames."""
    rows = []
    for seed in range(100, 105):
        scan, truth = sst.simulate.ablation(8, baseline=4, rng=seed)
        found = sst.compare(scan[:3], scan[3:], tumour=truth.tumour[0])
        for step in range(5):
            result, zone = found.isel(frame=step), truth.zone[3 + step].values
            marked = result.changed.values
            # The zone's area grows linearly, to semi-axes of 15 and 12 mm. The tumour's are 7 mm.
            grown = step / 4
            rows.append(
                {
                    "true area (mm2)": round(np.pi * 15 * 12 * grown),
                    "frames with a zone": marked.any(),
                    "Dice": 2 * np.sum(marked & zone) / (marked.sum() + zone.sum() or np.nan),
                    "area (mm2)": float(result.zone_area_mm2),
                    "contrast (dB)": float(result.zone_contrast_db),
                    "error of the margin (mm)": float(result.margin_mm) - 12 * grown**0.5 + 7,
                }
            )
    for area, group in pd.DataFrame(rows).groupby("true area (mm2)"):
        counts = {"true area (mm2)": area, "frames with a zone": group["frames with a zone"].sum()}
        worst = {"worst (mm)": group["error of the margin (mm)"].abs().max()}
        yield group.mean().to_dict() | counts | worst
