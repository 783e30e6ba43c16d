"""A pretrained vision transformer that learns the livers first, and then teaches the small network.

None of its weights is shipped.
"""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from training.networks import Residual, standardise

WIDTH = 384  # of DINOv2-small's tokens
_PATCH, _STRIDE = 14, 16  # one of its patches stands for this many pixels of ours
_LAYERS = (3, 6, 9, 12)
PRETRAINED = "facebook/dinov2-small"
COMPONENTS = 96  # of the cached features
_CACHED_GRID = (16, 20)  # patches


class Teacher(nn.Module):
    """DINOv2-small (Oquab and colleagues, 2023) under a small decoder."""

    def __init__(self, source: str) -> None:
        from transformers import Dinov2Model

        super().__init__()
        self.encoder = Dinov2Model.from_pretrained(source, drop_path_rate=0.1).train()
        self.decoder = nn.Sequential(
            nn.Conv2d(len(_LAYERS) * WIDTH, 4 * 96, 1),
            nn.PixelShuffle(2),
            nn.BatchNorm2d(96),
            Residual(96),
            nn.Conv2d(96, 2 * 4, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def predict_with_features(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the logits of the liver and its masses, and the features of two late layers."""
        rows, columns = (side // _STRIDE for side in grey.shape[2:])
        small = functional.interpolate(
            standardise(grey), (rows * _PATCH, columns * _PATCH), mode="bilinear"
        )
        states = self.encoder(small.expand(-1, 3, -1, -1), output_hidden_states=True).hidden_states
        tokens = torch.cat([self.encoder.layernorm(states[layer][:, 1:]) for layer in _LAYERS], 2)
        features = tokens.transpose(1, 2).unflatten(2, (rows, columns))
        logits = functional.interpolate(self.decoder(features), grey.shape[2:], mode="bilinear")
        return logits, features[:, -2 * WIDTH :]

    def forward(self, grey: Tensor) -> Tensor:
        return self.predict_with_features(grey)[0]


@torch.no_grad()
def encode_images(images: list[Image.Image], source: str = PRETRAINED) -> np.ndarray:
    """Compute principal components of the untuned encoder's features, for a student to imitate.

    The result is shaped (image, component, rows, columns). Training warps these maps with their
    images, which on a CPU is far cheaper than running the encoder on every augmented example.
    """
    from transformers import Dinov2Model

    encoder, features = Dinov2Model.from_pretrained(source).bfloat16(), []
    rows, columns = _CACHED_GRID
    for image in images:
        resized = image.resize((columns * _PATCH, rows * _PATCH), Image.BILINEAR)
        grey = standardise(torch.tensor(np.asarray(resized) / 255).float()[None, None])
        output = encoder(grey.expand(-1, 3, -1, -1).bfloat16(), output_hidden_states=True)
        late = [encoder.layernorm(output.hidden_states[layer][0, 1:]) for layer in _LAYERS[2:]]
        features.append(torch.cat(late, 1).float())
    tokens = torch.stack(features)
    tokens -= tokens.mean((0, 1))
    sample = tokens.flatten(0, 1)[::7]
    axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -COMPONENTS:]
    return (tokens @ axes).transpose(1, 2).unflatten(2, (rows, columns)).half().numpy()
