"""Loading the networks that are shipped in a package's folder `weights`."""

from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


@cache
def load_session(package: str, name: str) -> "InferenceSession":
    """Load a shipped network, which will run on the calling thread."""
    return create_session(resources.files(package).joinpath("weights", f"{name}.onnx").read_bytes())


def create_session(weights: bytes) -> "InferenceSession":
    """Prepare the contents of an ONNX file to run on the calling thread."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Our own pool runs several inputs at once. It respects `set_threads`, and survives a fork.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # With an arena, the memory for one large frame would never be released.
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
