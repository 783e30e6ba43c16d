"""The viewer's tab that despeckles the scan."""

from typing import Any

import napari
import xarray as xr

from specklestat.core.settings import Given, Option
from specklestat.despeckling import filters
from specklestat.scan.model import frame_at
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.method_section import MethodSection
from specklestat.toolkit.widgets.open_scan import (
    OpenScan,
    ShowProgress,
    list_used_options,
    report_progress,
)


def list_despeckling_options(method: str) -> dict[str, Option]:
    """List the options of one despeckling method."""
    options = list_used_options(filters.Despeckling(method=method))
    return {name: option for name, option in options.items() if name != "method"}


def despeckle_open_scan(
    opened: OpenScan, position: int | None, method: str, options: Given, progress: ShowProgress
) -> xr.Dataset:
    """Despeckle one frame, or all frames if there is no position."""
    scan = opened.scan if position is None else frame_at(opened.scan, position)
    frames = report_progress(filters.prepare_despeckling(scan), progress)
    return frames.analysed(filters.Despeckling.given(method=method, **options)).compute()


class DespeckleSection(MethodSection):
    """The tab that shows the despeckled image on top of the B-mode."""

    roles = (layers.FILTERED,)

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Despeckle", viewer, filters.METHODS)

    def options_of(self, method: str) -> dict[str, Option]:
        return list_despeckling_options(method)

    def compute(self, opened: OpenScan, position: int | None, name: str, given: Given) -> Any:
        return despeckle_open_scan(opened, position, name, given, self.task.report)

    def can_draw(self, result: xr.Dataset) -> bool:
        return filters.DESPECKLED in result

    def draw(self, opened: OpenScan, result: xr.Dataset) -> None:
        self.replace_layers(
            opened, [layers.create_filtered_layer(opened, result[filters.DESPECKLED])]
        )
        self.status.setText(
            f"{self.origin_of(opened, result)}Hide the layer '{filters.DESPECKLED}' to compare. "
            "Maps and regions are still measured on the scan itself."
        )
