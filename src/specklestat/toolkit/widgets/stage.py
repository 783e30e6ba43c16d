"""Keeping one scan in view, of the several that may be open."""

from typing import Any

import napari
import numpy as np

from specklestat.toolkit.widgets.layers import BEHIND, BMODE, OWNER, list_layers
from specklestat.toolkit.widgets.open_scan import OpenScan

_FILLED = 0.95  # The fraction of the canvas that napari fills when it fits the view.


class Stage:
    """Shows one scan's layers, and keeps them fitted to the canvas until the user zooms or pans."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.front: OpenScan | None = None
        self._fitted = self._fitting = False
        viewer.canvas.events.size.connect(self._resized)
        viewer.events.reset_view.connect(self.fit)  # napari's own fit includes the hidden scans.
        viewer.mouse_wheel_callbacks.append(self._stop_fitting)
        viewer.mouse_drag_callbacks.append(self._dragged)

    def bring_forward(self, opened: OpenScan | None) -> None:
        """Hide the layers of other scans, which would overlap this one."""
        self.front = opened
        if opened is None:
            return
        for layer in list_layers(self.viewer):
            if layer.metadata[OWNER] is opened:
                layer.visible |= layer.metadata.pop(BEHIND, False)
            elif layer.visible:
                layer.visible, layer.metadata[BEHIND] = False, True
        synchronise_axes(self.viewer, opened)
        self.viewer.canvas.overlays.scale_bar.visible = opened.grid.geometry.calibrated
        dims = self.viewer.dims
        if (bmode := self._front_bmode()) is not None:  # Cuts then pass through its middle.
            middle = bmode.extent.world.mean(axis=0)
            dims.set_point([dims.ndim - 2, dims.ndim - 1], list(middle[-2:]))
        if not opened.is_stack:
            dims.ndisplay, dims.order = 2, tuple(range(dims.ndim))
        self.fit()

    def _front_bmode(self) -> Any:
        bmodes = list_layers(self.viewer, BMODE, self.front) if self.front else []
        return bmodes[0] if bmodes else None

    def limit_sliders(self) -> None:
        """Limit the sliders to the scan in front. napari would extend them over all layers."""
        dims, bmode = self.viewer.dims, self._front_bmode()
        if bmode is None or len(list_layers(self.viewer)) < len(self.viewer.layers):
            return  # The user's own layers may need the whole range.
        spans = list(zip(*bmode.extent.world, bmode.extent.step, strict=True))
        dims.range = [(0, 0, 1)] * (dims.ndim - len(spans)) + spans

    def fit(self, _: object = None) -> None:
        """Fill the canvas with the scan that is in front."""
        dims, bmode = self.viewer.dims, self._front_bmode()
        if bmode is None or self._fitting:
            return
        self._fitting = self._fitted = True
        axes = [axis - dims.ndim for axis in dims.displayed]
        if bmode.ndim == dims.ndim:
            self.viewer.fit_to_view(layers=[bmode])
        elif min(axes) >= -bmode.ndim:  # napari cannot fit a single frame while a stack is open.
            low, high = bmode.extent.world[:, axes]
            camera = self.viewer.scene.camera
            camera.center = tuple((low + high) / 2)
            camera.zoom = _FILLED * np.min(self.viewer.canvas.size / (high - low)[-2:])
        self._fitting = False

    def _resized(self, _: object) -> None:
        if self._fitted:
            self.fit()

    def _stop_fitting(self, *_: object) -> None:
        self._fitted = False

    def _dragged(self, *_: object) -> None:
        if drags_pan(self.viewer):
            self._stop_fitting()


def drags_pan(viewer: napari.Viewer) -> bool:
    """Whether dragging moves the image, which it does unless a tool such as the brush is chosen."""
    return getattr(viewer.layers.selection.active, "mode", "pan_zoom") == "pan_zoom"


def synchronise_axes(viewer: napari.Viewer, front: OpenScan) -> None:
    """Give every layer the units and the frame step of the scan that is in front.

    All layers use the same slider and scale bar.
    """
    for layer in list_layers(viewer):
        layer.units = front.grid.placement(layer.ndim)["units"]
        if layer.ndim == 3 and layer.scale[0] != front.grid.frame_step:
            layer.scale = (front.grid.frame_step, *layer.scale[1:])
