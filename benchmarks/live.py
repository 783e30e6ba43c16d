"""The frame rate, latency and memory of a live stream, from a server on the loopback address."""

import itertools
import multiprocessing
import resource
import socket
import struct
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np

import specklestat as sst
from benchmarks import measuring

SECONDS = 5


def _send_frames(listener, shape, rate):
    """Send RF at a steady rate. The time stamp lies in the header, which the CRC leaves out."""
    import pyigtl

    messages = [pyigtl.ImageMessage(measuring.rf(shape, n).T[None]).pack() for n in range(4)]
    with listener.accept()[0] as link, suppress(OSError):
        start = time.monotonic()
        for number, message in enumerate(itertools.cycle(messages)):
            time.sleep(max(start + number / rate - time.monotonic(), 0))
            seconds, fraction = divmod(time.time(), 1)
            stamp = struct.pack(">II", int(seconds), int(fraction * 2**32))
            link.sendall(message[:34] + stamp + message[42:])


@contextmanager
def _serve(shape, rate):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        context = multiprocessing.get_context("fork")
        server = context.Process(target=_send_frames, args=(listener, shape, rate), daemon=True)
        server.start()
        try:
            yield f"igtl://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()


def speed():
    """RF of 2048 x 256 samples. The latency runs from the start of sending to the result."""
    whole = np.ones(measuring.SIZES["usual"], bool)
    region = whole & (np.arange(2048)[:, None] // 400 == 2) & (np.arange(256) // 80 == 1)
    cases = [
        ("adaptive map", 30, {}),
        ("adaptive map", 60, {}),
        ("adaptive map", 120, {}),
        ("map and a region", 30, {"roi": region}),
        ("map and comparison", 30, {"baseline": 0}),
    ]
    for name, rate, options in cases:
        with _serve(measuring.SIZES["usual"], rate) as address:
            results = sst.stream(address, kind="rf", **options)
            first = next(itertools.islice(results, 10, None))  # Earlier frames may compile.
            start, processor, latencies = time.monotonic(), time.process_time(), []
            while time.monotonic() < start + SECONDS:
                last = next(results)
                latencies.append(time.time() - float(last.scanner_time_s))
            elapsed, processor = time.monotonic() - start, time.process_time() - processor
            results.close()
        yield {
            "analysis": name,
            "frames sent a second": rate,
            "analysed a second": len(latencies) / elapsed,
            "skipped": int(last.skipped - first.skipped),
            "median latency (ms)": 1000 * float(np.median(latencies)),
            "95th percentile (ms)": 1000 * float(np.quantile(latencies, 0.95)),
            "processor time a frame (ms)": 1000 * processor / len(latencies),
        }


def memory():
    """The peak memory of the process over 10,000 analysed frames of 256 x 64 samples."""
    with _serve((256, 64), 400) as address:
        results = sst.stream(address, kind="rf")
        for count, _ in enumerate(itertools.islice(results, 10_000), 1):
            if count in (100, 1000, 5000, 10_000):
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                yield {
                    "frames": count,
                    "peak (kB)": peak // (1024 if sys.platform == "darwin" else 1),
                }
        results.close()
