import itertools

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import writers
from PIL import Image, ImageOps
from scipy import ndimage
from scipy.io import savemat

import specklestat as sst
from specklestat.scan.geometry import Geometry


def baseband(shape, widths, seed=0):
    noise = np.random.default_rng(seed).normal(size=(2, *shape))
    real, imaginary = ndimage.gaussian_filter(noise, (0, *widths), mode="wrap")
    return (real + 1j * imaginary) / real.std()


def of_kind(iq, kind):
    carrier = np.exp(0.5j * np.pi * np.arange(iq.shape[-2]))[:, None]
    return {"iq": iq, "rf": (iq * carrier).real, "envelope": np.abs(iq)}[kind]


def picture(shape, seed=0):
    """Scan-converted B-mode, whose speckle is wider than it is deep."""
    echo = np.abs(baseband(shape, (1.2, 2.5), seed))
    return np.rint(255 * np.clip(0.7 + 0.4 * np.log10(echo / 2), 0, 1)).astype("u1")


def stack(motion, count=40):
    shape = (count, 192, 48)
    if motion == "unrelated":
        return baseband(shape, (0, 3, 1))
    if motion == "still":
        return baseband((1, *shape[1:]), (0, 3, 1)) + 0.1 * baseband(shape, (0, 0, 0), 1)
    anatomy = np.exp(-np.arange(192) / 150)[:, None] * np.linspace(0.2, 1, 48)
    return baseband(shape, (1, 3, 1)) * anatomy


@pytest.mark.parametrize("kind", ["rf", "iq", "envelope"])
@pytest.mark.parametrize("motion", ["unrelated", "still", "sweep"])
@pytest.mark.parametrize("count", [5, 48, 100])
def test_the_frames_are_found_wherever_they_lie(tmp_path, kind, motion, count):
    values = of_kind(stack(motion, count), kind)
    for order in itertools.permutations(range(3)):
        np.save(tmp_path / "stack.npy", values.transpose(order))
        np.testing.assert_array_equal(sst.read(tmp_path / "stack.npy", kind=kind), values)


def test_many_frames_of_few_lines(tmp_path):
    values = np.abs(baseband((70, 192, 24), (0, 3, 1)))
    np.save(tmp_path / "stack.npy", values)
    np.testing.assert_array_equal(sst.read(tmp_path / "stack.npy"), values)


def test_frames_that_are_just_like_lines_are_asked_for(tmp_path):
    values = np.abs(baseband((40, 192, 48), (1, 3, 1)))
    np.save(tmp_path / "stack.npy", values)
    with pytest.raises(sst.InputError, match="which axis counts the frames"):
        sst.read(tmp_path / "stack.npy")
    assert sst.read(tmp_path / "stack.npy", axes="frame,depth,line").shape == values.shape
    nrrd.write(str(tmp_path / "slices.nrrd"), values, index_order="C")
    assert sst.read(tmp_path / "slices.nrrd").shape == values.shape


@pytest.mark.parametrize("shape", [(100, 180), (60, 400)])
@pytest.mark.parametrize("scale", [1, 1 / 255, 257])
def test_wide_b_mode_is_not_turned(tmp_path, shape, scale):
    grey = picture(shape) * np.float32(scale)
    np.save(tmp_path / "wide.npy", grey)
    np.testing.assert_array_equal(sst.read(tmp_path / "wide.npy", kind="bmode"), grey)
    np.save(tmp_path / "wide.npy", picture(shape))
    assert sst.read(tmp_path / "wide.npy").shape == shape


CINE = np.array([picture((60, 80), seed) for seed in range(5)])
COLOURS = np.repeat(CINE[..., None], 3, axis=-1)


@pytest.mark.parametrize("name", ["c.mha", "c.nrrd", "c.nii.gz", "c.npy", "c.mat", "c.tif"])
@pytest.mark.parametrize("frames", [0, slice(None)])
def test_colour_channels_are_not_frames(tmp_path, name, frames):
    path, colours = tmp_path / name, COLOURS[frames]
    if name == "c.npy":
        np.save(path, colours)
    elif name == "c.mat":
        savemat(path, {"cine": np.moveaxis(colours, 0, -1) if frames else colours})
    elif name == "c.tif":
        tifffile.imwrite(path, np.moveaxis(colours, -1, -3), photometric="rgb", planarconfig=2)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(colours, isVector=True), path)
    scan = sst.read(path)
    np.testing.assert_array_equal(scan, CINE[frames])
    assert scan.kind == "bmode"


def test_nifti_colour(tmp_path):
    colours = COLOURS.view([(channel, "u1") for channel in "RGB"])[..., 0]
    nibabel.save(nibabel.Nifti1Image(colours.T, np.eye(4)), tmp_path / "c.nii")
    np.testing.assert_array_equal(sst.read(tmp_path / "c.nii"), CINE)


def test_three_frames_are_no_colours(tmp_path):
    savemat(tmp_path / "three.mat", {"cine": np.moveaxis(CINE[:3], 0, -1)})
    np.testing.assert_array_equal(sst.read(tmp_path / "three.mat"), CINE[:3])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_read_as_viewers_show_it(tmp_path, orientation):
    stored = Image.fromarray(CINE[0])
    stored.getexif()[274] = orientation
    shown = np.array(ImageOps.exif_transpose(stored))
    stored.save(tmp_path / "turned.png", exif=stored.getexif())
    tag = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "turned.tif", CINE[0], extratags=tag)
    tifffile.imwrite(tmp_path / "deep.tif", CINE[0].astype(float), extratags=tag)
    for name in ("turned.png", "turned.tif", "deep.tif"):
        np.testing.assert_array_equal(sst.read(tmp_path / name, kind="bmode"), shown)


@pytest.mark.parametrize("label", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("luminance_first", [False, True])
def test_colours_are_read_by_what_they_are_not_by_their_label(tmp_path, label, luminance_first):
    colours = COLOURS.copy()
    if luminance_first:
        colours[..., 1:] = 128
    writers.dicom(tmp_path / "cine.dcm", pixels=(colours, label, 8))
    np.testing.assert_array_equal(sst.read(tmp_path / "cine.dcm"), CINE)
    Image.fromarray(colours[0]).save(tmp_path / "frame.png")
    np.testing.assert_array_equal(sst.read(tmp_path / "frame.png"), CINE[0])


def test_oblong_pixels_keep_their_proportions(tmp_path):
    writers.dicom(tmp_path / "tall.dcm", SequenceOfUltrasoundRegions=[], PixelAspectRatio=[1, 4])
    scan = sst.read(tmp_path / "tall.dcm", frames=0)
    assert sst.scan_convert(scan, size=256).shape == (256, 160)
    assert not Geometry.of(scan).calibrated


def test_a_pullback_is_the_frames_in_which_the_catheter_moved(tmp_path):
    path, pixels = tmp_path / "pullback.dcm", (CINE, "MONOCHROME2", 8)
    moved = {"IVUSPullbackStartFrameNumber": 2, "IVUSPullbackStopFrameNumber": 4}
    writers.dicom(path, pixels=pixels, FrameTime=40, IVUSPullbackRate=0.5, **moved)
    scan = sst.read(path)
    assert (scan.frame.values.tolist(), scan.frame_spacing) == ([1, 2, 3], pytest.approx(0.02))
    assert "frame_spacing" not in sst.read(path, frames="0:5").attrs
    writers.dicom(path, pixels=pixels, IVUSAcquisition="GATED_PULLBACK", IVUSGatedRate=0.3)
    assert sst.read(path).frame_spacing == 0.3


@pytest.mark.parametrize("count", [1, 2])
def test_plus_volumes(tmp_path, count):
    image = sitk.GetImageFromArray(np.array([CINE[::-1], CINE][-count:]), isVector=False)
    image.SetMetaData("UltrasoundImageOrientation", "MFA")
    sitk.WriteImage(image, tmp_path / "volumes.igs.mha")
    if count > 1:
        with pytest.raises(sst.InputError, match=r"volume\[0\].*variable"):
            sst.read(tmp_path / "volumes.igs.mha")
    scan = sst.read(tmp_path / "volumes.igs.mha", variable="volume[1]" if count > 1 else None)
    np.testing.assert_array_equal(scan, CINE)
