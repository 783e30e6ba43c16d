"""How often a study without any true effect finds one. Its scans are simulated."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import specklestat as sst
from specklestat.io.manifest import read_manifest
from specklestat.simulate.speckle import nakagami_speckle
from specklestat.study.design import Design
from specklestat.study.findings import SIGNIFICANCE_LEVEL, Findings
from specklestat.study.settings import StudySettings
from specklestat.toolkit.study_step import Measure

MEASURES = ["m", "alpha", "entropy"]
POOL, SUBJECTS, STUDIES = 80, 24, 1000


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
