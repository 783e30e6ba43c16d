"""Telling the guide catheter from other bright rings."""

import numpy as np
import pytest

from specklestat.ivus.artefacts import find_guide_catheter


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("aaaaaaggg", "......ggg"),
        ("gggaaaaaa", "ggg......"),
        (
            "aaaaaaggngg--",
            "......ggggggg",
        ),  # The ring is missed once, and the last frames are blank.
        ("aaaaaaggaaggggg", "......gg..ggggg"),  # The heartbeat moves the tip.
        ("aaagggaaaaaa", "............"),  # a ring of calcium, or a stent
        ("gggnnnnnnnaa", "............"),  # a small, round distal vessel
        ("gggggg", "......"),
    ],
)
def test_the_guide_reaches_an_end_and_opens_into_a_wider_lumen(frames, expected):
    """A frame shows an artery, a guide's ring, a narrow lumen without a ring, or nothing."""
    rings = np.array([0.95 if kind == "g" else np.nan for kind in frames])
    lumens = np.array([{"a": 1.7, "-": np.nan}.get(kind, 0.88) for kind in frames])
    assert "".join(np.where(find_guide_catheter(rings, lumens), "g", ".")) == expected
