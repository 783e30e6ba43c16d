"""The one thread pool that compiled kernels run on."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache, partial
from itertools import islice
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Generic, TypeVar

from specklestat.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
# This many items are queued, so that no thread waits while the caller uses a result.
_ITEMS_PER_THREAD = 2
_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Use `count` threads from now on. None restores the default.

    The default is ``SPECKLESTAT_THREADS`` if that is set, else every core that this process
    may use. Results do not depend on the count.

    Parameters
    ----------
    count : int or None

    Examples
    --------
    >>> set_threads(1)
    >>> set_threads(None)
    """
    global _chosen
    if count is not None and count < 1:
        raise InputError(f"`threads=` must be at least 1; got {count}.")
    _chosen = count


def count_threads() -> int:
    """Return the number of threads that the kernels use."""
    return _chosen or _count_default_threads()


@cache
def _count_default_threads() -> int:
    if stated := os.environ.get("SPECKLESTAT_THREADS"):
        if not stated.isdecimal() or int(stated) < 1:
            raise InputError(f"SPECKLESTAT_THREADS must be 1 or more; got {stated!r}.")
        return int(stated)
    from loky import cpu_count  # It respects processor affinity and a container's quota.

    return cpu_count()


@cache
def _pool(helpers: int) -> "SimpleQueue[Callable[[], None]]":
    """Start the helper threads, and return the queue of jobs that they serve."""
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for _ in range(helpers):
        Thread(target=serve, name="specklestat", daemon=True).start()
    return jobs


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits no threads.


def run_each(task: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `task` on every item, in parallel.

    The calling thread takes part and waits only for items that a helper has begun, so nested
    calls cannot deadlock. After an error no further item is begun, and Ctrl-C waits for none.
    """
    waiting = iter(items)
    done: SimpleQueue[None] = SimpleQueue()
    errors: list[BaseException] = []

    def drain(caught: type[BaseException] = BaseException) -> None:
        for item in waiting:
            try:
                if not errors:
                    task(item)
            except caught as error:
                errors.append(error)
            done.put(None)

    count = count_threads()
    try:
        for _ in range(min(count, len(items)) - 1):
            _pool(count - 1).put(drain)
        drain(Exception)
        for _ in items:
            done.get()
    except BaseException as interruption:
        errors.append(interruption)
        raise
    if errors:
        raise errors[0]


class _Job(Generic[Result]):
    """A call that the first free thread makes."""

    def __init__(self, call: Callable[[], Result]) -> None:
        self.future: Future[Result] = Future()
        self._call, self._claim = call, Lock()

    def claim(self) -> bool:
        """Reserve the job. Only the first caller succeeds."""
        return self._claim.acquire(blocking=False)

    def run(self, caught: type[BaseException] = BaseException) -> None:
        """Make the call, unless another thread has claimed it."""
        if self.claim():
            try:
                self.future.set_result(self._call())
            except caught as error:
                self.future.set_exception(error)


def map_in_parallel(task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield the result of `task` for each item, in order, with a few items in flight.

    The pool works ahead while the caller uses a result. While the next result is not ready, the
    calling thread works too.
    """
    count, source = count_threads(), iter(items)
    jobs: deque[_Job[Result]] = deque()
    try:
        while True:
            for item in islice(source, _ITEMS_PER_THREAD * count - len(jobs)):
                jobs.append(job := _Job(partial(task, item)))
                # The first job is left to this thread, so that a single item has the whole pool.
                if count > 1 and len(jobs) > 1:
                    _pool(count - 1).put(job.run)
            if not jobs:
                return
            for job in jobs:
                if not jobs[0].future.done():
                    job.run(Exception)
            yield jobs.popleft().future.result()
    finally:
        for job in jobs:
            job.claim()  # Cancel the jobs whose results will not be used.


def run_spans(task: Callable[[int, int], object], length: int, span: int) -> None:
    """Call ``task(start, stop)`` in parallel, for consecutive spans that cover `length`."""
    if 0 < length <= span:
        task(0, length)
    else:
        run_each(lambda start: task(start, min(start + span, length)), range(0, length, span))


def choose_even_span(length: int, least: int) -> int:
    """Divide `length` evenly among the free threads, in spans that are at least `least` long."""
    count = count_threads()
    is_busy = count > 1 and not _pool(count - 1).empty()  # Jobs are waiting for every helper.
    return max(length if is_busy else math.ceil(length / count), least)


def list_shrinking_spans(length: int, least: int) -> list[tuple[int, int]]:
    """Cover `length` with spans that get shorter, so that all threads finish together."""
    spans, start, threads = [], 0, count_threads()
    while start < length:
        stop = start + max((length - start) // (2 * threads - 1), least)
        stop = length if length - stop < least // 2 else stop
        spans.append((start, stop))
        start = stop
    return spans
