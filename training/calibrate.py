"""Fits the score of a shipped organ's candidates on the held-out images.

    python -m training.calibrate liver aul/train aul.npz
    python -m training.calibrate breast breast/train breast.npz

Copy the fit that it prints into `calibration` in the organ's JSON file.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import specklestat as sst
from specklestat.lesions.bmode import BmodeImage, prepare_images, resize
from specklestat.lesions.organ_segmentation import OrganSegmentation
from specklestat.lesions.organs import load_shipped_organs
from specklestat.stats.overlap import dice
from training.datasets import MATCHING_DICE, read_lesion_mask


def calibrate(organ: str, folder: Path, pack: Path) -> None:
    """Print the logistic fit, and what each threshold on its score would find."""
    stored, rows, is_normal = np.load(pack), [], []
    for number, name in enumerate(stored["names"][stored["held_out"]]):
        path = folder / f"{name}.jpg"
        image = BmodeImage.of(prepare_images(sst.read(path))[0])
        truth = read_lesion_mask(path)[image.area]
        is_normal.append(not truth.any())
        for found in OrganSegmentation(load_shipped_organs()[organ], image.grey).detections:
            inside = resize(found.probability, truth.shape) > found.probability.max() / 2
            rows.append((number, dice(inside, truth) > MATCHING_DICE, *found.evidence))
    table, normal = np.array(rows), np.array(is_normal)
    images, is_real, evidence = table[:, 0].astype(int), table[:, 1] > 0, table[:, 2:]
    fit = LogisticRegression().fit(evidence, is_real)
    print(f"{len(rows)} regions; fit {np.r_[fit.intercept_, fit.coef_[0]].round(2).tolist()}")
    scores = fit.predict_proba(evidence)[:, 1]
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        kept = scores >= threshold
        found, false = (len(set(images[kept & part])) for part in (is_real, normal[images]))
        print(
            f"score {threshold}: {found} of {(~normal).sum()} lesions, {(kept & ~is_real).sum()} "
            f"false regions, {false} of {normal.sum()} normal images"
        )


if __name__ == "__main__":
    calibrate(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
