"""The regions of interest that a command measures."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.engine import registry
from specklestat.io.masks import Regions, read_regions


def list_named_regions() -> dict[str, registry.NamedRegion]:
    """List the regions that users can ask for by name."""
    return registry.collect("regions")


@dataclass(frozen=True)
class Roi:
    """The regions that a command measures: the user's own, one that a subject finds, or none."""

    regions: Regions | None = None
    name: str | None = None  # It is set only for a region that a subject found.
    missing: dict[int, str] = field(default_factory=dict)  # Why a frame lacks it, by frame number.

    @classmethod
    def read(cls, roi: Path | str | None, scan: xr.DataArray, **preparation: object) -> Self:
        """Find the region that `roi` names, or else read the regions from that file."""
        if region := list_named_regions().get(str(roi)):
            return registry.resolve(region.find)(scan, str(roi), **preparation)
        return cls(None if roi is None else read_regions(roi, scan))

    @property
    def labels(self) -> Array | None:
        """The labels on the scan's grid, or None if whole frames are measured."""
        return self.regions.labels if self.regions else None

    @property
    def method(self) -> str:
        """The sentence of the methods that says how the region was found, if a subject found it."""
        return list_named_regions()[self.name].method if self.name else ""

    def name_of(self, label: int | str) -> int | str:
        """Return the name by which tables call a label."""
        return self.regions.name_of(label) if self.regions else label

    def completed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Name the regions of a table, and add a row with the reason for each frame without one."""
        table = table.assign(region=table["region"].map(self.name_of))
        if not self.missing:
            return table
        empty = {"region": self.name, "samples": 0, "usable_fraction": 0.0}
        rows = [{"frame": n, **empty, "reason": why} for n, why in self.missing.items()]
        table = pd.DataFrame([*table.to_dict("records"), *rows], columns=table.columns)
        return table.sort_values("frame", kind="stable", ignore_index=True)
