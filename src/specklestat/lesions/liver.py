"""Finding the liver and its masses in a picture."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.parts import dilated, filled, largest_part, main_parts
from specklestat.core.kernels.smoothing import smooth
from specklestat.lesions import networks
from specklestat.lesions.findings import Reason, Region, dice
from specklestat.lesions.hints import Hints
from specklestat.lesions.outlining import closer_look, corners, widened
from specklestat.lesions.picture import resized

# Two networks err apart, and the more so at two magnifications.
_INPUTS = {"liver-1": (320, 384), "liver-2": (256, 320)}
_GRID = (256, 320)
# These were chosen on the held-out sixth of the training pictures, and one cine of a heart.
# training/calibrate.py prints the fit of the score, and what each cut on it would find.
_LEAST_LIVER = 0.03  # of the picture
_LEAST_PART = 0.15  # of the largest part: a shadow may cut the liver in two
_SURE_LIVER, _SURE_IF_CHAMBERED = 0.8, 0.925  # the mean chance that it needs
# Chambers are dark, so the lower quartile of grey is under this share of the upper; and no bright
# abdominal wall lies over them: the brightest pixels there stay under this share of white.
_HOLLOW, _DIM_WALL, _WALL_PIXELS = 0.45, 0.66, 1500
_WALL_MARGIN, _THINNEST_WALL = 10, 20  # rows: searched below the liver's top, and at least
_MASS_FOOT, _OF_PEAK = 0.15, 0.5  # a mass reaches down to the greater of these
_LEAST_PEAK = 0.6  # a mass that a user points at is raised to full chance, if it reaches this
_SMALLEST_MASS = 20  # pixels of the grid
_MASS_MARGIN = 6  # pixels round a mass's core that keep their chance
_IN_LIVER = 0.3  # the mean chance of liver that a mass needs
_SCORE_FIT = (-1.68, 1.48, 0.18)  # logistic: the intercept, and a weight for each of `Mass.signs`
LEAST_SCORE = 0.3  # the lowest that marks no more than a fifth of the normal livers
_LEAST_LISTED = 0.1
_MOST_MASSES = 8


@dataclass(frozen=True)
class Mass:
    """What the liver networks saw, on their own grid."""

    chance: Array
    signs: tuple[float, float]  # the logits of its mean chance, and of their belief in it

    @property
    def score(self) -> float:
        """The chance that it is a mass that the authors of the pictures would have outlined."""
        return float(special.expit(np.dot(_SCORE_FIT, (1, *self.signs))))


@dataclass
class Liver:
    """The liver in the scanned area of a picture."""

    grey: Array

    @lazy
    def _chances(self) -> Array:
        """Of the liver, of a mass, and that a mass there is real."""
        answers = [
            networks.logits(name, [resized(self.grey, shape)[None]])[0]
            for name, shape in _INPUTS.items()
        ]
        return np.mean([[resized(p, _GRID) for p in special.expit(a)] for a in answers], axis=0)

    @lazy
    def chance(self) -> Array:
        """That each pixel of a grid over the picture is liver; 0 throughout if it shows none."""
        chance = self._chances[0]
        inside = main_parts(chance > 0.5, _LEAST_PART)
        if inside.mean() < _LEAST_LIVER or chance[inside].mean() < self._needed(inside):
            return np.zeros_like(chance)
        holes, strays = filled(inside) & ~inside, (chance > 0.5) & ~inside
        return np.where(holes, 1, chance * ~strays)

    def _needed(self, inside: Array) -> float:
        """More of what may be a heart, which the networks half believe to be a shadowed liver."""
        grey = smooth(resized(self.grey, _GRID), 2)
        lower, upper = np.quantile(grey[inside], [0.25, 0.75])
        top = int(inside.any(axis=1).argmax())
        above = grey[: max(top + _WALL_MARGIN, _THINNEST_WALL)]
        wall = np.sort(above, axis=None)[-_WALL_PIXELS:].mean() / np.quantile(grey, 0.99)
        return _SURE_IF_CHAMBERED if lower <= _HOLLOW * upper and wall < _DIM_WALL else _SURE_LIVER

    def mass_like(self, inside: Array) -> Array | None:
        """The chances of the mass that is much the same as a mask on the picture's grid, if any."""
        chance, small = self._chances[1], resized(inside, _GRID) > 0.5
        own = chance * largest_part(chance > _MASS_FOOT, small)
        own /= max(own.max(), _LEAST_PEAK)
        return own if self.chance.any() and dice(own > 0.5, small) > 0.5 else None

    @lazy
    def masses(self) -> list[Mass]:
        """The likeliest first."""
        if not self.chance.any():
            return []
        _, chance, belief = self._chances
        (parts, count), found = ndimage.label(chance > _MASS_FOOT), []
        for part in (parts == number for number in range(1, count + 1)):
            peak = np.where(part, chance, 0).argmax()
            cores = ndimage.label(part & (chance > _OF_PEAK * chance.flat[peak]))[0]
            core = cores == cores.flat[peak]
            if core.sum() >= _SMALLEST_MASS and self.chance[core].mean() > _IN_LIVER:
                chances = np.clip([chance[core].mean(), belief[core].max()], 0.001, 0.999)
                own, believed = special.logit(chances).tolist()
                found.append(Mass(chance * (part & dilated(core, _MASS_MARGIN)), (own, believed)))
        return sorted(found, key=lambda mass: -mass.score)[:_MOST_MASSES]

    def regions(self) -> list[Region]:
        """The masses on the picture's grid. Candidates get a second look, from close by."""
        return [
            Region(self._outlined(mass), mass.score)
            if mass.score >= LEAST_SCORE
            else Region(mass.chance / mass.chance.max(), mass.score, Reason.TOO_DOUBTFUL)
            for mass in self.masses
            if mass.score >= _LEAST_LISTED
        ]

    def _outlined(self, mass: Mass) -> Array:
        core, scale = mass.chance > _OF_PEAK * mass.chance.max(), np.divide(self.grey.shape, _GRID)
        middle = np.unravel_index(
            (ndimage.distance_transform_edt(core) * mass.chance).argmax(), _GRID
        )
        click, box = (np.add(at, 0.5) * scale - 0.5 for at in (middle, corners(core)))
        close = closer_look(self.grey, Hints.click(click), box)
        return widened((close + resized(mass.chance, self.grey.shape)) / 2)
