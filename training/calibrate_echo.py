"""Shows what each limit on the speckle network's confidence would find.

    python -m training.calibrate_echo aul.npz breast.npz

The scenes are simulated echo, half of it over the anatomy of the held-out images. The product's
limit is the lowest at which at most one in ten frames without a lesion gets a candidate.
"""

import random
import sys
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from specklestat.lesions.echo_channels import EchoChannels
from specklestat.lesions.echo_search import EchoSearch
from specklestat.stats.overlap import dice
from training.real_scenes import ImagePack
from training.speckle_examples import speckle_examples

_ROUNDS, _FOUND_DICE = 60, 0.5


def calibrate(livers: Path, breasts: Path) -> None:
    """Print the false alarms and the lesions that are found, for a range of limits."""
    random.seed(1)
    torch.manual_seed(1)
    packs = [ImagePack(path, torch.device("cpu"), held_out=True) for path in (livers, breasts)]
    for pack in packs:
        pack.halve_resolution()
    false, real = [], []  # The highest confidence in each clear frame, and in each lesion.
    for _ in range(_ROUNDS):
        made = speckle_examples(*packs, 32)
        for (level, gap, present), masks in zip(
            made.inputs.numpy(), made.masks.numpy(), strict=True
        ):
            search = EchoSearch(None)
            search.channels = EchoChannels(level, gap, present > 0)
            found = [(confidence, own > 0.5) for confidence, own in search.propose_regions()]
            lesions, count = ndimage.label(masks[1] > 0.5)
            if not count:
                false.append(max((confidence for confidence, _ in found), default=-np.inf))
            for lesion in (lesions == number for number in range(1, count + 1)):
                matching = [each for each, inside in found if dice(inside, lesion) > _FOUND_DICE]
                real.append(max(matching, default=-np.inf))
    for limit in np.arange(-2, 2.1, 0.25):
        print(
            f"limit {limit}: {np.mean(np.greater(false, limit)):.1%} of {len(false)} clear frames, "
            f"{np.mean(np.greater(real, limit)):.1%} of {len(real)} lesions"
        )


if __name__ == "__main__":
    calibrate(Path(sys.argv[1]), Path(sys.argv[2]))
