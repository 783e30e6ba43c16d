import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst


@pytest.mark.parametrize(
    ("names", "graded"),
    [("F0 F1 f2", True), ("0 1 2", True), ("C1 C2 T1", False), ("1 T2 T3", False)],
)
def test_only_one_letter_makes_a_scale(names, graded, tmp_path):
    for seed in range(3):
        np.save(tmp_path / f"{seed}.npy", scenes.rf(seed=seed))
    sst.batch(
        pd.DataFrame({"file": sorted(tmp_path.glob("*.npy")), "group": names.split()}),
        tmp_path / "out",
    )
    assert pd.read_csv(tmp_path / "out/groups.csv").comparison.str.contains("above").all() == graded
