"""Every command, as a whole process."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import specklestat as sst
from benchmarks.measuring import SIZES, command, process, rf

IMPORTS = "import scipy.signal, xarray, matplotlib.pyplot, numba"
COMMANDS = ("info", "map", "map --method mkl", "locate", "despeckle", "fit", "ivus map")


def speed():
    """Seconds, and the multiple of the time that Python takes for `IMPORTS`."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for (size, shape), frames in zip(SIZES.items(), (1, 4, 40), strict=True):
            np.save(folder / f"{size}.npy", rf(shape))
            np.save(folder / f"ivus {size}.npy", sst.simulate.artery(frames, rng=0)[0].values)
        for name in COMMANDS:
            first = command(*_words(name, folder, "usual"), NUMBA_CACHE_DIR=str(folder / name))
            row = {"command": name, "first run": f"{first[0]:.1f} s"}
            command(*_words(name, folder, "small"))
            yield row | {size: _against_imports(_words(name, folder, size)) for size in SIZES}
        yield dict.fromkeys(["command", "first run", *SIZES], "") | {
            "command": "--help",
            "usual": _against_imports(["--help"]),
        }


def _words(name, folder, size):
    ivus = name.startswith("ivus")
    scan = [folder / f"{'ivus ' * ivus}{size}.npy", "--fs", "200MHz" if ivus else "20MHz"]
    output = ["-o", folder / "out", "--overwrite"] * (name != "info")
    return [*name.split(), *scan, *output, *["--pitch", "0.2"] * (not ivus)]


def _against_imports(words):
    times = [(command(*words)[0], process("-c", IMPORTS)[0]) for _ in range(3)]
    own, imports = np.min(times, axis=0)
    return f"{own:.1f} s, {own / imports:.2f}x"
