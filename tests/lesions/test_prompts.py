"""Clicks and boxes, in pictures and in raw echo. All scans here are simulated."""

import numpy as np
import pytest
import scenes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import specklestat as sst

SHAPE = (200, 260)
ROWS, COLUMNS = np.indices(SHAPE)
OVAL = np.hypot((ROWS - 90) / 26, (COLUMNS - 150) / 40) < 1
points = st.tuples(st.integers(0, SHAPE[0] - 1), st.integers(0, SHAPE[1] - 1))


def layered(lesion, decibels, **facts):
    """A linear probe's B-mode of layered tissue."""
    layers = 4 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), (3, 25))
    level = np.where(lesion, decibels, layers / layers.std() * 3)
    envelope = scenes.speckle(1, level, SHAPE, (2.5, 5))
    grey = np.clip(120 + 80 * np.log10(envelope), 0, 255).astype(np.uint8)
    return sst.as_scan(grey, kind="bmode", **facts)


PICTURE, ECHO = layered(OVAL, -14), scenes.speckle(np.where(OVAL, 0.5, 1), 0, SHAPE, (3, 2))


@pytest.mark.parametrize("decibels", [-20, -9, 10])
@pytest.mark.parametrize("hint", [{"seed": (85, 160)}, {"box": (62, 108, 118, 192)}])
def test_a_lesion_under_a_linear_probe_is_outlined(decibels, hint):
    found = sst.locate(layered(OVAL, decibels), **hint)
    assert scenes.dice(found.labels, OVAL) > 0.88 and "m" not in found


@pytest.mark.parametrize("count", [7, 11])
@pytest.mark.parametrize("hint", [{"seed": (100, 130)}, {"box": (40, 70, 160, 190)}])
def test_a_spiculated_margin_is_followed(count, hint):
    place = (COLUMNS - 130) + 1j * (ROWS - 100)
    star = np.abs(place) < 32 + 28 * np.maximum(np.cos(count * np.angle(place)), 0) ** 2
    found = sst.locate(layered(star, -16), **hint).labels.values > 0
    beyond_body = (np.abs(place) > 38) & (np.abs(place) < 54)
    assert found[beyond_body & star].mean() > 0.7 and found[beyond_body & ~star].mean() < 0.2


def test_pixels_that_are_not_square_are_allowed_for():
    tall = np.hypot((ROWS - 100) / 60, (COLUMNS - 80) / 15) < 1
    scan = layered(tall, -14, sample_spacing=0.1, pitch=0.4)
    found = sst.locate(scan, seed="100,80")
    assert scenes.dice(found.labels, tall) > 0.88
    assert sst.lesion_table(scan, found).diameter_mm.item() == pytest.approx(12, rel=0.15)


@pytest.mark.parametrize("hint", [{"seed": (85, 160)}, {"box": "62,108;118,192"}])
def test_a_lesion_that_only_m_shows_is_outlined(hint):
    assert scenes.dice(sst.locate(ECHO, **hint).labels, OVAL) > 0.85


def test_clicks_add_and_take_away():
    twin = np.hypot((ROWS - 90) / 24, (COLUMNS - 90) / 26) < 1
    scan = layered(OVAL | twin, -14)
    both = sst.locate(scan, seed=[(90, 160), (90, 85)]).labels.values > 0
    one = sst.locate(scan, seed=(90, 160), outside=[(90, 85), (90, 100)]).labels.values > 0
    assert both[twin].mean() > 0.85 and one[twin].mean() < 0.4 and one[OVAL].mean() > 0.75


@settings(max_examples=12)
@given(st.lists(points, min_size=1, max_size=4, unique=True), st.booleans())
def test_every_click_is_obeyed(clicks, raw):
    inside, outside = clicks[::2], clicks[1::2]
    labels = sst.locate(ECHO if raw else PICTURE, seed=inside, outside=outside).labels.values
    assert all(labels[at] for at in inside) and not any(labels[at] for at in outside)


@settings(max_examples=12)
@given(points, st.integers(2, 150), st.integers(2, 150), st.booleans())
def test_any_box_gives_an_outline_within_it(corner, height, width, raw):
    top, left = min(corner[0], SHAPE[0] - 3), min(corner[1], SHAPE[1] - 3)
    bottom, right = min(top + height, SHAPE[0] - 1), min(left + width, SHAPE[1] - 1)
    labels = sst.locate(ECHO if raw else PICTURE, box=(bottom, left, top, right)).labels.values
    assert labels.sum() == labels[top : bottom + 1, left : right + 1].sum() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "organ=liver"),
        ({"organ": "kidney"}, "one of .*liver"),
        ({"seed": (1, 2, 3)}, "two numbers for each point"),
        ({"seed": "here"}, "two numbers for each point"),
        ({"seed": (200, 5)}, "within the frame's 200 x 260"),
        ({"seed": (np.nan, 5)}, "within the frame"),
        ({"outside": (5, 5)}, "Also give"),
        ({"seed": (5, 5), "outside": (5, 5)}, "both"),
        ({"box": (5, 5, 5, 90)}, "opposite corners"),
        ({"box": (5, 5, 50, 90), "seed": (70, 70)}, "outside the `box=`"),
    ],
)
def test_bad_hints_are_explained(options, message):
    with pytest.raises(sst.InputError, match=message):
        sst.locate(PICTURE, **options)
