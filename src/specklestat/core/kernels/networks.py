"""Loading the networks that are shipped in a package's folder `weights`."""

from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


@cache
def session(package: str, name: str) -> "InferenceSession":
    """A network that runs on the calling thread."""
    return create_session(resources.files(package).joinpath("weights", f"{name}.onnx").read_bytes())


def create_session(weights: bytes) -> "InferenceSession":
    """Prepare the contents of an ONNX file to run on the calling thread."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Our own pool runs several inputs at once. It obeys `set_threads`, and survives a fork.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # or one large frame would hold its memory for good
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
