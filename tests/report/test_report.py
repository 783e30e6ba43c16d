import re

import numpy as np
import pandas as pd
import pytest
import scenes
from PIL import Image

import specklestat as sst
from specklestat.maps.methods import describe_map_result
from specklestat.report import charts
from specklestat.report.document import Report
from specklestat.report.plot_data import read_plotted_numbers
from specklestat.report.references import load_references, resolve_citations


@pytest.fixture
def stack(tmp_path):
    np.save(tmp_path / "scan.npy", [scenes.speckle(shape=(200, 80), seed=n) for n in range(3)])
    return tmp_path / "scan.npy"


def test_a_plots_numbers_are_those_that_were_drawn():
    figure, (axes,) = charts.create_chart()
    charts.draw_boxes(axes, {"mild": np.array([1.0, 2, 6]), "$severe$": np.array([7.0, 9])})
    axes.axhline(4, label="cut-off")
    table = read_plotted_numbers(figure).set_index("series")
    values = table.loc["values"].groupby("x_name")["y"].agg(list)
    assert values.to_dict() == {"mild": [1, 2, 6], "$severe$": [7, 9]}
    assert set(table.loc["medians", "y"]) == {2, 8}
    assert table.loc["cut-off", "x"].isna().all() and set(table.loc["cut-off", "y"]) == {4}


def test_figures_get_safe_and_distinct_names(tmp_path):
    report = Report("A study")
    report.heading("../m: F0/F4")
    for _ in range(2):
        report.figure(charts.create_chart()[0], "", numbers=pd.DataFrame({"a": [1]}))
    report.save(tmp_path / "report.html")
    names = {path.name for path in (tmp_path / "figures").iterdir()}
    assert names == {"m-f0-f4.png", "m-f0-f4.csv", "m-f0-f4-2.png", "m-f0-f4-2.csv"}


def test_a_command_writes_its_figures_as_asked_and_replaces_only_its_own(run, stack, tmp_path):
    out = tmp_path / "out"
    run("map", stack, "-o", out, "--figure-format", "svg", "--dpi", 60, "--clim", "0.25,1.75")
    width = Image.open(out / "maps.png").width
    assert re.search(">0.5<.*>1.0<.*>1.5<", (out / "figures/maps.svg").read_text(), re.DOTALL)
    course = pd.read_csv(out / "figures/regions.csv").query("series == 'region all'")
    course = course[course["y_label"] == "Nakagami m"]
    assert course["y"].tolist() == pytest.approx(pd.read_csv(out / "regions.csv")["m"].tolist())
    (out / "figures/mine.svg").write_text("mine")
    run("map", stack, "-o", out, "--overwrite", "--figure-format", "pdf", "--dpi", 120)
    assert Image.open(out / "maps.png").width == pytest.approx(2 * width, abs=2)
    assert (out / "figures/maps.pdf").read_bytes().startswith(b"%PDF")
    assert [path.name for path in out.glob("figures/*.svg")] == ["mine.svg"]


def test_a_users_figure_is_never_replaced(run, stack, tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/maps.png").write_text("mine")
    assert "figures/maps.png" in run("map", stack, "-o", tmp_path, "--overwrite", status=1)
    assert (tmp_path / "figures/maps.png").read_text() == "mine"


def test_the_methods_are_those_of_the_run(run, stack, tmp_path):
    options = "--method", "wmc", "--window", "4cells,6cells", "--estimator", "moments"
    run("map", stack, "-o", tmp_path, *options, "--cell", "3x2", "--no-exclude")
    text = (tmp_path / "methods.txt").read_text(encoding="utf-8")
    assert (
        "(Tsui et al., 2014) windows of 4 x 4, 6 x 6 resolution cells, by the method of mom" in text
    )
    assert "set to 3 samples by 2 lines" in text and "usable echo" not in text
    keys = re.findall(r"@\w+\{(\w+),", (tmp_path / "methods.bib").read_text())
    assert keys == ["shankar2000", "specklestat", "tsui2014"]
    assert text.splitlines()[0] in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "nakagami"}, "mapped adaptively"),
        ({"method": "mkl", "estimator": "ml"}, "(Al-Kadi, 2019), with estimates by maximum like"),
        ({"method": "gkf", "bandwidth": 0.1}, "1 x 1 pulse lengths, with a bandwidth of 0.1"),
        ({"model": "homodyned-k", "window": "41x21"}, "windows of 41 x 21 samples"),
        ({"model": "entropy", "bins": 12, "limits": (0, 3)}, "12 bins from 0 to 3"),
        (
            {"model": "gamma", "estimator": "moments"},
            "3 x 3 pulse lengths, by the method of moments",
        ),
    ],
)
def test_each_map_says_how_it_was_made(options, words):
    scan = sst.as_scan(scenes.speckle(shape=(200, 80)), kind="envelope")
    text, _ = resolve_citations(" ".join(describe_map_result(sst.speckle_map(scan, **options))))
    assert words in text and "[@" not in text


def test_bibtex_is_ascii_with_balanced_braces():
    for reference in load_references().values():
        entry = reference.bibtex
        assert entry.isascii() and entry.count("{") == entry.count("}")


def test_fit_prints_its_parameters_and_gives_each_a_column(run, tmp_path):
    np.save(tmp_path / "scan.npy", scenes.speckle(2, shape=(200, 100)))
    printed = run("fit", tmp_path / "scan.npy", "-o", tmp_path)
    m = pd.read_csv(tmp_path / "models.csv").set_index("model").loc["nakagami", "m"]
    assert m == pytest.approx(2, rel=0.15) and f"m {m:.4g}," in printed


def test_locating_in_a_picture_takes_the_colours_asked_for(run, tmp_path):
    grey = (100 + 40 * np.log10(scenes.speckle(shape=(200, 200)))).clip(0, 255)
    Image.fromarray(grey.astype(np.uint8)).save(tmp_path / "scan.png")
    options = "--seed", "100,100", "--cmap", "winter_r"
    run("locate", tmp_path / "scan.png", "-o", tmp_path / "out", *options)
    drawn = np.array(Image.open(tmp_path / "out/candidates.png").convert("RGB"), int)
    is_green = (drawn[..., 0] < 10) & (drawn[..., 1] > 240)  # as a probability near 0 then is
    assert is_green.mean() > 0.05


def test_a_recording_whose_gain_rises_is_not_shown_white():
    from specklestat.report.greys import to_grey_levels

    stack = scenes.speckle() * np.array([1, 10, 100])[:, None, None]
    grey = to_grey_levels(sst.as_scan(stack, kind="envelope")).values
    assert np.mean(grey[-1] == 255) < 0.01
    assert np.diff(np.median(grey, axis=(1, 2))) == pytest.approx([85, 85], abs=1)
