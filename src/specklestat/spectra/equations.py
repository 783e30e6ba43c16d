"""The banded least-squares problem that each round of the joint fit solves.

Its unknowns, block by block, are the loss A at the block's foot, b and n.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import linalg, sparse

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import kernel
from specklestat.spectra.ratio import Lines

_RIDGE = 1e-7  # keeps the equations definite where there are no data


@dataclass(frozen=True)
class Operators:
    """From the unknowns to what is fitted and penalised."""

    maps: sparse.csr_array  # attenuation, b and n in each block
    loss: sparse.csr_array  # A at the middle of each block
    differences: sparse.csr_array  # of each map, down and then across; zero at the far ends
    pattern: sparse.csr_array  # A + b + n in each block, twice: `design` without its factors
    bandwidth: int

    def design(self, lines: Lines) -> sparse.csr_array:
        """To the blocks' levels, and then their tilts."""
        design = self.pattern.copy()
        of_level = [-2 * lines.frequency, np.ones_like(lines.level), lines.g_level]
        of_tilt = [np.full_like(lines.tilt, -2), np.zeros_like(lines.tilt), lines.g_tilt]
        factors = np.stack([of_level, of_tilt], axis=1).reshape(3, -1)
        rows = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))
        design.data *= factors[design.indices % 3, rows]
        return design

    def factor(self, design: sparse.csr_array, weights: Array, stiffness: Array) -> Array:
        """The Cholesky factor of the normal equations, for `solve`."""
        band = np.zeros((design.shape[1], self.bandwidth + 1))
        band[:, 0] = _RIDGE
        for matrix, weight in ((design, weights), (self.differences, stiffness)):
            indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
            _add_products(band, *indices, matrix.data, weight.ravel())
        return linalg.cholesky_banded(band.T, overwrite_ab=True, lower=True, check_finite=False)


def solve(factor: Array, right: Array) -> Array:
    """The unknowns, for one right-hand side or for a column of each."""
    return linalg.cho_solve_banded((factor, True), right, check_finite=False)


@lru_cache(4)
def operators_of(rows: int, columns: int, step: float, top: float) -> Operators:
    """For a grid whose rows are `step` cm apart, and start `top` cm from the probe."""

    def of_unknown(along_depth: sparse.sparray, which: int) -> sparse.sparray:
        return sparse.kron(along_depth, sparse.kron(sparse.eye_array(columns), np.eye(3)[[which]]))

    same = sparse.eye_array(rows)
    thickness = np.r_[top + step, np.full(rows - 1, step)]
    slope = sparse.diags_array(1 / thickness) @ (same - sparse.eye_array(rows, k=-1))
    maps = [
        _compact(each) for each in (of_unknown(slope, 0), of_unknown(same, 1), of_unknown(same, 2))
    ]
    down = sparse.kron(_forward(rows), sparse.eye_array(columns))
    across = sparse.kron(same, _forward(columns))
    differences = sparse.vstack([along @ each for each in maps for along in (down, across)])
    loss = of_unknown(same - step / 2 * slope, 0)
    pattern = sparse.vstack([loss + maps[1] + maps[2]] * 2)
    maps, loss, differences, pattern = map(
        _compact, (sparse.vstack(maps), loss, differences, pattern)
    )
    # A difference of attenuation along depth spans three rows of A.
    return Operators(maps, loss, differences, pattern, 6 * columns)


def _forward(size: int) -> sparse.sparray:
    return sparse.eye_array(size, k=1) - sparse.diags_array(np.r_[np.ones(size - 1), 0])


def _compact(matrix: sparse.sparray) -> sparse.csr_array:
    compact = sparse.csr_array(matrix)
    compact.eliminate_zeros()
    compact.sort_indices()
    return compact


@kernel
def _add_products(
    band: Array, starts: Array, columns: Array, values: Array, weights: Array
) -> None:
    """Add M' diag(weights) M to a band, for a matrix M in sorted compressed rows."""
    for row in range(len(weights)):
        for first in range(starts[row], starts[row + 1]):
            for second in range(first, starts[row + 1]):
                product = weights[row] * values[first] * values[second]
                band[columns[first], columns[second] - columns[first]] += product
