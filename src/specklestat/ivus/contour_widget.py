"""The viewer's tab in which a reader reviews the contours of an IVUS pullback."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import napari
from qtpy.QtWidgets import QCheckBox, QComboBox, QWidget

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.ivus.contour_editor import ReviewEditor
from specklestat.ivus.contour_figures import describe_frame
from specklestat.ivus.report import CONTOUR_FILES
from specklestat.ivus.review import BORDERS, Review
from specklestat.ivus.review_display_widget import ContourLayers, LongitudinalView
from specklestat.ivus.sampling import FrameSampling
from specklestat.ivus.subject import TISSUE_LABELS
from specklestat.ivus.summary import summarise
from specklestat.report.document import format_cell
from specklestat.scan.acquisition import Acquisition
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section

_FILE_NAME = "contours.xml"
_INTERVALS = {"all": None, "0.5 mm": 0.5, "1 mm": 1.0}
_KEYS = {
    "Accept": ("A", "Record that you checked this frame, and go to the next."),
    "Exclude": ("X", "Leave this frame out of the summary, or take it back in."),
    "Undo": ("Ctrl+Z", "Take back the last edit."),
    "Redo": ("Ctrl+Y", "Repeat the edit that was taken back."),
    "Previous": ("Shift+N", "Go to the previous frame that the summary samples."),
    "Next": ("N", "Go to the next frame that the summary samples, such as the next gated one."),
    "Doubtful": ("D", "Go to the next unchecked frame whose wall could not be measured."),
    "Redraw": ("R", "Draw the chosen contour again, around the catheter."),
}
_MARK_PROMPT = "Mark this frame as..."


def _toggle_end_diastole(review: Review, number: int) -> None:
    review.end_diastole[review.position_of(number)] ^= True


def _clear_choices(review: Review, _: int) -> None:
    review.segment, review.references = None, (None, None)


# What each entry of the list does, given the review and the number of the frame that is shown.
_MARKS: dict[str, Callable[[Review, int], object]] = {
    "first of the segment": lambda review, number: review.choose_frames(first=number),
    "last of the segment": lambda review, number: review.choose_frames(last=number),
    "distal reference": lambda review, number: review.choose_frames(distal=number),
    "proximal reference": lambda review, number: review.choose_frames(proximal=number),
    "end diastole, or not": _toggle_end_diastole,
    "(clear the segment and references)": _clear_choices,
    "(clear the gating)": lambda review, _: review.end_diastole.fill(False),
}


def find_editor(opened: OpenScan | None) -> ReviewEditor | None:
    """Return the editor of a scan's contours, if they have been found."""
    editor = opened and opened.editors.get(_FILE_NAME)
    return editor if isinstance(editor, ReviewEditor) else None


class ContourSection(Section):
    """The tab that finds a pullback's contours, and shows those of the frame on the slider."""

    hides_region = True

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Contours", viewer)
        self.border, self.mark, self.interval = QComboBox(), QComboBox(), QComboBox()
        self.border.addItems(BORDERS)
        self.mark.addItems([_MARK_PROMPT, *_MARKS])
        self.interval.addItems(list(_INTERVALS))
        self.interval.setToolTip("The summary uses all frames, or one at each interval.")
        self.reviewed_only = QCheckBox("Reviewed only")
        self.longitudinal = LongitudinalView(self._go_to)
        self.contour_layers = ContourLayers(viewer, self._drag_handles, self._finish_drawing)
        self._lay_out()
        self.mark.textActivated.connect(lambda mark: self._run_guarded(partial(self._mark, mark)))
        self.interval.textActivated.connect(self._choose_sampling)
        self.reviewed_only.clicked.connect(self._choose_sampling)
        self.longitudinal.angle.valueChanged.connect(lambda _: self._show(changed=True))
        self._shown: tuple[ReviewEditor | None, int | None, bool] = None, None, True
        self._summary = ""

    def _lay_out(self) -> None:
        files = {"Open XML": self._open, "Save XML": self._save, "Report": self._write_report}
        self.add_buttons({"Find": self._find, **files})
        self.add_buttons(
            {
                "Previous": partial(self._step, ReviewEditor.list_sampled_frames, -1),
                "Next": partial(self._step, ReviewEditor.list_sampled_frames, 1),
                "Doubtful": partial(self._step, ReviewEditor.list_doubtful_frames, 1),
                "Accept": self._accept,
                "Exclude": self._exclude,
            }
        )
        edits = {"Redraw": self._start_drawing, "Delete": self._delete}
        edits |= {"Undo": partial(self._revert, ReviewEditor.undo)}
        self.add_buttons(edits | {"Redo": partial(self._revert, ReviewEditor.redo)}, self.border)
        self.add_buttons({}, self.mark, self.interval, self.reviewed_only)
        self.add(self.longitudinal)
        choices: list[QWidget] = [self.border, self.mark, self.interval]
        for control in choices:
            control.setMinimumWidth(1)  # Otherwise the longest entry would widen the panel.
        for name, (key, purpose) in _KEYS.items():
            self.buttons[name].setShortcut(key)  # It works only while this tab is open.
            self.buttons[name].setToolTip(f"{purpose} Key: {key}")

    def refresh(self) -> None:
        """Follow the selected scan and the slider."""
        opened = self.opened
        known = Acquisition.of(opened and opened.scan)
        self.setVisible(known.geometry == "ivus" or known.kind == "bmode")
        editor = find_editor(opened)
        if (editor, opened and self.position(opened), self.shows_frames) != self._shown:
            self._show(changed=editor is not self._shown[0])

    def scan_changed(self) -> None:
        """Do nothing, because the status already follows the scan."""

    def _report_progress(self, done: int, total: int) -> None:
        self.task.report(f"Working: {done} of {total} frames are done.")

    def _find(self) -> None:
        opened = self.required_scan()
        if find_editor(opened):
            raise InputError("This scan has its contours.", "To start again, open it again.")
        work = partial(ReviewEditor, opened.scan, None, self._report_progress)
        self.run(work, partial(self._attach, opened))

    def _open(self) -> None:
        opened = self.required_scan()
        editor = find_editor(opened)
        if not (path := self.file_to_open("Open contours", "*.xml")):
            return
        if editor is None:
            work = partial(ReviewEditor, opened.scan, path, self._report_progress)
            self.run(work, partial(self._attach, opened))
        elif not editor.unsaved or self.confirm(f"Replace your unsaved edits by {path.name}?"):
            self.run(partial(editor.read, path), lambda _: self._show(changed=True))

    def _attach(self, opened: OpenScan, editor: ReviewEditor) -> None:
        opened.editors[_FILE_NAME], opened.is_ivus = editor, True
        if not layers.list_layers(self.viewer, TISSUE_LABELS, opened):
            self.show_layer(layers.create_labels_layer(opened, opened.blank(), TISSUE_LABELS))
        self._show(changed=True)

    def _require_editor(self) -> ReviewEditor:
        if (editor := find_editor(self.required_scan())) is None:
            raise InputError("Press Find first.")
        return editor

    def _require_frame(self) -> tuple[ReviewEditor, int]:
        """Return the editor, and the position of the frame that is on the screen."""
        editor, position = self._require_editor(), self.position(self.required_scan())
        if position is None or not self.shows_frames:
            raise InputError("No frame of this scan is shown.", "Go back to the view of frames.")
        return editor, position

    def _save(self) -> None:
        self.save_as(_FILE_NAME, self._require_editor().write)

    def _write_report(self) -> None:
        editor = self._require_editor()
        if not (folder := self.folder_to_use("A folder for the report")):
            return
        is_used = any((folder / name).exists() for name in CONTOUR_FILES)
        if not is_used or self.confirm(f"Replace the results in {folder.name}?"):
            work = partial(editor.write_report, folder, self._report_progress, overwrite=is_used)
            self.run(work, lambda _: self.status.setText(f"Wrote the report in {folder.name}."))

    def _go_to(self, position: int) -> None:
        opened, dims = self.required_scan(), self.viewer.dims
        if opened.is_stack:
            dims.set_point(dims.ndim - 3, position * opened.grid.frame_step)
        self._show(changed=False)

    def _step(self, list_frames: Callable[[ReviewEditor], Array], direction: int) -> None:
        editor, position = self._require_frame()
        ahead = [at for at in list_frames(editor)[::direction] if (at - position) * direction > 0]
        if not ahead:
            raise InputError(
                f"There is no such frame {'after' if direction > 0 else 'before'} this."
            )
        self._go_to(ahead[0])

    def _accept(self) -> None:
        editor, position = self._require_frame()
        with editor.edit() as review:
            review.accept(position)
        self._show(changed=True)
        if later := [at for at in editor.list_sampled_frames() if at > position]:
            self._go_to(later[0])

    def _exclude(self) -> None:
        editor, position = self._require_frame()
        editor.toggle_exclusion(position)
        self._show(changed=True)

    def _delete(self) -> None:
        editor, position = self._require_frame()
        with editor.edit() as review:
            review.remove_contour(position, self.border.currentIndex())
        self._show(changed=True)

    def _mark(self, mark: str) -> None:
        self.mark.setCurrentText(_MARK_PROMPT)
        if mark in _MARKS:
            editor, position = self._require_frame()
            with editor.edit() as review:
                _MARKS[mark](review, review.numbers[position])
            self._show(changed=True)

    def _revert(self, action: Callable[[ReviewEditor], list[int]]) -> None:
        editor, position = self._require_frame()
        changed = action(editor)
        self._show(changed=True)
        if changed and position not in changed:  # The reader must see what was taken back.
            self._go_to(changed[len(changed) // 2])

    def _choose_sampling(self, _: object) -> None:
        self._show(changed=True)

    def _start_drawing(self) -> None:
        self._require_frame()
        self.contour_layers.start_drawing(self.required_scan())
        self.status.setText(
            f"Drag the mouse along the {self.border.currentText()}, all the way round."
        )

    def _finish_drawing(self, points: Array) -> None:
        border = self.border.currentIndex()
        self._apply(lambda editor, position: editor.redraw(position, border, points))

    def _drag_handles(self, places: dict[int, Array]) -> None:
        self._apply(lambda editor, position: editor.drag_handles(position, places))

    def _apply(self, change: Callable[[ReviewEditor, int], object]) -> None:
        """Apply the work of the mouse to the frame whose contours are drawn."""
        editor, position, _ = self._shown
        try:
            if editor and position is not None and not self.task.busy:
                change(editor, position)
        except InputError as error:
            self._show(changed=False)
            self.complain(error)
        else:
            self._show(changed=True)

    def _show(self, *, changed: bool) -> None:
        """Show the frame on the slider. If the review has `changed`, also summarise it again."""
        opened = self.opened
        editor, position = find_editor(opened), self.position(opened) if opened else None
        self._shown = editor, position, self.shows_frames
        has_length = bool(editor and len(editor.review) > 1 and "lumen_area" in editor.table)
        self.longitudinal.setVisible(has_length)
        if opened is None or editor is None or position is None:
            self.status.clear()
            return
        angle = math.radians(self.longitudinal.angle.value())
        if changed:
            interval = _INTERVALS[self.interval.currentText()]
            editor.sampling = FrameSampling(
                interval=interval, reviewed_only=self.reviewed_only.isChecked()
            )
            results, self._summary = self._summarise(editor) if has_length else ({}, "")
            if has_length:
                self.longitudinal.draw_pullback(editor, results, angle)
        if has_length:
            self.longitudinal.move_cursor(position)
        self.contour_layers.show(
            opened, editor, position, angle if has_length else None, visible=self.shows_frames
        )
        row = editor.table.iloc[position].to_dict()
        advice = "Drag a handle, or press Redraw." if row["reason"] else ""
        sentences = self.worded(describe_frame(row)), advice, self._summary
        self.status.setText(" ".join(filter(None, sentences)))

    def _summarise(self, editor: ReviewEditor) -> tuple[dict[str, Any], str]:
        try:
            results = summarise(editor.table, **vars(editor.sampling)).to_dict()
        except InputError as error:
            return {}, self.worded(error)
        return results, (
            f"Minimal lumen area {format_cell(results['minimal_lumen_area'])} in frame "
            f"{results['mla_frame']}, area stenosis {format_cell(results['area_stenosis'])}, "
            f"percent atheroma volume {format_cell(results['percent_atheroma_volume'])}. "
            f"Reviewed: {results['frames_reviewed']} of {results['frames_used']} frames."
        )
