"""Each network's examples: its input, the true masks, and the weight of each pixel."""

import random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training import anatomy, imaging
from training.draws import Draws, blur, grid, mean_over, mix, sample
from training.real_scenes import ImageBatch, ImagePack, label_by_level, transplant
from training.scene import Scene, View, fan_view, line_view

LIVER_SHAPE = (256, 320)
BREAST_SHAPE = (160, 192)
OUTLINE_SHAPE = (128, 128)
_FEATURE_STRIDE = 16  # of the decoder level that imitates the pretrained features
_BLOCK_SHAPES = ((160, 96), (128, 128), (224, 64))


class Examples(NamedTuple):
    """Tensors of (batch, channels, rows, columns)."""

    inputs: Tensor
    masks: Tensor
    weights: Tensor


def _shuffle(parts: list[Examples]) -> Examples:
    joined = [torch.cat(tensors) for tensors in zip(*parts, strict=True)]
    order = torch.randperm(len(joined[0]), device=joined[0].device)
    return Examples(*(tensor[order] for tensor in joined))


def _add_mimics(scene: Scene, often: float) -> None:
    for radii in ((0.008, 0.04), (0.008, 0.04), (0.02, 0.12)):
        anatomy.add_fluid(scene, 0.5 * often, radii)
        anatomy.add_reflector(scene, 0.6 * often)


def _room(tissue: Tensor, scene: Scene) -> Tensor:
    return blur(tissue * (1 - scene.lesion), 8) ** 6


def whole_image(drawn: ImageBatch) -> Scene:
    draws = drawn.draws
    zoom = mix(draws.scale(0.88, 1.12), draws.scale(0.6, 1.3), draws.bernoulli(0.4))
    centre = [drawn.width * (0.5 + draws.around(0.07)), 0.5 + draws.around(0.07)]
    size = [drawn.width * zoom * draws.scale(0.85, 1.18), zoom]
    return drawn.window(LIVER_SHAPE, centre, size, tilt=0.25)


def _liver_example(scene: Scene, speckled: float) -> Examples:
    masks = torch.cat([scene.liver, scene.lesion * scene.liver], dim=1)
    return Examples(imaging.render_bmode(scene, speckled), masks, torch.ones_like(masks))


def liver_examples(livers: ImagePack, count: int) -> Examples:
    """Make whole images with masks of the liver and its masses. `count` is a multiple of 32."""
    unit, parts = count // 32, []

    def add(scene: Scene, speckled: float) -> None:
        parts.append(_liver_example(scene, speckled))

    def plant(scene: Scene, probability: float) -> None:
        has_liver = scene.liver.amax((2, 3), keepdim=True)
        room = _room(mix(scene.scanned, scene.liver, has_liver), scene)
        anatomy.add_lesion(scene, probability, scene.draws.scale(0.03, 0.3), room, plain=0.85)

    scene = whole_image(livers.draw(21 * unit))
    draws = scene.draws
    # A mass that is a little fainter or plainer is still a mass.
    scene.level = scene.level + blur(scene.lesion, 2) * draws.around(2.5) * draws.bernoulli(0.3)
    transplant(scene, livers, 0.3)
    plant(scene, 0.06)
    anatomy.add_gain(scene, 0.35)
    anatomy.add_shadow(scene, 0.08)
    add(scene, 0.15)

    scene = livers.draw(5 * unit).rescan(fan_view(Draws(5 * unit, livers.device), LIVER_SHAPE))
    plant(scene, 0.35)
    scene.level = scene.level + scene.draws.uniform(0, 10)
    anatomy.add_gain(scene, 0.6)
    anatomy.add_shadow(scene, 0.4)
    add(scene, 0.75)

    # Real tissue beyond the liver is a negative example, once any liver there is turned to fluid.
    view = fan_view(Draws(unit, livers.device), LIVER_SHAPE)
    scene = livers.draw(unit).rescan(view, beyond_liver=True)
    scene.level = scene.level * (1 - blur(scene.liver, 4) * scene.draws.uniform(0.85, 1))
    scene.liver = torch.zeros_like(scene.liver)
    plant(scene, 0.3)
    add(scene, 0.3)

    scene = anatomy.simulate_tissue(fan_view(Draws(3 * unit, livers.device), LIVER_SHAPE), 0.3, 0.3)
    plant(scene, 0.5)
    _add_mimics(scene, 0.8)
    anatomy.add_mottle(scene, 0.4)
    anatomy.add_gain(scene, 0.8)
    anatomy.add_shadow(scene, 0.4)
    add(scene, 1)

    add(anatomy.simulate_chambers(fan_view(Draws(2 * unit, livers.device), LIVER_SHAPE)), 0.7)
    return _shuffle(parts)


def cautious_liver_examples(livers: ImagePack, count: int) -> Examples:
    """Make `liver_examples`, and a quarter as many again with no mass or no liver.

    Without them, a small network marks something in most normal livers, and finds one in a heart.
    """
    unit = count // 32
    normal = whole_image(livers.draw(5 * unit, with_mass=False))
    anatomy.add_gain(normal, 0.35)
    anatomy.add_shadow(normal, 0.08)

    # With all but its brightest echoes gone, a image shows walls around empty chambers.
    hollow = whole_image(livers.draw(2 * unit))
    draws = hollow.draws
    black = mean_over(hollow.level, hollow.liver) * draws.uniform(1.05, 1.5) + draws.uniform(0, 3)
    level = (hollow.level - black).clamp(min=0) * (1 - 0.8 * blur(hollow.liver, 8) ** 2)
    level = mix(level, blur(level, 2), draws.uniform()) * draws.uniform(1.2, 2.5)
    level = level + hollow.level * draws.uniform(0, 0.06)
    hollow.level = mix(level, level.flip(2), draws.bernoulli(0.3))
    hollow.liver, hollow.scanned = torch.zeros_like(level), torch.ones_like(level)

    photograph = anatomy.dead_leaves(fan_view(Draws(unit, livers.device), LIVER_SHAPE))
    negatives = [_liver_example(scene, 0.1) for scene in (normal, hollow, photograph)]
    return _shuffle([liver_examples(livers, count), *negatives])


def breast_examples(breasts: ImagePack, count: int) -> Examples:
    """Make whole breast images. In place of weights, they have the features to be imitated."""
    drawn = breasts.draw(count)
    draws = drawn.draws
    zoom = mix(draws.scale(0.85, 1.05), draws.scale(0.55, 1.35), draws.bernoulli(0.5))
    size = [drawn.width * zoom * draws.scale(0.75, 1.2), zoom * draws.scale(0.88, 1.12)]
    # The skin stays near the top of the image, as it is under a probe.
    spare = (drawn.width - size[0]).abs() / 2 + 0.05
    centre = [drawn.width / 2 + draws.around(spare), size[1] / 2 + draws.uniform(-0.06, 0.08)]
    scene = drawn.window(BREAST_SHAPE, centre, size, tilt=0.18)
    original = scene.lesion
    scene.level = scene.level * (1 + blur(original, 2) * draws.around(0.3) * draws.bernoulli(0.3))
    transplant(scene, breasts, 0.3)
    anatomy.add_gain(scene, 0.35)
    across, down, scanned, pasted = (
        functional.avg_pool2d(channel, _FEATURE_STRIDE)
        for channel in (scene.view.x, scene.view.y, scene.scanned, scene.lesion - original)
    )
    features = breasts.features[drawn.which].float()
    features = sample(features, 2 * across / drawn.width - 1, 2 * down - 1, "border")
    features = features * (scanned > 0.5) * (blur(pasted, 1) < 0.02)
    return Examples(imaging.render_bmode(scene, 0.08), scene.lesion, features)


def _magnification(draws: Draws) -> Tensor:
    """Draw the ratio of a crop's side to its lesion's, mostly as in the last pass of a prompt."""
    return mix(draws.scale(1.4, 2.8), draws.scale(0.9, 10), draws.bernoulli(0.45))


def _window_on_mass(drawn: ImageBatch, tilt: float) -> Scene:
    draws = drawn.draws
    side = (drawn.mass_size * _magnification(draws)).clamp(max=1.6)
    stray = mix(0.12, 0.4, draws.bernoulli(0.4)) * drawn.mass_size
    centre = [drawn.mass_x + draws.around(stray), drawn.mass_y + draws.around(stray)]
    stretch = draws.scale(0.75, 1.2)
    return drawn.window(OUTLINE_SHAPE, centre, [side * stretch, side / stretch], tilt)


def mixed_outline_examples(livers: ImagePack, breasts: ImagePack, count: int) -> Examples:
    """Make `outline_examples`, and as many crops on breast lesions."""
    scene = _window_on_mass(breasts.draw(count, with_mass=True), tilt=0.4)
    anatomy.add_gain(scene, 0.3)
    breast = Examples(
        imaging.render_bmode(scene, 0.08), scene.target, torch.ones_like(scene.target)
    )
    return _shuffle([outline_examples(livers, count), breast])


def outline_examples(livers: ImagePack, count: int) -> Examples:
    """Make crops of one lesion each, at any magnification. `count` is a multiple of 32."""
    unit, parts = count // 32, []

    def add(scene: Scene, speckled: float) -> None:
        anatomy.add_gain(scene, 0.4)
        target = scene.target
        parts.append(
            Examples(imaging.render_bmode(scene, speckled), target, torch.ones_like(target))
        )

    def plant(scene: Scene, side: Tensor) -> None:
        draws = scene.draws
        down, across = grid(OUTLINE_SHAPE, livers.device)
        radius = side / _magnification(draws).clamp(min=1.2) / 2.3
        scene.target = scene.lesion = torch.zeros_like(scene.target)
        anatomy.add_lesion(scene, 0.3, radius * draws.scale(0.4, 1.2), scene.scanned, plain=0.9)
        scene.target = torch.zeros_like(scene.target)
        middle = (torch.hypot(down, across) < 0.25) * scene.scanned
        anatomy.add_lesion(scene, 1, radius, middle, plain=0.88)

    scene = _window_on_mass(livers.draw(19 * unit, with_mass=True), tilt=0.6)
    draws = scene.draws
    # Lesions of the breast and the thyroid are mostly darker than those of the liver.
    darker = blur(scene.target, 1) * draws.bernoulli(0.15) * draws.uniform(0.1, 0.75)
    scene.level = scene.level * (1 - darker)
    inverted = (2 * mean_over(scene.level, scene.scanned) - scene.level).clamp(min=0)
    scene.level = mix(scene.level, inverted * scene.scanned, draws.bernoulli(0.1))
    anatomy.add_shadow(scene, 0.04)
    add(scene, 0.2)

    # The abdominal wall's fat and muscle stand in for the tissue under a linear probe.
    drawn = livers.draw(9 * unit)
    draws = drawn.draws
    side = draws.scale(0.15, 0.7)
    depth = mix(draws.uniform(0.05, 0.25), draws.uniform(0.2, 0.85), draws.bernoulli(0.55))
    distance, angle = mix(drawn.near, drawn.far, depth), draws.around(0.6) * drawn.half_angle
    centre = [drawn.apex_x + distance * angle.sin(), drawn.apex_y + distance * angle.cos()]
    scene = drawn.window(OUTLINE_SHAPE, centre, [side * draws.scale(0.6, 1.1), side], tilt=0.3)
    plant(scene, side)
    add(scene, 0.35)

    draws = Draws(4 * unit, livers.device)
    down, across = grid(OUTLINE_SHAPE, livers.device)
    side = draws.scale(0.3, 1.3)
    x, y = across * side / 2, down * side / 2 + draws.uniform(0.25, 0.7)
    view = View(x, y, y, x / draws.uniform(0.4, 0.9), side / OUTLINE_SHAPE[0])
    scene = anatomy.simulate_tissue(view, 0.2, 0.6)
    plant(scene, side)
    _add_mimics(scene, 0.4)
    add(scene, 1)
    return _shuffle(parts)


def speckle_examples(livers: ImagePack, count: int) -> Examples:
    """Make blocks of raw echo, with masks of the target, lesions, fluid, shadows and layers.

    Three in eight have a real image's anatomy under their speckle. `count` is a multiple of 32.
    """
    unit, shape, parts = count // 8, random.choice(_BLOCK_SHAPES), []

    def add(scene: Scene, lesions: float, mimics: float, sure: Tensor | float) -> None:
        draws, view = scene.draws, scene.view
        # A frame is padded to a size that suits the network.
        cut = [1 - draws.bernoulli(0.6) * draws.uniform(0, 0.5) ** 1.5 for _ in range(2)]
        scene.scanned = scene.scanned * (view.depth < cut[0]) * (view.line < 2 * cut[1] - 1)
        any_lesion, many = draws.bernoulli(lesions), draws.bernoulli(0.2)
        for probability in (many, many, many, many, 0.25, 1):
            largest = mix(0.42, 0.1, many)
            radius = draws.uniform((3.5 * view.pixel).log(), largest.log()).exp()
            central = (1 - 0.3 * view.line**4) * (1 - 0.3 * (2 * view.depth - 1) ** 4)
            tissue = scene.scanned * central * (1 - 0.4 * scene.layer)
            anatomy.add_lesion(scene, probability * any_lesion, radius, _room(tissue, scene))
        _add_mimics(scene, mimics * draws.bernoulli(0.6))
        specks = draws.bernoulli(0.3)
        for _ in range(4):
            anatomy.add_reflector(scene, 0.7 * specks)
        anatomy.add_gain(scene, 1)
        anatomy.add_shadow(scene, 0.3)
        inputs = imaging.simulate_blocks(scene)
        masks = [scene.target, scene.lesion, scene.fluid, scene.shadow, scene.layer]
        everywhere = torch.ones_like(scene.level)
        weights = [everywhere, everywhere * sure, *[scene.known * scene.scanned] * 3]
        parts.append(Examples(inputs, torch.cat(masks, 1) * scene.scanned, torch.cat(weights, 1)))

    scene = livers.draw(3 * unit).rescan(line_view(Draws(3 * unit, livers.device), shape))
    label_by_level(scene)
    # The image's own speckle would otherwise count as texture.
    scene.level = mix(scene.level, blur(scene.level, 1), scene.draws.uniform(0.3, 1))
    scene.level = scene.level * scene.draws.uniform(0.8, 1.4)
    # The published outlines are loose, and new speckle hides a faint mass. Taught those, the
    # network would see lesions in plain tissue; so it learns only the cores of plain masses.
    near = blur(scene.lesion, 5)
    core, ring = (blur(scene.lesion, 2) > 0.99).float(), (near > 0.01) * (1 - scene.lesion)
    is_plain = (mean_over(scene.level, core) - mean_over(scene.level, ring * scene.liver)).abs() > 4
    add(scene, 0.65, 0.4, (near < 0.05) + core * is_plain)

    scene = anatomy.simulate_tissue(line_view(Draws(5 * unit, livers.device), shape), 0.45, 0.08)
    anatomy.add_strata(scene, 0.2)
    anatomy.add_mottle(scene, 0.45)
    add(scene, 0.75, 1, 1)
    return _shuffle(parts)
