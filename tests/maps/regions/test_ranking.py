import numpy as np
import pytest
import scenes

import specklestat as sst

LAWS = {
    "rayleigh": {"omega": 3},
    "rice": {"kappa": 2, "omega": 3},
    "k": {"alpha": 3, "omega": 3},
    "homodyned-k": {"alpha": 2, "kappa": 1, "omega": 3},
    "nakagami": {"m": 0.4, "omega": 3},
    "gamma": {"shape": 4, "scale": 3},
}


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


def test_a_fit_takes_gain_out_as_the_map_does():
    faded = scenes.speckle(1, -25 * scenes.grid()[0])
    ranking, region = sst.rank_models(faded), sst.region_statistics(faded).iloc[0]
    assert ranking.table.model[0] == "rayleigh"
    assert ranking.laws["nakagami"].parameters == pytest.approx(
        {"m": region.m, "omega": region.omega}, rel=0.03
    )


def test_lone_reflectors_are_left_out_as_they_are_for_m():
    speckle = sst.simulate.nakagami_speckle(np.ones((600, 160)), 1, (6, 2), rng=0)
    speckle[100:550:100, 40:130:40] = 25
    speckle[101:551:100, 40:130:40] = 25
    ranking = sst.rank_models(speckle)
    assert ranking.amplitudes.max() < 5 * np.sqrt(np.mean(ranking.amplitudes**2))
    assert ranking.laws["homodyned-k"].parameters["alpha"] > 10
    assert ranking.speckle_class == "fully developed"


def test_an_alpha_at_its_bound_is_printed_as_a_bound():
    steady = sst.distribution("nakagami", m=1.1).sample((256, 128), rng=0)
    table = sst.rank_models(steady).table.set_index("model")
    assert table.loc["k", "parameters"].startswith("alpha 80+,")
