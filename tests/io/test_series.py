import numpy as np
import pytest
from PIL import Image

import specklestat as sst


@pytest.fixture
def folder(tmp_path):
    for number in range(12):
        Image.new("L", (30, 20), 10 * number).save(tmp_path / f"frame {number}.png")
    (tmp_path / "contours.xml").write_text("<AnalysisState/>")
    (tmp_path / "._frame 0.png").write_bytes(b"what macOS leaves on a memory stick")
    return tmp_path


def test_images_are_stacked_in_the_order_of_their_numbers(folder):
    scan = sst.read(folder)
    assert (scan.shape, scan.kind) == ((12, 20, 30), "bmode")
    np.testing.assert_array_equal(scan[:, 0, 0], 10 * np.arange(12))


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("frame 3 mask.png", (30, 20), "not one numbered series"), ("frame 12.png", (9, 9), "12.png")],
)
def test_a_stray_image_is_named(folder, name, size, message):
    Image.new("L", size).save(folder / name)
    with pytest.raises(sst.InputError, match=message):
        sst.read(folder)
