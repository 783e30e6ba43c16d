"""Reviews whose contours are known exactly, for the tests of what follows the network."""

import numpy as np

import specklestat as sst
from specklestat.ivus.review import Review
from specklestat.ivus.views import CartesianView
from specklestat.scan.geometry import Geometry

ANGLES = np.linspace(0, 2 * np.pi, 256, endpoint=False)


def circle(radius, offset=0.0, towards=0.0):
    """Return the radii at which a catheter sees a circle whose centre is `offset` away."""
    aside = offset * np.sin(ANGLES - towards)
    return offset * np.cos(ANGLES - towards) + np.sqrt(radius**2 - aside**2)


def arc(start, stop):
    return (np.degrees(ANGLES) - start) % 360 < stop - start


def make_review(count, spacing=0.5, lumen=1.0, wall=2.0, pixel=0.04, centre=(119.5, 119.5)):
    """Return a review with the network's contours, of blank images."""
    images = np.broadcast_to(np.uint8(0), (count, 240, 240))
    scan = sst.as_scan(
        images, kind="bmode", sample_spacing=pixel, pitch=pixel, frame_spacing=spacing
    )
    review = Review.blank(scan, CartesianView(Geometry.of(scan), centre, 120 * pixel))
    review.radii[:, 0], review.radii[:, 1], review.calcium[:] = lumen, wall, 0
    return review
