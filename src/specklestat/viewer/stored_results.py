"""Saved masks and results as layers on their scan. Nothing here touches the window."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from specklestat.core.errors import InputError, shape_text
from specklestat.io.masks import Regions, read_regions
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.reader import read
from specklestat.io.results import load
from specklestat.report.maps import describe_masks, describe_variables
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.history import read_recorded_analysis
from specklestat.scan.model import DEPTH, FRAME, LINE, count_frames
from specklestat.toolkit.widgets import layer_saving, layers
from specklestat.toolkit.widgets.open_scan import OpenScan, SavedResult, collect_given_facts

_NAME_START = 5  # Names match by this many letters, so "calcium" matches "calcified".


def create_mask_layer(
    opened: OpenScan, path: Path, *, selected_role: str | None
) -> layers.LayerData:
    """Create the layer of any mask that ``--roi`` takes."""
    regions = read_regions(path, opened.scan)
    role = _read_recorded_role(path) or _guess_role(opened, regions, selected_role)
    layer = layers.create_labels_layer(opened, opened.shown_labels(regions.labels), role)
    layer[1]["metadata"][layers.NAMES] |= regions.names
    return layer_saving.mark_saved(layer)


def _read_recorded_role(path: Path) -> str | None:
    """Return the role that the viewer recorded in a file that it saved."""
    if path.suffix.lower() != ".nc":
        return None
    with explain_read_errors(path), xr.open_dataset(path, engine="h5netcdf") as stored:
        meaning = stored["labels"].attrs.get("long_name")
    return meaning if meaning and layers.get_label_kind(meaning).editable else None


def _guess_role(opened: OpenScan, regions: Regions, selected_role: str | None = None) -> str:
    """Guess whether labels are the classes of some layer, such as tissues, or plain regions."""
    found = set(np.unique(regions.labels).tolist()) - {0}
    for role, kind in layers.list_label_kinds().items():
        if not (kind.classes and kind.geometry and found <= kind.classes.keys()):
            continue
        if regions.names:
            starts = {label: name[:_NAME_START] for label, (name, _) in kind.classes.items()}
            matches = all(
                name[:_NAME_START] == starts.get(label) for label, name in regions.names.items()
            )
        else:
            has_layer = kind.geometry == ("ivus" if opened.is_ivus else opened.grid.geometry.name)
            matches = role == selected_role or (has_layer and len(found) > 1)
        if matches:
            return role
    return layers.REGIONS


def is_result(path: Path) -> bool:
    """Whether a file holds maps or labels of ours, and not a scan."""
    if path.suffix.lower() != ".nc":
        return False
    try:
        with xr.open_dataset(path, engine="h5netcdf") as stored:
            return "format_version" in stored.attrs and _can_be_shown(stored)
    except (OSError, ValueError):
        return False  # The reader of scans will say what is wrong with it.


def _can_be_shown(result: xr.Dataset) -> bool:
    has_masks = "labels" in result or _list_declared_roles(result)
    return bool(has_masks or layers.list_variables(result) or _list_filtered_scans(result))


def create_result_layers(path: Path, scans: Iterable[OpenScan]) -> list[layers.LayerData]:
    """Attach a result to the first of these scans that it was made of, and give its layers.

    If there is none, its scan is opened from the result's folder or the one above.
    """
    result, scans = load(path), list(scans)
    if not _can_be_shown(result):
        raise InputError(
            f"{path.name} holds no maps or labels.", "If it is a scan, open it as one."
        )
    source = Acquisition.of(result).file
    beside = _find_file_beside(path, source) if source else None
    # Studies often give every subject's scan the same name.
    likely = [each for each in scans if not (beside and each.path) or each.path == beside]
    opened = next((each for each in likely if source in (None, each.name)), None)
    found = []
    if opened is None:
        if beside is None:
            raise InputError(f"{path.name} belongs to {source or 'a scan'}.", "Open that first.")
        opened = OpenScan(_read_as_recorded(beside, result), beside)
        found = layers.create_scan_layers(opened)
    result = _match_frames(result, opened, path.name)
    opened.saved.append(SavedResult(f"{path.resolve().parent.name}/{path.name}", result))
    for name, role in _assign_roles(path, opened, result).items():
        if result[name].dtype.kind in "biu" and result[name].any():
            labels = opened.shown_labels(result[name].values.astype(np.uint16))
            found.append(layer_saving.mark_saved(layers.create_labels_layer(opened, labels, role)))
    if not found:
        found = [_create_first_layer(opened, result, path.name)]
    return found


def _create_first_layer(opened: OpenScan, result: xr.Dataset, name: str) -> layers.LayerData:
    """Create a layer that brings the scan to the front. The panel then shows the rest."""
    if filtered := _list_filtered_scans(result):
        return layers.create_filtered_layer(opened, result[filtered[0]])
    if not (maps := layers.list_variables(result)):
        raise InputError(f"{name} holds no region.")
    return layers.create_map_layer(opened, result, maps[0])


def _assign_roles(path: Path, opened: OpenScan, result: xr.Dataset) -> dict[str, str]:
    """Choose the layer of each mask in a result, with the one that users edit last."""
    roles = _list_declared_roles(result)
    if "labels" in result and "labels" not in roles:
        regions = Regions(result["labels"].values)
        roles["labels"] = _read_recorded_role(path) or _guess_role(opened, regions)
    return dict(sorted(roles.items(), key=lambda each: layers.get_label_kind(each[1]).editable))


def _list_declared_roles(result: xr.Dataset) -> dict[str, str]:
    masks = describe_masks(result) if read_recorded_analysis(result) else {}
    return {name: output.layer for name, output in masks.items() if output.layer}


def _list_filtered_scans(result: xr.Dataset) -> list[str]:
    is_filtered = Acquisition.of(result).processed
    return [
        name
        for name, output in describe_variables(result).items()
        if output.is_scan and is_filtered
    ]


def _find_file_beside(result: Path, name: str) -> Path | None:
    result = result.resolve()
    places = (folder / Path(name).name for folder in result.parents[:2])
    return next((each.resolve() for each in places if each.exists() and each != result), None)


def _read_as_recorded(file: Path, result: xr.Dataset) -> xr.DataArray:
    known = Acquisition.of(result)
    facts: dict[str, Any] = collect_given_facts(known)
    if known.geometry == "ivus":  # The IVUS commands assume this geometry.
        facts["geometry"] = "ivus"
    if known.processed or known.approximate:  # The recorded kind is then the result's.
        facts.pop("kind", None)
    frames = result[FRAME].values.tolist() if FRAME in result.coords else None
    return read(file, variable=known.variable, axes=known.axes or None, frames=frames, **facts)


def _match_frames(result: xr.Dataset, opened: OpenScan, name: str) -> xr.Dataset:
    """Select the result's frames that match the scan's, by their numbers."""
    scan, shape = opened.scan, (result.sizes.get(DEPTH, 0), result.sizes.get(LINE, 0))
    if shape != scan.shape[-2:]:
        raise InputError(
            f"{name} is {shape_text(shape)}, but {opened.name} is {shape_text(scan.shape[-2:])}.",
            "Open the scan as it was read for that result.",
        )
    if FRAME not in result.coords:
        return result
    made, shown = np.ravel(result[FRAME]), np.ravel(scan.coords.get(FRAME, 0))
    if not np.isin(shown, made).all():
        chosen = made[0] if count_frames(result) == 1 else f"{made[0]}:{made[-1] + 1}"
        raise InputError(f"{name} holds only some of the frames.", f"Give `frames={chosen}`.")
    if FRAME not in result.dims:
        return result
    return result.sel({FRAME: shown if FRAME in scan.dims else shown[0]})
