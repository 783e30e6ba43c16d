import os
import subprocess
import sys
import time

import dask
import pytest
from distributed import LocalCluster
from filelock import FileLock

from specklestat import InputError
from specklestat.study import workers
from specklestat.study.records import ScanRecord

pytestmark = pytest.mark.slow
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
# As on Windows, the worker's parent seems to stay. It holds a lock for as long as it lives.
ORPHAN = """
import os, time
from filelock import FileLock
from specklestat.study.workers import run_jobs

def job():
    parent = os.getppid()
    os.getppid = lambda: parent
    with FileLock("lock"):
        print("working", flush=True)
        time.sleep(120)

list(run_jobs([job], 1, None))
"""


def healthy_and_deadly():
    return [
        lambda: time.sleep(0.5) or ScanRecord("a"),
        lambda: os._exit(1),
        lambda: ScanRecord("c"),
    ]


def test_only_the_scan_that_kills_its_worker_is_blamed():
    records = dict(workers.run_jobs(healthy_and_deadly(), 2, None))
    assert [records[0].key, records[2].key] == ["a", "c"] and "died" in records[1].error


def test_nor_is_its_neighbour_on_a_cluster():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster,
    ):
        records = dict(workers.run_jobs(healthy_and_deadly(), None, cluster.scheduler_address))
    assert [records[0].key, records[2].key] == ["a", "c"] and "died" in records[1].error


def test_no_scan_is_blamed_for_workers_that_cannot_start(monkeypatch):
    monkeypatch.setattr(workers, "_end_with_parent", lambda _: os._exit(1))
    with pytest.raises(InputError, match="even without a scan"):
        list(workers.run_jobs([ScanRecord], 1, None))


def test_a_lost_scheduler_gets_a_message():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
    ):
        jobs = [ScanRecord] + [lambda: time.sleep(1) or ScanRecord()] * 50
        with pytest.raises(InputError, match="was lost"):
            for _ in workers.run_jobs(jobs, None, cluster.scheduler_address):
                cluster.sync(cluster.scheduler.close)


def test_a_worker_ends_with_its_parent(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", ORPHAN], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as parent:
        assert parent.stdout.readline() == "working\n"
        parent.kill()
    with FileLock(tmp_path / "lock", timeout=30) as lock:
        assert lock.is_locked
