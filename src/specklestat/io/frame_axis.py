"""Which of a stack's three axes counts its frames.

Speckle is a few samples wide, and so neither is independent from one sample to the next nor
lasts along a whole axis. From frame to frame it may be either. The limits below lie between what
simulated stacks give along their frames and along their lines; the tests hold such stacks.
"""

from collections.abc import Iterator

import numpy as np

from specklestat.core.arrays import Array
from specklestat.io.contents import SMALLEST_SIDE, Values

_FEW_FRAMES = 32  # scans have more lines than this
_USUAL_LINES = 64  # and nearly always as many as this
_BLOCK = 96  # samples along each axis by which speckle is judged
_OVERVIEW = 32  # and brightness
# Correlations of signs. 0.25 is about 0.4 between the values themselves.
_LASTS, _INDEPENDENT, _RELATED = 0.25, 0.02, 0.06
_CLEARLY = 4  # the ratio by which one axis must stand out


def frame_axis(values: Values, axes: list[int], usual: int) -> int | None:
    """One of these three axes, or None if the values do not tell."""
    lengths = [values.shape[axis] for axis in axes]
    shortest, second = np.argsort(lengths, kind="stable")[:2]
    if lengths[shortest] < SMALLEST_SIDE:
        return usual if values.shape[usual] == lengths[shortest] else axes[shortest]
    few = axes[shortest] if lengths[shortest] < _FEW_FRAMES <= lengths[second] else None

    block = _magnitudes(values, [_middle(length) for length in values.shape])
    near, far, swings = np.transpose([_correlations(signs) for signs in _details(block)])
    lasting = far > _LASTS
    if lasting.sum() == 1 and far.max() > _CLEARLY * np.sort(far)[1]:
        return axes[int(far.argmax())]
    # RF at four samples a period is unrelated to its neighbour, but swings.
    related = np.maximum(np.abs(near), swings)
    if related.min() < _INDEPENDENT and np.sort(related)[1] > _RELATED:
        found = axes[int(related.argmin())]
        # Lines that lie far apart are independent too, so a short, usual axis leaves it open.
        return None if few == usual and found != usual else found
    if few is not None:
        return few
    if (steady := _steady_axis(values)) is not None:
        return axes[steady]
    is_usual = axes[shortest] == usual and lengths[shortest] < _USUAL_LINES <= lengths[second]
    return usual if is_usual else None


def _middle(length: int) -> slice:
    start = max(0, (length - _BLOCK) // 2)
    return slice(start, start + _BLOCK)


def _magnitudes(values: Values, key: list[slice]) -> Array:
    block = np.squeeze(values[tuple(key)])
    block = np.abs(block) if block.dtype.kind == "c" else block
    if block.dtype.kind == "f":
        block = np.nan_to_num(block, posinf=0, neginf=0)
    return block.astype(np.result_type(block, np.float32))


def _details(block: Array) -> Iterator[Array]:
    """For each axis, the signs of fine detail about their mean, with a row for each step along it.

    The detail is taken across the axis, so that anatomy and gain have no say.
    """
    steps = [np.diff(block, axis=axis) for axis in range(3)]
    roughness = [np.abs(each).mean() for each in steps]
    for axis in range(3):
        across = max((other for other in range(3) if other != axis), key=lambda at: roughness[at])
        detail = np.moveaxis(steps[across], axis, 0)
        signs = ((detail > 0).astype(np.int8) - (detail < 0)).astype(np.float32, order="C")
        signs -= signs.mean()
        yield signs.reshape(len(signs), -1)


def _correlations(signs: Array) -> tuple[float, float, float]:
    """How alike rows are one step apart, half the block apart, and two steps apart."""

    def product(lag: int) -> float:
        return float(np.vecdot(signs[lag:], signs[: len(signs) - lag]).mean())

    power = product(0) or 1.0
    return product(1) / power, product(len(signs) // 2) / power, abs(product(2)) / power


def _steady_axis(values: Values) -> int | None:
    """The axis along which the echo keeps its brightness, as it does not down or across a body."""
    levels = np.abs(
        _magnitudes(values, [slice(None, None, n // _OVERVIEW or 1) for n in values.shape])
    )
    if not levels.any():
        return None
    levels = np.log(levels + levels.mean() / 100)
    spreads = np.zeros(3)
    for axis in range(3):
        profile = np.moveaxis(levels, axis, 0).mean(axis=(1, 2))
        spreads[axis] = np.ptp(np.percentile(profile, [10, 90]))
    least, second, _ = np.sort(spreads)
    return int(spreads.argmin()) if _CLEARLY * least < second else None
