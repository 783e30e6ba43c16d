"""The penalised least-squares problem that each iteration of the joint fit solves.

Each block has three unknowns: the cumulative attenuation A at its lower edge, the backscatter b
and its exponent n. They couple only neighbouring blocks, so the normal equations are banded. A few
more unknowns, the attenuation exponents, are shared by many blocks and form a border to the band.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import linalg, sparse

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import kernel

_RIDGE = 1e-7  # keeps the equations positive definite where there are no data


@dataclass(frozen=True)
class Operators:
    """Sparse matrices that take the blocks' unknowns to what is fitted and what is penalised."""

    maps: sparse.csr_array  # to the attenuation, b and n in each block
    differences: sparse.csr_array  # to each map's differences, down and across; 0 at the far ends
    pattern: sparse.csr_array  # to A + b + n in each block, twice: `design` without its factors
    bandwidth: int

    def design(self, per_attenuation: Array, per_exponent: Array) -> sparse.csr_array:
        """Return the matrix that predicts the blocks' levels and then their spectral slopes.

        The arguments are the lines, as (2, row, column), that A = 1 and n = 1 would give.
        """
        per_backscatter = np.zeros_like(per_exponent)
        per_backscatter[0] = 1
        factors = np.reshape([per_attenuation, per_backscatter, per_exponent], (3, -1))
        design = self.pattern.copy()
        rows = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))
        design.data *= factors[design.indices % 3, rows]
        return design


class NormalEquations:
    """The factorised equations of one iteration, to be solved for data or for draws of noise.

    Parameters
    ----------
    operators, design
        As in `Operators`.
    border : ndarray
        The derivatives of the observations by the shared unknowns, as (observation, unknown).
    weights, stiffness, precision : ndarray
        The inverse variances of the observations, of the maps' differences and of the shared
        unknowns' prior.
    """

    def __init__(
        self,
        operators: Operators,
        design: sparse.csr_array,
        border: Array,
        weights: Array,
        stiffness: Array,
        precision: Array,
    ) -> None:
        self.design, self.border, self.weights = design, border, weights.reshape(-1, 1)
        self.precision = precision[:, None]
        band = np.zeros((design.shape[1], operators.bandwidth + 1))
        band[:, 0] = _RIDGE
        for matrix, weight in ((design, weights), (operators.differences, stiffness)):
            indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
            _add_products(band, *indices, matrix.data, weight.ravel())
        self.factor = linalg.cholesky_banded(
            band.T, overwrite_ab=True, lower=True, check_finite=False
        )
        # The shared unknowns are eliminated through the Schur complement of the band.
        coupling = design.T @ (self.weights * border)
        self.response = self._solve_band(coupling)
        self.schur = border.T @ (self.weights * border) - coupling.T @ self.response
        self.schur += np.diag(precision)

    def solve(self, observed: Array, prior: Array, pull: Array | float = 0) -> tuple[Array, Array]:
        """Return the blocks' unknowns and the shared ones, with a column for each problem.

        `observed` and `prior` have such columns too. `pull` is added to the right-hand side of
        the blocks' equations, and stands for differences that the penalty should expect.
        """
        weighted = self.weights * observed
        right = self.design.T @ weighted + pull
        shared_right = self.border.T @ weighted + self.precision * prior - self.response.T @ right
        shared = np.linalg.solve(self.schur, shared_right)
        return self._solve_band(right) - self.response @ shared, shared

    def _solve_band(self, right: Array) -> Array:
        return linalg.cho_solve_banded((self.factor, True), right, check_finite=False)


@lru_cache(4)
def build_operators(rows: int, columns: int, step: float, top: float) -> Operators:
    """Build them for a grid whose rows are `step` cm apart and start `top` cm from the probe."""

    def of_unknown(along_depth: sparse.sparray, which: int) -> sparse.sparray:
        return sparse.kron(along_depth, sparse.kron(sparse.eye_array(columns), np.eye(3)[[which]]))

    same = sparse.eye_array(rows)
    thickness = np.r_[top + step, np.full(rows - 1, step)]
    slope = sparse.diags_array(1 / thickness) @ (same - sparse.eye_array(rows, k=-1))
    maps = [
        _compact(each) for each in (of_unknown(slope, 0), of_unknown(same, 1), of_unknown(same, 2))
    ]
    down = sparse.kron(_forward_difference(rows), sparse.eye_array(columns))
    across = sparse.kron(same, _forward_difference(columns))
    differences = sparse.vstack([along @ each for each in maps for along in (down, across)])
    at_middle = of_unknown(same - step / 2 * slope, 0)
    pattern = sparse.vstack([at_middle + maps[1] + maps[2]] * 2)
    # A difference of attenuation along depth spans three rows of A, which sets the bandwidth.
    stacked = _compact(sparse.vstack(maps))
    return Operators(stacked, _compact(differences), _compact(pattern), bandwidth=6 * columns)


def _forward_difference(size: int) -> sparse.sparray:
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
