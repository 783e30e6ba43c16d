"""Running the lesion networks. docs/model-card.md describes them, and training/ makes them."""

import hashlib
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.kernels.networks import create_session, load_session
from specklestat.core.threads import run_each
from specklestat.lesions.organs import Organ, OrganNetwork

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_STRIDE = 32  # The sides of a U-Net's input must be multiples of this.
_CACHED_NETWORKS = 6
_loading = Lock()  # Frames are analysed in parallel, and a user's network is large.


def run_unet(name: str, inputs: list[Array], mirrored: list[Array] | None = None) -> list[Array]:
    """Compute a shipped U-Net's logits for inputs of (channel, row, column), of any size.

    `mirrored` holds other versions of the inputs, to be used for the mirrored passes.
    """
    return _run_with_mirror(load_session(__package__, name), inputs, mirrored or inputs, _STRIDE)


def run_organ_network(organ: Organ, network: OrganNetwork, grey: Array) -> Array:
    """Compute the logits of one of an organ's networks, for an image of that network's shape."""
    inputs = [grey[None]]
    return _run_with_mirror(load_network(organ, network), inputs, inputs, stride=1)[0]


def load_network(organ: Organ, network: OrganNetwork) -> "InferenceSession":
    """Load one of an organ's networks, and check that it is the file which the model describes."""
    with _loading:
        return _load_checked(organ.folder / network.file, network.sha256)


@lru_cache(_CACHED_NETWORKS)
def _load_checked(path: Path, sha256: str) -> "InferenceSession":
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise InputError(
            f"{path} is missing or corrupt, or it belongs to another model.",
            "Copy the model's whole folder again.",
        )
    return create_session(weights)


def _run_with_mirror(
    network: "InferenceSession", inputs: list[Array], mirrored: list[Array], stride: int
) -> list[Array]:
    """Average the logits of each input with those of its partner, mirrored from left to right."""
    pairs = zip(inputs, mirrored, strict=True)
    views = [view for first, second in pairs for view in (first, second[..., ::-1])]
    logits = {}

    def run_view(index: int) -> None:
        _, rows, columns = views[index].shape
        padded = np.pad(views[index], ((0, 0), (0, -rows % stride), (0, -columns % stride)))
        [[output]] = network.run(None, {"planes": padded[None].astype(np.float32, copy=False)})
        logits[index] = output[:, :rows, :columns]

    run_each(run_view, range(len(views)))
    return [(logits[at] + logits[at + 1][..., ::-1]) / 2 for at in range(0, len(views), 2)]
