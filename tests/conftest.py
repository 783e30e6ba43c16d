import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from specklestat.cli import build_app
from specklestat.engine.registry import load_subjects

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

DATA = Path(os.environ.get("SPECKLESTAT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def data():
    """The folder of real scans, which is no part of the project."""
    if not DATA.is_dir():
        pytest.skip("real scans are not available")
    return DATA


@pytest.fixture
def run():
    """Run a command, require its exit status, and return what it printed."""

    def invoke(*words, status=0):
        result = CliRunner().invoke(
            build_app(), [str(word) for word in words], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture
def installed_subject(tmp_path, monkeypatch):
    """Install the subject of docs/architecture.md as a package of its own would be."""
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")
    (tmp_path / "speckle_snr.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    (record := tmp_path / "speckle_snr-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: speckle-snr\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[specklestat.subjects]\nsnr = speckle_snr:SUBJECT\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    load_subjects.cache_clear()
    yield
    load_subjects.cache_clear()
    sys.modules.pop("speckle_snr", None)
