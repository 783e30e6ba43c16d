"""NRRD and NIfTI volumes, and what they share with MetaImage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from specklestat.io.contents import Candidate, Stored, byte_count, require_bytes, transposed

_MM_PER_UNIT = {"m": 1e3, "meter": 1e3, "cm": 10.0, "um": 1e-3, "micron": 1e-3}


def volume(values: Any, spacings: Sequence[float]) -> Candidate:
    """An image whose slowest axis comes first, as ITK hands it to NumPy."""
    padded = (*spacings, *[np.nan] * len(values.shape))[: len(values.shape)]
    return Candidate("image", values, spacings=padded)


def read_nrrd(path: Path) -> list[Candidate]:
    """The one image of a .nrrd or .nhdr file."""
    import nrrd

    with path.open("rb") as file:
        header = nrrd.read_header(file)
        data = path.parent / header.get("data file", header.get("datafile", path.name))
        least = byte_count(tuple(header["sizes"]), "u1")
        require_bytes(least, data.stat().st_size, deflated=header["encoding"] != "raw")
        values = nrrd.read_data(header, file, str(path), index_order="C")
    if "space directions" in header:
        steps = np.linalg.norm(np.array(header["space directions"], float), axis=1)
    else:
        steps = np.array(header.get("spacings", [np.nan] * values.ndim))
    unit = (header.get("space units") or header.get("units") or ["mm"])[-1]
    return [volume(values, (steps * _MM_PER_UNIT.get(unit, 1.0))[::-1].tolist())]


def read_nifti(path: Path) -> list[Candidate]:
    """The one image of a .nii or .nii.gz file."""
    import nibabel

    image: Any = nibabel.load(path)
    proxy, packed = image.dataobj, path.suffix.lower() == ".gz"
    size = proxy.offset + byte_count(proxy.shape, proxy.dtype)
    require_bytes(size, path.stat().st_size, deflated=packed)
    dtype = np.asarray(proxy[(slice(1),) * proxy.ndim]).dtype  # after any scaling
    values = Stored(proxy.shape, dtype, lambda key: np.array(proxy[key]))
    scale = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    steps = [scale * float(str(step)) for step in image.header.get_zooms()[:3]]
    spacings = [*steps, *[np.nan] * (proxy.ndim - 3)][::-1]
    return [volume(transposed(values[...] if packed else values), spacings)]
