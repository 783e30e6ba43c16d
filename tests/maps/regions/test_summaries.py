import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst

BOX = "x=-5..5mm,z=10..20mm"


@pytest.fixture(scope="module")
def scan():
    values = scenes.speckle(0.8, shape=(400, 128), seed=0)
    return sst.as_scan(values, kind="envelope", sample_spacing=0.1, pitch=0.2)


def test_several_models_give_what_each_gives_alone(scan):
    models, window = ["nakagami", "homodyned-k", "gamma"], (65, 33)
    apart = [sst.speckle_map(scan, model, window=window) for model in models]
    together, merged = sst.speckle_map(scan, models, window=window), sst.merge(*apart)
    for result in (together, merged):
        assert result.omega.equals(apart[0].omega) and result["shape"].equals(apart[2]["shape"])
        assert "gamma" in result.attrs["settings"]
    assert together.homodyned_k_omega.variable.equals(apart[1].omega.variable)
    mixed = sst.merge(sst.nakagami(scan), apart[0])
    assert mixed.nakagami_m.variable.equals(apart[0].m.variable)
    with pytest.raises(sst.InputError, match="different grids"):
        sst.merge(apart[0], sst.nakagami(scan[:200]))


def test_a_repeated_model_adds(scan, run, tmp_path):
    np.save(tmp_path / "scan.npy", scan)
    scale = "--sample-spacing", 0.1, "--pitch", 0.2, "--kind", "envelope"
    models = "--model", "entropy", "--model", "nakagami", "--model", "homodyned-k"
    levels = "--percentiles", "5", "--percentiles", "97.5"
    run(
        "map", tmp_path / "scan.npy", *scale, "-o", tmp_path / "out", *models, *levels, "--roi", BOX
    )
    maps, row = (
        sst.load(tmp_path / "out/maps.nc"),
        pd.read_csv(tmp_path / "out/regions.csv").iloc[0],
    )
    inside = sst.read_mask(BOX, scan) > 0
    for name, column in (("m", "m_map"), ("alpha", "alpha"), ("entropy", "entropy")):
        expected = np.nanpercentile(maps[name].values[inside], [5, 97.5])
        assert [row[f"{column}_p5"], row[f"{column}_p97.5"]] == pytest.approx(expected, rel=1e-4)
    assert row.area_mm2 == pytest.approx(100, rel=0.02)


def test_a_region_may_be_labels_a_path_or_a_box(scan, tmp_path):
    labels = np.zeros(scan.shape, np.uint8)
    labels[101:200, 39:89] = 1
    np.save(tmp_path / "roi.npy", labels)
    box = {"x_mm": (-5, 5), "z_mm": (10.05, 19.95)}
    tables = [sst.region_statistics(scan, roi) for roi in (labels, tmp_path / "roi.npy", box)]
    assert tables[0].equals(tables[1]) and tables[0].equals(tables[2])
    maps = sst.nakagami(scan)
    for roi in (tmp_path / "roi.npy", box):
        row = sst.map_statistics(maps, roi, percentiles=[90]).iloc[0]
        values = maps.m.values[labels > 0]
        assert [row.m_mean, row.m_p90] == pytest.approx([values.mean(), np.percentile(values, 90)])


def test_a_box_is_a_box_under_a_convex_probe():
    scan, _ = sst.simulate.liver(rng=0)
    table = sst.region_statistics(scan, "x=-15..15mm z=40..70mm")
    assert table.area_mm2.item() == pytest.approx(900, rel=0.02)


def test_any_map_is_summarised_in_each_frame():
    values = np.arange(2 * 20 * 20.0).reshape(2, 20, 20)
    values[0, 0, 0] = np.nan
    table = sst.map_statistics(values, np.repeat([[1], [2]], 10, axis=0) * np.ones(20, int))
    assert table.map_median.tolist() == [100, 299.5, 499.5, 699.5]
    assert table[["frame", "region", "map_samples"]].iloc[0].tolist() == [0, 1, 199]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"roi": "z=500..600mm"}, "spans x=-12.7..12.7mm"),
        ({"roi": "z=1..2cm"}, "is written as"),
        ({"roi": {"x": (0, 1)}}, "x_mm"),
        ({"percentiles": [101]}, "0 to 100"),
        ({"model": ["entropy", "rice"]}, "rice"),
    ],
)
def test_mistakes_are_named(scan, options, message):
    with pytest.raises(sst.InputError, match=message):
        sst.region_statistics(scan, **options)


def test_a_box_needs_a_scale(scan):
    with pytest.raises(sst.InputError, match="scale"):
        sst.region_statistics(scan.values, BOX)
