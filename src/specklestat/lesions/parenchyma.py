"""The part of a liver that a study of diffuse disease should measure."""

import numpy as np
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.morphology import dilate, dilate_by_rectangle, find_bounding_box
from specklestat.core.kernels.smoothing import average_locally
from specklestat.engine.frame import Frame
from specklestat.engine.roi import Roi
from specklestat.io.masks import Regions
from specklestat.lesions.bmode import prepare_images
from specklestat.lesions.candidates import Reason
from specklestat.lesions.examination import Examination
from specklestat.lesions.organs import load_shipped_organs
from specklestat.scan.geometry import Geometry

_USUAL_DEPTH = 150.0  # In mm. It stands in for a frame's depth if that is unknown.
# The protocol of attenuation and backscatter studies, in mm. It states no width.
_UNDER_CAPSULE, _BOX_DEPTH, _BOX_WIDTH = 20.0, 30.0, 30.0
_MIN_BOX_FILL = 0.7  # The fraction of the box that must be parenchyma.
# The beam is best on the middle lines, so the box leaves them only for this much more parenchyma.
_CLEAR_GAIN = 0.05
_SUSPECT_SCORE = 0.3  # A doubtful mass with this score is left out too, which costs little.
# Relative to the surrounding grey level, vessels and shadows are dark and vessel walls are bright.
_DARK, _BRIGHT = 0.65, 1.4
_NEAR, _FAR = 250, 25  # The image's side over the blurs for a grey level and for its surroundings.
_VESSEL_WALL = 1  # In blocks of raw echo. The network marks only the lumen.
_DRAW_IT = "Draw the region, and give that mask as `roi=`."


def liver_region(
    scan: ArrayLike, *, box: bool = False, cell: Pair | None = None, exclude: bool = True
) -> Array:
    """Find the liver's parenchyma, without its capsule, vessels, masses and shadows.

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
    frames = prepare_images(scan, **preparation)
    geometry, box = frames.geometry, name == "liver-box"
    if geometry.name == "ivus":
        raise InputError("An IVUS scan shows no liver.", "Give a mask as `roi=`.")
    if box and not geometry.calibrated:
        raise InputError("The liver's box is placed in millimetres.", f"Give {geometry.lacking}.")
    labels, missing = np.zeros((len(frames), *geometry.shape), np.uint8), {}
    for outcome in frames.each(lambda frame: _find_parenchyma(frame, box)):
        if outcome.found is None:
            missing[outcome.frame.number] = outcome.reason
        else:
            labels[outcome.frame.position] = outcome.found
    return Roi(Regions(labels.reshape(frames.shape), {1: name}), name, missing)


def _find_parenchyma(frame: Frame, box: bool) -> Array:
    organ, geometry = load_shipped_organs()["liver"], frame.geometry
    examination = Examination(frame, organ)
    if not (liver := examination.organ_mask).any():
        raise NoDataError("No liver was found.", _DRAW_IT)
    other = _find_structures(frame, liver) if examination.is_bmode else _find_mimics(examination)
    for region in examination.find_regions():
        if region.score >= _SUSPECT_SCORE:
            other |= region.inside
    capsule, margin = organ.margins_mm["capsule"], organ.margins_mm["structures"]
    inside = ~_dilate(~liver, capsule, geometry) & ~_dilate(other, margin, geometry)
    if not inside.any():
        raise NoDataError(
            f"A liver was found over {liver.mean():.0%} of the frame, but no plain parenchyma "
            f"is left without {capsule:g} mm at its border and {margin:g} mm around its vessels, "
            "masses and shadows. Those margins suit a human liver, not a small animal's.",
            _DRAW_IT,
        )
    return _place_box(liver, inside, geometry) if box else inside


def _find_mimics(examination: Examination) -> Array:
    search = examination.search
    vessels = dilate(search.mimics == Reason.CYST_OR_VESSEL, _VESSEL_WALL)
    other = vessels | (search.mimics > 0) | search.channels.specks
    return search.speckle.cells.blocks.repeat(other)


def _find_structures(frame: Frame, liver: Array) -> Array:
    """Find vessels, their walls and shadows in a B-mode liver, by their grey levels."""
    box, unlike = find_bounding_box(liver), np.zeros_like(liver)
    grey, inside = np.nan_to_num(frame.values[box].astype(np.float32)), liver[box]
    near, far = (average_locally(grey, inside, max(liver.shape) / parts) for parts in (_NEAR, _FAR))
    in_shadow = far < _DARK * np.median(far[inside]) / 2
    unlike[box] = inside & ((near < _DARK * far) | (near > _BRIGHT * far) | in_shadow)
    return unlike


def _dilate(marked: Array, millimetres: float, geometry: Geometry) -> Array:
    rows, columns = geometry.shape
    down = geometry.spacing or _USUAL_DEPTH / rows
    across = down if geometry.square else down * rows / columns
    if geometry.calibrated:
        across = geometry.line_spacings()[rows // 2]
    return dilate_by_rectangle(marked, [round(millimetres / step) for step in (down, across)])


def _place_box(liver: Array, parenchyma: Array, geometry: Geometry) -> Array:
    """Place the protocol's box on the lines where it holds the most parenchyma."""
    assert geometry.spacing
    rows, columns = geometry.shape
    capsule, height = liver.argmax(axis=0), round(_BOX_DEPTH / geometry.spacing)
    best, needed = None, _MIN_BOX_FILL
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
            "under the capsule.",
            "Scan deeper.",
            "Use `roi=liver`.",
        )
    inside = np.zeros_like(parenchyma)
    inside[best] = parenchyma[best]
    return inside
