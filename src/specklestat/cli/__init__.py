"""The command line. It holds no logic, and imports what a command needs only when that runs."""

from specklestat.cli.app import build_app, main

__all__ = ["build_app", "main"]
