"""A batch of examples: the input, the true masks, and the weight of each pixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from training import anatomy
from training.draws import blur
from training.scene import Scene


class Examples(NamedTuple):
    """Tensors of (batch, channels, rows, columns)."""

    inputs: Tensor
    masks: Tensor
    weights: Tensor


def shuffle(parts: list[Examples]) -> Examples:
    """Join batches of examples in random order."""
    joined = [torch.cat(tensors) for tensors in zip(*parts, strict=True)]
    order = torch.randperm(len(joined[0]), device=joined[0].device)
    return Examples(*(tensor[order] for tensor in joined))


def add_mimics(scene: Scene, often: float) -> None:
    """Add vessels, cysts and reflectors."""
    for radii in ((0.008, 0.04), (0.008, 0.04), (0.02, 0.12)):
        anatomy.add_fluid(scene, 0.5 * often, radii)
        anatomy.add_reflector(scene, 0.6 * often)


def find_room(tissue: Tensor, scene: Scene) -> Tensor:
    """Weigh each pixel by how much tissue without a lesion lies around it."""
    return blur(tissue * (1 - scene.lesion), 8) ** 6
