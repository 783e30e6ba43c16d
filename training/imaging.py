"""From scenes to what a network sees: a B-mode image, or the statistics of blocks of raw echo."""

import math
import random
import string
from functools import cache

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional

from specklestat.lesions.bmode import RANGE_DB
from training.draws import Draws, blur, grid, mean_over, mix, sample
from training.scene import Scene

_NEPERS = math.log(10) / 10  # of intensity, in one dB
_FWHM = 2.355
_BLOCK = (4, 3)  # simulated samples and lines in a block


def render_bmode(scene: Scene, speckled: float) -> Tensor:
    """Render grey levels from 0 to 1. The fraction `speckled` of the images get new speckle."""
    draws, view = scene.draws, scene.view
    size = view.pixel * draws.scale(0.7, 4.5)
    down, across = view.depth / size, view.line / size / draws.scale(1.2, 6)
    noise = torch.randn(draws.count, 3, 257, 257, device=draws.device)
    noise = 1.5 * sample(noise, across / 128, down / 128, "reflection")
    real, imaginary, grain = noise.split(1, dim=1)
    speckle = 10 * ((real**2 + imaginary**2) / 2 + 0.02).log10() + 2.2
    fresh = draws.bernoulli(speckled) * draws.uniform(0.25, 1)
    texture = scene.grain + 7 * scene.roughness.abs() + 4 * scene.sparseness
    level = scene.level + fresh * speckle + texture * (0.5 * grain - 0.1 * texture)
    floor = draws.uniform(0, 7) * draws.bernoulli(0.4) * (1 + 0.25 * grain) * scene.scanned
    grey = (torch.maximum(level, floor) / RANGE_DB).clamp(0, 1)
    return _add_marks(_apply_display(grey, draws) * scene.scanned, draws)


def _apply_display(grey: Tensor, draws: Draws) -> Tensor:
    """Apply another scanner's smoothing or sharpening, grey curve and gain."""
    grey = mix(grey, blur(grey, 1), draws.uniform(-0.8, 1) * draws.bernoulli(0.6)).clamp(0, 1)
    grey = grey ** draws.scale(0.65, 1.5) * (0.1 * draws.uniform() * draws.field(grey, 3, 3)).exp()
    grey = grey + draws.around(0.05) * (2 * math.pi * grey).sin()
    grey = grey * draws.scale(0.75, 1.45) + draws.around(0.08) * draws.bernoulli(0.4) * (
        grey > 0.004
    )
    return (grey + torch.randn_like(grey) * 0.03 * draws.uniform() ** 3).clamp(0, 1)


def _add_marks(grey: Tensor, draws: Draws) -> Tensor:
    """Add text, calipers and scale bars, and the holes that colour Doppler leaves."""
    sheets = _mark_sheets(grey.device)
    which = torch.randint(len(sheets), (draws.count,), device=grey.device)
    down, across = grid(grey.shape, grey.device)
    zoom = draws.scale(0.5, 1.1) * grey.shape[2] / sheets.shape[2]
    places = (axis * zoom + draws.around(0.5) for axis in (across, down))
    marks = sample(sheets[which], *places) * draws.bernoulli(0.3)
    flow = draws.field(grey, 24, 24) + draws.field(grey, 3, 3) > 3
    return mix(
        grey * (1 - flow * draws.bernoulli(0.06)),
        draws.uniform(0.6, 1) * draws.bernoulli(0.85),
        marks,
    )


@cache
def _mark_sheets(device: torch.device) -> Tensor:
    rng, sheets = random.Random(0), []
    for _ in range(48):
        pen = ImageDraw.Draw(sheet := Image.new("L", (1024, 1024)))
        for _ in range(rng.randint(3, 30)):
            words = "".join(rng.choices(string.ascii_letters + string.digits + " \n", k=12))
            font = ImageFont.load_default(rng.randint(12, 24))
            pen.text((rng.randint(0, 1000), rng.randint(0, 1000)), words, 255, font)
        for _ in range(rng.randint(3, 12)):
            start = np.array([rng.uniform(100, 900), rng.uniform(100, 900)])
            end = start + np.array([rng.uniform(-150, 150), rng.uniform(-150, 150)])
            for x, y in (start, end):
                pen.line([x - 8, y, x + 8, y], 255, 2)
                pen.line([x, y - 8, x, y + 8], 255, 2)
            for x, y in np.linspace(start, end, rng.choice([0, 12, 25, 200])):
                pen.ellipse([x - 1, y - 1, x + 1, y + 1], 255)
        sheets.append(np.asarray(sheet.reduce(2)))
    return torch.tensor(np.array(sheets), device=device)[:, None] / 255


def simulate_blocks(scene: Scene) -> Tensor:
    """Simulate every sample, and return each block's log intensity, log-moment gap and presence."""
    draws, view = scene.draws, scene.view
    shape = [n * side for n, side in zip(scene.level.shape[2:], _BLOCK, strict=True)]

    def fine(channel: Tensor) -> Tensor:
        return functional.interpolate(channel, shape, mode="bilinear")

    # A block is about one cell, or several once a large frame has been pooled.
    pooled = mix(1, draws.uniform(0.25, 0.7), draws.bernoulli(0.3))
    cell = [side * pooled * draws.uniform(0.55, 1.35) for side in _BLOCK]
    sparseness = scene.sparseness + draws.uniform(0, 0.6) * draws.bernoulli(0.2)
    occupied = (15 ** (1 - fine(sparseness)) / (cell[0] * cell[1]).clamp(min=8)).clamp(max=1)
    scatterers = torch.randn(draws.count, 2, *shape, device=draws.device)
    scatterers = scatterers * (torch.rand_like(occupied) < occupied) / occupied.sqrt()
    wide = [cell[0], cell[1] * mix(1, draws.uniform(1, 2.5), draws.bernoulli(0.35))]
    defocus = fine((view.depth - draws.uniform(0.2, 0.7)).abs() * 1.8).clamp(max=1)
    echo = mix(_through_beam(scatterers, cell), _through_beam(scatterers, wide), defocus)
    intensity = echo.square().mean(1, keepdim=True) + 0.002 * fine(sparseness).clamp(0, 1)

    drift = draws.bernoulli(0.25) * (
        view.line * draws.around(0.35) + view.depth * draws.around(0.3)
    )
    power = fine((scene.roughness + drift + draws.uniform(-0.15, 0.3) * draws.bernoulli(0.6)).exp())
    power = power.clamp(0.5, 2.4)
    grain = fine(torch.hypot(scene.grain, 3.5 * draws.uniform() ** 3)) * _NEPERS
    coarse = draws.scale(0.8, 3)
    texture = _through_beam(torch.randn_like(grain), [side * coarse for side in cell])
    logs = power * (intensity + 1e-7).log() - torch.lgamma(1 + power)
    logs = logs + grain * texture - grain**2 / 2 * draws.bernoulli(0.8)

    level = scene.level - mean_over(scene.level, scene.scanned)
    spread = 10 * blur(10 ** (level / 10), 1).log10()  # the beam widens what is bright
    level = mix(level, spread, draws.bernoulli(0.4) * draws.uniform())
    floor = draws.uniform(-50, -14) + (view.depth - 0.5) * draws.uniform(0, 25) * draws.bernoulli(
        0.5
    )
    white = torch.randn_like(scatterers)
    noise = _through_beam(white, [cell[0] * draws.uniform(0.3, 1), 0 * cell[1]])
    intensity = (logs + _NEPERS * fine(level)).exp()
    intensity = intensity + noise.square().mean(1, keepdim=True) * (_NEPERS * fine(floor)).exp()
    mean = functional.avg_pool2d(intensity, _BLOCK).log()
    gap = mean - functional.avg_pool2d((intensity + 1e-20).log(), _BLOCK)

    audible = blur(level - floor, 2) + draws.field(level, 12, 12)
    left_out = (audible < draws.uniform(0, 6)) * draws.bernoulli(0.5)
    present = (scene.scanned > 0.5) * (1 - left_out)
    drowned = blur((audible < 0).float(), 8) > 0.85
    scene.lesion = scene.lesion * ~drowned
    scene.known = scene.known * mix(1, scene.shadow, drowned.float())
    return torch.cat([mean, gap, present], dim=1)


def _through_beam(noise: Tensor, cell: list[Tensor]) -> Tensor:
    """Filter white noise by a Gaussian of these widths at half maximum, and keep its variance."""
    rows, columns = noise.shape[2:]
    down = torch.fft.fftfreq(rows, device=noise.device)[:, None]
    across = torch.fft.fftfreq(columns, device=noise.device)
    axial, lateral = (
        (-2 * (math.pi * width / _FWHM * frequency) ** 2).exp()
        for width, frequency in zip(cell, (down, across), strict=True)
    )
    axial, lateral = (
        each / each.square().mean((2, 3), keepdim=True).sqrt() for each in (axial, lateral)
    )
    spectrum = torch.fft.rfft2(noise) * (axial * lateral[..., : columns // 2 + 1])
    return torch.fft.irfft2(spectrum, (rows, columns))
