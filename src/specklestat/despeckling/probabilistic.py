"""Diffusion steered by the probability maps of a Gamma mixture: POSRAD and ADMSS."""

from collections.abc import Iterator

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32
from specklestat.despeckling.diffusion import Diffusion
from specklestat.despeckling.orientation import filled_blur, gradients, structure
from specklestat.signal.samples import Envelope
from specklestat.stats.binning import binned
from specklestat.stats.em import FAMILIES, fit_mixture

_COMPONENTS, _REFIT = 3, 5
_BORDER = 0.25  # Nothing diffuses across a posterior with this gradient.
_MEMORY = 5  # the power of the blood's probability in the relaxation time
_FLAT, _FLAT_SPEED = 0.9, 4.5  # ADMSS diffuses faster where there is no edge.


def _iterate_probability_maps(
    diffusion: Diffusion, given: Array | None, sigma: float, steps: int
) -> Iterator[Array]:
    """Yield the probability maps for each step, darkest class first.

    They are the `given` maps, or else the posteriors of a mixture fitted to the current image.
    """
    present = diffusion.present[1:-1, 1:-1]
    for step in range(steps):
        if given is None:
            image = filled_blur(diffusion.image, present, sigma, diffusion.wraps)
            if step % _REFIT == 0:
                mixture = fit_mixture(
                    binned(image[present > 0]), FAMILIES["gamma"], _COMPONENTS, 1e-6
                )
            yield mixture.probability_maps(image)
        else:
            yield given


def posrad(frame: Envelope, steps: int, time: float, maps: Array | None) -> Array:
    """Apply probability-driven oriented SRAD, which diffuses along the borders between classes."""
    diffusion = Diffusion(frame)
    for current in _iterate_probability_maps(diffusion, maps, 1.0, steps):
        slopes = gradients(current, diffusion.wraps)
        (down, across), direction = structure(slopes, 1.5, diffusion.wraps)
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
        slope, direction = structure(gradients(current, diffusion.wraps), 0, diffusion.wraps)
        edge = np.sqrt(slope[0] ** 2 + slope[1] ** 2) * frame.usable
        diffusivity = 1 - edge / max(edge.max(), f32(1e-12))
        blood = current[0] * (current[0] > 1e-4)
        across_and_along = np.array([diffusivity, np.ones_like(diffusivity)])
        wanted = blood * np.where(diffusivity > _FLAT, f32(_FLAT_SPEED), across_and_along)
        delay = (1 - blood) / (blood**_MEMORY + f32(1e-12))
        remembered = wanted if remembered is None else (delay * remembered + wanted) / (1 + delay)
        diffusion.oriented_step(direction, remembered[0], remembered[1], time)
    return diffusion.image
