"""The command that describes a file. It stands apart, so that it imports nothing that draws."""

from specklestat.io.reading import read
from specklestat.report.facts import scan_facts, signal_facts
from specklestat.toolkit.options import Reading, ScanFile
from specklestat.toolkit.printing import echo_rows


def info(file: ScanFile, reading: Reading) -> None:
    scan = read(file, **reading)
    echo_rows([*scan_facts(scan), *signal_facts(scan)])
