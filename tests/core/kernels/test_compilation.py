import errno
import importlib.util
import pickle
import sys
import tempfile

import numba
import pytest

SOURCE = """
from specklestat.core.kernels.compilation import kernel

@kernel
def inner(x):
    return 2 * x

@kernel
def outer(x):
    if x < 0:
        raise ValueError("negative")
    return inner(x) + 1
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import the kernels as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "sample.py").write_text(SOURCE)

    def imported():
        spec = importlib.util.spec_from_file_location("sample", tmp_path / "sample.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "sample", module)
        spec.loader.exec_module(module)
        return module

    return imported


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("spoil", [lambda _: b"", lambda data: data[:-40], lambda _: b"rubbish"])
def test_a_spoilt_cache_is_written_anew(load, tmp_path, pattern, spoil):
    assert load().outer(1) == 3
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(spoil(path.read_bytes()))
    assert load().outer(2) == 5
    mended = load().outer
    assert mended(3) == 7 and mended.compiled.stats.cache_hits


def test_kernels_run_where_nothing_can_be_written(load, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Numba's test of a folder
    assert load().outer(1) == 3 and not list(tmp_path.rglob("*.nbi"))


def test_a_kernels_own_error_is_no_fault_of_the_cache(load):
    outer = load().outer
    before = outer.compiled
    with pytest.raises(ValueError, match="negative"):
        outer(-1)
    assert outer.compiled is before and pickle.loads(pickle.dumps(outer)) is outer
