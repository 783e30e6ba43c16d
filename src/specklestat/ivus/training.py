"""Training plaque models on labelled frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, check_option
from specklestat.engine.runner import run
from specklestat.ivus.context_network import Network, calibration, features
from specklestat.ivus.model import PlaqueModel, Traits, acquisition_of, context_scores
from specklestat.ivus.polar import LABEL_COUNT, TISSUES, Polar
from specklestat.ivus.pullback import Pullback
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import checked_labels, mask_at
from specklestat.stats.binning import binned
from specklestat.stats.em import FAMILIES, fit_mixture

Arrays = ArrayLike | Sequence[ArrayLike]  # one scan or its labels, or several
METHODS = ("context", "bayes")
_SAMPLES_PER_CLASS = 16_000
_FEWEST_SAMPLES = 50
_VARIANTS, _VARIATION_DB = 6, 1.8
_CALIBRATION_FOLDS, _CALIBRATION_SECTORS = 3, 12
_CALIBRATION_STEP = 5  # between the held-out samples that are used


@dataclass(frozen=True)
class Example:
    """A labelled frame."""

    polar: Polar
    labels: Array  # on the frame's own grid
    group: object
    acquisition: Acquisition
    traits: Traits  # of its pullback

    @lazy
    def coarse(self) -> Array:
        """The labels on the polar grid, beyond the ring-down."""
        labels = self.polar.coarse(self.labels).copy()
        labels[: self.polar.rings] = 0
        return labels


def examples(scans: Any, labels: Any, groups: Sequence[object] | None = None) -> list[Example]:
    """The labelled frames of some scans. By default each scan is a group of its own."""
    if isinstance(scans, xr.DataArray | np.ndarray):
        scans, labels = [scans], [labels]
    groups = range(len(scans)) if groups is None else groups
    if not len(scans) == len(labels) == len(groups):
        raise InputError(
            f"Each scan needs its labels and its artery; got {len(scans)} scans, {len(labels)} "
            f"sets of labels and {len(groups)} arteries."
        )
    found = []
    for scan, marks, group in zip(scans, labels, groups, strict=True):
        pullback = Pullback.of(scan)
        frames, traits = pullback.frames, acquisition_of(pullback)
        marks = checked_labels(marks, frames.shape, allow_empty=True)
        if marks.max() > max(TISSUES):
            names = ", ".join(f"{label} {name}" for label, name in TISSUES.items())
            raise InputError(f"Labels are 0 unlabelled, {names}; got {marks.max()}.")
        labelled = [frames[at] for at in range(len(frames)) if mask_at(marks, at).any()]
        for outcome in run(labelled, pullback.polar) if labelled else ():
            if outcome.found is None:
                raise InputError(f"Frame {outcome.frame.number} is labelled. {outcome.reason}")
            own = mask_at(marks, outcome.frame.position)
            found.append(Example(outcome.found, own, group, frames.recipe.acquisition, traits))
    return found


def train(
    found: list[Example], method: str, family: str, components: int, seed: int
) -> PlaqueModel:
    """A model of the classes that the examples hold."""
    check_option("method", method, METHODS)
    check_option("family", family, FAMILIES)
    counts = np.zeros(LABEL_COUNT, int)
    for each in found:
        counts += np.bincount(each.coarse.ravel(), minlength=LABEL_COUNT)
    classes = [label for label in TISSUES if counts[label]]
    if len(classes) < 2 or counts[classes].min() < _FEWEST_SAMPLES:
        held = ", ".join(f"{counts[label]} {name}" for label, name in TISSUES.items())
        raise InputError(
            f"Training needs two tissues or more, each with at least {_FEWEST_SAMPLES} labelled "
            f"samples on the polar grid; got {held}."
        )
    first = found[0]
    model = PlaqueModel(
        classes,
        (counts[classes] / counts[classes].sum()).tolist(),
        first.acquisition.kind,
        first.polar.factor,
        _typical(found),
        any(each.acquisition.simulated for each in found),
        [
            fit_mixture(binned(_amplitudes(found, label)), FAMILIES[family], components)
            for label in classes
        ],
    )
    for each in found:
        model.require_like(each.traits, each.acquisition.kind)
    return model if method == "bayes" else _with_context(model, found, seed)


def _typical(found: list[Example]) -> Traits:
    """The traits of the example whose resolution is the median."""
    ordered = sorted(found, key=lambda each: each.traits["axial resolution cell"] or 0)
    return ordered[len(ordered) // 2].traits


def _amplitudes(found: list[Example], label: int) -> Array:
    parts = [
        each.polar.amplitude[each.coarse == label].astype(float) * each.polar.frame.scale
        for each in found
    ]
    return np.concatenate(parts)


def _with_context(model: PlaqueModel, found: list[Example], seed: int) -> PlaqueModel:
    """Add a network, calibrated on frames that it was not trained on."""
    rng = np.random.default_rng(seed)
    index = np.searchsorted(model.classes, np.arange(LABEL_COUNT))
    samples, classes, owners = _balanced_samples(found, model.classes, rng)
    folds = _folds(found)
    scores, truth = [], []
    for fold in range(_CALIBRATION_FOLDS):
        held_out = [fold_map == fold for fold_map in folds]
        trains = np.concatenate([~held[at] for held, at in zip(held_out, owners, strict=True)])
        if trains.all() or len(np.unique(classes[trains])) < len(model.classes):
            continue
        network = Network.trained(samples[:, trains], classes[trains], seed)
        for each, held in zip(found, held_out, strict=True):
            if (tested := held & (each.coarse > 0)).any():
                scores.append(
                    context_scores(network, each.polar)[:, tested][:, ::_CALIBRATION_STEP]
                )
                truth.append(index[each.coarse[tested]][::_CALIBRATION_STEP])
    fit = calibration(np.hstack(scores), np.hstack(truth)).tolist() if scores else None
    return replace(model, network=Network.trained(samples, classes, seed), calibration=fit)


def _balanced_samples(
    found: list[Example], classes: list[int], rng: np.random.Generator
) -> tuple[Array, Array, list[tuple[Array, Array]]]:
    """As many samples of each class, shared evenly among its frames; and where each came from."""
    frames_with = {label: sum((each.coarse == label).any() for each in found) for label in classes}
    quota = {label: math.ceil(_SAMPLES_PER_CLASS / frames_with[label]) for label in classes}
    samples, numbers, places = [], [], []
    for each in found:
        labels = each.coarse
        picked = [
            rng.choice(np.flatnonzero(labels == label), quota[label])
            for label in classes
            if (labels == label).any()
        ]
        flat = rng.permutation(np.concatenate([np.zeros(0, int), *picked]))
        rows, columns = np.unravel_index(flat, labels.shape)
        parts = np.array_split(np.arange(len(rows)), _VARIANTS)
        samples += [features(_varied(each, rng))[:, rows[at], columns[at]] for at in parts]
        numbers.append(np.searchsorted(classes, labels[rows, columns]))
        places.append((rows, columns))
    return np.hstack(samples), np.concatenate(numbers), places


def _varied(example: Example, rng: np.random.Generator) -> Polar:
    """The frame with each tissue a little brighter or darker, as another plaque would be.

    A few plaques cannot show that spread, and the network would learn their exact levels.
    """
    gains = (10 ** (rng.normal(0, _VARIATION_DB, LABEL_COUNT) / 20)).astype(np.float32)
    return replace(example.polar, amplitude=example.polar.amplitude * gains[example.coarse])


def _folds(found: list[Example]) -> list[Array]:
    """Each sample's calibration fold: by artery, else by frame, else by sector of the one frame."""
    groups = list(dict.fromkeys(each.group for each in found))
    folds = []
    for number, each in enumerate(found):
        shape = each.polar.amplitude.shape
        fold: int | Array
        if len(groups) > 1:
            fold = groups.index(each.group)
        elif len(found) > 1:
            fold = number
        else:
            fold = np.arange(shape[1]) * _CALIBRATION_SECTORS // shape[1]
        folds.append(np.broadcast_to(fold % _CALIBRATION_FOLDS, shape))
    return folds
