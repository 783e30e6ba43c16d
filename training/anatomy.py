"""Simulated anatomy, lesions, and structures that mimic lesions. Ranges are wide on purpose."""

import math

import torch
from torch import Tensor

from specklestat.lesions.bmode import RANGE_DB
from training.draws import Draws, mean_over, mix, rotate
from training.scene import Scene, View


def simulate_tissue(view: View, liver_fraction: float, layered_fraction: float) -> Scene:
    """Simulate a liver under an abdominal wall, a layered organ, or a phantom."""
    scene = Scene(view, torch.full_like(view.x, 0.45 * RANGE_DB), view.scanned)
    draws = scene.draws
    kind = draws.uniform()
    is_liver, is_layered = (kind < liver_fraction).float(), (kind > 1 - layered_fraction).float()
    thickness = is_liver * draws.uniform(0.1, 0.42) + is_layered * draws.uniform(0.7, 1.5)
    thickness = thickness + (1 - is_liver - is_layered) * draws.uniform(-0.03, 0.03)
    bent = _bent_depth(scene)
    wall = torch.sigmoid((thickness - bent) / draws.scale(0.002, 0.015))
    sheets = draws.noise_at(bent * draws.scale(20, 90), view.x * draws.scale(1, 14))
    bands = draws.noise_at(bent * draws.uniform(4, 14), view.x * draws.uniform(0, 3))
    relief = sheets * draws.uniform(1.5, 5) + (2 * bands).tanh() * draws.uniform(0, 7)
    scene.level = scene.level + wall * (relief + draws.uniform(-5, 11))
    scene.roughness = wall * draws.uniform(0, 0.35)
    beyond = torch.sigmoid((_bent_depth(scene) - draws.uniform(0.7, 1)) / 0.006)
    beyond = beyond * draws.bernoulli(0.25)
    scene.level = scene.level + beyond * (relief + 40 * (1 - beyond) * draws.uniform())
    scene.liver = is_liver * (1 - wall) * (1 - beyond) * scene.scanned
    scene.layer, scene.known = wall, 1 - beyond
    for bumps, most in ((3, 2.0), (8, 1.6), (24, 1.6)):
        scene.level = scene.level + draws.field(wall, bumps, bumps) * most * draws.uniform() ** 2
    return scene


def simulate_chambers(view: View) -> Scene:
    """Simulate bright walls around dark chambers, as in a heart, or patches of any grey level."""
    scene = Scene(view, torch.zeros_like(view.x), view.scanned)
    draws = scene.draws

    def noise(fewest: float, most: float) -> Tensor:
        bumps = draws.scale(fewest, most)
        return draws.noise_at(view.y * bumps + 9, view.x * bumps * draws.scale(0.5, 1.5) + 9)

    shape = draws.field(view.x, 3, 4) + 0.3 * noise(3, 10)
    walls = (-((shape / draws.uniform(0.15, 0.8)) ** 2)).exp() * (1 + 0.35 * noise(3, 12))
    patches = 0.5 + 0.25 * (shape * draws.scale(1, 30)).tanh() + 0.15 * (9 * noise(2, 12)).tanh()
    level = mix(walls, patches, draws.bernoulli(0.3)) * draws.uniform(18, 45) + draws.uniform(-2, 7)
    scene.level = level * (1 + noise(15, 60) * draws.uniform(0, 0.25))
    scene.scanned = torch.maximum(scene.scanned, draws.bernoulli(0.2))
    return scene


def dead_leaves(view: View) -> Scene:
    """Simulate overlapping shaded shapes, which have the statistics of a photograph."""
    scene = Scene(view, torch.zeros_like(view.x), torch.ones_like(view.x))
    draws = scene.draws
    for size in (9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.06, 0.04):
        x, y = view.x - draws.around(0.6), view.y - draws.uniform()
        inside = (
            outline_distance(draws, x * draws.scale(0.3, 3), y, size * draws.scale(0.5, 1.3)) < 0
        )
        grain = draws.noise_at(*(axis * draws.scale(10, 200) for axis in (x, y)))
        shade = draws.uniform(0, 50) + y * draws.around(15) + 7 * grain * draws.uniform() ** 3
        scene.level = torch.where(inside, shade, scene.level)
    return scene


def _bent_depth(scene: Scene) -> Tensor:
    draws, view = scene.draws, scene.view
    line, sway = view.line.clamp(-1.2, 1.2), draws.uniform()
    ripple = (line * draws.uniform(2, 9) + draws.around(math.pi)).sin() * draws.uniform(0, 0.02)
    bend = line * draws.around(0.18) + line**2 * draws.uniform(-0.25, 0.1)
    return view.depth + sway * bend + ripple


def add_mottle(scene: Scene, probability: float) -> None:
    """Add the heterogeneous texture of living tissue, elongated across the beam."""
    draws, view = scene.draws, scene.view
    bump = view.pixel * draws.scale(1.5, 6)
    mottle = draws.noise_at(view.y / bump, view.x / bump / draws.scale(1, 6))
    scene.level = scene.level + mottle * draws.uniform(0.3, 2.4) * draws.bernoulli(probability)


def add_strata(scene: Scene, probability: float) -> None:
    """Add up to three boundaries across the whole frame, at which intensity and m change."""
    draws, bent = scene.draws, _bent_depth(scene)
    layered = draws.bernoulli(probability)
    for _ in range(3):
        start = draws.uniform(0.1, 0.9) + scene.view.line * draws.around(0.03)
        above = torch.sigmoid((start - bent) / 0.003) * layered * draws.bernoulli(0.8)
        scene.level = scene.level + above * draws.around(11) * draws.bernoulli(0.85)
        scene.roughness = scene.roughness + (above - 0.5 * layered) * draws.around(0.5)
    scene.known = scene.known * (1 - layered)


def add_gain(scene: Scene, strength: float) -> None:
    """Add attenuation, a focal zone, time-gain sliders, weak outer lines and uneven contact."""
    draws, view = scene.draws, scene.view
    focus = (-(((view.depth - draws.uniform(0.1, 0.8)) / draws.uniform(0.1, 0.4)) ** 2)).exp()
    gain = (view.depth - 0.5) * draws.uniform(-26, 8) * draws.uniform()
    gain = gain + focus * draws.uniform(0, 10) * draws.bernoulli(0.4)
    gain = gain - view.line.abs().clamp(max=1) ** draws.scale(2, 12) * 16 * draws.uniform() ** 3
    sliders = draws.noise_at(view.depth * draws.uniform(4, 12), 0 * view.line)
    streaks = draws.noise_at(view.depth * draws.uniform(0, 2), view.line * draws.scale(2, 20))
    gain = gain + 2.5 * sliders * draws.uniform() ** 3 + 3 * streaks * draws.uniform() ** 3
    scene.level = scene.level + strength * gain


def behind(scene: Scene, inside: Tensor, at_line: Tensor, at_depth: Tensor) -> Tensor:
    """Mark the area behind a region, where it would cast a shadow or an enhancement."""
    view = scene.view
    half_width = 2 * mean_over((view.line - at_line) ** 2, inside).sqrt() + 1e-3
    crossing = torch.sigmoid(8 * (0.9 - (view.line - at_line).abs() / half_width))
    return crossing * torch.sigmoid((view.depth - at_depth) * 60) * (1 - inside)


def add_fluid(scene: Scene, probability: float, radii: tuple[float, float]) -> None:
    """Add an anechoic vessel in any section, or a cyst, perhaps with a bright wall."""
    draws, view = scene.draws, scene.view
    x, y, line, depth = draws.place(scene.scanned, view.x, view.y, view.line, view.depth)
    along, across = rotate(view.x - x, view.y - y, draws.around(1.6) * draws.uniform())
    radius, is_long = draws.scale(*radii), draws.bernoulli(0.5)
    stretch = mix(draws.uniform(1, 1.6), draws.uniform(3.5, 12), is_long)
    radius = radius * mix(1, 0.55, is_long)
    across = across + along**2 * draws.around(1.5)
    beyond = torch.hypot(along / stretch, across) - radius
    done = draws.bernoulli(probability) * (1 - scene.lesion)
    inside = torch.sigmoid(-beyond / (0.35 * view.pixel)) * done
    wall = (
        (-(((beyond / view.pixel - 1) / draws.uniform(0.6, 1.6)) ** 2)).exp() * done * (1 - inside)
    )
    # Clutter fills a narrow vessel in.
    drop = draws.uniform(mix(24, 9, torch.maximum(is_long, (radius < 3 * view.pixel).float())), 42)
    enhanced = behind(scene, inside, line, depth) * draws.uniform(0, 6) * draws.bernoulli(0.4)
    scene.level = scene.level - inside * drop + enhanced * done * (1 - is_long)
    scene.level = scene.level + wall * draws.uniform(0, 11) * draws.bernoulli(0.6)
    scene.fluid, scene.layer = torch.maximum(scene.fluid, inside), scene.layer * (1 - inside)
    scene.known = torch.maximum(scene.known, inside)


def add_reflector(scene: Scene, probability: float, room: Tensor | float = 1) -> None:
    """Add a wire, a point reflector or a specular line, somewhere in `room`."""
    draws, view = scene.draws, scene.view
    x, y = draws.place(scene.scanned * room, view.x, view.y)
    along, across = rotate(view.x - x, view.y - y, draws.around(0.7) * draws.uniform())
    length = mix(draws.uniform(1, 3.5), draws.uniform(4, 30), draws.bernoulli(0.3))
    distance = torch.hypot(along / length, across / draws.uniform(0.7, 1.8)) / view.pixel
    spot = (-(distance**4)).exp() * draws.bernoulli(probability)
    # In tissue, as around a portal branch, the echo is weaker and has a skirt.
    skirt = (-((distance / draws.uniform(1, 2.2)) ** 2)).exp() * spot.amax((2, 3), keepdim=True)
    in_tissue = skirt * draws.uniform(4, 15)
    scene.level = scene.level + mix(spot * draws.uniform(7, 26), in_tissue, draws.bernoulli(0.55))
    spot = spot * (1 - scene.lesion)
    scene.layer, scene.known = torch.maximum(scene.layer, spot), torch.maximum(scene.known, spot)


def add_shadow(scene: Scene, probability: float) -> None:
    """Add the shadow of a rib or of gas, or lines at one side without contact with the skin."""
    draws, view = scene.draws, scene.view
    at_side = draws.bernoulli(0.5)
    middle = mix(draws.around(0.9), draws.sign(), at_side)
    half_width = mix(draws.uniform(0.04, 0.35), draws.uniform(0.1, 0.65), at_side)
    half_width = half_width * (1 + view.depth * draws.uniform(-0.3, 0.3))
    done = draws.bernoulli(probability)
    lines = (
        torch.sigmoid((half_width - (view.line - middle).abs()) / draws.scale(0.006, 0.06)) * done
    )
    start = (1 - at_side) * draws.uniform(0.03, 0.7) * draws.uniform(0.3, 1)
    dark = lines * torch.sigmoid((view.depth - start) / draws.scale(0.003, 0.03))
    drop = mix(draws.uniform(7, 40), draws.uniform(20, 45), at_side)
    cap = lines * (-(((view.depth - start) / 0.012) ** 2)).exp() * draws.bernoulli(0.5)
    # A probe in air shows ring-down, as horizontal bands that fade with depth.
    bands = draws.noise_at(view.depth * draws.uniform(40, 120), view.line * draws.uniform(0, 3))
    ringing = draws.uniform(22, 42) - view.depth * draws.uniform(60, 160) + 3 * bands
    level = scene.level - dark * drop + 12 * cap
    rings = lines * at_side * draws.bernoulli(0.7)
    scene.level = mix(level, torch.maximum(level, ringing), rings)
    lost = torch.sigmoid(dark * drop - 17)
    scene.shadow = torch.maximum(scene.shadow, torch.sigmoid(1.5 * (dark * drop - 5)))
    scene.known = torch.maximum(scene.known, lost)
    for name in ("liver", "lesion", "target", "fluid", "layer"):
        setattr(scene, name, getattr(scene, name) * (1 - lost))


def outline_distance(draws: Draws, x: Tensor, y: Tensor, radius: Tensor) -> Tensor:
    """Approximate the distance beyond a random oval, lobed or ragged outline at the origin."""
    x, y = rotate(x, y, draws.around(1.6) * draws.uniform())
    stretch = 1 + 0.6 * draws.uniform() ** 2
    x, y = x / stretch, y * stretch
    angle, lobed = torch.atan2(y, x), draws.uniform(0, 0.4)
    edge = 1 - draws.bernoulli(0.15) * draws.uniform(0, 0.1) * (4 * angle).cos()
    for lobes in (2, 3, 5, 8):
        edge = (
            edge + lobed / lobes * draws.uniform() * (lobes * angle + draws.around(math.pi)).cos()
        )
    ragged = (
        draws.noise_at(3 * y / radius, 3 * x / radius)
        * draws.bernoulli(0.25)
        * draws.uniform(0, 0.12)
    )
    return torch.hypot(x, y) - radius * (edge + ragged)


def _draw_spicules(draws: Draws, angle: Tensor) -> Tensor:
    """Draw the length of spicules at each angle, as a fraction of a lesion's radius."""
    count = draws.uniform(4, 16).round()
    phase = count * (angle + 0.2 * draws.uniform() * (3 * angle + draws.around(math.pi)).sin())
    teeth = ((phase + draws.around(math.pi)).cos().clamp(-1, 1).asin() / math.pi + 0.5).clamp(min=0)
    uneven = 1 + draws.uniform(0, 0.5) * draws.noise_at(2 * angle.cos() + 9, 2 * angle.sin() + 9)
    return draws.uniform(0.15, 0.85) * (
        teeth ** draws.uniform(1, 3.5) * uneven.clamp(0, 1.5) - 0.45
    )


def add_lesion(
    scene: Scene,
    probability: float | Tensor,
    radius: Tensor,
    room: Tensor,
    plain: float = 0.5,
    spiculated: float = 0,
) -> None:
    """Add a lesion in `room` that differs in intensity, in texture, by a halo, or in several.

    `plain` is the fraction that always differ in intensity, and `spiculated` the fraction with
    spicules. The lesion becomes the target.
    """
    draws, view = scene.draws, scene.view
    x, y, line, depth = draws.place(room, view.x, view.y, view.line, view.depth)
    beyond = outline_distance(draws, view.x - x, view.y - y, radius)
    if spiculated:
        spicules = _draw_spicules(draws, torch.atan2(view.y - y, view.x - x))
        beyond = beyond - radius * spicules * draws.bernoulli(spiculated)
    mask = torch.sigmoid(-4 * beyond / view.pixel)
    crowded = mean_over(scene.lesion, (beyond < 3 * view.pixel).float()) > 0.01
    done = draws.bernoulli(probability) * ~crowded * (mean_over(scene.scanned, mask) > 0.7)
    softness = 0.25 * view.pixel + 0.07 * radius * draws.uniform() ** 3
    inside, mask = torch.sigmoid(-beyond / softness) * done, mask * done * scene.scanned

    has_level = draws.bernoulli(plain)
    has_halo = draws.bernoulli(mix(0.3, 0.2, has_level))
    has_texture = torch.maximum(draws.bernoulli(0.3), (1 - has_level) * (1 - has_halo))
    least = 2.2 + 8 * view.pixel / radius  # a small lesion needs more contrast to be seen at all
    step = mix(least, 20, draws.uniform() ** 2.4) * mix(-1, 0.8, draws.bernoulli(0.38))
    contrast = mix(draws.around(2.5) * draws.bernoulli(0.5), step, has_level)
    patches = draws.noise_at(*(axis / radius * draws.uniform(1.5, 5) for axis in (view.y, view.x)))
    contrast = contrast + patches * draws.uniform(0, 3) * draws.bernoulli(0.35)
    rim_width = torch.maximum(radius * draws.uniform(0.04, 0.3), view.pixel * draws.uniform(1, 2.5))
    rim = torch.sigmoid((beyond + rim_width) / (0.4 * view.pixel)) * has_halo
    contrast = contrast + rim * draws.uniform(4, 13) * mix(-1, 0.8, draws.bernoulli(0.2))
    # A lesion replaces the tissue that was there, and so its layers and vessels.
    flat = mean_over(scene.level, mask)
    replaced = inside * draws.bernoulli(0.4) * draws.uniform(0.3, 0.8)
    scene.level = mix(scene.level, flat, replaced) + inside * contrast
    posterior = draws.uniform(-9, 6) * draws.bernoulli(0.25) * done
    scene.level = scene.level + behind(scene, mask, line, depth) * posterior

    textured, kind = inside * has_texture, draws.uniform()
    scene.grain = scene.grain + textured * (kind < 0.35) * draws.uniform(3.2, 7)
    scene.sparseness = scene.sparseness + textured * (kind > 0.8) * draws.uniform(0.7, 1.1)
    rougher = draws.uniform(0.22, 0.6) * mix(1, -0.9, draws.bernoulli(0.3))
    scene.roughness = scene.roughness + textured * ((kind >= 0.35) & (kind <= 0.8)) * rougher
    scene.lesion, scene.target = torch.maximum(scene.lesion, mask), mix(scene.target, mask, done)
    scene.liver = torch.maximum(scene.liver, mask * (mean_over(scene.liver, mask) > 0.5))
    scene.fluid, scene.layer = scene.fluid * (1 - mask), scene.layer * (1 - mask)
