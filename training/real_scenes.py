"""Training scenes that are cut from real images."""

import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from specklestat.lesions.bmode import RANGE_DB
from training.draws import Draws, blur, grid, mean_over, mix, rotate, sample
from training.scene import Scene, View


class ImagePack:
    """The training images of a pack, its held-out images, or with None both, on one device."""

    def __init__(self, pack: Path, device: torch.device, held_out: bool | None = False) -> None:
        stored = np.load(pack)
        chosen = slice(None) if held_out is None else stored["held_out"] == held_out
        names = stored["names"][chosen]

        def decoded(suffix: str) -> Tensor:
            files = (io.BytesIO(stored[name + suffix].tobytes()) for name in names)
            return torch.tensor(np.array([Image.open(file) for file in files]), device=device)

        self.device = device
        self.grey = decoded(".jpg")[:, None]
        self.masks = (
            decoded(".png").permute(0, 3, 1, 2).contiguous()
        )  # The fan, the organ and the masses.
        self.geometry = torch.tensor(stored["geometry"][chosen], device=device).float()
        self.weights = torch.tensor(stored["weights"][chosen], device=device).float()
        self.features = None
        if "features" in stored:
            self.features = torch.tensor(stored["features"][chosen], device=device)
        has_liver, self.has_mass = (
            self.masks[:, channel].flatten(1).any(1) > 0 for channel in (1, 2)
        )
        self.weights *= has_liver
        self.has_one_mass = torch.tensor(stored["mass_counts"][chosen] == 1, device=device)
        self.mass_boxes = bounding_boxes(self.masks[:, 2:] > 127)

    def halve_resolution(self) -> None:
        """Halve the images and masks, which makes small examples much cheaper to cut."""
        self.grey, self.masks = (
            functional.avg_pool2d(channels.half(), 2).round().byte()
            for channels in (self.grey, self.masks)
        )

    def draw(self, count: int, with_mass: bool | None = None) -> "ImageBatch":
        """Draw images at random: any, those with one mass, or those without a mass."""
        weights = self.weights
        if with_mass is not None:
            weights = weights * (self.has_one_mass if with_mass else ~self.has_mass)
        return ImageBatch(self, torch.multinomial(weights, count, replacement=True))


def bounding_boxes(masks: Tensor) -> Tensor:
    """Find the top, bottom, left and right of each mask, from -1 to 1, as (4, batch, 1, 1, 1)."""
    sides = []
    for places, other in zip(grid(masks.shape, masks.device), (3, 2), strict=True):
        filled, half = masks.any(other, keepdim=True), 1 / places.numel()
        sides.append(torch.where(filled, places, 1).amin((2, 3), keepdim=True) - half)
        sides.append(torch.where(filled, places, -1).amax((2, 3), keepdim=True) + half)
    return torch.stack(sides)


class ImageBatch:
    """A batch of real images. Their x and y are in image heights, from the top left corner."""

    def __init__(self, livers: ImagePack, which: Tensor) -> None:
        self.draws, self.which = Draws(len(which), livers.device), which
        self.grey, self.masks = livers.grey[which] / 255, livers.masks[which] / 255
        geometry = livers.geometry[which].T[..., None, None, None]
        self.width, self.apex_x, self.apex_y, self.near, self.far, self.half_angle = geometry
        top, bottom, left, right = livers.mass_boxes[:, which]
        self.mass_x, self.mass_y = (2 + left + right) / 4 * self.width, (2 + top + bottom) / 4
        self.mass_size = torch.maximum((bottom - top) / 2, (right - left) / 2 * self.width)

    def at(self, x: Tensor, y: Tensor, pixel: Tensor) -> tuple[Tensor, Tensor]:
        """Sample the three masks, and the level in dB, smoothed to suit pixels of this size."""
        across, down = 2 * x / self.width - 1, 2 * y - 1
        octaves = (pixel * self.grey.shape[2]).log2()
        grey, coarser = sample(self.grey, across, down), self.grey
        for octave in range(2):
            coarser = functional.avg_pool2d(coarser, 2)
            grey = mix(grey, sample(coarser, across, down), (octaves - octave).clamp(0, 1))
        return RANGE_DB * grey, sample(self.masks, across, down)

    def _scene(self, view: View, x: Tensor, y: Tensor, pixel: Tensor, within: Tensor) -> Scene:
        level, masks = self.at(x, y, pixel)
        fan, liver, mass = (masks * within).split(1, dim=1)
        scene = Scene(view, level, torch.maximum(fan, (level > 1) * within))
        scene.liver, scene.lesion, scene.target = torch.maximum(liver, mass), mass, mass
        return scene

    def window(
        self, shape: tuple[int, int], centre: list[Tensor], size: list[Tensor], tilt: float
    ) -> Scene:
        """Cut a mirrored, rotated and warped part from each image. Pairs are (x, y)."""
        draws = self.draws
        down, across = grid(shape, draws.device)
        warp = draws.uniform(0, 0.045)
        across, down = (axis + warp * draws.field(across + down, 4, 4) for axis in (across, down))
        x, y = rotate(across * size[0] / 2 * draws.sign(), down * size[1] / 2, draws.around(tilt))
        x, y = x + centre[0], y + centre[1]
        aside, below = x - self.apex_x, y - self.apex_y
        depth = (torch.hypot(aside, below) - self.near) / (self.far - self.near)
        view = View(x, y, depth, torch.atan2(aside, below) / self.half_angle, size[1] / shape[0])
        return self._scene(view, x, y, view.pixel * draws.uniform(0.7, 1.1), torch.ones_like(x))

    def rescan(self, view: View, beyond_liver: bool = False) -> Scene:
        """Show the anatomy as another probe would, at another depth setting."""
        draws = self.draws
        first = draws.uniform(0.1, 0.7) if beyond_liver else 0.01
        reach = draws.uniform(0.35, 1.15).clamp(max=0.98) * (1 - first)
        fraction = draws.uniform(0.55, 0.97)
        # Raising depth to a power thickens or thins the abdominal wall.
        depth = first + reach * view.depth.clamp(min=0) ** draws.uniform(0.9, 1.5)
        distance = mix(self.near, self.far, depth)
        angle = (
            view.line * fraction * draws.sign() + draws.around(0.97 - fraction)
        ) * self.half_angle
        x, y = self.apex_x + distance * angle.sin(), self.apex_y + distance * angle.cos()
        return self._scene(view, x, y, view.pixel * reach, view.scanned)


def transplant(
    scene: Scene,
    donors: ImagePack,
    probability: float,
    room: Tensor | None = None,
    size: Tensor | None = None,
) -> Tensor:
    """Copy a real mass with its rim from another image into the organ, and return its mask.

    By default it lands anywhere in the organ, and is usually reduced in size.
    """
    draws, view = scene.draws, scene.view
    donor = donors.draw(draws.count, with_mass=True)
    room = blur(scene.liver * (1 - scene.lesion), 10) ** 8 if room is None else room
    at_x, at_y = draws.place(room, view.x, view.y)
    if size is None:
        shrink = (donor.mass_size / draws.scale(0.04, 0.3)).clamp(0.75, 3)
    else:
        shrink = donor.mass_size / size
    x, y = rotate((view.x - at_x) * draws.sign(), view.y - at_y, draws.around(0.4))
    level, masks = donor.at(
        donor.mass_x + x * shrink, donor.mass_y + y * shrink, view.pixel * shrink
    )
    mass = masks[:, 2:]
    cover = (2.2 * blur(blur(mass, 4), 3)).clamp(max=1) * masks[:, :1]
    rim = cover * (1 - mass) * masks[:, 1:2]
    fits = (mean_over(scene.liver * (1 - scene.lesion), mass) > 0.9) & (
        mean_over(rim, cover) > 0.05
    )
    done = draws.bernoulli(probability) * fits
    ours, theirs = mean_over(scene.level, rim), mean_over(level, rim)
    contrast = ((ours + 5) / (theirs + 5)).sqrt() * draws.uniform(0.8, 1.2)
    scene.level = mix(scene.level, ours + (level - theirs) * contrast, cover * done)
    scene.lesion = torch.maximum(scene.lesion, mass * done)
    scene.liver = torch.maximum(scene.liver, scene.lesion)
    return mass * done


def label_by_level(scene: Scene) -> None:
    """Label only the obvious vessels and wall, because the images have no outlines of them."""
    plain = scene.liver * (1 - scene.lesion)
    usual = blur(scene.level * plain, 12) / (blur(plain, 12) + 1e-3)
    relief = blur(scene.level, 1) - usual
    above_liver = (scene.liver.cumsum(2) < 0.5) * scene.liver.amax(2, keepdim=True)
    scene.fluid, scene.layer = plain * (relief < -6), above_liver
    lit = scene.level > mean_over(scene.level, plain) - 7
    clear = (relief < -6) | ((relief.abs() < 3) & lit)
    scene.known = (plain * clear + above_liver * lit + scene.lesion).clamp(max=1)
