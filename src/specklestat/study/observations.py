"""From frames to scans, and from scans to the observations on which statistics are made.

An observation is one subject in one group at one visit, or one of that subject's lesions.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from specklestat.core.arrays import Row
from specklestat.study.columns import spell_score
from specklestat.study.design import Design, varies_within
from specklestat.study.levels import natural_key

UNIT = ["subject", "lesion"]  # These columns identify what is measured.
_ACQUISITION = {
    "format": "file format",
    "kind": "kind of signal",
    "geometry": "probe geometry",
    "fs": "sampling rate",
    "scan_samples": "image height",
    "scan_lines": "image width",
}
_RESOLUTIONS = {"cell_samples": "axial resolution", "cell_lines": "lateral resolution"}
_SORT_ORDER = ("region", *UNIT, "group", "visit", "operator", "repeat", "setting", "file", "key")
# Two sides of a comparison differ if any of these is exceeded.
_MAX_SETTING_DIFFERENCE = 0.2  # In the proportion of scans that have some acquisition setting.
_MAX_RESOLUTION_RATIO = 1.25
_MAX_EXCLUDED_DIFFERENCE = 0.1  # In the proportion of samples that were excluded.


def average_frames(
    measured: pd.DataFrame, keys: Sequence[object], design: Design, measures: Sequence[str]
) -> pd.DataFrame:
    """Return a row for each scan, region and lesion, with its labels and its means over frames.

    `measured` is indexed by the row of the manifest, and `keys` identify each row's data. A step
    that measures lesions tells them apart by a column `lesion`.
    """
    rows = measured.rename_axis("scan").reset_index()
    rows["found_lesion"] = rows["lesion"].map(_name_lesion) if "lesion" in rows else ""
    # In pandas 2, fillna warns about a column that mixes numbers and text.
    rows["region"] = rows["region"].astype(object).where(rows["region"].notna(), "all")
    means = dict.fromkeys(["m", *measures, "usable_fraction", *_RESOLUTIONS], "mean")
    firsts = dict.fromkeys(["file", *_ACQUISITION], "first")
    summaries = {name: how for name, how in (firsts | means).items() if name in rows}
    by_scan = rows.groupby(["scan", "region", "found_lesion"], sort=False, as_index=False)
    scans = by_scan.agg(summaries).join(design.labels, on="scan")
    scans["lesion"] = (scans["lesion"] + " " + scans.pop("found_lesion")).str.strip()
    return scans.assign(key=[keys[number] for number in scans["scan"]])


def arrange_scans(scans: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Sort scans by their labels, so that no result depends on the order of the manifest's rows.

    An operator's first scan of a subject is the one with the lowest repeat number or file name.
    """
    if has_lesions(scans) and not is_paired(scans, "group", design):
        # Lesion 1 of a benign scan and lesion 1 of a malignant scan are different lesions.
        mixed = scans.groupby([*UNIT, "visit"])["group"].transform("nunique") > 1
        renamed = (scans["group"] + " " + scans["lesion"]).str.strip()
        scans = scans.assign(lesion=scans["lesion"].mask(mixed, renamed))
    columns = [scans[name].map(natural_key) for name in _SORT_ORDER if name in scans]
    keys = list(zip(*columns, strict=True))
    return scans.iloc[sorted(range(len(scans)), key=keys.__getitem__)].reset_index(drop=True)


def has_lesions(rows: pd.DataFrame) -> bool:
    """Return whether the observations are lesions."""
    return bool((rows["lesion"].fillna("") != "").any())


def count_lesions(rows: pd.DataFrame) -> int:
    """Return the number of different lesions."""
    return len(rows[rows["lesion"] != ""].drop_duplicates(UNIT))


def find_recurring(rows: pd.DataFrame, role: str) -> pd.Series:
    """Return which rows belong to a subject or lesion that is in two groups, or at two visits."""
    return rows.groupby(UNIT)[role].transform("nunique") > 1


def is_paired(rows: pd.DataFrame, role: str, design: Design) -> bool:
    """Return whether the groups, or the visits, are measurements of the same subjects or lesions.

    Subjects that dropped out do not undo a pairing, and one stray name does not make one.
    """
    recurring = find_recurring(rows, role)
    if design.settings.design == "paired" or not recurring.any():
        return bool(recurring.any())
    single = rows[~recurring].drop_duplicates(UNIT)[role].value_counts()
    unexplained = single.iloc[1:].sum()  # Those who dropped out are all in one level.
    return bool(len(rows[recurring].drop_duplicates(UNIT)) >= unexplained)


def average_scans(
    scans: pd.DataFrame, keys: Sequence[str], measures: Sequence[str]
) -> pd.DataFrame:
    """Return a row for each subject or lesion and each value of the `keys`, with its means."""
    values = scans.drop(columns=[*UNIT, *keys])
    numeric = list(dict.fromkeys([*measures, *values.select_dtypes("float")]))
    labels = [name for name in values if name not in numeric]
    grouped = scans.groupby([*UNIT, *keys], sort=False, dropna=False)
    return (
        pd.concat([grouped[labels].first(), grouped[numeric].mean()], axis=1).copy().reset_index()
    )


def tabulate_subjects(scans: pd.DataFrame, design: Design, measures: Sequence[str]) -> pd.DataFrame:
    """Return subjects.csv: each observation's means, and standard deviations between its scans."""
    keys = ["subject", *(["lesion"] if has_lesions(scans) else []), "region", "group"]
    keys += ["visit"] if design.has("visit") else []
    columns = {"scans": ("group", "size")}
    columns |= {"reference": ("reference", "mean")} if design.has("reference") else {}
    for name in dict.fromkeys([*(["m"] if "m" in scans else []), *measures]):
        columns |= {name: (name, "mean"), f"{name}_sd": (name, "std")}
    rows = scans.dropna(subset="subject")
    return rows.groupby(keys, sort=False, dropna=False).agg(**columns).copy().reset_index()


def characterise_groups(scans: pd.DataFrame, design: Design) -> Iterator[Row]:
    """Yield the rows of characteristics.csv: each group's covariates and reader's scores."""
    variables = {each.name: each.column for each in design.covariates}
    if design.has("reader_score"):
        variables[spell_score(design.columns["reader_score"])] = "reader_score"
    units = scans.dropna(subset="subject").drop_duplicates([*UNIT, "group"])
    for group in design.groups.among(units["group"]) if variables else ():
        rows, place = units[units["group"] == group], {"group": group}
        yield place | {"characteristic": "subjects", "count": rows["subject"].nunique()}
        if has_lesions(units):
            yield place | {"characteristic": "lesions", "count": len(rows)}
        for name, column in variables.items():
            row, values = place | {"characteristic": name}, rows[column]
            if pd.api.types.is_float_dtype(values):
                yield row | {"count": values.count(), "mean": values.mean(), "sd": values.std()}
                members = {}
            else:
                categories = sorted(set(units[column].dropna()), key=natural_key)
                members = {category: values == category for category in categories}
            if units[column].isna().any():
                members["missing"] = values.isna()
            for category, is_member in members.items():
                count, percent = int(is_member.sum()), 100 * is_member.mean()
                yield row | {"category": category, "count": count, "percent": percent}


def find_confounders(scans: pd.DataFrame, role: str) -> list[str]:
    """List the ways in which the groups, or the visits, were scanned differently."""
    scans = scans.dropna(subset=role)
    if scans[role].nunique() < 2:
        return []
    found = []
    for name in (name for name in (*_ACQUISITION, "operator") if name in scans):
        shares = pd.crosstab(scans[role], scans[name].map(str), normalize="index")
        if (shares.max() - shares.min()).max() > _MAX_SETTING_DIFFERENCE:
            found.append(f"their acquisition ({_ACQUISITION.get(name, name)})")
    columns = ["usable_fraction", *_RESOLUTIONS]
    medians = scans.reindex(columns=columns).astype(float).groupby(scans[role]).median()
    found += [
        f"their {title}"
        for name, title in _RESOLUTIONS.items()
        if medians[name].max() > _MAX_RESOLUTION_RATIO * medians[name].min()
    ]
    excluded = 1 - medians["usable_fraction"]
    if excluded.max() - excluded.min() > _MAX_EXCLUDED_DIFFERENCE:
        found.append(
            f"the share of samples excluded ({excluded.min():.0%} to {excluded.max():.0%})"
        )
    return found


def has_several_lesions(rows: pd.DataFrame) -> bool:
    """Return whether some subject has more than one lesion."""
    return varies_within(rows, "lesion", "subject", "region")


def _name_lesion(value: object) -> str:
    """A column of numbers with gaps holds floats, but lesion 1.0 is lesion 1."""
    return "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
