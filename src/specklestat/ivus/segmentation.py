"""Segmentation of the lumen and the vessel in every frame of a pullback."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.analysis import Analysis, Fields, Output
from specklestat.engine.frame import Frame
from specklestat.io.results import write_atomically
from specklestat.ivus import review_files
from specklestat.ivus.borders import LUMEN_BORDER, WALL_BORDER
from specklestat.ivus.cross_sections import compare_contours
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.review import BORDERS, ContourOrigin, Review
from specklestat.ivus.review_files import ContourSource, ReviewSource
from specklestat.ivus.tracing import Progress, trace_pullback
from specklestat.scan.coordinates import compute_frame_positions, compute_frame_times
from specklestat.scan.geometry import Geometry
from specklestat.scan.stacks import stack_lazily

_MASKS = {
    "lumen": Output("inside the lumen, which includes the catheter", dtype=bool),
    "vessel": Output("inside the external elastic membrane", dtype=bool),
}
_MAX_EAGER_SAMPLES = 2**26  # The masks of a longer pullback are made when they are used.


def contours(
    scan: ArrayLike,
    *,
    review: ReviewSource | None = None,
    lumen: ContourSource | None = None,
    wall: ContourSource | None = None,
    stent: ContourSource | None = None,
    gate: bool = True,
) -> xr.Dataset:
    """Find the lumen and the vessel in every frame of an IVUS pullback.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        B-mode, an envelope or RF. A B-mode image is Cartesian unless its geometry is "ivus".
    review : path or xarray.Dataset, optional
        Contour XML, or an earlier result or its file. All its contours are used. A file of ours
        also restores their origins, the excluded and gated frames, the segment and the references.
    lumen, wall, stent : array_like or path, optional
        Your own contours of one border: a mask, its file, or contour XML. The lumen and the wall
        are estimated in the frames that you left empty. A stent is never estimated.
    gate : bool
        Mark the frames at end diastole, if the artery pulsates.

    Returns
    -------
    xarray.Dataset
        The masks `lumen` and `vessel` on the scan's grid; the catheter counts as lumen.
        For each angle about the catheter: `lumen_radius`, `wall_radius` and `stent_radius` (in mm,
        or in samples without a scale; NaN if there is no contour), `lumen_inferred` and
        `wall_inferred` where a contour is continued and not seen, `wall_shadow` and `calcium`.
        For each frame: each contour's origin, `excluded`, `end_diastole` and `gating_signal`.

    Notes
    -----
    Each frame is unwrapped about the catheter. A small U-Net, trained on simulated arteries alone,
    gives the probability distribution of each border's radius on each line. Its median is the
    contour. Where its spread is large, the contour follows the neighbouring frames.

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
    found = build_review(pullback, review=review, lumen=lumen, wall=wall, stent=stent, gate=gate)
    found.require_lumen()
    frames, analysis = pullback.frames, ContourMasks(review=found)
    if not frames.stacked:
        return frames.dataset(analysis, analysis.fields(0))

    def fill_contours(border: int) -> xr.Variable:
        stack = stack_lazily(lambda at: found.view.inside(found.radii[at, border]), len(frames))
        return stack if stack.size > _MAX_EAGER_SAMPLES else stack.load()

    masks = {"lumen": fill_contours(LUMEN_BORDER), "vessel": fill_contours(WALL_BORDER)}
    return frames.dataset(analysis, masks | found.fields(slice(None)), np.array(found.reasons))


def build_review(
    pullback: Pullback,
    *,
    review: ReviewSource | None = None,
    lumen: ContourSource | None = None,
    wall: ContourSource | None = None,
    stent: ContourSource | None = None,
    gate: bool = True,
    view: str | None = None,
    progress: Progress | None = None,
) -> Review:
    """Trace a pullback, and use the reader's contours wherever there are any.

    The options are those of `contours`, and `view` is that of `read_mask`.
    """
    if lumen is None and review is None:
        pullback.require_catheter()
    result = Review.blank(pullback.scan, pullback.view)
    # Read every source first, so that a wrong file is refused before the slow part.
    saved = None if review is None else review_files.open_review(review, result)
    files, masks = {}, {}
    for border, source in enumerate((lumen, wall, stent)):
        if review_files.is_xml(source):
            files[BORDERS[border]] = review_files.open_review(str(source), result)
        elif source is not None:
            masks[border] = review_files.read_mask_contours(
                source, border, pullback.scan, pullback.view, view
            )
    _require_distinct_masks(masks)
    if saved is None or not review_files.holds_whole_review(saved, result):
        trace_pullback(pullback, result, progress)
    if saved is not None:
        review_files.import_contours(result, saved)
    for name, contents in files.items():
        # A stent comes along with the other contours of its file, so that it is never lost.
        brings_stent = stent is None and any(border == "stent" for _, border in contents.contours)
        review_files.import_contours(result, contents, [name, "stent"] if brings_stent else [name])
    for border, radii in masks.items():
        for position in np.flatnonzero(np.isfinite(radii[:, 0])).tolist():
            result.set_contour(position, border, radii[position], ContourOrigin.IMPORTED)
    if not gate:
        result.end_diastole[:] = False
    return result


def pair_with_scan(scan: ArrayLike, result: xr.Dataset) -> tuple[Pullback, Review]:
    """Return the pullback of a scan and the review in a result, which must be of that scan."""
    review, pullback = Review.from_result(result), Pullback.of(scan)
    frames = pullback.frames
    if Geometry.of(result) != frames.geometry or not set(frames.numbers) <= set(review.numbers):
        raise InputError("These contours are not of this scan: their frames, size or scale differ.")
    pullback.view = review.view
    # The scan may have been given a frame spacing or a frame rate since.
    review = review.select(list(frames.numbers))
    review.positions_mm, review.times = (
        compute_frame_positions(pullback.scan),
        compute_frame_times(pullback.scan),
    )
    return pullback, review


def _require_distinct_masks(masks: Mapping[int, Array]) -> None:
    has_both = {LUMEN_BORDER, WALL_BORDER} <= masks.keys()
    if has_both and np.array_equal(masks[LUMEN_BORDER], masks[WALL_BORDER], equal_nan=True):
        raise InputError(
            "The lumen and the wall have the same mask, so there would be no plaque.",
            "Give a separate mask for each.",
            "Give one mask in which the lumen and the wall round it have different labels.",
        )


@dataclass(kw_only=True)
class ContourMasks(Analysis):
    """The analysis that fills the contours of a review, frame by frame, on the scan's grid."""

    NAME = "ivus"

    review: Review

    @property
    def outputs(self) -> Mapping[str, Output]:
        return {**_MASKS, **self.review.outputs}

    @property
    def recorded(self) -> dict[str, object]:
        return self.review.recorded

    def fields(self, position: int) -> Fields:
        """Return the variables of one frame."""
        masks = map(self.review.view.inside, self.review.radii[position, : len(_MASKS)])
        return dict(zip(_MASKS, masks, strict=True)) | self.review.fields(position)

    def run(self, frame: Frame) -> Fields:
        if reason := self.review.reasons[frame.position]:
            raise NoDataError(reason)
        return self.fields(frame.position)


def write_contours(result: xr.Dataset, path: PathLike, *, overwrite: bool = False) -> None:
    """Write contours in the XML format of echoPlaque and DeepIVUS, without any patient field.

    Parameters
    ----------
    result : xarray.Dataset
        From `contours` or `probability_maps`. Points are in the scan's pixels. For a polar scan,
        they are in the pixels of the image that ``specklestat export`` writes.
    path : path
    overwrite : bool
        Replace an existing file.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> write_contours(found := contours(scan), "contours.xml")
    >>> again = contours(scan, review="contours.xml")
    >>> bool((again.wall_inferred == found.wall_inferred).all())
    True
    """
    with write_atomically(path, overwrite=overwrite) as partial:
        review_files.write_review(Review.from_result(result), partial)


def score_contours(result: xr.Dataset, truth: PathLike) -> pd.DataFrame:
    """Measure how well contours agree with your own.

    Parameters
    ----------
    result : xarray.Dataset
        From `contours` or `probability_maps`.
    truth : path
        Contour XML.

    Returns
    -------
    pandas.DataFrame
        For each lumen and wall in the file: the Jaccard index, the Hausdorff distance (in mm, or
        in samples without a scale), and both areas. A contour that was not found scores 0.

    Examples
    --------
    >>> found = contours(sst.simulate.artery(rng=0)[0])
    >>> write_contours(found, "mine.xml")
    >>> score_contours(found, "mine.xml").jaccard.round(1).tolist()
    [1.0, 1.0]
    """
    return score_review(Review.from_result(result), truth)


def score_review(review: Review, truth: PathLike) -> pd.DataFrame:
    """Compare a review's contours with those in a file."""
    theirs = review.copy()
    theirs.radii[:] = np.nan
    review_files.import_contours(theirs, review_files.open_review(truth, theirs))
    return compare_contours(review.radii[:, :2], theirs.radii[:, :2], review.numbers)
