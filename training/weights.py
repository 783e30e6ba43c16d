"""Loads a shipped ONNX network back into PyTorch, so that it can be fine-tuned."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from training.networks import UNet

# Batch normalisation makes a filter's scale irrelevant to its output, but not to its learning rate.
_FILTER_RMS = 0.05


def _read_convolutions(path: Path) -> dict[str, tuple[Tensor, Tensor]]:
    """The weights and biases of each convolution, in the order in which they run."""
    graph = onnx.load(path).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def values(name: str) -> Tensor:
        if name in arrays:
            return torch.tensor(arrays[name])
        return torch.tensor(arrays[f"{name}.bytes"].astype(np.float32) * arrays[f"{name}.step"])

    nodes = (node for node in graph.node if node.op_type == "Conv")
    return {node.name: (values(node.input[1]), values(node.input[2])) for node in nodes}


@torch.no_grad()
def load_onnx(network: UNet, path: Path, example: Tensor) -> None:
    """Make the network compute what the file does.

    The export folded each batch normalisation into its convolution. They are separated again with
    the statistics of the batch `example`. If the network has fewer outputs than the file, it takes
    the last ones. If it has more, its further outputs stay untrained.
    """
    *stored, (head_weight, head_bias) = _read_convolutions(path).values()
    remaining = iter(stored)

    def restore(block: nn.Sequential, inputs: tuple[Tensor]) -> None:
        (convolution, norm), (weight, bias) = block, next(remaining)
        scale = weight.square().mean((1, 2, 3)).sqrt().clamp(min=1e-8) / _FILTER_RMS
        convolution.weight.copy_(weight / scale.view(-1, 1, 1, 1))
        variance, mean = torch.var_mean(convolution(*inputs), (0, 2, 3))
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)
        norm.weight.copy_(scale * (variance + norm.eps).sqrt())
        norm.bias.copy_(bias + scale * mean)

    blocks = [
        block
        for block in network.modules()
        if isinstance(block, nn.Sequential) and isinstance(block[0], nn.Conv2d)
    ]
    hooks = [block.register_forward_pre_hook(restore) for block in blocks]
    network.eval()(example)
    for hook in hooks:
        hook.remove()
    shared = min(network.head.out_channels, len(head_bias))
    network.head.weight[:shared] = head_weight[-shared:]
    network.head.bias[:shared] = head_bias[-shared:]
    network.train()
