"""Adds the test for the organ to a liver network, as a further output channel.

    python -m training.presence liver-1.onnx aul.npz breast.npz RESULT.onnx

The test is a logistic regression on the frozen network's features, so the masks do not change. It
learns from livers, and from breasts and simulated scenes in which the network sees a liver. So it
needs a network that was not fine-tuned on those scenes, and that many of them deceive.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch.nn import functional

from training.draws import mean_over
from training.export import write_onnx
from training.liver_examples import (
    cautious_liver_examples,
    liver_examples,
    other_organ_examples,
)
from training.networks import UNet, build
from training.real_scenes import ImagePack
from training.weights import load_onnx

_SHAPE = (320, 384)  # The size at which the product runs this network.
_MIN_LIVER = 0.03  # The fraction of an image below which the product finds no liver anyway.
_PENALTIES = (0.003, 0.01, 0.03, 0.1)  # The inverse strengths of regularisation that are tried.


class WithPresence(nn.Module):
    """A liver network with one more channel: the logit that the image shows a liver at all."""

    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.network = network
        widths = [block[0].out_channels for block in network.up]
        self.classifier = nn.Linear(sum(widths) + widths[0], 1)

    def describe(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the mean features of the supposed liver and of the whole image."""
        levels = self.network.levels(images)
        logits = self.network.logits(levels[-1])
        liver, means = logits[:, :1].float().sigmoid(), [levels[0].float().mean((2, 3))]
        for level in reversed(levels):
            liver = functional.avg_pool2d(liver, 2)
            means.append(mean_over(level.float(), liver).flatten(1))
        return logits, (torch.cat(means, dim=1) + 1e-6).sqrt()

    def forward(self, images: Tensor) -> Tensor:
        logits, features = self.describe(images)
        presence = self.classifier(features)[..., None, None] + torch.zeros_like(logits[:, :1])
        return torch.cat([logits, presence], dim=1)


def draw_scenes(livers: ImagePack, breasts: ImagePack) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield batches of images, and whether each shows a liver."""
    for made in (cautious_liver_examples(livers, breasts, 32), other_organ_examples(breasts, 32)):
        images = functional.interpolate(made.inputs, _SHAPE, mode="bilinear")
        yield images, made.masks[:, 0].mean((1, 2)) > _MIN_LIVER


@torch.no_grad()
def collect(
    model: WithPresence, packs: list[ImagePack], rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the features and labels of the scenes in which the network sees a liver."""
    features, labels = [], []
    for _ in range(rounds):
        for images, has_liver in draw_scenes(*packs):
            with torch.autocast("cpu", torch.bfloat16):
                logits, own = model.describe(images)
            is_seen = (logits[:, 0] > 0).float().mean((1, 2)) > _MIN_LIVER
            features.append(own[is_seen])
            labels.append(has_liver[is_seen])
    return torch.cat(features).numpy(), torch.cat(labels).numpy()


def main() -> None:
    """Fit the test, choose its regularisation on the held-out images, and write the network."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("start", "livers", "breasts", "result"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=40, help="of 80 scenes each")
    options = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    training, held_out = (
        [ImagePack(pack, torch.device("cpu"), side) for pack in (options.livers, options.breasts)]
        for side in (False, True)
    )
    for pack in (*training, *held_out):
        pack.halve_resolution()
    network = build("liver")
    load_onnx(network, options.start, liver_examples(*training, 32).inputs[:4])
    model = WithPresence(network).eval().to(memory_format=torch.channels_last)
    features, labels = collect(model, training, options.rounds)
    test_features, test_labels = collect(model, held_out, options.rounds // 5)
    scaler = StandardScaler().fit(features)
    features, test_features = scaler.transform(features), scaler.transform(test_features)
    fits = [LogisticRegression(C=each, max_iter=2000).fit(features, labels) for each in _PENALTIES]
    fit = min(fits, key=lambda each: log_loss(test_labels, each.predict_proba(test_features)))
    probability = fit.predict_proba(test_features)[:, 1]
    print(f"C {fit.C}; held out: {test_labels.sum()} livers, {(~test_labels).sum()} others")
    for cut in (0.1, 0.2, 0.3, 0.5, 0.7):
        refused, accepted = (probability < cut)[test_labels], (probability >= cut)[~test_labels]
        print(f"cut {cut}: livers refused {refused.mean():.3f}, others kept {accepted.mean():.3f}")
    weights = fit.coef_ / scaler.scale_
    model.classifier.weight.data = torch.tensor(weights).float()
    model.classifier.bias.data = torch.tensor(fit.intercept_ - weights @ scaler.mean_).float()
    write_onnx(model, torch.rand(1, 1, *_SHAPE), options.result, free={})


if __name__ == "__main__":
    main()
