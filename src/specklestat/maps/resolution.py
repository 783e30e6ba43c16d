"""The resolution cell of each frame."""

import xarray as xr
from numpy.typing import ArrayLike

from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame, Screening
from specklestat.engine.frames import Frames
from specklestat.engine.runner import CELL


class _Resolution(Analysis):
    NAME = "map"
    OUTPUTS = CELL

    def run(self, frame: Frame) -> Fields:
        return {}  # the runner adds the cell


def resolution_cell(
    envelope: ArrayLike, *, mask: ArrayLike | None = None, exclude: bool = True
) -> xr.Dataset:
    """The resolution cell: the width at half maximum of the point-spread function.

    Parameters
    ----------
    envelope, mask, exclude
        As for `nakagami`.

    Returns
    -------
    xarray.Dataset
        `cell_samples` along the beam and `cell_lines` across it: medians over depth, one for
        each frame. A size under 1 means that neighbouring samples are nearly independent.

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
    frames = Frames.of(envelope, mask, exclude=exclude, screening=Screening.NONE)
    return frames.analysed(_Resolution())[list(CELL)]
