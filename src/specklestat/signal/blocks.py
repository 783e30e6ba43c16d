"""A coarse grid of blocks over a frame, for work that need not touch every sample."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specklestat.compiled import Array


@dataclass(frozen=True)
class Blocks:
    """Blocks between the given row and column boundaries."""

    row_edges: Array
    column_edges: Array
    wraps: bool = False

    @classmethod
    def covering(
        cls, shape: tuple[int, int], size: tuple[float, float], fewest: float, wraps: bool
    ) -> "Blocks":
        """Blocks of about `size`, enlarged alike on both axes to hold `fewest` samples."""
        sides = np.maximum(size, 1.0)
        sides *= max(1.0, math.sqrt(fewest / sides.prod()))
        edges = [
            np.linspace(0, length, max(1, round(length / round(side))) + 1).round().astype(np.int64)
            for length, side in zip(shape, sides, strict=True)
        ]
        return cls(edges[0], edges[1], wraps)

    @property
    def shape(self) -> tuple[int, int]:
        """Blocks down and across."""
        return len(self.row_edges) - 1, len(self.column_edges) - 1

    @property
    def size(self) -> tuple[float, float]:
        """The mean (samples, lines) of a block."""
        return self.row_edges[-1] / self.shape[0], self.column_edges[-1] / self.shape[1]

    @cached_property
    def owners(self) -> tuple[Array, Array]:
        """The block row of every row, and the block column of every column."""
        down, across = (np.diff(edges) for edges in (self.row_edges, self.column_edges))
        return np.repeat(np.arange(len(down)), down), np.repeat(np.arange(len(across)), across)

    def repeat(self, values: Array) -> Array:
        """Block values on the frame's grid, constant within each block."""
        return values[:, self.owners[1]].take(self.owners[0], axis=0)
