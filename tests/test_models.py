import json

import numpy as np
import oracles
import pandas as pd
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import specklestat as sst
from specklestat import simulate
from specklestat.distributions import homodyned
from specklestat.distributions.shape import shape_of_gap

LAWS = {
    "rayleigh": {"omega": 3},
    "rice": {"kappa": 2, "omega": 3},
    "k": {"alpha": 3, "omega": 3},
    "homodyned-k": {"alpha": 2, "kappa": 1, "omega": 3},
    "nakagami": {"m": 0.4, "omega": 3},
    "gamma": {"shape": 4, "scale": 3},
}


def moment(law, power):
    x = np.linspace(0, 12, 24_001)
    return integrate.simpson(law.pdf(x) * x**power, x=x)


@pytest.mark.parametrize("name", LAWS)
class TestEveryLaw:
    def test_a_fit_recovers_the_parameters(self, name):
        x = sst.distribution(name, **LAWS[name]).sample(300_000, rng=0)
        assert sst.fit_distribution(x, name).parameters == pytest.approx(LAWS[name], rel=0.04)
        assert sst.fit_distribution(x * 1e-22, name).cdf(1e-22) == pytest.approx(
            np.mean(x < 1), abs=0.005
        )

    def test_density_cdf_quantile_and_samples_agree(self, name):
        law = sst.distribution(name, **LAWS[name])
        low, high = law.quantile([0.1, 0.8])
        assert integrate.quad(law.pdf, low, high)[0] == pytest.approx(0.7, abs=1e-3)
        assert sst.ks_distance(law.sample(200_000, rng=1), law) < 0.004


class TestReferenceValues:
    def test_rayleigh(self):
        law = sst.distribution("rayleigh")
        x = law.quantile((np.arange(400_000) + 0.5) / 400_000)
        decibels, logs = 20 * np.log10(x), 2 * np.log(x)
        found = [
            x.mean() / x.std(),
            np.mean(x**2) / np.std(x**2),
            stats.skew(x),
            stats.kurtosis(x, fisher=False),
        ]
        assert found == pytest.approx([1.913, 1, 0.6311, 3.2451], abs=2e-3)
        assert [logs.mean(), np.mean(x**2 * logs) - logs.mean()] == pytest.approx(
            [-0.5772, 1], abs=1e-3
        )
        assert [decibels.std(), decibels.mean()] == pytest.approx([5.570, -2.507], abs=2e-3)
        assert sst.fit_distribution(x, "nakagami").parameters["m"] == pytest.approx(1, abs=1e-3)
        assert sst.fit_distribution(x, "gamma").parameters["shape"] == pytest.approx(
            3.136, abs=2e-3
        )
        assert sst.RayleighSum([1]).gamma.args[0] == pytest.approx(3.660, abs=1e-3)
        assert -law.log_density(x).mean() == pytest.approx(0.9420 + np.log(0.5**0.5), abs=1e-3)
        assert x.var() / ((4 / np.pi - 1) * x.mean() ** 2) == pytest.approx(1, abs=1e-3)

    @pytest.mark.parametrize(
        ("gamma", "alpha", "u", "x"), [(1, 2, -0.5911, 1.0709), (4, 5, -0.5064, 0.8913)]
    )
    def test_xu_statistics(self, gamma, alpha, u, x):
        assert np.ravel(homodyned.model_statistics(gamma, alpha)) == pytest.approx([u, x], abs=1e-4)

    def test_xu_without_a_coherent_part(self):
        expected = special.digamma(3) - np.log(3) - np.euler_gamma, 1 + 1 / 3
        assert np.ravel(homodyned.model_statistics(1e-6, 3.0)) == pytest.approx(expected, abs=1e-4)

    @given(st.floats(0.3, 15), st.floats(0.2, 6))
    def test_xu_inverts_its_statistics(self, alpha, kappa):
        found = homodyned.solve(*np.ravel(homodyned.model_statistics(kappa * alpha, alpha)))
        assert found == pytest.approx((alpha, kappa, False), rel=0.03)

    def test_u_falls_as_alpha_grows_at_one_x(self):
        assert np.all(np.diff(homodyned.inverse_table()[1][..., 0], axis=1) <= 0)

    @pytest.mark.parametrize(("alpha", "kappa"), [(2, 0.5), (3, 0), (80, 2)])
    def test_moments_of_homodyned_k(self, alpha, kappa):
        law = sst.distribution("homodyned-k", alpha=alpha, kappa=kappa)
        assert 1 / (moment(law, 4) - 1) == pytest.approx(
            (1 + kappa) ** 2 / (1 + 2 * kappa + 2 / alpha), rel=2e-3
        )

        def given_w(w):
            return (
                (w / (alpha * (1 + kappa))) ** 0.5
                * special.gamma(1.5)
                * special.hyp1f1(-0.5, 1, -kappa * alpha / w)
            )

        assert moment(law, 1) == pytest.approx(stats.gamma(alpha).expect(given_w), rel=1e-3)

    def test_the_density_is_the_bessel_integral_and_for_k_the_closed_form(self):
        def integrand(u):
            return u * special.j0(u * 2**0.5) * special.j0(u * 1.7) * (1 + u**2 / 2) ** -4

        law = sst.distribution("homodyned-k", alpha=4, kappa=0.25, omega=10)
        assert law.pdf(1.7) == pytest.approx(
            1.7 * integrate.quad(integrand, 0, 60, limit=500)[0], rel=1e-4
        )
        closed = 4 * 1.7**4 * special.kv(3, 2**0.5 * 1.7) / (2**2.5 * special.gamma(4))
        assert sst.distribution("k", alpha=4, omega=8).pdf(1.7) == pytest.approx(closed, rel=1e-6)

    def test_rice_is_the_fixed_point_of_its_likelihood(self):
        x = sst.distribution("rice", kappa=1.5).sample(5000, rng=0)
        eps = x.mean()
        for _ in range(300):
            ratio = x * eps * 2 / (np.mean(x**2) - eps**2)
            eps = np.mean(x * special.i1e(ratio) / special.i0e(ratio))
        assert sst.fit_distribution(x, "rice").parameters["kappa"] == pytest.approx(
            eps**2 / (np.mean(x**2) - eps**2), rel=2e-3
        )

    def test_estimators_disagree_off_the_model(self):
        x = sst.distribution("homodyned-k", alpha=0.7, kappa=0.5 / 0.7).sample(10**6, rng=0)
        assert [oracles.moment_m(x), oracles.ml_m(x)] == pytest.approx([0.56, 1.05], abs=0.015)
        assert shape_of_gap(-homodyned.model_statistics(0.5, 0.7)[0]).item() == pytest.approx(
            1.05, abs=0.01
        )

    def test_few_equal_scatterers(self):
        assert oracles.moment_m(
            simulate.random_walk(np.ones((600, 600)), scatterers=4, rng=0)
        ) == pytest.approx(4 / 3, rel=0.01)
        counts = np.random.default_rng(0).poisson(4, 400_000)
        walks = [
            simulate.random_walk(np.full((counts == n).sum(), n**0.5), scatterers=n, rng=n)
            for n in range(1, 20)
        ]
        intensity = np.r_[np.zeros((counts == 0).sum()), *walks] ** 2
        assert intensity.mean() ** 2 / intensity.var() == pytest.approx(4 / 5, rel=0.015)


def test_a_sum_of_rayleighs():
    law, y = sst.RayleighSum([0.5, 0.3, 0.2], sigma=2), np.linspace(0, 8, 161)
    drawn = np.random.default_rng(0).rayleigh(2, (400_000, 3)) @ law.weights
    assert law.characteristic(0.7) == pytest.approx(np.exp(0.7j * drawn).mean(), abs=4e-3)
    np.testing.assert_allclose(
        integrate.cumulative_trapezoid(law.pdf(y), y),
        stats.ecdf(drawn).cdf.evaluate(y[1:]),
        atol=3e-3,
    )
    np.testing.assert_allclose(
        sst.RayleighSum([1]).pdf(y[4:]), stats.rayleigh.pdf(y[4:]), atol=1e-3
    )
    assert law.error("gamma") < law.error("normal")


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
        wide = sst.entropy_map(scenes.speckle(1, 30), window=(201, 71)).entropy
        assert wide.median() == pytest.approx(
            (0.9420 + np.log(0.5**0.5 / 0.1)) / np.log(2), abs=0.02
        )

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
    ("name", "expected"),
    [
        ("rayleigh", "fully developed"),
        ("rice", "fully resolved"),
        ("k", "partially developed"),
        ("homodyned-k", "partially resolved"),
    ],
)
def test_a_region_is_ranked_and_classed(name, expected):
    frame = sst.distribution(name, **LAWS[name]).sample((300, 200), rng=0)
    assert sst.rank_models(frame).table.model[0] == name
    assert sst.rank_models(frame * np.geomspace(1, 0.1, 300)[:, None]).speckle_class == expected


def test_the_chi_square_test_allows_for_correlation():
    rates = sst.rank_models(scenes.speckle(seed=4)).windows.set_index("model").chi_square_pass_rate
    assert rates[["rayleigh", "nakagami"]].tolist() == pytest.approx([0.95, 0.95], abs=0.03)
    independent = sst.rank_models(scenes.speckle(2, cell=(0.5, 0.5))).windows.set_index("model")
    assert independent.chi_square_pass_rate["rayleigh"] < 0.1


@pytest.mark.parametrize("density", ["dense", "sparse"])
@pytest.mark.parametrize("arrangement", ["random", "periodic"])
def test_a_textures_true_m_is_true(density, arrangement):
    scan, truth = simulate.from_texture(
        np.zeros((1500, 400)), density=density, arrangement=arrangement, rng=0
    )
    amplitude = sst.envelope(scan).values[30:-30]
    assert oracles.ml_m(amplitude) == pytest.approx(float(truth.m[0, 0]), rel=0.02)
    assert np.nanmean(amplitude**2) == pytest.approx(float(truth.omega[0, 0]), rel=0.03)


class TestCommands:
    @pytest.mark.parametrize(
        ("model", "variable"),
        [("homodyned-k", "alpha"), ("gamma", "shape"), ("entropy", "entropy"), ("fit", "ks_gamma")],
    )
    def test_map(self, run, tmp_path, model, variable):
        np.save(tmp_path / "scan.npy", scenes.speckle(shape=(300, 100)))
        run("map", tmp_path / "scan.npy", "-o", tmp_path, "--model", model)
        assert sst.load(tmp_path / "maps.nc")[variable].median() > 0

    @pytest.mark.parametrize("phantom", ["liver", "artery", "texture", "walk"])
    def test_a_simulated_scan_can_be_read(self, run, tmp_path, phantom):
        run("simulate", phantom, "-o", tmp_path)
        scan = sst.read(tmp_path / "scan.nc")
        assert scan.simulated and scan.sizes == sst.load(tmp_path / "truth.nc").sizes

    def test_fit_of_many_files(self, run, tmp_path):
        for seed in range(4):
            np.save(tmp_path / f"{seed}.npy", scenes.speckle(2, shape=(200, 100), seed=seed))
        run("fit", *sorted(tmp_path.glob("*.npy")), "-o", tmp_path)
        tests = pd.read_csv(tmp_path / "tests.csv").query("second == 'rayleigh'")
        assert (tests.difference < 0).all() and (tests.welch_p < 1e-3).all()

    def test_fit_of_the_real_frame(self, run, data, tmp_path):
        run("fit", data / "ivus/rfEnv.mat", "-o", tmp_path, "--no-exclude")
        assert pd.read_csv(tmp_path / "windows.csv").mean_ks.tolist() == pytest.approx(
            [0.179, 0.110, 0.089], abs=1e-3
        )

    def test_reproduce_says_which_claims_fail(self, run, tmp_path):
        run("reproduce", "--quick", "-o", tmp_path)
        results = json.loads((tmp_path / "results.json").read_text())
        assert all(
            results[key]["claims"] for key in ("goodness_of_fit", "mixtures", "nakagami_methods")
        )
        assert [claim["holds"] for claim in results["interpolation"]["claims"]] == [
            True,
            True,
            True,
            False,
            True,
        ]
        assert len(results["nakagami_methods"]["errors"]) == 22
