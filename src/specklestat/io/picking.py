"""Picking some of a file's frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import xarray as xr

from specklestat.core.errors import InputError
from specklestat.scan.acquisition import Acquisition, Origin, amended
from specklestat.scan.model import FRAME, frame_count

FrameChoice: TypeAlias = int | slice | str | Sequence[int]


@dataclass(frozen=True)
class WholeScan:
    """Every frame of a file."""

    scan: xr.DataArray
    sweep: range | None  # the frames in which the probe moved, if it rested in others

    def picked(self, frames: FrameChoice | None, option: str = "frames") -> xr.DataArray:
        """These frames, which the user gave as `option`. By default the sweep, or else all."""
        frames = self.sweep if frames is None else frames
        if frames is None:
            return self.scan
        index = _index(frames, frame_count(self.scan), option)
        chosen = self.scan.isel({FRAME: index}, missing_dims="ignore")
        has_rests = self.sweep and not np.isin(chosen[FRAME], self.sweep).all()
        if has_rests and Acquisition.of(chosen).origin("frame_spacing") != Origin.GIVEN:
            chosen = amended(chosen, frame_spacing=None)  # the file's holds only for the sweep
        return amended(chosen, frames_in_file=frame_count(self.scan))


def _index(frames: FrameChoice, count: int, option: str) -> int | slice | Sequence[int]:
    try:
        index = _parsed(frames) if isinstance(frames, str) else frames
        if np.size(np.arange(count)[index]):
            return index
    except (ValueError, TypeError, IndexError):
        pass
    raise InputError(
        f"`{option}={frames}` picks none of the frames 0 to {count - 1}. Write one number, or a "
        f"range such as 0:{count}."
    )


def _parsed(text: str) -> int | slice:
    if ":" not in text:
        return int(text.removesuffix(".0"))  # as pandas writes a column with gaps
    return slice(*(int(bound) if bound.strip() else None for bound in text.split(":")))
