"""Video files, and the compressed pixels of DICOM."""

import cloudpickle
import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from scipy import ndimage

import specklestat as sst
from specklestat.io.formats import video

SHAPE, COUNT = (96, 128), 90
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(COUNT, *SHAPE)), (0, 2, 3))
FRAMES = np.uint8(np.clip(120 + 30 * NOISE / NOISE.std(), 0, 255))


def write_video(path, codec="mp4v", rate=25):
    cv2 = pytest.importorskip("cv2")
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), rate, SHAPE[::-1])
    for frame in FRAMES:
        writer.write(np.dstack([frame] * 3))
    writer.release()
    return path


def write_encapsulated(path, syntax, fragments, pixels, **tags):
    data = Dataset()
    data.SOPClassUID, data.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
    colours = "RGB" if pixels.ndim == 4 else "MONOCHROME2"
    data.set_pixel_data(pixels, colours, 8 if pixels.itemsize == 1 else 12)
    data.update(tags)
    data.file_meta.TransferSyntaxUID = syntax
    data.PixelData = encapsulate(fragments, has_bot=False)
    data["PixelData"].is_undefined_length = True
    data.save_as(path, enforce_file_format=True)
    return path


def assert_close(frames, expected):
    """Unrelated frames differ by 34 grey levels on average."""
    assert np.abs(np.float32(frames) - expected).mean(axis=(-2, -1)).max() < 10


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG"), ("a.avi", "XVID"), ("a.mpg", "MPG2")]
)
def test_every_frame_and_the_rate_are_read(tmp_path, name, codec):
    path = write_video(tmp_path / name, codec).rename(tmp_path / f"\u809d {name}")
    scan = sst.read(path)
    assert (scan.kind, scan.frame_rate) == ("bmode", pytest.approx(25))
    assert_close(scan, FRAMES)
    stored = cloudpickle.loads(cloudpickle.dumps(video.read_video(path).values))
    for position in (89, 3, 50, 49, 20, 88, 0):
        np.testing.assert_array_equal(stored[position, :, :], scan[position])


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG")])
def test_a_truncated_video_is_refused(tmp_path, name, codec):
    path = write_video(tmp_path / name, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(sst.InputError, match="truncated"):
        sst.read(path)


@pytest.mark.parametrize(("tags", "rate"), [({}, 25), ({"FrameTime": 20}, 50)])
def test_mpeg_inside_dicom(tmp_path, tags, rate):
    stream = write_video(tmp_path / "a.mpg", "MPG2").read_bytes()
    fragments = [stream[:5000], stream[5000:]]
    scan = sst.read(write_encapsulated(tmp_path / "a", uid.MPEG2MPMLF, fragments, FRAMES, **tags))
    assert scan.frame_rate == pytest.approx(rate)
    assert_close(scan, FRAMES)


@pytest.mark.parametrize("planar", [0, 1])
@pytest.mark.parametrize("kind", ["grey", "12 bits", "colour"])
def test_jpeg_ls(tmp_path, kind, planar):
    grey = FRAMES[:3] * np.uint16(16) if kind == "12 bits" else FRAMES[:3]
    pixels = np.stack([grey] * 3, axis=-1) if kind == "colour" else grey
    fragments = [imagecodecs.jpegls_encode(frame) for frame in pixels]
    path = tmp_path / "a.dcm"
    write_encapsulated(path, uid.JPEGLSLossless, fragments, pixels, PlanarConfiguration=planar)
    np.testing.assert_array_equal(sst.read(path), grey)


@pytest.mark.parametrize("interleave", [0, 1, 2])
def test_jpeg_ls_from_another_encoder(tmp_path, interleave):
    encoder = pytest.importorskip("jpeg_ls")
    pixels = np.stack([FRAMES[:2]] * 3, axis=-1)
    frames = pixels if interleave else np.ascontiguousarray(np.moveaxis(pixels, -1, 1))
    fragments = [bytes(encoder.encode_array(each, interleave_mode=interleave)) for each in frames]
    path = write_encapsulated(tmp_path / "a.dcm", uid.JPEGLSLossless, fragments, pixels)
    np.testing.assert_array_equal(sst.read(path), FRAMES[:2])
