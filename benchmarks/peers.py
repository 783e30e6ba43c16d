"""Features beside other packages that have them: OpenCV, itk-ultrasound and SAM 2.1."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import specklestat as sst
from benchmarks import baselines, segmentation
from benchmarks.measuring import SIZES, envelope, race
from specklestat.scan.geometry import Geometry
from specklestat.stats.overlap import dice
from training.datasets import read_lesion_mask

_WINDOW, _FRAMES = (33, 9), 32
_LIVERS, _PHANTOM_ATTENUATION = 8, 0.5
_SAM, _EVERY = "facebook/sam2.1-hiera-tiny", 5


def window_maps():
    """Maps of m and omega against OpenCV's box filter, for one frame and for a recording."""
    ours = partial(sst.nakagami, window=_WINDOW, estimator="ml", exclude=False)
    cases = {f"one {size} frame": envelope(shape)[None] for size, shape in SIZES.items()}
    cases[f"{_FRAMES} usual frames"] = np.resize(
        cases["one usual frame"], (_FRAMES, *SIZES["usual"])
    )
    for name, frames in cases.items():
        own, other = race(partial(ours, frames.squeeze()), partial(_map_with_opencv, frames))
        yield {"input": name, "ours (ms)": 1e3 * own, "OpenCV (ms)": 1e3 * other, "x": other / own}


def _map_with_opencv(frames):
    import cv2

    def average(values):
        return cv2.blur(values, _WINDOW[::-1])

    maps = []
    for frame in frames:
        power = cv2.multiply(frame, frame)
        omega = average(power)
        maps.append((baselines.shape_of(cv2.log(omega) - average(cv2.log(power))), omega))
    return maps


def attenuation():
    """The usual box in simulated livers. ITK_PYTHON names a Python that has itk-ultrasound."""
    if not (python := os.environ.get("ITK_PYTHON")):
        sys.exit("Set ITK_PYTHON to a Python that has itk-ultrasound.")
    rng = np.random.default_rng(4)
    phantom = sst.simulate.reference_phantom(rng=rng)
    reference, truths, scans, own = sst.ReferencePhantom.of(phantom), [], [], []
    known = {"reference_attenuation": _PHANTOM_ATTENUATION, "frequency": 3e6}
    for truth in rng.uniform(0.45, 1.1, _LIVERS):
        # ITK takes attenuation to be proportional to frequency, so here it is.
        scan, anatomy = sst.simulate.fatty_liver(truth, attenuation_exponent=1, rng=rng)
        box, start = anatomy["labels"].values > 0, time.process_time()
        found = np.nanmedian(sst.spectral(scan, reference, **known).attenuation.values[box])
        own.append((found, time.process_time() - start))
        truths.append(truth)
        scans.append(scan.values.astype(np.float32))
    with TemporaryDirectory() as scratch:
        path, frames = Path(scratch, "scans.npz"), phantom.values.astype(np.float32)
        scale = {"spacing": Geometry.of(scan).spacing, "megahertz": scan.attrs["fs"] / 1e6}
        np.savez(path, scans=scans, phantom=frames, box=box, **scale)
        script = Path(__file__).with_name("itk_attenuation.py")
        other = json.loads(subprocess.check_output([python, script, path]))
    other = np.add(other, (_PHANTOM_ATTENUATION, 0))
    for name, (values, seconds) in (("specklestat", np.transpose(own)), ("ITK", other.T)):
        errors = values - truths
        yield {
            "package": name,
            "bias": errors.mean(),
            "deviation": errors.std(),
            "CPU (s)": np.median(seconds),
        }


def prompts():
    """One click and a loose box in every fifth test image with a lesion, beside untuned SAM."""
    rng, segment_with_sam, rows = np.random.default_rng(0), _load_sam(), []
    for organ in ("liver", "breast"):
        cases = ((path, read_lesion_mask(path)) for path in segmentation.list_test_images(organ))
        for path, mass in [case for case in cases if case[1].any()][::_EVERY]:
            scan = sst.read(path)
            click, box = segmentation.draw_click(mass, rng), segmentation.draw_box(mass, rng)
            for name, segment in (("specklestat", _segment), ("SAM 2.1 tiny", segment_with_sam)):
                *masks, seconds = segment(scan, click, box)
                scores = dict(
                    zip(("click", "box"), (dice(each, mass) for each in masks), strict=True)
                )
                rows.append({"organ": organ, "model": name, **scores, "CPU (s)": seconds})
    for (organ, name), part in pd.DataFrame(rows).groupby(["organ", "model"], sort=False):
        means = part.mean(numeric_only=True).to_dict()
        yield {"organ": organ, "images": len(part), "model": name, **means}


def _segment(scan, click, box):
    """Return the masks for the click and the box, and the time until the first of them."""
    start = time.process_time()
    clicked = sst.locate(scan, seed=click).labels.values > 0
    seconds = time.process_time() - start
    return clicked, sst.locate(scan, box=box).labels.values > 0, seconds


def _load_sam():
    import torch
    from torch.nn.functional import interpolate
    from transformers import Sam2Model

    model = Sam2Model.from_pretrained(_SAM).eval()
    side = model.config.prompt_encoder_config.image_size
    # It was trained on colour images that were normalised as those of ImageNet are.
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    @torch.no_grad()
    def segment(scan, click, box):
        start, grey = time.process_time(), torch.tensor(scan.values / 255).float()[None, None]
        image = interpolate(grey, (side, side), mode="bilinear", antialias=True)
        features = model.get_image_embeddings((image - mean) / deviation)

        def to_xy(points):
            return torch.tensor((np.divide(points, scan.shape) * side)[..., ::-1].copy()).float()

        def predict(**prompt):
            found = model(image_embeddings=features, **prompt)
            best = found.pred_masks[0, 0, found.iou_scores.argmax()][None, None]
            return interpolate(best, scan.shape, mode="bilinear")[0, 0].numpy() > 0

        positive = torch.ones((1, 1, 1), dtype=torch.int64)
        clicked = predict(input_points=to_xy(click).view(1, 1, 1, 2), input_labels=positive)
        seconds = time.process_time() - start
        return (
            clicked,
            predict(input_boxes=to_xy(box).view(1, 1, 4), multimask_output=False),
            seconds,
        )

    return segment
