"""The part of a liver that a study of diffuse disease should measure."""

import numpy as np
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.parts import box_round, grown
from specklestat.core.kernels.smoothing import local_mean
from specklestat.engine.frame import Frame
from specklestat.engine.roi import Roi
from specklestat.io.masks import Regions
from specklestat.lesions.examining import Examination
from specklestat.lesions.findings import Reason
from specklestat.lesions.picture import picture_frames
from specklestat.scan.geometry import Geometry

_CAPSULE, _MARGIN = 4.0, 1.5  # mm: left out under the liver's border, and round what lies in it
_USUAL_DEPTH = 150.0  # mm: stands in for the frame's where that is unknown
# The protocol of attenuation and backscatter studies, in mm. It states no width.
_UNDER_CAPSULE, _BOX_DEPTH, _BOX_WIDTH = 20.0, 30.0, 30.0
_LEAST_OF_BOX = 0.7  # must be parenchyma
_CLEAR_GAIN = 0.05  # of parenchyma, for the box to leave the middle lines, whose beam is best
_SUSPECT = 0.3  # the score from which a doubtful mass is left out too, which costs little
_DARK, _BRIGHT = 0.65, 1.4  # of the grey round it: a vessel or a shadow, and a vessel's wall
_NEAR, _FAR = 250, 25  # the picture's side over the blurs that give a grey and the grey round it


def liver_region(
    scan: ArrayLike, *, box: bool = False, cell: Pair | None = None, exclude: bool = True
) -> Array:
    """The liver's parenchyma: without its capsule, vessels, masses and shadows.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        RF, IQ, an envelope or a B-mode; `cell` and `exclude` are as for `nakagami`.
    box : bool
        Keep only the protocol's box: 30 mm deep and wide, with its top 20 mm under the capsule, on
        the lines where it holds most parenchyma. This needs the geometry in mm.

    Returns
    -------
    numpy.ndarray
        1 inside and 0 outside, on the scan's grid, as `region_statistics` takes it. A frame of a
        stack that shows no liver, or has no room for the box, is 0 throughout.

    Raises
    ------
    InputError
        If no frame has such a region.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> tissue = sst.region_statistics(scan, liver_region(scan))
    >>> bool(abs(tissue.m.item() - truth["m"].median()) < 0.03)
    True
    """
    name = "liver-box" if box else "liver"
    return np.asarray(find_liver_region(scan, name, cell=cell, exclude=exclude).labels)


def find_liver_region(scan: ArrayLike, name: str, **preparation: object) -> Roi:
    """Find the region "liver" or "liver-box" in every frame that has it."""
    frames = picture_frames(scan, **preparation)
    geometry, box = frames.geometry, name == "liver-box"
    if geometry.name == "ivus":
        raise InputError("An IVUS scan shows no liver. Give a mask as `roi=`.")
    if box and not geometry.calibrated:
        raise InputError(f"The liver's box is placed in millimetres. Give {geometry.lacking}.")
    labels, missing = np.zeros((len(frames), *geometry.shape), np.uint8), {}
    for outcome in frames.each(lambda frame: _of_frame(frame, box)):
        if outcome.found is None:
            missing[outcome.frame.number] = outcome.reason
        else:
            labels[outcome.frame.position] = outcome.found
    return Roi(Regions(labels.reshape(frames.shape), {1: name}), name, missing)


def _of_frame(frame: Frame, box: bool) -> Array:
    seen, geometry = Examination(frame), frame.geometry
    if not seen.liver.any():
        raise NoDataError("No liver was found. Draw the region, and give that mask as `roi=`.")
    other = _unlike_tissue(frame, seen.liver) if seen.is_bmode else _mimics(seen)
    for region in seen.liver_regions():
        if region.score >= _SUSPECT:
            other |= region.inside
    inside = ~_grown(~seen.liver, _CAPSULE, geometry) & ~_grown(other, _MARGIN, geometry)
    if not inside.any():
        raise NoDataError(
            f"A liver was found over {seen.liver.mean():.0%} of the frame, but no plain parenchyma "
            f"is left without {_CAPSULE:g} mm at its border and {_MARGIN:g} mm round its vessels, "
            "masses and shadows. Those margins suit a human liver, not a small animal's. Draw the "
            "region, and give that mask as `roi=`."
        )
    return _protocol_box(seen.liver, inside, geometry) if box else inside


def _mimics(seen: Examination) -> Array:
    specks = seen.search.speckle.cells.blocks.repeat(seen.search.specks)
    return specks | np.isin(seen.mimics, list(Reason))


def _unlike_tissue(frame: Frame, liver: Array) -> Array:
    box, unlike = box_round(liver), np.zeros_like(liver)
    grey, inside = np.nan_to_num(frame.values[box].astype(np.float32)), liver[box]
    near, far = (local_mean(grey, inside, max(liver.shape) / parts) for parts in (_NEAR, _FAR))
    in_shadow = far < _DARK * np.median(far[inside]) / 2
    unlike[box] = inside & ((near < _DARK * far) | (near > _BRIGHT * far) | in_shadow)
    return unlike


def _grown(marked: Array, millimetres: float, geometry: Geometry) -> Array:
    rows, columns = geometry.shape
    down = geometry.spacing or _USUAL_DEPTH / rows
    across = down if geometry.square else down * rows / columns
    if geometry.calibrated:
        across = geometry.line_spacings()[rows // 2]
    return grown(marked, [round(millimetres / step) for step in (down, across)])


def _protocol_box(liver: Array, parenchyma: Array, geometry: Geometry) -> Array:
    assert geometry.spacing
    rows, columns = geometry.shape
    capsule, height = liver.argmax(axis=0), round(_BOX_DEPTH / geometry.spacing)
    best, needed = None, _LEAST_OF_BOX
    lines, spacings = np.flatnonzero(liver.any(axis=0)), geometry.line_spacings()
    for line in sorted(lines, key=lambda line: abs(line - columns / 2)):
        first = capsule[line] + round(_UNDER_CAPSULE / geometry.spacing)
        half = round(_BOX_WIDTH / 2 / spacings[min(first + height // 2, rows - 1)])
        across = slice(max(line - half, 0), line + half + 1)
        top = first + int(np.median(capsule[across])) - capsule[line]
        box = slice(top, top + height), across
        if (share := parenchyma[box].sum() / (height * (2 * half + 1))) >= needed:
            best, needed = box, share + _CLEAR_GAIN
    if best is None:
        raise NoDataError(
            f"No box {_BOX_DEPTH:.0f} mm deep fits in clear parenchyma {_UNDER_CAPSULE:.0f} mm "
            "under the capsule. Scan deeper, or use `roi=liver`."
        )
    inside = np.zeros_like(parenchyma)
    inside[best] = parenchyma[best]
    return inside
