"""The shapes of random arteries, as a catheter inside them sees them. Lengths are in mm.

The ranges here and in the modules beside it are wide guesses at coronary anatomy and at scanners.
None was fitted to real contours.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from training.draws import Draws, mix, rotate

ROWS, LINES = 320, 128
_CANDIDATES = 24  # places at which the catheter is tried


def step(distance: Tensor, width: float | Tensor = 0.02) -> Tensor:
    """Rise smoothly from 0 to 1 as the distance passes zero."""
    return torch.sigmoid(distance / width)


def bump(distance: Tensor, width: float | Tensor) -> Tensor:
    """Evaluate a Gaussian that is 1 at zero and 0.37 at `width`."""
    return torch.exp(-((distance / width) ** 2))


def aside(angle: Tensor, centre: Tensor) -> Tensor:
    """Compute the angle from a centre, between 0 and pi."""
    return ((angle - centre + math.pi) % math.tau - math.pi).abs()


def _smooth_maximum(first: Tensor, second: Tensor, width: float | Tensor) -> Tensor:
    return first + width * functional.softplus((second - first) / width)


class _Oval:
    """A circle with a few lobes."""

    def __init__(self, draw: Draws, radius: Tensor, lobes: dict[int, float]) -> None:
        self.radius = radius
        self.lobes = [
            (order, most * draw.uniform() ** 1.5, draw.around(math.pi))
            for order, most in lobes.items()
        ]

    def beyond(self, x: Tensor, y: Tensor) -> Tensor:
        angle = torch.atan2(y, x)
        swing = sum(size * torch.cos(order * angle + phase) for order, size, phase in self.lobes)
        return torch.hypot(x, y) - self.radius * (1 + swing)


class _Section:
    """A cross-section about the vessel's centre. The plaque is thickest towards +x."""

    def __init__(self, draw: Draws) -> None:
        self.radius = draw.uniform(1.35, 2.9)
        burden = mix(draw.uniform(0.25, 0.8), draw.uniform(0.12, 0.35), draw.bernoulli(0.2))
        lumen = (self.radius * (1 - burden).sqrt()).clamp(min=0.75)
        self.thinnest = draw.uniform(0.08, 0.25)
        self.shift = (self.radius - lumen - self.thinnest).clamp(min=0) * draw.uniform() ** 0.5
        self.wall = _Oval(draw, self.radius, {2: 0.11, 3: 0.025, 4: 0.01})
        self.lumen = _Oval(draw, lumen, {2: 0.16, 3: 0.06, 4: 0.025, 5: 0.012})
        # An eccentric plaque, above all a calcified one, may flatten the lumen or bulge into it.
        self.chord = lumen * mix(3.0, draw.uniform(0.35, 0.95), draw.bernoulli(0.35))
        self.tilt, self.bulge = draw.around(0.7), draw.uniform(-0.25, 0.15)
        self.corner = draw.uniform(0.05, 0.2)

    def beyond_lumen(self, x: Tensor, y: Tensor, beyond_wall: Tensor) -> Tensor:
        along, across = rotate(x + self.shift, y, self.tilt)
        flat = along - self.chord - self.bulge * across**2
        lumen = _smooth_maximum(self.lumen.beyond(x + self.shift, y), flat, self.corner)
        return _smooth_maximum(lumen, beyond_wall + self.thinnest, 0.03)

    def catheter_place(self, draw: Draws, catheter: Tensor) -> list[Tensor]:
        """Place the catheter anywhere that it fits, and often against the wall."""
        u, v = torch.rand(2, draw.count, 1, 1, _CANDIDATES, device=draw.device)
        reach = self.lumen.radius * u**0.7
        x, y = reach * torch.cos(math.tau * v) - self.shift, reach * torch.sin(math.tau * v)
        room = -self.beyond_lumen(x, y, self.wall.beyond(x, y)) - catheter
        liking = torch.where(room > -0.04, 1 + 2 * (room < 0.12), 1e-3 * torch.exp(20 * room))
        return draw.place(liking, x, y)


@dataclass(frozen=True)
class Vessels:
    """A batch on the polar grid, as (batch, 1, radius, angle)."""

    field: Tensor  # the radius of the field of view
    catheter: Tensor  # its radius
    size: Tensor  # the vessel's mean radius
    radius: Tensor  # from the catheter's centre
    angle: Tensor
    x: Tensor  # from the vessel's centre
    y: Tensor
    bearing: Tensor  # the angle about the vessel's centre, 0 where the plaque is thickest
    beyond_lumen: Tensor  # about the distance from the lumen's border, negative inside
    beyond_wall: Tensor

    @classmethod
    def drawn(cls, draw: Draws) -> "Vessels":
        """Draw random vessels."""
        section, catheter = _Section(draw), draw.uniform(0.3, 0.68)
        across, down = section.catheter_place(draw, catheter)
        field = mix(draw.uniform(4.3, 5.7), draw.scale(3.2, 8.5), draw.bernoulli(0.5))
        farthest = section.radius + torch.hypot(across, down)
        cramped = (draw.uniform(0.5, 1.25) * farthest).clamp(min=1.4)  # the wall may be out of view
        field = mix(torch.maximum(field, 0.97 * farthest), cramped, draw.bernoulli(0.08))
        rows = (torch.arange(ROWS, device=draw.device).view(1, 1, -1, 1) + 0.5) / ROWS
        angle = torch.arange(LINES, device=draw.device).view(1, 1, 1, -1) * math.tau / LINES
        radius, heading = field * rows, angle + draw.around(math.pi)
        x, y = across + radius * heading.cos(), down + radius * heading.sin()
        wall = section.wall.beyond(x, y)
        lumen = torch.minimum(section.beyond_lumen(x, y, wall), radius - catheter)
        bearing = torch.atan2(y, x)
        return cls(field, catheter, section.radius, radius, angle, x, y, bearing, lumen, wall)

    @property
    def spacing(self) -> Tensor:
        """The distance between rows."""
        return self.field / ROWS

    def reach(self, beyond: Tensor) -> Tensor:
        """Find on each line the radius at which a distance first turns positive."""
        inside = (0.5 - beyond / self.spacing).clamp(0, 1).cummin(2).values
        return inside.sum(2, keepdim=True) * self.spacing

    def facing(self, beyond: Tensor) -> Tensor:
        """Compute the cosine of the angle at which the beam meets a border's layers."""
        along = torch.gradient(beyond, dim=2)[0] / self.spacing
        across = (beyond.roll(1, 3) - beyond.roll(-1, 3)) * LINES / (2 * math.tau * self.radius)
        return along.abs() / (torch.hypot(along, across) + 1e-6)

    def on_line(self, values: Tensor, radius: Tensor) -> Tensor:
        """Look up each line's value at a radius."""
        rows = (radius / self.spacing).long().clamp(0, ROWS - 1)
        return values.gather(2, rows.expand(-1, 1, 1, LINES))
