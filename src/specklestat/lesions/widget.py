"""The viewer's tab that finds lesions, outlines one at a click, and collects training outlines."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import QCheckBox, QFileDialog, QInputDialog

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.lesions.candidates import Reason
from specklestat.lesions.detection import LesionDetection
from specklestat.lesions.examination import Examination
from specklestat.lesions.feature_widget import FeatureSection, split_frames
from specklestat.lesions.organs import MODEL_FILE, load_shipped_organs
from specklestat.lesions.prompts import OPTIONS
from specklestat.lesions.subject import CANDIDATES, LIVER, SET_ASIDE
from specklestat.lesions.training_set import add_to_manifest
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import mask_at
from specklestat.scan.model import frame_at
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import (
    VOLUME_CAPTION,
    OpenScan,
    ShowProgress,
    collect_given_facts,
    report_progress,
)
from specklestat.toolkit.widgets.section import Section
from specklestat.toolkit.widgets.stage import drags_pan

_HOW = "Click in a lesion, or Shift-drag a box around it. Click to add; Shift-click to take away."
_LEFT_BUTTON = 1
_MIN_DRAG = 4  # In pixels of the screen. A shorter drag is a click.
Clicks = dict[str, list[Array]]  # One frame's points on the viewer's grid, by their option's name.


@dataclass
class _PromptedLesion:
    """One lesion, and the clicks that the user has made on it in each frame."""

    layer: Any
    label: int
    clicks: dict[int, Clicks] = field(default_factory=dict)  # By the frame's position.
    is_followed: bool = False  # Clicks in any frame now correct this lesion.


def _examine(opened: OpenScan, position: int) -> Examination:
    return Examination(opened.cached(split_frames)[position])


def find_candidates(opened: OpenScan, progress: ShowProgress, **options: Any) -> dict[str, Array]:
    """Run `locate` on every frame. Return `labels`, `set_aside` and any `organ` for display."""
    frames = opened.cached(split_frames)
    analysis = LesionDetection(frames=frames, **options)
    variables = {"labels": "labels", "set_aside": "set_aside"}
    if analysis.organ_mask:
        variables["organ"] = analysis.organ_mask
    found = {name: opened.blank() for name in variables}
    for outcome in report_progress(frames, progress).outcomes(analysis):
        for name, variable in variables.items():
            if outcome.found is not None:
                shown = opened.grid.shown(outcome.found[variable].astype(np.uint16))
                mask_at(found[name], outcome.frame.position)[:] = shown
    return found


def outline_clicks(opened: OpenScan, position: int, clicks: Clicks) -> Array:
    """Outline the lesion of one frame from points on the viewer's grid."""
    options: dict[str, Any] = {name: opened.grid.samples_at(each) for name, each in clicks.items()}
    prompts = LesionDetection(frames=opened.cached(split_frames), **options).prompts[None]
    lesion = opened.cached(_examine, position).segment_prompts(prompts).inside
    return opened.grid.shown(lesion.astype(np.uint8)) > 0


def follow_clicks(opened: OpenScan, progress: ShowProgress, clicks: dict[int, Clicks]) -> Array:
    """Follow a lesion through every frame, from the points in some of them."""
    options = {
        name: {
            opened.frame_number(position): opened.grid.samples_at(own[name])
            for position, own in clicks.items()
            if name in own
        }
        for name in OPTIONS
    }
    return find_candidates(opened, progress, **options)["labels"] > 0


def _can_pool(opened: OpenScan | None) -> bool:
    return bool(opened and opened.is_stack and Acquisition.of(opened.scan).kind != "bmode")


class LesionSection(Section):
    """Searches every frame, or outlines the lesion that the user clicks on."""

    hides_region = True  # Its table of features takes that place.

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Lesions", viewer)
        self.lesion: _PromptedLesion | None = None
        self._manifest = "outlines.csv"
        self.clicking = QCheckBox("Outline where I click")
        self.clicking.toggled.connect(lambda on: self.status.setText(_HOW if on else ""))
        organs = {
            f"Find {name}": partial(self.locate, organ=name) for name in load_shipped_organs()
        }
        self.add_buttons({"Locate": self.locate, **organs})
        self.add_buttons({"My model": self._use_model, "Add to training": self._add_outline})
        self.add_buttons({"Next lesion": self._start_next, "Follow": self.follow})
        self.volume = QCheckBox(VOLUME_CAPTION)
        self.add(self.clicking)
        self.add(self.volume)
        self.features = FeatureSection(viewer)
        self.form.addRow(self.features)
        viewer.mouse_drag_callbacks.append(self._follow_mouse)

    def become_page(self) -> None:
        """Give the spare room to the table of features, and not to the status line."""
        policy = self.status.sizePolicy()
        super().become_page()
        self.status.setSizePolicy(policy)

    def refresh(self) -> None:
        """Hide this section for IVUS, and offer a volume only for a stack of raw echo."""
        self.form.setRowVisible(self.volume, _can_pool(self.opened))
        self.setVisible(not (self.opened and self.opened.is_ivus))
        self.features.refresh()

    def locate(self, organ: str | None = None, model: Path | None = None) -> None:
        """Search every frame, and show the result as new layers."""
        opened = self.required_scan()

        def show(found: dict[str, Array]) -> None:
            if "organ" in found and not found["organ"].any():
                return self.status.setText(
                    f"No {organ} was found. Click in a lesion to outline it."
                )
            for name, role in (("organ", LIVER), ("set_aside", SET_ASIDE)):
                if name in found and found[name].any():
                    self.show_layer(layers.create_labels_layer(opened, found[name], role))
            self.show_layer(layers.create_labels_layer(opened, found["labels"], CANDIDATES))
            reasons = [f"{Reason(n).text} (label {n})" for n in np.unique(found["set_aside"]) if n]
            aside = f" Set aside: {', '.join(reasons)}." if reasons else ""
            self.status.setText(
                f"Candidate regions (not diagnoses): {found['labels'].max()}. Correct them with "
                f"the brush.{aside}"
            )

        volume = self.volume.isChecked() and _can_pool(opened)
        options = {"organ": organ, "model": model, "volume": volume}
        self.run(partial(find_candidates, opened, self.task.report, **options), show)

    def _use_model(self) -> None:
        self.required_scan()
        if path := self.file_to_open("Choose a trained model", MODEL_FILE):
            self.locate(model=path)

    def _add_outline(self) -> None:
        """Ask for a manifest and a subject, and add this frame's outline to the manifest."""
        self._get_outline()  # Any complaint comes before the dialogs.
        appending = QFileDialog.Option.DontConfirmOverwrite
        name, _ = QFileDialog.getSaveFileName(
            self, "Add to a manifest", self._manifest, "*.csv", options=appending
        )
        if name:
            subject, is_confirmed = QInputDialog.getText(self, "Subject", "The subject's code:")
            if is_confirmed:
                self._manifest = name if name.lower().endswith(".csv") else f"{name}.csv"
                self.add_outline(Path(self._manifest), subject)

    def add_outline(self, manifest: Path, subject: str) -> None:
        """Save this frame's candidates, with any corrections, as a row of a training manifest."""
        opened, position, shown = self._get_outline()
        if not subject.strip():
            raise InputError("Training needs each image's subject.", "Enter a code for this one.")
        assert opened.path
        cells = {"subject": subject.strip(), **collect_given_facts(Acquisition.of(opened.scan))}
        if opened.is_stack:
            cells["frames"] = opened.frame_number(position)
        frame, labels = frame_at(opened.scan, position), opened.grid.sampled(shown)
        kind = "outline" if labels.any() else "image, as one without a lesion,"
        self.run(
            partial(add_to_manifest, manifest, opened.path, frame, labels, cells),
            lambda count: self.status.setText(
                f"Added this {kind} to {manifest.name}. Rows: {count}."
            ),
        )

    def _get_outline(self) -> tuple[OpenScan, int, Array]:
        opened = self.required_scan()
        if opened.path is None:
            raise InputError("A manifest lists files, and this scan was not opened from one.")
        if not (own := layers.list_layers(self.viewer, CANDIDATES, opened)):
            raise InputError("This scan has no layer of candidates.", "Outline a lesion first.")
        position, active = self._get_position(opened), self.viewer.layers.selection.active
        layer = active if active in own else own[-1]
        return opened, position, np.array(mask_at(layer.data, position))

    def _get_position(self, opened: OpenScan) -> int:
        if not self.shows_frames:
            raise InputError("A lesion is outlined in a frame.", "Go back to the view of frames.")
        if (position := self.position(opened)) is None:
            raise InputError("This scan has no such frame.", "Move the slider back.")
        return position

    def _start_next(self) -> None:
        self.lesion = None
        self.clicking.setChecked(True)
        self.status.setText(_HOW)

    def _follow_mouse(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        """Take clicks and Shift-drags. A plain drag still pans, and the brush still paints."""
        if not (self.clicking.isChecked() and drags_pan(viewer) and event.button == _LEFT_BUTTON):
            return
        start, pressed_at, shift = event.position, np.array(event.pos), "Shift" in event.modifiers
        yield
        while event.type == "mouse_move":
            yield
        dragged = np.abs(event.pos - pressed_at).max() >= _MIN_DRAG
        if shift or not dragged:
            places = [start, event.position] if dragged else [start]
            self._run_guarded(partial(self.point, places, inside=not shift))

    def point(self, places: list[tuple[float, ...]], *, inside: bool = True) -> None:
        """Take one click or a box's two corners, in world coordinates, and outline anew."""
        opened = self.required_scan()
        position = self._get_position(opened)
        lesion = self._choose_lesion(opened, position)
        points = [np.array(lesion.layer.world_to_data(place)[-2:]) for place in places]
        before, name = lesion.clicks, "seed" if inside else "outside"
        own = before.get(position, {})
        own = {"box": points} if len(points) == 2 else own | {name: [*own.get(name, []), *points]}
        lesion.clicks = before | {position: own}

        def refuse(error: Exception) -> None:
            lesion.clicks = before
            self.complain(error)

        if lesion.is_followed:
            work = partial(follow_clicks, opened, self.task.report, lesion.clicks)
            self.run(work, partial(self._paint, lesion, None), refuse)
        else:
            work = partial(outline_clicks, opened, position, own)
            self.run(work, partial(self._paint, lesion, position), refuse)

    def follow(self) -> None:
        """Follow the last lesion through every frame. Later clicks in any frame correct it."""
        opened, lesion = self.required_scan(), self.lesion
        if not opened.is_stack:
            raise InputError("This scan has only one frame.")
        own = layers.list_layers(self.viewer, CANDIDATES, opened)
        if not (lesion and lesion.clicks and lesion.layer in own):
            raise InputError("There is no lesion to follow.", "Click in one first.")
        if not lesion.is_followed:
            # The label was only chosen to be free in the clicked frame.
            [position], stack = lesion.clicks, lesion.layer.data
            is_clicked = stack[position] == lesion.label
            stack[position][is_clicked] = 0
            self.lesion = lesion = replace(lesion, label=int(stack.max()) + 1, is_followed=True)
            stack[position][is_clicked] = lesion.label
        work = partial(follow_clicks, opened, self.task.report, lesion.clicks)
        self.run(work, partial(self._paint, lesion, None))

    def _choose_lesion(self, opened: OpenScan, position: int) -> _PromptedLesion:
        """Continue with the current lesion, or start one in another frame or scan."""
        if own := layers.list_layers(self.viewer, CANDIDATES, opened):
            layer = own[-1]
        else:
            layer = self.show_layer(layers.create_labels_layer(opened, opened.blank(), CANDIDATES))
        lesion = self.lesion
        if not (
            lesion and lesion.layer is layer and (lesion.is_followed or position in lesion.clicks)
        ):
            label = int(mask_at(layer.data, position).max()) + 1
            self.lesion = lesion = _PromptedLesion(layer, label)
        return lesion

    def _paint(self, lesion: _PromptedLesion, position: int | None, inside: Array) -> None:
        """Replace the lesion's label in one frame, or in all of them."""
        layer = lesion.layer
        labels = layer.data if position is None else mask_at(layer.data, position)
        labels[labels == lesion.label] = 0
        labels[inside] = lesion.label
        layer.selected_label = lesion.label
        layer.refresh()
        if layer in self.viewer.layers:
            self.viewer.layers.selection.active = layer
        extent = "" if position is not None else f" in {inside.any(axis=(1, 2)).sum()} frames"
        self.status.setText(
            f"Lesion {lesion.label}{extent}, placed by you and not detected. {_HOW}"
        )
