"""How a user wants the figures of one run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from math import inf

from specklestat.core.arrays import Pair
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Settings, pair_of, setting
from specklestat.engine.analysis import Scale

FORMATS = ("png", "pdf", "svg")
_PRINT_DPI = 300  # what journals ask of the pictures inside a vector file
_DPI_RANGE = (50, 1200)


@dataclass(kw_only=True)
class FileStyle(Settings):
    """The files that a report's figures become."""

    figure_format: str = setting(
        FORMATS[0], f"Of the files in figures/: {', '.join(FORMATS)}.", "NAME"
    )
    dpi: int | None = setting(None, f"Their dots per inch; {_PRINT_DPI} for pdf and svg.", "N", int)

    def __post_init__(self) -> None:
        self.figure_format = self.figure_format.lower().lstrip(".")
        check_option("figure_format", self.figure_format, FORMATS)
        if self.dpi is None and self.figure_format != "png":
            self.dpi = _PRINT_DPI
        if self.dpi is not None and not _DPI_RANGE[0] <= self.dpi <= _DPI_RANGE[1]:
            raise InputError("`dpi=` lies from {} to {}; got {}.".format(*_DPI_RANGE, self.dpi))


@dataclass(kw_only=True)
class FigureStyle(FileStyle):
    """Those, and the colours of a result's chief map."""

    clim: Pair | None = setting(None, "Colour limits of the main map, such as m.", "LOW,HIGH")
    cmap: str | None = setting(None, "Its matplotlib colour map, such as viridis.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.limits = None if self.clim is None else pair_of("clim", self.clim)
        if self.limits and not -inf < self.limits[0] < self.limits[1] < inf:
            raise InputError(f"`clim=` is a low and a higher value; got {self.clim!r}.")
        if isinstance(self.cmap, str):
            import matplotlib

            if self.cmap not in matplotlib.colormaps:
                raise InputError(
                    f"matplotlib has no colour map {self.cmap!r}. Give `cmap=` one such as "
                    "viridis, turbo, gray or RdBu_r."
                )

    def applied_to(self, scale: Scale) -> Scale:
        """A scale with these colours. Limits that a user gave are divided evenly."""
        if self.limits:
            low, high = self.limits
            scale = replace(scale, low=low, high=high, log=False, ticks=None, extend="both")
        wider = None if self.limits or scale.wider is None else self.applied_to(scale.wider)
        return replace(scale, colours=self.cmap or scale.colours, wider=wider)


_style: ContextVar[FigureStyle] = ContextVar("style")


@contextmanager
def styled(style: FigureStyle) -> Iterator[None]:
    """The span in which reports follow this style."""
    token = _style.set(style)
    try:
        yield
    finally:
        _style.reset(token)


def current_style() -> FigureStyle:
    """That of the present run."""
    return _style.get(FigureStyle())
