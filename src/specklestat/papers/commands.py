"""Commands that compare models and try them on simulations."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from specklestat.core.settings import Given
from specklestat.core.threads import set_threads
from specklestat.engine.frames import Frames
from specklestat.io.reading import read
from specklestat.lesions.parenchyma import Roi
from specklestat.maps import fit_report as fitting
from specklestat.maps.fit_quality import FitQuality
from specklestat.report.recording import Recording
from specklestat.simulate import export as simulating
from specklestat.toolkit.options import (
    Group,
    OutputOptions,
    Overwrite,
    Preparing,
    Reading,
    RoiOption,
    Threads,
    option,
)
from specklestat.toolkit.printing import echo_cautions, echo_rows, echo_table, progress_bar

SeedOption = Annotated[
    int, typer.Option(help="The same seed gives the same data.", metavar="N", min=0)
]


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the results.", metavar="DIR")
    ] = Path("demo"),
    overwrite: Overwrite = False,
) -> None:
    from specklestat.papers import demo

    with OutputOptions(output, overwrite).folder(demo.FILES) as folder:
        demo.run_demo(folder)
    typer.echo(f"Open {output / 'report.html'} in a browser.")


def fit(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="One scan, or several to compare.")
    ],
    windows: Annotated[Given, Group(FitQuality.options)],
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

    scoring = FitQuality(**windows)
    set_threads(threads)
    kept = OutputOptions(output, overwrite, threads).folder(fitting.FILES) if output else None
    with kept or TemporaryDirectory() as folder:
        if len(files) > 1:
            scans = ((frames, region.labels) for frames, region in map(opened, files))
            echo_table(fitting.fit_scans(scans, Path(folder), scoring))
            return
        frames, region = opened(files[0])
        recording = Recording(frames, Path(folder), roi=region)
        ranking = fitting.fit_scan(recording, region.labels, scoring)
        echo_cautions(recording.scan)
        echo_table(ranking.table[fitting.RANKING_COLUMNS])
        typer.echo(f"\nSpeckle class: {ranking.speckle_class}\n\nIn windows of {scoring.window}:")
        echo_table(ranking.windows)


def simulate(
    out: OutputOptions,
    how: Annotated[Given, Group(simulating.Phantom.options)],
    phantom: Annotated[
        str,
        typer.Argument(
            metavar="PHANTOM", help="liver, fatty-liver, reference, artery, texture or walk."
        ),
    ] = "liver",
    seed: SeedOption = 0,
) -> None:
    with out.folder(simulating.FILES) as folder:
        simulating.write_phantom(folder, simulating.Phantom(name=phantom, seed=seed, **how))


def reproduce(
    out: OutputOptions,
    reading: Reading,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer and smaller phantoms.")] = False,
    scans: Annotated[
        Path | None, option("Your own IVUS frames: a folder or a manifest.", "PATH")
    ] = None,
    seed: SeedOption = 0,
) -> None:
    from specklestat.papers import report as reproducing

    with out.folder(reproducing.FILES) as folder, progress_bar("studies") as progress:
        studies = reproducing.reproduce(
            folder, progress, quick=quick, seed=seed, scans=scans, hints=reading
        )
    typer.echo(reproducing.tally(studies))
    echo_rows((each.verdict, each.claim) for study in studies.values() for each in study.claims)
