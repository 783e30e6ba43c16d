"""Options that read the same in every command."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from specklestat.cli.app import given_files, progress_bar
from specklestat.errors import InputError, as_flags

ScanFile = Annotated[Path, typer.Argument(metavar="FILE", help="The scan.", show_default=False)]
Text = str | None


def option(help: str, metavar: str | None = None, panel: str | None = None, *names: str) -> Any:
    """An option without a default to show."""
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False
    )


Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are there.")]
Threads = Annotated[int | None, option("Threads to use; all cores if not given.", "N")]
Roi = Annotated[Path | None, option("Regions to measure: a picture, an array or polygons.", "MASK")]
Mask = Annotated[Path | None, option("Use only the samples inside this mask.", "MASK")]
Band = Annotated[Text, option("Band-pass the RF, such as 2-5MHz.", "LOW-HIGH")]
Cell = Annotated[Text, option("The resolution cell; measured if not given.", "SAMPLESxLINES")]


def _fact(help: str, metavar: str) -> Any:
    return option(help, metavar, "What the file lacks (these override it)")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a scan."""

    variable: Annotated[Text, _fact("The array to read.", "NAME")] = None
    kind: Annotated[Text, _fact("rf, iq, envelope or bmode.", "KIND")] = None
    axes: Annotated[Text, _fact("The stored axes, such as line,depth.", "AXES")] = None
    geometry: Annotated[Text, _fact("linear, convex or ivus.", "NAME")] = None
    fs: Annotated[Text, _fact("Sampling rate, such as 40MHz.", "RATE")] = None
    sound_speed: Annotated[Text, _fact("Sound speed; 1540 if unknown.", "M/S")] = None
    sample_spacing: Annotated[Text, _fact("Depth from sample to sample.", "MM")] = None
    pitch: Annotated[Text, _fact("Distance from line to line.", "MM")] = None
    probe_radius: Annotated[
        Text, _fact("Radius of a convex probe; 0 for a phased array.", "MM")
    ] = None
    sector_angle: Annotated[Text, _fact("Angle from the first line to the last.", "DEG")] = None
    start_depth: Annotated[Text, _fact("Depth of the first sample.", "MM")] = None
    pulse_length: Annotated[Text, _fact("Pulse length; measured if unknown.", "MM")] = None
    frame_spacing: Annotated[Text, _fact("Distance from slice to slice.", "MM")] = None
    frame_rate: Annotated[Text, _fact("Frames a second.", "RATE")] = None
    center_frequency: Annotated[Text, _fact("The probe's frequency.", "RATE")] = None
    dynamic_range: Annotated[Text, _fact("Undo a picture's compression, approximately.", "DB")] = (
        None
    )
    white_level: Annotated[Text, _fact("A picture's white, such as 4095.", "LEVEL")] = None
    shape: Annotated[Text, _fact("For a file without a header, such as 256x2048.", "SHAPE")] = None
    dtype: Annotated[Text, _fact("And its type, such as int16.", "TYPE")] = None
    frames: Annotated[Text, option("Use only these frames, from 0: 5, or 10:20.", "RANGE")] = None

    @property
    def hints(self) -> dict[str, Any]:
        """The options that were given, as `read` takes them."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def read(self, path: Path) -> Any:
        """The scan in a file."""
        from specklestat.io.reading import read

        return read(path, **self.hints)


@dataclass(frozen=True)
class SignalOptions:
    """How to get from a scan to the samples that are analysed."""

    band: Band = None
    cell: Cell = None
    exclude: Annotated[bool, typer.Option(help="Leave out regions without usable echo.")] = True

    def frames(self, scan: Any, mask: Any = None, downsampled: bool = False) -> Any:
        """The scan's envelopes."""
        from specklestat.signal.analysis import Envelopes
        from specklestat.signal.detection import envelope

        return Envelopes.of(
            envelope(scan, band=self.band), mask, self.cell, self.exclude, downsampled
        )


@dataclass(frozen=True)
class OutputOptions:
    """Where results go."""

    output: Annotated[Path, option("The folder for the results.", "DIR", None, "--output", "-o")]
    overwrite: Overwrite = False
    threads: Threads = None

    @contextmanager
    def folder(self, names: Iterable[str]) -> Iterator[Path]:
        """A folder whose files reach the output only if all goes well."""
        from specklestat.io.folder import output_folder, would_replace
        from specklestat.threads import set_threads

        set_threads(self.threads)
        names = list(names)
        for path in given_files.get():
            if would_replace(self.output, names, path):
                raise InputError(f"The results would replace {path}. Choose another `output=`.")
        with output_folder(self.output, names, overwrite=self.overwrite) as scratch:
            yield scratch
        written = [name for name in names if (self.output / name).exists()]
        typer.echo(f"Wrote {', '.join(written)} in {self.output}")

    @contextmanager
    def recording(self, scan: Any, frames: Any, names: Iterable[str]) -> Iterator[Any]:
        """A scan to be analysed into the output, with a progress bar."""
        from specklestat.workflows.recording import Recording

        echo_cautions(scan)
        with self.folder(names) as folder, progress_bar("frames") as progress:
            yield Recording(scan, frames, folder, progress)


@dataclass(frozen=True)
class MapOptions:
    """Which map to make."""

    model: Annotated[
        Text, option("nakagami (default), homodyned-k, gamma, entropy or fit.", "NAME")
    ] = None
    method: Annotated[
        Text, option("adaptive (default), mkl, window, wmc, wmc-large or gkf.", "NAME")
    ] = None
    window: Annotated[Text, option("Such as 33x9, 5mm, 8cells or 3pulses.", "SIZE")] = None
    estimator: Annotated[Text, option("corrected (default), ml or moments.", "NAME")] = None
    bandwidth: Annotated[float | None, option("GKF's kernel width (0.05).", "SHARE")] = None
    bins: Annotated[int | None, option("Histogram bins, for entropy and fit (30).", "N")] = None
    limits: Annotated[Text, option("The amplitudes that entropy's bins span.", "LOW,HIGH")] = None

    def analysis(self) -> Any:
        """The analysis of one frame that these options ask for."""
        from specklestat.maps.models import map_analysis

        options: dict[str, Any] = asdict(self) | {"limits": pair_of("limits", self.limits)}
        return map_analysis(**options)


def echo_cautions(scan: Any) -> None:
    """Say what must be known before a result of this scan is trusted."""
    from specklestat.report.facts import cautions

    for caution in cautions(scan):
        typer.echo(f"Note: {as_flags(caution)}", err=True)


def mask_of(path: Path | None, scan: Any, *, empty: bool = False) -> Any:
    """The mask in a file, if one was named."""
    from specklestat.io.masks import read_mask

    return None if path is None else read_mask(path, scan, allow_empty=empty)


def pair_of(name: str, text: str | None) -> tuple[float, float] | None:
    """Two numbers separated by a comma."""
    if text is None:
        return None
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise InputError(f"`{name}=` is two numbers with a comma between; got {text!r}.") from None
    return first, second
