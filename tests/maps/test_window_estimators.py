import json

import numpy as np
import oracles
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import specklestat as sst
from specklestat.maps.nakagami import METHODS
from specklestat.stats.shape import approximate_shapes, gap_of_shape, shape_of_gap

SMALL = scenes.speckle(0.7, shape=(40, 24), cell=(2, 1))


@given(st.floats(0.06, 500))
def test_the_solvers_invert_the_gap(shape):
    gap = gap_of_shape(shape)
    assert shape_of_gap(gap) == pytest.approx(shape, rel=1e-9)
    assert approximate_shapes(np.float32([[gap]])).item() == pytest.approx(shape, rel=4e-4)


@pytest.mark.parametrize(
    ("estimator", "oracle"), [("ml", oracles.ml_m), ("moments", oracles.moment_m)]
)
@pytest.mark.parametrize("geometry", ["linear", "ivus"])
def test_window_equals_the_oracle(estimator, oracle, geometry):
    scan = sst.as_scan(SMALL, kind="envelope", geometry=geometry)
    result = sst.nakagami(scan, window=(9, 5), estimator=estimator)
    wraps = geometry == "ivus"
    np.testing.assert_allclose(
        result.m, oracles.window_map(SMALL, (9, 5), oracle, wraps), rtol=1e-3
    )
    np.testing.assert_allclose(
        result.omega, oracles.window_map(SMALL**2, (9, 5), np.mean, wraps), rtol=1e-5
    )


def test_gkf_equals_the_integral_of_its_kernel():
    envelope = scenes.speckle(shape=(15, 15), cell=(1, 1))
    unit, x = envelope.ravel() / np.sqrt(np.mean(envelope**2)), np.linspace(0, 8, 2000)[:, None]
    density = stats.gamma.pdf(unit, x / 0.05 + 1, scale=0.05).mean(axis=1)
    second, fourth = (np.average(x[:, 0] ** k, weights=density) for k in (2, 4))
    m = sst.nakagami(envelope, method="gkf", window=(15, 15)).m[7, 7]
    assert m == pytest.approx(second**2 / (fourth - second**2), rel=0.01)


def test_wmc_is_the_mean_of_its_windows():
    envelope = scenes.speckle()
    for method, sides in (("wmc", range(1, 8)), ("wmc-large", range(7, 11))):
        maps = [sst.nakagami(envelope, window=f"{n} pulses", estimator="moments").m for n in sides]
        compound = sst.nakagami(envelope, method=method, estimator="moments").m
        np.testing.assert_allclose(compound, np.mean(maps, axis=0), rtol=1e-5)


@pytest.mark.parametrize("cell", [(1, 1), (6, 2), (12, 4)])
def test_the_correction_removes_the_bias_of_small_windows(cell):
    envelope = scenes.speckle(shape=(1500, 400), cell=cell)
    plain, corrected = (
        float(sst.nakagami(envelope, window="4 cells", estimator=e).m.mean())
        for e in ("ml", "corrected")
    )
    assert plain > 1.06
    assert corrected == pytest.approx(1, abs=0.025)


def test_mkl_shrinks_its_kernel_at_an_edge():
    lesion = scenes.rounded_square()
    kernel = sst.nakagami(scenes.speckle(1, 10.0 * lesion), method="mkl").kernel.values
    near = ndimage.uniform_filter(lesion * 1.0, (49, 17))
    edge = (near > 0.05) & (near < 0.95)
    assert kernel[edge].mean() < 0.7 * kernel[~edge].mean()


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    @pytest.mark.parametrize("scale", [1e-22, 1e-6, 3e4, 1e25])
    def test_scale_does_not_matter(self, method, scale):
        envelope = scenes.speckle(0.8, shape=(400, 120))
        plain, scaled = (
            sst.nakagami(e, method=method) for e in (envelope, envelope.astype(float) * scale)
        )
        assert np.quantile(abs(scaled.m / plain.m - 1), 0.99) < 2e-3
        assert float((scaled.omega / scale**2 / plain.omega).median()) == pytest.approx(1, rel=1e-3)

    def test_missing_samples_stay_missing_and_spoil_nothing(self, method):
        envelope = scenes.speckle()
        envelope[100, 100], envelope[200, 50], envelope[300, 9], envelope[-90:] = (
            np.nan,
            0,
            np.inf,
            0,
        )
        before = envelope.copy()
        m = sst.nakagami(envelope, method=method).m.values
        np.testing.assert_array_equal(np.isnan(m), ~(np.isfinite(envelope) & (envelope > 0)))
        np.testing.assert_array_equal(envelope, before)
        assert np.median(m[-110:-90]) == pytest.approx(1, abs=0.12)

    def test_samples_outside_the_mask_are_not_used(self, method):
        envelope, inside = scenes.speckle(), scenes.rounded_square(half=0.3)
        results = [
            sst.nakagami(e, method=method, mask=inside).m
            for e in (envelope, np.where(inside, envelope, envelope**3))
        ]
        np.testing.assert_allclose(*results, rtol=1e-4)
        assert results[0].isnull().values[~inside].all()

    def test_frames_of_a_stack_are_independent(self, method):
        frames = [scenes.speckle(m, shape=(400, 120), seed=1) for m in (0.6, 1.3)]
        result = sst.nakagami(np.array([frames[0], 0 * frames[0], frames[1]]), method=method)
        assert result.m.dims == ("frame", "depth", "line")
        assert result.m[1].isnull().all()
        np.testing.assert_array_equal(result.m[2], sst.nakagami(frames[1], method=method).m)


def test_a_shadow_under_bright_tissue_is_exact():
    envelope = scenes.speckle()
    shadowed = envelope * np.where(np.arange(720) < 300, 1, 1e-4).astype(np.float32)[:, None]
    maps = [sst.nakagami(e, window=(33, 9), estimator="ml").m[320:] for e in (envelope, shadowed)]
    np.testing.assert_allclose(*maps, rtol=1e-3)


def test_window_units():
    scan = sst.as_scan(scenes.speckle(), kind="envelope", sample_spacing=0.05, pitch=0.2)

    def size(scan, window):
        result = sst.nakagami(scan, window=window, cell=scenes.CELL)
        return int(result.window_samples), int(result.window_lines)

    assert size(scan, "3.05mm") == (61, 15)
    assert size(scan, "5.5 cells") == (33, 11)
    assert size(scan, "3 pulse lengths") == (65, 17)  # square in mm
    assert size(sst.as_scan(scan, pulse_length=0.75), "3pulses") == (45, 11)
    assert size(scan.values, "3 pulses") == (65, 21)  # square in cells


def test_results_record_their_settings():
    result = sst.nakagami(SMALL, window=(9, 5), estimator="ml")
    assert json.loads(result.settings)["window"] == "9 x 5 samples"
    assert result.specklestat_version == sst.__version__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": (99, 5)}, "more than the frame's 40 x 24"),
        ({"window": 5}, "with its unit"),
        ({"window": "-3x5"}, "with its unit"),
        ({"window": "2mm"}, "needs the scan's scale"),
        ({"window": (3, 3), "cell": (9, 9)}, "independent samples"),
        ({"method": "best"}, "must be one of"),
        ({"method": "mkl", "window": (5, 5)}, "chooses its own"),
        ({"mask": np.ones((24, 40))}, "24 x 40 but the scan is 40 x 24"),
        ({"mask": np.zeros((40, 24))}, "no usable samples"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(sst.InputError, match=message):
        sst.nakagami(SMALL, **options)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (-SMALL, "never negative"),
        (SMALL + 0j, "complex"),
        (SMALL[0], "laid out"),
        (0 * SMALL, "no usable samples"),
        (0 * SMALL + 1, "padding or saturated"),
        (SMALL[:3, :3], "too little speckle"),
        (sst.as_scan(SMALL, kind="bmode"), "log-compressed"),
    ],
)
def test_bad_data_are_explained(values, message):
    with pytest.raises(sst.InputError, match=message):
        sst.nakagami(values)
