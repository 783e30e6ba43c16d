"""Matching visits and measuring their change, on arteries whose contours are known exactly."""

import numpy as np
import pandas as pd
import pytest

import specklestat as sst
from specklestat.ivus.follow_up import Visit, compare_visits, parse_landmarks
from specklestat.ivus.sampling import FrameSampling
from tests.ivus.reviews import ALONG, arc, make_artery, tabulate


def compare(*reviews, landmarks=(), **sampling):
    visits = [Visit(None, review, tabulate(review)) for review in reviews]
    return compare_visits(visits, landmarks, FrameSampling(**sampling))


@pytest.mark.parametrize(("start", "stretch", "twist"), [(4, 1, 0), (-3, 1.15, 2), (2, 0.85, -3)])
def test_stretch_and_twist_are_recovered(start, stretch, twist):
    later = make_artery(0, start + stretch * ALONG, 170 + twist * ALONG)
    found = compare(make_artery(0), later)
    assert found.offset_mm == pytest.approx(start, abs=0.4)
    assert found.stretch == pytest.approx(1 / stretch, abs=0.03)
    expected = 170 + twist * found.follow_up_position_mm
    assert np.abs((found.local_rotation_deg - expected + 180) % 360 - 180).max() < 10
    assert found.pav_change == pytest.approx(0, abs=0.2)


def test_walls_that_are_hidden_at_different_places_make_no_change():
    reviews = make_artery(1), make_artery(1, ALONG + 2)
    for review, frames in zip(reviews, (slice(5, 20), slice(30, 45)), strict=True):
        review.inferred[frames, 1] = review.shadow[frames] = arc(0, 120)
    found = compare(*reviews)
    assert [found.pav_change, found.tav_change_mm3] == pytest.approx([0, 0], abs=0.01)
    assert (found.shared_length_mm, found.length_mm) == (28, 13)


def test_growth_is_measured_within_both_segments():
    before, after = make_artery(2), make_artery(2, ALONG + 5, growth=0.05)
    before.segment, after.segment = (0, 39), (10, 59)
    found = compare(before, after)
    assert found.baseline_frame.values.tolist() == list(range(20, 40))
    lumen = before.radii[20:40, 0]
    gain = 0.5 * np.pi * np.mean(lumen**2 - (lumen - 0.05) ** 2, axis=1).sum()
    assert [found.tav_change_mm3, found.worst_10mm_tav_change_mm3] == pytest.approx(
        [gain] * 2, rel=1e-3
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_different_arteries_are_refused(seed):
    with pytest.raises(sst.InputError, match="same artery"):
        compare(make_artery(0), make_artery(seed))


def test_landmarks_decide_the_match():
    found = compare(make_artery(0), make_artery(1), landmarks=parse_landmarks("10=6@30, 50=50"))
    pairs = found.set_index(pair="baseline_frame").sel(pair=[10, 50])
    assert pairs.follow_up_frame.values.tolist() == [6, 50]
    assert pairs.local_rotation_deg[0] == pytest.approx(30)
    with pytest.raises(sst.InputError, match="contradict"):
        compare(make_artery(0), make_artery(0), landmarks=[(10, 50), (50, 10)])


@pytest.mark.slow
def test_a_trial_from_images_to_its_tables(run, tmp_path):
    """Subject B's second visit shows another artery."""
    visits = [
        ("A", "week 52", 0, 3),
        ("A", "baseline", 0, 0),
        ("B", "baseline", 1, 0),
        ("B", "week 52", 2, 0),
    ]
    rows, pav = [], []
    for number, (subject, visit, seed, start) in enumerate(visits):
        options = {"visit": number, "start": start, "rotation": 40 * start, "growth": start / 60}
        scan, truth = sst.simulate.pullback(22, size=200, rng=seed, **options)
        sst.save(scan, tmp_path / f"{number}.nc")
        rows.append({"file": f"{number}.nc", "subject": subject, "visit": visit})
        shared = truth.isel(frame=slice(0, 16) if start else slice(6, None)).sum()
        pav.append(float(100 * (1 - shared.lumen_area / shared.vessel_area)))
    pd.DataFrame(rows).to_csv(tmp_path / "trial.csv", index=False)
    results = sst.batch(tmp_path / "trial.csv", tmp_path / "trial", analyses="ivus", workers=1)
    assert results.status.tolist() == ["ok", "ok", "ok", "no estimate"]
    assert "same artery" in results.reason.iloc[3] and results.get("m", pd.Series()).isna().all()
    tested = results.percent_atheroma_volume.to_numpy()
    assert tested[0] - tested[1] == pytest.approx(pav[0] - pav[1], abs=0.6)
    assert pd.read_csv(tmp_path / "trial/pullbacks.csv").length_mm.tolist() == [11] * 4
    reviews = [tmp_path / "trial" / folder / "ivus/contours.xml" for folder in results.folder]
    files = tmp_path / "1.nc", tmp_path / "0.nc", "--baseline-review", reviews[1]
    run("ivus", "compare", *files, "--follow-up-review", reviews[0], "-o", tmp_path / "change")
    [change] = pd.read_csv(tmp_path / "change/change.csv").itertuples()
    assert change.pav_change == pytest.approx(tested[0] - tested[1], abs=0.05)
    assert change.rotation_deg == pytest.approx(120, abs=8)
    assert (tmp_path / "change/report.html").read_text().count('"image": "') == change.pairs_used


def test_a_catheter_that_sticks_and_then_catches_up():
    travel = np.interp(ALONG, [0, 10, 15, 20, 30], [0, 10, 13.5, 20, 30])
    found = compare(make_artery(4), make_artery(4, 2 + travel))
    matched = 2 + np.interp(found.follow_up_position_mm, ALONG, travel)
    assert np.abs(matched - found.baseline_position_mm).max() < 0.9  # A rigid match errs by 1.5.
