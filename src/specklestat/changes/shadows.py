"""Telling an acoustic shadow from a zone in which the tissue itself has changed.

Gas or bone weakens the echo of everything behind it on the same line. A shadow therefore starts
at an obstacle or runs to the end of the echo, whereas the echo recovers behind a dark zone.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from specklestat.changes.block_image import DECIBELS, FINE_BLUR, BlockImage
from specklestat.changes.zones import BRIGHTNESS, LEAST_CHANGE, ChangedRegion
from specklestat.core.arrays import Array
from specklestat.core.kernels.smoothing import TINY, average_locally
from specklestat.engine.frame import Frame
from specklestat.signal.blocks import Blocks

_END_BLOCKS = 4  # A region that comes this close to the end of the echo reaches it.
_LEAST_DROP = 4 / DECIBELS  # From the earlier echo to the later noise.
_LEAST_LINES = 0.5  # The share of a region's width that must show the signs of a shadow.


def split_shadows(
    regions: Sequence[ChangedRegion], before: BlockImage, shared: Array
) -> tuple[list[ChangedRegion], list[ChangedRegion]]:
    """The zones and the shadows among the regions. `shared` is where both scans have echo."""
    obstacles = np.zeros_like(shared)
    for region in regions:
        if not is_darker(region):
            obstacles |= region.inside
    shadows: list[ChangedRegion] = []
    zones: list[ChangedRegion] = []
    # Deep regions go first, since a shadow that deepens is segmented as several regions.
    remaining = shared.copy()
    for region in sorted(regions, key=lambda each: -np.nonzero(each.inside)[0].mean()):
        inside = region.inside
        if is_darker(region):
            is_shadow = _reaches_end(inside, remaining) or _lies_behind(inside, obstacles)
        else:
            is_shadow = _reaches_end(inside, before.seen > 0.5) and _was_dark(
                region, before, shared
            )
        (shadows if is_shadow else zones).append(region)
        if is_shadow:
            remaining &= ~region.inside
    return zones, shadows


def is_darker(region: ChangedRegion) -> bool:
    """Whether a region's brightness has fallen by a reportable amount."""
    return bool(region.change[BRIGHTNESS] < -LEAST_CHANGE[BRIGHTNESS])


def find_lost_echo(before: BlockImage, frame: Frame, blocks: Blocks) -> Array:
    """The blocks in which the earlier scan has echo that is well above the later frame's noise.

    Such a shadow is too deep to be segmented, because the frame has no usable samples in it.
    """
    no_echo = frame.envelope.no_echo
    if no_echo is None or not no_echo.any():
        return np.zeros(before.shape, bool)
    lost = (before.seen > 0.5) & (blocks.fraction(no_echo) > 0.5)
    amplitude = np.nan_to_num(frame.amplitude / frame.envelope.scale)
    noise = average_locally(blocks.fraction(amplitude**2), lost, FINE_BLUR) + TINY
    drop = before.mean_brightness - np.log(noise) - 2 * np.log(frame.envelope.scale)
    return ndimage.binary_opening(lost & (drop > _LEAST_DROP), iterations=2)


def _reaches_end(inside: Array, echo: Array) -> bool:
    """Whether no echo follows the region on most of its lines."""
    behind = np.cumsum((echo & ~inside)[::-1], axis=0)[::-1]
    lines = np.any(inside & (behind <= _END_BLOCKS), axis=0).sum()
    # The mean width is used because a shadow runs obliquely through a scan-converted sector.
    mean_width = inside.sum() / inside.any(axis=1).sum()
    return bool(lines >= _LEAST_LINES * mean_width)


def _lies_behind(inside: Array, obstacles: Array) -> bool:
    """Whether most of the region has an obstacle between it and the probe."""
    return bool((np.cumsum(obstacles, axis=0) > 0)[inside].mean() > _LEAST_LINES)


def _was_dark(region: ChangedRegion, before: BlockImage, shared: Array) -> bool:
    """Whether a brighter region was darker than its surroundings, as a shadow would have been."""
    rise, inside = region.change[BRIGHTNESS], region.inside
    beside = shared & ~inside
    rows = inside.any(axis=1) & beside.any(axis=1)
    if rise < LEAST_CHANGE[BRIGHTNESS] or not rows.any():
        return False
    level = before.mean_brightness[rows]
    deficit = np.nanmedian(np.where(beside[rows], level, np.nan), axis=1)[:, None] - level
    return bool(deficit[inside[rows]].mean() > rise / 2)
