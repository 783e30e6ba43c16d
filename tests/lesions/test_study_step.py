"""Lesions as the rows of a study."""

import numpy as np
import pandas as pd
import pytest
import scenes
from PIL import Image
from scipy import ndimage

import specklestat as sst
from specklestat.lesions.agreement import match_lesions
from specklestat.maps.methods import describe_corrections
from specklestat.scan.geometry import Geometry

ROWS, COLUMNS = np.indices((200, 240))


def blob(row=90, column=110, radius=35, lobes=0.0):
    points = (COLUMNS - column) + 1j * (ROWS - row)
    return abs(points) < radius * (1 + lobes * np.cos(5 * np.angle(points)))


def save(path, values):
    Image.fromarray(np.clip(values, 0, 255).astype(np.uint8)).save(path)


def save_case(name, mask, added=None, seed=0):
    speckle = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=mask.shape), 1.2)
    added = -70.0 * (mask > 0) if added is None else added
    save(f"{name}.png", 120 + ndimage.gaussian_filter(added + 0.0, 1) + 50 * speckle)
    save(f"{name}-mask.png", 255 * mask if mask.dtype == bool else mask)
    return {"file": f"{name}.png", "roi": f"{name}-mask.png", "pitch (mm)": 0.1}


def run_study(rows, output="out", **options):
    pd.DataFrame(rows).to_csv("study.csv", index=False)
    return sst.batch("study.csv", output, workers=1, **options)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_masks_on_bmode_reach_the_statistics(in_a_folder):
    rows = [
        save_case(n, blob(radius=30 + n, lobes=0.02 * n + 0.15 * (n % 2)), seed=n)
        | {"subject": f"s{n}", "group": "malignant" if n % 2 else "benign", "shape": "oval"}
        for n in range(6)
    ]
    results = run_study(rows)
    assert set(results.region) == {"lesion"} and set(results.status) == {"ok"}
    lesions, groups = pd.read_csv("out/lesions.csv"), pd.read_csv("out/groups.csv")
    assert lesions.diameter_mm[0] == pytest.approx(6, abs=0.15)  # One pixel size serves both axes.
    features = set(lesions.select_dtypes("number")) - {"pitch (mm)", "frame", "lesion", "reason"}
    assert features - set(groups.measure) == {"sample", "line", "samples", "x_mm", "z_mm"}
    assert groups.set_index("measure").auc["solidity"] == 1
    report = (in_a_folder / "out/report.html").read_text()
    assert report.count("data:image/jpeg") == 6 and "Biomarker Standardisation" in report
    again = run_study(rows)
    assert again.attrs["recalled"] == 6
    pd.testing.assert_frame_equal(pd.read_csv("out/lesions.csv"), lesions)


def test_each_bad_row_has_its_reason_and_the_study_goes_on():
    good = save_case("good", blob())
    save("small.png", 255 * blob()[:150, :100])
    save("empty.png", np.zeros(ROWS.shape))
    cells = [{}, {"roi": "small.png"}, {"roi": "empty.png"}, {"roi": ""}, {"seed": "900,10"}]
    cells += [{"truth": "absent.png"}]
    results = run_study([good | each for each in cells], None)
    assert results.status.tolist() == ["ok", "error", "error", "no estimate", "error", "error"]
    words = ["150 x 100", "empty", "no mask, seed or box", "200 x 240; got 900,10", "absent.png"]
    for word, reason in zip(words, results.reason[1:], strict=True):
        assert word in reason and "Unexpected" not in reason


def test_the_parts_of_a_mask_are_lesions_and_a_missed_one_counts(in_a_folder):
    large, small, faint = blob(60, 70), blob(140, 180, 20), blob(150, 60, 15)
    save("truth.png", 255 * (blob(60, 74) | faint))
    case = save_case("a", large | small) | {"truth": "truth.png", "group": "benign"}
    results = run_study([case])
    assert results.lesion.tolist() == ["1", "2"] and results.area_mm2.is_monotonic_decreasing
    lesions = pd.read_csv("out/lesions.csv")
    assert lesions.dice[0] == pytest.approx(scenes.dice(large, blob(60, 74)))
    assert lesions.hausdorff_95_mm[0] == pytest.approx(0.4, abs=0.05)
    assert lesions.false_positive[:2].tolist() == [False, True]
    assert (lesions.dice[2], lesions.missed[2]) == (0, True) and pd.isna(lesions.lesion[2])
    assert lesions.truth_diameter_mm[2] == pytest.approx(3, abs=0.15)
    report = (in_a_folder / "out/report.html").read_text()
    assert "left out of the statistics" in report
    assert report.index("a.png: missed") < report.index("a.png: Dice 0.9")


def test_seeds_and_boxes_are_outlined_and_scored(in_a_folder):
    case = save_case("a", blob() | blob(160, 200, 15))
    case["truth"] = case.pop("roi")
    prompts = [{"seed": "90,110"}, {"box": "53,73,127,147"}, {"seed": "85,100;95,120"}]
    run_study([case | each for each in prompts])
    lesions = pd.read_csv("out/lesions.csv")
    assert lesions.placed_by.tolist() == ["seed", "box", "seed"] and lesions.dice.min() > 0.85
    assert (in_a_folder / "out/figures/lesion-size-agreement.csv").exists()
    assert "doi:10.5281/zenodo.7272660" in (in_a_folder / "out/methods.txt").read_text()


def test_a_liver_and_a_kidney_give_the_hepatorenal_index():
    liver, kidney = blob(100, 60, 40), blob(100, 180, 40)
    case = save_case("a", liver + 2 * kidney, 30 * blob(100, 60, 50) - 20 * blob(100, 180, 50))
    results = run_study([case], None, region_names="liver,kidney").set_index("region")
    assert results.hepatorenal_index["liver"] == pytest.approx(1.5, abs=0.03)
    assert "solidity" not in results and set(results.status) == {"ok"}


def test_a_mask_on_raw_echo_is_a_lesion_only_on_request():
    mask = scenes.rounded_square(half=0.25)
    np.save("echo.npy", scenes.speckle(np.where(mask, 0.6, 1)))
    np.save("mask.npy", mask)
    rows = [{"file": "echo.npy", "roi": "mask.npy", "kind": "envelope"}]
    tissue, lesion = run_study(rows, None), run_study(rows, None, analyses="lesions")
    assert tissue.region.item() == 1 and "core_m" not in tissue
    assert lesion.region.item() == "lesion" and lesion.usable_fraction.item() > 0.9
    assert (lesion.core_m.item(), lesion.around_m.item()) == pytest.approx((0.6, 1), abs=0.1)
    named = run_study(rows, None, analyses="lesions", region_names="liver")
    assert (named.region.item(), named.status.item()) == ("liver", "ok")


def test_the_lesions_of_noisy_echo_name_their_correction():
    scan, truth = sst.simulate.liver(anatomy=False, rng=0)
    noise = np.random.default_rng(0).normal(0, float(scan.std()) / 4, scan.shape)
    table = sst.lesion_table(scan.copy(data=scan.values + noise), truth["labels"])
    assert table.corrections.item() == "noise"
    assert "electronic noise" in describe_corrections(table)[0]


def test_one_outline_over_two_reference_lesions_is_paired_with_the_closer():
    outline, truth = blob(radius=60), blob(90, 85, 30) + 2 * blob(90, 145, 15)
    paired, unpaired = match_lesions(outline, truth, Geometry(ROWS.shape))
    assert (paired["truth_lesion"], paired["missed"], paired["false_positive"]) == (1, False, True)
    assert (unpaired["truth_lesion"], unpaired["missed"], unpaired["dice"]) == (2, False, 0)


def test_a_random_seed_and_a_diagnosis_place_no_lesion():
    np.save("echo.npy", scenes.speckle())
    row = {"file": "echo.npy", "kind": "envelope", "seed": "3", "truth": "benign"}
    assert run_study([row], None).region.item() == "all"
    unplaced = run_study([row], None, analyses="lesions")
    assert unplaced.status.item() == "no estimate" and "no mask" in unplaced.reason.item()


def test_an_organ_study_counts_a_scan_without_a_lesion(in_a_folder):
    save("truth.png", 255 * blob())
    case = save_case("a", blob(radius=0))
    results = run_study([{"file": case["file"], "truth": "truth.png"}], organ="liver")
    assert results.reason.item() == "No lesion was found."
    assert "Reference lesions that were missed: 1 of 1" in results.attrs["warnings"][0]
    assert pd.read_csv("out/lesions.csv").missed.tolist() == [True]
    assert pd.read_csv("out/candidates.csv").empty
    assert "found in 1 of the 1 scans" in (in_a_folder / "out/methods.txt").read_text()
    assert "left out of the statistics" in (in_a_folder / "out/report.html").read_text()


def save_outlines(path, squares):
    """Write named squares, given by the row and the column of their middles, 41 pixels wide."""
    corners = [(-20.5, -20.5), (-20.5, 20.5), (20.5, 20.5), (20.5, -20.5)]
    rows = [
        {"label": name, "part": part, "sample": row + down, "line": column + across}
        for part, (name, row, column) in enumerate(squares)
        for down, across in corners
    ]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("names", "regions"),
    [
        (["Liver tumour", "Cyst"], ["cyst", "lesion"]),
        (["HCC", "Liver"], ["lesion", "liver"]),
        (["Fibroadenoma", "Cyst"], ["lesion", "lesion"]),
        (["Tumour", "Tumour rim"], ["lesion", "tumour rim"]),
        (["Lesions", "non-tumour"], ["lesion", "non-tumour"]),
        (["Tumour", "Tumour"], ["lesion", "lesion"]),
    ],
)
def test_names_say_which_regions_are_lesions(names, regions, in_a_folder):
    roi = save_outlines("a.csv", zip(names, (80, 90), (60, 170), strict=True))
    results = run_study([save_case("a", blob(80, 60, 20)) | {"roi": roi}], None)
    assert sorted(results.region) == regions
    assert results.area_mm2.tolist() == pytest.approx([4.1**2] * 2)
    warned = any("do not count as lesions" in text for text in results.attrs["warnings"])
    assert warned == bool(set(regions) - {"lesion", "liver"})


def test_a_reference_that_outlines_only_the_organ_has_no_lesion():
    truth = save_outlines("truth.csv", [("liver", 90, 110), ("fan", 30, 30)])
    run_study([save_case("a", blob()) | {"truth": truth}])
    lesions = pd.read_csv("out/lesions.csv")
    assert lesions.false_positive.tolist() == [True] and lesions.missed.isna().all()


def test_the_hepatorenal_index_takes_the_usual_names_of_its_regions():
    case = save_case("a", blob(), 30 * blob(100, 60, 50) - 20 * blob(100, 180, 50))
    roi = save_outlines("a.csv", [("Liver parenchyma", 100, 60), ("Right_renal_cortex", 100, 180)])
    index = run_study([case | {"roi": roi}], None).hepatorenal_index.dropna()
    assert index.item() == pytest.approx(1.5, abs=0.05)


def test_a_mask_file_gives_the_same_lesions_in_a_table_as_in_a_study():
    mask = blob(60, 70) | blob(140, 180, 20)
    mask[195, 5] = True  # A slip of the brush does not lengthen the lesion.
    case = save_case("a", mask)
    table = sst.lesion_table(sst.read(case["file"], pitch=0.1), case["roi"])
    assert table.diameter_mm.tolist() == pytest.approx([7, 4], abs=0.15)
    assert table.solidity.tolist() == pytest.approx(run_study([case], None).solidity.tolist())


def test_an_array_of_grey_levels_is_not_taken_for_an_envelope(data):
    file, mask = (data / f"breast/train/breast-case007.{ending}" for ending in ("jpg", "png"))
    lesion = sst.lesion_table(np.asarray(Image.open(file).convert("L")), mask).iloc[0]
    expected = sst.lesion_table(sst.read(file), mask).iloc[0]
    assert np.isnan(lesion.m) and lesion.level_mean == pytest.approx(expected.level_mean)
