"""Masks: from whatever they were drawn in onto a scan's grid, and back out."""

from specklestat.io.masks.reader import RoiLike, read_mask, read_regions, regions_of, split_name
from specklestat.io.masks.regions import Regions
from specklestat.io.masks.writer import write_mask, write_volume

__all__ = [
    "Regions",
    "RoiLike",
    "read_mask",
    "read_regions",
    "regions_of",
    "split_name",
    "write_mask",
    "write_volume",
]
