"""Fine-tunes a shipped network with the breast images. A CPU is enough for this.

    python -m training.finetune breast START.onnx aul.npz breast.npz FOLDER --steps N
    python -m training.finetune outline START.onnx aul.npz breast.npz FOLDER --steps N

An interrupted run resumes from the checkpoint in FOLDER.
"""

import argparse
import random
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training import examples, simulated_prompts
from training.examples import Examples
from training.networks import build
from training.real_scenes import ImagePack
from training.teacher import COMPONENTS
from training.train import Length, batches, confidence_loss, fit, mask_loss, prompt_loss
from training.weights import load_onnx

_BATCH = 16
_PEAK_RATES = {"breast": 8e-4, "outline": 4e-4}


def breast_loss(network: nn.Module, batch: Examples) -> Tensor:
    """Compute the loss against the published masks and the pretrained encoder's features."""
    images, masks, features = batch
    levels = network.levels(images)
    similarity = functional.cosine_similarity(network.imitation(levels[0]).float(), features)
    mask_logits, confidence_logits = network.logits(levels[-1]).float().split(1, dim=1)
    loss = mask_loss(mask_logits, masks, torch.ones_like(masks)) + 1.5 * (1 - similarity.mean())
    return loss + 0.3 * confidence_loss(confidence_logits, masks)


def main() -> None:
    """Fine-tune the network that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=_PEAK_RATES)
    for name in ("start", "livers", "breasts", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, required=True)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    random.seed(0)
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network, breasts = build(options.name).to(device), ImagePack(options.breasts, device)
    if options.name == "breast":
        breasts.halve_resolution()
        make, loss = partial(examples.breast_examples, breasts), partial(breast_loss, network)
        load_onnx(network, options.start, make(32).inputs)
        network.imitation = nn.Conv2d(network.up[0][0].out_channels, COMPONENTS, 1)
    else:
        make = partial(examples.mixed_outline_examples, ImagePack(options.livers, device), breasts)
        loss, first = partial(prompt_loss, network, fraction=1), make(32)
        prompts = simulated_prompts.draw_prompts(first.masks, 1)
        load_onnx(network, options.start, torch.cat([first.inputs, prompts], dim=1))
    network.to(device, memory_format=torch.channels_last)
    checkpoint, length = options.folder / f"{options.name}.pt", Length(options.steps, 0)
    fit(network, loss, batches(make, device, _BATCH), length, checkpoint, _PEAK_RATES[options.name])


if __name__ == "__main__":
    main()
