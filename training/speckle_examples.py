"""Examples for the search of raw echo: blocks of speckle over real and simulated anatomy."""

import random

import torch
from torch import Tensor

from specklestat.lesions.echo_channels import EchoChannels
from specklestat.maps.detrending import find_reflectors
from training import anatomy, artefacts, imaging
from training.draws import Draws, blur, mean_over, mix
from training.examples import Examples, add_mimics, find_room, shuffle
from training.real_scenes import ImagePack, label_by_level
from training.scene import Scene, line_view

_SHAPES = ((160, 96), (128, 128), (224, 64), (192, 64))
_MIN_RADIUS = 2.8  # Of a lesion, in blocks.
_FLATTENED = 0.7  # The fraction that are flattened, as in the search for lesions.
_PLAIN_CONTRAST = 4  # In dB.


def speckle_examples(livers: ImagePack, breasts: ImagePack, count: int) -> Examples:
    """Make blocks of raw echo, with masks of the target, lesions, fluid, shadows and layers.

    Half have a real image's anatomy under their speckle. `count` is a multiple of 8.
    """
    unit, shape = count // 8, random.choice(_SHAPES)
    liver = _rescan(livers, 3 * unit, shape)
    # Parenchyma is far more even in raw echo than under the speckle of a B-mode image.
    plain = liver.liver * (1 - liver.lesion)
    even = blur(liver.level * plain, 3) / (blur(plain, 3) + 1e-3)
    is_tissue = blur(((liver.level - even).abs() < 5) * plain, 1) ** 2
    liver.level = mix(liver.level, even, is_tissue * liver.draws.uniform(0.3, 1.5).clamp(max=1))
    label_by_level(liver)
    breast = _rescan(breasts, unit, shape)
    breast.known = torch.zeros_like(breast.known)
    view = line_view(Draws(4 * unit, livers.device), shape)
    simulated = anatomy.simulate_tissue(view, 0.4, 0.1)
    anatomy.add_strata(simulated, 0.2)
    anatomy.add_mottle(simulated, 0.35)
    return shuffle(
        [
            _render(liver, 0.65, 0.4, _trust_outlines(liver)),
            _render(breast, 0.15, 0.2, _trust_outlines(breast)),
            _render(simulated, 0.75, 1, 1),
        ]
    )


def _rescan(pack: ImagePack, count: int, shape: tuple[int, int]) -> Scene:
    scene = pack.draw(count).rescan(line_view(Draws(count, pack.device), shape))
    # The image's own speckle would otherwise count as texture.
    scene.level = mix(scene.level, blur(scene.level, 1), scene.draws.uniform(0.3, 1))
    scene.level = scene.level * scene.draws.uniform(0.7, 1.3)
    return scene


def _trust_outlines(scene: Scene) -> Tensor:
    """Weigh each pixel by how far the published outline can be trusted under new speckle.

    The outlines are loose, and speckle hides a faint mass. Taught those, the network would see
    lesions in plain tissue. So it learns only the cores of plain masses.
    """
    near = blur(scene.lesion, 5)
    core, ring = (blur(scene.lesion, 2) > 0.99).float(), (near > 0.01) * (1 - scene.lesion)
    contrast = mean_over(scene.level, core) - mean_over(scene.level, ring * scene.liver)
    return (near < 0.05) + core * (contrast.abs() > _PLAIN_CONTRAST)


def _render(scene: Scene, lesions: float, mimics: float, trust: Tensor | float) -> Examples:
    draws, view = scene.draws, scene.view
    # A frame is padded to a size that suits the network.
    cut = [1 - draws.bernoulli(0.6) * draws.uniform(0, 0.5) ** 1.5 for _ in range(2)]
    scene.scanned = scene.scanned * (view.depth < cut[0]) * (view.line < 2 * cut[1] - 1)
    _add_lesions(scene, draws.bernoulli(lesions))
    add_mimics(scene, mimics * draws.bernoulli(0.6))
    _add_portal_branches(scene, draws.bernoulli(0.4))
    has_artefacts = draws.bernoulli(0.4)
    for _ in range(2):
        artefacts.add_fascia(scene, 0.35 * has_artefacts)
        artefacts.add_streak(scene, 0.35 * has_artefacts)
    artefacts.add_side_lobe(scene, 0.3 * has_artefacts)
    anatomy.add_gain(scene, 1)
    anatomy.add_shadow(scene, 0.3)
    inputs = imaging.simulate_blocks(scene)
    flattened = draws.bernoulli(_FLATTENED)
    for own, is_flattened in zip(inputs, flattened.flatten().tolist(), strict=True):
        level, gap, present = own.cpu().numpy()
        channels = EchoChannels(level, gap, (present > 0) & ~find_reflectors(level, present > 0))
        if is_flattened:
            channels = random.choice((channels.flatten, channels.flatten_without_specks))()
        own.copy_(torch.tensor(channels.stack()[:3]))
    masks = [scene.target, scene.lesion, scene.fluid, scene.shadow, scene.layer]
    everywhere = torch.ones_like(scene.level)
    # Flattening erases shadows and layers that span the frame.
    mimics = scene.known * scene.scanned * (1 - flattened)
    weights = [everywhere, everywhere * trust, mimics, mimics, mimics]
    return Examples(inputs, torch.cat(masks, 1) * scene.scanned, torch.cat(weights, 1))


def _add_portal_branches(scene: Scene, has_any: Tensor) -> None:
    """Add bright specks close together. With the tissue between them, they resemble a lesion."""
    draws, view = scene.draws, scene.view
    x, y = draws.place(scene.scanned, view.x, view.y)
    distance = torch.hypot(view.x - x, view.y - y) / (view.pixel * draws.scale(6, 40))
    for _ in range(4):
        anatomy.add_reflector(scene, 0.75 * has_any, (-(distance**2)).exp())


def _add_lesions(scene: Scene, has_any: Tensor) -> None:
    """Add one or two lesions of any size, or several small ones, as a phantom has."""
    draws, view = scene.draws, scene.view
    many = draws.bernoulli(0.25)
    central = (1 - 0.3 * view.line**4) * (1 - 0.3 * (2 * view.depth - 1) ** 4)
    # A lesion among layers, or beyond a real liver, could seldom be seen.
    has_liver = scene.liver.amax((2, 3), keepdim=True)
    tissue = (
        scene.scanned * central * mix(1 - 0.6 * scene.layer, 0.3 + 0.7 * scene.liver, has_liver)
    )
    for probability in (many, many, mix(0.25, 1, many), 1):
        largest = mix(0.42, 0.08, many)
        radius = draws.uniform((_MIN_RADIUS * view.pixel).log(), largest.log()).exp()
        room = find_room(tissue, scene)
        anatomy.add_lesion(scene, probability * has_any, radius, room, plain=0.65, spiculated=0.03)
