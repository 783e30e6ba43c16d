"""The map that docs/architecture.md adds appears everywhere."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst
from specklestat.maps.models import MODELS

PAGE = Path(__file__).parents[2] / "docs/architecture.md"


@pytest.fixture
def added(monkeypatch, tmp_path):
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], names)
    monkeypatch.setitem(MODELS, "snr", names["SignalToNoise"])
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", scenes.speckle())


def test_in_python_and_batch(added):
    assert sst.speckle_map(scenes.speckle(), "snr").snr.median() == pytest.approx(1.91, abs=0.05)
    table = sst.batch(["scan.npy"], model="snr", power=2)
    assert table.snr_median.item() == pytest.approx(1, abs=0.08)


def test_in_the_command(added, run):
    run("map", "scan.npy", "--model", "snr", "--power", "2", "-o", "out")
    assert pd.read_csv("out/regions.csv").snr_median.item() == pytest.approx(1, abs=0.08)


def test_in_the_viewer(added):
    from specklestat.toolkit.widgets.open_scan import OpenScan
    from specklestat.viewer.choices import map_choices, map_options

    assert "snr" in map_choices() and list(map_options("snr")) == ["window", "power"]
    assert "snr" in OpenScan(sst.read("scan.npy")).maps(0, "snr", {"power": "2"}, print)
