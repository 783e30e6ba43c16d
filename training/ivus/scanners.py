"""B-mode images of a scene, as catheters of 20 to 60 MHz and their consoles would make them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from training.draws import Draws, mix
from training.ivus.tissues import Scenes, power
from training.ivus.vessels import LINES, ROWS, Vessels, bump, step

_FINE_LINES = 2 * LINES  # speckle is made on twice the network's grid, in both directions
# An echo begins at its reflector, so its middle lies this many pulse widths (sigma) beyond it.
_DELAY = 0.6


def _fine(values: Tensor) -> Tensor:
    return values.repeat_interleave(2, dim=3)


def _noise(like: Tensor) -> Tensor:
    return torch.randn(like.shape, dtype=torch.complex64, device=like.device)


class _Beam:
    """A pulse and a beam whose width changes with the radius."""

    def __init__(self, draw: Draws, at: Vessels) -> None:
        pulse = draw.scale(0.017, 0.085)  # sigma, mm
        width = (pulse / 0.04) ** 0.5 * draw.scale(0.018, 0.055)  # sigma far away, radians
        # A turning element has an aperture, which widens its nearest echoes. An array focuses them.
        aperture = draw.bernoulli(0.55) * draw.uniform(0.02, 0.09)
        near = mix(1.0, (at.radius / 2.5).clamp(0.3, 1.2), draw.bernoulli(0.5))
        width = torch.hypot(width * near, aperture / at.radius).clamp(max=0.3)
        down = math.tau * torch.fft.fftfreq(ROWS, device=draw.device).view(-1, 1) / at.spacing
        across = torch.fft.fftfreq(_FINE_LINES, 1 / _FINE_LINES, device=draw.device)
        along = torch.exp(-((down * pulse) ** 2) / 2)
        self.pulse = _unit_power(along, 2) * torch.exp(-1j * down * pulse * _DELAY)
        lobes = draw.scale(0.02, 0.5) * torch.exp(-((across * width * 5) ** 2) / 2)
        self.beam = _unit_power(torch.exp(-((across * width) ** 2) / 2) + lobes, 3)

    def echo(self, scatterers: Tensor) -> Tensor:
        lines = torch.fft.ifft(torch.fft.fft(scatterers, dim=2) * self.pulse, dim=2)
        return torch.fft.ifft(torch.fft.fft(lines, dim=3) * self.beam, dim=3)


def _unit_power(response: Tensor, dim: int) -> Tensor:
    return response / response.square().mean(dim, keepdim=True).sqrt()


def _ring_down(draw: Draws, at: Vessels) -> Tensor:
    """Simulate the amplitude of the catheter's own echoes, which are nearly alike on all lines."""
    wobble = draw.uniform(0, 0.06) * torch.cos(at.angle + draw.around(math.pi))
    beyond = at.radius - at.catheter + wobble
    rings = 0.55 + 0.45 * torch.cos(beyond * draw.uniform(25, 90) + draw.around(math.pi))
    fading = torch.exp(-beyond.clamp(min=0) / draw.scale(0.015, 0.3))
    inside = mix(
        1.0, bump(beyond + draw.uniform(0.03, 0.2), 0.06), draw.bernoulli(0.4) * (beyond < 0)
    )
    uneven = 1 + draw.uniform(0, 0.7) * torch.cos(2 * at.angle + draw.around(math.pi))
    return draw.bernoulli(0.6) * power(draw.uniform(-20, 16) / 2) * rings * fading * inside * uneven


def _decibels(draw: Draws, scene: Scenes) -> Tensor:
    """Simulate the detected echo, after the console's gain."""
    at = scene.vessels
    beam, outside = _Beam(draw, at), step(at.radius - at.catheter, 0.01)
    amplitude = _fine((scene.intensity * outside).sqrt())
    sparse = mix(draw.uniform(0, 1.0), draw.uniform(0, 0.5), _fine(scene.blood))
    amplitude = amplitude * torch.exp(sparse * torch.randn_like(amplitude) - sparse**2)
    floor = draw.uniform(-48, -24) + draw.uniform(0, 3) * (at.radius - 2.5)
    clutter = draw.uniform(0, 3) * draw.noise_at(at.x + 11, at.y + 11)
    hiss = _fine(power((floor + clutter) / 2))
    coarse = draw.bernoulli(0.6)  # noise that passed through the beamformer looks like speckle
    echo = beam.echo((amplitude.square() + coarse * hiss**2).sqrt() * _noise(amplitude))
    echo = echo + (1 - coarse) * hiss * _noise(amplitude) + _fine(_ring_down(draw, at))
    intensity = echo.abs().square()
    # Averaging frames smooths the speckle of moving blood more than that of tissue.
    again = beam.echo(amplitude * _noise(amplitude)).abs().square() + hiss**2
    fraction = draw.bernoulli(0.4) * mix(
        draw.uniform(0, 0.3), draw.uniform(0, 0.5), _fine(scene.blood)
    )
    gain = draw.uniform(-2.5, 1.5) * (at.radius - 2.5)
    gain -= (
        draw.bernoulli(0.5)
        * draw.uniform(0, 20)
        * bump(at.radius - at.catheter, draw.scale(0.1, 0.7))
    )
    return 10 * torch.log10(mix(intensity, again, fraction) + 1e-9) + gain


def _grey(draw: Draws, decibels: Tensor, blood_level: Tensor) -> Tensor:
    """Apply a console's dynamic range and grey curve."""
    white = draw.uniform(-1, 17)
    # Operators mostly set blood to be nearly black.
    black = mix(draw.uniform(-55, -25), blood_level - draw.uniform(0, 18), draw.bernoulli(0.7))
    black = black.clamp(max=-22)
    grey = ((decibels - black) / (white - black)).clamp(0, 1) ** draw.scale(0.8, 2.2)
    grey = mix(grey, grey * grey * (3 - 2 * grey), draw.bernoulli(0.4) * draw.uniform())
    smooth = functional.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)
    return mix(grey, smooth, draw.uniform(-0.4, 1))


def render_images(draw: Draws, scene: Scenes) -> Tensor:
    """Render grey levels from 0 to 1 on the network's grid, as (batch, 1, radius, angle)."""
    at = scene.vessels
    grey = _grey(draw, _decibels(draw, scene), scene.blood_level)
    blanked = draw.bernoulli(0.6) * (at.radius < at.catheter * draw.uniform(0.6, 1.03))
    grey = mix(grey, draw.bernoulli(0.5) * draw.uniform(0, 0.3), blanked)
    grey = functional.avg_pool2d(grey, 2)
    # What is left of a graticule, and of lossy compression.
    specks = draw.bernoulli(0.2) * (torch.rand_like(grey) < 0.001)
    grey = mix(grey, draw.uniform(0.4, 1), specks)
    grey = grey + draw.scale(0.001, 0.02) * torch.randn_like(grey)
    return mix(draw.bernoulli(0.2) * draw.uniform(0, 0.15), draw.uniform(0.75, 1), grey.clamp(0, 1))
