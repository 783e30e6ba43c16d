import numpy as np
import pandas as pd
import pytest

import specklestat as sst
from specklestat.live.monitor import Monitor
from tests import scenes

FACTS = "--sample-spacing", "0.1mm", "--pitch", "0.3mm", "--frame-rate", "2Hz"
REPLAY = "--no-view", "--speed", "inf"


@pytest.fixture
def recording(tmp_path):
    zone = scenes.rounded_square()
    np.save(tmp_path / "a.npy", [scenes.speckle(1, 8 * zone * (n > 1), seed=n) for n in range(3)])
    return tmp_path / "a.npy"


def test_replay_prints_and_writes_its_time_course(run, recording, tmp_path):
    out = tmp_path / "out"
    options = "--baseline", "0:2", "--roi", "z=25..45mm,x=-10..5mm", "--record", "-o", out
    assert "Analysed 3 frames, and skipped 0" in run("live", recording, *REPLAY, *FACTS, *options)
    table = pd.read_csv(out / "time_course.csv")
    assert table.time_s.tolist() == [0, 0.5, 1]
    area = scenes.rounded_square().sum() * 0.03
    np.testing.assert_allclose(table.zone_area_mm2, [0, 0, area], rtol=0.1)
    np.testing.assert_allclose(table.m, 1, atol=0.15)
    np.testing.assert_array_equal(sst.read(out / "recording.frames"), np.load(recording))
    assert "optical flow" in (out / "methods.txt").read_text()
    assert "never replaces" in run("live", recording, *REPLAY, "-o", out, status=1)


@pytest.mark.parametrize(
    ("options", "is_named"),
    [((), True), (("--roi", "z=10..40mm"), True), (("--window", "33x9"), False)],
)
def test_methods_name_the_noise_correction_if_it_was_applied(run, tmp_path, options, is_named):
    noise = 0.1 * np.random.default_rng(0).normal(size=(512, 64))
    np.save(tmp_path / "a.npy", scenes.rf() + noise)
    run("live", tmp_path / "a.npy", "--kind", "rf", *REPLAY, *FACTS, *options, "-o", tmp_path / "o")
    assert ("electronic noise" in (tmp_path / "o/methods.txt").read_text()) == is_named


def test_ctrl_c_keeps_what_was_written(run, recording, tmp_path, monkeypatch):
    analyse = Monitor._analyse

    def interrupt(self, frame):
        if frame.number == 2:
            raise KeyboardInterrupt
        return analyse(self, frame)

    monkeypatch.setattr(Monitor, "_analyse", interrupt)
    run("live", recording, *REPLAY, "--record", "-o", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/time_course.csv").frame.tolist() == [0, 1]
    assert len(sst.read(tmp_path / "out/recording.frames")) == 3
    assert (tmp_path / "out/report.html").exists()
