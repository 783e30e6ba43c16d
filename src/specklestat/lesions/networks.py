"""Running the shipped networks. docs/model-card.md describes them, and training/ makes them."""

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.networks import session
from specklestat.core.threads import run_each

STRIDE = 32  # the sides of an input are multiples of this


def logits(name: str, inputs: list[Array]) -> list[Array]:
    """A network's answer to each input of (planes, rows, columns), averaged with its mirror's."""
    network = session(__package__, name)
    views = [view for planes in inputs for view in (planes, planes[..., ::-1])]
    answers = {}

    def answer(index: int) -> None:
        _, rows, columns = views[index].shape
        padded = np.pad(views[index], ((0, 0), (0, -rows % STRIDE), (0, -columns % STRIDE)))
        [[found]] = network.run(None, {"planes": padded[None].astype(np.float32, copy=False)})
        answers[index] = found[:, :rows, :columns]

    run_each(answer, range(len(views)))
    return [(answers[at] + answers[at + 1][..., ::-1]) / 2 for at in range(0, len(views), 2)]
