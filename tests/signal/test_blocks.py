"""The grid of blocks over a frame."""

import numpy as np
import pytest

from specklestat.signal.blocks import Blocks
from specklestat.signal.samples import Envelope


@pytest.mark.parametrize(("cell", "lines"), [(1.0, 1), (1.4, 1), (1.45, 2), (2.4, 2), (2.47, 3)])
def test_a_block_is_as_wide_as_the_cell_to_the_nearest_ratio(cell, lines):
    frame = Envelope.of(np.random.default_rng(0).rayleigh(size=(200, 60)), cell=(10, cell))
    assert Blocks.covering(frame, cells=1, fewest=9).size == (10, lines)
