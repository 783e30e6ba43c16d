"""The lumen and the vessel of every frame: finding them, writing them and scoring them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import NoDataError
from specklestat.engine.analysis import Analysis, Fields, Output
from specklestat.engine.frame import Frame
from specklestat.io.results import whole_file
from specklestat.ivus.drawn import BORDERS, Drawn, drawn_radii, write_xml, xml_radii
from specklestat.ivus.outlines import Outlines
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.sections import agreement
from specklestat.ivus.views import view_of
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import FRAME
from specklestat.scan.stacks import lazy_stack

_MASKS = {
    "lumen": Output("inside the lumen, which includes the catheter", dtype=bool),
    "vessel": Output("inside the external elastic membrane", dtype=bool),
}
_EAGER_SAMPLES = 2**26  # a longer pullback's masks are made when they are used


def contours(
    scan: ArrayLike,
    *,
    lumen: Drawn | None = None,
    wall: Drawn | None = None,
    gate: bool = True,
) -> xr.Dataset:
    """The lumen and the vessel in every frame of an IVUS pullback.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        B-mode, an envelope or RF. A picture is Cartesian unless its geometry is "ivus".
    lumen, wall : array_like or path, optional
        Your own: a mask, its file, or contour XML. Frames that it leaves empty are estimated.
    gate : bool
        Mark the frames at end diastole, if the pullback pulsates.

    Returns
    -------
    xarray.Dataset
        The masks `lumen` and `vessel` on the scan's grid; the catheter counts as lumen. For each
        angle about the catheter: `lumen_radius` and `wall_radius` (mm, or samples without a
        scale; NaN and an empty mask if not found), `lumen_inferred` and `wall_inferred` where a
        contour is continued and not seen, and `calcium`. For each frame, `end_diastole`.

    Notes
    -----
    Each frame is unwrapped about the catheter. A small U-Net, trained on simulated arteries alone,
    gives the probability of each border's place on each line. The median is the contour, and the
    spread says how far it leans on the neighbouring frames.

    References
    ----------
    Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
    standards for acquisition, measurement and reporting of intravascular ultrasound studies (IVUS).
    J Am Coll Cardiol 37:1478-1492. doi:10.1016/S0735-1097(01)01175-5

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> found = contours(scan)
    >>> found.lumen.shape, bool(abs(found.wall_radius - truth.wall_radius).mean() < 0.1)
    ((1024, 256), True)
    """
    pullback = Pullback.of(scan)
    outlines = outlined(pullback, lumen, wall, gate=gate)
    outlines.require_any()
    frames, analysis = pullback.frames, Contouring(outlines=outlines)
    if not frames.stacked:
        return frames.dataset(analysis, analysis.fields(0))

    def masks(radii: Array) -> xr.Variable:
        stack = lazy_stack(lambda at: outlines.view.inside(radii[at]), len(frames))
        return stack if stack.size > _EAGER_SAMPLES else stack.load()

    fields = dict(zip(_MASKS, map(masks, outlines.radii.swapaxes(0, 1)), strict=True))
    fields |= outlines.fields(slice(None))
    return frames.dataset(analysis, fields, np.array(outlines.reasons))


def outlined(
    pullback: Pullback,
    lumen: Drawn | None = None,
    wall: Drawn | None = None,
    *,
    gate: bool = True,
    view: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Outlines:
    """A pullback's contours, with the user's own wherever there are any."""
    if lumen is None:
        pullback.require_catheter()
    own = {
        border: drawn_radii(drawn, BORDERS[border], pullback, view)
        for border, drawn in enumerate((lumen, wall))
        if drawn is not None
    }
    outlines = Outlines.traced(pullback, gate=gate, progress=progress)
    for border, radii in own.items():
        for position in np.flatnonzero(np.isfinite(radii[:, 0])).tolist():
            outlines.replace(position, border, radii[position])
    return outlines


@dataclass(kw_only=True)
class Contouring(Analysis):
    """Contours that were found along the whole pullback, frame by frame on the scan's grid."""

    NAME = "ivus"
    outlines: Outlines

    @property
    def outputs(self) -> Mapping[str, Output]:
        return {**_MASKS, **self.outlines.outputs}

    @property
    def recorded(self) -> dict[str, object]:
        return self.outlines.recorded

    def fields(self, position: int) -> Fields:
        """Those of one frame."""
        masks = map(self.outlines.view.inside, self.outlines.radii[position])
        return dict(zip(_MASKS, masks, strict=True)) | self.outlines.fields(position)

    def run(self, frame: Frame) -> Fields:
        if reason := self.outlines.reasons[frame.position]:
            raise NoDataError(reason)
        return self.fields(frame.position)


def frame_numbers(result: xr.Dataset) -> list[int]:
    """The number that each of a result's frames has in its recording."""
    return result[FRAME].values.ravel().tolist() if FRAME in result.coords else [0]


def _radii(result: xr.Dataset) -> Array:
    return np.stack([np.atleast_2d(result[f"{name}_radius"].values) for name in BORDERS], axis=1)


def write_contours(result: xr.Dataset, path: PathLike, *, overwrite: bool = False) -> None:
    """Write contours as the XML that echoPlaque and DeepIVUS use, without any patient field.

    Parameters
    ----------
    result : xarray.Dataset
        From `contours` or `probability_maps`. Points are in the scan's pixels; for a polar scan,
        in those of the picture that ``specklestat export`` writes.
    path : path
    overwrite : bool
        Replace a file that is there.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> write_contours(contours(scan), "contours.xml")
    >>> bool(contours(scan, lumen="contours.xml").lumen_given)
    True
    """
    with whole_file(path, overwrite=overwrite) as partial:
        write_xml(
            partial, _radii(result), view_of(result), frame_numbers(result), Acquisition.of(result)
        )


def score_contours(result: xr.Dataset, truth: PathLike) -> pd.DataFrame:
    """How well contours agree with your own.

    Parameters
    ----------
    result : xarray.Dataset
        From `contours` or `probability_maps`.
    truth : path
        Contour XML.

    Returns
    -------
    pandas.DataFrame
        For each contour in the file: the Jaccard index, the Hausdorff distance (mm, or samples
        without a scale), and both areas. One that was not found has a Jaccard index of 0.

    Examples
    --------
    >>> found = contours(sst.simulate.artery(rng=0)[0])
    >>> write_contours(found, "mine.xml")
    >>> score_contours(found, "mine.xml").jaccard.round(1).tolist()
    [1.0, 1.0]
    """
    numbers = frame_numbers(result)
    return agreement(_radii(result), xml_radii(Path(truth), view_of(result), numbers), numbers)
