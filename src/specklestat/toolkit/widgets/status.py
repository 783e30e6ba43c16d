"""The status line of a section, and the translation of errors into the panel's terms."""

from collections.abc import Collection

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QLabel, QScrollArea, QSizePolicy

from specklestat.core.errors import InputError, OptionMention, find_options, spell_options
from specklestat.io.reader import READ_OPTIONS

HINTS = "The file lacks"  # The caption of the control for the options of `read`.
_FAILURE_STYLE = "color: #f0883e"  # It is legible in the dark and the light theme.
_PADDING = 10  # Spare pixels, without which a full last line brings up a scroll bar.


class Status(QScrollArea):
    """A line of text that scrolls when it is long, so that it never moves other controls."""

    def __init__(self, lines: int) -> None:
        super().__init__(widgetResizable=True)
        self.failed, self._lines = False, lines
        self._label = label = QLabel(wordWrap=True)
        label.setAlignment(Qt.AlignmentFlag.AlignTop)
        label.setTextFormat(Qt.TextFormat.PlainText)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWidget(label)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QScrollArea, QLabel { border: none; margin: 0; padding: 0 }")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        """Return the height of its lines, in the font that the theme has given it."""
        lines = "\n".join("x" * self._lines)
        return QSize(0, self._label.fontMetrics().size(0, lines).height() + _PADDING)

    minimumSizeHint = sizeHint

    def text(self) -> str:
        """Return the text that is shown."""
        return self._label.text()

    def setText(self, text: str, *, failed: bool = False) -> None:  # As in a QLabel.
        """Show a text. A failure stands out by its colour."""
        self.failed = failed
        self._label.setStyleSheet(_FAILURE_STYLE if failed else "")
        self._label.setText(text)

    def clear(self) -> None:
        """Show no text."""
        self.setText("")


def make_caption(option: str) -> str:
    """Return the caption of an option's control."""
    return option.replace("_", " ").capitalize()


def format_for_panel(message: str | InputError, controls: Collection[str] = ()) -> str:
    """Format a message for a tab with these controls, without fixes that they cannot make."""
    if isinstance(message, InputError):
        offered = {*controls, *READ_OPTIONS}
        message = str(message.with_usable_fixes(lambda option: option.name in offered))

    def spell(option: OptionMention) -> str:
        name, value = option
        if name in controls:
            return f"{make_caption(name)} '{value}'" if value else make_caption(name)
        return f"{name}={value}" if name in READ_OPTIONS else name.replace("_", " ")

    named = {option.name for option in find_options(message)} - set(controls)
    where = f" Write that under '{HINTS}', and open it again." if named & set(READ_OPTIONS) else ""
    return spell_options(message, spell).replace("`", "") + where
