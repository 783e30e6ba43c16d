"""Trains one network from random weights.

    python -m training.train NAME aul.npz breast.npz FOLDER --minutes M

It uses a GPU if there is one, and resumes from the checkpoint in FOLDER.
"""

import argparse
import math
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training import losses
from training.examples import Examples
from training.liver_examples import cautious_liver_examples, liver_examples
from training.networks import build
from training.outline_examples import outline_examples
from training.real_scenes import ImagePack
from training.speckle_examples import speckle_examples
from training.teacher import WIDTH, Teacher

MAKERS = {
    "teacher": liver_examples,
    "liver-1": cautious_liver_examples,
    "liver-2": cautious_liver_examples,
    "outline": outline_examples,
    "speckle": speckle_examples,
}
PROMPTED_LOSSES = {"outline": losses.outline_loss, "speckle": losses.speckle_loss}
_BATCH, _PROMPTED_BATCH = 32, 64
_RATE, _PRETRAINED_RATE, _DECAY = 2.5e-3, 6e-5, 0.08
_RECENT_DRAWS = 16
_WARM_UP = 0.04  # As a fraction of the run.
_SECONDS_BETWEEN_CHECKPOINTS = 45


@dataclass(frozen=True)
class Length:
    """The length of a run in steps, which is reproducible, or else in minutes."""

    steps: int | None
    minutes: float

    def fraction(self, step: int, seconds: float) -> float:
        """Compute the fraction of the run that is done."""
        return step / self.steps if self.steps else seconds / 60 / self.minutes


def batches(
    make: Callable[[int], Examples], device: torch.device, size: int, uses: int = 2
) -> Iterator[Examples]:
    """Yield batches without end. On a GPU several are made at once, which is far cheaper.

    Making an example costs about as much as learning from it. So each is used about `uses` times,
    some steps apart, and mirrored at random.
    """
    count = max(32, size * (8 if device.type == "cuda" else 1))
    recent: deque[Examples] = deque(maxlen=_RECENT_DRAWS)
    while True:
        recent.append(make(count))
        for made in (recent[-1], *random.choices(recent, k=uses - 1)):
            order = torch.randperm(len(made.inputs), device=device)
            mirrored = random.choice(((), (3,)))
            tensors = [tensor[order].flip(mirrored) for tensor in made]
            for parts in zip(*(tensor.split(size) for tensor in tensors), strict=True):
                yield Examples(*parts)


def _optimiser(network: nn.Module, rate: float) -> torch.optim.AdamW:
    """Create AdamW with a low rate for pretrained weights, and weight decay only for filters."""
    alike = defaultdict(list)
    for name, values in network.named_parameters():
        peak = _PRETRAINED_RATE if name.startswith("encoder") else rate
        alike[peak, _DECAY if values.ndim > 1 else 0.0].append(values)
    groups = [
        {"params": values, "peak": peak, "weight_decay": decay}
        for (peak, decay), values in alike.items()
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def fit(
    network: nn.Module,
    loss_of: Callable[[Examples], Tensor],
    source: Iterator[Examples],
    length: Length,
    checkpoint: Path,
    peak_rate: float = _RATE,
) -> None:
    """Train by AdamW with a cosine schedule, from the checkpoint if there is one."""
    device = next(network.parameters()).device
    optimiser = _optimiser(network, peak_rate)
    step, seconds = 0, 0.0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        step, seconds = state["step"], state["seconds"]
        torch.manual_seed(torch.initial_seed() + step)  # or the first examples would come again

    def save() -> None:
        state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
        torch.save(state | {"step": step, "seconds": seconds}, checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)

    start, saved, recent = time.monotonic() - seconds, seconds, []
    while (done := length.fraction(step, seconds)) < 1:
        rate = min(done / _WARM_UP + 0.01, 1) * (1 + math.cos(math.pi * done)) / 2
        for group in optimiser.param_groups:
            group["lr"] = rate * group["peak"]
        batch = next(source)
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            loss = loss_of(batch)
        optimiser.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        if norm.isfinite():
            optimiser.step()
            recent.append(loss.detach())
        step, seconds = step + 1, time.monotonic() - start
        if step == 1:  # starting up takes from the run's length, and not from its warm-up
            length = replace(length, minutes=max(length.minutes - seconds / 60, 0.1))
            start, seconds = time.monotonic(), 0.0
        if seconds - saved > _SECONDS_BETWEEN_CHECKPOINTS:
            mean = torch.stack(recent).mean()
            print(f"{checkpoint.stem}: step {step}, {seconds:.0f} s, loss {mean:.3f}", flush=True)
            saved, recent = seconds, []
            save()
    save()
    print(f"{checkpoint.stem}: done after {step} steps", flush=True)


@torch.no_grad()
def report_held_out(network: nn.Module, livers: ImagePack) -> None:
    """Print the plain Dice on the held-out images, before any of the product's later steps."""
    grey, truth = functional.avg_pool2d(livers.grey / 255, 2), livers.masks[:, 1:] > 127
    found = torch.cat([network.eval()(part)[:, :2] > 0 for part in grey.split(8)])
    dice = 2 * (found & truth).sum((2, 3)) / (found.sum((2, 3)) + truth.sum((2, 3)) + 1e-6)
    false = found[~livers.has_mass, 1].flatten(1).any(1).float().mean()
    liver, mass = dice[livers.weights > 0, 0].mean(), dice[livers.has_mass, 1].mean()
    print(f"liver {liver:.3f}, mass {mass:.3f}, normal livers marked {false:.2f}")


def main() -> None:
    """Train the network that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MAKERS)
    for path in ("livers", "breasts", "folder"):
        parser.add_argument(path, type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--steps", type=int, help="instead of --minutes")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pretrained", default="facebook/dinov2-small", help="a name or a folder")
    parser.add_argument("--compile", action="store_true", help="slow to start, then faster")
    options = parser.parse_args()
    name, folder = options.name, options.folder
    folder.mkdir(parents=True, exist_ok=True)
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = Teacher(options.pretrained) if name == "teacher" else build(name)

    teacher = None
    if name.startswith("liver"):
        teacher = Teacher(options.pretrained).to(device).eval()
        teacher.load_state_dict(torch.load(folder / "teacher.pt", map_location=device)["network"])
        network.imitation = nn.Conv2d(network.up[0][0].out_channels, 2 * WIDTH, 1)

    def loss_of(batch: Examples) -> Tensor:
        if name in PROMPTED_LOSSES:
            return PROMPTED_LOSSES[name](network, batch)
        if teacher:
            return losses.distillation_loss(network, batch, teacher)
        return losses.mask_loss(network(batch.inputs), batch.masks, batch.weights)

    network.to(device, memory_format=torch.channels_last)
    if options.compile:
        network.levels = torch.compile(network.levels, dynamic=False)
    size = options.batch or (_PROMPTED_BATCH if name in PROMPTED_LOSSES else _BATCH)
    packs = [ImagePack(path, device) for path in (options.livers, options.breasts)]
    source = batches(partial(MAKERS[name], *packs), device, size)
    fit(network, loss_of, source, Length(options.steps, options.minutes), folder / f"{name}.pt")
    if name not in PROMPTED_LOSSES:
        vars(network).pop("levels", None)  # or each new shape would be compiled
        report_held_out(network, ImagePack(options.livers, device, held_out=True))


if __name__ == "__main__":
    main()
