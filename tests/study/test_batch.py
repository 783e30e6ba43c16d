import errno
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scenes
import xarray as xr
from filelock import FileLock
from PIL import Image

import specklestat as sst
from specklestat.maps.nakagami import Nakagami

SHAPE = (360, 96)
ROWS = [["File", "ID", "Subject", "Grade", "fs"]] + [
    [f"scans/{n}.npy", f"00{n}", f"Zo\u00eb {n // 2}", f"F{n // 4}", "12,5"] for n in range(8)
]


def write_rows(path, rows, delimiter=";", encoding="utf-8"):
    path.write_bytes("\r\n".join(delimiter.join(row) for row in rows).encode(encoding))
    return path


@pytest.fixture
def study(tmp_path):
    (tmp_path / "scans").mkdir()
    for n in range(8):
        np.save(
            tmp_path / f"scans/{n}.npy", scenes.speckle(1 - 0.12 * (n // 2), shape=SHAPE, seed=n)
        )
    return write_rows(tmp_path / "manifest.csv", ROWS)


def test_a_study(run, study, tmp_path):
    run("batch", study, "-o", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/results.csv", dtype={"ID": str})
    assert table.ID[7] == "007" and set(table.status) == {"ok"} and set(table.fs) == {12.5e6}
    assert table.m[3] == pytest.approx(
        sst.region_statistics(np.load(tmp_path / "scans/3.npy")).m.item(), 1e-5
    )
    assert table.loc[0, ["kind_source", "fs_source", "omega_calibration"]].tolist() == [
        "guessed",
        "stated",
        "uncalibrated",
    ]
    assert pd.read_csv(tmp_path / "out/subjects.csv").scans.tolist() == [2] * 4
    assert pd.read_csv(tmp_path / "out/groups.csv").loc[
        0, ["positive_if", "positives", "negatives", "auc"]
    ].tolist() == ["lower m", 2, 2, 1]
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert report.count("image/jpeg") == 8 and "ICC" in report and "groups differ" not in report


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(";", "cp1252"), (";", "utf-8-sig"), ("\t", "utf-16")]
)
def test_a_manifest_as_excel_saves_it(study, delimiter, encoding):
    rows = [["My study"], [""], ROWS[0], [ROWS[1][0].replace("/", "\\"), *ROWS[1][1:]], [""] * 5]
    table = sst.batch(write_rows(study, rows, delimiter, encoding))
    assert table[["status", "ID", "Subject"]].to_numpy().tolist() == [["ok", "000", "Zo\u00eb 0"]]


def test_other_sources(study, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["FILE", "id", "status"])
    book.active.append(["scans/1.npy", 7, "ill"])
    book.active["B2"].number_format = "000"
    book.save(tmp_path / "study.xlsx")
    assert sst.batch(tmp_path / "study.xlsx")[
        ["id", "manifest_status", "status"]
    ].to_numpy().tolist() == [["007", "ill", "ok"]]
    assert len(sst.batch(tmp_path / "scans")) == 8
    assert len(sst.batch(tmp_path / "scans/[12].npy")) == 2
    assert sst.batch(pd.DataFrame({"file": [tmp_path / "scans/1.npy"]})).status.tolist() == ["ok"]


def test_bad_files_are_rows_and_the_rest_go_on(run, study, tmp_path):
    (tmp_path / "scans/0.npy").write_bytes(b"")
    (tmp_path / "scans/1.npy").unlink()
    np.save(tmp_path / "scans/2.npy", scenes.counts(SHAPE))
    run("batch", study, "-o", tmp_path / "out", status=1)
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert table.status.tolist() == ["error"] * 3 + ["ok"] * 5 and table.m[:3].isna().all()
    for reason, cause in zip(table.reason, ("empty", "no such file", "disagree"), strict=False):
        assert cause in reason


def test_strict_forbids_guessing(study, tmp_path):
    assert sst.batch(study, strict=True).reason.str.contains("kind, axes, geometry").all()
    (tmp_path / "study.toml").write_text(
        'strict = true\nkind = "envelope"\naxes = "depth,line"\ngeometry = "linear"'
    )
    assert set(sst.batch(study, settings=tmp_path / "study.toml").status) == {"ok"}
    assert set(sst.batch(study, probe_radius=50, sector_angle=60).geometry_source) == {"stated"}
    with pytest.raises(sst.InputError, match="no setting 'windwo'"):
        sst.batch(study, windwo=3)


def test_only_what_changed_is_redone(study, tmp_path):
    np.save(tmp_path / "roi.npy", scenes.rounded_square(SHAPE, half=0.3))
    write_rows(
        study,
        [["file", "roi"], ["scans/0.npy", "roi.npy"], ["scans/1.npy", ""], ["scans/2.npy", ""]],
    )

    def recalled(**options):
        return sst.batch(study, tmp_path / "out", **options).attrs["recalled"]

    assert [recalled(), recalled()] == [0, 3]
    np.save(tmp_path / "roi.npy", scenes.rounded_square(SHAPE, half=0.4))
    assert recalled() == 2
    np.save(tmp_path / "scans/1.npy", scenes.speckle(shape=SHAPE, seed=99))
    assert [recalled(), recalled(method="window")] == [2, 0]


def test_a_folder_is_protected(study, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(sst.InputError, match="already holds"):
        sst.batch(study, tmp_path)
    sst.batch(study, tmp_path / "out")
    with pytest.raises(sst.InputError, match="already holds"):
        sst.batch([tmp_path / "another study.npy"], tmp_path / "out")
    with (
        FileLock(tmp_path / "out/.specklestat.lock"),
        pytest.raises(sst.InputError, match="Another run"),
    ):
        sst.batch(study, tmp_path / "out")


def test_a_full_disk_loses_nothing_finished(study, tmp_path, monkeypatch):
    room = iter(range(3))

    def write(path, text, **options):
        path.write_bytes(text[:20].encode())
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        path.write_bytes(text.encode())

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_text", write)
        sst.batch(study, tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.json"))) == 3
    assert sst.batch(study, tmp_path / "out").attrs["recalled"] == 3


def test_confounded_groups_are_flagged_and_m_is_set_against_a_phantom(study, tmp_path):
    fade = -20 * scenes.grid(SHAPE)[0]
    np.save(tmp_path / "phantom.npy", scenes.speckle(1, fade, SHAPE, seed=50))
    for n in range(8):
        frame = scenes.speckle(1, fade + 6, SHAPE, seed=n)
        frame[:, : 40 * (n > 3)] = 0
        np.save(tmp_path / f"scans/{n}.npy", frame)
    table = sst.batch(study, tmp_path / "out", phantom=tmp_path / "phantom.npy")
    assert table.m_relative.tolist() == pytest.approx([1] * 8, abs=0.08)
    assert "share of samples excluded" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_further_analyses(tmp_path):
    np.save(tmp_path / "lesion.npy", scenes.speckle(1, 8.0 * scenes.rounded_square()))
    table = sst.batch(
        tmp_path / "*.npy",
        tmp_path / "out",
        analyses="map,locate,fit,despeckle",
        model="homodyned-k",
    )
    assert table.alpha_median.item() > 5
    assert "alpha" in sst.load(tmp_path / "out" / table.folder.item() / "map/maps.nc")
    assert [
        len(pd.read_csv(tmp_path / f"out/{name}.csv")) for name in ("candidates", "despeckling")
    ] == [1, 3]
    np.save(tmp_path / "artery.npy", sst.simulate.artery(rng=0)[0].values)
    sst.batch(
        [tmp_path / "artery.npy"], tmp_path / "ivus", analyses="ivus", fs=200e6, geometry="ivus"
    )
    assert 2 < pd.read_csv(tmp_path / "ivus/vessels.csv").lumen_area.item() < 8


def test_the_analysis_map_gives_the_same_table_from_one_map(tmp_path, monkeypatch):
    np.save(tmp_path / "scan.npy", [scenes.speckle(shape=SHAPE), np.zeros(SHAPE)])
    np.save(tmp_path / "roi.npy", 1 + scenes.rounded_square(SHAPE, half=0.3))
    study = pd.DataFrame({"file": [tmp_path / "scan.npy"], "roi": [tmp_path / "roi.npy"]})
    plain, mapped, run = sst.batch(study), [], Nakagami.run

    def counted(analysis, frame):
        mapped.append(frame.position)
        return run(analysis, frame)

    monkeypatch.setattr(Nakagami, "run", counted)
    pd.testing.assert_frame_equal(sst.batch(study, analyses="map").drop(columns="folder"), plain)
    assert sorted(mapped) == [0, 1] and plain.cell_lines.notna().tolist() == [1, 1, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("analysis", "file", "variable"),
    [("despeckle", "despeckled.nc", "despeckled"), ("ivus", "maps.nc", "scale_1")],
)
def test_a_band_reaches_further_analyses(tmp_path, analysis, file, variable):
    """A strong tone outside the band leaves no trace."""
    rf = sst.simulate.artery(rng=0)[0].values.astype(float)
    tone = 30 * rf.std() * np.hanning(len(rf)) * np.cos(0.2 * np.arange(len(rf)))  # 6 MHz
    np.save(tmp_path / "a.npy", rf)
    np.save(tmp_path / "b.npy", rf + tone[:, None])
    facts = {"kind": "rf", "axes": "depth,line", "fs": 200e6, "geometry": "ivus"}
    facts["center_frequency"] = 40e6
    table = sst.batch(tmp_path / "*.npy", tmp_path, analyses=analysis, band="35-55MHz", **facts)
    clean, toned = (sst.load(tmp_path / folder / analysis / file) for folder in table.folder)
    assert toned[variable].mean() == pytest.approx(clean[variable].mean().item(), rel=0.02)
    assert "35" in str(toned.band)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.slow
class TestInterruptions:
    @pytest.fixture
    def many(self, study):
        rows = [["file", "pitch"]] + [[f"scans/{n % 8}.npy", f"0.{n + 101}"] for n in range(120)]
        return write_rows(study, rows)

    def wait_for_results(self, folder):
        deadline = time.monotonic() + 300
        while (
            len(list(folder.glob(".finished/[0-9a-f]*.json"))) < 5 and time.monotonic() < deadline
        ):
            time.sleep(0.01)

    @pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
    def test_a_killed_run_resumes(self, many, tmp_path, how):
        expected = sst.batch(many, workers=None)
        command = ["-m", "specklestat", "batch", many, "-o", tmp_path / "out", "--workers", "2"]
        with subprocess.Popen(
            [sys.executable, *command],
            start_new_session=True,
            # A shell's background jobs ignore SIGINT, and their children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            self.wait_for_results(tmp_path / "out")
            os.killpg(process.pid, getattr(signal, how))
        resumed = sst.batch(many, tmp_path / "out")
        assert 5 <= resumed.attrs["recalled"] < 120
        pd.testing.assert_frame_equal(resumed, expected)

    def test_a_cluster_that_loses_a_worker_gives_the_same_table(self, many, tmp_path):
        from distributed import LocalCluster

        local = {
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
            "worker_dashboard_address": "127.0.0.1:0",
        }
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
            victim = cluster.workers[0].pid

            def kill():
                self.wait_for_results(tmp_path / "out")
                os.kill(victim, signal.SIGKILL)

            killer = threading.Thread(target=kill)
            killer.start()
            table = sst.batch(many, tmp_path / "out", scheduler=cluster.scheduler_address)
            killer.join()
        pd.testing.assert_frame_equal(table, sst.batch(many))


def test_dask_input_stays_lazy():
    import dask

    scan = sst.as_scan(
        np.array([scenes.rf(SHAPE), np.zeros(SHAPE), scenes.rf(SHAPE, 1)], "f4"), kind="rf"
    )
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        lazy = [call(scan.chunk(frame=2)) for call in (sst.envelope, sst.nakagami, sst.despeckle)]
    for result, call in zip(lazy, (sst.envelope, sst.nakagami, sst.despeckle), strict=True):
        xr.testing.assert_allclose(result.compute(), call(scan))


def test_a_subject_is_one_however_it_was_typed(study, tmp_path):
    names = ["Zo\u00eb 1", "Zoe\u0308\u00a01", " ZO\u00cb  1"]
    write_rows(study, [["file", "subject"], *([f"scans/{n}.npy", names[n]] for n in range(3))])
    sst.batch(study, tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/subjects.csv").scans.tolist() == [3]


def test_headings_with_units_are_used_and_others_are_named(run, study, tmp_path):
    rows = [
        ["file", "Fs (MHz)", "pitch_cm", "ward"],
        *[["scans/0.npy", "15,4", "0.02", "A"]] * 2,
    ]
    assert "pass through: ward." in run("batch", write_rows(study, rows), "-o", tmp_path / "out")
    area = pd.read_csv(tmp_path / "out/results.csv").area_mm2[0]
    assert area == pytest.approx(np.prod(SHAPE) * 0.05 * 0.2)
    assert "count more than once" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    with pytest.raises(sst.InputError, match="Call it roi"):
        sst.batch(write_rows(study, [["file", "Mask"], ["scans/0.npy", "0.png"]]))


def test_the_users_columns_never_pass_for_ours(study, tmp_path):
    rows = [[f"scans/{n}.npy", str(n // 2), str(n % 2), "no", "no"] for n in range(8)]
    write_rows(study, [["file", "subject", "scan", "simulated", "approximate"], *rows])
    assert sst.batch(study, tmp_path / "out").scan.tolist() == ["0", "1"] * 4
    assert pd.read_csv(tmp_path / "out/repeatability.csv").scans.item() == 8
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "simulated data" not in report and "are approximate" not in report


def test_a_row_may_name_a_folder_of_pictures(tmp_path):
    (tmp_path / "cine").mkdir()
    frames = [(1000 * scenes.speckle(shape=SHAPE, seed=n)).astype("u2") for n in range(3)]
    for number, frame in enumerate(frames[:2]):
        Image.fromarray(frame).save(tmp_path / f"cine/{number}.png")
    study = write_rows(tmp_path / "study.csv", [["file", "kind"], ["cine", "envelope"]])
    assert sst.batch(study, tmp_path / "out").m.tolist() == pytest.approx([1, 1], abs=0.1)
    Image.fromarray(frames[2]).save(tmp_path / "cine/2.png")
    assert sst.batch(study, tmp_path / "out").frame.tolist() == [0, 1, 2]


def test_a_data_frame_may_have_gaps_among_its_whole_numbers(tmp_path):
    np.save(path := tmp_path / "a.npy", [scenes.speckle(shape=SHAPE, seed=n) for n in range(2)])
    table = sst.batch(pd.DataFrame({"file": [path, path], "frames": [1, None]}))
    assert table.frame.tolist() == [1, 0, 1]
    with pytest.raises(sst.InputError, match="column file"):
        sst.batch(pd.DataFrame({"path": [path]}), tmp_path / "out")


def test_a_tilde_is_the_home_folder(study, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path / "scans")
    (tmp_path / "study.toml").write_text('phantom = "~/scans/0.npy"')
    table = sst.batch("~/manifest.csv", "~/out", settings="~/study.toml")
    assert table.m_relative[0] == pytest.approx(1, abs=0.02)
    assert sst.batch(study, tmp_path / "out", settings="~/study.toml").attrs["recalled"] == 8


def test_a_list_on_the_command_line_replaces_that_of_the_settings(run, study, tmp_path):
    (tmp_path / "study.toml").write_text('model = ["gamma"]\npercentiles = [5]')
    options = "--settings", tmp_path / "study.toml", "--model", "entropy"
    run("batch", tmp_path / "scans/0.npy", "-o", tmp_path / "out", *options)
    columns = pd.read_csv(tmp_path / "out/results.csv").filter(regex="_p5$")
    assert list(columns) == ["m_map_p5", "entropy_p5"]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [(), ("--workers", 1)])
def test_figure_options_reach_each_scans_report(run, study, tmp_path, workers):
    (tmp_path / "study.toml").write_text('analyses = ["map"]\nfigure-format = "svg"')
    command = "batch", tmp_path / "scans/0.npy", "-o", tmp_path / "out", *workers
    for options, ending in ((), ".svg"), (("--figure-format", "pdf"), ".pdf"):
        run(*command, "--settings", tmp_path / "study.toml", *options)
        folder = tmp_path / "out" / pd.read_csv(tmp_path / "out/results.csv").folder.item()
        assert {path.suffix for path in folder.glob("map/figures/*")} - {".csv"} == {ending}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("subject = 1", "subject is text"),
        ("phantom = true", "phantom is text"),
        ('strict = "yes"', "strict is true or false"),
        ('volume = "false"', "volume is true or false"),
        ('roi = "mask.png"', "column roi"),
        ('filter = "blur"', "must be one of"),
    ],
)
def test_wrong_settings_are_refused_before_any_scan(study, tmp_path, line, message):
    (tmp_path / "study.toml").write_text(line)
    with pytest.raises(sst.InputError, match=message):
        sst.batch(study, settings=tmp_path / "study.toml")
