"""A batch of scenes: what the tissue is at each pixel, before speckle and display."""

from dataclasses import dataclass

import torch
from torch import Tensor

from training.draws import Draws, grid, mix


@dataclass
class View:
    """Where each pixel lies. Lengths are in about one depth of the frame."""

    x: Tensor
    y: Tensor
    depth: Tensor  # 0 at the probe and 1 at the last sample
    line: Tensor  # -1 at the first line and 1 at the last
    pixel: Tensor  # the side of a pixel

    def __post_init__(self) -> None:
        self.x, self.y, self.depth, self.line = torch.broadcast_tensors(
            self.x, self.y, self.depth, self.line
        )

    @property
    def scanned(self) -> Tensor:
        """The mask of the scanned area."""
        return ((self.depth > 0) & (self.depth < 1) & (self.line.abs() < 1)).float()


class Scene:
    """Maps of the tissue, each shaped (batch, 1, rows, columns). Masks run from 0 to 1."""

    def __init__(self, view: View, level: Tensor, scanned: Tensor) -> None:
        self.view, self.scanned = view, scanned
        self.draws = Draws(len(level), level.device)
        self.level = level  # The mean intensity, in dB.
        nothing = torch.zeros_like(level)
        self.grain = nothing  # Texture at about the size of a resolution cell, in dB.
        self.roughness = nothing  # The log of the speckle's exponent. A higher one lowers m.
        self.sparseness = nothing  # It is 0 for dense scatterers, and 1 for about one in a cell.
        self.liver = self.lesion = self.fluid = self.shadow = self.layer = nothing
        self.target = nothing  # The lesion that a user points at.
        self.known = nothing + 1  # Where the masks of fluid, shadow and layer can be trusted.


def fan_view(draws: Draws, shape: tuple[int, int]) -> View:
    """Draw an image's geometry: a sector, a convex probe's fan or a rectangle."""
    down, across = grid(shape, draws.device)
    straight = draws.bernoulli(0.3)
    half_angle = mix(draws.uniform(0.4, 0.75), 0.02, straight)
    radius = mix(draws.uniform(0.02, 0.9), draws.uniform(15, 40), straight)
    top, margin = radius * half_angle.cos(), draws.uniform(0.93, 1.05)
    x = across * margin * (radius + 1) * half_angle.sin()
    y = top + (down * margin + 1) / 2 * (radius + 1 - top)
    depth, line = torch.hypot(x, y) - radius, torch.atan2(x, y) / half_angle
    return View(x, y - radius, depth, line, (radius + 1 - top) / shape[0])


def line_view(draws: Draws, shape: tuple[int, int]) -> View:
    """Draw the geometry of raw echo in blocks, which are up to four times as wide as high."""
    down, line = grid(shape, draws.device)
    depth, stretch = (down + 1) / 2, draws.scale(0.5, 4.5)
    half_width = stretch * shape[1] / shape[0] / 2
    half_angle = mix(0.02, torch.minimum(draws.uniform(0.3, 0.7), half_width), draws.bernoulli(0.5))
    distance, angle = half_width / half_angle + depth - 0.5, line * half_angle
    y = distance * angle.cos() - half_width / half_angle + 0.5
    return View(distance * angle.sin(), y, depth, line, stretch.sqrt() / shape[0])
