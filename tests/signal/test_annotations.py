import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import specklestat as sst
from specklestat.report.greys import to_grey_levels
from specklestat.signal.annotations import find_scanned_pixels

ROWS, COLUMNS = np.indices((480, 640))
RADIUS, ANGLE = np.hypot(ROWS - 10, COLUMNS - 320), np.arctan2(COLUMNS - 320, ROWS - 10)
FIELDS = {
    "sector": (RADIUS > 70) & (RADIUS < 440) & (np.abs(ANGLE) < 0.6),
    "linear": (ROWS > 60) & (ROWS < 440) & (np.abs(COLUMNS - 330) < 170),
    "ivus": np.hypot(ROWS - 265, COLUMNS - 340) < 200,
}


def echo(blur=(1, 2), seed=0):
    noise = np.random.default_rng(seed).normal(size=(2, *ROWS.shape))
    amplitude = np.hypot(*ndimage.gaussian_filter(noise, (0, *blur)))
    amplitude[250:, 300:360] *= 0.05  # a shadow
    return 200 * np.clip(1 + 0.4 * np.log10(amplitude / amplitude.max()), 0, 1)


def screen(field, name="DOE, Jane 1961-03-04", banner=0, ink=255, size=16):
    """Return a screen with a name in its banner and beside the echo, and the pixels of the text."""
    grey = np.where(FIELDS[field], echo(), np.where(ROWS < 44, banner, 0))
    letters = Image.new("L", grey.shape[::-1])
    draw, font = ImageDraw.Draw(letters), ImageFont.load_default(size)
    draw.text((200, 10), name, 255, font)
    draw.multiline_text((8, 60), "\n".join(name.split() * 2), 255, font)
    opacity = np.array(letters) / 255
    levels = np.where(ROWS < 44, ink, 255)
    return np.uint8(grey + opacity * (levels - grey)), opacity > 0.3


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize(("banner", "ink", "size"), [(0, 255, 11), (70, 200, 22), (210, 0, 16)])
def test_text_is_blanked_and_tissue_is_not(field, banner, ink, size):
    grey, text = screen(field, banner=banner, ink=ink, size=size)
    Image.fromarray(grey).save(file := io.BytesIO(), "JPEG", quality=80)
    for image in (grey, np.array(Image.open(file))):
        keep = find_scanned_pixels(image)
        assert not keep[text].any()
        assert keep[FIELDS[field] & (grey > 20)].mean() > 0.995


@pytest.mark.parametrize("blur", [0, 0.7, 3])
def test_an_image_that_is_all_echo_is_kept_whole(blur):
    assert find_scanned_pixels(np.uint8(echo((blur, blur)))).mean() > 0.999


def plotted(scan):
    return sst.plot(scan, ax=Figure().subplots()).images[0].get_array().filled(0)


def despeckled(scan):
    return sst.despeckle(scan, method="srad", steps=2)


@pytest.mark.parametrize("output", [plotted, to_grey_levels, despeckled])
def test_outputs_do_not_depend_on_the_name(output):
    screens = [screen("sector", name)[0] for name in ("DOE, Jane 1961", "Roe, Richard 1950")]
    first, second = (np.asarray(output(sst.as_scan(grey, kind="bmode"))) for grey in screens)
    assert np.array_equal(first, second) and first.std() > 20


def test_a_real_screen_keeps_its_echo_and_loses_its_header(data):
    grey = sst.read(data / "dicom/OBXXXX1A.dcm").values
    keep = find_scanned_pixels(grey)
    assert not keep[:50].any() and keep[95:120, 400:520].all()


def test_a_shaded_banner_is_not_taken_for_echo():
    grey, text = screen("linear", size=11)
    grain = np.random.default_rng(0).normal(0, 1.5, ROWS.shape)
    shading = np.where(ROWS < 44, 40 + ROWS + COLUMNS / 16 + grain, 0)
    keep = find_scanned_pixels(np.uint8(np.maximum(grey, shading)))
    assert not keep[:44].any() and not keep[text].any() and keep[FIELDS["linear"]].mean() > 0.995


def test_every_frame_of_a_real_loop_loses_its_buttons_and_labels(data):
    for grey in sst.read(data / "dicom/examples_ybr_color.dcm").values:
        keep = find_scanned_pixels(grey)
        assert not keep[-16:].any() and not keep[:30, :40].any() and keep[60:180, 150:190].all()
