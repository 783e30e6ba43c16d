"""Examples for the prompt network: crops that each show one lesion, at any magnification."""

import torch
from torch import Tensor

from training import anatomy, imaging
from training.draws import Draws, blur, grid, mean_over, mix
from training.examples import Examples, add_mimics, find_room, shuffle
from training.real_scenes import ImageBatch, ImagePack, transplant
from training.scene import Scene, View

_SHAPE = (128, 128)
_BORDER_REACH, _BORDER_WEIGHT = 4, 3.0  # Pixels near the border count more, and spicules most.


def outline_examples(livers: ImagePack, breasts: ImagePack, count: int) -> Examples:
    """Make twice `count` crops of real, transplanted and simulated lesions."""
    unit = count // 16
    return shuffle(
        [
            _render(_cut_liver_masses(livers, 9 * unit), 0.2),
            _render(_cut_breast_lesions(breasts, 10 * unit), 0.08),
            _render(_transplant_masses(livers, 4 * unit), 0.15),
            _render(_plant_lesions(*_cut_tissue(livers, 3 * unit)), 0.35),
            _render(_plant_lesions(*_cut_tissue(breasts, 4 * unit)), 0.2),
            _render(_simulate_lesions(Draws(2 * unit, livers.device)), 1),
        ]
    )


def _render(scene: Scene, speckled: float) -> Examples:
    anatomy.add_gain(scene, 0.35)
    target = scene.target
    weights = 1 + _BORDER_WEIGHT * (blur(target, _BORDER_REACH) - target).abs()
    return Examples(imaging.render_bmode(scene, speckled), target, weights)


def _draw_magnification(draws: Draws) -> Tensor:
    """Draw the ratio of a crop's side to its lesion's, mostly as in the last pass of a prompt."""
    return mix(draws.scale(1.25, 2.8), draws.scale(0.8, 10), draws.bernoulli(0.45))


def _cut_around_mass(drawn: ImageBatch, tilt: float) -> Scene:
    draws = drawn.draws
    side = (drawn.mass_size * _draw_magnification(draws)).clamp(max=1.6)
    stray = mix(0.12, 0.4, draws.bernoulli(0.4)) * drawn.mass_size
    centre = [drawn.mass_x + draws.around(stray), drawn.mass_y + draws.around(stray)]
    stretch = draws.scale(0.75, 1.2)
    return drawn.window(_SHAPE, centre, [side * stretch, side / stretch], tilt)


def _cut_liver_masses(livers: ImagePack, count: int) -> Scene:
    scene = _cut_around_mass(livers.draw(count, with_mass=True), tilt=0.6)
    draws = scene.draws
    # Lesions of other organs are mostly darker than those of the liver.
    darker = blur(scene.target, 1) * draws.bernoulli(0.08) * draws.uniform(0.1, 0.75)
    scene.level = scene.level * (1 - darker)
    inverted = (2 * mean_over(scene.level, scene.scanned) - scene.level).clamp(min=0)
    scene.level = mix(scene.level, inverted * scene.scanned, draws.bernoulli(0.1))
    anatomy.add_shadow(scene, 0.04)
    return scene


def _cut_breast_lesions(breasts: ImagePack, count: int) -> Scene:
    scene = _cut_around_mass(breasts.draw(count, with_mass=True), tilt=0.4)
    # Breast lesions are nearly all dark. Some are brightened, to stand in for other organs.
    draws = scene.draws
    contrast = mean_over(scene.level, scene.scanned) - mean_over(scene.level, scene.target)
    lift = contrast * draws.uniform(0.2, 0.9) * draws.bernoulli(0.15)
    scene.level = scene.level + blur(scene.target, 2) * lift
    return scene


def _cut_tissue(pack: ImagePack, count: int) -> tuple[Scene, Tensor]:
    """Cut crops from anywhere in the images, and return them with their sides."""
    drawn = pack.draw(count)
    draws = drawn.draws
    side = draws.scale(0.15, 0.7)
    distance = mix(drawn.near, drawn.far, draws.uniform(0.15, 0.75))
    angle = draws.around(0.6) * drawn.half_angle
    centre = [drawn.apex_x + distance * angle.sin(), drawn.apex_y + distance * angle.cos()]
    return drawn.window(_SHAPE, centre, [side * draws.scale(0.6, 1.1), side], tilt=0.3), side


def _find_middle(scene: Scene) -> Tensor:
    return (torch.hypot(*grid(_SHAPE, scene.draws.device)) < 0.25) * scene.scanned


def _transplant_masses(livers: ImagePack, count: int) -> Scene:
    """Put real masses into other surroundings, so that those cannot be learnt by heart."""
    scene, side = _cut_tissue(livers, count)
    size = side / _draw_magnification(scene.draws).clamp(min=1.6)
    scene.liver, scene.lesion = scene.scanned, torch.zeros_like(scene.lesion)
    scene.target = transplant(scene, livers, 1, _find_middle(scene), size)
    return scene


def _plant_lesions(scene: Scene, side: Tensor) -> Scene:
    """Add a simulated lesion in the middle, and sometimes a neighbour that must be left out."""
    draws = scene.draws
    radius = side / _draw_magnification(draws).clamp(min=1.2) / 2.4
    scene.target = scene.lesion = torch.zeros_like(scene.target)
    anatomy.add_lesion(scene, 1, radius, _find_middle(scene), plain=0.92, spiculated=0.5)
    target = scene.target
    room = find_room(scene.scanned, scene)
    anatomy.add_lesion(scene, 0.3, radius * draws.scale(0.4, 1.2), room, plain=0.9)
    scene.target = target
    return scene


def _simulate_lesions(draws: Draws) -> Scene:
    down, across = grid(_SHAPE, draws.device)
    side = draws.scale(0.3, 1.3)
    x, y = across * side / 2, down * side / 2 + draws.uniform(0.25, 0.7)
    view = View(x, y, y, x / draws.uniform(0.4, 0.9), side / _SHAPE[0])
    scene = _plant_lesions(anatomy.simulate_tissue(view, 0.2, 0.5), side)
    add_mimics(scene, 0.4)
    return scene
