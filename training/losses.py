"""What each network is trained to minimise."""

import random

import torch
from torch import Tensor, nn
from torch.nn import functional

from training import simulated_prompts
from training.draws import blur, mean_over, mix
from training.examples import Examples
from training.teacher import Teacher

_FALSE_ALARM = 0.5  # The cost of a false positive. A missed lesion costs 1.
_PROMPTED_ECHO = 0.2  # The fraction of the examples of raw echo that have prompts.
_CORRECTED = 0.25  # The fraction of prompted batches that get further clicks.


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


def _run_with_prompts(
    network: nn.Module, batch: Examples, fraction: float
) -> tuple[Tensor, Tensor]:
    """Let a user point at each first mask. Return the logits, and which examples had a prompt."""
    target = batch.masks[:, :1]
    prompts = simulated_prompts.draw_prompts(target, fraction)
    clicks, is_corrected = random.choice((1, 1, 3)), random.random() < _CORRECTED * fraction
    for _ in range(clicks if is_corrected else 0):
        prompts = simulated_prompts.add_correction(network, batch.inputs, prompts, target)
    prompted = (prompts.amax((1, 2, 3), keepdim=True) > 0).float()
    return network(torch.cat([batch.inputs, prompts], dim=1)).float(), prompted


def speckle_loss(network: nn.Module, batch: Examples) -> Tensor:
    """Compute the loss of the search of raw echo, in which some examples have a prompt."""
    logits, prompted = _run_with_prompts(network, batch, _PROMPTED_ECHO)
    # A prompt gives its lesion away, so the search learns only from examples that have none.
    weights = torch.cat([batch.weights[:, :1] * prompted, batch.weights[:, 1:] * (1 - prompted)], 1)
    lesions, trusted = batch.masks[:, 1:2], weights[:, 1:2]
    loss = region_loss(logits[:, -1:], lesions, trusted)
    return mask_loss(logits[:, :-1], batch.masks, weights) + 0.5 * loss


def region_loss(logits: Tensor, lesions: Tensor, trusted: Tensor) -> Tensor:
    """Like `confidence_loss`, but lesions of very different sizes count alike."""
    core = (blur(lesions, 1) > 0.8) * trusted
    share = core / (blur(core, 16) + 1e-4)
    missed = mean_over(functional.softplus(-logits), share)
    elsewhere = logits.masked_fill((blur(lesions, 4) > 0.01) | (trusted < 0.5), -20)
    worst = functional.avg_pool2d(elsewhere, 2).flatten(1).topk(8).values
    return missed.mean() + functional.softplus(worst).mean()


def outline_loss(network: nn.Module, batch: Examples) -> Tensor:
    """Compute the loss of a prompted outline, and of the network's own estimate of its Dice."""
    logits, prompted = _run_with_prompts(network, batch, 1)
    mask_logits, quality = logits.split(1, dim=1)
    found, truth = (mask_logits > 0).float(), batch.masks
    dice = 2 * (found * truth).mean((2, 3)) / ((found + truth).mean((2, 3)) + 1e-6)
    estimate = mean_over(quality, found).flatten(1)
    error = functional.binary_cross_entropy_with_logits(estimate, dice)
    has_lesion = truth.amax((2, 3), keepdim=True) > 0.5
    return mask_loss(mask_logits, truth, batch.weights * prompted * has_lesion) + 0.5 * error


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


def liver_loss(network: nn.Module, batch: Examples) -> Tensor:
    """Compute the loss against the published masks alone."""
    found = network(batch.inputs).float()
    loss = mask_loss(found[:, :2], batch.masks, batch.weights)
    return loss + 0.3 * confidence_loss(found[:, 2:], batch.masks[:, 1:])


def breast_loss(network: nn.Module, batch: Examples) -> Tensor:
    """Compute the loss against the published masks and the pretrained encoder's features."""
    images, masks, features = batch
    levels = network.levels(images)
    similarity = functional.cosine_similarity(network.imitation(levels[0]).float(), features)
    mask_logits, confidence_logits = network.logits(levels[-1]).float().split(1, dim=1)
    loss = mask_loss(mask_logits, masks, torch.ones_like(masks)) + 1.5 * (1 - similarity.mean())
    return loss + 0.3 * confidence_loss(confidence_logits, masks)
