"""The anisotropic diffusion filters: SRAD, oriented SRAD, POSRAD and ADMSS.

SRAD (Yu and Acton, 2002) and its oriented form detect edges by the local coefficient of variation.
POSRAD and ADMSS detect them in the posterior probabilities of a Gamma mixture.
"""

from collections.abc import Iterator

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32, kernel, u64
from specklestat.core.kernels.smoothing import TINY
from specklestat.core.kernels.sums import make_fixed_window, sum_in_windows
from specklestat.despeckling.diffusion import (
    Diffusion,
    blur_with_gaps,
    compute_gradients,
    find_strongest_edges,
)
from specklestat.signal.samples import Envelope
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.em import FAMILIES, fit_mixture

_ALONG_EDGES = 0.1
_TILES = 12  # tiles along each side of the frame

_COMPONENTS, _REFIT = 3, 5
_BORDER = 0.25  # Nothing diffuses across a posterior with this gradient.
_MEMORY = 5  # the power of the blood's probability in the relaxation time
_FLAT, _FLAT_SPEED = 0.9, 4.5  # ADMSS diffuses faster where there is no edge.


class SpeckleScale:
    """The squared coefficient of variation of pure speckle.

    It is estimated as the lower quartile over tiles that are a few resolution cells wide.
    """

    def __init__(self, frame: Envelope) -> None:
        sides = np.minimum(np.maximum(np.multiply(frame.cell.size, 3), 7), frame.shape).astype(int)
        rows, columns = (
            np.linspace(1, length - side + 1, _TILES).astype(int)[:, None]
            + np.arange(0, side, 1 + side // 12)
            for length, side in zip(frame.shape, sides, strict=True)
        )
        indices = rows[:, None, :, None] * (frame.shape[1] + 2) + columns[:, None, :]
        indices = indices.reshape(_TILES**2, -1)
        usable = np.pad(frame.usable, 1)
        whole = usable.ravel()[indices].all(axis=1)
        self.indices = indices[whole] if whole.any() else np.flatnonzero(usable)[None]

    def of(self, diffusion: Diffusion) -> float:
        """Return its value in the current image."""
        return max(_measure_speckle_contrast(diffusion.values.ravel(), self.indices), 1e-8)


@kernel
def _measure_speckle_contrast(values: Array, indices: Array) -> float:
    contrasts = np.empty(len(indices))
    for tile in range(len(indices)):
        total = square = 0.0
        for at in indices[tile]:
            total, square = total + values[at], square + float(values[at]) ** 2
        contrasts[tile] = square * indices.shape[1] / total**2 - 1
    # There are few enough to rank directly, which compiles quickly.
    for tile in range(len(indices)):
        under, up_to = (contrasts < contrasts[tile]).sum(), (contrasts <= contrasts[tile]).sum()
        if under <= len(indices) / 4 <= up_to:
            return contrasts[tile]
    return 0.0


def srad(frame: Envelope, steps: int, time: float, q0: float | None = None) -> Array:
    """Return the amplitude filtered by SRAD. The speckle scale is measured unless `q0` is given."""
    diffusion, scale = Diffusion(frame), SpeckleScale(frame)
    diffusivity = np.zeros_like(diffusion.values)
    conductances = np.zeros((2, diffusivity.size), np.float32)
    present, stride = diffusion.present.ravel(), diffusion.values.shape[1]
    for _ in range(steps):
        square = scale.of(diffusion) if q0 is None else q0**2
        _fill_coefficients(
            diffusion.values.ravel(), present, stride, f32(square), diffusivity.ravel()
        )
        _fill_conductances(diffusion.wrapped(diffusivity).ravel(), present, stride, conductances)
        diffusion.step(conductances, time / 4, most=4)
    return diffusion.image


@kernel
def _fill_coefficients(
    values: Array, present: Array, stride: int, scale: float, out: Array
) -> None:
    north, south = u64(1), u64(2 * stride + 1)
    west, here, east = u64(stride), u64(stride + 1), u64(stride + 2)
    for j in range(u64(len(values) - 2 * stride - 2)):
        u = values[here + j]
        a = (values[north + j] - u) * present[north + j]
        b = (values[south + j] - u) * present[south + j]
        c = (values[west + j] - u) * present[west + j]
        d = (values[east + j] - u) * present[east + j]
        laplacian, squares = a + b + c + d, a * a + b * b + c * c + d * d
        mean = u + f32(0.25) * laplacian
        q = (f32(0.5) * squares - laplacian * laplacian / f32(16)) / (mean * mean)
        diffusivity = scale * (f32(1) + scale) / (scale * scale + q)
        out[here + j] = min(diffusivity, f32(1)) if u > 0 and q >= 0 else f32(0)


@kernel
def _fill_conductances(diffusivity: Array, present: Array, stride: int, out: Array) -> None:
    below, beside = u64(stride), u64(1)
    for j in range(u64(len(diffusivity) - stride)):
        out[0, j], out[1, j] = (
            diffusivity[below + j] * present[j],
            diffusivity[beside + j] * present[j],
        )


def oriented_srad(frame: Envelope, steps: int, time: float) -> Array:
    """Apply OSRAD (Krissian et al., 2007), which keeps diffusing along edges."""
    diffusion, scale, present = Diffusion(frame), SpeckleScale(frame), frame.usable.astype(f32)
    window = make_fixed_window(np.minimum(5, frame.shape), diffusion.wraps)
    for _ in range(steps):
        image = diffusion.image
        moments = np.stack([present, image, image**2], axis=1)
        count, total, square = sum_in_windows(moments, window).swapaxes(0, 1)
        contrast = np.maximum(square * count / (total**2 + TINY) - 1, f32(1e-8))
        across = np.minimum((1 + 1 / contrast) / f32(1 + 1 / scale.of(diffusion)), 1)
        slopes = compute_gradients(
            blur_with_gaps(image[None], present, 1.0, diffusion.wraps), diffusion.wraps
        )
        direction = find_strongest_edges(slopes, 1.0, diffusion.wraps)[1]
        diffusion.oriented_step(direction, across, np.maximum(across, f32(_ALONG_EDGES)), time)
    return diffusion.image


def _iterate_probability_maps(
    diffusion: Diffusion, given: Array | None, sigma: float, steps: int
) -> Iterator[Array]:
    """Yield the probability maps for each step, darkest class first.

    They are the `given` maps, or else the posteriors of a mixture fitted to the current image.
    """
    present = diffusion.present[1:-1, 1:-1]
    for step in range(steps):
        if given is None:
            image = blur_with_gaps(diffusion.image, present, sigma, diffusion.wraps)
            if step % _REFIT == 0:
                mixture = fit_mixture(
                    bin_amplitudes(image[present > 0]), FAMILIES["gamma"], _COMPONENTS, 1e-6
                )
            yield mixture.probability_maps(image)
        else:
            yield given


def posrad(frame: Envelope, steps: int, time: float, maps: Array | None) -> Array:
    """Apply probability-driven oriented SRAD, which diffuses along the borders between classes."""
    diffusion = Diffusion(frame)
    for current in _iterate_probability_maps(diffusion, maps, 1.0, steps):
        slopes = compute_gradients(current, diffusion.wraps)
        (down, across), direction = find_strongest_edges(slopes, 1.5, diffusion.wraps)
        cosine, sine = direction
        # This is twice the squared component of the gradient along the normal.
        square = down**2 + across**2 + (down**2 - across**2) * cosine + 2 * down * across * sine
        diffusivity = np.maximum(1 - np.sqrt(np.maximum(square, 0) / 2) / f32(_BORDER), 0)
        diffusion.oriented_step(direction, diffusivity, np.ones_like(diffusivity), time)
    return diffusion.image


def admss(frame: Envelope, steps: int, time: float, maps: Array | None) -> Array:
    """Apply diffusion with memory (Ramos-Llorden et al., 2015), which smooths only blood."""
    diffusion, remembered = Diffusion(frame), None
    # Maps of the unblurred image would classify the dark speckles of tissue as blood.
    for current in _iterate_probability_maps(diffusion, maps, 1.5, steps):
        slope, direction = find_strongest_edges(
            compute_gradients(current, diffusion.wraps), 0, diffusion.wraps
        )
        edge = np.sqrt(slope[0] ** 2 + slope[1] ** 2) * frame.usable
        diffusivity = 1 - edge / max(edge.max(), f32(1e-12))
        blood = current[0] * (current[0] > 1e-4)
        across_and_along = np.array([diffusivity, np.ones_like(diffusivity)])
        wanted = blood * np.where(diffusivity > _FLAT, f32(_FLAT_SPEED), across_and_along)
        delay = (1 - blood) / (blood**_MEMORY + f32(1e-12))
        remembered = wanted if remembered is None else (delay * remembered + wanted) / (1 + delay)
        diffusion.oriented_step(direction, remembered[0], remembered[1], time)
    return diffusion.image
