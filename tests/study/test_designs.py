"""From a manifest's columns to the right statistics."""

import numpy as np
import pandas as pd
import pytest
import scenes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import specklestat as sst
from specklestat.io.manifest import read_manifest
from specklestat.study.design import Design
from specklestat.study.findings import Findings
from specklestat.study.overview import NO_SUBJECTS, list_warnings
from specklestat.study.settings import StudySettings
from specklestat.toolkit.study_step import Measure

SUBJECT = np.arange(24) // 2
TWICE = np.arange(24) % 2
M = np.random.default_rng(0).normal(0.8, 0.1, 12)[SUBJECT]
M += np.random.default_rng(1).normal(0, 0.01, 24)


def findings(m, options=None, **columns):
    entries = read_manifest(pd.DataFrame({"file": np.arange(len(m))} | columns))
    design = Design.of(entries, StudySettings(**options or {}))
    number = np.arange(len(m))
    scans = pd.DataFrame({"region": 1, "m": m, "key": number, "scan": number}).join(design.labels)
    return Findings(scans, design, [Measure.named("m")])


def either(first, second):
    return np.where(TWICE, second, first)


@pytest.mark.parametrize(
    "column",
    [
        {"group": either("before", "after")},
        {"Time point": either("week 2", "week 10")},
        {"when": either("Pre", "post")},
        {"visit": either("T0", "T1")},
    ],
)
def test_before_and_after_is_paired_and_no_repeat(column):
    m = M + 0.03 * TWICE
    tables = findings(m, Patient=SUBJECT, **column).tables
    [row] = tables["groups"].itertuples()
    assert (row.measure, row.design, row.subjects) == ("m", "paired", 12)
    assert row.p == pytest.approx(stats.ttest_rel(m[1::2], m[::2]).pvalue)
    assert row.difference == pytest.approx(0.03, abs=0.01) and np.isnan(row.auc)
    assert "repeatability" not in tables and len(tables["subjects"]) == 24


@pytest.mark.parametrize(
    "heading", ["Patient No", "patient no.", "Subject #", "SubjectNumber", "Pt ID", "Case N\u00ba"]
)
def test_headings_of_subjects(heading):
    found = findings(M, group=SUBJECT % 2, **{heading: SUBJECT})
    assert found.tables["groups"].subjects.item() == 12 and NO_SUBJECTS not in list_warnings(found)


def test_the_lack_of_a_subject_column_is_announced():
    assert NO_SUBJECTS in list_warnings(findings(M, group=SUBJECT % 2, who=SUBJECT))


def test_an_unclear_order_of_visits_is_asked_about():
    columns = {"subject": SUBJECT, "visit": either("on diet", "off diet")}
    with pytest.raises(sst.InputError, match="which came first"):
        findings(M, **columns)
    table = findings(M, {"visit_order": "On diet, off diet"}, **columns).tables["groups"]
    assert table.comparison.item() == "off diet against on diet"


DESIGNS = {
    "grades without subjects": {"grade": np.repeat(["0", "I", "II"], 8), "pdff": SUBJECT},
    "two arms": {
        "subject": SUBJECT,
        "arm": np.where(SUBJECT < 6, "placebo", either("Drug", "drug")),
        "visit": either("2 weeks", "12 weeks"),
    },
    "operators who scan twice": {"subject": SUBJECT // 2, "operator": either("A", "B")},
}


@pytest.mark.parametrize("columns", DESIGNS.values(), ids=DESIGNS)
@settings(max_examples=3)
@given(order=st.permutations(range(24)))
def test_no_table_depends_on_the_order_of_rows(columns, order):
    manifest = pd.DataFrame({"file": np.arange(24)} | columns)
    values = pd.DataFrame({"region": 1, "m": M, "n": M[::-1].round(1), "key": manifest.file})

    def tables(rows):
        design = Design.of(read_manifest(manifest.iloc[rows]), StudySettings())
        scans = values.iloc[rows].reset_index(drop=True).assign(file=lambda table: table.key)
        return Findings(scans.join(design.labels), design, list(map(Measure.named, "mn"))).tables

    expected, found = tables(np.arange(24)), tables(order[::-1])
    assert found.keys() == expected.keys()
    for name in expected:
        pd.testing.assert_frame_equal(found[name], expected[name], check_exact=True)


def test_the_methods_text_says_only_what_was_done(tmp_path):
    for n in range(8):
        np.save(tmp_path / f"{n}.npy", scenes.speckle(0.8, shape=(128, 48), seed=n))
    columns = {"subject": SUBJECT, "arm": SUBJECT % 2, "visit": either("pre", "post")}
    manifest = pd.DataFrame(columns)[:8].assign(file=sorted(tmp_path.glob("*.npy")))
    sst.batch(manifest, tmp_path / "out", kind="envelope", workers=1)
    methods = (tmp_path / "out/methods.txt").read_text(encoding="utf-8")
    assert "change from baseline" in methods and "cross-validat" not in methods


def test_dropouts_leave_a_study_paired_and_a_stray_name_leaves_it_independent():
    kept = (TWICE == 0) | (SUBJECT < 4)
    found = findings(M[kept], subject=SUBJECT[kept], group=either("pre", "post")[kept])
    assert found.tables["groups"].loc[0, ["design", "subjects"]].tolist() == ["paired", 4]
    found = findings(M, subject=[0, *range(23)], group=either("a", "b"))
    assert found.tables["groups"].loc[0, ["design", "subjects"]].tolist() == ["independent", 22]


def test_groups_that_number_their_own_subjects():
    found = findings(M, {"design": "independent"}, subject=SUBJECT, group=either("ill", "sham"))
    row = found.tables["groups"].iloc[0]
    assert (row.comparison, row.design, row.subjects) == ("ill against sham", "independent", 24)


@pytest.mark.parametrize("kept", [24, 17])
def test_numbers_that_recur_in_two_groups_are_asked_about(kept):
    order = np.argsort(TWICE, kind="stable")[:kept]
    columns = {"mouse": SUBJECT[order] + 1, "group": either("ill", "sham")[order]}
    with pytest.raises(sst.InputError, match="numbers its own subjects"):
        findings(M[order], **columns)
    paired = findings(M[order], {"design": "paired"}, **columns).tables["groups"].iloc[0]
    assert (paired.design, paired.subjects) == ("paired", kept - 12)


def test_a_subject_counts_once_however_often_it_was_scanned():
    tables = findings(M, subject=SUBJECT, group=np.where(SUBJECT < 5, "a", "b")).tables
    means = M.reshape(12, 2).mean(axis=1)
    expected = stats.ttest_ind(means[:5], means[5:], equal_var=False).pvalue
    assert tables["groups"].p.item() == pytest.approx(expected)
    spread = np.sqrt(np.mean((M[::2] - M[1::2]) ** 2) / 2)
    assert tables["repeatability"].within_sd.item() == pytest.approx(spread)


def test_two_arms_are_compared_by_their_change():
    arm = np.where(SUBJECT < 6, "placebo", "drug")
    m = M + 0.05 * TWICE * (arm == "drug")
    table = findings(m, subject=SUBJECT, group=arm, visit=either("before", "after")).tables[
        "groups"
    ]
    table = table.set_index("within")
    assert table.design.tolist() == ["independent"] * 2 + ["paired"] * 2 + ["independent"]
    change = table.loc["change from before to after"]
    assert change.difference == pytest.approx(0.05, abs=0.015) and change.p_adjusted < 0.01
    assert table.p["placebo"] > 0.05


def test_operators_are_compared_and_are_no_repeats():
    tables = findings(M + 0.05 * TWICE, subject=SUBJECT, operator=either("Al", "Bo")).tables
    row = tables["agreement"].iloc[0]
    assert row.operators == "Bo against Al" and row.bias_low < 0.05 < row.bias_high
    assert "repeatability" not in tables


@pytest.mark.parametrize(
    ("column", "repeats"),
    [
        ({"dose": either(0, 10)}, False),
        ({"scan date": [f"2020-01-{day}" for day in range(1, 25)]}, False),
        ({"pdff": np.arange(24)}, False),
        ({"repeat": either(1, 2)}, True),
        ({"id": np.arange(24), "sex": SUBJECT % 2, "note": ["moved", *[""] * 23]}, True),
    ],
)
def test_only_true_repeats_count(column, repeats):
    assert ("repeatability" in findings(M, subject=SUBJECT, **column).tables) == repeats


def test_a_reference_as_a_spreadsheet_writes_it():
    fat = np.round(10 + 1.234 * np.arange(12), 3)
    cells = np.array([f"{each:.3f} %".replace(".", ",") for each in fat])[SUBJECT]
    cells[-2:] = "n/a"
    row = findings(M, subject=SUBJECT, **{"MRI-PDFF (%)": cells}).tables["correlation"].iloc[0]
    assert row.subjects == 11
    assert row.slope == pytest.approx(np.polyfit(fat[:11], M.reshape(12, 2).mean(1)[:11], 1)[0])
    with pytest.raises(sst.InputError, match="'<5'"):
        findings(M, pdff=["<5", *range(23)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "column", [{"group": np.where(SUBJECT % 2, "a", "b")}, {"visit": either("pre", "post")}]
)
def test_without_an_effect_one_study_in_twenty_finds_one(column):
    rng, base = np.random.default_rng(0), findings(M, subject=SUBJECT, **column)
    studies = {
        f"m{n}": rng.normal(1, 0.1, 12)[SUBJECT] + rng.normal(0, 0.03, 24) for n in range(500)
    }
    scans = base.scans.join(pd.DataFrame(studies))
    table = Findings(scans, base.design, list(map(Measure.named, studies))).tests["groups"]
    assert (table.p < 0.05).mean() == pytest.approx(0.05, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "effect", "written", "plots"),
    [
        (
            {"grade": [f"S{n}" for n in SUBJECT // 4], "pdff": 3 + 2 * SUBJECT},
            0.025 * SUBJECT,
            "groups overall correlation combination repeatability",
            "groups roc correlation repeatability",
        ),
        ({"group": either("before", "after")}, 0.15 * TWICE, "groups", "groups"),
        ({"operator": either("A", "B")}, 0.025 * SUBJECT, "agreement", "bland-altman"),
    ],
)
def test_a_study_takes_one_command(columns, effect, written, plots, run, tmp_path):
    for n, m in enumerate(0.6 + effect):
        np.save(tmp_path / f"{n}.npy", scenes.speckle(m, shape=(256, 96), seed=n))
    files = {"file": [f"{n}.npy" for n in range(24)], "subject": SUBJECT, "roi": "z=2..24mm"}
    pd.DataFrame(files | columns).to_csv(tmp_path / "study.csv", index=False)
    options = "--sample-spacing 0.1 --pitch 0.2 --kind envelope --workers 1 --percentiles 90"
    out = tmp_path / "out"
    run("batch", tmp_path / "study.csv", "-o", out, "--model", "entropy", *options.split())
    tables = {path.stem: pd.read_csv(path) for path in out.glob("*.csv")}
    assert set(tables) == {"results", "subjects", *written.split()}
    table = tables[written.split()[0]]
    assert set(table.measure) == {"m", "entropy", "m_map_p90", "entropy_p90"}
    assert set(table.subjects) == {12}
    m = table[table.measure == "m"]
    assert (m.icc > 0.8).all() if "icc" in m else (m.p_adjusted < 0.05).all()
    for name in plots.split():
        assert (out / f"figures/{name}.png").exists()
        assert set(pd.read_csv(out / f"figures/{name}.csv").measure) == set(table.measure)
    assert "each subject counted once" in (out / "methods.txt").read_text(encoding="utf-8")
