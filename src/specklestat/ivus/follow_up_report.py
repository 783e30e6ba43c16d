"""The folder of results for two visits: the change of plaque, and matched views."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.engine.folder import REPORT
from specklestat.io.results import save
from specklestat.io.tables import write_table
from specklestat.ivus import contour_figures as figures
from specklestat.ivus.follow_up import VISITS, Visit, get_scalars
from specklestat.ivus.methods import describe_contours, describe_follow_up, describe_sampling
from specklestat.ivus.registration import TRUSTED_LANDMARKS
from specklestat.ivus.report import report_origins
from specklestat.ivus.review_files import write_review
from specklestat.ivus.sampling import FrameSampling, complete_table, is_reviewed
from specklestat.ivus.subject import CONTOUR_COLOURS
from specklestat.ivus.views import contour_points
from specklestat.report import facts, methods
from specklestat.report.charts import create_chart
from specklestat.report.document import Report, format_cell
from specklestat.report.sequences import encode_jpeg
from specklestat.scan.history import read_recorded_settings

FOLLOW_UP_FILES = (
    "change.csv",
    "pairs.csv",
    "change.nc",
    "change.png",
    "baseline.xml",
    "follow_up.xml",
    REPORT,
)
_TITLES = ("Baseline", "Follow-up")
_VIEW_SIZE, _CONTOUR_POINTS = 300, 128
_MAX_PAIRS_SHOWN = 400
_FULL_COVERAGE = 0.995


def write_follow_up(
    folder: Path, visits: list[Visit], result: xr.Dataset, sampling: FrameSampling
) -> None:
    """Write `FOLLOW_UP_FILES` for the result of `compare_visits`."""
    scalars = get_scalars(result)
    pairs = result.drop_vars(list(scalars)).to_dataframe().reset_index(drop=True)
    write_table(pd.DataFrame([scalars]), folder / "change.csv")
    write_table(pairs.astype({f"{name}_frame": "Int64" for name in VISITS}), folder / "pairs.csv")
    save(result, folder / "change.nc")
    for name, visit in zip(VISITS, visits, strict=True):
        write_review(visit.review, folder / f"{name}.xml")
    report = facts.start_report("IVUS follow-up", visits[0].pullback.scan)
    _report_change(report, result, scalars)
    counted = {
        title.lower(): visit.frames[
            visit.frames["frame"].isin(pairs[f"{name}_frame"][pairs["measurable"]])
        ]
        for title, name, visit in zip(_TITLES, VISITS, visits, strict=True)
    }
    reviewed = [is_reviewed(complete_table(table)).mean() for table in counted.values()]
    if min(reviewed) <= 0.5 < max(reviewed):
        report.warning(
            "A reader checked most contours of one visit but not of the other, so the change "
            "includes any difference between the reader and the network. Review both visits."
        )
    report_origins(report, counted)
    _report_matched_views(report, visits, pairs, folder)
    for title, visit in zip(_TITLES, visits, strict=True):
        report.heading(f"{title} scan")
        report.table(facts.list_scan_facts(visit.pullback.scan), facts.HEADER)
    report.methods(
        methods.describe_scans(methods.summarise_data(visit.review.facts) for visit in visits)
    )
    for title, visit in zip(_TITLES, visits, strict=True):
        report.methods(*describe_contours(visit.review.recorded, f"At {title.lower()}, the"))
    report.methods(*describe_sampling(sampling), *describe_follow_up())
    report.save(folder / REPORT)


def _report_change(report: Report, result: xr.Dataset, scalars: dict[str, float]) -> None:
    if len(read_recorded_settings(result)["landmarks"]) >= TRUSTED_LANDMARKS:
        report.warning(
            "You pinned two landmarks or more, so it was not tested whether these pullbacks show "
            "the same artery. Check the matched views."
        )
    if scalars["coverage"] < _FULL_COVERAGE:
        report.warning(
            f"The changes cover only {scalars['length_mm']:.1f} mm of the shared "
            f"{scalars['shared_length_mm']:.1f} mm. Elsewhere the wall could not be measured at "
            "one visit or at both."
        )
    report.heading("Change")
    report.text(
        "Changes are follow-up minus baseline, over the pairs of frames that are measurable at "
        "both visits. PAV is percent atheroma volume, and TAV is total atheroma volume."
    )
    report.table(
        (name.replace("_", " "), value) for name, value in scalars.items() if np.isfinite(value)
    )


def _report_matched_views(
    report: Report, visits: list[Visit], pairs: pd.DataFrame, folder: Path
) -> None:
    matched = pairs.dropna(subset="follow_up_frame")
    matched = matched[:: 1 + len(matched) // _MAX_PAIRS_SHOWN]
    if matched.empty:
        return
    rotations = np.zeros(len(matched)), np.radians(matched["local_rotation_deg"].to_numpy())
    figure, (*views, areas, shifts) = create_chart(1, 4, (10, 2.2))
    along, images = matched["baseline_position_mm"].to_numpy(), []
    reach = max(visit.review.view.reach for visit in visits)
    for axes, title, name, visit, turns in zip(
        views, _TITLES, VISITS, visits, rotations, strict=True
    ):
        numbers = matched[f"{name}_frame"].astype(int).tolist()
        rendered = [_render_frame(visit, *each, reach) for each in zip(numbers, turns, strict=True)]
        cuts = np.array([cut for _, cut in rendered])
        figures.draw_cut(axes, visit.review.select(numbers), along, cuts, turns + np.pi / 2)
        axes.set(title=title, ylim=(reach, -reach))
        images.append([image for image, _ in rendered])
    _plot_areas(figure, pairs)
    for axes in (views[1], areas, shifts):
        axes.sharex(views[0])
    report.heading("Matched views")
    caption = "The follow-up is stretched and turned to match the baseline."
    report.figure(figure, caption, folder / "change.png", numbers=pairs)
    pages = [
        {"image": encode_jpeg(np.hstack(both)), "caption": _describe_pair(row)}
        for *both, row in zip(*images, matched.to_dict("records"), strict=True)
    ]
    report.flipbook(pages, len(pages) // 2)


def _render_frame(visit: Visit, number: int, rotation: float, reach: float) -> tuple[Array, Array]:
    """Return a turned frame with its contours in RGB, and its grey levels along the y axis.

    The image has the radius `reach`, so that both visits are shown at one scale.
    """
    review, position = visit.review, visit.review.position_of(number)
    size = round(_VIEW_SIZE * review.view.reach / reach)
    viewport, grey = figures.Viewport(review.view, size, rotation), np.zeros((size, size))
    with suppress(NoDataError):
        grey = np.nan_to_num(
            viewport.render(visit.pullback.display_grey(visit.pullback.frames[position]))
        )
    image = Image.new("RGB", (_VIEW_SIZE, _VIEW_SIZE))
    image.paste(Image.fromarray((255 * grey).astype(np.uint8)), ((_VIEW_SIZE - size) // 2,) * 2)
    for radii, colour in zip(review.radii[position], CONTOUR_COLOURS.values(), strict=True):
        if np.isfinite(radii).all():
            points = (
                _VIEW_SIZE
                / 2
                * (1 + 1j + contour_points(viewport.trace(radii, _CONTOUR_POINTS)) / reach)
            )
            ImageDraw.Draw(image).polygon(
                list(zip(points.real, points.imag, strict=True)), outline=colour
            )
    return np.array(image), grey[:, size // 2]


def _plot_areas(figure: Figure, pairs: pd.DataFrame) -> None:
    """Plot the areas and the match on the last two axes of a figure."""
    (*_, areas, shifts), along = figure.axes, pairs["baseline_position_mm"]
    for visit, title, style in zip(VISITS, _TITLES, ("-", "--"), strict=True):
        for name in ("lumen", "vessel"):
            label = f"{name}, {title.lower()}"
            areas.plot(
                along,
                pairs[f"{visit}_{name}_area"],
                style,
                color=CONTOUR_COLOURS[name],
                label=label,
            )
    areas.set(ylabel="area (mm\u00b2)", ylim=(0, None))
    areas.legend(frameon=False, ncols=4, fontsize=9, loc="lower center", bbox_to_anchor=(0.5, 1))
    shifts.axhline(0, color="grey", linewidth=0.8)
    shifts.plot(along, pairs["follow_up_plaque_area"] - pairs["baseline_plaque_area"], "k.-")
    shifts.set(xlabel="position at baseline (mm)", ylabel="plaque change (mm\u00b2)")


def _describe_pair(row: dict[str, float]) -> str:
    before, after = (format_cell(row[f"{visit}_plaque_area"]) for visit in VISITS)
    frames = (
        f"Baseline frame {row['baseline_frame']:.0f} (left) and follow-up frame "
        f"{row['follow_up_frame']:.0f} (right), which is turned back by "
        f"{row['local_rotation_deg']:.0f} degrees."
    )
    if not row["measurable"]:
        return f"{frames} This pair does not count, because a wall is not measured."
    return f"{frames} The plaque areas are {before} and {after} mm\u00b2."
