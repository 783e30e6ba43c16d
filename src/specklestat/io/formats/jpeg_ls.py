"""A decoding plugin for pydicom that reads JPEG-LS with imagecodecs.

pydicom's own plugin needs pyjpegls, which has no wheels for the newest Python.
"""

from functools import cache

from pydicom.pixels.decoders.base import Decoder, DecodeRunner
from pydicom.uid import UID, JPEGLSTransferSyntaxes

# pydicom requires this name and `is_available` of every plugin.
DECODER_DEPENDENCIES = dict.fromkeys(JPEGLSTransferSyntaxes, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    """Tell pydicom that the plugin can run, as imagecodecs is always installed."""
    return syntax in DECODER_DEPENDENCIES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame. The stream's own layout overrides that of the DICOM header."""
    from imagecodecs import jpegls_decode

    frame = jpegls_decode(encoded)
    runner.set_option("planar_configuration", 0)  # imagecodecs puts the colours last
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()


@cache
def make_decoder(syntax: UID) -> Decoder:
    """Return a decoder of our own, so that pydicom stays as it is for the user's other code."""
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder
