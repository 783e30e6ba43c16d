"""The controls that find lesions, and outline one at a click."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import QCheckBox

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.engine.frames import Frames
from specklestat.lesions.examining import Examination
from specklestat.lesions.findings import Reason
from specklestat.lesions.locating import Locating
from specklestat.lesions.picture import picture_frames
from specklestat.lesions.subject import CANDIDATES, LIVER, SET_ASIDE
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import mask_at
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import (
    VOLUME_CAPTION,
    OpenScan,
    ShowProgress,
    report_progress,
)
from specklestat.toolkit.widgets.section import Section
from specklestat.toolkit.widgets.stage import drags_pan

_HOW = "Click in a lesion, or Shift-drag a box round it. Click to add; Shift-click to take away."
_LEFT_BUTTON = 1
_LEAST_DRAG = 4  # pixels of the screen; a shorter one is a click


@dataclass
class _Pointing:
    """One lesion of one frame, and what the user has said of it."""

    layer: Any
    position: int
    label: int
    inside: list[Array] = field(default_factory=list)
    outside: list[Array] = field(default_factory=list)
    box: list[Array] = field(default_factory=list)


def _picture_frames(opened: OpenScan) -> Frames:
    return picture_frames(opened.scan)


def _examine(opened: OpenScan, position: int) -> Examination:
    return Examination(opened.cached(_picture_frames)[position])


def find_candidates(
    opened: OpenScan, organ: str | None, progress: ShowProgress, *, volume: bool
) -> dict[str, Array]:
    """Find `labels`, `set_aside` and, for an organ, `liver` in every frame."""
    frames = opened.cached(_picture_frames)
    found = {name: opened.blank() for name in ("labels", "set_aside", "liver")}
    analysis = Locating(frames=frames, organ=organ, volume=volume)
    for outcome in report_progress(frames, progress).outcomes(analysis):
        fields = outcome.found or {}
        for name in found.keys() & fields.keys():
            shown = opened.grid.shown(fields[name].astype(np.uint16))
            mask_at(found[name], outcome.frame.position)[:] = shown
    return found


def outline_at_points(
    opened: OpenScan, position: int, inside: list[Array], outside: list[Array], box: list[Array]
) -> Array:
    """Outline the lesion of one frame from points on the viewer's grid."""
    seed, excluded, corners = (
        opened.grid.samples_at(each) if each else None for each in (inside, outside, box)
    )
    analysis = Locating(
        frames=opened.cached(_picture_frames), seed=seed, outside=excluded, box=corners
    )
    assert analysis.hints is not None
    lesion = opened.cached(_examine, position).pointed(analysis.hints).inside
    return opened.grid.shown(lesion.astype(np.uint8)) > 0


def _can_pool(opened: OpenScan | None) -> bool:
    return bool(opened and opened.is_stack and Acquisition.of(opened.scan).kind != "bmode")


class LesionSection(Section):
    """Searches every frame, or follows the user's clicks in one."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Lesions", viewer)
        self.pointing: _Pointing | None = None
        self.clicking = QCheckBox("Outline where I click")
        self.clicking.toggled.connect(lambda on: self.status.setText(_HOW if on else ""))
        self.add_buttons(
            {
                "Locate": partial(self._locate, None),
                "Find liver": partial(self._locate, "liver"),
                "Next lesion": self._forget,
            }
        )
        self.volume = QCheckBox(VOLUME_CAPTION)
        self.add(self.clicking)
        self.add(self.volume)
        viewer.mouse_drag_callbacks.append(self._follow_mouse)

    def refresh(self) -> None:
        """Hide this section for IVUS, and offer a volume only for a stack of raw echo."""
        self.form.setRowVisible(self.volume, _can_pool(self.opened))
        self.setVisible(not (self.opened and self.opened.is_ivus))

    def _locate(self, organ: str | None) -> None:
        opened = self.required_scan()

        def show(found: dict[str, Array]) -> None:
            if organ and not found["liver"].any():
                return self.status.setText("No liver was found. Click in a lesion to outline it.")
            for name, role in (("liver", LIVER), ("set_aside", SET_ASIDE)):
                if found[name].any():
                    self.show_layer(layers.labels_layer(opened, found[name], role))
            self.show_layer(layers.labels_layer(opened, found["labels"], CANDIDATES))
            reasons = [f"{Reason(n).text} (label {n})" for n in np.unique(found["set_aside"]) if n]
            aside = f" Set aside: {', '.join(reasons)}." if reasons else ""
            self.status.setText(
                f"Candidate regions (not diagnoses): {found['labels'].max()}. Correct them with "
                f"the brush.{aside}"
            )

        volume = self.volume.isChecked() and _can_pool(opened)
        self.run(partial(find_candidates, opened, organ, self.task.report, volume=volume), show)

    def _forget(self) -> None:
        self.pointing = None
        self.clicking.setChecked(True)
        self.status.setText(_HOW)

    def _follow_mouse(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        """A plain drag still pans, and the brush still paints."""
        if not (self.clicking.isChecked() and drags_pan(viewer) and event.button == _LEFT_BUTTON):
            return
        start, pressed_at, shift = event.position, np.array(event.pos), "Shift" in event.modifiers
        yield
        while event.type == "mouse_move":
            yield
        dragged = np.abs(event.pos - pressed_at).max() >= _LEAST_DRAG
        if shift or not dragged:
            places = [start, event.position] if dragged else [start]
            self._guarded(partial(self.point, places, inside=not shift))

    def point(self, places: list[tuple[float, ...]], *, inside: bool = True) -> None:
        """Take one click or a box's two corners, in world coordinates, and outline anew."""
        opened = self.required_scan()
        now = self._current(opened)
        points = [np.array(now.layer.world_to_data(place)[-2:]) for place in places]
        before = now.inside, now.outside, now.box
        if len(points) == 2:
            now.inside, now.outside, now.box = [], [], points
        elif inside:
            now.inside = [*now.inside, *points]
        else:
            now.outside = [*now.outside, *points]

        def refuse(error: Exception) -> None:
            now.inside, now.outside, now.box = before
            self.complain(error)

        work = partial(outline_at_points, opened, now.position, now.inside, now.outside, now.box)
        self.run(work, partial(self._paint, now), refuse)

    def _current(self, opened: OpenScan) -> _Pointing:
        """The lesion being outlined; a new one in another frame or scan."""
        if not self.shows_frames:
            raise InputError("A lesion is outlined in a frame. Go back to the view of frames.")
        if (position := self.position(opened)) is None:
            raise InputError("This scan has no such frame. Move the slider back.")
        if own := layers.layers_of(self.viewer, CANDIDATES, opened):
            layer = own[-1]
        else:
            layer = self.show_layer(layers.labels_layer(opened, opened.blank(), CANDIDATES))
        if not (
            self.pointing and self.pointing.layer is layer and self.pointing.position == position
        ):
            label = int(mask_at(layer.data, position).max()) + 1
            self.pointing = _Pointing(layer, position, label)
        return self.pointing

    def _paint(self, now: _Pointing, inside: Array) -> None:
        labels = mask_at(now.layer.data, now.position)
        labels[labels == now.label] = 0
        labels[inside] = now.label
        now.layer.selected_label = now.label
        now.layer.refresh()
        if now.layer in self.viewer.layers:
            self.viewer.layers.selection.active = now.layer
        self.status.setText(f"Lesion {now.label}, placed by you and not detected. {_HOW}")
