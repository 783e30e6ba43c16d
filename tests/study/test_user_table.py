"""Covariates, several lesions and classifiers, through the statistics of a user's own table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes
from scipy import special
from sklearn.metrics import roc_auc_score

import specklestat as sst

BIRADS = np.array(["2", "3", "4a", "4b", "4c", "5"])


def simulate(seed, count=60):
    """Malignant lesions are less solid. Their echo is lower only because the patients are older."""
    rng, malignant = np.random.default_rng(seed), np.arange(count) % 3 == 0
    age = rng.normal(50 + 15 * malignant, 8).round()
    return pd.DataFrame(
        {
            "Patient No": np.arange(count) + 1,
            "group": np.where(malignant, "malignant", "benign"),
            "age": age,
            "sex": rng.choice(["F", "M"], count),
            "BI-RADS": BIRADS[rng.normal(1.5 + 2 * malignant).round().clip(0, 5).astype(int)],
            "solidity": rng.normal(0.9 - 0.08 * malignant, 0.04).round(4),
            "Mean echo": rng.normal(-0.2 * age, 1).round(4),
        }
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return sst.table_statistics(simulate(0), folder, covariates="age,sex"), folder


def test_a_covariate_explains_a_difference_away(trained):
    result, folder = trained
    crude, adjusted = (result[name].set_index("measure") for name in ("groups", "adjusted"))
    assert (crude.p_adjusted < 0.001).all() and adjusted.p["solidity"] < 0.001
    assert adjusted.estimate_low["Mean echo"] < 0 < adjusted.estimate_high["Mean echo"]
    methods = (folder / "methods.txt").read_text(encoding="utf-8")
    assert all(words in methods for words in ("adjustment for age, sex", "DeLong", "Platt"))
    assert "lesion" not in methods


def test_the_classifier_is_compared_with_the_reader(trained):
    result, table = trained[0], simulate(0)
    rows, predictions = result["classifier"].set_index("model"), result["predictions"]
    assert rows.auc["classifier"] == pytest.approx(
        roc_auc_score(predictions.group == "malignant", predictions.probability)
    )
    reader = roc_auc_score(table.group == "malignant", BIRADS.searchsorted(table["BI-RADS"]))
    assert rows.auc["BI-RADS"] == pytest.approx(reader)
    assert rows.difference["BI-RADS"] == pytest.approx(rows.auc["classifier"] - reader)
    assert rows.auc["classifier"] > rows.auc["covariates alone"] > 0.7
    coefficients = result["coefficients"].set_index("predictor").coefficient
    assert coefficients["solidity"] < 0 < coefficients["age"]


def test_a_saved_classifier_is_its_published_formula(trained):
    result, folder = trained
    new = simulate(1).assign(group=lambda table: table.group.str.title())
    held_out = sst.table_statistics(new, apply=folder / "classifier.json")
    terms = result["coefficients"].set_index("predictor")
    values = new.assign(**{"sex: M": new.sex == "M"})[terms.index[:-1]].astype(float)
    z = (values - terms["mean"].dropna()) / terms["sd"].dropna()
    log_odds = (z * terms.coefficient.iloc[:-1]).sum(axis=1) + terms.coefficient["(intercept)"]
    assert held_out["predictions"].probability.tolist() == pytest.approx(special.expit(log_odds))
    row = held_out["classifier"].iloc[0]
    assert row.validation == "held out" and row.auc > 0.85 and "combination" not in held_out.tables


def test_new_cases_need_no_diagnosis_and_doubtful_ones_are_flagged(trained):
    new = simulate(1)[:3].drop(columns="group").assign(solidity=[0.9, 90, np.nan])
    result = sst.table_statistics(new, apply=trained[1] / "classifier.json")
    predictions = result["predictions"]
    assert predictions.extreme_predictors.tolist() == [0, 1, 0] and len(result.warnings) == 2
    assert predictions.missing_predictors.tolist() == [0, 0, 1]
    lacking = sst.table_statistics(
        new.drop(columns="solidity"), apply=trained[1] / "classifier.json"
    )
    assert "predictions" not in lacking.tables and "does not give: solidity" in lacking.warnings[0]


def test_the_first_format_of_the_classifier_file_stays_readable():
    stored = Path(__file__).parents[1] / "releases/0.3.0/classifier.json"
    table = pd.DataFrame({"subject": ["a"], "solidity": 0.85, "age": 60, "sex": "m"})
    probability = sst.table_statistics(table, apply=stored)["predictions"].probability.item()
    assert probability == pytest.approx(special.expit(-1 + 2 * 1 + 1 * 1 + 0.5 * 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stored: stored.update(format_version=99), "newer specklestat"),
        (lambda stored: stored.pop("format"), "not a specklestat"),
        (lambda stored: stored["classifiers"][0]["measures"].pop(), "corrupt"),
    ],
)
def test_a_bad_classifier_file_is_refused(trained, tmp_path, damage, message):
    stored = json.loads((trained[1] / "classifier.json").read_bytes())
    damage(stored)
    (tmp_path / "bad.json").write_text(json.dumps(stored))
    with pytest.raises(sst.InputError, match=message):
        sst.table_statistics(simulate(1), apply=tmp_path / "bad.json")


def test_several_lesions_of_one_subject_do_not_count_as_more_subjects():
    table = simulate(0, 24).drop(columns="BI-RADS")
    lesions = pd.concat([table.assign(lesion=number) for number in (1, 2, 3)])
    once, thrice = (sst.table_statistics(t, measures="solidity") for t in (table, lesions))
    single, several = once["groups"].iloc[0], thrice["groups"].iloc[0]
    assert (several.test, several.subjects, several.positives) == ("GEE", 24, 24)
    assert several.difference_low == pytest.approx(single.difference_low, abs=0.004)
    assert several.auc_low == single.auc_low and several.sensitivity_cv == single.sensitivity_cv
    assert np.isnan(several.p_rank) and "repeatability" not in thrice.tables


def test_a_subject_may_have_a_benign_and_a_malignant_lesion():
    table = simulate(0, 30).assign(
        **{"Patient No": np.arange(30) // 2, "lesion": np.arange(30) % 2}
    )
    result = sst.table_statistics(table, measures="solidity")
    row = result["groups"].iloc[0]
    assert (row.design, row.subjects, row.positives, row.negatives) == ("independent", 15, 10, 20)
    assert len(result["predictions"]) == 30 and result.warnings == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [(slice(0, 9), "at least 5 subjects in each class"), (slice(0, 60, 3), "nothing to compare")],
)
def test_a_study_without_a_classifier_says_why_and_goes_on(rows, message, tmp_path):
    result = sst.table_statistics(simulate(0)[rows], tmp_path, measures="solidity")
    [warning] = result.warnings
    assert message in warning and len(result["subjects"]) and "classifier" not in result.tables
    assert "classifier" not in (tmp_path / "methods.txt").read_text(encoding="utf-8")


def test_the_direction_and_the_positive_group_can_be_fixed():
    table = simulate(0, 9).drop(columns=["BI-RADS", "age"])
    free = sst.table_statistics(table)["groups"].auc
    fixed = sst.table_statistics(table, roc_direction={"solidity": "higher"})["groups"].auc
    assert fixed.tolist() == pytest.approx([1 - free[0], free[1]])
    swapped = sst.table_statistics(table, group_order="malignant,benign", roc_direction="higher")
    assert swapped["groups"].auc[0] == pytest.approx(free[0])
    with pytest.raises(sst.InputError, match="not among the tested"):
        sst.table_statistics(table, roc_direction="size=lower")


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("age", "fifty", "'fifty', which is not a number"),
        ("solidity", "<0.5", "'<0.5', which is not a number"),
        ("BI-RADS", "4", "no clear order"),
    ],
)
def test_a_doubtful_cell_is_named(column, cell, message):
    table = simulate(0).astype(object)
    table.loc[3, column] = cell
    with pytest.raises(sst.InputError, match=message):
        sst.table_statistics(table, covariates="age", reader_score="bi-rads")


def test_the_command_reads_a_table_as_a_spreadsheet_saves_it(run, tmp_path):
    table = simulate(0, 9).rename(columns={"group": "Histology"})
    text = table.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "own.csv").write_text("Breast study\n\n" + text, encoding="cp1252")
    printed = run(
        "statistics", tmp_path / "own.csv", "-o", tmp_path / "out", "--group", "histology"
    )
    expected = sst.table_statistics(simulate(0, 9))["groups"]
    assert pd.read_csv(tmp_path / "out/groups.csv").p.tolist() == pytest.approx(
        expected.p, rel=1e-5
    )
    assert "Measures: age, solidity, Mean echo." in printed


@pytest.mark.slow
def test_batch_trains_on_one_manifest_and_applies_to_another(tmp_path):
    table = simulate(0, 24)[["Patient No", "group", "age"]]
    table["Image"] = [tmp_path / f"{n}.npy" for n in range(24)]
    for n, (file, group) in enumerate(zip(table.Image, table.group, strict=True)):
        np.save(file, scenes.speckle(0.6 if group == "benign" else 1, shape=(128, 48), seed=n))
    options = {"kind": "envelope", "workers": 1, "columns": {"file": "image"}}
    sst.batch(table[:18], tmp_path / "a", covariates="age", **options)
    sst.batch(table[18:], tmp_path / "b", apply=tmp_path / "a/classifier.json", **options)
    predictions = pd.read_csv(tmp_path / "b/predictions.csv")
    assert len(predictions) == 6 and (predictions.predicted == predictions.group).all()


def test_a_placeholder_is_neither_a_subject_nor_a_group():
    table = pd.DataFrame({"subject": [*"abcdefgh", "-", "-"], "x": np.arange(10.0) ** 2})
    result = sst.table_statistics(table.assign(group=[*"aaabbb?", "Unknown", "a", "a"]))
    assert result["groups"][["negatives", "positives"]].to_numpy().tolist() == [[3, 3]]
    assert sum(text.endswith("where it counts: 2.") for text in result.warnings) == 2
    assert sst.table_statistics(table.assign(group=list("-+" * 5)))["groups"].subjects.item() == 8


def test_a_table_of_lesions_is_tested_and_classified_as_in_batch(tmp_path):
    table = simulate(0)[["Patient No", "group", "solidity"]].assign(lesion=1, placed_by="mask")
    columns = ["area_mm2", "x_mm", "samples", "dice", "truth_area_mm2", "pitch (mm)"]
    table[columns] = np.random.default_rng(0).uniform(size=(len(table), len(columns)))
    trained = sst.table_statistics(table.assign(region="lesion"), tmp_path)
    assert trained["groups"].measure.tolist() == ["solidity", "area_mm2"]
    applied = sst.table_statistics(table, apply=tmp_path / "classifier.json")
    assert applied["classifier"].validation.item() == "held out"
