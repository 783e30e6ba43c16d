"""A trained plaque model. It is plain data, so it is applied and stored without scikit-learn."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.version import __version__
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.results import require_version, write_atomically
from specklestat.ivus.context_network import Network, compute_features
from specklestat.ivus.polar import CALCIFIED, TISSUES, Polar
from specklestat.ivus.pullback import Pullback
from specklestat.stats.em import FAMILIES, Mixture

FORMAT = "specklestat plaque model"
FORMAT_VERSION = 2  # Version 1 does not record the speckle and the pixel size of B-mode images.
_SMOOTHING = 1.5  # The class scores are smoothed over this many rows of the polar grid.
# A score is at most this far below the best class's, so that one sample cannot overrule its
# neighbours.
_LOWEST_SCORE = -8
# A missing sample is classified if this fraction of the samples within this blur are present.
_GAP_BLUR, _MIN_PRESENT = 4, 0.02
_SHADOW = math.log(10) * 1.2  # A shadow is 12 dB darker than the wall. This is in log intensity.
# Two acquisitions are clearly different if one of these parameters differs by more than its ratio.
_TOLERANCES = {"sample spacing": 1.1, "line count": 1.1, "axial resolution cell": 1.6}
_IMAGE_TOLERANCES = {
    "pixel size": 1.1,
    "radial speckle size": 1.25,
    "angular speckle size": 1.3,
    "speckle contrast": 1.3,
}
_SAMPLED_FRAMES = 9  # The acquisition parameters are measured on this many frames.
# Changes of grey level over more than this many samples of the polar grid are anatomy, not speckle.
_TREND_SIGMA = 6
# The parameters that characterise an acquisition. The keys are those of the tolerances above.
AcquisitionParameters = dict[str, float | None]


@dataclass(frozen=True)
class PlaqueModel:
    """A model that classifies by Bayes' rule with one mixture for each class, or by a network."""

    classes: list[int]
    priors: list[float]
    kind: str | None  # The kind of signal that it was trained on.
    factor: int  # The number of a frame's rows that are averaged into one row of the polar grid.
    acquisition: AcquisitionParameters
    simulated: bool
    mixtures: list[Mixture]
    network: Network | None = None
    calibration: list[float] | None = None  # The result of `fit_calibration`, for a network.

    def require_similar_acquisition(
        self, acquisition: AcquisitionParameters, kind: str | None
    ) -> None:
        """Refuse a pullback whose acquisition clearly differs from that of the training scans."""
        if kind == self.kind:
            differences = list(_describe_differences(acquisition, self.acquisition))
        else:
            differences = [f"it is {kind}, not {self.kind}"]
        if differences:
            raise InputError(
                f"This scan is unlike those that trained the model: {'; '.join(differences)}.",
                "Check the scale of this scan and of the training scans.",
                "Train a model on scans that were acquired as this one was.",
            )

    def _score_classes(self, polar: Polar) -> Array:
        """Return each class's score under equal priors, shaped (class, radius, angle)."""
        if self.network is not None:
            return score_with_network(self.network, polar)
        amplitude = np.nan_to_num(polar.amplitude.astype(float) * polar.frame.scale, nan=1.0)
        return np.array([mixture.log_density(amplitude) for mixture in self.mixtures])

    def classify(self, polar: Polar, *, balanced: bool = False) -> tuple[Array, Array, Array]:
        """Return the labels, the class probabilities and the shadow of calcium, on the polar grid.

        A network's labels always weight the classes equally. Those of Bayes' rule do so only if
        `balanced` is true.
        """
        scores, classes = self._score_classes(polar), np.array(self.classes, np.uint8)
        factor, *offsets = self.calibration or [1, *np.log(self.priors)]
        posterior = special.softmax(
            factor * scores + np.array(offsets, np.float32)[:, None, None], axis=0
        )
        if self.network is None:
            known = polar.present > 0
            labels = classes[(scores if balanced else posterior).argmax(axis=0)]
            shadow = np.zeros_like(known)
        else:
            labels = classes[scores.argmax(axis=0)]
            shadow = _find_shadow(polar, labels == CALCIFIED)
            known = (polar.blur(polar.present, _GAP_BLUR) > _MIN_PRESENT) & ~shadow
            known[: polar.ring_down_rows] = False
        return labels * known, np.where(known, posterior, np.nan).astype(np.float32), shadow

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model as JSON."""
        head = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "specklestat_version": __version__,
        }
        text = json.dumps(head | asdict(self), default=lambda values: values.tolist())
        with write_atomically(path, overwrite=overwrite) as partial:
            partial.write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> "PlaqueModel":
        """Open a saved model. The file holds only data, so no code in it is ever run."""
        with explain_read_errors(Path(path)):
            data = json.loads(Path(path).read_bytes())
            is_model = isinstance(data, dict) and data.pop("format", None) == FORMAT
            require_version(
                data.pop("format_version") if is_model else None, FORMAT_VERSION, "model"
            )
            del data["specklestat_version"]
            data["mixtures"] = [_parse_mixture(**each) for each in data["mixtures"]]
            if data["network"]:
                data["network"] = Network(
                    [np.array(w, np.float32) for w in data["network"]["layers"]]
                )
            model = cls(**data)
            outputs = len(model.network.layers[-1]) if model.network else len(model.mixtures)
            if outputs != len(model.classes) or not set(model.classes) <= set(TISSUES):
                raise InputError("its classes do not match its parameters. The file is damaged.")
            return model


def _describe_differences(
    given: AcquisitionParameters, trained: AcquisitionParameters
) -> Iterator[str]:
    """Describe each parameter that differs by more than its tolerance."""
    for name, value in given.items():
        expected_value, tolerance = (
            trained.get(name, value),
            (_TOLERANCES | _IMAGE_TOLERANCES)[name],
        )
        if (value is None) != (expected_value is None):
            yield f"the {name} is known for only one of them"
        elif (
            value and expected_value and abs(math.log(value / expected_value)) > math.log(tolerance)
        ):
            yield f"its {name} is {value:.3g}, not {expected_value:.3g}"


def _parse_mixture(
    family: dict[str, Any], weights: Any, shapes: Any, scales: Any, **rest: Any
) -> Mixture:
    """Rebuild a mixture from its entry in the JSON file."""
    known = next(each for each in FAMILIES.values() if asdict(each) == family)
    return Mixture(
        known, np.array(weights, float), np.array(shapes, float), np.array(scales, float), **rest
    )


def measure_acquisition(pullback: Pullback) -> AcquisitionParameters:
    """Measure the parameters by which acquisitions are compared."""
    frames = pullback.frames
    if not pullback.is_raw:
        scale = {"sample spacing": pullback.classifier_grid.spacing}
        return dict.fromkeys(_TOLERANCES) | scale | _measure_image_parameters(pullback)
    # The measured resolution cell varies with the anatomy, so take its median over several frames.
    spread = np.unique(np.linspace(0, len(frames) - 1, _SAMPLED_FRAMES).astype(int)).tolist()
    cells = []
    for position in dict.fromkeys([*spread, *range(len(frames))]):
        with suppress(NoDataError):
            cells.append(frames[position].envelope.cell.size[0])
        if len(cells) == len(spread):
            break
    cell = float(np.median(cells)) if cells else None
    return dict(zip(_TOLERANCES, (frames.geometry.spacing, frames.shape[-1], cell), strict=True))


def _measure_image_parameters(pullback: Pullback) -> AcquisitionParameters:
    """Measure the properties of B-mode images that depend on the scanner and not on the artery.

    The speckle is measured in the brighter half of the tissue beyond the usual radius of the lumen.
    Its contrast is its mean absolute deviation. Its size, in samples of the polar grid, is that
    deviation divided by the mean absolute difference between neighbouring samples.
    """
    frames, measured = pullback.frames, []
    for position in np.unique(
        np.linspace(0, len(frames) - 1, _SAMPLED_FRAMES).astype(int)
    ).tolist():
        with suppress(NoDataError):
            grey = pullback.on_classifier_grid(frames[position])
            grey = grey[len(grey) // 3 : -len(grey) // 8]
            trend = ndimage.gaussian_filter(grey, _TREND_SIGMA, mode=("nearest", "wrap"))
            speckle, bright = grey - trend, trend >= np.median(trend)
            spread = np.abs(speckle[bright]).mean()
            steps = [np.abs(speckle - np.roll(speckle, 1, axis))[bright].mean() for axis in (0, 1)]
            measured.append([*(spread / (np.array(steps) + 1e-9)), spread])
    pixel = frames.geometry.spacing if frames.geometry.calibrated else None
    speckle_parameters = np.median(measured, axis=0).tolist() if measured else [None] * 3
    return dict(zip(_IMAGE_TOLERANCES, (pixel, *speckle_parameters), strict=True))


def score_with_network(network: Network, polar: Polar) -> Array:
    """Apply the network to every second row and line, and smooth its scores onto the whole grid."""
    sparse, shape = compute_features(polar, step=2), polar.amplitude.shape
    logits = network.compute_logits(sparse.reshape(len(sparse), -1)).reshape(-1, *sparse.shape[1:])
    scores, weight = np.zeros((len(logits), *shape), np.float32), np.zeros(shape, np.float32)
    scores[:, ::2, ::2] = np.maximum(logits - logits.max(axis=0), _LOWEST_SCORE)
    weight[::2, ::2] = 1
    return polar.average(scores, _SMOOTHING, weight)


def _find_shadow(polar: Polar, calcified: Array) -> Array:
    """Find the acoustic shadow, which is the dark part of a line beyond its first calcium."""
    # Shadows are never labelled in training, so a model may extend the calcium into one.
    calcified = calcified & (polar.brightness > polar.reference - _SHADOW)
    solid = calcified[:-2] & calcified[1:-1] & calcified[2:]
    started = np.maximum.accumulate(np.r_[solid, solid[-2:]], axis=0)
    beyond = np.maximum.accumulate(started & ~calcified, axis=0)
    rows_beyond, is_unshadowed = np.maximum(beyond.sum(axis=0), 1), ~solid.any(axis=0)
    level = (polar.brightness * beyond).sum(axis=0) / rows_beyond
    unshadowed_level = np.full(len(beyond), polar.reference)
    if is_unshadowed.any():
        unshadowed_level = polar.brightness[:, is_unshadowed].mean(axis=1)
    expected = unshadowed_level @ beyond / rows_beyond
    return beyond & (level < expected - _SHADOW / 2) & (level < polar.reference - _SHADOW)
