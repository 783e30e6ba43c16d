"""Attenuation and backscatter on scenes with known answers."""

import numpy as np
from scipy import ndimage, signal

import specklestat as sst
from specklestat.simulate.propagation import Beam, pulse_echo
from specklestat.spectra.settings import METHODS

SCENES = (
    *("uniform", "wall", "absorbing lesion", "bright lesion", "lesion of both"),
    *("gradual attenuation", "gradual backscatter", "layers of other exponents", "mottled"),
    *("vessels and reflectors", "white noise", "filtered noise"),
    *("power law", "power law under a wall"),
)
_NOISE_DB = {"white noise": -50, "filtered noise": -45}
_SEEDS = range(30, 34)  # the fit's constants were chosen on other seeds


def _tissue(name, z, x, rng):
    """Return attenuation, its exponent, backscatter in dB, its exponent, and the anatomy in dB."""
    limits = (0.35, 0.6), (-8, 8), (-1.5, 1)
    alpha, level, exponent = (np.full(z.shape, rng.uniform(*each)) for each in limits)
    middle, radii = rng.uniform(0.4, 0.6, 2), rng.uniform(0.17, 0.28, 2)
    spot = np.hypot((z - middle[0]) / radii[0], (x - middle[1]) / radii[1]) < 1
    wall = z < rng.uniform(0.15, 0.3) + 0.03 * np.sin(6 * x + rng.uniform(0, 7))
    hill = rng.choice([z, np.exp(-((z - 0.5) ** 2 + (x - 0.5) ** 2) / 0.08)])
    sign, anatomy = rng.choice([-1, 1]), np.zeros(z.shape)
    if name in ("absorbing lesion", "lesion of both"):
        alpha[spot] += rng.uniform(0.35, 0.6)
    elif name == "gradual attenuation":
        alpha += 0.4 * hill
    else:
        alpha += rng.uniform(0, 0.35)
    if name in ("wall", "layers of other exponents", "power law under a wall"):
        alpha[wall], level[wall] = rng.uniform(1, 1.4), level[wall] + 6 * sign
    if name in ("bright lesion", "lesion of both", "layers of other exponents"):
        level[spot & ~wall] += rng.choice([-1, 1]) * rng.uniform(4, 9)
    if name == "layers of other exponents":
        exponent += 1.0 * (spot & ~wall) + rng.choice([-1, 1]) * wall
    if name == "gradual backscatter":
        level += 6 * sign * hill
    if name == "mottled":
        field = ndimage.gaussian_filter(rng.standard_normal((64, 64)), 1.5)
        level += ndimage.zoom(1.5 * field / field.std(), np.divide(z.shape, 64), order=1)
    if name == "vessels and reflectors":
        for (down, across), radius in zip(
            rng.uniform(0.1, 0.9, (5, 2)), rng.uniform(0.015, 0.05, 5), strict=True
        ):
            distance = np.hypot(z - down, (x - across) / 2)
            anatomy[distance < radius + 0.005], anatomy[distance < radius] = 8, -30
        anatomy[tuple(rng.integers(size, size=15) for size in z.shape)] = 38
    power = rng.uniform(1.1, 1.4) if name.startswith("power law") else 1.0
    power = np.where(wall & (name == "power law under a wall"), 1.0, power)
    return alpha, power, level, exponent, anatomy


def _scene(name, seed):
    """Return a scan, four frames of a phantom, and the truth, under a random pulse and focus."""
    rng = np.random.default_rng([seed, SCENES.index(name)])
    mhz, per_period = rng.uniform(2.5, 8), rng.uniform(4, 6)
    shape = round(per_period * rng.uniform(330, 450)), rng.choice([128, 192, 256])
    fs, depth = 1e6 * mhz * per_period, 0.77 * shape[0] / (mhz * per_period)
    beam = Beam(
        fs=fs,
        frequency=1e6 * mhz,
        bandwidth=rng.uniform(0.5, 0.8),
        focus=depth * rng.uniform(0.3, 0.7),
        focal_zone=depth * rng.uniform(0.2, 0.4),
        width=rng.uniform(1.3, 2.2) * shape[1] / 192,
    )
    z, x = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")
    receiver = signal.butter(4, [0.5, 1.5], "band", fs=per_period, output="sos")

    def record(alpha, power, level, exponent):
        noise = 10 ** (_NOISE_DB.get(name, -80) / 20) * rng.standard_normal(shape)
        noise = signal.sosfilt(receiver, noise, axis=0) if name == "filtered noise" else noise
        scatterers = rng.standard_normal(shape) * 10 ** (level / 20)
        rf = pulse_echo(scatterers, alpha, exponent, beam, power)
        return (rf + noise) * 10 ** (0.09 * mhz * depth * z / 20)

    alpha, power, level, exponent, anatomy = _tissue(name, z, x, rng)
    linear, convex = (
        {"pitch": 0.8 * depth / shape[1]},
        {"probe_radius": depth / 2, "sector_angle": 60},
    )
    facts = {"kind": "rf", "fs": fs} | (convex if seed % 2 else linear)
    phantom = [record(0 * z + 0.5, 1.0, 0, 0 * z) for _ in range(4)]
    scans = (
        sst.as_scan(rf, **facts)
        for rf in (record(alpha, power, level + anatomy, exponent), phantom)
    )
    scored = (abs(z - 0.5) < 0.4) & (anatomy == 0)
    return *scans, 1e6 * mhz, np.where(scored, alpha, np.nan), np.where(scored, level, np.nan)


def _scores(scan, phantom, frequency, alpha, level):
    known = {"reference_attenuation": 0.5, "frequency": frequency}
    phantom, row = sst.ReferencePhantom.of(phantom), {}
    found = {
        each: sst.spectral(scan, phantom, attenuation_method=each, **known) for each in METHODS
    }
    for method, maps in found.items():
        row[method] = float(abs(maps.attenuation - alpha).mean())
    maps = found["joint"]
    deviations = abs(maps.attenuation - alpha) / maps.attenuation_se
    stated = sst.spectral(scan, phantom, attenuation_exponent=1, **known)
    row["joint, exponent 1"] = float(abs(stated.attenuation - alpha).mean())
    row["backscatter (dB)"] = float(abs(maps.backscatter - level).mean())
    row["within 1.96 SE"] = float((deviations < 1.96).sum() / deviations.count())
    boxes = np.pad(np.arange(1, 7).reshape(3, 2).repeat(3, 0).repeat(4, 1), 1)
    boxes = ndimage.zoom(boxes, np.divide(alpha.shape, boxes.shape), order=0)
    table = sst.spectral_statistics(scan, phantom, boxes, **known).set_index("region")
    for name, truth in (("attenuation", alpha), ("backscatter", level)):
        measured = np.where(np.isfinite(maps[name]), truth, np.nan)
        rows = table.dropna(subset=name)
        means = [np.nanmean(measured[boxes == region]) for region in rows.index]
        row[f"{name} covered"] = np.mean(
            (rows[f"{name}_low"] < means) & (rows[f"{name}_high"] > means)
        )
    return row


def scenes():
    """Give each method's mean absolute error in attenuation, and the joint fit's other scores."""
    for name in SCENES:
        rows = [_scores(*_scene(name, seed)) for seed in _SEEDS]
        yield {"scene": name} | {key: np.mean([row[key] for row in rows]) for key in rows[0]}


def livers(count=20):
    """Measure the usual box in livers of random fat under a layered wall."""
    rng, errors, covered = np.random.default_rng(0), [], []
    phantom = sst.ReferencePhantom.of(sst.simulate.reference_phantom(rng=rng))
    for _ in range(count):
        alpha, power, level, exponent = rng.uniform((0.45, 1.1, -3, 1), (1.1, 1.35, 10, 2))
        scan, truth = sst.simulate.fatty_liver(
            alpha, 1e-3 * 10 ** (level / 10), exponent, attenuation_exponent=power, rng=rng
        )
        known = {"reference_attenuation": 0.5, "frequency": 3e6}
        row = sst.spectral_statistics(scan, phantom, truth["labels"], **known).iloc[0]
        wanted = {"attenuation": alpha, "attenuation_exponent": power, "backscatter": level}
        errors.append([row[name] - value for name, value in wanted.items()])
        covered.append([row[f"{n}_low"] < value < row[f"{n}_high"] for n, value in wanted.items()])
    for name, error, hits in zip(wanted, np.transpose(errors), np.transpose(covered), strict=True):
        yield {
            "measure": name,
            "bias": error.mean(),
            "deviation": error.std(),
            "covered": hits.mean(),
        }


def independent():
    """Score scans from PyMUST's simulator and beamformer. This needs PyMUST, and takes minutes."""
    import pymust

    probe = pymust.getparam("L11-5v")
    probe.Nelements, probe.fs, probe.c = 64, 4 * probe.fc, 1540
    rng, delays = np.random.default_rng(0), np.zeros((1, 64))
    x, z = np.meshgrid(np.linspace(-7e-3, 7e-3, 96), np.arange(1200) * probe.c / 2 / probe.fs)

    def in_lesion(x, z):
        return np.hypot(x, z - 17e-3) < 4e-3

    def scanned(attenuation, decibels, lesion):
        at = rng.uniform((-8e-3, 0.5e-3), (8e-3, 32e-3), (14_000, 2)).T
        strengths = rng.standard_normal(at.shape[1]) * 10 ** (
            (decibels + lesion * in_lesion(*at)) / 20
        )
        probe.attenuation = attenuation
        channels = pymust.simus(*at, strengths, delays, probe.copy())[0]
        probe.fnumber = 1.5
        matrix = pymust.dasmtx(channels, x, z, delays, probe.copy(), "lanczos3")
        return (matrix @ channels.ravel("F")).reshape(x.shape, order="F")

    facts = {"kind": "rf", "fs": probe.fs, "pitch": 14 / 95}
    phantom = sst.as_scan([scanned(0.5, 0, 0) for _ in range(2)], **facts)
    inner = (z > 4e-3) & (z < 28e-3)
    for attenuation, decibels, lesion in ((0.9, 6, 0), (0.3, -4, 8)):
        scan = sst.as_scan(scanned(attenuation, decibels, lesion), **facts)
        maps = sst.spectral(scan, phantom, reference_attenuation=0.5, frequency=probe.fc)
        errors = abs(maps.attenuation - attenuation).where(inner)
        yield {
            "attenuation": attenuation,
            "lesion (dB)": lesion,
            "error": float(errors.mean()),
            "within 1.96 SE": float((errors < 1.96 * maps.attenuation_se).sum() / errors.count()),
            "backscatter error (dB)": float(
                abs(maps.backscatter - decibels - lesion * in_lesion(x, z)).where(inner).mean()
            ),
        }
