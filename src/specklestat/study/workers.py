"""Running a study's jobs in this process, in local processes, or on a Dask cluster."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from specklestat.core.errors import InputError
from specklestat.core.threads import count_threads, set_threads
from specklestat.study.records import ScanRecord

Task = Callable[[], ScanRecord]
Finished = Generator[tuple[int, ScanRecord], None, None]  # Each job's number and record.

_JOBS_WORTH_A_PROCESS = 24  # Starting a process takes about as long as this many frames.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_TRIES_ALONE = 2  # One crash may have had another cause.
_KILLED = "Its worker died each time that it was tried alone, perhaps for lack of memory."


@dataclass(frozen=True)
class _Pool:
    """A set of workers, on this machine or on a cluster."""

    executor: Callable[[], AbstractContextManager[Executor]]
    crash: type[Exception]  # What a job's result raises if its worker crashed.
    suspects: int  # How many of the first unfinished jobs may have been running at a crash.


def run_jobs(jobs: Sequence[Task], workers: int | None, scheduler: str | None) -> Finished:
    """Run every job, and yield each one's number and record when it finishes."""
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("`workers=` is 1 or more, and is for this machine; a cluster has its own.")
    count = min(workers or min(count_threads(), len(jobs) // _JOBS_WORTH_A_PROCESS), len(jobs))
    if scheduler:
        with _connect_to_cluster(scheduler, len(jobs)) as pool:
            yield from _run_with_retries(pool, jobs)
    elif workers or count > 1:
        pool = _Pool(partial(_start_processes, count), BrokenExecutor, count + 1)
        yield from _run_with_retries(pool, jobs)
    else:
        yield from enumerate(job() for job in jobs)


def _run_with_retries(pool: _Pool, jobs: Sequence[Task]) -> Finished:
    """Run the jobs. A crashed worker fails all pending jobs, so retry each suspect on its own."""
    waiting = dict(enumerate(jobs))
    while waiting:
        for number, record in _attempt(pool, waiting):
            del waiting[number]
            yield number, record
        for suspect in list(waiting)[: pool.suspects]:
            yield suspect, _run_alone(pool, waiting.pop(suspect))


def _run_alone(pool: _Pool, job: Task) -> ScanRecord:
    """Run one job on its own. It is blamed for a crash only if an empty job succeeds."""
    for _ in range(_TRIES_ALONE):
        if records := dict(_attempt(pool, {0: job})):
            return records[0]
    if not dict(_attempt(pool, {0: ScanRecord})):
        raise InputError(
            "Workers die even without a scan. Finished scans are kept.",
            "Check that the workers have enough memory, and this version of specklestat.",
        )
    return ScanRecord(error=_KILLED)


def _attempt(pool: _Pool, jobs: dict[int, Task]) -> Finished:
    """Try the jobs once, and yield the results of those whose worker did not crash."""
    with pool.executor() as executor:
        numbers = {}
        with suppress(pool.crash):
            for number, job in jobs.items():
                numbers[executor.submit(_run_on_one_thread, job)] = number
        for future in as_completed(numbers):
            if not isinstance(future.exception(), pool.crash):
                yield numbers[future], future.result()


def _run_on_one_thread(job: Task) -> ScanRecord:
    set_threads(1)
    return job()


@contextmanager
def _start_processes(count: int) -> Iterator[Executor]:
    from loky import ProcessPoolExecutor

    lifeline, held = Pipe(duplex=False)
    with lifeline, held:
        executor = ProcessPoolExecutor(
            count, env=_ONE_THREAD, initializer=_end_with_parent, initargs=(lifeline,)
        )
        try:
            yield executor
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise
        executor.shutdown()


def _end_with_parent(lifeline: Connection) -> None:
    """Make a worker ignore Ctrl-C, which its parent handles, and exit when its parent does.

    Every system closes a dead process's end of a pipe, while on Windows `os.getppid` never changes.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _connect_to_cluster(scheduler: str, job_count: int) -> Iterator[_Pool]:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "`scheduler=` needs the extra cluster.", 'Run pip install ".[cluster]" in a clone.'
        ) from None
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:  # Closing the client cancels the jobs that are left.
        executor = client.get_executor(pure=False)
        try:
            yield _Pool(lambda: nullcontext(executor), distributed.KilledWorker, job_count)
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            with _silence_logger("distributed.client"):  # It would log a traceback.
                client.close()
            raise InputError(
                f"The Dask scheduler at {scheduler} was lost. Finished scans are kept.",
                "Start it again, and run the same command.",
            ) from None


@contextmanager
def _silence_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
