"""What commands print and write claims no more than is known. All scans here are simulated."""

import numpy as np
import pandas as pd
import pytest
import scenes
from PIL import Image

import specklestat as sst
from specklestat.core.errors import NoDataError
from specklestat.io.tables import write_table
from specklestat.maps.regions.display import format_with_interval
from specklestat.report import facts, maps, methods
from specklestat.report.document import Report
from specklestat.report.drawing import Drawing
from specklestat.scan.acquisition import Acquisition, Origin, Source, amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.spectra import figures as spectra
from specklestat.study import figures as studies
from specklestat.toolkit.options import echo_table

SHAPE = (200, 160)


def written(folder):
    return [(folder / name).read_text(encoding="utf-8") for name in ("report.html", "methods.txt")]


@pytest.fixture
def plain(tmp_path):
    np.save(tmp_path / "plain.npy", scenes.speckle(shape=SHAPE))
    return tmp_path / "plain.npy"


@pytest.fixture
def picture(tmp_path):
    grey = np.clip(120 + 80 * np.log10(scenes.speckle(shape=SHAPE)), 0, 255).astype(np.uint8)
    Image.fromarray(grey).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def test_a_seed_on_plain_tissue_is_no_detection(run, plain, tmp_path):
    scale = "--sample-spacing", 0.1, "--pitch", 0.2
    printed = run("locate", plain, "-o", tmp_path / "out", "--seed", "4.1mm,12mm", *scale)
    report, said = written(tmp_path / "out")
    for text in (printed, report):
        assert "You placed this outline" in text and "Candidate regions" not in text
        assert "sample 120, line 100, which is x = 4.1 mm, z = 12.0 mm" in text
    assert "The user placed a region by a seed" in said
    assert pd.read_csv(tmp_path / "out/candidates.csv")["score"].isna().tolist() == [True]
    assert sst.locate(np.load(plain), box=(50, 40, 120, 90))["score"].isnull().all()


def test_an_unscaled_picture_has_sizes_in_pixels_and_a_word_on_its_text(run, picture, tmp_path):
    printed = run("locate", picture, "-o", tmp_path / "out", "--box", "50,40,110,120")
    report, _ = written(tmp_path / "out")
    assert all("diameter_pixels" in text and "area_pixels" in text for text in (printed, report))
    assert 30 < pd.read_csv(tmp_path / "out/candidates.csv")["diameter_pixels"].item() <= 100
    assert "row 50, column 40, which is x = 40, y = 50" in printed and "burnt into" in report


def test_a_pictures_grid_says_nothing_of_its_probe_or_its_depth(picture):
    scan = sst.read(picture, sample_spacing=0.2, pitch=0.2)
    stated = Acquisition.of(scan).with_facts({"geometry": "linear"}, Source(Origin.STATED))
    assert "probe" not in methods.describe_scan(stated)
    rows = {name: value for name, value, _ in facts.list_scan_facts(stated.written_to(scan))}
    assert rows["geometry"] == "scan-converted image" and "depth" not in rows
    assert "top of the image" in Drawing(Geometry.of(scan), 50).axis_labels()[1]
    echo = amend_facts(scan, converted=False)
    assert Drawing(Geometry.of(echo), 50).axis_labels()[1] == "depth (mm)"


def test_no_liver_is_outlined_where_none_was_found(run, picture, tmp_path):
    assert "No liver" in run("locate", picture, "-o", tmp_path / "out", "--organ", "liver")
    assert "No liver was found" in (said := written(tmp_path / "out")[1])
    assert "outlined" not in said


def test_a_liver_too_small_for_its_margins_says_so():
    shrunk = amend_facts(sst.simulate.liver(rng=0)[0], sample_spacing=0.004, probe_radius=3.0)
    with pytest.raises(NoDataError, match=r"liver was found over \d+%.*4 mm.*small animal"):
        sst.liver_region(shrunk)


def test_an_alpha_at_its_bound_is_no_estimate(run, plain, tmp_path):
    table = pd.DataFrame({"alpha": [79.999, 6, None], "alpha_low": 5.11, "alpha_high": 80.0})
    assert format_with_interval(table, "alpha") == [
        "80+ (5.11 to 80+)",
        "6.00 (5.11 to 80+)",
        "\u2013",
    ]
    printed = run("map", plain, "-o", tmp_path / "out", "--model", "homodyned-k")
    assert "80+)" in printed and "Saturated is the fraction" in printed
    assert "Saturated is the fraction" in written(tmp_path / "out")[0]


def test_ivus_refuses_what_shows_no_catheter(run, plain, tmp_path):
    assert "--geometry ivus" in run("ivus", "contours", plain, "-o", tmp_path / "out", status=1)
    artery = np.asarray(sst.simulate.artery(rng=0)[0])
    assert sst.ivus.contours(artery)["lumen"].any()


def test_one_frame_has_no_volume_and_a_given_pitch_is_not_assumed(run, tmp_path):
    polar = sst.ivus.log_compress(sst.ivus.polar_envelope(sst.simulate.artery(rng=0)[0]))
    np.save(tmp_path / "frame.npy", sst.scan_convert(polar, size=300).fillna(0))
    out = tmp_path / "out"
    given = "--kind", "bmode", "--pitch", 0.026
    assert "0.026" not in run("ivus", "contours", tmp_path / "frame.npy", "-o", out, *given)
    results = pd.read_csv(out / "pullback.csv").iloc[0]
    assert results["mla_plaque_burden"] > 0 and np.isnan(results["percent_atheroma_volume"])
    report, said = written(out)
    assert "atheroma" not in report and "mm\u00b2" in report and "(pixel size 0.026 mm)" in said


def test_reasons_in_tables_name_options_as_flags(tmp_path, capsys):
    table, report = pd.DataFrame({"reason": ["Give `wall=`.", None]}), Report("")
    write_table(table, tmp_path / "table.csv")
    echo_table(table)
    report.frame(table)
    shown = (tmp_path / "table.csv").read_text(), capsys.readouterr().out, str(report.blocks)
    assert all("Give --wall." in text for text in shown)


def test_infos_shares_of_samples_add_up():
    padded = scenes.speckle(shape=SHAPE)
    padded[:, :40] = 0
    _, usable, others = facts.measure_signal_facts(sst.as_scan(padded, kind="envelope"))[0]
    assert usable == "75.0%" and "25.0% are missing or padding" in others


def test_a_mixed_study_is_described_once_with_its_guesses_and_its_m(run, tmp_path):
    rows = [(f"{n}.npy", "ab"[n % 2], 12 if n else None) for n in range(4)]
    for n in range(4):
        np.save(tmp_path / f"{n}.npy", scenes.speckle(1 - n / 10, shape=SHAPE, seed=n))
    pd.DataFrame(rows, columns=["file", "group", "fs"]).to_csv(tmp_path / "all.csv", index=False)
    printed = run("batch", tmp_path / "all.csv", "-o", tmp_path / "out", "--workers", 1)
    report, said = written(tmp_path / "out")
    assert all("4 of 4 scans: Guessed from the values" in text for text in (printed, report))
    assert "The scale is unknown" in printed
    assert "3 were of envelope data (sampling rate 12 MHz" in said and "and 1 was of" in said
    assert "There was one comparison" in said
    assert f"{pd.read_csv(tmp_path / 'out/results.csv')['m'][3]:.3f} (" in report


def test_a_stacks_report_has_whole_counts_and_no_word_of_contours(run, tmp_path):
    np.save(tmp_path / "scan.npy", [scenes.speckle(shape=SHAPE)] * 2)
    printed = run("compare", tmp_path / "scan.npy", "-o", tmp_path / "out", "--baseline", 0)
    assert printed.splitlines()[-1].split()[:2] == ["1", "0"] and "gain (dB)" in printed
    assert "Show the contours" not in written(tmp_path / "out")[0]


@pytest.mark.parametrize(
    ("setting", "row"),
    [
        (("frequency", 2600000.0), ("frequency", "2.6 MHz")),
        (("band_mhz", [1.579, 3.947]), ("band", "1.58 to 3.95 MHz")),
        (("reference_attenuation", 0.5), ("reference attenuation", "0.5 dB/cm/MHz")),
        (("percentiles", [5.0, 95.0]), ("percentiles", "5, 95")),
    ],
)
def test_settings_are_in_a_readers_units(setting, row):
    assert facts.format_setting(*setting) == row


def test_a_studys_plots_give_their_numbers_of_subjects():
    _, (groups, roc, line) = studies.create_panels(3)
    studies.draw_levels(
        groups, pd.DataFrame({"few": pd.Series([1, 2]), "many": pd.Series(range(5))}), False
    )
    assert [each.get_text() for each in groups.get_xticklabels()] == ["few\nn = 2", "many\nn = 5"]
    medians = [each.get_ydata()[0] for each in groups.lines if each.get_gid() == "medians"]
    assert np.isnan(medians[0]) and medians[1] == 2
    studies.draw_roc_curves(roc, {"b vs a": (np.array([1, 3]), np.array([2, 4, 5]))})
    assert "AUC 0.83, n = 3 and 2" in roc.get_legend().get_texts()[0].get_text()
    fit = pd.Series({"intercept": 0, "slope": 1, "pearson": 1})
    studies.draw_regression(line, pd.Series([1, 2, 3]), pd.Series([1, 2, None]), fit)
    assert "n = 2" in line.get_legend().get_texts()[0].get_text()


def test_a_spectral_figure_names_the_colours_that_are_on_no_bar():
    scan = sst.as_scan(scenes.rf(), kind="rf", fs="40 MHz", pitch=0.2)
    result = sst.spectral(scan)
    result["no_echo"][:100] = True
    result[maps.list_drawable_maps(result)[0]][200:] = np.nan
    figure = spectra.draw_main_maps(result, Geometry.of(scan), abs(scan.values), "B-mode", None)
    names = [each.get_text() for each in figure.legends[0].get_texts()]
    assert names == ["no usable echo", "no estimate"]
