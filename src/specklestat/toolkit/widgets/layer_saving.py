"""Saving a labels layer, and knowing whether it has changed since."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.io.masks import write_mask
from specklestat.toolkit.widgets import layers

_SAVED = "checksum when saved"  # A key of a layer's metadata.


def _compute_checksum(labels: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(labels).data)


def mark_saved(layer: layers.LayerData) -> layers.LayerData:
    """Mark labels that came from a file. They count as saved until they are edited."""
    labels, options, _ = layer
    options["metadata"][_SAVED] = _compute_checksum(labels)
    return layer


def is_unsaved(layer: Any) -> bool:
    """Whether closing would lose what a layer holds."""
    return bool(
        layers.get_label_kind(layer.metadata["role"]).editable
        and layer.data.any()
        and _compute_checksum(layer.data) != layer.metadata.get(_SAVED)
    )


def suggest_file_name(layer: Any) -> str:
    """Return the file name to suggest for a layer."""
    scan = Path(layer.metadata[layers.OWNER].name).stem
    return f"{scan} {layer.metadata['role']}.nc".replace(" ", "-")


def write(layer: Any, position: int | None, path: Path, *, overwrite: bool) -> None:
    """Save a layer on its scan's own grid: all of it, or one frame's labels for every frame."""
    opened, checksum = layer.metadata[layers.OWNER], _compute_checksum(layer.data)
    labels = layer.data if position is None else layer.data[position]
    is_all = np.count_nonzero(labels) == np.count_nonzero(layer.data)
    role = layer.metadata["role"]
    write_mask(opened.grid.sampled(labels), opened.scan, path, meaning=role, overwrite=overwrite)
    if is_all:
        layer.metadata[_SAVED] = checksum
