import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst
from specklestat.maps import report as mapping

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs its names, signals or limits")
COMMAND = [sys.executable, "-m", "specklestat"]
# Prints how each attempt ended. A failure inside HDF5 would crash the process instead.
UNDER_LIMITS = """
import resource, pathlib, specklestat as sst
from specklestat.engine.frames import Frames
from specklestat.engine.result_writer import stream_results
from specklestat.maps.nakagami import Nakagami

scan = sst.read("scan.npy")
maps = sst.nakagami(scan)
for size in (100, 20_000, 400_000, 800_000, 1_200_000, 9_000_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    path = pathlib.Path(f"{size}.nc")
    for write in (
        lambda: list(stream_results(Frames.of(scan), Nakagami(), path)),
        lambda: sst.save(maps, path, overwrite=True),
    ):
        try:
            write()
            print("written")
        except OSError as error:
            print(error.strerror)
"""


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", [scenes.counts((512, 64), seed) for seed in range(3)])


@linux
@pytest.mark.slow
def test_a_full_disk_is_an_error_wherever_it_is_met():
    done = subprocess.run([sys.executable, "-c", UNDER_LIMITS], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == ["File too large"] * 10 + ["written"] * 2


def test_reserved_room_is_given_back(run):
    run("map", "scan.npy", "-o", "out")
    maps = sst.load("out/maps.nc")
    sst.save(maps, "saved.nc")
    for path in ("out/maps.nc", "saved.nc"):
        assert Path(path).stat().st_size < maps.nbytes + 150_000


@linux
@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM"])
def test_a_killed_run_leaves_nothing_for_good(run, how):
    np.save("long.npy", np.tile(np.load("scan.npy"), (100, 1, 1)))
    with subprocess.Popen([*COMMAND, "map", "long.npy", "-o", "out"]) as process:
        while process.poll() is None and not Path("out/.partial-specklestat/new/maps.nc").exists():
            time.sleep(0.01)
        process.send_signal(getattr(signal, how))
    if how == "SIGKILL":
        assert list(Path().rglob(".partial*"))
        run("map", "scan.npy", "-o", "out")
    assert process.returncode and not list(Path().rglob(".partial*"))


@linux
@pytest.mark.parametrize("name", ["caf\udce9.npy", "n" * 251 + ".npy", "~a [1]\n.npy"])
def test_odd_names(run, name):
    np.save(name, np.load("scan.npy")[0])
    run("batch", name, "--analyses", "map", "-o", "out")
    assert pd.read_csv("out/results.csv").status.item() == "ok"
    sst.save(sst.nakagami(sst.read(name)), name[:-3] + "nc")
    assert "m" in sst.load(name[:-3] + "nc")


@pytest.mark.parametrize("mask", ["truth.nc:labels", "link.nc"])
def test_a_mask_is_protected_however_it_is_named(run, mask, monkeypatch):
    run("simulate", "liver", "-o", ".")
    os.link("truth.nc", "link.nc")
    monkeypatch.setattr(mapping, "FILES", (*mapping.FILES, "truth.nc"))
    words = "map", "scan.nc", "--roi", mask, "-o", ".", "--overwrite"
    assert "which this run reads" in run(*words, status=1)


def test_a_command_advises_only_its_own_flags(run):
    np.save("blank.npy", np.random.default_rng(0).rayleigh(size=(64, 64)) * (np.eye(64) > 0))
    words = "blank.npy", "--kind", "envelope", "-o", "out"
    assert "--cell" in run("map", *words, status=1)
    said = run("despeckle", *words, status=1)
    assert said.endswith("Check the scan and its mask.\n") and "--cell" not in said
