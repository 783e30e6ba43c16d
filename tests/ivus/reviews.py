"""Reviews whose contours are known exactly, for the tests of what follows the network."""

import numpy as np
import pandas as pd
from scipy import interpolate, ndimage

import specklestat as sst
from specklestat.ivus.cross_sections import describe_choices, measure_frame
from specklestat.ivus.review import Review
from specklestat.ivus.views import CartesianView
from specklestat.scan.geometry import Geometry

ANGLES = np.linspace(0, 2 * np.pi, 256, endpoint=False)
ALONG = np.arange(60) / 2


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


def make_artery(seed, positions=ALONG, rotations=0, growth=0.0):
    rng, grid = np.random.default_rng(seed), np.arange(-20, 60, 0.5)
    fields = ndimage.gaussian_filter(rng.normal(size=(len(grid), 2, 256)), (4, 0, 25), mode="wrap")
    wall, plaque = interpolate.make_interp_spline(grid, fields / fields.std())(positions).swapaxes(
        0, 1
    )
    review = make_review(len(positions), wall=2.2 + 0.1 * wall)
    review.radii[:, 0] = review.radii[:, 1] - np.maximum(0.7 + 0.15 * plaque, 0.1) - growth
    for at, turn in enumerate(np.broadcast_to(rotations, len(positions))):
        review.radii[at] = np.roll(review.radii[at], round(turn / 360 * len(ANGLES)), axis=1)
    return review


def tabulate(review):
    rows = [measure_frame(review, at) for at in range(len(review))]
    return pd.DataFrame(rows).assign(**describe_choices(review))
