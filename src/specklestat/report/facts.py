"""The facts of a scan and the settings of a result, as rows of text for reports and `info`."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from specklestat.core.errors import NoDataError, as_flags
from specklestat.engine.frames import Frames
from specklestat.report.document import Report, format_cell
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import FURTHER, read_recorded_settings
from specklestat.scan.model import count_frames, select_typical_frame
from specklestat.scan.units import QUANTITIES
from specklestat.signal.clipping import NOTABLY_CLIPPED, measure_clipped_fraction
from specklestat.signal.noise import lines_are_unrelated
from specklestat.signal.samples import count_pulse_samples

KIND_NAMES = {"rf": "RF", "iq": "IQ", "envelope": "envelope", "bmode": "B-mode (log-compressed)"}
MEASURED = "measured from the speckle"
FactRow = tuple[str, str, str]
HEADER = ("", "value", "source")
BURNT_IN = (
    "Text that is burnt into an image, such as a patient's name, is blanked only outside the "
    "scanned area, and the blanking can fail. Check the figures before you share them."
)
_OF_PIXELS = {"sample_spacing": "pixel height", "pitch": "pixel width"}
_SETTING_UNITS = {
    **dict.fromkeys(("reference_attenuation", "attenuation_above"), "dB/cm/MHz"),
    "reference_backscatter": "1/(cm sr)",
    "attenuation_window": "mm",
}


def hides_probe(known: Acquisition) -> bool:
    """Whether a scan is a scan-converted image, whose grid is "linear" for any type of probe."""
    is_grid = known.converted and known.geometry == "linear"
    return is_grid and known.origin("geometry") != Origin.GIVEN


def list_scan_facts(scan: xr.DataArray) -> list[FactRow]:
    """List each fact of a scan, with its value and its source."""
    known, geometry, frames = Acquisition.of(scan), Geometry.of(scan), count_frames(scan)
    size = "{} samples x {} lines".format(*geometry.shape) + (
        f", {frames} frames" if frames > 1 else ""
    )
    shown = [(name, name, getattr(known, name)) for name in ("file", "format", "variable")]
    shown += [
        ("size", "size", f"{size}, {scan.dtype}"),
        ("axes", "stored axes", ", ".join(known.axes)),
    ]
    shown.append(("kind", "signal", KIND_NAMES[str(known.kind)]))
    sources, labels = {name: str(source) for name, source in known.sources.items()}, {}
    if hides_probe(known):
        sources["geometry"], labels = "its pixels do not show the type of probe", _OF_PIXELS
    shown.append(
        ("geometry", "geometry", "scan-converted image" if hides_probe(known) else known.geometry)
    )
    for name, quantity in QUANTITIES.items():
        if (value := getattr(known, name)) is not None:
            shown.append((name, labels.get(name, quantity.label), quantity.show(value)))
    rows = [(label, text, sources.get(name, "")) for name, label, text in shown if text]
    if known.kind == "rf" and known.sampling_rate and not known.fs:
        rate = QUANTITIES["fs"].show(known.sampling_rate)
        rows.append(("sampling rate", rate, "from the sample spacing"))
    if geometry.spacing:
        first, last = geometry.depths([0, geometry.shape[0] - 1])
        assumed = "assumed to start at 0" if known.start_depth is None else ""
        label, note = (
            ("z", "from the top of the image") if geometry.from_top else ("depth", assumed)
        )
        rows.append((label, f"{first:.4g} to {last:.4g} mm", note))
    if not geometry.calibrated:
        rows.append(("scale", "unknown", as_flags(f"for millimetres, give {geometry.lacking}")))
    return rows


def measure_signal_facts(scan: xr.DataArray) -> list[FactRow]:
    """Measure the middle frame's usable samples, resolution cell and pulse length."""
    known = Acquisition.of(scan)
    if known.kind == "bmode" or known.processed:
        return []
    frames, clipping = Frames.of(scan), []
    if fraction := measure_clipped_fraction(scan):
        clipping = [
            ("clipped samples", f"{fraction:.2%}", "of the first frame, at the amplifier's limit")
        ]
    try:
        frame = frames[len(frames) // 2].envelope
        size = frame.cell.size
    except NoDataError as error:
        return [*clipping, ("usable samples", "none", as_flags(str(error)))]
    assert frame.no_echo is not None
    unusable = f"{frame.no_echo.mean():.1%} hold no echo"
    if (rest := ~frame.usable & ~frame.no_echo).any():
        unusable += f", and {rest.mean():.1%} are missing or padding (runs of one value)"
    rows = [*clipping, ("usable samples", f"{frame.usable.mean():.1%}", unusable)]
    rows.append(("resolution cell", format_size(size, frames.geometry), MEASURED))
    if frame.pulse_length is None:
        samples, spacing = count_pulse_samples(frame), frames.geometry.spacing
        length = f"{samples:.3g} samples" + (f" ({samples * spacing:.3g} mm)" if spacing else "")
        rows.append(("pulse length", length, "from the cell"))
    return rows


def list_cautions(scan: xr.DataArray) -> list[str]:
    """List what a reader must know before trusting a result of this scan."""
    known = Acquisition.of(scan)
    notes = ["These data are simulated."] if known.simulated else []
    if known.kind == "bmode" and known.dynamic_range:
        notes.append(
            "Results are approximate: they come from B-mode, by undoing its log compression."
        )
    if (clipped := measure_clipped_fraction(scan)) > NOTABLY_CLIPPED:
        notes.append(
            f"{clipped:.1%} of the first frame is clipped, and was given its expected value."
        )
    return notes + list_unknowns(scan)


def list_unknowns(scan: xr.DataArray) -> list[str]:
    """List the cautions about facts that were guessed, or that are not known at all."""
    known, geometry, notes = Acquisition.of(scan), Geometry.of(scan), []
    judged = {"kind": known.kind, "axes": ",".join(known.axes), "geometry": known.geometry}
    if guessed := [
        f"{n} {value}" for n, value in judged.items() if known.origin(n) == Origin.GUESSED
    ]:
        notes.append(f"Guessed from the values: {'; '.join(guessed)}.")
    for name, quantity in QUANTITIES.items():
        if known.origin(name) == Origin.GIVEN and (reason := known.sources[name].reason):
            value = quantity.show(getattr(known, name))
            notes.append(f"The {quantity.label} is taken as {value}, though {reason}.")
    if known.kind in ("rf", "iq") and lines_are_unrelated(select_typical_frame(scan)):
        notes.append(
            "Neighbouring lines are unrelated, as they are in noise, which reads as m near 1. "
            "Check that the image shows echo."
        )
    if known.geometry == "ivus" and known.origin("geometry") == Origin.ASSUMED:
        notes.append("Nothing in this scan shows that it is polar IVUS. Check the image.")
    if not geometry.calibrated:
        notes.append(f"The scale is unknown. For millimetres, give {geometry.lacking}.")
    return notes


def start_report(subject: str, scan: xr.DataArray) -> Report:
    """Start a report on a scan with its cautions."""
    known = Acquisition.of(scan)
    name = known.file or ("a simulated scan" if known.simulated else "a scan")
    report = Report(f"{subject} of {name}")
    if notes := list_cautions(scan):
        report.warning(" ".join(notes))
    if known.converted:
        report.text(BURNT_IN)
    return report


def end_report(report: Report, settings: Iterable[Sequence[object]], scan: xr.DataArray) -> None:
    """End a report on a scan with its settings and the scan's facts."""
    report.heading("Settings")
    report.table(settings)
    report.heading("Scan")
    report.table(list_scan_facts(scan), HEADER)


def format_size(size: tuple[float, float], geometry: Geometry) -> str:
    """Write a size in samples and lines, and in mm at the middle depth if the scale is known."""
    text = f"{size[0]:.3g} samples x {size[1]:.3g} lines"
    if not (geometry.calibrated and geometry.spacing):
        return text
    across = size[1] * geometry.line_spacings()[geometry.shape[0] // 2]
    middle = "" if geometry.name == "linear" else " at mid depth"
    return f"{text} ({size[0] * geometry.spacing:.3g} x {across:.3g} mm{middle})"


def format_setting(name: str, value: Any) -> tuple[str, str]:
    """Write a setting's name and value in a reader's words and units."""
    if name == "band_mhz":
        return "band", "{:.3g} to {:.3g} MHz".format(*value)
    if name == "frequency":
        return name, QUANTITIES["fs"].show(value)
    if name == "reference_table":
        pairs = (f"{backscatter:g} at {megahertz:g} MHz" for megahertz, backscatter in value)
        return "reference table, in 1/(cm sr)", ", ".join(pairs)
    return name.replace("_", " "), f"{_format_value(value)} {_SETTING_UNITS.get(name, '')}".strip()


def _format_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_value, value))
    return f"{value:.10g}" if isinstance(value, float) else format_cell(value)


def list_settings(result: xr.Dataset) -> list[FactRow]:
    """List the settings that made a result, and the sizes that it measured."""
    settings, known = read_recorded_settings(result), Acquisition.of(result)
    for further in settings.pop(FURTHER, ()):
        model = further.pop("model", "also")
        settings["model"] = f"{settings.get('model')}, {model}"
        settings |= {f"{name} of {model}": value for name, value in further.items()}
    cell_source = Origin.GIVEN if settings.pop("cell", None) else MEASURED
    settings["band-pass"] = " to ".join(map(QUANTITIES["fs"].show, known.band)) or None
    settings |= {"tgc": known.tgc, "downsampling": known.downsampling}
    rows = [(*format_setting(*each), "") for each in settings.items() if each[1] is not None]
    for name, label, source in (
        ("cell", "resolution cell", cell_source),
        ("window", "(largest) window", ""),
    ):
        if f"{name}_samples" in result:
            samples, lines = (float(result[f"{name}_{n}"].median()) for n in ("samples", "lines"))
            rows.append((label, format_size((samples, lines), Geometry.of(result)), source))
    return rows
