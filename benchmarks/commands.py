"""Every command, as a whole process."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import specklestat as sst
from benchmarks.measuring import SIZES, command, process, rf

IMPORTS = "import scipy.signal, xarray, matplotlib.pyplot, numba"
COMMANDS = (
    *("info", "map", "map --method mkl", "locate", "spectral", "compare", "despeckle", "fit"),
    *("ivus map", "ivus contours"),
)
_PULLBACK_FRAMES = dict(zip(SIZES, (1, 4, 40), strict=True))


def speed():
    """Seconds, and the multiple of the time that Python takes for `IMPORTS`."""
    with TemporaryDirectory() as scratch:
        folder, blank = Path(scratch), dict.fromkeys(SIZES, "")
        for size in SIZES:
            _save_scans(folder, size)
        for name in COMMANDS:
            command(*_words(name, folder, "usual"))  # compiles
            # A small frame is too short for a slope with depth.
            sizes = [size for size in SIZES if (name, size) != ("spectral", "small")]
            times = {size: _against_imports(_words(name, folder, size)) for size in sizes}
            yield {"command": name} | blank | times
        yield {"command": "--help"} | blank | {"usual": _against_imports(["--help"])}


def first_runs():
    """Seconds on a usual frame with nothing compiled, and the multiple of those of `IMPORTS`."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _save_scans(folder, "usual")
        for name in COMMANDS:
            words, cache = _words(name, folder, "usual"), str(folder / name)
            own = command(*words, NUMBA_CACHE_DIR=cache)[0]
            imports = min(process("-c", IMPORTS)[0] for _ in range(2))
            yield {"command": name, "first run": f"{own:.1f} s, {own / imports:.1f}x"}


def _save_scans(folder, size):
    np.save(folder / f"{size}.npy", rf(SIZES[size]))
    np.save(folder / f"second {size}.npy", rf(SIZES[size], 1))
    pullback, _ = sst.simulate.artery(_PULLBACK_FRAMES[size], rng=0)
    np.save(folder / f"ivus {size}.npy", pullback.values)


def _words(name, folder, size):
    output = [] if name == "info" else ["-o", folder / "out", "--overwrite"]
    if name.startswith("ivus"):
        return [*name.split(), folder / f"ivus {size}.npy", "--fs", "200MHz", *output]
    second = folder / f"second {size}.npy"
    own = {"compare": [second], "spectral": ["--phantom", second, "--reference-attenuation", "0.5"]}
    scale = ["--fs", "20MHz", "--pitch", "0.2"]
    return [*name.split(), folder / f"{size}.npy", *own.get(name, []), *scale, *output]


def _against_imports(words):
    times = [(command(*words)[0], process("-c", IMPORTS)[0]) for _ in range(3)]
    own, imports = np.min(times, axis=0)
    return f"{own:.1f} s, {own / imports:.2f}x"
