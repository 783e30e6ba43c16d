"""A study's trained classifiers, and the JSON file in which they are saved.

The file holds only names and numbers. Nothing in it is ever run, and it identifies no subject.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from specklestat.core.errors import InputError
from specklestat.core.version import __version__
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.results import require_version
from specklestat.stats.logistic import LogisticModel, Scaling
from specklestat.study.columns import Covariate

FILE_NAME = "classifier.json"
FORMAT, FORMAT_VERSION = "specklestat study classifier", 1


@dataclass(frozen=True)
class TrainedClassifier:
    """A model that was trained on all of a study's observations, and what it applies to."""

    region: str
    visit: str  # It is empty if the study had no visits.
    target: str  # The title of the contrast, such as "malignant against benign".
    positives: list[str]
    negatives: list[str]
    measures: list[str]
    covariates: list[Covariate]
    subjects: int  # The number on which it was trained.
    model: LogisticModel

    @property
    def predictors(self) -> list[str]:
        """The columns that the model takes, in the order of its coefficients."""
        return [*self.measures, *(term for each in self.covariates for term in each.terms)]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a classifier from plain data, and check that its parts fit together."""
        stored = fields["model"]
        arrays = {name: np.array(values, float) for name, values in stored["scaling"].items()}
        numbers = [float(stored[name]) for name in ("intercept", "penalty", "prevalence")]
        model = LogisticModel(Scaling(**arrays), np.array(stored["coefficients"], float), *numbers)
        covariates = [Covariate(c["name"], tuple(c["categories"])) for c in fields["covariates"]]
        fields = fields | {"model": model, "covariates": covariates}
        classifier = cls(**fields)
        vectors = [*arrays.values(), model.coefficients]
        if (
            any(vector.shape != (len(classifier.predictors),) for vector in vectors)
            or not np.isfinite(np.concatenate([*vectors, numbers])).all()
            or not (model.scaling.deviations > 0).all()
            or not 0 < model.prevalence < 1
        ):
            raise InputError("its numbers do not match its predictors. The file is corrupt.")
        return classifier


def write_classifiers(classifiers: Sequence[TrainedClassifier], path: Path) -> None:
    """Write classifiers as JSON."""
    stored = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "specklestat_version": __version__,
        "classifiers": [asdict(each) for each in classifiers],
    }
    text = json.dumps(stored, indent=1, default=lambda values: values.tolist())
    path.write_text(text, encoding="utf-8")


def read_classifiers(path: Path) -> list[TrainedClassifier]:
    """Read the classifiers that a study saved."""
    with explain_read_errors(path):
        stored = json.loads(path.read_bytes())
        is_ours = isinstance(stored, dict) and stored.get("format") == FORMAT
        version = stored["format_version"] if is_ours else None
        require_version(version, FORMAT_VERSION, "study classifier")
        return [TrainedClassifier.from_json(fields) for fields in stored["classifiers"]]
