"""Clocks, and the frames that are timed."""

import os
import subprocess
import sys
import time

import numpy as np

from specklestat.simulate import backscatter
from specklestat.simulate.speckle import modulated

SIZES = {"small": (256, 128), "usual": (2048, 256), "large": (6400, 820)}
CELL = (6.5, 2.2)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(*calls, budget=1.5):
    """The best time of each call. They take turns, so that a busy machine slows them alike."""
    for call in calls:
        call()  # it may compile
    times = []
    while len(times) < 2 or (np.sum(times) < budget and len(times) < 30):
        times.append([seconds(call) for call in calls])
    return np.min(times, axis=0).tolist()


def process(*arguments, **environment):
    """The seconds and the peak bytes of a Python process."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | environment, **quiet) as child:
        complaints = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(complaints)
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def command(*words, **environment):
    return process("-m", "specklestat", *words, **environment)


def echo(shape, seed=0):
    """Baseband echo that fades with depth, with a sparse and a bright inclusion."""
    z, x = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")
    density = np.where(np.hypot(z - 0.4, x - 0.3) < 0.14, 1.5, 14)
    decibels = 7 * (np.hypot(z - 0.65, x - 0.7) < 0.11) - 12 * z
    return backscatter(density, 10 ** (decibels / 10), CELL, rng=seed)


def envelope(shape, seed=0):
    return np.abs(echo(shape, seed)).astype(np.float32)


def rf(shape, seed=0):
    return np.rint(2000 * modulated(echo(shape, seed), 0.22)).astype(np.int16)
