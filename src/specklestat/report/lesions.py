"""How candidate lesions are drawn and described."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.engine.analysis import PROBABILITY, Scale
from specklestat.engine.frame import Frame
from specklestat.lesions.findings import Reason
from specklestat.report import maps
from specklestat.report.document import Report
from specklestat.report.drawing import OUTLINE
from specklestat.report.panels import Panels

CAPTION = "Candidates, what was set aside and why, and the probability of each sample."
_LIVER, _REFERENCE = "#ffd23f", "#ff4fd8"
_SET_ASIDE = dict(zip(Reason, ("#3fa9ff", "#b07cff", "#c9a36a", "#ff7a59", "#7fe3e0"), strict=True))
_PLACES = ["frame", "candidate", "score", "sample", "line", "x_mm", "z_mm"]
_PLACES += ["diameter_mm", "area_mm2", "volume_mm3"]
_CALIBRATED = (
    "A score is the chance that the region is a mass, in pictures like those of the "
    "training set, most of which hold one. Where masses are rarer, the chance is lower."
)
_UNCALIBRATED = "Scores rank the regions. They are not calibrated on real lesions."


def figure(title: str, frame: Frame, result: xr.Dataset, reference: Array | None) -> Figure:
    """Panels of one frame's result."""
    panels = Panels(frame.geometry, 2, 2) if "m" in result else Panels(frame.geometry, 3)
    axes = _echo(panels, title, frame)
    key = {"candidate": OUTLINE} if result["labels"].any() else {}
    if "liver" in result and result["liver"].any():
        panels.outline(axes, result["liver"].values, _LIVER)
        key["liver"] = _LIVER
    panels.regions(axes, result["labels"].values)
    if reference is not None:
        panels.outline(axes, reference > 0, _REFERENCE, linestyles="dashed")
        key["reference"] = _REFERENCE
    panels.key(key | maps.left_out(panels, axes, result))
    set_aside = result["set_aside"].values
    drawn = {reason: colour for reason, colour in _SET_ASIDE.items() if (set_aside == reason).any()}
    axes = _echo(panels, "Set aside" if drawn else "Nothing was set aside", frame)
    for reason, colour in drawn.items():
        panels.shade(axes, set_aside == reason, colour, alpha=0.45)
    panels.key({reason.text: colour for reason, colour in drawn.items()})
    if "m" in result:
        maps.main_map(panels, result)
    scale = probability_scale(has_m="m" in result)
    axes = panels.map("Probability", result["probability"].values, scale)
    maps.left_out(panels, axes, result)
    return panels.figure


def probability_scale(*, has_m: bool) -> Scale:
    """A picture has no m, so there the user's colours are for the probability."""
    return PROBABILITY if has_m else maps.chief_scale("probability")


def _echo(panels: Panels, title: str, frame: Frame) -> Axes:
    if frame.recipe.acquisition.kind != "bmode":
        return panels.bmode(title, frame.amplitude, bar=False)
    axes = panels.next(title)
    panels.overlay(axes, np.nan_to_num(frame.values), alpha=1, cmap="gray")
    return axes


def describe(
    report: Report, table: pd.DataFrame, set_aside: pd.DataFrame, calibrated: bool
) -> None:
    """The candidates and the regions that were set aside."""
    report.heading("Candidates")
    if table.empty:
        report.text("There is no candidate. That does not rule out a lesion.")
    else:
        scores = _CALIBRATED if calibrated else _UNCALIBRATED
        report.text(f"These are candidate regions, not diagnoses. {scores}")
        shown = table[_PLACES].dropna(axis=1, how="all")
        if table["intervals"].notna().any():
            report.text(
                "Intervals are 95%, made after selection: the regions were chosen for standing "
                "out, so their differences are overstated."
            )
            names = "m", "around_m", "omega", "around_omega"
            shown = shown.assign(**{name: maps.with_interval(table, name) for name in names})
            shown["contrast_db"] = table["contrast_db"]
        report.frame(shown)
    if not set_aside.empty:
        report.heading("Set aside")
        report.text("These regions are no candidates. To outline one anyway, give a `seed=` in it.")
        report.frame(set_aside.dropna(axis=1, how="all"))
