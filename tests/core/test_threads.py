import threading

import loky
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specklestat as sst
from specklestat.core import threads
from specklestat.core.threads import list_shrinking_spans


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_nothing_is_begun_after_an_error(error, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 1)
    begun = []

    def task(item):
        begun.append(item)
        raise error

    with pytest.raises(error):
        threads.run_each(task, range(100))
    assert begun == [0]


def test_ctrl_c_does_not_wait_for_a_helper(monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 2)
    begun, released, ended = (threading.Event() for _ in range(3))
    caller = threading.current_thread()

    def task(_):
        if threading.current_thread() is caller:
            begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        released.wait(60)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        threads.run_each(task, range(100))
    assert begun.is_set() and not ended.is_set()
    released.set()


def test_the_default_count_is_the_one_that_heeds_a_quota(monkeypatch):
    monkeypatch.delenv("SPECKLESTAT_THREADS", raising=False)
    monkeypatch.setattr(loky, "cpu_count", lambda: 37)
    assert threads._count_default_threads.__wrapped__() == 37


@given(st.integers(1, 9000), st.integers(1, 500), st.integers(1, 16))
def test_shrinking_spans_cover_everything_once(length, least, threads):
    sst.set_threads(threads)
    try:
        spans = list_shrinking_spans(length, least)
    finally:
        sst.set_threads(None)
    assert [row for span in spans for row in range(*span)] == list(range(length))
    assert len(spans) == 1 or min(stop - start for start, stop in spans) >= least // 2
