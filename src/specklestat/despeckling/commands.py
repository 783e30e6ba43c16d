"""The command that removes speckle."""

from typing import Annotated

from specklestat.core.settings import Given
from specklestat.despeckling import report
from specklestat.despeckling.filters import Despeckling, prepare_despeckling
from specklestat.engine.roi import Roi
from specklestat.io.reader import read
from specklestat.toolkit.options import (
    Group,
    Mask,
    OutputOptions,
    Reading,
    RoiOption,
    ScanFile,
    echo_table,
    read_optional_mask,
)


def despeckle(
    file: ScanFile,
    out: OutputOptions,
    how: Annotated[Given, Group(Despeckling.options)],
    reading: Reading,
    roi: RoiOption = None,
    mask: Mask = None,
) -> None:
    analysis, scan = Despeckling(**how), read(file, **reading)
    frames, regions = prepare_despeckling(scan, read_optional_mask(mask, scan)), Roi.read(roi, scan)
    with out.recording(frames, report.FILES, regions) as recording:
        table = report.despeckle_recording(recording, analysis, regions.labels)
    echo_table(table)
