"""The user's choices for the figures of one run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from math import inf

from specklestat.core.arrays import Pair
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Settings, parse_pair, setting
from specklestat.engine.analysis import Scale

FORMATS = ("png", "pdf", "svg")
_PRINT_DPI = 300  # Journals ask this of the images inside a vector file.
_DPI_RANGE = (50, 1200)


@dataclass(kw_only=True)
class FileStyle(Settings):
    """The format and the resolution of a report's figure files."""

    figure_format: str = setting(
        FORMATS[0], f"The format of the figures: {', '.join(FORMATS)}.", "NAME"
    )
    dpi: int | None = setting(None, f"Dots per inch; {_PRINT_DPI} for pdf and svg.", "N", int)

    def __post_init__(self) -> None:
        self.figure_format = self.figure_format.lower().lstrip(".")
        check_option("figure_format", self.figure_format, FORMATS)
        if self.dpi is None and self.figure_format != "png":
            self.dpi = _PRINT_DPI
        if self.dpi is not None and not _DPI_RANGE[0] <= self.dpi <= _DPI_RANGE[1]:
            raise InputError("`dpi=` must be from {} to {}; got {}.".format(*_DPI_RANGE, self.dpi))


@dataclass(kw_only=True)
class FigureStyle(FileStyle):
    """The options of the figure files, and the colours of a result's main map."""

    clim: Pair | None = setting(None, "Colour limits of the main map, such as m.", "LOW,HIGH")
    cmap: str | None = setting(None, "The matplotlib colour map of the main map.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.limits = None if self.clim is None else parse_pair("clim", self.clim)
        if self.limits and not -inf < self.limits[0] < self.limits[1] < inf:
            raise InputError(f"`clim=` must be two rising numbers; got {self.clim!r}.")
        if isinstance(self.cmap, str):
            import matplotlib

            if self.cmap not in matplotlib.colormaps:
                raise InputError(
                    f"matplotlib has no colour map {self.cmap!r}.",
                    "Give `cmap=` one such as viridis, turbo, gray or RdBu_r.",
                )

    def applied_to(self, scale: Scale) -> Scale:
        """Return a scale with these colours. The user's limits make it linear."""
        if self.limits:
            low, high = self.limits
            scale = replace(scale, low=low, high=high, log=False, ticks=None, extend="both")
        wider = None if self.limits or scale.wider is None else self.applied_to(scale.wider)
        return replace(scale, colours=self.cmap or scale.colours, wider=wider)


_style: ContextVar[FigureStyle] = ContextVar("style")


@contextmanager
def use_style(style: FigureStyle) -> Iterator[None]:
    """Make the reports that are written inside this block follow this style."""
    token = _style.set(style)
    try:
        yield
    finally:
        _style.reset(token)


def get_current_style() -> FigureStyle:
    """Return the style of the present run."""
    return _style.get(FigureStyle())
