"""Simulated fasciae and streaks, which stand out from tissue and are not lesions."""

import torch
from torch import Tensor

from training.draws import mix, rotate
from training.scene import Scene


def add_fascia(scene: Scene, probability: float | Tensor) -> None:
    """Add a bright, curved and uneven sheet. It may cross the frame, or fade out within it."""
    draws, view = scene.draws, scene.view
    x, y = draws.place(scene.scanned, view.x, view.y)
    along, across = rotate(view.x - x, view.y - y, draws.around(0.8) * draws.uniform())
    uneven = draws.noise_at(along * draws.scale(4, 30), across * draws.scale(2, 60))
    across = across + along**2 * draws.around(1.5) * draws.uniform()
    half_thickness = view.pixel * draws.scale(0.5, 4) * (0.3 * uneven).exp()
    half_length = torch.maximum(draws.scale(0.08, 1.5), view.pixel * 16)
    fading = (-((along / half_length) ** 2)).exp() * draws.bernoulli(probability)
    sheet = torch.sigmoid((half_thickness - across.abs()) / (0.4 * view.pixel)) * fading
    # The muscle or fat that a fascia bounds is often darker than the tissue on its other side.
    depth = across * draws.sign() / draws.scale(0.02, 0.2)
    beside = torch.sigmoid(12 * depth) * (-depth.clamp(min=0)).exp() * fading
    change = sheet * (draws.uniform(5, 22) + uneven * draws.uniform(0, 4))
    change = change - beside * (1 - sheet) * draws.uniform(0, 9) * draws.bernoulli(0.4)
    _add_artefact(scene, change, sheet)
    scene.roughness = scene.roughness + sheet * draws.uniform(-0.3, 0.5)


def add_streak(scene: Scene, probability: float | Tensor) -> None:
    """Add a streak along the beam, as from gas, an edge, a faulty element or interference."""
    draws, view = scene.draws, scene.view
    columns = view.line.shape[3]
    start = draws.uniform(0, 0.8) * draws.bernoulli(0.65)
    behind = (view.depth - start).clamp(min=0)
    drift = behind * draws.around(0.5) * draws.bernoulli(0.25)
    half_width = draws.scale(1, 10) / columns * (1 + behind * draws.uniform(0, 1.5))
    aside = ((view.line - draws.around(0.95) - drift) / half_width).abs()
    band = torch.sigmoid((1 - aside) * draws.scale(2, 12)) * draws.bernoulli(probability)
    band = band * torch.sigmoid((view.depth - start + 0.01) / draws.scale(0.004, 0.15))
    band = band * (-behind * draws.uniform(0, 4) * draws.bernoulli(0.5)).exp()
    is_bright = draws.bernoulli(0.6)
    ringing = draws.noise_at(view.depth * draws.scale(15, 120), view.line * draws.uniform(0, 4))
    change = mix(-draws.uniform(3, 14), draws.uniform(3, 24), is_bright)
    change = band * (change + ringing * draws.uniform(0, 5) * draws.bernoulli(0.5))
    _add_artefact(scene, change, band * is_bright)
    # Interference and ringing are not speckle, so their m differs too.
    scene.roughness = scene.roughness + band * draws.around(0.6) * draws.bernoulli(0.5)
    scene.known = scene.known * (1 - band * (1 - is_bright))


def add_side_lobe(scene: Scene, probability: float | Tensor) -> None:
    """Add an arc at one depth, as the side lobes or the reverberation of a reflector make."""
    draws, view = scene.draws, scene.view
    aside = (view.line - draws.around(0.9)) / draws.scale(0.25, 1.5)
    below = view.depth - draws.uniform(0.03, 0.97) - aside**2 * draws.around(0.03)
    arc = (-(aside**2) - (below * view.depth.shape[2] / draws.scale(0.7, 5)) ** 2).exp()
    arc = arc * draws.bernoulli(probability)
    _add_artefact(scene, arc * draws.uniform(4, 20), arc)
    scene.roughness = scene.roughness + arc * draws.around(0.5)


def _add_artefact(scene: Scene, change: Tensor, bright: Tensor) -> None:
    scene.level = scene.level + change
    marked = ((bright > 0.4) & (change > 4)) * (1 - scene.lesion)
    scene.layer = torch.maximum(scene.layer, marked)
    scene.known = torch.maximum(scene.known, marked)
