"""How many correlated samples of speckle are worth one independent sample."""

import math

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import inline, kernel
from specklestat.core.kernels.sums import at_row

FWHM = 2 * math.sqrt(2 * math.log(2))  # of a Gaussian, in standard deviations
_ORDERS = 12  # of the gap's series that are summed; the rest count as half of the last one's area
_SERIES_SUM = math.pi**2 / 6 - 1  # of 1 / k**2 from k = 2 on
_NODES = 33  # rows at which it is worked out; it changes slowly with depth


@kernel
def fill_redundancy(
    axial: Array, lateral: Array, coherence: Array, samples: float, lines: Array, out: Array
) -> None:
    """`Cell.redundancy` into the two rows of `out`. `lines` is for each row, or one for all."""
    rows, above = len(axial), 0
    nodes = min(rows, _NODES)
    for node in range(nodes):
        row = node * (rows - 1) // max(nodes - 1, 1)
        width, kept, area, gap, tail = at_row(lines, row), 1.0, 1.0, 0.0, _SERIES_SUM
        for order in range(1, _ORDERS + 1):
            narrowing, kept = math.sqrt(order) * FWHM, kept * coherence[row]
            along = _correlation_length(axial[row] / narrowing, samples)
            area = 1 + (along * _correlation_length(lateral[row] / narrowing, width) - 1) * kept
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
def _correlation_length(sigma: float, window: float) -> float:
    """The sum over lags of a Gaussian correlation, within a finite window."""
    # Lag 0 aside, the sum is the Gaussian's integral or, for a narrow one, its nearest two lags.
    wide = sigma > 0.6
    beside = sigma * math.sqrt(2 * math.pi) - 1 if wide else 2 * math.exp(-0.5 / (sigma * sigma))
    # Tends to the endless sum less its first moment, and to the window itself when that is short.
    ratio = max(beside, 1e-9) / max(window - 1, 1e-9)
    return 1 + beside / math.sqrt(1 + ratio * (0.64 + ratio))
