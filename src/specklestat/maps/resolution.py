"""Measurement of each frame's resolution cell."""

import xarray as xr
from numpy.typing import ArrayLike

from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame, Screening
from specklestat.engine.frames import Frames
from specklestat.engine.runner import CELL
from specklestat.signal.detection import Band


class _Resolution(Analysis):
    NAME = "map"
    OUTPUTS = CELL

    def run(self, frame: Frame) -> Fields:
        return {}  # The runner adds the cell.


def resolution_cell(
    envelope: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    band: Band | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Measure the resolution cell: the width at half maximum of the point-spread function.

    Parameters
    ----------
    envelope, mask, band, exclude
        As for `nakagami`.

    Returns
    -------
    xarray.Dataset
        `cell_samples` along the beam and `cell_lines` across it. Each frame has one value of each,
        the median over depth. A size below 1 means that neighbouring samples are nearly
        independent.

    Notes
    -----
    It is measured from the speckle itself, as the width of the intensity's autocorrelation.

    References
    ----------
    Wagner et al. (1983). Statistics of speckle in ultrasound B-scans. IEEE Trans Sonics Ultrason
    30:156-163. doi:10.1109/T-SU.1983.31404

    Examples
    --------
    >>> speckle = sst.simulate.nakagami_speckle(np.ones((1200, 300)), 1, (8, 3), rng=0)
    >>> cell = resolution_cell(speckle)
    >>> round(float(cell.cell_samples)), round(float(cell.cell_lines))
    (8, 3)
    """
    frames = Frames.of(envelope, mask, band=band, exclude=exclude, screening=Screening.NONE)
    return frames.analysed(_Resolution())[list(CELL)]
