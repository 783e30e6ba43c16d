"""What is known about a scan and how a result was made, as rows of text."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from specklestat.errors import NoDataError, as_flags
from specklestat.maps.sizes import pulse_samples
from specklestat.report.document import Report
from specklestat.scan import model
from specklestat.scan.geometry import Geometry
from specklestat.scan.units import QUANTITIES
from specklestat.signal.analysis import Envelopes
from specklestat.signal.clipping import NOTABLY_CLIPPED, first_clipped_share
from specklestat.signal.ivus import AS_IVUS
from specklestat.signal.usable import is_coarse

KIND_NAMES = {"rf": "RF", "iq": "IQ", "envelope": "envelope", "bmode": "B-mode (log-compressed)"}
MEASURED = "measured from the speckle"
Row = tuple[str, str, str]
HEADER = ("", "value", "source")


def scan_facts(scan: xr.DataArray) -> list[Row]:
    """Each fact, its value and where it came from."""
    attrs, sources, geometry = scan.attrs, model.sources(scan), Geometry.of(scan)
    rows = [
        (name, str(attrs[name]), "") for name in ("file", "format", "variable") if name in attrs
    ]
    frames = model.frame_count(scan)
    size = "{} samples x {} lines".format(*geometry.shape) + f", {frames} frames" * (frames > 1)
    rows.append(("size", f"{size}, {scan.dtype}", ""))
    shown = {**attrs, "kind": KIND_NAMES[attrs["kind"]]}
    for name, label in (("axes", "stored axes"), ("kind", "signal"), ("geometry", "geometry")):
        if name in attrs:
            rows.append((label, shown[name], sources.get(name, "")))
    for name, quantity in QUANTITIES.items():
        if name in attrs:
            rows.append((quantity.label, quantity.show(attrs[name]), sources.get(name, "")))
    if "fs" not in attrs and attrs["kind"] == "rf" and (fs := model.sampling_rate(attrs)):
        rows.append(("sampling rate", QUANTITIES["fs"].show(fs), "from the sample spacing"))
    if geometry.spacing:
        first, last = geometry.depths([0, geometry.shape[0] - 1])
        assumed = "" if "start_depth" in attrs else "assumed to start at 0"
        rows.append(("depth", f"{first:.4g} to {last:.4g} mm", assumed))
    if not geometry.calibrated:
        rows.append(("scale", "unknown", as_flags(f"for millimetres, give {geometry.lacking}")))
    return rows


def signal_facts(scan: xr.DataArray) -> list[Row]:
    """What the middle frame's speckle shows: usable samples, the cell and the pulse length."""
    if scan.attrs["kind"] == "bmode" or "processed" in scan.attrs:
        return []
    frames = Envelopes.of(model.frame_at(scan, model.frame_count(scan) // 2), exclude=True)
    try:
        frame = frames.frame()
        size = frame.cell.size
    except NoDataError as error:
        return [("usable samples", "none", as_flags(str(error)))]
    void = f"{np.mean(frame.no_echo):.1%} hold no echo"  # type: ignore[arg-type]
    rows = [("usable samples", f"{frame.usable.mean():.1%}", void)]
    rows.append(("resolution cell", size_text(size, frames.geometry), MEASURED))
    if frame.pulse_length is None:
        samples, spacing = pulse_samples(frame), frames.geometry.spacing
        length = f"{samples:.3g} samples" + (f" ({samples * spacing:.3g} mm)" if spacing else "")
        rows.append(("pulse length", length, "from the cell"))
    return rows


def cautions(scan: xr.DataArray) -> list[str]:
    """What must be known before a result of this scan is trusted."""
    notes = ["These data are simulated."] * ("simulated" in scan.attrs)
    if scan.attrs["kind"] == "bmode" and "dynamic_range" in scan.attrs:
        notes.append(
            "Results are approximate: they come from a picture, by undoing its compression."
        )
    sources, geometry = model.sources(scan), Geometry.of(scan)
    guessed = [
        f"{name} {scan.attrs[name]}".replace(", ", ",")
        for name in ("kind", "axes", "geometry")
        if sources.get(name, "").startswith(model.GUESSED)
    ]
    if guessed:
        notes.append(f"Guessed from the values: {'; '.join(guessed)}.")
    if sources.get("geometry", "").endswith(AS_IVUS):
        notes.append("Nothing in this scan shows that it is polar IVUS. Check the picture.")
    if scan.attrs["kind"] == "envelope" and is_coarse(model.filled_frames(scan, 1)[0]):
        notes.append("The envelope is rounded to a few whole numbers, which raises m.")
    share = first_clipped_share(scan)
    if share > NOTABLY_CLIPPED:
        notes.append(
            f"{share:.1%} of the first frame is clipped, which can raise m and lower omega."
        )
    if not geometry.calibrated:
        notes.append(f"The scale is unknown. For millimetres, give {geometry.lacking}.")
    return notes


def opening(subject: str, scan: xr.DataArray) -> Report:
    """A report on a scan, with its cautions."""
    name = scan.attrs.get("file", "a simulated scan" if "simulated" in scan.attrs else "a scan")
    report = Report(f"{subject} of {name}")
    if notes := cautions(scan):
        report.warning(" ".join(notes))
    return report


def closing(report: Report, settings: Iterable[Sequence[Any]], scan: xr.DataArray) -> None:
    """End a report on a scan with its settings and the scan's facts."""
    report.heading("Settings")
    report.table(settings)
    report.heading("Scan")
    report.table(scan_facts(scan), HEADER)


def cell_fact(result: xr.Dataset, geometry: Geometry) -> Row:
    """The resolution cell that a result used."""
    size = float(result["cell_samples"].median()), float(result["cell_lines"].median())
    stated = json.loads(result.attrs["settings"]).get("cell")
    source = model.GIVEN if stated else MEASURED
    return "resolution cell", size_text(size, geometry), source


def size_text(size: tuple[float, float], geometry: Geometry) -> str:
    """A size in samples and lines, and in mm at the middle depth if that is known."""
    text = f"{size[0]:.3g} samples x {size[1]:.3g} lines"
    if not (geometry.calibrated and geometry.spacing):
        return text
    across = size[1] * geometry.line_spacings()[geometry.shape[0] // 2]
    middle = "" if geometry.name == "linear" else " at mid depth"
    return f"{text} ({size[0] * geometry.spacing:.3g} x {across:.3g} mm{middle})"


def settings_facts(result: xr.Dataset) -> list[Row]:
    """The settings that made a result, and the sizes that it measured."""
    settings: dict[str, Any] = json.loads(result.attrs["settings"])
    geometry = Geometry.of(result)
    rows = [
        (
            name.replace("_", " "),
            {True: "yes", False: "no"}[v] if isinstance(v, bool) else str(v),
            "",
        )
        for name, v in settings.items()
        if v is not None and name not in ("cell", "band", "tgc")
    ]
    if "band" in result.attrs:
        rows.append(("band-pass", " to ".join(map(QUANTITIES["fs"].show, result.band)), ""))
    rows += [
        (name, str(result.attrs[name]), "")
        for name in ("tgc", "downsampling")
        if name in result.attrs
    ]
    if "cell_samples" in result:
        rows.append(cell_fact(result, geometry))
    if "window_samples" in result:
        size = float(result["window_samples"].median()), float(result["window_lines"].median())
        rows.append(("(largest) window", size_text(size, geometry), ""))
    return rows
