"""One residual U-Net, in the sizes that are shipped."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolve = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolve, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    """A residual block of two convolutions, which is initialised to the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)
        nn.init.zeros_(self.second[1].weight)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x).relu_())).relu_()


class UNet(nn.Module):
    """A U-Net that returns logits on its input's grid, whose sides must be multiples of 32."""

    def __init__(
        self,
        prepare: Callable[[Tensor], Tensor],
        channels: tuple[int, int],
        widths: tuple[int, ...],
        depths: tuple[int, ...],
    ) -> None:
        super().__init__()
        self.prepare, self.inputs = prepare, channels[0]
        self.down = nn.ModuleList(
            nn.Sequential(
                _convolution(before, width, 4 if level == 0 else 3, stride=2),
                nn.ReLU(inplace=True),
                *(Residual(width) for _ in range(depth)),
            )
            for level, (before, width, depth) in enumerate(
                zip((channels[0], *widths), widths, depths, strict=False)
            )
        )
        pairs = list(zip(widths[1:], widths, strict=False))[::-1]
        self.narrow = nn.ModuleList(_convolution(deep, width, 1) for deep, width in pairs)
        self.up = nn.ModuleList(_convolution(width, width) for _, width in pairs)
        self.head = nn.Conv2d(widths[0], 4 * channels[1], 3, padding=1)
        nn.init.constant_(self.head.bias, -2)

    def levels(self, x: Tensor) -> list[Tensor]:
        """Compute the decoder's features, from coarse to fine."""
        x, skips, levels = self.prepare(x).contiguous(memory_format=torch.channels_last), [], []
        for stage in self.down:
            skips.append(x := stage(x))
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            coarse = narrow(x)
            with torch.autocast(x.device.type, enabled=False):  # Autocast would use float32 here.
                coarse = functional.interpolate(coarse, scale_factor=2.0)
            levels.append(x := up((skip + coarse).relu_()).relu_())
        return levels

    def logits(self, finest: Tensor) -> Tensor:
        """Compute the masks' logits from the last of `levels`."""
        return functional.pixel_shuffle(self.head(finest), 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(self.levels(x)[-1])


def standardise(x: Tensor) -> Tensor:
    """Bring the first channel, which holds grey levels, to zero mean and about unit variance."""
    grey = x[:, :1] - x[:, :1].mean((2, 3), keepdim=True)
    grey = grey / (grey.square().mean((2, 3), keepdim=True).sqrt() + 0.02)
    return grey if x.shape[1] == 1 else torch.cat([grey, 3 * x[:, 1:]], dim=1)


def relative(x: Tensor) -> Tensor:
    """Normalise log intensity and gap by the frame's means, which removes gain and sampling."""
    level, root, present = x[:, :1], x[:, 1:2].clamp(0, 9).sqrt(), x[:, 2:3]
    count = present.sum((2, 3), keepdim=True) + 1e-3
    level = level - (level * present).sum((2, 3), keepdim=True) / count
    root = root / ((root * present).sum((2, 3), keepdim=True) / count + 1e-3) - 1
    channels = [level.clamp(-12, 12) * present / 1.5, 2.5 * root * present, present, 3 * x[:, 3:]]
    return torch.cat(channels, dim=1)


def build(name: str) -> UNet:
    """Build an untrained network."""
    if name.startswith("liver"):
        return UNet(standardise, (1, 3), (32, 48, 96, 160, 224), (0, 2, 3, 2, 2))
    if name == "breast":
        return UNet(standardise, (1, 2), (32, 48, 96, 160, 224), (0, 2, 3, 2, 2))
    if name == "outline":
        return UNet(standardise, (4, 2), (32, 64, 96, 128, 160), (1, 2, 2, 2, 1))
    return UNet(relative, (6, 6), (48, 64, 96, 128, 128), (1, 2, 2, 2, 1))
