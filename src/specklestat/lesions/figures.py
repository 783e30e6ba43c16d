"""How candidate lesions are drawn and described."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.engine.analysis import OUTLINE, Scale
from specklestat.engine.frame import Frame
from specklestat.lesions.candidates import Reason
from specklestat.lesions.detection import LESION_SCORE, LesionDetection
from specklestat.lesions.prompts import Prompts, PromptsByFrame
from specklestat.maps.regions.display import with_interval
from specklestat.report import maps
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.style import current_style
from specklestat.scan.geometry import Geometry

PLACED = (
    "You placed this outline. Plain tissue gets one too, so it is no evidence of a lesion and has "
    "no score."
)
_LIVER, _REFERENCE, _POINTED, _OUTSIDE = "#ffd23f", "#ff4fd8", "#00e5ff", "#ff5030"
_SIDE_POINTS = 33  # along each side of a box, which curves under a convex probe
_SET_ASIDE = dict(zip(Reason, ("#3fa9ff", "#e8402a", "#c9a36a", "#ff9ecb", "#7fe3e0"), strict=True))
_PLACES = ["frame", "candidate", "score", "sample", "line", "x_mm", "z_mm"]
_PLACES += ["diameter_mm", "area_mm2", "volume_mm3"]
_CALIBRATED = (
    "A score is the probability that the region is a mass, in images like those of the "
    "training set, most of which hold one. Where masses are rarer, it is lower."
)
_UNCALIBRATED = "Scores rank the regions. They are not probabilities."


def subject(hints: PromptsByFrame) -> str:
    """What a run gives, as a title."""
    return "Your outline" if hints else "Candidate regions"


def caption(result: xr.Dataset, hints: PromptsByFrame) -> str:
    """How to read `figure`."""
    if hints:
        return "The outline, and each sample's score for lying in it if a lesion is there."
    if result["set_aside"].any():
        return "Candidates, what was set aside and why, and the score of each sample."
    return "Candidates, and the score of each sample. Nothing was set aside in this frame."


def describe_prompts(prompts: PromptsByFrame, geometry: Geometry) -> list[str]:
    """Say where each of a user's points was taken to lie, in indices and as the figure shows it."""
    down, across = ("row", "column") if geometry.from_top else ("sample", "line")
    sentences = []
    for frame, own in prompts.items():
        named = {"Seed": own.inside, "Outside": own.outside, "Corner of the box": own.box}
        where = "" if frame is None else f" in frame {frame}"
        for name, (row, column) in ((key, at) for key in named for at in named[key]):
            place = f"{name}{where}: {down} {row:.0f}, {across} {column:.0f}"
            if geometry.calibrated:
                x, z = geometry.positions(row, column)
                place += f", which is x = {x:.1f} mm, z = {z:.1f} mm"
            elif geometry.square:
                place += f", which is x = {column * (geometry.line_step or 1):.0f}, y = {row:.0f}"
            sentences.append(f"{place}.")
    return sentences


def figure(
    title: str, frame: Frame, result: xr.Dataset, reference: Array | None, analysis: LesionDetection
) -> Figure:
    """Panels of one frame's result."""
    set_aside, hints = result["set_aside"].values, analysis.prompts
    drawn = {reason: colour for reason, colour in _SET_ASIDE.items() if (set_aside == reason).any()}
    panels = Panels.in_rows(frame.geometry, 2 + bool(drawn) + ("m" in result))
    axes = _echo(panels, title, frame)
    key = {"outline" if hints else "candidate": OUTLINE} if result["labels"].any() else {}
    if own := analysis.get_prompts(frame):
        key |= _draw_hints(panels, axes, own)
    if "liver" in result and result["liver"].any():
        panels.outline(axes, result["liver"].values, _LIVER)
        key["liver"] = _LIVER
    panels.regions(axes, result["labels"].values)
    if reference is not None:
        panels.outline(axes, reference > 0, _REFERENCE, linestyles="dashed")
        key["reference"] = _REFERENCE
    panels.key(key | maps.left_out(panels, axes, result))
    if drawn:
        axes = _echo(panels, "Set aside", frame)
        for reason, colour in drawn.items():
            panels.shade(axes, set_aside == reason, colour, alpha=0.45)
        panels.key({reason.text: colour for reason, colour in drawn.items()})
    if "m" in result:
        maps.main_map(panels, result)
    scale = probability_scale(has_m="m" in result)
    name = "Extent, if it is a lesion" if hints else "Score of each sample"
    axes = panels.map(name, result["probability"].values, scale)
    maps.left_out(panels, axes, result)
    return panels.figure


def _draw_hints(panels: Panels, axes: Axes, hints: Prompts) -> dict[str, str]:
    """Mark them, and return their entries for a key."""
    border = hints.box
    if len(border):
        (top, left), (bottom, right) = border
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
        sides = np.linspace(corners, np.roll(corners, -1, axis=0), _SIDE_POINTS, axis=1)
        border = sides.reshape(-1, 2)
    key = {}
    for name, points, style, colour in (
        ("your seed", hints.inside, "+", _POINTED),
        ("your box", border, "--", _POINTED),
        ("outside", hints.outside, "x", _OUTSIDE),
    ):
        if len(points):
            panels.points(axes, points, style, colour)
            key[name] = colour
    return key


def with_sizes(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Those of these columns that hold anything; without a scale, also the sizes in samples."""
    shown = table[columns]
    if table["area_mm2"].isna().all():
        unit = "pixels" if table["diameter_pixels"].notna().any() else "samples"
        sizes = {"diameter_pixels": table["diameter_pixels"], f"area_{unit}": table["samples"]}
        shown = shown.assign(**sizes)
    return shown.dropna(axis=1, how="all")


def probability_scale(*, has_m: bool) -> Scale:
    """A picture has no m, so there the user's colours are for the probability."""
    return LESION_SCORE if has_m else current_style().applied_to(LESION_SCORE)


def _echo(panels: Panels, title: str, frame: Frame) -> Axes:
    if frame.recipe.acquisition.kind != "bmode":
        return panels.bmode(title, frame.amplitude, bar=False)
    axes = panels.next(title)
    panels.overlay(axes, np.nan_to_num(frame.amplitude), alpha=1, cmap="gray")
    return axes


def describe(
    report: Report, table: pd.DataFrame, set_aside: pd.DataFrame, analysis: LesionDetection
) -> None:
    """The candidates and the regions that were set aside."""
    report.heading("The outline" if analysis.prompts else "Candidates")
    if analysis.prompts:
        report.text(" ".join(describe_prompts(analysis.prompts, analysis.frames.geometry)))
    elif not table.empty:
        scores = _CALIBRATED if analysis.is_calibrated else _UNCALIBRATED
        report.text(f"These are candidate regions, not diagnoses. {scores}")
    if table.empty:
        report.text("There is no candidate. That does not rule out a lesion.")
    else:
        shown = with_sizes(table, _PLACES)
        if table["intervals"].notna().any():
            report.text(
                "Intervals are 95%, made after selection: the regions were chosen for standing "
                "out, so their differences are overstated."
            )
            names = "m", "around_m", "omega", "around_omega"
            shown = shown.assign(**{name: with_interval(table, name) for name in names})
            shown["contrast_db"] = table["contrast_db"]
        report.frame(shown)
    if not set_aside.empty:
        report.heading("Set aside")
        report.text("These regions are no candidates. To outline one anyway, give a `seed=` in it.")
        report.frame(set_aside.dropna(axis=1, how="all"))
