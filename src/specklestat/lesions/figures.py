"""The figure and the tables with which a report shows the candidate lesions of one scan."""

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
from specklestat.lesions.features import measures
from specklestat.lesions.prompts import Prompts, PromptsByFrame
from specklestat.maps.regions.display import format_with_interval
from specklestat.report import maps
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.style import get_current_style
from specklestat.scan.geometry import Geometry

PLACED = (
    "You placed this outline. Plain tissue gets one too, so it is no evidence of a lesion and has "
    "no score."
)
_LIVER, _REFERENCE, _PROMPT, _OUTSIDE = "#ffd23f", "#ff4fd8", "#00e5ff", "#ff5030"
_SIDE_POINTS = 33  # Points along each side of a box, which curves under a convex probe.
_MOST_DESCRIBED = 8  # Candidates in the table of features.
_SET_ASIDE_COLOURS = dict(
    zip(Reason, ("#3fa9ff", "#e8402a", "#c9a36a", "#ff9ecb", "#7fe3e0"), strict=True)
)
_SHOWN_COLUMNS = ["frame", "candidate", "score", "sample", "line", "x_mm", "z_mm"]
_SHOWN_COLUMNS += ["diameter_mm", "area_mm2", "volume_mm3"]
_CALIBRATED = (
    "A score is the probability that the region is a mass, in images like those of the "
    "training set, most of which hold one. Where masses are rarer, it is lower."
)
_UNCALIBRATED = "Scores rank the regions. They are not probabilities."


def choose_title(prompts: PromptsByFrame) -> str:
    """Return the title of a run, which depends on whether the user placed the lesion."""
    return "Your outline" if prompts else "Candidate regions"


def write_caption(result: xr.Dataset, prompts: PromptsByFrame) -> str:
    """Return the caption of the figure of `draw_candidates`."""
    if prompts:
        return "The outline, and the score that each sample lies in the lesion, if there is one."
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


def draw_candidates(
    title: str, frame: Frame, result: xr.Dataset, reference: Array | None, analysis: LesionDetection
) -> Figure:
    """Draw one frame with its outlines, the regions that were set aside, and its maps."""
    set_aside, prompts = result["set_aside"].values, analysis.prompts
    drawn = {
        reason: colour
        for reason, colour in _SET_ASIDE_COLOURS.items()
        if (set_aside == reason).any()
    }
    panels = Panels.in_rows(frame.geometry, 2 + bool(drawn) + ("m" in result))
    axes = _draw_echo(panels, title, frame)
    key = {"outline" if prompts else "candidate": OUTLINE} if result["labels"].any() else {}
    if own := analysis.get_prompts(frame):
        key |= _draw_prompts(panels, axes, own)
    if "liver" in result and result["liver"].any():
        panels.outline(axes, result["liver"].values, _LIVER)
        key["liver"] = _LIVER
    panels.regions(axes, result["labels"].values)
    if reference is not None:
        panels.outline(axes, reference > 0, _REFERENCE, linestyles="dashed")
        key["reference"] = _REFERENCE
    panels.key(key | maps.draw_excluded_samples(panels, axes, result))
    if drawn:
        axes = _draw_echo(panels, "Set aside", frame)
        for reason, colour in drawn.items():
            panels.shade(axes, set_aside == reason, colour, alpha=0.45)
        panels.key({reason.text: colour for reason, colour in drawn.items()})
    if "m" in result:
        maps.draw_main_map(panels, result)
    scale = choose_score_scale(has_m="m" in result)
    name = "Extent, if it is a lesion" if prompts else "Score of each sample"
    axes = panels.map(name, result["probability"].values, scale)
    maps.draw_excluded_samples(panels, axes, result)
    return panels.figure


def _draw_prompts(panels: Panels, axes: Axes, prompts: Prompts) -> dict[str, str]:
    """Mark the user's points and box, and return their entries for the legend."""
    border = prompts.box
    if len(border):
        (top, left), (bottom, right) = border
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
        sides = np.linspace(corners, np.roll(corners, -1, axis=0), _SIDE_POINTS, axis=1)
        border = sides.reshape(-1, 2)
    key = {}
    for name, points, style, colour in (
        ("your seed", prompts.inside, "+", _PROMPT),
        ("your box", border, "--", _PROMPT),
        ("outside", prompts.outside, "x", _OUTSIDE),
    ):
        if len(points):
            panels.points(axes, points, style, colour)
            key[name] = colour
    return key


def select_columns(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return those `columns` that have a value. Without a scale, add the sizes in samples."""
    shown = table.reindex(columns=columns)
    if table["area_mm2"].isna().all():
        unit = "pixels" if table["diameter_pixels"].notna().any() else "samples"
        sizes = {"diameter_pixels": table["diameter_pixels"], f"area_{unit}": table["samples"]}
        shown = shown.assign(**sizes)
    return shown.dropna(axis=1, how="all")


def choose_score_scale(*, has_m: bool) -> Scale:
    """Return the colour scale of the score. It takes the user's style if there is no map of m."""
    return LESION_SCORE if has_m else get_current_style().applied_to(LESION_SCORE)


def _draw_echo(panels: Panels, title: str, frame: Frame) -> Axes:
    if frame.recipe.acquisition.kind != "bmode":
        return panels.bmode(title, frame.amplitude, bar=False)
    axes = panels.next(title)
    panels.overlay(axes, np.nan_to_num(frame.amplitude), alpha=1, cmap="gray")
    return axes


def describe_candidates(
    report: Report, table: pd.DataFrame, set_aside: pd.DataFrame, analysis: LesionDetection
) -> None:
    """Add tables of the candidates, of their features, and of the regions that were set aside."""
    report.heading("The outline" if analysis.prompts else "Candidates")
    if analysis.prompts:
        report.text(" ".join(describe_prompts(analysis.prompts, analysis.frames.geometry)))
    elif not table.empty:
        scores = _CALIBRATED if analysis.is_calibrated else _UNCALIBRATED
        report.text(f"These are candidate regions, not diagnoses. {scores}")
    if table.empty:
        report.text("There is no candidate. That does not rule out a lesion.")
    else:
        shown = select_columns(table, _SHOWN_COLUMNS)
        if table["intervals"].notna().any():
            report.text(
                "The 95% intervals were made after selection. The regions were chosen for standing "
                "out, so their differences from the surroundings are overstated."
            )
            names = "m", "around_m", "omega", "around_omega"
            shown = shown.assign(**{name: format_with_interval(table, name) for name in names})
            shown["contrast_db"] = table["contrast_db"]
        report.frame(shown)
        _describe_features(report, table)
    if not set_aside.empty:
        report.heading("Set aside")
        report.text(
            "These regions are not candidates. To outline one anyway, give a `seed=` in it."
        )
        report.frame(set_aside.dropna(axis=1, how="all"))


def _describe_features(report: Report, table: pd.DataFrame) -> None:
    """Add a column of features for each of the largest candidates, in its largest section."""
    largest = table.sort_values("samples", ascending=False).drop_duplicates("candidate")
    largest = largest.head(_MOST_DESCRIBED).sort_values("candidate")
    features = [*measures.AXES, *measures.SHAPE, *measures.ECHO, *measures.SPECKLE]
    known = largest.dropna(axis=1, how="all")
    report.heading("Features")
    report.text(
        "Each candidate is described in the frame where it is largest. candidates.csv has every "
        "frame, and also the texture."
    )
    report.table(
        ([each.label, *known[each.name]] for each in features if each.name in known),
        ["feature", *(f"candidate {number}" for number in largest["candidate"])],
    )
    for number, note in largest.reindex(columns=["candidate", "note"]).dropna().to_numpy():
        report.text(f"Candidate {number}: {note}")
