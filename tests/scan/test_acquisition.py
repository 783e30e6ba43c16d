import numpy as np
import pytest
import scenes

import specklestat as sst
from specklestat.ivus.catheter import estimate_frequency
from specklestat.scan.geometry import Geometry
from specklestat.simulate import backscatter
from specklestat.simulate.speckle import modulated
from tests.scenes import PROBES

BASEBAND = backscatter(np.full((1024, 32), 15.0), 1, (14, 2), rng=0)
RF = modulated(BASEBAND, 0.2)


@pytest.mark.parametrize("probe", PROBES)
def test_a_crop_remembers_its_place(probe):
    scan = sst.as_scan(np.ones((600, 200)), kind="envelope", fs=8e6, **probe)
    cropped = Geometry.of(scan[100::2, 50:90]).positions(5, 3)
    np.testing.assert_allclose(cropped, Geometry.of(scan).positions(110, 53))


@pytest.mark.parametrize("written", [40, "40", 40e6, "40e6", "40MHz", "40 mhz", "40000 kHz"])
def test_a_sampling_rate_is_understood(written):
    assert sst.as_scan(RF, kind="rf", fs=written).fs == 40e6


@pytest.mark.parametrize(
    "facts",
    [
        {"fs": "40Hz"},
        {"fs": 40000},
        {"fs": "4,5"},
        {"pitch": 3e-4},
        {"sound_speed": 1.54},
        {"fs": np.nan},
    ],
)
def test_a_value_in_the_wrong_unit_is_questioned(facts):
    with pytest.raises(sst.InputError, match=next(iter(facts))):
        sst.as_scan(RF, kind="rf", **facts)


def test_coordinates_of_the_users_own_are_no_stride():
    scan = sst.as_scan(RF, kind="rf", fs=40e6, pitch=0.2)
    for depths in (np.arange(1024) * 19, np.arange(1024) * 0.01925):
        own = scan.assign_coords(depth=depths)
        assert Geometry.of(own) == Geometry.of(scan)
        np.testing.assert_array_equal(
            sst.envelope(own, band="4-12MHz"), sst.envelope(scan, band="4-12MHz")
        )


def test_a_reversed_axis_keeps_its_scale_and_an_uneven_one_is_refused():
    scan = sst.as_scan(RF, kind="rf", fs=40e6, pitch=0.2)
    assert Geometry.of(scan[::-2, ::-1]) == Geometry.of(scan[::2])
    with pytest.raises(sst.InputError, match="unevenly"):
        Geometry.of(scan[:, [0, 1, 5]])


def test_a_stride_in_depth_leaves_the_catheters_frequency():
    scan = sst.simulate.artery(rng=0)[0]
    assert estimate_frequency(scan[::2]) == pytest.approx(estimate_frequency(scan), rel=0.05)


def test_a_stride_in_frames_leaves_a_volume():
    stack = np.array([scenes.speckle(shape=(256, 96), seed=seed) for seed in range(6)])
    scan = sst.as_scan(stack, kind="envelope", sample_spacing=0.05, pitch=0.2, frame_spacing=2)
    labels = np.zeros((256, 96), int)
    labels[80:180, 30:70] = 1
    for same in (scan, scan[::2], scan[::-3], scan.assign_coords(frame=100 * scan.frame.values)):
        assert sst.lesion_table(same, labels).volume_mm3[0] == pytest.approx(100 * 40 * 0.01 * 12)


SCALED = sst.as_scan(scenes.speckle(shape=(384, 96)), sample_spacing=0.05, pitch=0.3)


@pytest.mark.parametrize(
    "resample",
    [
        lambda scan: scan.coarsen(depth=2).mean(),
        lambda scan: scan.coarsen(line=3).max(),
        lambda scan: scan[100:300].coarsen(depth=2).mean(),
        lambda scan: scan.interp(depth=np.linspace(0, 383, 500)),
        lambda scan: scan.interp(line=np.linspace(0, 50, 96)),
        lambda scan: scan.assign_coords(depth=scan.depth * 0.05)[::2],
        lambda scan: scan.drop_vars("depth")[::2],
        lambda scan: scan.groupby_bins("depth", 192).mean(keep_attrs=True),
        lambda scan: scan.isel(line=np.arange(192) // 2),
    ],
)
def test_a_resampled_scan_is_refused(resample):
    with pytest.raises(sst.InputError, match=r"resampled|unevenly"):
        sst.region_statistics(resample(SCALED))


def test_a_sliced_scan_keeps_its_size():
    in_millimetres = SCALED.assign_coords(depth=SCALED.depth * 0.05)
    for half in (SCALED[:192:2, ::2], SCALED.thin(depth=3)[:64], in_millimetres[:192]):
        assert sst.region_statistics(half).area_mm2[0] == pytest.approx(192 * 0.05 * 96 * 0.3)
