"""How often a study finds an effect that is not there, and how true its AUCs are.

All the data are simulated.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import specklestat as sst
from specklestat.io.manifest import read_manifest
from specklestat.simulate.speckle import nakagami_speckle
from specklestat.stats.cross_validation import cross_validate_classifier
from specklestat.stats.logistic import train_logistic
from specklestat.stats.regression import regress
from specklestat.stats.roc import Outcomes, auc, auc_interval
from specklestat.study.design import Design
from specklestat.study.findings import SIGNIFICANCE_LEVEL, Findings
from specklestat.study.settings import StudySettings
from specklestat.toolkit.study_step import Measure

MEASURES = ["m", "alpha", "entropy"]
POOL, SUBJECTS, STUDIES, CLASSIFIERS = 80, 24, 1000, 100


def false_findings() -> Iterator[dict[str, object]]:
    """Subjects differ, and have two scans each. Every label is drawn at random."""
    rng = np.random.default_rng(0)
    pool = np.array([[_measured(m, rng) for _ in range(2)] for m in rng.uniform(0.6, 0.95, POOL)])
    subject = np.arange(2 * SUBJECTS) // 2
    designs = {
        "two groups": lambda: {"group": np.where(subject % 2, "a", "b")},
        "four grades": lambda: {"grade": subject % 4},
        "before and after": lambda: {"visit": ["before", "after"] * SUBJECTS},
        "a reference": lambda: {"pdff": rng.lognormal(2, 0.7, SUBJECTS).round(1)[subject]},
    }
    for name, labels in designs.items():
        raw, found = [], []
        for _ in range(STUDIES):
            chosen = rng.choice(pool, SUBJECTS, replace=False)
            values = np.concatenate([rng.permutation(pair) for pair in chosen])
            entries = read_manifest(pd.DataFrame({"file": "", "subject": subject} | labels()))
            design = Design.of(entries, StudySettings())
            scans = (
                pd.DataFrame(values, columns=MEASURES)
                .assign(region=1, key=range(len(values)))
                .join(design.labels)
            )
            findings = Findings(scans, design, list(map(Measure.named, MEASURES)))
            raw += [table[["measure", "p"]] for table in findings.tests.values() if len(table)]
            adjusted = pd.concat(t["p_adjusted"] for t in findings.tests.values() if len(t))
            found.append(adjusted.min() < SIGNIFICANCE_LEVEL)
        tests = pd.concat(raw)
        rates = (tests["p"] < SIGNIFICANCE_LEVEL).groupby(tests["measure"]).mean()
        yield {
            "design": name,
            "comparisons": adjusted.count(),
            **{f"p under 0.05, {each}": f"{rates[each]:.1%}" for each in MEASURES},
            "studies with any p_adjusted under 0.05": f"{np.mean(found):.1%}",
        }


def _measured(m: float, rng: np.random.Generator) -> list[float]:
    scan = nakagami_speckle(np.full((256, 64), m), 1, (4, 2), rng=rng)
    return sst.region_statistics(scan, model=["homodyned-k", "entropy"]).loc[0, MEASURES].tolist()


def adjusted_tests() -> Iterator[dict[str, object]]:
    """Groups differ in age, on which the measure depends, but do not differ at equal ages."""
    rng = np.random.default_rng(0)
    designs = {  # The sizes of the groups, the smaller one's SD, and the most lesions of a subject.
        "15 and 15 subjects": (15, 15, 1, 1),
        "6 and 30 subjects, the 6 with twice the SD": (6, 30, 2, 1),
        "15 and 15 subjects, with 1 to 4 lesions each": (15, 15, 1, 4),
    }
    for name, (cases, controls, spread, most) in designs.items():
        p = []
        for _ in range(STUDIES):
            is_case = np.arange(cases + controls) < cases
            age = rng.normal(50 + 8 * is_case, 10)
            means = rng.normal(0.1 * age, np.where(is_case, spread, 1))
            subject = np.repeat(np.arange(len(age)), rng.integers(1, most + 1, len(age)))
            measure = rng.normal(means[subject], 0.5)
            fit = regress(measure, 1.0 * is_case[subject, None], age[subject, None], subject)
            p.append(fit["p"])
        yield {"design": name, "p under 0.05": f"{np.mean(np.array(p) < SIGNIFICANCE_LEVEL):.1%}"}


def classifiers() -> Iterator[dict[str, object]]:
    """The cross-validated AUC, against the AUC of the saved model in 4,000 new subjects."""
    rng = np.random.default_rng(0)

    def draw(count: int, effect: float) -> tuple[np.ndarray, Outcomes]:
        is_case = np.arange(count) < 0.4 * count
        values = rng.normal(size=(count, 12)) + 0.7 * rng.normal(size=(count, 1))
        values[:, :4] += effect * is_case[:, None]
        return values, Outcomes(is_case, np.arange(count))

    for count, effect in ((40, 0), (40, 1), (120, 0), (120, 1)):
        found = []
        for _ in range(CLASSIFIERS):
            (values, outcomes), (new, truth) = draw(count, effect), draw(4000, effect)
            result = cross_validate_classifier(pd.DataFrame(values), outcomes)
            true = auc(*truth.split(train_logistic(values, outcomes).predict_log_odds(new)))
            area = auc_interval(result.log_odds, outcomes, result.variance_factor)
            found.append((area.value, true, area.low <= true <= area.high))
        estimated, true, covered = np.mean(found, axis=0)
        yield {
            "subjects": count,
            "effect (SD)": effect,
            "cross-validated AUC": f"{estimated:.3f}",
            "AUC in new subjects": f"{true:.3f}",
            "intervals that cover it": f"{covered:.0%}",
        }
