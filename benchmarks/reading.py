"""Reading uncompressed files, against reading their bytes."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import nibabel
import nrrd
import numpy as np
from scipy.io import savemat

import specklestat as sst
from benchmarks.measuring import SIZES, race, rf


def _metaimage(path, stack):
    sizes = " ".join(map(str, stack.shape[::-1]))
    header = f"ObjectType = Image\nNDims = 3\nDimSize = {sizes}\nElementType = MET_SHORT\n"
    path.write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + stack.tobytes())


def _ultrasonix(path, stack):
    header = np.zeros(19, "<i4")
    header[[0, 1, 2, 3, 4, 15]] = 16, len(stack), stack.shape[2], stack.shape[1], 16, 40_000_000
    path.write_bytes(header.tobytes() + stack.swapaxes(1, 2).tobytes())


def _hdf5(path, stack):
    with h5py.File(path, "w") as file:
        file["rf"] = stack


WRITERS = {
    "npy": np.save,
    "mat": lambda path, stack: savemat(path, {"rf": np.moveaxis(stack, 0, -1)}),
    "mha": _metaimage,
    "nrrd": lambda path, stack: nrrd.write(str(path), stack.T, {"encoding": "raw"}),
    "nii": lambda path, stack: nibabel.save(nibabel.Nifti1Image(stack.T, np.eye(4)), path),
    "h5": _hdf5,
    "rf": _ultrasonix,
}


def _read(path):
    return sst.read(path).values


def speed():
    """Milliseconds, and the multiple of the time of a plain read. No hint is given."""
    frame = rf(SIZES["usual"])
    with TemporaryDirectory() as folder:
        for ending, write in WRITERS.items():
            row = {"format": ending}
            for count in (1, 10, 120):
                path = Path(folder, f"{count}.{ending}")
                write(path, np.repeat(frame[None], count, axis=0))
                own, plain = race(
                    partial(_read, path), partial(np.fromfile, path, np.uint8), budget=0.5
                )
                row[f"{count} MB"] = f"{1e3 * own:.1f} ms, {own / plain:.1f}x"
            yield row
