"""The network that `train` fits: small convolutional heads on a frozen, pretrained encoder.

This is the only module that imports PyTorch. The encoder is DINOv2 (Oquab and colleagues, 2023).
Because it is frozen, the features of each augmented view are computed once and then reused.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx  # noqa: F401  The export needs it, and its absence must show before training starts.
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home
from specklestat.core.threads import count_threads
from specklestat.lesions.bmode import resize

OUTPUTS_PER_PATCH = 4  # Along each axis.
_TAPPED_DEPTHS = (0.25, 0.5, 0.75, 1.0)  # The encoder's layers that feed the heads.
_ENCODER_FILES = ["config.json", "model.safetensors"]
_HEAD_WIDTHS = (64, 32)
_BATCH, _LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 8, 4e-3, 0.05, 0.3
# The ranges of the augmentation.
_ZOOM, _MAX_LOG_STRETCH, _MAX_ANGLE, _MAX_LOG_GAMMA, _EXTRA_SHIFT = (
    (0.7, 1.15),
    0.15,
    0.2,
    0.35,
    0.05,
)


def choose_device() -> torch.device:
    """Choose an NVIDIA GPU if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def configure_torch() -> Iterator[None]:
    """Use specklestat's thread count, and afterwards restore that and PyTorch's random state."""
    threads = torch.get_num_threads()
    torch.set_num_threads(count_threads())
    try:
        with torch.random.fork_rng(devices=[0] if torch.cuda.is_available() else []):
            yield
    finally:
        torch.set_num_threads(threads)


def _use_fast_arithmetic() -> torch.autocast:
    """Compute in bfloat16 where the hardware has it. Elsewhere it is slower than float32."""
    if torch.cuda.is_available():
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(False))
    is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=is_native)


class PatchEncoder(nn.Module):
    """Turns grey images into a grid of features, with one vector for each patch."""

    def __init__(self, source: PathLike) -> None:
        super().__init__()
        self.transformer: Any = _load_transformer(source).eval().requires_grad_(False)
        config = self.transformer.config
        self.patch_size, self.width = config.patch_size, len(_TAPPED_DEPTHS) * config.hidden_size
        self.layers = [math.ceil(depth * config.num_hidden_layers) for depth in _TAPPED_DEPTHS]

    def forward(self, grey: Tensor) -> Tensor:
        rows, columns = (side // self.patch_size for side in grey.shape[2:])
        centred = grey - grey.mean((2, 3), keepdim=True)
        standard = centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 0.02)
        output = self.transformer(standard.expand(-1, 3, -1, -1), output_hidden_states=True)
        patches = [output.hidden_states[layer][:, 1:] for layer in self.layers]
        features = torch.cat([self.transformer.layernorm(each) for each in patches], dim=2)
        return features.reshape(-1, rows, columns, self.width)

    @torch.no_grad()
    def encode(self, grey: Array) -> Array:
        """Compute the features of (view, row, column) images, in half precision for storage."""
        with _use_fast_arithmetic():
            batches = torch.tensor(grey[:, None], device=choose_device()).split(2)
            return torch.cat([self(batch) for batch in batches]).half().cpu().numpy()


def _load_transformer(source: PathLike) -> Any:
    """Load DINOv2 from a folder or the model hub. Only safetensors are read, and never a pickle."""
    name, folder = str(source), expand_home(source)
    fixes = (
        "Check the connection to the model hub.",
        "Copy config.json and model.safetensors of facebook/dinov2-small into a folder, and give "
        "that as `encoder=`.",
    )
    try:
        if not folder.is_dir():
            # Unlike `from_pretrained`, this turns to the cache at once if the hub is unreachable.
            folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=_ENCODER_FILES))
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type != "dinov2":
            raise InputError(f"The encoder {name} is a {config.model_type}, not DINOv2.", fixes[1])
        loaded: Any = transformers.Dinov2Model.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except InputError:
        raise
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise InputError(
            f"The pretrained encoder {name} could not be loaded from a folder or the model hub.",
            *fixes,
        ) from error
    model, report = loaded
    if report["missing_keys"]:
        raise InputError(f"The encoder {name} lacks some of its weights.", fixes[1])
    return model


def augment(grey: Array, mask: Array, shape: tuple[int, int], count: int, seed: int) -> Array:
    """Make views with random zoom, rotation, mirroring and gamma, as (view, 2, row, column)."""
    rng = np.random.default_rng(seed)
    zoom = np.exp(rng.uniform(math.log(_ZOOM[0]), math.log(_ZOOM[1]), count))
    stretch, angle, log_gamma = (
        rng.uniform(-limit, limit, count)
        for limit in (_MAX_LOG_STRETCH, _MAX_ANGLE, _MAX_LOG_GAMMA)
    )
    across, down = zoom * np.exp(stretch) * (-1) ** np.arange(count), zoom / np.exp(stretch)
    x, y = rng.uniform(-1, 1, (2, count)) * (np.abs(1 - zoom) + _EXTRA_SHIFT)
    cos, sin = np.cos(angle), np.sin(angle)
    affine = np.array([[across * cos, -down * sin, x], [across * sin, down * cos, y]], np.float32)
    grid = functional.affine_grid(torch.tensor(affine).permute(2, 0, 1), [count, 2, *shape], False)
    # The source is a little finer than the view, so that zooming in gains detail without aliasing.
    source_shape = tuple(round(side / _ZOOM[0]) for side in shape)
    source = torch.tensor(np.array([resize(each, source_shape) for each in (grey, mask)]))
    views = functional.grid_sample(source.expand(count, -1, -1, -1), grid, align_corners=False)
    augmented = views.numpy()
    augmented[:, 0] **= np.exp(log_gamma)[:, None, None]
    return augmented


class SegmentationHead(nn.Module):
    """Turns an encoder's features into the logits of a mask."""

    def __init__(self, features: int) -> None:
        super().__init__()
        wide, narrow = _HEAD_WIDTHS
        output = nn.Conv2d(narrow, 4, 3, padding=1)
        assert output.bias is not None
        nn.init.constant_(output.bias, -2)  # Most pixels are background.
        self.layers = nn.Sequential(
            nn.Dropout2d(_DROPOUT),
            *_build_block(features, wide, 1),
            *_build_block(wide, wide, 3),
            nn.Upsample(scale_factor=2),
            *_build_block(wide, narrow, 3),
            output,
            nn.PixelShuffle(2),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features.permute(0, 3, 1, 2))

    def fit(self, features: Array, masks: Array, views: Array, steps: int) -> Iterator[None]:
        """Minimise cross-entropy plus Dice loss on the chosen views. It yields after each step."""
        device = choose_device()
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=_WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, steps, pct_start=0.1
        )
        self.train()
        for _ in range(steps):
            batch = views[torch.randint(len(views), (_BATCH,)).numpy()]
            target = torch.from_numpy(masks[batch]).to(device).float()[:, None]
            with _use_fast_arithmetic():
                logits = self(torch.from_numpy(features[batch]).to(device).float()).float()
            found = logits.sigmoid()
            dice = (2 * (found * target).sum((2, 3)) + 1) / ((found + target).sum((2, 3)) + 1)
            loss = functional.binary_cross_entropy_with_logits(logits, target) + 1 - dice.mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            yield

    @torch.no_grad()
    def predict(self, features: Array) -> Array:
        """Compute the probability map from the features of an image and of its mirror image."""
        plain, mirrored = self.eval()(torch.tensor(features, device=choose_device()).float())[:, 0]
        return ((plain + mirrored.flip(1)) / 2).sigmoid().cpu().numpy()

    def save(self, path: Path) -> None:
        """Write the weights as safetensors."""
        save_file({name: each.contiguous() for name, each in self.state_dict().items()}, path)

    def load(self, path: Path) -> None:
        """Read the weights that `save` wrote."""
        self.load_state_dict(load_file(path))


def create_head(features: int, seed: int) -> SegmentationHead:
    """Create an untrained head. The seed also decides the batches on which it is then fitted."""
    torch.manual_seed(seed)
    return SegmentationHead(features).to(choose_device())


def _build_block(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]


class _Ensemble(nn.Module):
    def __init__(self, encoder: PatchEncoder, heads: Sequence[SegmentationHead]) -> None:
        super().__init__()
        self.encoder, self.heads = encoder, nn.ModuleList(heads)

    def forward(self, grey: Tensor) -> Tensor:
        features = self.encoder(grey)
        mean = torch.stack([head(features).sigmoid() for head in self.heads]).mean(0)
        mean = mean.clamp(1e-6, 1 - 1e-6)
        return (mean / (1 - mean)).log()


def export_onnx(
    encoder: PatchEncoder, heads: Sequence[SegmentationHead], shape: tuple[int, int], path: Path
) -> None:
    """Write the encoder and the average of the heads as one network, which needs no PyTorch."""
    # Tracing warns that it fixes the input's size, which is intended.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Ensemble(encoder, heads).cpu().eval(),
            (torch.zeros(1, 1, *shape),),
            path,
            input_names=["planes"],
            output_names=["logits"],
            opset_version=17,
            dynamo=False,
        )
