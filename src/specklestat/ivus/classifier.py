"""Classifying plaque, and testing a classifier on arteries that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold
from sklearn.utils.validation import check_is_fitted

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.ivus import tissue_maps, training
from specklestat.ivus.model import PlaqueModel
from specklestat.ivus.polar import LABEL_COUNT, LUMEN, TISSUES
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.training import Arrays
from specklestat.stats.em import FAMILIES


class PlaqueClassifier(BaseEstimator):
    """Lumen, lipidic, fibrotic and calcified tissue, learnt from your own labelled frames.

    Parameters
    ----------
    method : {"context", "bayes"}
        "bayes" is the chapter's rule: one mixture for each class, applied sample by sample.
        "context" is a small neural network on brightness against the frame's own wall, texture
        and what lies before and behind; gain does not affect it, and shadows come out as 0.
    family : {"gamma", "nakagami", "rayleigh"}
    n_components : int
        Of each class's mixture.
    random_state : int

    Attributes
    ----------
    model_ : PlaqueModel
    classes_ : numpy.ndarray

    References
    ----------
    Vegas-Sanchez-Ferrero et al. (2014). Gamma mixture classifier for plaque detection in
    intravascular ultrasonic images. IEEE Trans Ultrason Ferroelectr Freq Control 61:44-61.
    doi:10.1109/TUFFC.2014.6689775

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> model = PlaqueClassifier("bayes").fit(scan, truth["labels"])
    >>> model.predict(sst.simulate.artery(rng=1)[0]).shape
    (1024, 256)
    """

    def __init__(
        self,
        method: str = "context",
        *,
        family: str = "gamma",
        n_components: int = 3,
        random_state: int = 0,
    ) -> None:
        self.method = method
        self.family = family
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, scans: Arrays, labels: Arrays, groups: Sequence[object] | None = None) -> Self:
        """Train on scans, polar or Cartesian, and their labels.

        Labels lie on each scan's grid: 0 unlabelled, 1 lumen, 2 lipidic, 3 fibrotic, 4 calcified.
        `groups` names each scan's artery, so that probabilities are calibrated on unseen ones.
        """
        return self._holding(self._trained(training.examples(scans, labels, groups)))

    def _trained(self, examples: list[training.Example]) -> PlaqueModel:
        return training.train(
            examples, self.method, self.family, self.n_components, self.random_state
        )

    def _holding(self, model: PlaqueModel) -> Self:
        self.model_, self.classes_ = model, np.array(model.classes)
        return self

    def predict(self, scan: ArrayLike) -> xr.DataArray:
        """Labels on the scan's own grid; 0 marks ring-down, missing samples and shadow.

        "context" weighs the classes equally here, so that a rare one is not drowned. Tissue
        outside the vessel's wall gets a label too; `ivus.measure` counts only what is inside.
        """
        return self._classified(scan, probabilities=False)["labels"]

    def predict_proba(self, scan: ArrayLike) -> xr.DataArray:
        """Calibrated probabilities along a dimension `tissue`, at the training set's prevalence."""
        result = self._classified(scan, probabilities=True)
        names = [TISSUES[label] for label in self.classes_]
        return result[names].to_dataarray("tissue").assign_attrs(result.attrs)

    def _classified(self, scan: ArrayLike, *, probabilities: bool) -> xr.Dataset:
        check_is_fitted(self)
        pullback = Pullback.of(scan)
        return pullback.frames.analysed(
            tissue_maps.PlaqueLabels(
                pullback=pullback, model=self.model_, probabilities=probabilities
            )
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the trained model as versioned JSON."""
        check_is_fitted(self)
        self.model_.save(path, overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> "PlaqueClassifier":
        """A classifier that `save` or ``specklestat ivus train`` wrote."""
        model = PlaqueModel.load(path)
        mixture = model.mixtures[0]
        family = next(name for name, known in FAMILIES.items() if known == mixture.family)
        method = "context" if model.network else "bayes"
        return cls(method, family=family, n_components=len(mixture.weights))._holding(model)

    def cross_validate(
        self, scans: Arrays, labels: Arrays, groups: Sequence[object], *, folds: int = 5
    ) -> "Evaluation":
        """Test on each artery in turn with a model that has seen none of its frames.

        Both methods weigh the classes equally here, as balanced accuracy does. `predict` gives
        Bayes' rule the training set's priors.
        """
        examples = training.examples(scans, labels, groups)
        arteries = pd.factorize(pd.Series([each.group for each in examples], dtype=object))[0]
        count = len(set(arteries))
        if count < 2 or folds < 2:
            raise InputError(
                "Cross-validation needs two folds and labelled frames of two arteries."
            )
        samples, plaques = np.zeros((2, LABEL_COUNT, LABEL_COUNT), int)
        for trains, tests in GroupKFold(min(folds, count)).split(arteries, groups=arteries):
            model = self._trained([examples[at] for at in trains])
            for each in (examples[at] for at in tests):
                model.require_like(each.traits, each.acquisition.kind)
                guess = each.polar.fine(model.classified(each.polar, balanced=True)[0])
                np.add.at(samples, (each.labels, guess), 1)
                wraps = each.acquisition.geometry == "ivus"
                for label, inside in tissue_maps.find_plaques(each.labels, wraps):
                    plaques[label, np.bincount(guess[inside]).argmax()] += 1
        return Evaluation(_confusion(samples), _confusion(plaques).drop(TISSUES[LUMEN]), count)


@dataclass(frozen=True)
class Evaluation:
    """Confusion matrices, with the true class down and the predicted one across."""

    per_pixel: pd.DataFrame
    per_plaque: pd.DataFrame  # each connected plaque takes the commonest prediction in it
    arteries: int

    @property
    def recall(self) -> pd.DataFrame:
        """The share of each class that was recognised."""
        return pd.DataFrame(
            {"per_pixel": _recall(self.per_pixel), "per_plaque": _recall(self.per_plaque)}
        )

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall per pixel."""
        return float(self.recall["per_pixel"].mean())


def _recall(confusion: pd.DataFrame) -> dict[object, float]:
    return {tissue: row[tissue] / row.sum() for tissue, row in confusion.iterrows() if row.any()}


def _confusion(counts: Array) -> pd.DataFrame:
    table = pd.DataFrame(counts[1:], list(TISSUES.values()), ["indeterminate", *TISSUES.values()])
    return table[[*TISSUES.values(), "indeterminate"]].rename_axis("true")
