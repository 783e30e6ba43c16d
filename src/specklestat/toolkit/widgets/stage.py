"""Keeping one scan in view, of the several that may be open."""

from typing import Any

import napari
import numpy as np

from specklestat.toolkit.widgets.layers import BEHIND, BMODE, OWNER, layers_of
from specklestat.toolkit.widgets.open_scan import OpenScan

_FILLED = 0.95  # of the canvas, as napari fills it


class Stage:
    """Shows one scan's layers, and keeps them fitted to the canvas until the user zooms or pans."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self.viewer = viewer
        self.front: OpenScan | None = None
        self._fitted = self._fitting = False
        viewer.canvas.events.size.connect(self._resized)
        viewer.events.reset_view.connect(self.fit)  # napari's own fit takes in the hidden scans
        viewer.mouse_wheel_callbacks.append(self._leave_the_camera)
        viewer.mouse_drag_callbacks.append(self._dragged)

    def bring_forward(self, opened: OpenScan | None) -> None:
        """Hide the layers of other scans, which would overlap this one."""
        self.front = opened
        if opened is None:
            return
        for layer in layers_of(self.viewer):
            if layer.metadata[OWNER] is opened:
                layer.visible |= layer.metadata.pop(BEHIND, False)
            elif layer.visible:
                layer.visible, layer.metadata[BEHIND] = False, True
        share_axes(self.viewer, opened)
        self.viewer.canvas.overlays.scale_bar.visible = opened.grid.geometry.calibrated
        dims = self.viewer.dims
        if (picture := self._picture()) is not None:  # so that a cut across runs through its middle
            middle = picture.extent.world.mean(axis=0)
            dims.set_point([dims.ndim - 2, dims.ndim - 1], list(middle[-2:]))
        if not opened.is_stack:
            dims.ndisplay, dims.order = 2, tuple(range(dims.ndim))
        self.fit()

    def _picture(self) -> Any:
        pictures = layers_of(self.viewer, BMODE, self.front) if self.front else []
        return pictures[0] if pictures else None

    def limit_sliders(self) -> None:
        """napari spans them over every layer, but they should end where the front scan does."""
        dims, picture = self.viewer.dims, self._picture()
        if picture is None or len(layers_of(self.viewer)) < len(self.viewer.layers):
            return  # the user's own layers may need the rest
        spans = list(zip(*picture.extent.world, picture.extent.step, strict=True))
        dims.range = [(0, 0, 1)] * (dims.ndim - len(spans)) + spans

    def fit(self, _: object = None) -> None:
        """Fill the canvas with the scan that is in front."""
        dims, picture = self.viewer.dims, self._picture()
        if picture is None or self._fitting:
            return
        self._fitting = self._fitted = True
        axes = [axis - dims.ndim for axis in dims.displayed]
        if picture.ndim == dims.ndim:
            self.viewer.fit_to_view(layers=[picture])
        elif min(axes) >= -picture.ndim:  # napari cannot fit a lone frame while a stack is open
            low, high = picture.extent.world[:, axes]
            camera = self.viewer.scene.camera
            camera.center = tuple((low + high) / 2)
            camera.zoom = _FILLED * np.min(self.viewer.canvas.size / (high - low)[-2:])
        self._fitting = False

    def _resized(self, _: object) -> None:
        if self._fitted:
            self.fit()

    def _leave_the_camera(self, *_: object) -> None:
        self._fitted = False

    def _dragged(self, *_: object) -> None:
        if drags_pan(self.viewer):
            self._leave_the_camera()


def drags_pan(viewer: napari.Viewer) -> bool:
    """Whether the mouse moves the picture, and holds no tool such as the brush."""
    return getattr(viewer.layers.selection.active, "mode", "pan_zoom") == "pan_zoom"


def share_axes(viewer: napari.Viewer, front: OpenScan) -> None:
    """Layers share one slider and one scale bar, so even hidden ones take the front scan's."""
    for layer in layers_of(viewer):
        layer.units = front.grid.placement(layer.ndim)["units"]
        if layer.ndim == 3 and layer.scale[0] != front.grid.frame_step:
            layer.scale = (front.grid.frame_step, *layer.scale[1:])
