"""The plaque classifier, and its cross-validation on arteries that it has not seen."""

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
    """A classifier of lumen, lipidic, fibrotic and calcified tissue, trained on your own labels.

    Parameters
    ----------
    method : {"context", "bayes"}
        "bayes" fits one mixture to each class, and applies Bayes' rule to each sample on its own.
        "context" is a small neural network. Its features are the brightness relative to the frame's
        vessel wall, the texture, and the echo in front of and behind the sample. Gain does not
        affect it, and it gives acoustic shadows the label 0.
    family : {"gamma", "nakagami", "rayleigh"}
        The family of distributions from which the mixtures are made.
    n_components : int
        The number of components in each class's mixture.
    random_state : int
        The seed for training the network.

    Attributes
    ----------
    model_ : PlaqueModel
        The trained model.
    classes_ : numpy.ndarray
        The labels of the tissues that occurred in training.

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
        """Train on polar or Cartesian scans and their labels.

        The labels lie on each scan's grid: 0 is unlabelled, 1 lumen, 2 lipidic, 3 fibrotic and 4
        calcified. `groups` names each scan's artery, so that the probabilities can be calibrated on
        arteries that were held out of training.
        """
        return self._set_model(self._train_model(training.collect_examples(scans, labels, groups)))

    def _train_model(self, examples: list[training.Example]) -> PlaqueModel:
        return training.train(
            examples, self.method, self.family, self.n_components, self.random_state
        )

    def _set_model(self, model: PlaqueModel) -> Self:
        self.model_, self.classes_ = model, np.array(model.classes)
        return self

    def predict(self, scan: ArrayLike) -> xr.DataArray:
        """Return labels on the scan's own grid, with 0 for ring-down, missing samples and shadow.

        The method "context" weights the classes equally here, so that it still finds a rare class.
        Tissue outside the vessel wall is labelled too, but `ivus.measure` counts only what is
        inside.
        """
        return self._classify(scan, probabilities=False)["labels"]

    def predict_proba(self, scan: ArrayLike) -> xr.DataArray:
        """Return calibrated probabilities along a dimension `tissue`.

        They assume that each tissue is as common as it was in the training set.
        """
        result = self._classify(scan, probabilities=True)
        names = [TISSUES[label] for label in self.classes_]
        return result[names].to_dataarray("tissue").assign_attrs(result.attrs)

    def _classify(self, scan: ArrayLike, *, probabilities: bool) -> xr.Dataset:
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
        """Load a classifier that `save` or ``specklestat ivus train`` wrote."""
        model = PlaqueModel.load(path)
        mixture = model.mixtures[0]
        family = next(name for name, known in FAMILIES.items() if known == mixture.family)
        method = "context" if model.network else "bayes"
        return cls(method, family=family, n_components=len(mixture.weights))._set_model(model)

    def cross_validate(
        self, scans: Arrays, labels: Arrays, groups: Sequence[object], *, folds: int = 5
    ) -> "Evaluation":
        """Test on each artery with a model that was trained on none of its frames.

        Both methods weight the classes equally here, as balanced accuracy does. In `predict`,
        Bayes' rule uses the priors of the training set instead.
        """
        examples = training.collect_examples(scans, labels, groups)
        arteries = pd.factorize(pd.Series([each.group for each in examples], dtype=object))[0]
        count = len(set(arteries))
        if count < 2 or folds < 2:
            raise InputError(
                "Cross-validation needs at least two folds, and labelled frames of at least two "
                "arteries."
            )
        samples, plaques = np.zeros((2, LABEL_COUNT, LABEL_COUNT), int)
        for train_indices, test_indices in GroupKFold(min(folds, count)).split(
            arteries, groups=arteries
        ):
            model = self._train_model([examples[index] for index in train_indices])
            for each in (examples[index] for index in test_indices):
                model.require_similar_acquisition(each.parameters, each.acquisition.kind)
                predicted = each.polar.to_frame_grid(model.classify(each.polar, balanced=True)[0])
                np.add.at(samples, (each.labels, predicted), 1)
                wraps = each.acquisition.geometry == "ivus"
                for label, inside in tissue_maps.find_plaques(each.labels, wraps):
                    plaques[label, np.bincount(predicted[inside]).argmax()] += 1
        return Evaluation(
            _label_confusion_matrix(samples),
            _label_confusion_matrix(plaques).drop(TISSUES[LUMEN]),
            count,
        )


@dataclass(frozen=True)
class Evaluation:
    """The confusion matrices of a cross-validation, with a row for each true class."""

    per_pixel: pd.DataFrame
    per_plaque: pd.DataFrame  # Each connected plaque takes its most frequent prediction.
    arteries: int

    @property
    def recall(self) -> pd.DataFrame:
        """The fraction of each true class that was predicted correctly."""
        return pd.DataFrame(
            {
                "per_pixel": _compute_recall(self.per_pixel),
                "per_plaque": _compute_recall(self.per_plaque),
            }
        )

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls per pixel."""
        return float(self.recall["per_pixel"].mean())


def _compute_recall(confusion: pd.DataFrame) -> dict[object, float]:
    return {tissue: row[tissue] / row.sum() for tissue, row in confusion.iterrows() if row.any()}


def _label_confusion_matrix(counts: Array) -> pd.DataFrame:
    """Label a matrix of counts, in which the prediction 0 becomes the column "indeterminate"."""
    table = pd.DataFrame(counts[1:], list(TISSUES.values()), ["indeterminate", *TISSUES.values()])
    return table[[*TISSUES.values(), "indeterminate"]].rename_axis("true")
