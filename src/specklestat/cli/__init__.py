"""The command line. It holds no logic, and imports what a command needs only when that runs."""

# In the order of --help.
from specklestat.cli import scans, studies, experiments, ivus  # isort: skip
from specklestat.cli.app import app, main

__all__ = ["app", "experiments", "ivus", "main", "scans", "studies"]
