"""Fine-tunes a network from its ONNX file. A CPU is enough for this.

    python -m training.finetune NAME START.onnx aul.npz breast.npz FOLDER --steps N

An interrupted run resumes from the checkpoint in FOLDER.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from training import losses, simulated_prompts
from training.breast_examples import breast_examples
from training.examples import Examples
from training.liver_examples import cautious_liver_examples
from training.networks import build
from training.outline_examples import outline_examples
from training.real_scenes import ImagePack
from training.speckle_examples import speckle_examples
from training.teacher import COMPONENTS
from training.train import Length, batches, fit
from training.weights import load_onnx


class Recipe(NamedTuple):
    """How one network is fine-tuned."""

    make: Callable[[ImagePack, ImagePack, int], Examples]
    loss: Callable[[nn.Module, Examples], Tensor]
    peak_rate: float
    uses: int  # of each example
    is_coarse: bool  # Its examples need only half the images' resolution.


_BATCH = 16
_LIVER = Recipe(cautious_liver_examples, losses.liver_loss, 3e-4, 3, is_coarse=False)
_RECIPES = {
    "liver-1": _LIVER,
    "liver-2": _LIVER,
    "breast": Recipe(breast_examples, losses.breast_loss, 8e-4, 3, is_coarse=True),
    "outline": Recipe(outline_examples, losses.outline_loss, 6e-4, 2, is_coarse=False),
    "speckle": Recipe(speckle_examples, losses.speckle_loss, 5e-4, 4, is_coarse=True),
}


def main() -> None:
    """Fine-tune the network that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=_RECIPES)
    for name in ("start", "livers", "breasts", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all-images", action="store_true", help="once every setting is chosen")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    recipe = _RECIPES[options.name]
    held_out = None if options.all_images else False
    packs = [ImagePack(path, device, held_out) for path in (options.livers, options.breasts)]
    for pack in packs if recipe.is_coarse else ():
        pack.halve_resolution()
    make = partial(recipe.make, *packs)
    first, network = make(32), build(options.name).to(device)
    inputs = first.inputs
    if network.inputs > inputs.shape[1]:
        inputs = torch.cat([inputs, simulated_prompts.draw_prompts(first.masks[:, :1], 1)], dim=1)
    load_onnx(network, options.start, inputs)
    if options.name == "breast":
        network.imitation = nn.Conv2d(network.up[0][0].out_channels, COMPONENTS, 1)
    network.to(device, memory_format=torch.channels_last)
    source, length = batches(make, device, _BATCH, recipe.uses), Length(options.steps, 0)
    checkpoint = options.folder / f"{options.name}.pt"
    fit(network, partial(recipe.loss, network), source, length, checkpoint, recipe.peak_rate)


if __name__ == "__main__":
    main()
