"""Many files, and one long file."""

import shutil
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import specklestat as sst
from benchmarks.measuring import SIZES, command, rf, seconds


def _frames(count):
    """Frames that all differ, so that none is recalled from another."""
    few = [rf(SIZES["usual"], seed) for seed in range(8)]
    return (np.roll(few[number % 8], number // 8, axis=1) for number in range(count))


def _bare_loop(files):
    for path in files:
        sst.region_statistics(sst.read(path))


def _steady_time(files, workers):
    """The seconds a scan, once the workers have started."""
    times = []
    sst.batch(files, workers=workers, progress=lambda *_: times.append(time.perf_counter()))
    return (times[-1] - times[10]) / (len(times) - 11)


def batch():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = [folder / f"{number}.npy" for number in range(200)]
        for path, frame in zip(files, _frames(len(files)), strict=True):
            np.save(path, frame)
        sst.set_threads(1)
        _bare_loop(files[:2])
        loop = seconds(partial(_bare_loop, files))
        sst.set_threads(None)
        yield {"measure": "a bare loop over 200 frames on one core (s)", "value": loop}
        for name, options in (("by default", []), ("with one worker", ["--workers", 1])):
            whole = command("batch", *files, "-o", folder / name, *options)[0]
            yield {"measure": f"`batch` {name}, over that", "value": whole / loop}
        again = command("batch", *files, "-o", folder / name)[0]
        yield {"measure": "`batch` again, with nothing changed, over that", "value": again / loop}
        gain = _steady_time(files, 1) / _steady_time(files, 2)
        yield {"measure": "two workers' speed over one's", "value": gain}
        few, many = (
            command("batch", *files[:n], "-o", folder / str(n), SPECKLESTAT_THREADS="1")
            for n in (20, 200)
        )
        for name, ratio in zip(("time", "memory"), np.divide(many, few), strict=True):
            yield {"measure": f"{name} of 200 files over that of 20", "value": ratio}


def recording():
    """`specklestat map` on one file. The larger needs 17 GB of disk."""
    with TemporaryDirectory() as scratch:
        path, output = Path(scratch, "recording.npy"), Path(scratch, "out")
        for count in (200, 2000):
            with path.open("wb") as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, *SIZES["usual"])}
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(frame.astype("<f4").tobytes() for frame in _frames(count))
            took, peak = command("map", path, "-o", output)
            shutil.rmtree(output)
            sizes = {"file (GB)": path.stat().st_size / 1e9, "peak memory (GB)": peak / 1e9}
            yield {"frames": count, **sizes, "time (s)": took}
