"""Lesion features against MIRP, and against the descriptors that radiologists gave.

MIRP has a copyleft licence, so it lives in an environment of its own. Set MIRP_PYTHON to that
environment's Python. Run as a script there, this file measures the images that it is sent.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MIRP_NAMES = {
    "level_mean": "stat_mean",
    "level_sd": "stat_var",
    "level_skewness": "stat_skew",
    "level_kurtosis": "stat_kurt",
    "level_entropy": "ih_entropy_fbn_n32",
    "glcm_contrast": "cm_contrast_d1_2d_s_mrg_fbn_n32",
    "glcm_correlation": "cm_corr_d1_2d_s_mrg_fbn_n32",
    "glcm_inverse_difference": "cm_inv_diff_d1_2d_s_mrg_fbn_n32",
}
TEXTURE_FAMILIES = ["statistics", "intensity_histogram", "glcm"]
DESCRIPTORS = [  # a feature, the radiologists' column, and the words for its high and low values
    ("solidity", "shape", ["oval", "round"], ["irregular"]),
    ("lobulations", "shape", ["irregular"], ["oval", "round"]),
    ("margin_sharpness", "margin", ["circumscribed"], ["not circumscribed"]),
    ("echogenicity", "echogenicity", ["isoechoic", "hyperechoic"], ["anechoic", "hypoechoic"]),
    ("posterior_echo", "posterior", ["enhancement"], ["shadowing"]),
    ("halo", "halo", ["yes"], ["no"]),
]


def read_cases(side, count=None):
    """The BrEaST cases with one lesion: their rows of the manifest, scans and masks."""
    import pandas as pd

    import specklestat as sst

    if not (folder := Path(os.environ.get("SPECKLESTAT_DATA", "data")) / "breast").is_dir():
        sys.exit("Set SPECKLESTAT_DATA to a folder that holds breast/train.csv and test.csv.")
    rows = pd.read_csv(folder / f"{side}.csv").query("source == 'BrEaST' and several == 'no'")
    rows = rows.dropna(subset="roi").head(count).reset_index(drop=True)
    scans = [sst.read(folder / file) for file in rows["file"]]
    masks = [sst.read_mask(folder / roi, scan) for roi, scan in zip(rows.roi, scans, strict=True)]
    return rows, scans, [np.asarray(mask) > 0 for mask in masks]


def against_radiologists():
    import pandas as pd
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    import specklestat as sst

    for sides in (["train"], ["test"], ["train", "test"]):
        cases = [read_cases(side) for side in sides]
        words = pd.concat([rows for rows, *_ in cases], ignore_index=True)
        pairs = [pair for _, *both in cases for pair in zip(*both, strict=True)]
        table = pd.concat([sst.lesion_table(*pair) for pair in pairs], ignore_index=True)
        table = table.drop(columns=["frame", "candidate", "sample", "line"])
        table = table.select_dtypes("number").dropna(axis=1, how="all")
        table = table.fillna(table.median())
        row = {"cases": f"{' and '.join(sides)} ({len(table)})"}
        for feature, column, high, low in DESCRIPTORS:
            told = words[column].isin(high + low)
            row[feature] = roc_auc_score(words[column][told].isin(high), table[feature][told])
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0)
        scores = cross_val_score(
            model, table, words.group == "malignant", cv=folds, scoring="roc_auc"
        )
        yield row | {"malignancy": scores.mean()}


def against_mirp():
    import specklestat as sst
    from specklestat.lesions.features.texture import measure_texture

    _, scans, masks = read_cases("train", 12)  # MIRP takes seconds for the shape of each
    arrays = {f"image{n}": scan.values for n, scan in enumerate(scans)}
    arrays |= {f"mask{n}": mask for n, mask in enumerate(masks)}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "cases.npz", **arrays)
        subprocess.run([os.environ["MIRP_PYTHON"], "-P", __file__, folder], check=True)
        theirs = json.loads((Path(folder) / "mirp.json").read_text())

    def texture(scan, mask):
        return measure_texture(np.where(mask, scan.values.astype(np.float32), np.nan))

    for name, measure in (("texture", texture), ("texture and shape", sst.lesion_table)):
        ours, seconds = time_cases(measure, list(zip(scans, masks, strict=True)))
        values, their_seconds = theirs[name]
        differences = [
            abs(float(np.squeeze(own[feature])) / other[feature] - 1)
            for own, other in zip(ours, values, strict=True)
            for feature in MIRP_NAMES
        ]
        yield {
            "features": name,
            "MIRP (ms)": 1000 * their_seconds,
            "specklestat (ms)": 1000 * seconds,
            "times as fast": their_seconds / seconds,
            "median relative difference": float(np.median(differences)),
            "largest": max(differences),
        }


def time_cases(measure, cases):
    """Each case's result, and the processor time for one, after a first call has warmed up."""
    measure(*cases[0])
    start = time.process_time()
    return [measure(*case) for case in cases], (time.process_time() - start) / len(cases)


def measure_with_mirp(image, mask, families=TEXTURE_FAMILIES):
    from mirp import extract_features

    [table] = extract_features(
        image=image[None].astype(float),
        mask=mask[None].astype(np.uint8),
        by_slice=True,
        base_feature_families=families,
        base_discretisation_method="fixed_bin_number",
        base_discretisation_n_bins=32,
        glcm_spatial_method="2d_slice_merge",
    )
    values = {ours: float(table[theirs].iloc[0]) for ours, theirs in MIRP_NAMES.items()}
    return values | {"level_sd": values["level_sd"] ** 0.5}


def measure_shape_with_mirp(image, mask):
    return measure_with_mirp(image, mask, [*TEXTURE_FAMILIES, "morphology"])


if __name__ == "__main__":
    import logging

    logging.disable(logging.WARNING)
    sent = dict(np.load(Path(sys.argv[1]) / "cases.npz"))
    sent_cases = [(sent[f"image{n}"], sent[f"mask{n}"]) for n in range(len(sent) // 2)]
    results = {
        "texture": time_cases(measure_with_mirp, sent_cases),
        "texture and shape": time_cases(measure_shape_with_mirp, sent_cases),
    }
    (Path(sys.argv[1]) / "mirp.json").write_text(json.dumps(results))
