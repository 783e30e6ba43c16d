"""The sections of a study's report on lesions: counts, agreement and the contact sheet."""

import math

import pandas as pd

from specklestat.core.arrays import Row
from specklestat.lesions.agreement import SIZES
from specklestat.lesions.features import measures
from specklestat.lesions.placement import MASK
from specklestat.lesions.region_names import is_tissue
from specklestat.lesions.study_rows import LESION, NONE_FOUND
from specklestat.report import charts
from specklestat.report.document import Report, format_cell, format_interval
from specklestat.scan.labels import WHOLE_FRAME
from specklestat.stats.agreement import bland_altman
from specklestat.toolkit.study_step import StudyResults

_MOST_TILES = 1000
_ALL = "all"

_LEFT_OUT = (
    "A lesion without an outline is left out of the statistics. Small and faint lesions are missed "
    "most often, so a group can look larger or more distinct than it is. Give those scans a seed "
    "or a box."
)
_UNCHECKED = (
    "The networks drew outlines that no reference has checked. Look at each on the contact sheet, "
    "or add a column truth for some of the scans."
)
_WITHOUT_SCALE = (
    "Scans without a scale: {count}. Their sizes are in pixels, and both size and texture then "
    "depend on the zoom. Give the pixel size in a column pitch (mm)."
)
_MIXED_OUTLINES = (
    "Some lesions were outlined by masks and others by the networks. A network draws smoother "
    "outlines, which changes the features of shape and margin."
)
_NOT_LESIONS = (
    "These regions do not count as lesions, and are compared only with regions of the same name: "
    "{names}. To count one as a lesion, put the word lesion in its name."
)
_SEVERAL_LABELS = (
    "Scans with several lesions: {count}. In a mask, each label is one lesion; if it has only one "
    "label, each connected part is. If labels mark other tissue, name them with `region_names=`."
)


def describe_lesions(report: Report, study: StudyResults) -> None:
    """Add all of the sections."""
    lesions = _tabulate_lesions(study)
    _describe_counts(report, _tabulate_scans(study), lesions)
    if "dice" in lesions and lesions["dice"].notna().any():
        _describe_agreement(report, lesions.dropna(subset="dice"))
    _draw_contact_sheet(report, study)


def _get_groups(study: StudyResults) -> pd.Series:
    return study.labels["group"].fillna("no group")


def list_lesion_warnings(study: StudyResults) -> list[str]:
    """List what could bias the comparison of the lesions: above all, those that were missed."""
    scans, lesions = _tabulate_scans(study), _tabulate_lesions(study)
    ways, warnings = set(lesions["placed_by"]), []
    if "missed" in lesions and (missed := lesions["missed"].eq(True)).any():
        counts = _count_by_group(missed[lesions["dice"].notna().to_numpy()], scans["group"])
        warnings.append(f"Reference lesions that were missed: {counts}. {_LEFT_OUT}")
    none_found = (study.results["reason"] == NONE_FOUND).groupby(level=0).any()
    if (unchecked := none_found[~scans["has_truth"]]).any():
        counts = _count_by_group(unchecked, scans["group"])
        warnings.append(f"Scans in which no lesion was found: {counts}. {_LEFT_OUT}")
    if "false_positive" in lesions and (count := lesions["false_positive"].eq(True).sum()):
        warnings.append(f"Outlines that are false positives: {count}. They are in the statistics.")
    if ways - {MASK} and not scans["has_truth"].any():
        warnings.append(_UNCHECKED)
    if MASK in ways and len(ways) > 1:
        warnings.append(_MIXED_OUTLINES)
    regions = {name for name in study.results["region"] if isinstance(name, str)}
    others = sorted(name for name in regions - {LESION, WHOLE_FRAME} if not is_tissue(name))
    if MASK in ways and others:
        warnings.append(_NOT_LESIONS.format(names=", ".join(others)))
    outlined = lesions.dropna(subset="lesion").reindex(columns=["diameter_mm"])
    if count := outlined.index[outlined["diameter_mm"].isna()].nunique():
        warnings.append(_WITHOUT_SCALE.format(count=count))
    return warnings


def _count_by_group(flags: pd.Series, groups: pd.Series) -> str:
    """Return text such as "3 of 20 (benign), 0 of 25 (malignant)". Both are indexed by scan."""
    counts = flags.groupby(groups.loc[flags.index].to_numpy()).agg(["sum", "size"])
    return ", ".join(
        f"{flagged} of {total}" + (f" ({group})" if group else "")
        for group, flagged, total in counts.itertuples()
    )


def _tabulate_lesions(study: StudyResults) -> pd.DataFrame:
    lesions = study.tables["lesions"]
    return lesions.assign(group=_get_groups(study).loc[lesions.index].to_numpy())


def _tabulate_scans(study: StudyResults) -> pd.DataFrame:
    """Return each scan's group, its number of lesions, and whether it has a reference."""
    counts = study.tables["lesions"].groupby(level=0)["lesion"].nunique()
    scans = pd.DataFrame({"group": _get_groups(study), "lesions": counts}).fillna({"lesions": 0})
    details = study.details["lesions"]
    return scans.assign(
        has_truth=[row in details and details[row]["has_truth"] for row in scans.index]
    )


def _describe_counts(report: Report, scans: pd.DataFrame, lesions: pd.DataFrame) -> None:
    report.heading("Lesions")
    report.text(
        "lesions.csv has a row for each frame and lesion, with every feature. Those of shape, "
        "margin and echo do not depend on gain or zoom; the mean level and its SD follow the gain."
    )
    rows = [
        {"group": group or _ALL} | _count(_select(scans, group), _select(lesions, group))
        for group in _list_groups(scans)
    ]
    report.frame(pd.DataFrame(rows))
    if (lesions["placed_by"] == MASK).any() and (several := int((scans["lesions"] > 1).sum())):
        report.text(_SEVERAL_LABELS.format(count=several))


def _list_groups(table: pd.DataFrame) -> list[str | None]:
    """List the groups if there are several, and then None, which stands for all of them."""
    names = sorted(filter(None, table["group"].unique()))
    return [*(names if len(names) > 1 else []), None]


def _select(table: pd.DataFrame, group: str | None) -> pd.DataFrame:
    return table if group is None else table[table["group"] == group]


def _count(scans: pd.DataFrame, lesions: pd.DataFrame) -> Row:
    """Count the scans and lesions of one group. A stack's lesions are scored in every frame."""
    row = {
        "scans": len(scans),
        "scans without a lesion": int((scans["lesions"] == 0).sum()),
        "lesions outlined": int(scans["lesions"].sum()),
    }
    if "missed" not in lesions:
        return row
    return row | {
        "scans with a reference": int(scans["has_truth"].sum()),
        "reference lesions": int(lesions["dice"].count()),
        "missed": int(lesions["missed"].eq(True).sum()),
        "false positives": int(lesions["false_positive"].eq(True).sum()),
    }


def _describe_agreement(report: Report, scored: pd.DataFrame) -> None:
    report.heading("Agreement with the reference outlines")
    report.text(
        "All frames count. A reference lesion that no outline touches has a Dice of 0, "
        "and no Hausdorff distance. Brackets hold the quartiles."
    )
    rows = [
        {"group": group or _ALL} | _summarise_agreement(_select(scored, group))
        for group in _list_groups(scored)
    ]
    report.frame(pd.DataFrame(rows))
    pairs = {
        measure: scored[[f"truth_{measure.name}", measure.name]].dropna().astype(float)
        for measure in measures.SIZE
        if measure.name in SIZES and {measure.name, f"truth_{measure.name}"} <= set(scored)
    }
    fits = {measure: bland_altman(*pair.to_numpy().T) for measure, pair in pairs.items()}
    if not (fits := {measure: fit for measure, fit in fits.items() if fit}):
        return
    report.table(
        [
            [measure.label, len(pairs[measure])]
            + [_with_interval(fit, name) for name in ("bias", "lower_limit", "upper_limit")]
            for measure, fit in fits.items()
        ],
        ["outline minus reference", "pairs", "bias (95% CI)", "lower limit", "upper limit"],
    )
    figure, panels = charts.create_chart(len(fits))
    drawn = []
    for axes, (measure, fit) in zip(panels, fits.items(), strict=True):
        points = charts.draw_bland_altman(axes, pairs[measure], pd.Series(fit))
        axes.set(xlabel=f"{measure.label}, mean of the two", ylabel="outline minus reference")
        drawn.append(points.assign(measure=measure.name))
    caption = (
        "Bland-Altman plots of size: the bias and the 95% limits of agreement, with their "
        "intervals shaded. Reference lesions that no outline touches are absent."
    )
    report.figure(figure, caption, name="lesion size agreement", numbers=pd.concat(drawn))


def _summarise_agreement(scored: pd.DataFrame) -> Row:
    row = {"lesions": len(scored), "mean Dice": scored["dice"].astype(float).mean()}
    row["median Dice"] = _with_quartiles(scored["dice"])
    was_missed = scored["missed"].eq(True)
    for unit in ("mm", "pixels"):
        if (distance := f"hausdorff_95_{unit}") in scored:
            row[f"95% Hausdorff distance ({unit})"] = _with_quartiles(scored[distance])
        if (diameter := f"truth_diameter_{unit}") in scored:
            row[f"long axis if found ({unit})"] = _with_quartiles(scored[diameter][~was_missed])
            row[f"long axis if missed ({unit})"] = _with_quartiles(scored[diameter][was_missed])
    return row


def _with_quartiles(values: pd.Series) -> str:
    if not values.count():
        return format_cell(None)
    return format_interval(*values.astype(float).quantile([0.5, 0.25, 0.75]))


def _with_interval(fit: Row, name: str) -> str:
    return format_interval(*(fit[name + ending] for ending in ("", "_low", "_high")))


def _draw_contact_sheet(report: Report, study: StudyResults) -> None:
    tiles = [
        tile | {"file": study.entries[row].by_key["file"]}
        for row, details in study.details["lesions"].items()
        for tile in details["tiles"]
    ]
    if not tiles:
        return
    tiles.sort(key=_rank_tile)
    report.heading("Contact sheet")
    report.text(
        "Each outline is green, and its reference is magenta. The worst come first: by Dice, then "
        "by the networks' score, and then by the sharpness of the margin, which is low if an "
        "outline follows no edge. Each image has its own scale and contrast. Black patches are "
        "calipers, Doppler or the screen, which were left out."
    )
    if len(tiles) > _MOST_TILES:
        report.text(f"These are the first {_MOST_TILES} of {len(tiles)}.")
    report.gallery((tile["image"], _caption_tile(tile)) for tile in tiles[:_MOST_TILES])


def _rank_tile(tile: Row) -> tuple[float, ...]:
    """Return a key that sorts the worst first. A false positive counts as a Dice of 0."""
    values = {"dice": 0.0} if tile.get("false_positive") else {}
    values |= {name: value for name, value in tile.items() if pd.notna(value)}
    return (
        values.get("dice", math.inf),
        values.get("score", math.inf),
        values.get("margin_sharpness", -math.inf),
    )


def _caption_tile(tile: Row) -> str:
    name = tile["file"].replace("\\", "/").rpartition("/")[2]
    parts = [] if tile["lesion"] in (None, 1) else [f"lesion {tile['lesion']}"]
    parts += [flag.replace("_", " ") for flag in ("missed", "false_positive") if tile.get(flag)]
    for column, title in {
        "dice": "Dice",
        "score": "score",
        "margin_sharpness": "sharpness",
    }.items():
        if pd.notna(value := tile.get(column)):
            parts.append(f"{title} {value:.2f}")
            break
    return f"{name}: {', '.join(parts)}" if parts else name
