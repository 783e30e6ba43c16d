"""How many correlated samples of speckle are worth one independent sample."""

import math

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import inline, kernel
from specklestat.core.kernels.sums import at_row

FWHM = 2 * math.sqrt(2 * math.log(2))  # the full width at half maximum of a unit Gaussian
# The number of terms summed in the gap's series. The rest get half of the last term's area.
_ORDERS = 12
_SERIES_SUM = math.pi**2 / 6 - 1  # the sum of 1 / k**2 over k >= 2
_NODES = 33  # Redundancy changes slowly with depth, so it is interpolated between this many rows.


@kernel
def fill_redundancy(
    axial: Array, lateral: Array, coherence: Array, samples: float, lines: Array, out: Array
) -> None:
    """Compute `Cell.redundancy` into `out`. `lines` has one width for each row, or one for all."""
    rows, above = len(axial), 0
    nodes = min(rows, _NODES)
    for node in range(nodes):
        row = node * (rows - 1) // max(nodes - 1, 1)
        width, kept, area, gap, tail = at_row(lines, row), 1.0, 1.0, 0.0, _SERIES_SUM
        for order in range(1, _ORDERS + 1):
            narrowing, kept = math.sqrt(order) * FWHM, kept * coherence[row]
            along = _sum_correlation(axial[row] / narrowing, samples)
            area = 1 + (along * _sum_correlation(lateral[row] / narrowing, width) - 1) * kept
            if order == 1:
                out[0, row] = area
            else:
                gap, tail = gap + area / (order * order), tail - 1 / (order * order)
        out[1, row] = (gap + tail * max(1.0, area / 2)) / _SERIES_SUM
        for kind in range(2):
            step = (out[kind, row] - out[kind, above]) / max(row - above, 1)
            for between in range(above + 1, row):
                out[kind, between] = out[kind, above] + step * (between - above)
        above = row


@inline
def _sum_correlation(sigma: float, window: float) -> float:
    """Sum a Gaussian correlation over the lags within a finite window."""
    # Apart from lag 0, the sum is the Gaussian's integral or, if it is narrow, its values at lags
    # -1 and 1.
    wide = sigma > 0.6
    beside = sigma * math.sqrt(2 * math.pi) - 1 if wide else 2 * math.exp(-0.5 / (sigma * sigma))
    # For a long window this tends to the infinite sum minus its first moment, and for a short one
    # to the window's length.
    ratio = max(beside, 1e-9) / max(window - 1, 1e-9)
    return 1 + beside / math.sqrt(1 + ratio * (0.64 + ratio))
