"""MATLAB .mat files of every version, and the workspaces of Verasonics and OASBUD."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import EAGER_BYTES, Candidate, Values, require_room, reverse_axes
from specklestat.io.coordinates import describe_linear_grid, describe_sector_grid
from specklestat.io.formats.variables import focal_depths, list_candidates, normalise_name
from specklestat.scan.acquisition import SOFT_TISSUE_SOUND_SPEED, Acquisition
from specklestat.scan.model import DEPTH, FRAME, LINE

_HEADER_BYTES = 128
_DEEPEST = 8  # The depth is limited, because references in a corrupt file can form a loop.

_OASBUD = re.compile(r"data(\[\d+\])?\.rf[12]")
_OASBUD_FS, _OASBUD_WIDTH = 40e6, 38.0


def read(path: Path) -> list[Candidate]:
    """Return every array. Members are named as in ``data[3].rf1``, counting from zero."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    variables = dict(
        _read_v73(path) if header.startswith(b"MATLAB 7.3") else _read_classic(path, header)
    )
    return [
        describe_workspace(each, variables) for each in list_candidates(variables, frames_last=True)
    ]


def _read_classic(path: Path, header: bytes) -> Iterator[tuple[str, Values]]:
    from scipy.io import loadmat

    if header.startswith(b"#"):
        raise InputError("it is in Octave's text format.", "Save it from Octave with -v7.")
    require_room(path.stat().st_size)
    # Version 4 is read from memory, where a corrupt length cannot cause a huge allocation.
    source = io.BytesIO(path.read_bytes()) if 0 in header[:4] else path.open("rb")
    with source, warnings.catch_warnings(action="ignore"):
        loaded = loadmat(source)
    for name, value in loaded.items():
        if not name.startswith("__"):
            yield from _flatten(name, value)


def _flatten(name: str, value: object) -> Iterator[tuple[str, Values]]:
    if not isinstance(value, np.ndarray | np.void):
        return
    if isinstance(value, np.void):
        for member in value.dtype.names or ():
            yield from _flatten(f"{name}.{member}", value[member])
    elif value.dtype.hasobject:
        for index, entry in enumerate(np.asarray(value).ravel(order="F")):
            yield from _flatten(_add_index(name, index, value.size), entry)
    else:
        yield name, value


def _add_index(name: str, index: int, count: int) -> str:
    return f"{name}[{index}]" if count > 1 else name


def _read_v73(path: Path) -> Iterator[tuple[str, Values]]:
    import h5py

    from specklestat.io.formats.hdf5 import wrap_dataset

    def walk(
        name: str, node: h5py.Group | h5py.Dataset, depth: int, field: str = ""
    ) -> Iterator[tuple[str, Values]]:
        if depth > _DEEPEST:
            return
        if isinstance(node, h5py.Group):
            for member, child in node.items():
                # A struct array keeps each field as an array of references without a class.
                of_array = isinstance(child, h5py.Dataset) and "MATLAB_class" not in child.attrs
                if of_array and h5py.check_ref_dtype(child.dtype):
                    yield from walk(name, child, depth + 1, f".{member}")
                else:
                    yield from walk(f"{name}.{member}", child, depth + 1)
        elif h5py.check_ref_dtype(node.dtype):
            count = node.size
            for index, reference in enumerate(np.ravel(node[...])):
                entry = _add_index(name, index, count) + field
                yield from walk(entry, file[reference], depth + 1)
        elif node.attrs.get("MATLAB_class") != b"char" and "MATLAB_empty" not in node.attrs:
            # A large stack is found again by its name, which unlike a reference can be sent to
            # other processes.
            where = node.name if node.nbytes > EAGER_BYTES else node.ref
            yield name, reverse_axes(wrap_dataset(path, node, where))

    with h5py.File(path) as file:
        for name, node in file.items():
            if not name.startswith("#"):
                yield from walk(name, node, 0)


def describe_workspace(candidate: Candidate, variables: Mapping[str, Values]) -> Candidate:
    """Add what the conventions of a Verasonics or OASBUD workspace say about a candidate."""
    name, shape = candidate.name, candidate.values.shape
    if _OASBUD.fullmatch(name) and name.replace(".rf", ".roi") in variables:
        stated = Acquisition(fs=_OASBUD_FS, pitch=_OASBUD_WIDTH / shape[1], geometry="linear")
        return replace(candidate, kind="rf", axes=(DEPTH, LINE), stated=stated)
    if normalise_name(name) in ("imgdata", "imgdatap"):
        return replace(candidate, kind="bmode")
    is_buffer = normalise_name(name) in ("iqdata", "idata+qdata")
    if is_buffer and any(key.startswith("PData") for key in variables):
        return _Verasonics(variables).buffer(candidate)
    return candidate


class _Verasonics:
    def __init__(self, variables: Mapping[str, Values]) -> None:
        self.variables = variables

    def numbers(self, name: str) -> Array:
        """Return a variable's values as a vector, which is empty if the variable is missing."""
        values = self.variables.get(name, np.empty(0))
        return np.ravel(values[...]).astype(float)

    def buffer(self, candidate: Candidate) -> Candidate:
        """Describe an IQ buffer, whose axes are (z, x, y, page, frame) unless it was squeezed."""
        shape = candidate.values.shape
        index = re.search(r"\[\d+\]", candidate.name)
        own = index[0] if index else ""
        grid = self._find_grid(shape, own)
        further = [length for length in shape[2:] if length > 1]
        if len(shape) == 5:
            is_series = shape[2] * shape[3] == 1
        elif len(shape) == 3:  # MATLAB also drops the last axes of a single volume.
            pages = self.numbers(f"Resource.InterBuffer{own}.pagesPerFrame")
            is_series = not further or not (self._is_volume(grid) or further[0] in pages)
        else:
            is_series = not further
        if not is_series:
            refusal = (
                "holds several planes or pages for each frame, as a volume, a Doppler ensemble or "
                "uncompounded angles do.",
                "Save one image series.",
            )
            return replace(candidate, refusal=refusal)
        axes = (DEPTH, LINE, FRAME) if further else (DEPTH, LINE)
        stated = self._read_grid(grid, shape[0], shape[1])
        return replace(candidate, kind="iq", axes=axes, stated=stated, preferred=True)

    def _find_grid(self, shape: tuple[int, ...], own: str) -> str:
        """Choose the pixel grid that has the buffer's size, or else its number."""
        names = [key.removesuffix(".Size") for key in self.variables if key.endswith("].Size")]
        fitting = [
            name
            for name in names
            if re.fullmatch(r"PData\[\d+\]", name)
            and tuple(self.numbers(f"{name}.Size")[:2]) == shape[:2]
        ]
        if len(fitting) == 1:
            return fitting[0]
        return f"PData{own}" if f"PData{own}.PDelta" in self.variables else "PData"

    def _is_volume(self, grid: str) -> bool:
        size = self.numbers(f"{grid}.Size")
        return bool(size[2] > 1 if len(size) == 3 else np.all(self.numbers(f"{grid}.PDelta") != 0))

    def _read_grid(self, grid: str, rows: int, columns: int) -> Acquisition:
        """Read a grid.

        Its steps are in wavelengths, along x, y and z or along angle, radius and z.
        """
        step, frequency = self.numbers(f"{grid}.PDelta"), self.numbers("Trans.frequency")
        if len(step) != 3 or not frequency.any():
            return Acquisition()
        speeds, origin = map(self.numbers, ("Resource.Parameters.speedOfSound", f"{grid}.Origin"))
        speed = speeds[0] if len(speeds) else SOFT_TISSUE_SOUND_SPEED
        wavelength = speed / (1e3 * frequency[0])
        top = wavelength * origin[2] if len(origin) > 2 else 0.0
        down, across = np.arange(rows) * wavelength, np.arange(columns) - (columns - 1) / 2
        if step[2]:
            stated = describe_linear_grid(top + down * step[2], across * step[0] * wavelength)
        elif step[0] * columns < math.pi:  # The origin is the apex, behind the probe's face.
            stated = describe_sector_grid(down * step[1], across * step[0], max(-top, 0.0))
        else:
            stated = Acquisition()
        transmits = {key: each for key, each in self.variables.items() if key.startswith("TX")}
        stated = replace(stated, focal_depths=focal_depths(transmits, scale=wavelength))
        return replace(stated, sound_speed=speed, center_frequency=1e6 * frequency[0])
