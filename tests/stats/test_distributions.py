import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import specklestat as sst
from specklestat import simulate
from specklestat.stats import homodyned
from specklestat.stats.shape import shape_of_gap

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
        assert np.ravel(homodyned.compute_model_xu(gamma, alpha)) == pytest.approx([u, x], abs=1e-4)

    def test_xu_without_a_coherent_part(self):
        expected = special.digamma(3) - np.log(3) - np.euler_gamma, 1 + 1 / 3
        assert np.ravel(homodyned.compute_model_xu(1e-6, 3.0)) == pytest.approx(expected, abs=1e-4)

    @given(st.floats(0.3, 15), st.floats(0.2, 6))
    def test_xu_inverts_its_statistics(self, alpha, kappa):
        found = homodyned.solve(*np.ravel(homodyned.compute_model_xu(kappa * alpha, alpha)))
        assert found == pytest.approx((alpha, kappa, False), rel=0.03)

    def test_u_falls_as_alpha_grows_at_one_x(self):
        assert np.all(np.diff(homodyned.tabulate_inverse()[1][..., 0], axis=1) <= 0)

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
        assert shape_of_gap(-homodyned.compute_model_xu(0.5, 0.7)[0]).item() == pytest.approx(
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
