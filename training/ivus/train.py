"""Trains the IVUS network into FOLDER/borders.onnx: python -m training.ivus.train FOLDER."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.draws import Draws, mix
from training.export import write_onnx
from training.ivus.scanners import render_images
from training.ivus.tissues import scenes
from training.ivus.vessels import LINES, ROWS
from training.networks import UNet
from training.train import Length, fit

Batch = tuple[Tensor, ...]  # images, and the edges, marks and emptiness of their scenes
_EDGES, _MARKS = 2, 3
_EDGE_WIDTH = 0.8  # rows (sigma) over which the true edge is spread


def _planes(grey: Tensor) -> Tensor:
    """Stack the standardised grey level, the plain grey level and the radius."""
    centred = grey - grey.mean((2, 3), keepdim=True)
    standard = centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 0.02)
    radius = torch.ones_like(grey).cumsum(2) / grey.shape[2]
    return torch.cat([standard, 3 * grey - 1, 3 * radius - 1.5, torch.ones_like(grey)], dim=1)


def _wrapped(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    (x,) = inputs
    return torch.cat([x[..., -1:], x, x[..., :1]], dim=3)


def build() -> UNet:
    """Build a U-Net whose convolutions wrap around in angle.

    Its first two channels are logits, along each line, of where the lumen and the wall end. The
    means of the others along a line are the logits of `Scenes.marks`.
    """
    network = UNet(_planes, (4, _EDGES + _MARKS), (32, 48, 64, 96, 128), (0, 1, 2, 2, 2))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.padding == (1, 1):
            layer.padding = (1, 0)
            layer.register_forward_pre_hook(_wrapped)
    return network


def loss(logits: Tensor, edges: Tensor, marks: Tensor, empty: Tensor) -> Tensor:
    """Add the cross-entropy of edges and marks to the area between true and found contours."""
    logits, count = logits.float(), logits.shape[2]
    rows = torch.arange(count, device=logits.device).view(-1, 1) + 0.5
    truth = (-(((rows - edges * count) / _EDGE_WIDTH) ** 2) / 2).softmax(2)
    truth, found = mix(truth, 1 / count, empty), logits[:, :_EDGES].log_softmax(2)
    entropy = -(truth * found).sum(2).mean()
    between = ((truth - found.exp()).cumsum(2).square() * rows).sum(2).mean(2)
    area = (edges * count).square().mean((2, 3)) / 2
    marked = logits[:, _EDGES:].mean(2, keepdim=True)
    flags = functional.binary_cross_entropy_with_logits(marked, marks)
    return entropy + 15 * (between / area).mean() + 2 * flags


def batches(device: torch.device, size: int) -> Iterator[Batch]:
    """Yield batches without end. Each scene is imaged by two scanners, and also mirrored."""
    draw = Draws(size * (8 if device.type == "cuda" else 1), device)
    while True:
        scene = scenes(draw)
        for _ in range(2):
            made = render_images(draw, scene).nan_to_num(), scene.edges, scene.marks, scene.empty
            for tensors in (made, [tensor.flip(3) for tensor in made]):
                yield from zip(*(tensor.split(size) for tensor in tensors), strict=True)


def main() -> None:
    """Train, or go on from the checkpoint in the folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=3.1)
    parser.add_argument("--steps", type=int, help="instead of --minutes")
    parser.add_argument("--batch", type=int, default=128)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = build().to(device, memory_format=torch.channels_last)
    fit(
        network,
        lambda batch: loss(network(batch[0]), *batch[1:]),
        batches(device, options.batch),
        Length(options.steps, options.minutes),
        options.folder / "ivus.pt",
    )
    image = torch.rand(1, 1, ROWS // 2, LINES)
    write_onnx(network.cpu().eval(), image, options.folder / "borders.onnx", free={})


if __name__ == "__main__":
    main()
