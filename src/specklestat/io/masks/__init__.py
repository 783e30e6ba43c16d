"""Reading masks from other programs onto a scan's grid, and writing them back."""

from specklestat.io.masks.reader import (
    RoiLike,
    read_mask,
    read_regions,
    resolve_regions,
    split_name,
)
from specklestat.io.masks.regions import Regions
from specklestat.io.masks.writer import write_mask, write_volume

__all__ = [
    "Regions",
    "RoiLike",
    "read_mask",
    "read_regions",
    "resolve_regions",
    "split_name",
    "write_mask",
    "write_volume",
]
