"""Writes a trained network for onnxruntime.

python -m training.export CHECKPOINT.pt FOLDER
"""

import io
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from training.networks import build

_MIN_QUANTISED = 2000  # weights; smaller layers stay exact


def export(checkpoint: Path, folder: Path) -> None:
    """Write FOLDER/NAME.onnx, which takes any batch of any size that is a multiple of 32."""
    network = build(checkpoint.stem).eval()
    state = torch.load(checkpoint, map_location="cpu")["network"]
    network.load_state_dict({name: state[name] for name in network.state_dict()})
    free = {0: "batch", 2: "rows", 3: "columns"}
    path = folder / f"{checkpoint.stem}.onnx"
    write_onnx(network, torch.rand(1, network.inputs, 64, 64), path, free)


def write_onnx(
    network: torch.nn.Module, example: torch.Tensor, path: Path, free: dict[int, str]
) -> None:
    """Write a network for inputs like the example, whose axes `free` may have any length."""
    torch.onnx.export(
        network,
        (example,),
        file := io.BytesIO(),
        input_names=["planes"],
        output_names=["logits"],
        dynamic_axes={"planes": free, "logits": free},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load_from_string(file.getvalue())
    _store_as_bytes(model.graph)
    onnx.checker.check_model(model)
    onnx.save(model, path)


def _store_as_bytes(graph: onnx.GraphProto) -> None:
    """Round each filter to 8 bits. onnxruntime turns them back into floats once, on loading."""
    for tensor in list(graph.initializer):
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.size < _MIN_QUANTISED or weights.dtype != np.float32:
            continue
        step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 127 + np.float32(1e-12)
        graph.initializer.remove(tensor)
        graph.initializer.append(
            numpy_helper.from_array(np.rint(weights / step).astype(np.int8), f"{name}.bytes")
        )
        graph.initializer.append(numpy_helper.from_array(step, f"{name}.step"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.whole", f"{name}.step"], [name]))
        graph.node.insert(
            0,
            helper.make_node(
                "Cast", [f"{name}.bytes"], [f"{name}.whole"], to=onnx.TensorProto.FLOAT
            ),
        )


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
