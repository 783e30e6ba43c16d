"""Random numbers and smooth fields for a batch, shaped (batch, 1, rows, columns)."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Draws:
    """Random numbers, with one draw for each member of a batch."""

    count: int
    device: torch.device

    def uniform(self, low: float | Tensor = 0.0, high: float | Tensor = 1.0) -> Tensor:
        """Draw uniformly between two limits."""
        return low + (high - low) * torch.rand(self.count, 1, 1, 1, device=self.device)

    def around(self, reach: float | Tensor) -> Tensor:
        """Draw uniformly within `reach` of zero."""
        return self.uniform(-reach, reach)

    def scale(self, low: float, high: float) -> Tensor:
        """Draw between two limits, uniformly in the logarithm."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def bernoulli(self, probability: float | Tensor) -> Tensor:
        """Draw 1 with this probability, and otherwise 0."""
        return (self.uniform() < probability).float()

    def sign(self) -> Tensor:
        """Draw 1 or -1."""
        return 2 * self.bernoulli(0.5) - 1

    def field(self, like: Tensor, rows: int, columns: int) -> Tensor:
        """Draw smooth noise of about unit variance, with so many periods down and across."""
        noise = torch.randn(self.count, 1, rows + 1, columns + 1, device=self.device)
        return 1.15 * functional.interpolate(
            noise, like.shape[-2:], mode="bicubic", align_corners=True
        )

    def noise_at(self, down: Tensor, across: Tensor) -> Tensor:
        """Sample noise of about unit variance, whose correlation length is about 1."""
        noise = torch.randn(self.count, 1, 65, 65, device=self.device)
        return 1.5 * sample(noise, across / 32, down / 32, "reflection")

    def place(self, weights: Tensor, *coordinates: Tensor) -> list[Tensor]:
        """Draw the coordinates of one pixel, with a probability proportional to `weights`."""
        race = (weights + 1e-12) / torch.empty_like(weights).exponential_()
        winner = race.flatten(1).argmax(1, keepdim=True)
        return [
            values.expand_as(weights).flatten(1).gather(1, winner)[..., None, None]
            for values in coordinates
        ]


def grid(shape: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Compute the pixels' centres down and across, from -1 to 1."""
    down, across = ((torch.arange(n, device=device) + 0.5) * 2 / n - 1 for n in shape[-2:])
    return down.view(1, 1, -1, 1), across.view(1, 1, 1, -1)


def sample(channels: Tensor, across: Tensor, down: Tensor, outside: str = "zeros") -> Tensor:
    """Interpolate channels at coordinates that run from -1 to 1."""
    places = torch.stack(torch.broadcast_tensors(across, down), dim=-1)[:, 0]
    return functional.grid_sample(channels, places, padding_mode=outside, align_corners=False)


def blur(channels: Tensor, reach: int) -> Tensor:
    """Compute the moving average within `reach` pixels."""
    down, across = (_averaging_matrix(n, reach, channels.device) for n in channels.shape[2:])
    with torch.autocast(channels.device.type, enabled=False):
        return down @ channels.float() @ across.T


@cache
def _averaging_matrix(length: int, reach: int, device: torch.device) -> Tensor:
    """A moving average as a matrix product, which on a CPU is many times faster than pooling."""
    places = torch.arange(length, device=device)
    band = ((places[:, None] - places).abs() <= reach).float()
    return band / band.sum(1, keepdim=True)


def mean_over(values: Tensor, weights: Tensor) -> Tensor:
    """Compute the weighted mean of each member of a batch."""
    total = weights.sum((2, 3), keepdim=True)
    return (values * weights).sum((2, 3), keepdim=True) / (total + 1e-3)


def rotate(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Rotate coordinates about the origin."""
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def mix(first: Tensor | float, second: Tensor | float, fraction: Tensor) -> Tensor:
    """Interpolate linearly from `first`, where the fraction is 0, to `second`."""
    return first + (second - first) * fraction
