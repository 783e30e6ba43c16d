"""A simulated user, who clicks in a lesion or boxes it, and then clicks on what is wrong."""

import torch
from torch import Tensor, nn

from specklestat.lesions.prompts import CLICK_RADIUS
from training.draws import Draws, blur, grid, mix
from training.real_scenes import bounding_boxes


def _click(draws: Draws, weights: Tensor) -> Tensor:
    """Draw a click at a pixel chosen by its weight, or no click if all weights are small."""
    rows, columns = (torch.arange(n, device=draws.device).float() for n in weights.shape[2:])
    row, column = draws.place(weights, rows[:, None], columns)
    squared = (rows[:, None] - row) ** 2 + (columns - column) ** 2
    return (weights.amax((2, 3), keepdim=True) > 1e-3) / (1 + squared / CLICK_RADIUS**2)


def draw_prompts(target: Tensor, fraction: float) -> Tensor:
    """Draw channels of positive clicks, negative clicks and a box, for a fraction of the batch."""
    draws = Draws(len(target), target.device)
    core = blur(blur(target, 6), 6) * (target > 0.5)
    core = core / (core.amax((2, 3), keepdim=True) + 1e-6)
    click = _click(draws, core ** mix(5, 1, draws.bernoulli(0.3)))
    top, bottom, left, right = bounding_boxes(target > 0.5)
    down, across = grid(target.shape, target.device)
    slack = draws.uniform(0, 0.25)
    top, bottom, left, right = (
        side + sign * length * slack * draws.uniform(-0.35, 1)
        for side, sign, length in (
            (top, -1, bottom - top),
            (bottom, 1, bottom - top),
            (left, -1, right - left),
            (right, 1, right - left),
        )
    )
    boxed = draws.bernoulli(0.18)
    box = (down > top) * (down < bottom) * (across > left) * (across < right) * boxed
    click = click * (1 - boxed * draws.bernoulli(0.8))
    return torch.cat([click, 0 * click, box], dim=1) * draws.bernoulli(fraction)


@torch.no_grad()
def add_correction(network: nn.Module, inputs: Tensor, prompts: Tensor, target: Tensor) -> Tensor:
    """Add one click to the prompts, in the middle of the network's present errors."""
    draws = Draws(len(target), target.device)
    found, truth = network(torch.cat([inputs, prompts], dim=1))[:, :1] > 0, target > 0.5
    wrong = (found != truth).float()
    click = _click(draws, wrong * blur(wrong, 3) ** 6) * (prompts.amax((1, 2, 3), keepdim=True) > 0)
    inside = ((click == 1) & truth).any(3, keepdim=True).any(2, keepdim=True)
    return torch.maximum(prompts, torch.cat([click * inside, click * ~inside, 0 * click], dim=1))
