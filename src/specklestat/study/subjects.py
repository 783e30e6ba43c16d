"""From frames to scans and from scans to subjects, so that each subject counts once."""

from collections.abc import Sequence

import pandas as pd

from specklestat.study.design import Design
from specklestat.study.levels import natural_key
from specklestat.study.records import ScanRecord
from specklestat.study.tables import OK

_ACQUISITION = ("format", "kind", "geometry", "fs", "scan_samples", "scan_lines")
_CELL = {"cell_samples": "axial resolution", "cell_lines": "lateral resolution"}
# Sides of a comparison differ if these are exceeded: in the share of scans with some setting, in
# the ratio of resolutions, and in the share of samples left out.
_SHARE, _RATIO, _EXCLUDED = 0.2, 1.25, 0.1


def by_scan(
    results: pd.DataFrame, records: Sequence[ScanRecord], design: Design, measures: Sequence[str]
) -> pd.DataFrame:
    """One row for each scan and region: the mean over its frames, with the scan's labels."""
    rows = results[results["status"] == OK].rename_axis("scan").reset_index()
    means = dict.fromkeys(["m", *measures, "usable_fraction", *_CELL], "mean")
    firsts = dict.fromkeys(["file", *_ACQUISITION], "first")
    scans = rows.groupby(["scan", "region"], sort=False, as_index=False).agg(means | firsts)
    scans["key"] = [records[number].key for number in scans["scan"]]
    return scans.join(design.labels, on="scan")


def sort_scans(scans: pd.DataFrame) -> pd.DataFrame:
    """Sort scans by their labels, so that no result depends on the order of the manifest's rows.

    An operator's first scan of a subject is the one whose repeat number or file name is lowest.
    """
    labels = ("region", "subject", "group", "visit", "operator", "repeat", "setting", "file", "key")
    columns = [scans[name].map(natural_key) for name in labels if name in scans]
    keys = list(zip(*columns, strict=True))
    return scans.iloc[sorted(range(len(scans)), key=keys.__getitem__)].reset_index(drop=True)


def by_subject(scans: pd.DataFrame, design: Design, measures: Sequence[str]) -> pd.DataFrame:
    """Each subject's means, and SDs between its scans, in each region, group and visit."""
    keys = ["subject", "region", "group", *(["visit"] if design.has("visit") else [])]
    columns = {"scans": ("m", "size")}
    columns |= {"reference": ("reference", "mean")} if design.has("reference") else {}
    for name in dict.fromkeys(["m", *measures]):
        columns |= {name: (name, "mean"), f"{name}_sd": (name, "std")}
    rows = scans.dropna(subset="subject")
    return rows.groupby(keys, sort=False, as_index=False, dropna=False).agg(**columns)


def confounders(scans: pd.DataFrame, role: str) -> list[str]:
    """The ways in which the scans of groups, or of visits, differ beside their tissue."""
    if scans[role].nunique() < 2:
        return []
    found = []
    for name in (*_ACQUISITION, "operator"):
        shares = pd.crosstab(scans[role], scans[name].map(str), normalize="index")
        if (shares.max() - shares.min()).max() > _SHARE:
            found.append(f"their acquisition ({name})")
    medians = scans.groupby(role)[["usable_fraction", *_CELL]].median()
    found += [
        f"their {title}"
        for name, title in _CELL.items()
        if medians[name].max() > _RATIO * medians[name].min()
    ]
    excluded = 1 - medians["usable_fraction"]
    if excluded.max() - excluded.min() > _EXCLUDED:
        found.append(
            f"the share of samples excluded ({excluded.min():.0%} to {excluded.max():.0%})"
        )
    return found
