"""Every feature through Python, on three sizes of frame."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from skimage.filters import rank
from skimage.restoration import denoise_nl_means

import specklestat as sst
from benchmarks import baselines
from benchmarks.measuring import SIZES, envelope, race, rf

WINDOW = 33, 9
MAPS = {
    "window, ML": partial(sst.nakagami, window=WINDOW, estimator="ml"),
    "window, corrected": partial(sst.nakagami, window=WINDOW),
    **{name: partial(sst.nakagami, method=name) for name in ("gkf", "wmc", "mkl", "adaptive")},
    "homodyned-K, adaptive": sst.homodyned_k,
    "homodyned-K, window": partial(sst.homodyned_k, window=WINDOW),
    "entropy, adaptive": sst.entropy_map,
    "Gamma": sst.gamma_map,
    "region statistics": sst.region_statistics,
    "rank models": sst.rank_models,
    "locate": sst.locate,
}
_WMC_WINDOWS = 7
_SLICES = 8
_SCALE = {"kind": "rf", "fs": 20e6, "pitch": 0.2}
_LOOPED_WINDOWS, _FITTED_SAMPLES, _FILTERED_ROWS = 40, 30_000, 256  # what slow baselines are given


class _Contest(NamedTuple):
    feature: str
    baseline: str
    ours: Callable
    theirs: Callable
    share: float = 1.0  # of the work, which the baseline's call does


def _against_maps(shape):
    """What no peer has, or every peer has as a window map."""
    frame, window = envelope(shape), partial(baselines.nakagami_map, envelope(shape))

    def contest(name, call, maps=1):
        return _Contest(name, f"{maps} window map{'s' * (maps > 1)}", call, window, 1 / maps)

    for name, call in MAPS.items():
        yield contest(name, partial(call, frame), _WMC_WINDOWS if name == "wmc" else 1)
    raw, phantom = (sst.as_scan(rf(shape, seed), **_SCALE) for seed in (0, 1))
    yield contest("adaptive, from RF", partial(sst.nakagami, raw))
    if shape != SIZES["small"]:  # that is too short for a slope with depth
        yield contest("spectral", partial(sst.spectral, raw, phantom, reference_attenuation=0.5), 2)
    yield contest("compare", partial(sst.compare, frame, envelope(shape, 1)), 2)
    sweep = np.array([envelope(shape, seed) for seed in range(_SLICES)])
    yield contest("adaptive, as a volume", partial(sst.nakagami, sweep, volume=True), _SLICES)


def _against_peers(shape):
    frame, raw = envelope(shape), sst.as_scan(rf(shape), kind="rf")
    levels = np.minimum(30 * frame / frame.max(), 29).astype(np.uint8)
    ours = partial(sst.entropy_map, frame, window=WINDOW)
    theirs = partial(rank.entropy, levels, np.ones(WINDOW))
    yield _Contest("entropy, window", "scikit-image rank filter", ours, theirs)

    theirs = partial(baselines.hilbert_envelope, raw.values)
    yield _Contest("envelope", "scipy.signal.hilbert", partial(sst.envelope, raw), theirs)

    decibels = 20 * np.log10(frame)
    theirs = partial(denoise_nl_means, decibels[:_FILTERED_ROWS], 7, 11, 6)
    picture = np.clip(4 * (decibels - decibels.max()) + 255, 0, 255).astype(np.uint8)
    for name, given in (("despeckle", frame), ("despeckle B-mode", picture)):
        ours, share = partial(sst.despeckle, given), _FILTERED_ROWS / len(frame)
        yield _Contest(name, "scikit-image non-local means", ours, theirs, share)

    x = frame.ravel().astype(float)
    ours = partial(sst.GammaMixture().fit, x)
    theirs = partial(baselines.gamma_mixture, x[:_FITTED_SAMPLES])
    yield _Contest("Gamma mixture", "100 steps of NumPy EM", ours, theirs, _FITTED_SAMPLES / x.size)

    windows = [frame[n : n + 11, 50:61].ravel() for n in range(_LOOPED_WINDOWS)]
    ours, theirs = partial(sst.goodness_of_fit_maps, frame), partial(baselines.fit_scores, windows)
    yield _Contest("KS and KL maps", "a scipy.stats loop", ours, theirs, len(windows) / frame.size)


def speed():
    """Milliseconds, and how many times faster than the baseline."""
    rows = {}
    for size, shape in SIZES.items():
        for each in chain(_against_maps(shape), _against_peers(shape)):
            own, other = race(each.ours, each.theirs, budget=0.5)
            blank = {"feature": each.feature, "baseline": each.baseline} | dict.fromkeys(SIZES, "")
            rows.setdefault(each.feature, blank)[size] = _cell(own, other / each.share)
    yield from rows.values()
    yield from _pullbacks()


def _cell(own, other):
    shown = [f"{float(f'{value:.3g}'):,g}" for value in (1e3 * own, other / own)]
    return "{} ms, {}x".format(*shown)


def _pullbacks():
    scans, truths = zip(*(sst.simulate.artery(rng=seed) for seed in range(4)), strict=True)
    model = sst.PlaqueClassifier().fit(scans, [truth.labels for truth in truths])
    pullback = sst.simulate.artery(40, rng=9)[0]
    row = {"feature": "IVUS classes: 1, 4 and 40 frames", "baseline": "SciPy band-pass and Hilbert"}
    for size, count in zip(SIZES, (1, 4, 40), strict=True):
        part = pullback[:count]
        plain = partial(_each, baselines.ivus_envelope, part.values)
        row[size] = _cell(*race(partial(model.predict, part), plain))
    yield row


def _each(call, frames):
    return [call(frame) for frame in frames]


def memory():
    """The peak allocation, results included, in float32 frames."""
    frames = {size: envelope(SIZES[size]) for size in ("usual", "large")}
    calls = {"SciPy window map": baselines.nakagami_map, **MAPS, "despeckle": sst.despeckle}
    for name, call in calls.items():
        row = {"feature": name}
        for size, frame in frames.items():
            call(frame)
            tracemalloc.start()  # NumPy and Numba both report to it
            call(frame)
            row[size] = tracemalloc.get_traced_memory()[1] / frame.nbytes
            tracemalloc.stop()
        yield row


def srad():
    """50 steps on 512 x 512, against each peer that is installed."""
    frame = envelope((512, 512))
    ours = partial(sst.despeckle, frame, method="srad", steps=50, time_step=0.05)
    for name, peer in (("srad", _srad_package), ("itk-ultrasound", _itk)):
        try:
            own, other = race(ours, peer(frame, 50))
        except ImportError:
            yield {"peer": name, "theirs (s)": "not installed", "ours (s)": "", "times faster": ""}
        else:
            yield {"peer": name, "theirs (s)": other, "ours (s)": own, "times faster": other / own}


def _srad_package(frame, steps):
    from srad import SRAD

    return partial(SRAD, frame, steps - 1, 0.05, 1)  # it takes one step more than it is told


def _itk(frame, steps):
    import itk

    if not hasattr(itk, "SpeckleReducingAnisotropicDiffusionImageFilter"):
        raise ImportError
    run, image = (
        itk.speckle_reducing_anisotropic_diffusion_image_filter,
        itk.image_from_array(frame),
    )
    return partial(run, image, number_of_iterations=steps, time_step=0.05)
