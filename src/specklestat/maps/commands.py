"""The commands that map a scan's speckle and rank its models."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from specklestat.core.settings import Given
from specklestat.core.threads import set_threads
from specklestat.engine.frames import Frames
from specklestat.engine.roi import Roi
from specklestat.io.reader import read
from specklestat.maps import fit_report, report
from specklestat.maps.goodness_of_fit import GoodnessOfFit
from specklestat.maps.models import create_map_analysis, list_map_options
from specklestat.maps.regions.display import SATURATION_NOTE, format_region_table, has_saturation
from specklestat.maps.regions.summaries import RegionSummaries
from specklestat.report.maps import list_drawable_maps
from specklestat.report.recording import MAPS, Recording
from specklestat.toolkit.dicom_option import DICOM_FILES, MAP_FILE, DicomExport, DicomOption
from specklestat.toolkit.options import (
    Group,
    Mask,
    OutputOptions,
    Overwrite,
    Preparing,
    Reading,
    RoiOption,
    ScanFile,
    Threads,
    echo_cautions,
    echo_table,
    option,
    read_optional_mask,
)

WhichMap = Annotated[Given, Group(list_map_options, "Maps")]


def map_scan(
    file: ScanFile,
    out: OutputOptions,
    which: WhichMap,
    summary: Annotated[Given, Group(RegionSummaries.options)],
    preparing: Preparing,
    reading: Reading,
    roi: RoiOption = None,
    mask: Mask = None,
    dicom: DicomOption = False,
) -> None:
    analysis, scan = create_map_analysis(**which), read(file, **reading)
    percentiles = RegionSummaries(**summary).percentiles
    frames = Frames.of(scan, read_optional_mask(mask, scan), **preparing)
    regions = Roi.read(roi, scan, **preparing)
    export = DicomExport.plan(dicom, file, scan, MAP_FILE)
    with out.recording(frames, (*report.FILES, *DICOM_FILES), regions) as recording:
        table = report.map_recording(recording, analysis, regions.labels, percentiles=percentiles)
        export.write(recording.folder / MAPS, {MAP_FILE: list_drawable_maps(recording.result)[0]})
    echo_table(format_region_table(table))
    if has_saturation(table):
        typer.echo(SATURATION_NOTE)


def fit(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="One scan, or several to compare.")
    ],
    windows: Annotated[Given, Group(GoodnessOfFit.options)],
    preparing: Preparing,
    reading: Reading,
    output: Annotated[
        Path | None, option("A folder for the report and the tables.", "DIR", "--output", "-o")
    ] = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    roi: RoiOption = None,
) -> None:
    def opened(file: Path) -> tuple[Frames, Roi]:
        scan = read(file, **reading)
        return Frames.of(scan, downsampled=True, **preparing), Roi.read(roi, scan, **preparing)

    scoring = GoodnessOfFit(**windows)
    set_threads(threads)
    kept = OutputOptions(output, overwrite, threads).folder(fit_report.FILES) if output else None
    with kept or TemporaryDirectory() as folder:
        if len(files) > 1:
            scans = ((frames, region.labels) for frames, region in map(opened, files))
            echo_table(fit_report.fit_scans(scans, Path(folder), scoring))
            return
        frames, region = opened(files[0])
        recording = Recording(frames, Path(folder), roi=region)
        ranking = fit_report.fit_scan(recording, region.labels, scoring)
        echo_cautions(recording.scan)
        echo_table(ranking.table[fit_report.RANKING_COLUMNS])
        typer.echo(f"\nSpeckle class: {ranking.speckle_class}\n\nIn windows of {scoring.window}:")
        echo_table(ranking.windows)
