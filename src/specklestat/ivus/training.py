"""Training of plaque models on labelled frames."""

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
from specklestat.ivus.context_network import Network, compute_features, fit_calibration
from specklestat.ivus.model import (
    AcquisitionParameters,
    PlaqueModel,
    measure_acquisition,
    score_with_network,
)
from specklestat.ivus.polar import LABEL_COUNT, TISSUES, Polar
from specklestat.ivus.pullback import Pullback
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import mask_at, validate_labels
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.em import FAMILIES, fit_mixture

Arrays = ArrayLike | Sequence[ArrayLike]  # One scan or set of labels, or a sequence of them.
METHODS = ("context", "bayes")
_SAMPLES_PER_CLASS = 16_000
_MIN_SAMPLES = 50
# Each frame is augmented this many times, with random gains of this standard deviation.
_VARIANTS, _VARIATION_DB = 6, 1.8
_CALIBRATION_FOLDS, _CALIBRATION_SECTORS = 3, 12
_CALIBRATION_STEP = 5  # Calibration uses one in this many of the held-out samples.


@dataclass(frozen=True)
class Example:
    """One labelled frame of the training set."""

    polar: Polar
    labels: Array  # They lie on the frame's own grid.
    group: object  # The artery that the frame belongs to.
    acquisition: Acquisition
    parameters: AcquisitionParameters  # They are measured on the whole pullback.

    @lazy
    def grid_labels(self) -> Array:
        """The labels on the polar grid, with 0 in the ring-down."""
        labels = self.polar.to_polar_grid(self.labels).copy()
        labels[: self.polar.ring_down_rows] = 0
        return labels


def collect_examples(
    scans: Any, labels: Any, groups: Sequence[object] | None = None
) -> list[Example]:
    """Collect the labelled frames of these scans. By default, each scan is a separate artery."""
    if isinstance(scans, xr.DataArray | np.ndarray):
        scans, labels = [scans], [labels]
    groups = range(len(scans)) if groups is None else groups
    if not len(scans) == len(labels) == len(groups):
        raise InputError(
            f"Each scan needs one set of labels and one artery, but there are {len(scans)} scans, "
            f"{len(labels)} sets of labels and {len(groups)} arteries."
        )
    examples = []
    for scan, scan_labels, group in zip(scans, labels, groups, strict=True):
        pullback = Pullback.of(scan)
        frames, parameters = pullback.frames, measure_acquisition(pullback)
        scan_labels = validate_labels(scan_labels, frames.shape, allow_empty=True)
        if scan_labels.max() > max(TISSUES):
            names = ", ".join(f"{label} {name}" for label, name in TISSUES.items())
            raise InputError(
                f"The label {scan_labels.max()} is not a tissue.",
                f"Use only these labels: 0 unlabelled, {names}.",
            )
        labelled = [frames[at] for at in range(len(frames)) if mask_at(scan_labels, at).any()]
        for outcome in run(labelled, pullback.polar) if labelled else ():
            if outcome.found is None:
                raise InputError(
                    f"The labelled frame {outcome.frame.number} is unusable. {outcome.reason}"
                )
            frame_labels = mask_at(scan_labels, outcome.frame.position)
            examples.append(
                Example(outcome.found, frame_labels, group, frames.recipe.acquisition, parameters)
            )
    return examples


def train(
    examples: list[Example], method: str, family: str, components: int, seed: int
) -> PlaqueModel:
    """Train a model of the classes that occur in the examples."""
    check_option("method", method, METHODS)
    check_option("family", family, FAMILIES)
    counts = np.zeros(LABEL_COUNT, int)
    for each in examples:
        counts += np.bincount(each.grid_labels.ravel(), minlength=LABEL_COUNT)
    classes = [label for label in TISSUES if counts[label]]
    if len(classes) < 2 or counts[classes].min() < _MIN_SAMPLES:
        held = ", ".join(f"{counts[label]} {name}" for label, name in TISSUES.items())
        raise InputError(
            f"Training needs two tissues or more, each with at least {_MIN_SAMPLES} labelled "
            f"samples on the polar grid. The counts are {held}.",
            "Label more samples.",
        )
    first = examples[0]
    model = PlaqueModel(
        classes,
        (counts[classes] / counts[classes].sum()).tolist(),
        first.acquisition.kind,
        first.polar.factor,
        _select_typical_parameters(examples),
        any(each.acquisition.simulated for each in examples),
        [
            fit_mixture(
                bin_amplitudes(_collect_amplitudes(examples, label)), FAMILIES[family], components
            )
            for label in classes
        ],
    )
    for each in examples:
        model.require_similar_acquisition(each.parameters, each.acquisition.kind)
    return model if method == "bayes" else _add_network(model, examples, seed)


def _select_typical_parameters(examples: list[Example]) -> AcquisitionParameters:
    """Return the acquisition parameters of the example with the median axial resolution."""
    ordered = sorted(examples, key=lambda each: each.parameters["axial resolution cell"] or 0)
    return ordered[len(ordered) // 2].parameters


def _collect_amplitudes(examples: list[Example], label: int) -> Array:
    """Collect the amplitudes of one class from all examples, in the scans' own units."""
    parts = [
        each.polar.amplitude[each.grid_labels == label].astype(float) * each.polar.frame.scale
        for each in examples
    ]
    return np.concatenate(parts)


def _add_network(model: PlaqueModel, examples: list[Example], seed: int) -> PlaqueModel:
    """Add a network to the model, and calibrate its probabilities by cross-validation."""
    rng = np.random.default_rng(seed)
    index = np.searchsorted(model.classes, np.arange(LABEL_COUNT))
    samples, classes, positions = _draw_balanced_samples(examples, model.classes, rng)
    folds = _assign_folds(examples)
    scores, truth = [], []
    for fold in range(_CALIBRATION_FOLDS):
        held_out = [fold_map == fold for fold_map in folds]
        is_training = np.concatenate(
            [~held[at] for held, at in zip(held_out, positions, strict=True)]
        )
        if is_training.all() or len(np.unique(classes[is_training])) < len(model.classes):
            continue
        network = Network.train(samples[:, is_training], classes[is_training], seed)
        for each, held in zip(examples, held_out, strict=True):
            if (tested := held & (each.grid_labels > 0)).any():
                scores.append(
                    score_with_network(network, each.polar)[:, tested][:, ::_CALIBRATION_STEP]
                )
                truth.append(index[each.grid_labels[tested]][::_CALIBRATION_STEP])
    fit = fit_calibration(np.hstack(scores), np.hstack(truth)).tolist() if scores else None
    return replace(model, network=Network.train(samples, classes, seed), calibration=fit)


def _draw_balanced_samples(
    examples: list[Example], classes: list[int], rng: np.random.Generator
) -> tuple[Array, Array, list[tuple[Array, Array]]]:
    """Draw equally many samples of each class, divided evenly among the frames that contain it.

    Returns the samples' features, their class indices, and their (rows, columns) in each frame.
    """
    frames_with = {
        label: sum((each.grid_labels == label).any() for each in examples) for label in classes
    }
    quota = {label: math.ceil(_SAMPLES_PER_CLASS / frames_with[label]) for label in classes}
    samples, numbers, positions = [], [], []
    for each in examples:
        labels = each.grid_labels
        picked = [
            rng.choice(np.flatnonzero(labels == label), quota[label])
            for label in classes
            if (labels == label).any()
        ]
        flat = rng.permutation(np.concatenate([np.zeros(0, int), *picked]))
        rows, columns = np.unravel_index(flat, labels.shape)
        parts = np.array_split(np.arange(len(rows)), _VARIANTS)
        samples += [
            compute_features(_augment_brightness(each, rng))[:, rows[at], columns[at]]
            for at in parts
        ]
        numbers.append(np.searchsorted(classes, labels[rows, columns]))
        positions.append((rows, columns))
    return np.hstack(samples), np.concatenate(numbers), positions


def _augment_brightness(example: Example, rng: np.random.Generator) -> Polar:
    """Augment a frame by making each tissue randomly a little brighter or darker.

    A few plaques cannot show how much brightness varies between plaques. Without this, the network
    would memorise their exact intensities.
    """
    gains = (10 ** (rng.normal(0, _VARIATION_DB, LABEL_COUNT) / 20)).astype(np.float32)
    return replace(example.polar, amplitude=example.polar.amplitude * gains[example.grid_labels])


def _assign_folds(examples: list[Example]) -> list[Array]:
    """Assign each sample to a calibration fold.

    The folds are made of whole arteries if there are several, or else of whole frames. A single
    frame is divided into sectors.
    """
    groups = list(dict.fromkeys(each.group for each in examples))
    folds = []
    for number, each in enumerate(examples):
        shape = each.polar.amplitude.shape
        fold: int | Array
        if len(groups) > 1:
            fold = groups.index(each.group)
        elif len(examples) > 1:
            fold = number
        else:
            fold = np.arange(shape[1]) * _CALIBRATION_SECTORS // shape[1]
        folds.append(np.broadcast_to(fold % _CALIBRATION_FOLDS, shape))
    return folds
