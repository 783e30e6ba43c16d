import socket
import struct
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specklestat as sst
from specklestat.live.openigtlink import Address, compute_crc, receive_images
from specklestat.live.session import LiveSession
from tests import scenes

pyigtl = pytest.importorskip("pyigtl")
RF = scenes.counts((256, 48))


def image(values=RF.T[None], device="RF", spacing=(1, 1, 1), **metadata):
    message = pyigtl.ImageMessage(values, np.diag([*spacing, 1]), device_name=device)
    message.header_version, message.metadata = 2 if metadata else 1, metadata
    return message.pack()


def receive(address, reconnect=0):
    return list(receive_images(Address.parse(address), reconnect, threading.Event()))


def stream_in_step(serve, messages, **options):
    """Send each message only once the result of the previous one has come."""
    turn = threading.Semaphore(0)
    wait = partial(turn.acquire, timeout=20)
    script = [part for message in messages for part in (message, lambda: wait() and None)]
    results = []
    for result in sst.stream(serve(script), reconnect=0, **options):
        results.append(result)
        turn.release()
    return results


@given(st.binary(max_size=100))
def test_crc_is_that_of_pyigtl(data):
    header = pyigtl.StringMessage(data.hex()[len(data) % 2 :]).pack()
    assert compute_crc(header[58:]) == int.from_bytes(header[50:58])


def test_crc_has_the_standard_check_value():
    assert compute_crc(b"123456789") == 0x6C40DF5F0B497347


def test_scanner_gives_the_map_of_the_same_frame_in_memory(serve):
    position = pyigtl.TransformMessage(np.eye(4), device_name="Probe").pack()
    [result] = stream_in_step(serve, [position + image(spacing=(0.04, 0.3, 1))])
    expected = sst.nakagami(sst.as_scan(RF, sample_spacing=0.04, pitch=0.3))
    np.testing.assert_array_equal(result.m, expected.m)
    np.testing.assert_allclose(result.depth_mm, expected.depth_mm)


def test_iq_comes_as_components_or_interleaved(serve):
    iq = scenes.backscatter(np.full((256, 48), 15.0), 1, (8, 2), rng=0).astype(np.complex64)
    pairs = np.stack([iq.T.real, iq.T.imag], axis=-1)[None]
    expected = sst.nakagami(sst.as_scan(iq, kind="iq")).m
    [components] = stream_in_step(serve, [image(pairs)], axes="line,depth")
    [interleaved] = stream_in_step(
        serve, [image(pairs.reshape(1, 48, -1))], image_type="RF_IQ_LINE"
    )
    np.testing.assert_array_equal(components.m, expected)
    np.testing.assert_array_equal(interleaved.m, expected)


def test_change_of_depth_is_noticed_without_a_change_of_size(serve):
    messages = [image(micronsPerPixel=size) for size in ("100", "100", "150")]
    results = stream_in_step(serve, messages, baseline=0)
    assert [bool(each.note.item()) for each in results] == [False, False, True]
    assert "depth has changed since the baseline" in results[2].reason.item()
    assert "depth_mm" not in results[0].coords  # A spacing of 1 is a placeholder.


def test_given_scale_does_not_hide_a_change_of_depth(serve):
    messages = [image(spacing=(step, 0.3, 1)) for step in (0.04, 0.08)]
    results = stream_in_step(serve, messages, baseline=0, fs="20 MHz")
    assert "depth has changed since the baseline" in results[1].reason.item()


def test_image_that_would_exhaust_the_memory_is_not_analysed(serve, monkeypatch):
    monkeypatch.setattr("specklestat.live.sources._MOST_SAMPLES", RF.size)
    results = stream_in_step(serve, [image(), image(np.tile(RF.T, 2)[None])])
    assert "too large" in results[1].reason.item()


def test_session_that_ends_in_an_error_gets_its_report(serve, run, tmp_path):
    address = serve([image(), image(device="Bmode")])
    assert "several images" in run("live", address, "--no-view", "-o", tmp_path, status=1)
    assert (tmp_path / "report.html").exists()


def test_corrupt_messages_get_their_reason_and_stop_nothing(serve):
    flipped, short = bytearray(image()), image()[58:-10]
    flipped[500] ^= 1
    cut = image()[:42] + struct.pack(">QQ", len(short), compute_crc(short)) + short
    results = stream_in_step(serve, [image(), bytes(flipped), cut, image()])
    reasons = [each.reason.item() for each in results]
    assert reasons[0] == reasons[3] == ""
    assert "CRC" in reasons[1]
    assert "not a valid image" in reasons[2]


@pytest.mark.parametrize(
    ("header", "cause"),
    [(image()[:42] + struct.pack(">QQ", 2**60, 0), "too large"), (b"\xff" * 58, "corrupt")],
    ids=["oversized", "no header"],
)
def test_broken_header_gets_a_clear_error(serve, header, cause):
    with pytest.raises(sst.InputError, match=cause):
        list(sst.stream(serve([header]), reconnect=0))


def test_link_is_restored_after_it_is_lost_within_a_message(serve):
    images = receive_images(
        Address.parse(serve([image(), image()[:900]], [image()])), 20, threading.Event()
    )
    with pytest.warns(UserWarning, match="was lost"):
        received = [next(images).image, next(images).image]
    images.close()
    np.testing.assert_array_equal(received, [RF.T[None]] * 2)


def test_several_images_need_a_name(serve):
    messages = [image(device="Bmode"), image(device="RF")]
    with pytest.raises(sst.InputError, match="several images"):
        receive(serve(messages))
    with pytest.warns(UserWarning, match="Only 'RF'"):
        assert [each.device_name for each in receive(serve(messages) + "/RF")] == ["RF"]


def test_slow_analysis_skips_to_the_latest_frame_but_records_all(serve, tmp_path):
    started = threading.Event()
    address = serve([image(), lambda: started.wait(20) and None, *[image()] * 9])
    session = LiveSession(address, {"reconnect": 0}, record=tmp_path / "all.frames")
    results = session.run()
    assert next(results).skipped == 0
    started.set()
    for thread in threading.enumerate():
        if thread.name == "specklestat source":
            thread.join(20)
    assert [(each.frame.number, each.skipped) for each in results] == [(9, 8)]
    assert len(sst.read(tmp_path / "all.frames")) == 10


def test_absent_server_and_bad_address_get_clear_errors(monkeypatch):
    monkeypatch.setattr("specklestat.live.openigtlink._CONNECT_TIMEOUT", 0.2)
    with socket.socket() as ours:  # The port is ours, and nothing listens on it.
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(sst.InputError, match="Cannot connect"):
            receive(f"igtl://127.0.0.1:{ours.getsockname()[1]}")
    for text in ("igtl://", "igtl://127.0.0.1:port", "igtl://127.0.0.1:99999"):
        with pytest.raises(sst.InputError, match="not a valid address"):
            Address.parse(text)
