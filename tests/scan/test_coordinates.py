import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specklestat as sst
from specklestat.scan.coordinates import to_samples_text
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import read_recorded_settings

LINEAR = Geometry((600, 101), spacing=0.1, line_step=0.2, first_line=-50, radius=0)
CONVEX = Geometry((600, 101), "convex", 0.1, line_step=0.01, first_line=-50, radius=40)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("5mm,52mm", "520,75"),
        ("-1 cm, 0.5CM;0mm,0mm", "50,0;0,50"),
        (("5mm", "52mm"), "520,75"),
        ("5,52", "5,52"),
        ((5, 52), (5, 52)),
    ],
)
def test_x_and_z_become_a_sample_and_a_line(given, expected):
    assert to_samples_text("seed", given, LINEAR) == expected


@given(st.integers(0, 599), st.integers(0, 100))
def test_a_convex_sample_is_found_from_its_position(row, line):
    x, z = CONVEX.positions(row, line)
    assert to_samples_text("seed", f"{x}mm,{z}mm", CONVEX) == f"{row},{line}"


def test_a_box_under_a_convex_probe_holds_all_four_corners():
    first, last = to_samples_text("box", "-10mm,20mm,10mm,40mm", CONVEX).split(";")
    reach = round(np.arctan(10 / 60) / 0.01)
    assert (first, last) == (f"200,{50 - reach}", f"406,{50 + reach}")


@pytest.mark.parametrize(
    ("given", "geometry", "message"),
    [
        ("5,52mm", LINEAR, "each with its unit"),
        ("52mm,5mm", LINEAR, "outside the scan"),
        ("5mm,52mm", Geometry((600, 101)), "scale is unknown"),
    ],
)
def test_a_point_that_cannot_be_placed_is_refused(given, geometry, message):
    with pytest.raises(sst.InputError, match=message):
        to_samples_text("seed", given, geometry)


@pytest.mark.slow
def test_locate_takes_millimetres():
    scan, _ = sst.simulate.liver(rng=0)
    x, z = Geometry.of(scan).positions(900, 150)
    assert read_recorded_settings(sst.locate(scan, seed=f"{x}mm,{z}mm"))["seed"] == "900,150"
