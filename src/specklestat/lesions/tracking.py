"""Following a prompted lesion through the frames of a cine or a sweep.

A keyframe is a frame on which the user gave prompts. From each keyframe, the lesion is followed
frame by frame in both directions. Template matching estimates its motion, and the prompt network
then outlines it anew. Tracking stops when the contrast across the outline has faded.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage
from skimage import feature

from specklestat.core.arrays import Array, Box
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.morphology import find_bounding_box
from specklestat.engine.frames import Frames
from specklestat.lesions.bmode import render_grey, resize
from specklestat.lesions.candidates import Region
from specklestat.lesions.contours import signed_distance
from specklestat.lesions.examination import Examination
from specklestat.lesions.organs import Organ
from specklestat.lesions.prompt_segmentation import find_corners
from specklestat.lesions.prompts import NO_POINTS, Prompts

_LESION_PIXELS = 32  # Patches are resampled so that the lesion is this high and this wide.
_TEMPLATE_SIDE, _SEARCH_SIDE = 1.5, 2.5  # Relative to the lesion.
_SPECKLE_BLUR = 1.2  # In pixels of a patch.
_SAME_VIEW = 0.85  # A patch that correlates this well with the keyframe's shows the same section.
_BAND_EDGES = (-6, -3, 0, 3, 6)  # In pixels of a patch from the outline, and negative inside.
_MIN_CONTRAST = 0.4  # Relative to the keyframe's contrast.
_MAX_AREA_RATIO = 3.0  # A larger change between consecutive frames means that the lesion is lost.
_MIN_SIZE = 4  # In samples or lines.


@dataclass(frozen=True)
class _Section:
    """The lesion in one frame."""

    box: Box
    probability: Array  # Only the part within `box` is kept, because a cine may be long.
    corners: Array
    click: Array  # The point that lies deepest inside.
    area: int
    template: Array
    profile: Array  # The mean grey level in bands along the outline, minus the mean of those.


class LesionTracker:
    """Outlines one lesion in every frame that shows it. Frames are given by their positions."""

    def __init__(
        self, frames: Frames, keyframes: Mapping[int, Prompts], organ: Organ | None
    ) -> None:
        self._frames, self._keyframes, self._organ = frames, keyframes, organ
        self._sections: dict[int, _Section] = {}

    def track(self) -> None:
        """Follow the lesion. Between two keyframes, each frame is reached from the nearer one."""
        first = min(at for at, prompts in self._keyframes.items() if len(prompts.within))
        self._outline_keyframe(first, None)
        for step, end in ((1, len(self._frames)), (-1, -1)):
            ahead = [at for at in range(first, end, step) if at in self._keyframes]
            for start, stop in pairwise(ahead):
                self._outline_keyframe(stop, self._follow(start, stop + step))
                self._follow(stop, (start + stop + (step < 0)) // 2)
            self._follow(ahead[-1], end)

    def get_regions(self, position: int) -> list[Region]:
        """Get the lesion of one frame, or an empty list if it was not followed that far."""
        if (section := self._sections.get(position)) is None:
            return []
        probability = np.zeros(self._frames.geometry.shape, np.float32)
        probability[section.box] = section.probability
        return [Region(probability, math.nan)]

    def _outline_keyframe(self, position: int, tracked: _Section | None) -> None:
        """Apply a user's clicks, which correct the tracked lesion if they lie near it."""
        prompts, near = self._keyframes[position], None
        if tracked and not len(prompts.box) and _are_near(prompts.inside, tracked.corners):
            near, click = tracked.corners, tracked.click
            is_excluded = (np.abs(prompts.outside - click) < _measure(near) / 4).all(axis=1).any()
            if not is_excluded:
                prompts = replace(prompts, inside=np.r_[prompts.inside, [click]])
        self._sections.pop(position, None)
        if len(prompts.within):
            examination = Examination(self._frames[position], self._organ)
            region = examination.segment_prompts(prompts, near)
            if section := _describe(render_grey(examination.frame), region):
                self._sections[position] = section

    def _follow(self, start: int, stop: int) -> _Section | None:
        """Track from a keyframe to just before `stop`. Return the last frame's lesion, if any."""
        if (key := self._sections.get(start)) is None:
            return None
        previous, step = key, 1 if stop > start else -1
        for position in range(start + step, stop, step):
            try:
                section = self._find_next(position, previous, key, self._keyframes[start])
            except NoDataError:
                continue  # A dropped frame does not end the track.
            if section is None:
                return None
            self._sections[position] = previous = section
        return previous

    def _find_next(
        self, position: int, previous: _Section, key: _Section, prompts: Prompts
    ) -> _Section | None:
        examination = Examination(self._frames[position], self._organ)
        grey, centre = render_grey(examination.frame), previous.corners.mean(axis=0)
        last = np.subtract(grey.shape, 1)
        shift, similarity = _match(grey, key, centre)
        if similarity >= _SAME_VIEW:
            # Matching against the keyframe cannot drift, and keeps the user's corrections.
            moved = Prompts(np.r_[prompts.inside, [key.click]], prompts.outside, key.corners)
        else:
            shift, _ = _match(grey, previous, centre)
            drift = previous.corners.mean(axis=0) - key.corners.mean(axis=0)
            moved = Prompts(previous.click[None], prompts.outside + drift, NO_POINTS)
        moved = moved.transform(lambda points: np.clip(points + shift, 0, last))
        near = None if len(moved.box) else np.clip(previous.corners + shift, 0, last)
        section = _describe(grey, examination.segment_prompts(moved, near))
        return section if section and _is_same_lesion(section, previous, key) else None


def _is_same_lesion(section: _Section, previous: _Section, key: _Section) -> bool:
    """Whether an outline has kept its size and its contrast. The network outlines any tissue."""
    has_contrast = section.profile @ key.profile >= _MIN_CONTRAST * (key.profile @ key.profile)
    return bool(has_contrast) and abs(math.log(section.area / previous.area)) < math.log(
        _MAX_AREA_RATIO
    )


def _describe(grey: Array, region: Region) -> _Section | None:
    if not region.inside.any():
        return None
    corners, box = find_corners(region.inside), find_bounding_box(region.probability > 0.01)
    centre, size = corners.mean(axis=0), _measure(corners)
    template = _sample_patch(grey, centre, size, _TEMPLATE_SIDE)
    inside = _sample_patch(region.inside, centre, size, _TEMPLATE_SIDE) > 0.5
    bands = np.digitize(signed_distance(inside), _BAND_EDGES).ravel()
    counts = np.bincount(bands, minlength=len(_BAND_EDGES) + 1)
    relative = template.ravel() - template.mean()
    profile = np.bincount(bands, relative, len(counts)) / np.maximum(counts, 1)
    depth = ndimage.distance_transform_edt(np.pad(region.inside[box], 1), 1 / size)[1:-1, 1:-1]
    click = np.add(np.unravel_index(depth.argmax(), depth.shape), [box[0].start, box[1].start])
    area, probability = int(region.inside.sum()), region.probability[box].copy()
    return _Section(box, probability, corners, click, area, template, profile - profile.mean())


def _match(grey: Array, section: _Section, centre: Array) -> tuple[Array, float]:
    """Search around a point for a section's template. Return its shift and their correlation."""
    size = _measure(section.corners)
    patch = _sample_patch(grey, centre, size, _SEARCH_SIDE)
    correlation = feature.match_template(patch, section.template)
    peak = np.unravel_index(correlation.argmax(), correlation.shape)
    offset = (peak - np.subtract(correlation.shape, 1) / 2) * size / _LESION_PIXELS
    return centre + offset - section.corners.mean(axis=0), float(correlation.max())


def _sample_patch(image: Array, centre: Array, size: Array, side: float) -> Array:
    """Cut a smoothed patch `side` times as large as a lesion. The image's edges are repeated."""
    rows, columns = (
        np.clip(np.arange(round(side * extent)) + round(middle - side * extent / 2), 0, length - 1)
        for middle, extent, length in zip(centre, size, image.shape, strict=True)
    )
    patch = resize(image[np.ix_(rows, columns)], (round(side * _LESION_PIXELS),) * 2)
    return ndimage.gaussian_filter(patch, _SPECKLE_BLUR)


def _measure(corners: Array) -> Array:
    """Measure the height and the width of a box."""
    return np.maximum(np.ptp(corners, axis=0) + 1, _MIN_SIZE)


def _are_near(points: Array, corners: Array) -> bool:
    return bool((np.abs(points - corners.mean(axis=0)) <= _measure(corners)).all())
