import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import specklestat as sst
from specklestat.stats.shape import shape_of_gap

FAMILIES = [sst.GammaMixture, sst.NakagamiMixture, sst.RayleighMixture]


def draw(count=60_000, seed=0):
    rng = np.random.default_rng(seed)
    which = (rng.random(count) < 0.6).astype(int)
    return rng.gamma(np.array([2.0, 9.0])[which], np.array([1.5, 3.0])[which])


def assert_recovered(model, rtol=0.06):
    found = [model.weights_, model.shapes_, model.scales_]
    np.testing.assert_allclose(found, [[0.4, 0.6], [2, 9], [1.5, 3]], rtol=rtol)


def test_it_equals_em_on_every_sample():
    x = draw(5000)
    weights, shapes, scales = np.array([[0.5, 0.5], [2, 9], [1.5, 3]])
    for _ in range(400):
        share = special.softmax(
            np.log(weights) + stats.gamma.logpdf(x[:, None], shapes, scale=scales), axis=1
        )
        weights, means = share.mean(axis=0), x @ share / share.sum(axis=0)
        shapes = shape_of_gap(np.log(means) - np.log(x) @ share / share.sum(axis=0))
        scales = means / shapes
    model = sst.GammaMixture(2).fit(x)
    np.testing.assert_allclose(
        [model.weights_, model.shapes_, model.scales_], [weights, shapes, scales], rtol=2e-3
    )
    np.testing.assert_allclose(model.predict_proba(x), share, atol=2e-3)
    np.testing.assert_allclose(model.mixture_.probability_maps(x).T, share, atol=2e-3)
    assert model.converged_ and model.lower_bound_ == pytest.approx(model.score(x), abs=1e-4)


def test_densities_are_scipys_and_so_comparable():
    x = draw(2000)
    gamma, nakagami, rayleigh = (family(1).fit(x) for family in FAMILIES)
    assert gamma.score(x) == pytest.approx(
        stats.gamma.logpdf(x, gamma.shapes_, scale=gamma.scales_).mean()
    )
    assert nakagami.score(x) == pytest.approx(
        stats.nakagami.logpdf(x, nakagami.shapes_, scale=nakagami.scales_**0.5).mean()
    )
    assert rayleigh.score(x) == pytest.approx(
        stats.rayleigh.logpdf(x, scale=rayleigh.scales_).mean()
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_sampling_and_fitting_are_inverse(family):
    model = family(2).fit(draw())
    again = family(2).fit(model.sample(200_000, rng=0)[0])
    np.testing.assert_allclose(again.scales_, model.scales_, rtol=0.05)


def test_more_steps_never_lower_the_likelihood():
    with pytest.warns(ConvergenceWarning):
        bounds = [sst.GammaMixture(3, max_iter=n).fit(draw()).lower_bound_ for n in (3, 6, 12, 24)]
    assert bounds == sorted(bounds)


@pytest.mark.parametrize("scale", [1e-22, 1e15])
def test_scale_does_not_matter(scale):
    plain, scaled = (sst.NakagamiMixture(2).fit(draw() * s) for s in (1, scale))
    np.testing.assert_allclose(scaled.shapes_, plain.shapes_, rtol=1e-3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.r_[x, np.zeros(9000), np.full(500, np.nan)],
        lambda x: np.rint(x),
        lambda x: np.r_[np.rint(8 * x), np.zeros(40_000)] / 8,
        lambda x: np.minimum(x, 35),
        lambda x: np.minimum(np.rint(x), 35),
    ],
    ids=["padded", "rounded", "rounded and padded", "clipped", "rounded and clipped"],
)
def test_awkward_values_give_the_right_fit(spoil):
    x = spoil(draw())
    model = sst.GammaMixture(2).fit(x)
    assert_recovered(model, rtol=0.12)
    assert np.isfinite(model.predict_proba(x)[np.isfinite(x)]).all()


def test_weights_count_as_repeats():
    x, repeats = draw(3000), np.random.default_rng(1).integers(0, 4, 3000)
    weighted, repeated = (
        sst.GammaMixture(2).fit(x, sample_weight=repeats),
        sst.GammaMixture(2).fit(np.repeat(x, repeats)),
    )
    np.testing.assert_allclose(weighted.shapes_, repeated.shapes_, rtol=2e-3)


def test_bic_chooses_the_number():
    assert_recovered(sst.GammaMixture("bic").fit(draw()))


def test_it_works_inside_scikit_learn():
    x = draw(3000)[:, None]
    pipeline = make_pipeline(FunctionTransformer(np.abs), clone(sst.GammaMixture(2))).fit(-x)
    assert pipeline.predict([[-1.0], [-40.0]]).tolist() == [0, 1]
    assert GridSearchCV(sst.GammaMixture(), {"n_components": [1, 2]}).fit(x).best_params_ == {
        "n_components": 2
    }


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (draw(12), "at least 30"),
        (np.full(500, 3.0), "different values"),
        (np.zeros(500), "no usable"),
        (np.r_[np.rint(draw(3000)), np.zeros(2000)], "like the padding"),
        (-draw(500), "negative"),
        (np.ones((40, 40)), "ravel"),
        (np.r_[draw(3000), np.full(2000, 17.3)], "collapsed"),
    ],
)
def test_hopeless_samples_are_explained(x, message):
    with pytest.raises(sst.InputError, match=message):
        sst.GammaMixture(3).fit(x)


@given(
    st.integers(1, 400),
    st.floats(0.05, 50),
    st.integers(1, 5),
    st.sampled_from(FAMILIES),
    st.booleans(),
)
def test_parameters_are_never_nan(count, shape, components, family, rounded):
    x = np.random.default_rng(count).gamma(shape, 3, count)
    x = np.rint(x) if rounded else x
    try:
        model = family(components).fit(x)
    except sst.InputError as error:
        # Only data that cannot carry so many components may be refused.
        assert len(np.unique(x[x > 0])) < 20 * components or shape < 0.2, error
        return
    assert np.isfinite([model.weights_, model.shapes_, model.scales_]).all()
    assert model.weights_.sum() == pytest.approx(1)


def test_a_spare_component_does_not_collapse_onto_two_close_samples():
    model = sst.GammaMixture(2).fit(np.random.default_rng(258).gamma(3, 3, 258))
    assert model.shapes_.max() < 50


def test_the_authors_own_maps(data):
    x = io.loadmat(data / "ivus/rfEnv.mat")["rfEnv"].ravel()
    theirs = io.loadmat(data / "ivus/rfEnvmaps.mat")["p_maps"].reshape(-1, 4)[:, ::-1]
    assert np.mean(sst.GammaMixture(4).fit_predict(x) == theirs.argmax(axis=1)) > 0.99
    scores = [family(3).fit(x).score(x) for family in FAMILIES]
    assert scores == pytest.approx([-5.661, -5.691, -5.728], abs=2e-3)


@pytest.mark.parametrize(("step", "limit"), [(1, 80), (8, 1000)])
def test_a_histogram_fits_as_its_samples_do(step, limit):
    rng = np.random.default_rng(0)
    x = np.r_[rng.gamma(4, 3, 30_000), rng.gamma(9, 8, 20_000)].clip(max=limit)
    levels, counts = np.unique(step * np.rint(x / step), return_counts=True)
    weighted = sst.GammaMixture(2).fit(levels, sample_weight=counts)
    assert weighted.shapes_ == pytest.approx([4, 9], rel=0.08)


def test_only_a_mixture_fits_coarsely_rounded_values():
    x = np.random.default_rng(0).rayleigh(2, 50_000).round()
    assert sst.NakagamiMixture(1).fit(x).shapes_ == pytest.approx([1], abs=0.02)
    with pytest.raises(sst.InputError, match="rounded"):
        sst.fit_distribution(x, "nakagami")


def test_overlapping_components_converge_to_one_optimum():
    """The likelihood has a flat ridge here, on which the stopping point once depended on noise."""
    x = sst.ivus.reconstruct(sst.simulate.artery(rng=1)[0]).values.ravel().astype(float)
    x = x[x > 0]
    nudged = x * (1 + 1e-6 * np.random.default_rng(0).normal(size=len(x)))
    first, second = (sst.GammaMixture(4).fit(each) for each in (x, nudged))
    np.testing.assert_allclose(second.scales_, first.scales_, rtol=0.005)
