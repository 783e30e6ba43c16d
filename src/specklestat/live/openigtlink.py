"""A client for OpenIGTLink, the protocol by which PLUS serves the images of a scanner.

pyigtl parses the messages. Its own client is not used, because that drops messages silently,
checks no CRC, and allocates whatever size a header claims.
"""

import socket
import struct
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from threading import Event
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.compilation import kernel, u64

SCHEME = "igtl://"
_USUAL_PORT = 18944
_HEADER_SIZE = 58
_CRC_FIELD = slice(50, 58)
_HEADER_VERSIONS = (1, 2, 3)
_LARGEST_BODY = 256 * 2**20  # In bytes. This is 256 times an RF frame of 2048 x 256 samples.
_CRC_POLYNOMIAL = 0x42F0E1EBA9EA3693  # That of CRC-64/ECMA-182.
_MOST_BROKEN_HEADERS = 3  # In succession, after which the server is taken to speak no OpenIGTLink.
# These are in seconds.
_POLL_INTERVAL = 0.1
_CONNECT_TIMEOUT = 3.0
_STALL_TIMEOUT = 5.0  # Within one message. Between messages, a frozen scanner is silent for long.
_KEEPALIVE = {"TCP_KEEPIDLE": 3, "TCP_KEEPALIVE": 3, "TCP_KEEPINTVL": 1}


@dataclass(frozen=True)
class Address:
    """The server of a stream, and the name of the image to take from it if it sends several."""

    host: str
    port: int
    device: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse igtl://HOST[:PORT][/DEVICE]."""
        try:
            parts = urlsplit(text)
            if parts.hostname and parts.port != 0 and parts.username is None:
                return cls(parts.hostname, parts.port or _USUAL_PORT, unquote(parts.path[1:]))
        except ValueError:
            pass
        raise InputError(f"{text} is not a valid address.", f"Write it as {SCHEME}HOST:PORT.")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{SCHEME}{host}:{self.port}"


class _BrokenHeaderError(InputError):
    """After this error, the start of the next message on the same connection is unknown."""


def receive_images(address: Address, reconnect: float, stop: Event) -> Iterator[Any]:
    """Yield each `pyigtl.ImageMessage`, or an `InputError` in place of a corrupt message.

    The stream ends when `stop` is set, or when a lost link has not returned within `reconnect`
    seconds.
    """
    _import_pyigtl()
    compute_crc(b"")  # Loading the compiled function must not delay the first frame.
    try:
        link: socket.socket | None = _connect(address, _CONNECT_TIMEOUT, stop)
    except OSError as error:
        raise InputError(
            f"Cannot connect to {address} ({error.strerror or error}).",
            "Check the address, and that the server is running.",
        ) from None
    broken_headers, lost_at = 0, None
    while link is not None:
        with closing(link):
            try:
                for image in _read_images(link, address, stop):
                    broken_headers, lost_at = 0, None
                    yield image
            except _BrokenHeaderError as error:
                if (broken_headers := broken_headers + 1) == _MOST_BROKEN_HEADERS:
                    raise InputError(error.cause, *error.fixes) from None
                yield InputError(error.cause, *error.fixes)
            except OSError:
                pass
        if stop.wait(_POLL_INTERVAL):
            return
        if lost_at is None and reconnect > 0:
            warnings.warn(f"The link to {address} was lost. Trying to reconnect.", stacklevel=2)
        lost_at = lost_at or time.monotonic()
        patience = lost_at + reconnect - time.monotonic()
        try:
            link = _connect(address, patience, stop) if patience > 0 else None
        except OSError:
            link = None


def _import_pyigtl() -> Any:
    try:
        import pyigtl
    except ImportError:
        raise InputError(
            "A live link needs the package pyigtl.",
            'Install the extra live: pip install ".[live]".',
        ) from None
    return pyigtl


def _connect(address: Address, patience: float, stop: Event) -> socket.socket:
    """Try to connect for some seconds, and then raise the last error."""
    deadline = time.monotonic() + patience
    while True:
        try:
            link = socket.create_connection((address.host, address.port), _CONNECT_TIMEOUT)
            break
        except OSError:
            if time.monotonic() > deadline or stop.wait(_POLL_INTERVAL):
                raise
    link.settimeout(_POLL_INTERVAL)
    # Without these probes, a cable that was pulled would look like a frozen scanner for hours.
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, seconds in _KEEPALIVE.items():
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), seconds)
    return link


def _read_images(link: socket.socket, address: Address, stop: Event) -> Iterator[Any]:
    """Yield the images of one connection. Other messages, such as positions, are passed over."""
    device = address.device
    others: set[str] = set()
    while True:
        header = _read_exactly(link, _HEADER_SIZE, stop, may_wait=True)
        fields = _parse_header(header, address)
        body = _read_exactly(link, fields["body_size"], stop)
        if fields["message_type"] != "IMAGE":
            continue
        name = fields["device_name"]
        if name == (device := device or name):
            yield _parse_image(fields, header, body)
        elif not address.device:
            raise InputError(
                f"{address} sends several images, including {device!r} and {name!r}.",
                f"Name one of them after the address, as in {address}/{device}.",
            )
        elif not others:
            others.add(name)
            message = f"{address} sends the image {name!r}. Only {device!r} will be analysed."
            warnings.warn(message, stacklevel=2)


def _read_exactly(link: socket.socket, size: int, stop: Event, may_wait: bool = False) -> bytearray:
    """Read so many bytes, or raise an `OSError`. `may_wait` allows any delay before the first."""
    data, filled, heard_at = bytearray(size), 0, time.monotonic()
    while filled < size:
        if stop.is_set():
            raise ConnectionAbortedError
        try:
            count = link.recv_into(memoryview(data)[filled:])
        except TimeoutError as error:
            is_stalled = (filled or not may_wait) and time.monotonic() > heard_at + _STALL_TIMEOUT
            if is_stalled or error.errno:  # Only a failed keepalive probe has an error number.
                raise
            continue
        if not count:
            raise ConnectionResetError
        filled, heard_at = filled + count, time.monotonic()
    return data


def _parse_header(header: bytearray, address: Address) -> dict[str, Any]:
    fix = "Check that this is the port of an OpenIGTLink server."
    try:
        fields = _import_pyigtl().MessageBase.parse_header(header)
    except UnicodeDecodeError:
        fields = {}
    if fields.get("header_version") not in _HEADER_VERSIONS:
        raise _BrokenHeaderError(f"{address} sent a message whose header is corrupt.", fix)
    if fields["body_size"] > _LARGEST_BODY:
        raise _BrokenHeaderError(
            f"{address} announced a message of {fields['body_size']:,} bytes, which is too large. "
            f"The limit is {_LARGEST_BODY:,} bytes.",
            fix,
        )
    return fields


def _parse_image(fields: dict[str, Any], header: bytearray, body: bytearray) -> Any:
    stated = int.from_bytes(header[_CRC_FIELD])
    if stated and stated != compute_crc(body):  # A sender that computes no CRC leaves it at zero.
        return NoDataError("The message is corrupt: its CRC does not match its contents.")
    message = _import_pyigtl().ImageMessage()
    try:
        with np.errstate(all="ignore"):
            message.unpack(fields, body)
    except NotImplementedError:
        return NoDataError("The message holds only part of an image, which is not supported.")
    except (struct.error, ValueError, KeyError, TypeError):
        return NoDataError("The message is corrupt: its contents are not a valid image.")
    return message


def compute_crc(data: bytes | bytearray) -> int:
    """Compute the CRC-64 of a message's body.

    pyigtl's function holds the interpreter's lock, and without a C compiler it is pure Python.
    """
    # Leading zeros do not change a CRC that starts from zero, so they can fill the first word.
    words = np.frombuffer(bytes(-len(data) % 8) + data, ">u8").astype(np.uint64)
    return int(_crc_of_words(words, _make_crc_tables()))


@cache
def _make_crc_tables() -> Array:
    """The CRC of each value of each of the eight bytes of a word."""
    remainders = np.arange(256, dtype=np.uint64) << (8 * np.arange(8, dtype=np.uint64))[:, None]
    for _ in range(64):
        remainders = (remainders << 1) ^ ((remainders >> 63) * np.uint64(_CRC_POLYNOMIAL))
    return remainders


@kernel
def _crc_of_words(words: Array, tables: Array) -> int:
    crc = u64(0)
    for word in words:
        mixed, crc = crc ^ word, u64(0)
        for place in range(8):
            crc ^= tables[place, (mixed >> u64(8 * place)) & u64(255)]
    return crc
