"""The subject that docs/architecture.md adds from outside the package appears in every front."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst
from specklestat.engine import registry
from specklestat.report.maps import list_drawable_maps
from specklestat.study.results import declare_measures
from specklestat.study.settings import StudySettings

RAYLEIGH_SNR = 1.91


def test_in_python(installed_subject):
    result = sst.snr_map(scenes.speckle(), side=65)
    assert result.snr.median() == pytest.approx(RAYLEIGH_SNR, abs=0.08)
    assert result.analysis == "snr" and list_drawable_maps(result) == ["snr"]


def test_as_a_command(installed_subject, run):
    np.save("scan.npy", scenes.speckle())
    assert "Map the speckle SNR" in run("--help")
    run("snr", "scan.npy", "--side", "65", "-o", "out")
    assert sst.load("out/maps.nc").snr.median() == pytest.approx(RAYLEIGH_SNR, abs=0.08)
    assert "windows of 65 x 65" in Path("out/methods.txt").read_text("utf-8")


@pytest.mark.parametrize("declared", [True, False])
def test_in_a_study(installed_subject, run, monkeypatch, declared):
    if not declared:
        monkeypatch.setattr(registry.resolve("speckle_snr:SnrStep"), "list_measures", lambda _: [])
    rows = ["file,subject,group"]
    for n in range(6):
        np.save(f"{n}.npy", scenes.speckle(1 + n % 2, shape=(256, 64), seed=n))
        rows.append(f"{n}.npy,S{n},{'ab'[n % 2]}")
    Path("study.csv").write_text("\n".join(rows))
    run("batch", "study.csv", "-o", "out", "--analyses", "snr", "--side", "33", "--workers", "1")
    assert len(pd.read_csv("out/results.csv")) == 6
    tests = pd.read_csv("out/groups.csv").set_index("measure")
    assert sorted(tests.index) == ["m", "snr_median"] and tests.difference["snr_median"] > 0.5
    assert "windows of 33 x 33" in Path("out/methods.txt").read_text("utf-8")


def test_an_unknown_measure_is_refused_before_any_work():
    with pytest.raises(sst.InputError, match="nonsense"):
        sst.batch(["a.npy"], measures="nonsense", progress=lambda *_: pytest.fail("too late"))


def test_the_maps_declare_every_numeric_column(tmp_path):
    np.save(tmp_path / "scan.npy", [scenes.speckle(shape=(256, 64), seed=n) for n in range(3)])
    options = {"model": "nakagami,homodyned-k,entropy", "percentiles": [5], "volume": True}
    declared = declare_measures(StudySettings.of(None, options).steps.values())
    table = sst.batch([tmp_path / "scan.npy"], **options)
    assert set(table.select_dtypes("number")) <= set(declared)


def test_every_reference_of_the_built_in_subjects_resolves():
    references = [*registry.collect("outputs").values(), *registry.collect("study_steps").values()]
    references += [command.function for command in registry.collect("commands").values()]
    references += [region.find for region in registry.collect("regions").values()]
    assert all(map(registry.resolve, references))


def test_no_class_name_is_used_twice():
    sources = Path(sst.__file__).parent.rglob("*.py")
    texts = (path.read_text("utf-8") for path in sources)
    names = pd.Series([name for text in texts for name in re.findall(r"^class (\w+)", text, re.M)])
    assert names[names.duplicated()].tolist() == []
