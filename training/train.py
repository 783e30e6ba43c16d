"""Trains one network: python -m training.train NAME PACK.npz FOLDER --minutes M.

It uses a GPU if there is one, and resumes from the checkpoint in FOLDER.
"""

import argparse
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training import examples, simulated_prompts
from training.draws import blur, mean_over, mix
from training.examples import Examples
from training.networks import build
from training.real_scenes import ImagePack
from training.teacher import WIDTH, Teacher

MAKERS = {
    "teacher": examples.liver_examples,
    "liver-1": examples.cautious_liver_examples,
    "liver-2": examples.cautious_liver_examples,
    "outline": examples.outline_examples,
    "speckle": examples.speckle_examples,
}
_PROMPTED = {"outline": 1, "speckle": 0.2}  # The fraction of their examples that have prompts.
_BATCH, _PROMPTED_BATCH = 32, 64
_RATE, _PRETRAINED_RATE, _DECAY = 2.5e-3, 6e-5, 0.08
_FALSE_ALARM = 0.5  # The cost of a false positive. A missed lesion costs 1.
_CORRECTED = 0.4  # The fraction of prompted batches that get further clicks.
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


def mask_loss(logits: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    """Add cross-entropy and each example's Dice loss, which weighs all lesions alike."""
    logits = logits.float()
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, weights, reduction="none")
    found = logits.sigmoid() * weights
    both, truth = (found * masks).sum((2, 3)), (masks * weights).sum((2, 3))
    area = found.sum((2, 3))
    # Dice is undefined with nothing to find. There the cost rises with the area, up to a limit.
    false = _FALSE_ALARM * area / (area + 0.01 * masks[0, 0].numel())
    missed = torch.where(truth > 4, 1 - 2 * both / (area + truth + 1e-3), false)
    return (2 * entropy.mean((0, 2, 3)) + missed.mean(0)).sum()


def prompt_loss(network: nn.Module, batch: Examples, fraction: float) -> Tensor:
    """Compute the loss when the first mask is that of a lesion which a user points at."""
    target = batch.masks[:, :1]
    prompts = simulated_prompts.draw_prompts(target, fraction)
    clicks, is_corrected = random.choice((1, 1, 3)), random.random() < _CORRECTED * fraction
    for _ in range(clicks if is_corrected else 0):
        prompts = simulated_prompts.add_correction(network, batch.inputs, prompts, target)
    prompted = (prompts.amax((1, 2, 3), keepdim=True) > 0).float()
    # A prompt gives its lesion away, so the search learns only from examples that have none.
    weights = torch.cat([batch.weights[:, :1] * prompted, batch.weights[:, 1:] * (1 - prompted)], 1)
    return mask_loss(network(torch.cat([batch.inputs, prompts], dim=1)), batch.masks, weights)


def confidence_loss(logits: Tensor, mass: Tensor) -> Tensor:
    """Compute the cross-entropy of whole regions: the masses, and the worst false positive.

    Dice loss rewards overconfidence, so a mask's own logits say little about whether it is real.
    """
    has_mass = (mass.sum((1, 2, 3)) > 4).float()
    missed = mean_over(functional.softplus(-logits), blur(mass, 3) ** 4).flatten()
    elsewhere = logits.masked_fill(blur(mass, 10) > 0, -20)
    worst = functional.avg_pool2d(elsewhere, 4).flatten(1).topk(8).values
    # A liver with one outlined mass may hold others.
    false = functional.softplus(worst).mean(1) * (1.5 - has_mass)
    return (missed * has_mass + false).mean()


def distillation_loss(network: nn.Module, batch: Examples, teacher: Teacher) -> Tensor:
    """Compute the loss against the published masks, and the teacher's masks and features."""
    with torch.no_grad():
        logits, features = teacher.predict_with_features(batch.inputs)
        features = features - features.mean((0, 2, 3), keepdim=True)
    levels = network.levels(batch.inputs)
    similarity = functional.cosine_similarity(
        network.imitation(levels[0]).float(), features.float()
    )
    # Where there is nothing to find, the teacher's false positives are not passed on.
    teacher_weight = 0.3 * batch.masks.amax((2, 3), keepdim=True)
    masks = mix(batch.masks, logits.float().sigmoid(), teacher_weight)
    found = network.logits(levels[-1]).float()
    loss = mask_loss(found[:, :2], masks, batch.weights) + 1.5 * (1 - similarity.mean())
    return loss + 0.3 * confidence_loss(found[:, 2:], batch.masks[:, 1:])


def batches(make: Callable[[int], Examples], device: torch.device, size: int) -> Iterator[Examples]:
    """Yield batches without end. On a GPU several are made at once, which is far cheaper."""
    count = max(32, size * (8 if device.type == "cuda" else 1))
    while True:
        made = make(count)
        order = torch.randperm(len(made.inputs), device=device)
        # Making an example costs as much as learning from it, so its mirror image is used too.
        for tensors in (made, [tensor[order].flip(3) for tensor in made]):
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

    start, saved, losses = time.monotonic() - seconds, seconds, []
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
            losses.append(loss.detach())
        step, seconds = step + 1, time.monotonic() - start
        if step == 1:  # starting up takes from the run's length, and not from its warm-up
            length = replace(length, minutes=max(length.minutes - seconds / 60, 0.1))
            start, seconds = time.monotonic(), 0.0
        if seconds - saved > _SECONDS_BETWEEN_CHECKPOINTS:
            mean = torch.stack(losses).mean()
            print(f"{checkpoint.stem}: step {step}, {seconds:.0f} s, loss {mean:.3f}", flush=True)
            saved, losses = seconds, []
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
    parser.add_argument("pack", type=Path)
    parser.add_argument("folder", type=Path)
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
        if name in _PROMPTED:
            return prompt_loss(network, batch, _PROMPTED[name])
        if teacher:
            return distillation_loss(network, batch, teacher)
        return mask_loss(network(batch.inputs), batch.masks, batch.weights)

    network.to(device, memory_format=torch.channels_last)
    if options.compile:
        network.levels = torch.compile(network.levels, dynamic=False)
    size = options.batch or (_PROMPTED_BATCH if name in _PROMPTED else _BATCH)
    source = batches(partial(MAKERS[name], ImagePack(options.pack, device)), device, size)
    fit(network, loss_of, source, Length(options.steps, options.minutes), folder / f"{name}.pt")
    if name not in _PROMPTED:
        vars(network).pop("levels", None)  # or each new shape would be compiled
        report_held_out(network, ImagePack(options.pack, device, held_out=True))


if __name__ == "__main__":
    main()
