"""A trained plaque model: plain data that is applied, saved and opened without scikit-learn."""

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
from specklestat.io.read_errors import reading_errors
from specklestat.io.results import require_version, whole_file
from specklestat.ivus.context_network import Network, features
from specklestat.ivus.polar import CALCIFIED, TISSUES, Polar
from specklestat.ivus.pullback import Pullback
from specklestat.stats.em import FAMILIES, Mixture

FORMAT, FORMAT_VERSION = (
    "specklestat plaque model",
    2,
)  # Version 1 lacks the traits of B-mode images.
_SMOOTHING = 1.5  # of the scores, in rows of the polar grid
_LOWEST_SCORE = -8  # under the best class's, so that one place cannot veto its neighbours
_GAP_BLUR, _LEAST_PRESENT = 4, 0.02  # a gap is classified where some samples lie this near
_SHADOW = math.log(10) * 1.2  # 12 dB under the wall, in log intensity
# The ratio between two acquisitions beyond which they are clearly different.
_TOLERANCES = {"sample spacing": 1.1, "line count": 1.1, "axial resolution cell": 1.6}
_IMAGE_TOLERANCES = {
    "pixel size": 1.1,
    "radial speckle size": 1.25,
    "angular speckle size": 1.3,
    "speckle contrast": 1.3,
}
_JUDGED_FRAMES = 9
_TREND_SIGMA = 6  # samples of the polar grid; slower changes of the grey level are anatomy
Traits = dict[str, float | None]  # of an acquisition, by the names of the tolerances


@dataclass(frozen=True)
class PlaqueModel:
    """Either one mixture for each class under Bayes' rule, or a network on context."""

    classes: list[int]
    priors: list[float]
    kind: str | None  # of the scans that it was trained on
    factor: int
    acquisition: Traits
    simulated: bool
    mixtures: list[Mixture]
    network: Network | None = None
    calibration: list[float] | None = None

    def require_like(self, acquisition: Traits, kind: str | None) -> None:
        """Refuse a pullback of a clearly different acquisition."""
        if kind == self.kind:
            differences = list(_differences(acquisition, self.acquisition))
        else:
            differences = [f"it is {kind}, not {self.kind}"]
        if differences:
            raise InputError(
                f"This scan is unlike those that trained the model: {'; '.join(differences)}. "
                "Check the scale of both, or train a model on scans of this acquisition."
            )

    def scores(self, polar: Polar) -> Array:
        """Each class's score as if all were equally common, as (class, radius, angle)."""
        if self.network is not None:
            return context_scores(self.network, polar)
        amplitude = np.nan_to_num(polar.amplitude.astype(float) * polar.frame.scale, nan=1.0)
        return np.array([mixture.log_density(amplitude) for mixture in self.mixtures])

    def classified(self, polar: Polar, *, balanced: bool = False) -> tuple[Array, Array, Array]:
        """Labels, each class's probability, and the shadow behind calcium, on the polar grid.

        A network's labels weigh the classes equally. Those of Bayes' rule do so only if `balanced`.
        """
        scores, classes = self.scores(polar), np.array(self.classes, np.uint8)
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
            shadow = _shadow(polar, labels == CALCIFIED)
            known = (polar.blurred(polar.present, _GAP_BLUR) > _LEAST_PRESENT) & ~shadow
            known[: polar.rings] = False
        return labels * known, np.where(known, posterior, np.nan).astype(np.float32), shadow

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model as JSON."""
        head = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "specklestat_version": __version__,
        }
        text = json.dumps(head | asdict(self), default=lambda values: values.tolist())
        with whole_file(path, overwrite=overwrite) as partial:
            partial.write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> "PlaqueModel":
        """Open a saved model. Nothing in the file is ever run."""
        with reading_errors(Path(path)):
            data = json.loads(Path(path).read_bytes())
            ours = isinstance(data, dict) and data.pop("format", None) == FORMAT
            require_version(data.pop("format_version") if ours else None, FORMAT_VERSION, "model")
            del data["specklestat_version"]
            data["mixtures"] = [_mixture(**each) for each in data["mixtures"]]
            if data["network"]:
                data["network"] = Network(
                    [np.array(w, np.float32) for w in data["network"]["layers"]]
                )
            model = cls(**data)
            outputs = len(model.network.layers[-1]) if model.network else len(model.mixtures)
            if outputs != len(model.classes) or not set(model.classes) <= set(TISSUES):
                raise InputError("its classes do not match its parameters. The file is damaged.")
            return model


def _differences(given: Traits, trained: Traits) -> Iterator[str]:
    for name, ours in given.items():
        theirs, tolerance = trained.get(name, ours), (_TOLERANCES | _IMAGE_TOLERANCES)[name]
        if (ours is None) != (theirs is None):
            yield f"the {name} is known for only one of them"
        elif ours and theirs and abs(math.log(ours / theirs)) > math.log(tolerance):
            yield f"its {name} is {ours:.3g}, not {theirs:.3g}"


def _mixture(
    family: dict[str, Any], weights: Any, shapes: Any, scales: Any, **rest: Any
) -> Mixture:
    known = next(each for each in FAMILIES.values() if asdict(each) == family)
    return Mixture(
        known, np.array(weights, float), np.array(shapes, float), np.array(scales, float), **rest
    )


def acquisition_of(pullback: Pullback) -> Traits:
    """Measure the numbers by which acquisitions are compared."""
    frames = pullback.frames
    if not pullback.is_raw:
        scale = {"sample spacing": pullback.classifier_grid.spacing}
        return dict.fromkeys(_TOLERANCES) | scale | _measure_image_traits(pullback)
    # The cell that is measured varies with what a frame shows, so it is judged once for them all.
    spread = np.unique(np.linspace(0, len(frames) - 1, _JUDGED_FRAMES).astype(int)).tolist()
    cells = []
    for position in dict.fromkeys([*spread, *range(len(frames))]):
        with suppress(NoDataError):
            cells.append(frames[position].envelope.cell.size[0])
        if len(cells) == len(spread):
            break
    cell = float(np.median(cells)) if cells else None
    return dict(zip(_TOLERANCES, (frames.geometry.spacing, frames.shape[-1], cell), strict=True))


def _measure_image_traits(pullback: Pullback) -> Traits:
    """Measure what a scanner leaves in its B-mode images, whatever artery they show.

    The speckle is measured in the brighter half of the tissue outside the lumen's usual place. Its
    size, in samples of the polar grid, is its spread over that of the step between neighbours.
    """
    frames, measured = pullback.frames, []
    for position in np.unique(np.linspace(0, len(frames) - 1, _JUDGED_FRAMES).astype(int)).tolist():
        with suppress(NoDataError):
            grey = pullback.on_classifier_grid(frames[position])
            grey = grey[len(grey) // 3 : -len(grey) // 8]
            trend = ndimage.gaussian_filter(grey, _TREND_SIGMA, mode=("nearest", "wrap"))
            speckle, bright = grey - trend, trend >= np.median(trend)
            spread = np.abs(speckle[bright]).mean()
            steps = [np.abs(speckle - np.roll(speckle, 1, axis))[bright].mean() for axis in (0, 1)]
            measured.append([*(spread / (np.array(steps) + 1e-9)), spread])
    pixel = frames.geometry.spacing if frames.geometry.calibrated else None
    speckle_traits = np.median(measured, axis=0).tolist() if measured else [None] * 3
    return dict(zip(_IMAGE_TOLERANCES, (pixel, *speckle_traits), strict=True))


def context_scores(network: Network, polar: Polar) -> Array:
    """The network's scores at every second row and line, pooled onto all."""
    sparse, shape = features(polar, step=2), polar.amplitude.shape
    logits = network.logits(sparse.reshape(len(sparse), -1)).reshape(-1, *sparse.shape[1:])
    scores, weight = np.zeros((len(logits), *shape), np.float32), np.zeros(shape, np.float32)
    scores[:, ::2, ::2] = np.maximum(logits - logits.max(axis=0), _LOWEST_SCORE)
    weight[::2, ::2] = 1
    return polar.mean(scores, _SMOOTHING, weight)


def _shadow(polar: Polar, calcified: Array) -> Array:
    """Everything beyond the first calcium on the lines from which little else returns."""
    # No one labels a shadow, so a model may carry the calcium on into it.
    calcified = calcified & (polar.brightness > polar.reference - _SHADOW)
    solid = calcified[:-2] & calcified[1:-1] & calcified[2:]
    started = np.maximum.accumulate(np.r_[solid, solid[-2:]], axis=0)
    beyond = np.maximum.accumulate(started & ~calcified, axis=0)
    rows_beyond, lit = np.maximum(beyond.sum(axis=0), 1), ~solid.any(axis=0)
    level = (polar.brightness * beyond).sum(axis=0) / rows_beyond
    beside = np.full(len(beyond), polar.reference)
    if lit.any():
        beside = polar.brightness[:, lit].mean(axis=1)
    expected = beside @ beyond / rows_beyond
    return beyond & (level < expected - _SHADOW / 2) & (level < polar.reference - _SHADOW)
