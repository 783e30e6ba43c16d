"""Searching raw echo, of any organ, for regions that differ in level, in m or by a halo.

The speckle network outlines them, and tells them from fluid, shadows and layers. Statistics decide
where it is unsure, sharpen its outlines, and find in even tissue what is too faint for it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.parts import box_round, dilated, filled, large_parts
from specklestat.lesions import networks
from specklestat.lesions.contrast import Contrast, contrast, unevenness
from specklestat.lesions.findings import Reason, Region, dice
from specklestat.lesions.hints import Hints
from specklestat.lesions.level_sets import SMALLEST_AREA, level_sets
from specklestat.lesions.likelihood import fitted_outline, outline_in_map
from specklestat.lesions.picture import resized
from specklestat.lesions.planes import Planes
from specklestat.maps.adaptive import Pooled, pooled_gap
from specklestat.maps.cells import Detrended

_POINTED, _LESION, _FLUID, _SHADOW, _LAYER = range(5)  # the network's planes
_AS_GIVEN, _WITHOUT_GAIN = 0, 1  # the first two of `Search._looks`
_LEAST_MIMIC = {  # blocks
    Reason.CYST_OR_VESSEL: 0.3 * SMALLEST_AREA,
    Reason.SHADOW: 4 * SMALLEST_AREA,
    Reason.LAYER_OR_REFLECTOR: 4 * SMALLEST_AREA,
}
_TRAINED_GRID = (224, 128)  # blocks; a lesion on a larger grid may outgrow what the network sees
_TOLERATED_EXCESS = 0.25  # of that grid
_COARSER = 4  # each pooling's side against the last's
# The limits below were chosen on simulations, and on lesions that benchmarks/planting.py put into
# two real livers, and on two real phantoms. False regions were small, or had low logits.
_LIKELY, _SURE_IF_LARGE, _SURE = 2.0, 3.3, 6.0  # logits of a region's core
_LARGE = 300  # blocks
_CONFIRMING, _CONVINCING = 4.0, 4.5  # deviations of `contrast`: with the network's help, and alone
_ALL_ROUND = 0.55  # of `contrast`, for a region that the network did not see
_EVEN = 2.0  # of `unevenness`: phantoms lie under this
_FAINT_AREAS = (60, 600)  # blocks; the network misses no larger region for being faint
_BESIDE_MIMIC = 0.1  # of a region with its surroundings; there, a step proves nothing
_MORE_CONTRAST = 1.3
_SAME_OUTLINE = 0.85  # Dice
_MOST_TAKEN = 0.2  # of a region may belong to an earlier one
_BEST_DOUBTFUL = 0.49  # the score of a region that is no candidate stays under a half
_SOFT_EDGE = 2  # blocks beyond a region that keep their chance


@dataclass
class Search:
    """One frame's search. Its regions and planes are on the grid of blocks."""

    speckle: Detrended
    of_volume: Pooled | None = None  # the map, if the speckle has its neighbouring slices' added

    @lazy
    def pooled(self) -> Pooled:
        """The adaptive map."""
        return self.of_volume or pooled_gap(self.speckle)

    @lazy
    def _given(self) -> Planes:
        return Planes.of(self.speckle.cells)

    @lazy
    def specks(self) -> Array:
        """Small bright reflectors."""
        return self._given.specks()

    @lazy
    def _plain(self) -> Planes:
        return self._given.without(self.specks)

    @lazy
    def _flat(self) -> Planes:
        return self._plain.without_gain()

    @lazy
    def _poolings(self) -> list[tuple[int, int]]:
        """Blocks as they are, and ever coarser until the frame is no larger than in training."""
        excess = np.divide(self._plain.level.shape, _TRAINED_GRID)
        rows, columns = np.ceil(np.maximum(excess - _TOLERATED_EXCESS, 1)).astype(int).tolist()
        steps = math.ceil(math.log(max(rows, columns), _COARSER))
        sides = [_COARSER**step for step in range(steps + 1)]
        return [(min(side, rows), min(side, columns)) for side in sides]

    @lazy
    def _views(self) -> list[Array]:
        """The network's logits at each pooling, finest first."""
        return [self._looks(sides) for sides in self._poolings]

    def _looks(self, sides: tuple[int, int], hints: Hints | None = None) -> Array:
        """Logits of the blocks as they are, without their gain, and with more contrast too."""
        stronger = replace(self._flat, level=_MORE_CONTRAST * self._flat.level)
        views = [planes.pooled(*sides) for planes in (self._plain, self._flat, stronger)]
        told = None
        if hints:
            told = hints.moved(lambda at: (at + 0.5) / sides - 0.5).planes(views[0].level.shape)
        answers = networks.logits("speckle", [view.stacked(told) for view in views])
        return np.array([self._on_blocks(found, sides) for found in answers])

    def _on_blocks(self, logits: Array, sides: tuple[int, int]) -> Array:
        if sides == (1, 1):
            return logits
        (rows, columns), whole = self._plain.level.shape, np.multiply(logits.shape[1:], sides)
        return np.array([resized(plane, whole)[:rows, :columns] for plane in logits])

    @lazy
    def mimics(self) -> Array:
        """Each block's `Reason`, or 0. Shadows and layers are large, so the widest view tells."""
        # A vessel is known by its bright walls, which go with the specks.
        [with_specks] = networks.logits("speckle", [self._given.stacked()])
        widest = self._views[-1][_AS_GIVEN]
        classes = np.array([with_specks[_FLUID], widest[_SHADOW], widest[_LAYER]])
        likeliest, marked = classes.argmax(axis=0), np.zeros(classes.shape[1:], np.uint8)
        for index, (reason, least) in enumerate(_LEAST_MIMIC.items()):
            marked[large_parts((likeliest == index) & (classes[index] > 0), least)] = reason
        return marked * self._plain.present

    @lazy
    def regions(self) -> list[Region]:
        """Those that do not overlap, with the candidates before the doubtful."""
        if not self._plain.present.any():
            return []
        seen = sorted(self._seen(), key=lambda each: -each[0])
        taken, found = np.zeros_like(self._plain.present), []
        for logit, chance in seen:
            if taken[chance > 0.5].mean() <= _MOST_TAKEN:
                found.append(self._judged(logit, np.where(taken, 0, chance)))
                taken |= found[-1].inside
        return sorted(found, key=lambda region: region.reason is not None)

    @lazy
    def faint(self) -> list[Region]:
        """Further candidates in an even medium. Living tissue has blotches that would pass."""
        return list(self._faint([region for region in self.regions if region.reason is None]))

    def _seen(self) -> Iterator[tuple[float, Array]]:
        """The logit of its core and the chance of each block, for each region in each view."""
        for sides, looks in zip(self._poolings, self._views, strict=True):
            least = SMALLEST_AREA * math.prod(sides) ** 1.5  # small ones are left to fine views
            for logits in np.where(self._plain.present, looks[:, _LESION], -np.inf):
                for logit, chance in _parts(logits, least):
                    if (self.mimics[chance > 0.5] > 0).mean() < 0.5:
                        yield logit, chance

    def _contrast(self, inside: Array) -> Contrast:
        fields = np.array([self._flat.level, np.sqrt(np.maximum(self.speckle.gap, 0))])
        return contrast(fields, inside, self._plain.present, self._ordinary)

    @lazy
    def _ordinary(self) -> Array:
        return (
            self._plain.present & (self.mimics == 0) & (self._views[0][_WITHOUT_GAIN, _LESION] < 0)
        )

    @property
    def _more_places(self) -> float:
        """The log of how many times as many places chance has as in a frame of the usual size."""
        return math.log(max(self._plain.present.sum() / math.prod(_TRAINED_GRID), 1))

    def _raised(self, deviations: float) -> float:
        """To where a Gaussian's tail is that many times smaller."""
        return math.sqrt(deviations**2 + 2 * self._more_places)

    def _judged(self, logit: float, chance: Array) -> Region:
        is_large = (chance > 0.5).sum() >= _LARGE
        if not is_large:
            logit -= self._more_places
        is_real = logit >= (_SURE_IF_LARGE if is_large else _SURE)
        if logit >= _LIKELY and not is_real:
            is_real = self._is_confirmed(chance > 0.5)
        score = float(special.expit(logit - _LIKELY))
        if not is_real:
            return Region(chance, min(score, _BEST_DOUBTFUL), Reason.TOO_DOUBTFUL)
        return Region(self._sharpened(chance), score)

    def _is_confirmed(self, inside: Array) -> bool:
        """Whether statistics bear out a region that the network is unsure of."""
        if (self.mimics[dilated(inside, 3)] > 0).mean() >= _BESIDE_MIMIC:
            return False
        step = self._contrast(inside)
        return step.deviations >= self._raised(_CONFIRMING) and step.all_round > 0

    def _sharpened(self, chance: Array) -> Array:
        """Averaged with the likeliest outline of two tissues, if that is the same outline.

        It is not where the lesion is uneven or has only a halo, which that model cannot describe.
        """
        fitted = self._fitted(chance > 0.5, self._plain.present)
        if fitted is None or dice(fitted > 0.5, chance > 0.5) < _SAME_OUTLINE:
            return chance
        return (chance + fitted) / 2

    def _fitted(self, start: Array, allowed: Array) -> Array | None:
        """In a volume, a step in m is placed by all the slices that share it."""
        surface = outline_in_map(self.of_volume.log_gap, start) if self.of_volume else None
        return fitted_outline(self.speckle, start, allowed) if surface is None else surface

    def _faint(self, known: list[Region]) -> Iterator[Region]:
        """Level sets that stand out on all sides. In uneven tissue too many would by chance."""
        taken, present = self.mimics > 0, self._plain.present
        for region in known:
            taken = taken | dilated(region.inside, _SOFT_EDGE)
        if not unevenness(self._flat.level, self._ordinary & ~taken) < _EVEN:
            return
        enclosed = ndimage.binary_erosion(present, iterations=2)
        # A volume's map shows regions of any size that are too faint for one slice.
        least, most = (SMALLEST_AREA, math.inf) if self.of_volume else _FAINT_AREAS
        for start in level_sets(self.pooled.log_gap, self.speckle.brightness, present):
            if taken[start].mean() > _MOST_TAKEN:
                continue
            chance = self._fitted(start, present & ~taken)
            if chance is None or not least <= (inside := chance > 0.5).sum() <= most:
                continue
            if taken[inside].mean() < _MOST_TAKEN and enclosed[inside].all():
                step = self._contrast(inside)
                if step.deviations >= self._raised(_CONVINCING) and step.all_round >= _ALL_ROUND:
                    taken = taken | inside
                    yield Region(chance, float(special.expit(step.deviations - _CONVINCING)))

    def pointed(self, hints: Hints) -> Array:
        """The chance that each block lies in the lesion that hints on this grid point at."""
        if len(hints.inside) and not (len(hints.outside) or len(hints.box)):
            clicked = tuple(np.rint(hints.inside).astype(int).T)
            for region in self.regions:
                if region.reason is None and region.inside[clicked].all():
                    return region.chance
        answers = [
            hints.obeyed(self._looks(sides, hints)[:, _POINTED].mean(axis=0))
            for sides in self._poolings
        ]
        return special.expit(max(answers, key=lambda logits: _core(logits[logits > 0])))

    def on_frame(self, region: Region) -> Region:
        """A region on the frame's own grid."""
        return replace(region, chance=self.speckle.cells.blocks.interpolate(region.chance[None])[0])

    def place(self, points: Array) -> Array:
        """Rows of (sample, line) on the grid of blocks."""
        owners = self.speckle.cells.blocks.owners
        return np.column_stack([owners[axis][points[:, axis].astype(int)] for axis in (0, 1)])


def _parts(logits: Array, least: float) -> Iterator[tuple[float, Array]]:
    """The logit of the core and the chance of each block, for each part of `least` blocks."""
    parts = ndimage.label(logits > 0)[0]
    for number in 1 + np.flatnonzero(np.bincount(parts.ravel())[1:] >= least):
        box = box_round(parts == number, _SOFT_EDGE)
        part, chance = parts[box] == number, np.zeros_like(logits)
        inside = filled(part)
        near = dilated(inside, _SOFT_EDGE) & (inside | (parts[box] == 0))
        chance[box] = np.where(inside & ~part, 1, special.expit(logits[box])) * near
        yield _core(logits[box][part]), chance


def _core(logits: Array) -> float:
    """How sure the network is of a region, whatever it thinks of its rim."""
    return float(np.quantile(logits, 0.75)) if logits.size else 0.0
