"""NRRD and NIfTI volumes, and what they share with MetaImage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from specklestat.core.arrays import Array
from specklestat.io.candidates import (
    Candidate,
    Segment,
    Stored,
    Values,
    count_bytes,
    require_bytes,
    reverse_axes,
)
from specklestat.io.colours import convert_candidate_to_grey
from specklestat.io.coordinates import Placement
from specklestat.io.formats import plus

NIFTI_TO_LPS = (-1, -1, 1)  # NIfTI's axes point right and anterior.
_TO_LPS = {
    **dict.fromkeys(("ras", "right-anterior-superior"), NIFTI_TO_LPS),
    **dict.fromkeys(("las", "left-anterior-superior"), (1, -1, 1)),
}
_MM_PER_UNIT = {"m": 1e3, "meter": 1e3, "cm": 10.0, "um": 1e-3, "micron": 1e-3}
_ASCII = bytes(range(128)).replace(b"%", b"")
_COLOUR_KINDS = ("rgb-color", "rgba-color", "3-color", "4-color", "vector", "3-vector", "4-vector")


def describe_volume(
    values: Values,
    spacings: Sequence[float],
    placement: Placement | None,
    fields: Mapping[str, object],
    channels: int | None = None,
) -> list[Candidate]:
    """Describe an image whose slowest axis comes first, as ITK passes it to NumPy.

    `channels` is the axis of the colour channels, if there is one.
    """
    rank = len(values.shape)
    if placement is not None:
        steps = np.vstack([placement.steps, np.full((rank, 3), np.nan)])
        placement = replace(placement, steps=steps[:rank])
    padded = (*spacings, *[np.nan] * rank)[:rank]
    image = Candidate("image", values, spacings=padded, placement=placement, in_slices=True)
    if channels is not None and values.shape[channels] in (3, 4):
        image = convert_candidate_to_grey(image, channels)
    lower = {key.lower().replace(" ", ""): str(value).strip() for key, value in fields.items()}
    if "ultrasoundimageorientation" not in lower:
        return [image]
    layout = lower.get("ultrasoundimagetype", "BRIGHTNESS")
    image = replace(image, stated=replace(image.stated, frame_rate=plus.frame_rate(lower, image)))
    return plus.split_sequence(image, layout, lower["ultrasoundimageorientation"])


def read_nrrd(path: Path) -> list[Candidate]:
    """Read the image or the segmentation in a .nrrd or .nhdr file."""
    import nrrd

    with path.open("rb") as file:
        # pynrrd drops characters beyond ASCII, which a segment's name may consist of.
        header = nrrd.read_header(quote(line, safe=_ASCII) for line in file)
        header.update((k, unquote(v)) for k, v in header.items() if isinstance(v, str))
        data = path.parent / header.get("data file", header.get("datafile", path.name))
        least = count_bytes(tuple(header["sizes"]), "u1")
        require_bytes(least, data.stat().st_size, deflated=header["encoding"] != "raw")
        values = nrrd.read_data(header, file, str(path), index_order="C")
    scale = _MM_PER_UNIT.get((header.get("space units") or header.get("units") or [""])[-1], 1.0)
    spacings = scale * np.array(header.get("spacings", [np.nan] * values.ndim))[::-1]
    steps = np.diag(np.nan_to_num(spacings[::-1], nan=1))
    placement = Placement.of_header(steps, np.zeros(values.ndim))
    if "space directions" in header:
        steps = scale * np.array(header["space directions"], float)
        origin = scale * header.get("space origin", np.zeros(steps.shape[1]))
        stated = Placement.of_header(steps, origin)
        signs = _TO_LPS.get(header.get("space", "").lower(), 1)
        placement = Placement(stated.steps * signs, stated.origin * signs)
        spacings = np.linalg.norm(steps, axis=1)[::-1]
    if any(key.startswith("Segment0_") for key in header):
        layers = values if values.ndim == 4 else values[..., None]
        [image] = describe_volume(layers.max(axis=-1), spacings.tolist(), placement, {})
        return [replace(image, segments=_list_slicer_segments(layers, header))]
    kinds = [kind.lower() for kind in header.get("kinds", ())][::-1]
    channels = next((at for at, kind in enumerate(kinds) if kind in _COLOUR_KINDS), None)
    return describe_volume(values, spacings.tolist(), placement, header, channels)


def _list_slicer_segments(layers: Array, header: Mapping[str, str]) -> tuple[Segment, ...]:
    """List the segments of a .seg.nrrd file. Overlapping segments lie in separate layers."""
    segments = []
    for index in count():
        prefix = f"Segment{index}_"
        fields = {k.removeprefix(prefix): v for k, v in header.items() if k.startswith(prefix)}
        if not fields:
            break
        # Before version 4.11, 3D Slicer gave each segment a layer of its own, with the value 1.
        is_layered = layers.shape[-1] > 1
        layer = layers[..., int(fields.get("Layer", index if is_layered else 0))]
        value = int(fields.get("LabelValue", 1 if is_layered else index + 1))
        number = index + 1 if is_layered else value
        segments.append(Segment(number, fields.get("Name", ""), partial(np.equal, layer, value)))
    return tuple(segments)


def read_nifti(path: Path) -> list[Candidate]:
    """Read the image in a .nii or .nii.gz file."""
    import nibabel

    image = nibabel.load(path)
    assert isinstance(image, nibabel.Nifti1Image)
    proxy, packed = image.dataobj, path.suffix.lower() == ".gz"
    assert isinstance(proxy, nibabel.arrayproxy.ArrayProxy)
    size = proxy.offset + count_bytes(proxy.shape, proxy.dtype)
    require_bytes(size, path.stat().st_size, deflated=packed)
    dtype = np.asarray(proxy[(slice(1),) * proxy.ndim]).dtype  # This is the type after any scaling.
    stored = Stored(proxy.shape, dtype, lambda key: np.array(proxy[key]))
    values, channels = reverse_axes(stored[...] if packed else stored), None

    scale = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    rows = scale * image.affine[:3].T * NIFTI_TO_LPS
    if not (image.header["qform_code"] or image.header["sform_code"]):
        # The file has no orientation, and ITK aligns it with the axes.
        rows = np.abs(rows) * [[1], [1], [1], [0]]
    steps = [*rows[:3], *[np.full(3, np.nan)] * proxy.ndim][: proxy.ndim]
    # The conversion goes through text, so that a single-precision 0.1 stays 0.1.
    zooms = [scale * float(str(step)) for step in image.header.get_zooms()[:3]]
    spacings = [*zooms, *[np.nan] * (proxy.ndim - 3)][::-1]
    if dtype.names:  # The fields are red, green and blue.
        values, channels = structured_to_unstructured(values[...]), proxy.ndim
    # Each voxel holds a vector, and there is one time point.
    elif proxy.ndim == 5 and proxy.shape[3] == 1:
        values, channels = np.moveaxis(values[...][:, 0], 0, -1), 3
        steps, spacings = steps[:3], spacings[2:]
    return describe_volume(
        values, spacings, Placement.of_header(np.array(steps), rows[3]), {}, channels
    )
