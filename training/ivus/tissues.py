"""How strongly each place in an artery echoes, in dB against the adventitia."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from training.draws import Draws, mix, rotate
from training.ivus.vessels import Vessels, aside, bump, step

_HIDING_LOSS = 12.0  # dB; behind more than this, a border counts as hidden


def power(decibels: Tensor) -> Tensor:
    """Convert decibels to a ratio of intensities."""
    return torch.exp(decibels * (math.log(10) / 10))


@dataclass(frozen=True)
class Scenes:
    """The tissue that the beam meets, and the true contours."""

    vessels: Vessels
    intensity: Tensor  # the mean echo, shadows included
    blood: Tensor  # 1 where it flows
    blood_level: Tensor  # dB
    edges: Tensor  # the radii of the lumen and the wall, as fractions of the field
    marks: Tensor  # on each line: the lumen is hidden, the wall is hidden, there is calcium
    empty: Tensor  # 1 if there is no vessel to be seen


class _Painter:
    """Paints a batch of arteries, layer by layer."""

    def __init__(self, draw: Draws) -> None:
        self.draw, self.at = draw, Vessels.drawn(draw)
        at = self.at
        self.lumen, self.wall = at.reach(at.beyond_lumen), at.reach(at.beyond_wall)
        self.blood_level = mix(draw.uniform(-36, -18), draw.uniform(-22, -7), draw.bernoulli(0.45))
        self.ragged = draw.uniform(0, 0.06) * self.patches(0.12, 0.45)  # no border is quite smooth
        self.blood = step(self.ragged / 2 - at.beyond_lumen, draw.scale(0.008, 0.04))
        self.loss = torch.zeros_like(at.x)  # dB, there and back
        self.added = torch.zeros_like(at.x)  # the intensity of strong reflectors
        self.calcium = torch.zeros_like(self.lumen)
        self.open = torch.zeros_like(at.x)  # where a branch has taken the wall's place

    def patches(self, low: float, high: float) -> Tensor:
        """Draw noise with a correlation length between two limits."""
        size = self.draw.scale(low, high)
        x, y = rotate(self.at.x, self.at.y, self.draw.around(math.pi))
        return self.draw.noise_at(x / size + 11, y / size + 11)

    def layers(self, beyond: Tensor, low: float, high: float) -> Tensor:
        """Draw noise that is elongated along a border, in concentric layers."""
        turns, bearing = self.draw.uniform(0.8, 3), self.at.bearing
        down = beyond / self.draw.scale(low, high) + turns * bearing.cos()
        return self.draw.noise_at(down + 9, turns * bearing.sin() + 9)

    def around(self, turns: float) -> Tensor:
        """Draw noise that changes only around the vessel."""
        bearing = self.at.bearing
        return self.draw.noise_at(turns * bearing.cos() + 9, turns * bearing.sin() + 9)

    def oval(self, distance: Tensor, bearing: Tensor, length: Tensor, width: Tensor) -> Tensor:
        """Mark an oval whose long axis points away from the vessel's centre."""
        along, across = rotate(self.at.x, self.at.y, -bearing)
        along, across = rotate(along - distance, across, self.draw.around(0.4))
        return step(1 - torch.hypot(along / length, across / width), self.draw.uniform(0.03, 0.12))

    def plaque(self) -> Tensor:
        """Add the intima, whatever has grown in it, and the media."""
        draw, at = self.draw, self.at
        lowest = (self.blood_level + draw.uniform(3, 7)).clamp(min=-23)
        level = mix(lowest, torch.maximum(lowest, draw.uniform(-8, 3)), draw.uniform())
        depth = (at.beyond_lumen / (at.beyond_lumen - at.beyond_wall).clamp(min=0.05)).clamp(0, 1)
        plaque = level + draw.uniform(0, 3.5) * self.patches(0.5, 1.5)
        plaque += draw.uniform(0, 3) * self.layers(at.beyond_lumen, 0.12, 0.4)
        plaque += draw.uniform(0, 2.5) * self.patches(0.12, 0.35) + draw.uniform(-8, 3) * depth
        for _ in range(2):  # pools of lipid, or the blood of a dissection, under a cap
            arc = step(draw.uniform(0.3, 1.3) - aside(at.bearing, draw.around(1.8)), 0.12)
            pool = arc * bump(depth - draw.uniform(0.4, 0.85), draw.uniform(0.15, 0.35))
            plaque -= (
                draw.bernoulli(0.3) * draw.uniform(5, 18) * pool * step(at.beyond_lumen - 0.15)
            )
        rim = draw.bernoulli(0.65) * (draw.uniform(1, 8) + 2.5 * self.around(1.5)).clamp(min=0)
        plaque += rim * bump(at.beyond_lumen - 0.04, draw.uniform(0.05, 0.16))
        thickness = draw.uniform(0.08, 0.32) * (1 + 0.25 * self.around(1.2)).clamp(min=0.3)
        membrane = draw.bernoulli(0.3) * draw.uniform(0, 6)
        plaque += membrane * bump(at.beyond_wall + thickness + 0.04, 0.06)
        media = step(at.beyond_wall + thickness, 0.025) * step(at.beyond_lumen - 0.07)
        darker = (draw.uniform(0, 13) + 3 * self.around(1.5)).clamp(min=0)
        plaque = mix(plaque, torch.minimum(plaque, level.clamp(max=-3)) - darker, media)
        return torch.maximum(plaque, self.blood_level - 3)

    def surroundings(self) -> Tensor:
        """Add the adventitia, and the fat, muscle, veins and pericardium beyond it."""
        draw, at = self.draw, self.at
        band = draw.scale(0.2, 1.2) * (1 + 0.3 * self.around(1.3)).clamp(min=0.3)
        outer = 1 - bump(at.beyond_wall.clamp(min=0), band)
        level = draw.uniform(0.5, 3.5) * self.around(1.4) * (1 - outer) + 1
        level += outer * (draw.uniform(-14, 0) + draw.uniform(1, 5.5) * self.patches(0.7, 2.5))
        level += draw.uniform(0, 4) * self.layers(at.beyond_wall, 0.12, 0.5) * (0.5 + outer / 2)
        level += draw.uniform(0, 3) * self.patches(0.15, 0.5)
        level -= draw.uniform(0, 3) * at.beyond_wall.clamp(min=0)
        along, across = rotate(at.x, at.y, draw.around(math.pi))
        far = along - at.size - draw.uniform(0.3, 2.2) + draw.uniform(-0.03, 0.12) * across**2
        sheet = draw.bernoulli(0.6) * draw.uniform(4, 16) * bump(far, draw.uniform(0.08, 0.25))
        level += (
            draw.bernoulli(0.35) * outer * (sheet - draw.uniform(0, 18) * step(far - 0.15, 0.06))
        )
        for _ in range(2):
            length = draw.scale(0.2, 1.1)
            distance = at.size + length + draw.scale(0.12, 1.6)
            width = length * draw.uniform(0.9, 2.2)
            vein = draw.bernoulli(0.25) * self.oval(distance, draw.around(math.pi), length, width)
            level = mix(level, self.blood_level + draw.uniform(-2, 8), vein)
        return level

    def branch(self) -> None:
        """Add a side branch that opens into the lumen. Contours go straight across its mouth."""
        draw, at = self.draw, self.at
        bearing, length = math.pi + draw.around(1.9), draw.uniform(0.6, 1.8)
        distance = at.size + length * draw.uniform(-0.1, 0.85)
        self.open = draw.bernoulli(0.2) * self.oval(
            distance, bearing, length, draw.uniform(0.45, 1.3)
        )
        self.blood = torch.maximum(self.blood, self.open)

    def calcify(self, chance: float, widest: float) -> None:
        """Add calcium with its bright face, its shadow, and its echo at twice the radius."""
        draw, at = self.draw, self.at
        depth = mix(draw.uniform(0.0, 0.08), draw.uniform(0.1, 0.8), draw.bernoulli(0.4))
        room = self.wall - self.lumen
        rough = draw.uniform(0, 0.06) * at.on_line(self.around(5), self.lumen)
        face = self.lumen + (depth * (room - 0.25) + rough).clamp(min=0.01)
        centre = draw.around(1.0) * mix(1, 3, draw.bernoulli(0.25))
        away = aside(at.on_line(at.bearing, face), centre)
        arc = step(widest * draw.uniform(0.1, 1) - away, draw.uniform(0.02, 0.08))
        arc = (
            arc
            * draw.bernoulli(chance)
            * step(room - 0.33, 0.03)
            * (1 - at.on_line(self.open, face))
        )
        thickness, behind = draw.uniform(0.06, 0.28), at.radius - face
        level = draw.uniform(-5, 14) + draw.uniform(0, 4) * self.patches(0.15, 0.6)
        sheet = step(behind, 0.012) * step(thickness - behind, draw.uniform(0.015, 0.06))
        tail = torch.exp(-behind.abs() / draw.scale(0.03, 0.15)) * step(behind, 0.012)
        sheet = mix(sheet, tail, draw.bernoulli(0.4))
        again = (
            draw.bernoulli(0.45) * power(draw.uniform(-30, -12)) * bump(behind - face - 0.05, 0.06)
        )
        self.added += arc * power(level - self.loss) * (sheet + again)
        self.loss += arc * draw.uniform(16, 48) * step(behind - thickness, 0.04)
        self.calcium = torch.maximum(self.calcium, arc * (at.on_line(self.loss, face) < 45))

    def attenuate(self) -> None:
        """Thick plaque dims what lies behind it, and some casts a shadow with no calcium."""
        draw, at = self.draw, self.at
        passed = (torch.minimum(at.radius, self.wall) - self.lumen - 0.15).clamp(min=0)
        arc = step(
            draw.uniform(0.3, 1.2) - aside(at.on_line(at.bearing, self.wall), 0 * at.size), 0.15
        )
        self.loss += passed * (
            draw.uniform(0, 5) + draw.bernoulli(0.12) * draw.uniform(8, 25) * arc
        )

    def stent(self) -> None:
        """Add struts on the lumen's border, or under tissue that has grown over them."""
        draw, at = self.draw, self.at
        buried = draw.bernoulli(0.4) * draw.uniform(0, 0.6) * (self.wall - self.lumen).amin(3, True)
        ring = self.lumen + buried + 0.03
        count = draw.uniform(6, 15).round()
        phase = count * at.on_line(at.bearing, ring) + 1.5 * at.on_line(self.around(2), ring)
        struts = draw.bernoulli(0.12) * step(phase.cos() - draw.uniform(0.45, 0.9), 0.05)
        self.added += struts * power(draw.uniform(4, 16)) * bump(at.radius - ring - 0.03, 0.055)
        self.loss += struts * draw.uniform(0, 9) * step(at.radius - ring - 0.1)

    def wire(self) -> None:
        """Add the guide wire, with its reverberations and its narrow shadow."""
        draw, at = self.draw, self.at
        heading, distance = draw.around(math.pi), at.catheter + draw.scale(0.08, 0.9)
        half = draw.uniform(0.07, 0.2) / distance
        arc = step(half - aside(at.angle, heading), 0.025) * step(self.lumen - distance - 0.05)
        arc, behind = arc * draw.bernoulli(0.45), at.radius - distance
        trail = step(behind) * torch.exp(-behind.abs() / draw.scale(0.03, 0.3))
        trail = trail * (0.55 + 0.45 * torch.cos(behind * draw.uniform(20, 50)))
        self.added += arc * power(draw.uniform(-2, 18)) * (bump(behind, 0.05) + 0.3 * trail)
        self.loss += arc * draw.uniform(3, 35) * step(behind - 0.08)

    def soft_tissue(self) -> Tensor:
        """Compute all echoes but the strong reflectors, in dB before attenuation."""
        draw, at = self.draw, self.at
        outside = step(at.beyond_wall + self.ragged, draw.scale(0.008, 0.06))
        level = mix(self.plaque(), self.surroundings(), outside)
        # Fibres run around the vessel, and echo less when the beam meets them obliquely.
        level -= draw.uniform(0, 22) * (1 - at.facing(at.beyond_wall) ** 2).clamp(max=0.5)
        blood = self.blood_level + draw.uniform(0, 2.5) * self.patches(0.4, 1.8)
        blood += draw.uniform(-2, 5) * ((at.radius - at.catheter).clamp(max=2) - 0.7)
        gap = draw.bernoulli(0.25) * draw.uniform(0, 7) * bump(at.beyond_lumen, 0.1)
        return mix(level, blood - gap, self.blood)


def scenes(draw: Draws) -> Scenes:
    """Simulate diseased arteries. A few scenes hold no vessel, as negative examples."""
    paint = _Painter(draw)
    at = paint.at
    paint.branch()
    paint.wire()
    paint.stent()
    paint.calcify(0.45, 1.9)
    paint.calcify(0.25, 0.6)
    paint.attenuate()
    intensity = power(paint.soft_tissue() - paint.loss) + paint.added
    empty = draw.bernoulli(0.02)
    nothing = draw.uniform(-45, 0) + draw.bernoulli(0.6) * draw.uniform(0, 8) * paint.patches(
        0.4, 3
    )
    edges = paint.lumen, paint.wall
    hidden = [
        (at.on_line(paint.loss, edge) > _HIDING_LOSS)
        | (at.on_line(paint.open, edge + 0.05) > 0.5)
        | (edge > 0.985 * at.field)
        for edge in edges
    ]
    marks = torch.cat([*hidden, paint.calcium > 0.5], dim=1).float()
    marks = mix(marks, torch.tensor([1.0, 1, 0], device=draw.device).view(1, 3, 1, 1), empty)
    shares = torch.cat(edges, dim=1) / at.field
    intensity = mix(intensity, power(nothing), empty)
    return Scenes(at, intensity, paint.blood, paint.blood_level, shares, marks, empty)
