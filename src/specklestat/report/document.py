"""A report, built section by section and saved as one HTML file."""

import base64
import io
import itertools
import platform
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from specklestat.core.errors import as_flags
from specklestat.core.version import __version__
from specklestat.engine.folder import BIBLIOGRAPHY, FIGURES, METHODS
from specklestat.io.tables import reword_reasons, write_table
from specklestat.report.references import resolve_citations
from specklestat.report.style import get_current_style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIBRARIES = ("numpy", "scipy", "numba", "xarray")
_MOST_ROWS = 200
_LONGEST_NAME = 60
# The symbols of area units, by their spelling in CSV files.
_AREA_UNITS = {"mm2": "mm\u00b2", "samples2": "square samples"}
_SOFTWARE = f"Analysis used specklestat {__version__} [@specklestat]."


class Report:
    """An HTML report. Everything that is added is escaped, so text from users' files stays text."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks: list[dict[str, Any]] = []
        self._section = "figure"
        self._files: dict[str, bytes | pd.DataFrame] = {}
        self._methods: list[str] = []

    def heading(self, text: str) -> None:
        """Start a section."""
        self._section = text
        self.blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self.blocks.append({"kind": "text", "text": as_flags(text)})

    def warning(self, text: str) -> None:
        """Add a highlighted warning."""
        self.blocks.append({"kind": "warning", "text": as_flags(text)})

    def table(self, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
        """Add a table."""
        cells = [[format_cell(cell) for cell in row] for row in rows]
        self.blocks.append({"kind": "table", "header": header, "rows": cells})

    def frame(self, table: pd.DataFrame) -> None:
        """Add a data frame, or the start of a long one."""
        rows = reword_reasons(table.head(_MOST_ROWS)).itertuples(index=False)
        self.table(rows, list(map(str, table.columns)))
        if len(table) > _MOST_ROWS:
            self.text(f"These are the first {_MOST_ROWS} of {len(table)} rows.")

    def figure(
        self,
        figure: "Figure",
        caption: str,
        path: Path | None = None,
        *,
        name: str | None = None,
        numbers: pd.DataFrame | None = None,
    ) -> None:
        """Add a figure. If `path` is given, also write it there as a PNG.

        `save` puts the figure in the folder figures, and names it after `name`, `path` or its
        section. A CSV of its `numbers` goes beside it; by default they are read from its plots.
        """
        style, shown = get_current_style(), _render(figure, "png", None)
        kept = _render(figure, style.figure_format, style.dpi) if style.dpi else shown
        if path:
            is_png = style.figure_format == "png"
            path.write_bytes(kept if is_png else _render(figure, "png", style.dpi))
        stem = f"{FIGURES}/{self._free_name(name or (path.stem if path else self._section))}"
        files: dict[str, Any] = {f"{stem}.{style.figure_format}": kept}
        if (numbers := _read_numbers(figure) if numbers is None else numbers) is not None:
            files[f"{stem}.csv"] = numbers
        self._files |= files
        encoded = base64.b64encode(shown).decode()
        self.blocks.append({"kind": "figure", "data": encoded, "text": caption, "files": [*files]})

    def _free_name(self, wanted: str) -> str:
        """Make a file name that every file system accepts, and that no other figure has."""
        stem = "-".join(re.findall("[a-z0-9_]+", wanted.lower()))[:_LONGEST_NAME] or "figure"
        taken = {Path(file).stem for file in self._files}
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        return next(name for name in itertools.chain([stem], numbered) if name not in taken)

    def methods(self, *sentences: str) -> None:
        """Add to the closing paragraph. "[@key]" cites an entry of references.bib."""
        self._methods += filter(None, sentences)

    def gallery(self, images: Iterable[tuple[str, str]]) -> None:
        """Add small JPEG images, each in Base64 with its caption."""
        self.blocks.append({"kind": "gallery", "images": list(images)})

    def flipbook(self, pages: Sequence[object], first: int) -> None:
        """Add frames, with any contours, under a slider that starts on the page `first`."""
        self.blocks.append({"kind": "flipbook", "pages": pages, "first": first})

    def save(self, path: Path) -> None:
        """Write the page, and beside it its figures, its methods and their references."""
        methods, cited = resolve_citations(" ".join(dict.fromkeys([*self._methods, _SOFTWARE])))
        references = [each.text for each in cited.values()]
        bibtex = "\n".join(each.bibtex for each in cited.values())
        text = "\n\n".join([methods, *references]) + "\n"
        beside = {METHODS: text.encode(errors="replace"), BIBLIOGRAPHY: bibtex.encode()}
        for name, content in (self._files | beside).items():
            (path.parent / name).parent.mkdir(exist_ok=True)
            if isinstance(content, bytes):
                (path.parent / name).write_bytes(content)
            else:
                write_table(content, path.parent / name)
        loader = jinja2.PackageLoader("specklestat.report")
        page = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        used = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
        versions = ", ".join(
            [f"specklestat {__version__}", *used, f"Python {platform.python_version()}"]
        )
        html = page.get_template("report.html").render(
            vars(self), versions=versions, methods=methods, references=references, bibtex=bibtex
        )
        path.write_text(html, encoding="utf-8", errors="replace")


def _render(figure: "Figure", format: str, dpi: int | None) -> bytes:
    import matplotlib

    buffer = io.BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}} if format == "png" else {}
    # Text stays text that can be edited. Many publishers refuse the default, Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure.savefig(buffer, format=format, dpi=dpi or "figure", **options)
    return buffer.getvalue()


def _read_numbers(figure: "Figure") -> pd.DataFrame | None:
    from specklestat.report.plot_data import (
        read_plotted_numbers,
    )  # `info` must not load matplotlib.

    return read_plotted_numbers(figure)


def format_cell(value: object) -> str:
    """Format a value for a table."""
    if (
        value is None
        or value is pd.NA
        or (isinstance(value, float | np.floating) and np.isnan(value))
    ):
        return "\u2013"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e7 else f"{value:#.3g}".rstrip(".")
    return _AREA_UNITS.get(str(value), str(value))


def format_interval(value: float, low: float, high: float) -> str:
    """Format an estimate for a table, with its interval in brackets if it has one."""
    interval = f" ({format_cell(low)} to {format_cell(high)})" if pd.notna(low) else ""
    return format_cell(value) + interval
