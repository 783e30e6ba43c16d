"""Examples for the liver networks: whole images with and without a liver."""

import torch

from training import anatomy, imaging
from training.draws import Draws, blur, grid, mean_over, mix
from training.examples import Examples, add_mimics, find_room, shuffle
from training.real_scenes import ImageBatch, ImagePack, transplant
from training.scene import Scene, fan_view

LIVER_SHAPE = (256, 320)


def whole_image(drawn: ImageBatch) -> Scene:
    draws = drawn.draws
    zoom = mix(draws.scale(0.88, 1.12), draws.scale(0.6, 1.3), draws.bernoulli(0.4))
    centre = [drawn.width * (0.5 + draws.around(0.07)), 0.5 + draws.around(0.07)]
    size = [drawn.width * zoom * draws.scale(0.85, 1.18), zoom]
    return drawn.window(LIVER_SHAPE, centre, size, tilt=0.25)


def _liver_example(scene: Scene, speckled: float) -> Examples:
    masks = torch.cat([scene.liver, scene.lesion * scene.liver], dim=1)
    return Examples(imaging.render_bmode(scene, speckled), masks, torch.ones_like(masks))


def liver_examples(livers: ImagePack, breasts: ImagePack, count: int) -> Examples:
    """Make whole images with masks of the liver and its masses. `count` is a multiple of 32."""
    unit, parts = count // 32, []

    def add(scene: Scene, speckled: float) -> None:
        parts.append(_liver_example(scene, speckled))

    def plant(scene: Scene, probability: float) -> None:
        has_liver = scene.liver.amax((2, 3), keepdim=True)
        room = find_room(mix(scene.scanned, scene.liver, has_liver), scene)
        anatomy.add_lesion(scene, probability, scene.draws.scale(0.03, 0.3), room, plain=0.85)

    scene = whole_image(livers.draw(21 * unit))
    draws = scene.draws
    # A mass that is a little fainter or plainer is still a mass.
    scene.level = scene.level + blur(scene.lesion, 2) * draws.around(2.5) * draws.bernoulli(0.3)
    transplant(scene, livers, 0.45)
    transplant(scene, breasts, 0.12)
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
    add_mimics(scene, 0.8)
    anatomy.add_mottle(scene, 0.4)
    anatomy.add_gain(scene, 0.8)
    anatomy.add_shadow(scene, 0.4)
    add(scene, 1)

    add(anatomy.simulate_chambers(fan_view(Draws(2 * unit, livers.device), LIVER_SHAPE)), 0.7)
    return shuffle(parts)


def cautious_liver_examples(livers: ImagePack, breasts: ImagePack, count: int) -> Examples:
    """Make `liver_examples`, and half as many again with no mass or no liver.

    Without them, a small network marks something in most normal livers, and finds one in a heart.
    """
    unit = count // 32
    normal = whole_image(livers.draw(5 * unit, with_mass=False))
    anatomy.add_gain(normal, 0.35)
    anatomy.add_shadow(normal, 0.08)

    # With all but its brightest echoes gone, an image shows walls around empty chambers.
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
    return shuffle(
        [
            liver_examples(livers, breasts, count),
            *negatives,
            other_organ_examples(breasts, 8 * unit),
        ]
    )


def other_organ_examples(breasts: ImagePack, count: int) -> Examples:
    """Make images without a liver from breast images. Their lesions are still to be found.

    All the breast images come from linear probes. Unless most are warped into sectors, as livers
    are into rectangles, a network learns to recognise the probe. `count` is a multiple of 8.
    """
    unit, parts = count // 8, []
    view = fan_view(Draws(4 * unit, breasts.device), LIVER_SHAPE)
    for scene in (
        breasts.draw(4 * unit).rescan(view),
        whole_image(breasts.draw(unit)),
        _simulate_glands(breasts, 3 * unit),
    ):
        masks = torch.cat([torch.zeros_like(scene.lesion), scene.lesion], dim=1)
        parts.append(Examples(imaging.render_bmode(scene, 0.25), masks, torch.ones_like(masks)))
    return shuffle(parts)


def _simulate_glands(breasts: ImagePack, count: int) -> Scene:
    """Put a homogeneous gland into breast images, as a stand-in for a thyroid or a testis."""
    scene = whole_image(breasts.draw(count))
    draws, level = scene.draws, scene.level
    down, across = grid(level.shape, draws.device)
    half_height, half_width = draws.uniform(0.25, 0.6), draws.uniform(0.45, 1.3)
    x = (across - draws.around(0.35)) / half_width
    y = (down + draws.uniform(0.5, 0.85)) / half_height - 1
    gland = torch.sigmoid(-anatomy.outline_distance(draws, x, y, draws.uniform(0.9, 1.1)) * 30)
    size = draws.scale(0.012, 0.035)
    speckle = draws.noise_at(down / size, across / size / draws.scale(1.5, 4))
    texture = speckle * draws.uniform(1, 3.5) + draws.field(level, 8, 8) * draws.uniform(0, 2)
    echo = mean_over(level, scene.scanned) * draws.uniform(0.8, 1.4) + texture
    scene.level = mix(level, echo, gland)
    anatomy.add_lesion(scene, 0.6, draws.scale(0.06, 0.25), gland, plain=0.9)
    anatomy.add_gain(scene, 0.6)
    return scene
