"""A section of the viewer's panel: its controls, its background task and its status line."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QGroupBox,
    QHBoxLayout,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from specklestat.core.errors import InputError
from specklestat.toolkit.widgets.layers import OWNER, LayerData, list_layers, list_open_scans
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.stage import synchronise_axes
from specklestat.toolkit.widgets.status import Status, format_for_panel
from specklestat.toolkit.widgets.tasks import LatestTaskRunner


class SaveTarget(NamedTuple):
    """The file that the user chose to save to."""

    path: Path
    confirmed: bool  # The dialog has asked the user before replacing an existing file.


def ask_save_target(parent: QWidget, title: str, suggested: str) -> SaveTarget | None:
    """Ask where to save. The name gets the file ending of the suggestion."""
    ending = Path(suggested).suffix
    if not (name := QFileDialog.getSaveFileName(parent, title, suggested, f"*{ending}")[0]):
        return None
    confirmed = name.lower().endswith(ending)  # Otherwise the dialog asked about another name.
    return SaveTarget(Path(name if confirmed else name + ending), confirmed)


class Section(QGroupBox):
    """A group of controls with one task in the background, and a line that reports on it."""

    # Whether the section "Region" is hidden to make room while this tab is open.
    hides_region = False

    def __init__(self, title: str, viewer: napari.Viewer, status_lines: int = 4) -> None:
        super().__init__(title)
        self.viewer, self.task = viewer, LatestTaskRunner()
        self.option_names: list[str] = []  # The options for which it has controls.
        self.resting_text = ""
        self.buttons: dict[str, Any] = {}
        self.form, self.status = QFormLayout(self), Status(status_lines)
        self.form.setContentsMargins(4, 6, 4, 0)
        self.form.setVerticalSpacing(3)
        self.form.addRow(self.status)
        self.task.progressed.connect(self._show_progress)

    def refresh(self) -> None:
        """Follow the selected layer and the slider."""

    def follow_slider(self, _: object) -> None:
        """React at once to a move of the slider, which `refresh` follows after a pause."""

    def scan_changed(self) -> None:
        """Clear what was said about the previous scan, so that it is not read as this one's."""
        if not self.task.busy:
            self.status.setText(self.resting_text)

    def become_page(self) -> None:
        """Remove the frame and the title, which a tab already has, and enlarge the status line."""
        self.setTitle("")
        self.setStyleSheet("QGroupBox { border: none; margin: 0; padding: 0 }")
        self.status.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def _show_progress(self, progress: str) -> None:
        if self.task.awaited:
            self.status.setText(progress)

    def add(self, *row: Any) -> None:
        """Add a row above the status line."""
        self.form.insertRow(self.form.rowCount() - 1, *row)

    def add_buttons(self, actions: dict[str, Callable[[], object]], *others: QWidget) -> None:
        """Add a row of buttons, and perhaps of other controls."""
        row = QHBoxLayout()
        for text, action in actions.items():
            self.buttons[text] = button = QPushButton(text)
            button.clicked.connect(lambda *_, action=action: self._run_guarded(action))
            row.addWidget(button)
        for control in others:
            row.addWidget(control)
        self.add(row)

    def _run_guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except InputError as error:
            self.complain(error)

    def complain(self, error: Exception) -> None:
        """Show an error in the status line."""
        if not isinstance(error, InputError):
            kind = "" if isinstance(error, OSError) else f"Unexpected {type(error).__name__}: "
            error = InputError(f"{kind}{error}")
        self.status.setText(self.worded(error), failed=True)

    def worded(self, message: str | InputError) -> str:
        """Rewrite a message of the library in terms of this section's controls."""
        return format_for_panel(message, self.option_names)

    def run(
        self,
        work: Callable[[], Any],
        done: Callable[[Any], object],
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """Run `work` in the background.

        The buttons are disabled meanwhile, so no click cancels a save.
        """

        def ending(then: Callable[[Any], object]) -> Callable[[Any], object]:
            def end(outcome: Any) -> None:
                self._enable_buttons(True)
                then(outcome)

            return end

        self._enable_buttons(False)
        self.status.setText("Working. The first time takes longer, as it compiles.")
        self.task.ask(work, ending(done), ending(failed or self.complain))

    def _enable_buttons(self, enabled: bool) -> None:
        for button in self.buttons.values():
            button.setEnabled(enabled)

    def layers(self, role: str | None = None) -> list[Any]:
        """List our layers, or those with one role, from the lowest up."""
        return list_layers(self.viewer, role)

    @property
    def opened(self) -> OpenScan | None:
        """The scan of the selected layer, or else of the top one."""
        return next(iter(list_open_scans(self.viewer)), None)

    def required_scan(self) -> OpenScan:
        """Return the scan that a button acts on, or refuse if none is open."""
        if self.opened is None:
            raise InputError("No scan is open.", "Open a scan first.")
        return self.opened

    def position(self, opened: OpenScan) -> int | None:
        """Return the frame on the slider, or None if the slider is beyond the last frame."""
        if not opened.is_stack:
            return 0
        position = round(self.viewer.dims.point[-3] / opened.grid.frame_step)
        return position if position < opened.shape[0] else None

    @property
    def shows_frames(self) -> bool:
        """Whether the canvas shows a frame, and not another view of a stack."""
        dims = self.viewer.dims
        return dims.ndim == 2 or set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}

    def show_layer(self, layer: LayerData) -> Any:
        """Add a layer to the viewer."""
        data, options, kind = layer
        if (opened := options["metadata"][OWNER]) is not self.opened:
            # This comes first, because otherwise napari warns of mixed units.
            synchronise_axes(self.viewer, opened)
        return getattr(self.viewer, f"add_{kind}")(data, **options)

    def file_to_open(self, title: str, pattern: str = "") -> Path | None:
        """Ask for a file."""
        name = QFileDialog.getOpenFileName(self, title, "", pattern)[0]
        return Path(name) if name else None

    def folder_to_use(self, title: str) -> Path | None:
        """Ask for a folder."""
        name = QFileDialog.getExistingDirectory(self, title)
        return Path(name) if name else None

    def confirm(self, question: str) -> bool:
        """Ask a question, and return whether the user said yes."""
        answers = QMessageBox.StandardButton
        box = QMessageBox(
            QMessageBox.Icon.Question, "specklestat", question, answers.Yes | answers.No, self
        )
        box.setTextFormat(Qt.TextFormat.PlainText)
        return box.exec() == answers.Yes

    def save_as(self, suggested: str, write: Callable[..., object]) -> None:
        """Ask for a name, and call ``write(path, overwrite=...)``."""
        if chosen := ask_save_target(self, "Save", suggested):
            self.run(
                lambda: write(chosen.path, overwrite=chosen.confirmed),
                lambda _: self.status.setText(f"Saved {chosen.path.name}."),
            )
