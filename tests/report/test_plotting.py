import numpy as np
import pytest
import scenes
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

import specklestat as sst

CONVEX = {"fs": 10e6, "probe_radius": 30, "sector_angle": 60}


@pytest.fixture(scope="module")
def scan():
    return sst.as_scan(scenes.speckle(shape=(300, 100)), kind="envelope", **CONVEX)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_an_outline_lies_at_its_place_in_millimetres(scan, ax):
    mask = np.zeros(scan.shape, bool)
    mask[190:211, 85:96] = True
    sst.plot(scan, outlines=mask, ax=ax)
    distance, angle = 30 + 200 * 0.077, np.radians(60 * (90 / 99 - 0.5))
    border = ax.collections[0].get_paths()[0].get_extents().get_points()
    expected = distance * np.sin(angle), distance * np.cos(angle) - 30
    assert border.mean(axis=0) == pytest.approx(expected, abs=0.15)
    assert ax.get_aspect() == 1 and ax.yaxis_inverted()


def test_a_map_lies_over_the_scan_in_the_colours_asked_for(scan, ax):
    sst.plot(sst.nakagami(scan), over=scan, clim=(0.7, 1.1), cmap="magma", ax=ax)
    under, above = ax.images
    assert under.get_clim() == (-60, 0) and under.get_cmap().name == "gray"
    assert above.get_clim() == (0.7, 1.1) and above.get_cmap().name == "magma"
    assert np.ma.median(above.get_array()) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("m", "limits"), [(0.9, (0.4, 1.2)), (2, (0.4, 2.5))])
def test_the_scale_of_m_widens_only_for_a_map_that_does_not_fit(m, limits, ax):
    sst.plot(sst.nakagami(scenes.speckle(m, shape=(300, 100)))["m"], ax=ax)
    assert ax.images[-1].get_clim() == limits


def test_the_frame_of_a_stack_is_chosen(ax):
    stack = np.repeat(np.arange(3, dtype=np.uint8), 64 * 64).reshape(3, 64, 64)
    sst.plot(stack, frame=2, ax=ax)
    assert np.unique(ax.images[0].get_array()).tolist() == [2]


def test_the_scan_underneath_is_the_results_own_frame(ax):
    levels = np.repeat(np.arange(3, dtype=np.uint8), 64 * 64).reshape(3, 64, 64)
    stack = sst.as_scan(levels, kind="bmode")
    sst.plot((stack > 5).to_dataset(name="labels").isel(frame=[2]), over=stack, ax=ax)
    assert np.unique(ax.images[0].get_array()).tolist() == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "alpha"}, "scan"),
        ({"clim": (2, 1)}, "two rising numbers"),
        ({"cmap": "plaid"}, "no colour map"),
        ({"outlines": np.ones((5, 5))}, "one grid"),
    ],
)
def test_bad_options_are_named(scan, ax, options, message):
    with pytest.raises(sst.InputError, match=message):
        sst.plot(scan, ax=ax, **options)


def test_a_scan_converted_picture_lies_where_its_scan_does(scan):
    direct, echo, m = Figure().subplots(3)
    sst.plot(scan, ax=direct)
    sst.plot(sst.scan_convert(scan), ax=echo)
    sst.plot(sst.scan_convert(sst.nakagami(scan).m), over=sst.scan_convert(scan), ax=m)
    for axes in (echo, m):
        assert axes.axis() == pytest.approx(direct.axis(), abs=0.1)
        assert axes.images[0].get_clim() == (-60, 0) and axes.get_xlabel() == "x (mm)"
    assert m.images[1].get_clim() == (0.4, 1.2) and m.get_title() == "Nakagami m"


def test_a_pictures_axes_count_its_pixels_as_a_seed_does(ax, tmp_path):
    grey = np.random.default_rng(0).integers(255, size=(80, 120), dtype=np.uint8)
    Image.fromarray(grey).save(tmp_path / "picture.png")
    sst.plot(sst.read(tmp_path / "picture.png"), ax=ax)
    assert ax.axis() == pytest.approx((-0.5, 119.5, 79.5, -0.5), abs=0.1)


@pytest.mark.parametrize(("low", "high"), [(2e-3, 3e-3), (2e-3, 9e-3), (2e-3, 0.1), (2e-3, 50)])
def test_a_logarithmic_colour_bar_has_a_few_ticks_however_narrow(ax, low, high):
    values = np.geomspace(low, high, 400).reshape(20, 20)
    sst.plot(xr.DataArray(values, dims=("depth", "line"), name="backscatter_coefficient"), ax=ax)
    ticks = ax.images[-1].colorbar.get_ticks()
    assert 2 <= np.count_nonzero((ticks >= low) & (ticks <= high)) <= 9
