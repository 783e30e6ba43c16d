import numpy as np
import oracles
import pytest
import scenes
from scipy import special, stats

import specklestat as sst


class TestMaps:
    SMALL = scenes.speckle(0.8, shape=(30, 24), cell=(2, 1))

    @pytest.mark.parametrize(
        ("name", "law"),
        [("gamma", stats.gamma), ("nakagami", stats.nakagami), ("rayleigh", stats.rayleigh)],
    )
    def test_goodness_of_fit_is_scipys(self, name, law):
        maps = sst.goodness_of_fit_maps(self.SMALL)
        x = self.SMALL[3:14, 7:18].ravel().astype(float)
        fitted = law(*law.fit(x, floc=0))
        counts, edges = np.histogram(x, 30)
        assert maps[f"ks_{name}"][8, 12] == pytest.approx(
            stats.kstest(x, fitted.cdf).statistic, abs=1e-4
        )
        assert maps[f"kl_{name}"][8, 12] == pytest.approx(
            special.rel_entr(counts / 121, np.diff(fitted.cdf(edges))).sum(), abs=1e-4
        )
        assert sst.kl_divergence(x, fitted) == pytest.approx(
            float(maps[f"kl_{name}"][8, 12]), abs=1e-4
        )
        assert maps[f"ks_{name}"].notnull().sum() == 20 * 14

    def test_gamma(self):
        maps = sst.gamma_map(self.SMALL * 1e-12, window=(9, 5), estimator="ml")
        np.testing.assert_allclose(
            maps["shape"], oracles.window_map(self.SMALL, (9, 5), oracles.ml_shape), rtol=2e-3
        )
        np.testing.assert_allclose(
            maps["shape"] * maps.scale * 1e12,
            oracles.window_map(self.SMALL, (9, 5), np.mean),
            rtol=1e-4,
        )

    def test_entropy(self):
        def entropy(x):
            return stats.entropy(np.histogram(np.minimum(x, 2), 10, (0, 2))[0], base=2)

        maps = sst.entropy_map(self.SMALL, window=(9, 5), bins=10, limits=(0, 2))
        np.testing.assert_allclose(
            maps.entropy, oracles.window_map(self.SMALL, (9, 5), entropy), atol=1e-4
        )

    @pytest.mark.parametrize("window", [None, (201, 71)])
    def test_entropy_of_rayleigh_speckle_is_that_of_gaussian_rf(self, window):
        reach = stats.rayleigh.isf(0.005)
        edges = np.r_[-np.inf, np.linspace(-reach, reach, 31)[1:-1], np.inf]
        expected = stats.entropy(np.diff(stats.norm.cdf(edges)), base=2)
        found = sst.entropy_map(scenes.speckle(1, 30), window=window).entropy
        # A sample has a share in the brightness that divides it, which thins the tail a little.
        assert found.median() == pytest.approx(expected, rel=0.01)

    def test_homodyned_k(self):
        frame = sst.distribution("homodyned-k", alpha=3, kappa=0.8).sample((600, 300), rng=0)
        maps, middle = (
            sst.homodyned_k(frame, window=(201, 101)),
            sst.fit_distribution(frame[200:401, 100:201], "homodyned-k"),
        )
        assert {name: float(maps[name][300, 150]) for name in middle.parameters} == pytest.approx(
            middle.parameters, rel=2e-3
        )
        assert (float(maps.alpha.median()), float(maps.kappa.median())) == pytest.approx(
            (3, 0.8), rel=0.1
        )
        assert not maps.saturated.any()
        assert sst.homodyned_k(scenes.speckle(0.4), window=(201, 71)).saturated.all()


@pytest.mark.parametrize(
    ("function", "model"),
    [
        (sst.nakagami, "nakagami"),
        (sst.homodyned_k, "homodyned-k"),
        (sst.entropy_map, "entropy"),
        (sst.gamma_map, "gamma"),
        (sst.goodness_of_fit_maps, "fit"),
    ],
)
def test_every_function_leaves_out_noise_as_speckle_map_does(function, model):
    envelope = scenes.speckle(shape=(360, 96))
    envelope[240:] = np.random.default_rng(0).rayleigh(0.01, (120, 96))
    direct = function(envelope, window=(15, 7))
    assert direct.no_echo[270:].mean() > 0.9
    assert direct.identical(sst.speckle_map(envelope, model, window=(15, 7)))


def test_a_band_filters_rf_and_is_refused_for_a_plain_array():
    rf = scenes.rf()
    tone = 10 * rf.std() * np.hanning(len(rf)) * np.cos(0.2 * np.arange(len(rf)))
    clean, toned = (sst.as_scan(x, kind="rf", fs=40e6) for x in (rf, rf + tone[:, None]))
    expected = sst.nakagami(clean, band="4-14MHz").m.median().item()
    assert sst.region_statistics(toned, band="4-14MHz").m[0] == pytest.approx(expected, abs=0.05)
    with pytest.raises(sst.InputError, match="filters RF"):
        sst.nakagami(abs(rf), band="4-14MHz")
