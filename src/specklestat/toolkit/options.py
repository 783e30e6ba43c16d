"""Options that read the same in every command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.settings import Given, Option
from specklestat.core.threads import set_threads
from specklestat.engine.folder import BIBLIOGRAPHY, FIGURES, METHODS, output_folder
from specklestat.engine.frame import Preparation
from specklestat.engine.frames import Frames
from specklestat.engine.roi import Roi
from specklestat.io.masks import read_mask
from specklestat.io.reading import READ_OPTIONS
from specklestat.report.recording import Recording
from specklestat.toolkit.printing import echo_cautions, progress_bar


@dataclass(eq=False)
class Group:
    """Options that a command takes from a settings class or a table, and passes on together."""

    options: Callable[[], Mapping[str, Option]]
    panel: str | None = None


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    """An option without a default to show."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


ScanFile = Annotated[Path, typer.Argument(metavar="FILE", help="The scan.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are there.")]
Threads = Annotated[int | None, option("Threads to use; all cores if not given.", "N")]
RoiOption = Annotated[
    Path | None,
    option("Regions to measure: a mask, a name such as liver, or x=-9..9mm,z=30..60mm.", "MASK"),
]
Mask = Annotated[Path | None, option("Use only the samples inside this mask.", "MASK")]
Reading = Annotated[Given, Group(READ_OPTIONS.copy, "How to read the file (these override it)")]
Preparing = Annotated[Given, Group(Preparation.options, "Which samples are analysed")]


@dataclass(frozen=True)
class OutputOptions:
    """Where results go."""

    output: Annotated[Path, option("The folder for the results.", "DIR", "--output", "-o")]
    overwrite: Overwrite = False
    threads: Threads = None

    @contextmanager
    def folder(self, names: Sequence[str]) -> Iterator[Path]:
        """A folder whose files reach the output only if all goes well."""
        set_threads(self.threads)
        with output_folder(self.output, names, overwrite=self.overwrite) as scratch:
            yield scratch
            beside = METHODS, BIBLIOGRAPHY, f"{FIGURES}/"
            written = [name for name in (*names, *beside) if (scratch / name).exists()]
        typer.echo(f"Wrote {', '.join(written)} in {self.output}")

    @contextmanager
    def recording(
        self, frames: Frames, names: Sequence[str], roi: Roi | None = None
    ) -> Iterator[Recording]:
        """A scan to be analysed into the output, with a progress bar."""
        with self.folder(names) as folder, progress_bar("frames") as progress:
            recording = Recording(frames, folder, progress, roi=roi or Roi())
            echo_cautions(recording.scan)
            yield recording


def mask_of(path: Path | None, scan: xr.DataArray, *, empty: bool = False) -> Array | None:
    """The mask in a file, if one was named."""
    return None if path is None else read_mask(path, scan, allow_empty=empty)


SeedOption = Annotated[
    int, typer.Option(help="The same seed gives the same data.", metavar="N", min=0)
]
