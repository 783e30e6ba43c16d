import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from specklestat.cli import app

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
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
