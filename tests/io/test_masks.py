import numpy as np
import pytest
import scenes
import SimpleITK as sitk
from PIL import Image
from scipy import io

import specklestat as sst

SHAPE = (200, 80)
INSIDE = scenes.rounded_square(SHAPE)
SCAN = sst.as_scan(np.ones(SHAPE), kind="envelope", sample_spacing=0.1, pitch=0.25)


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "P"])
def test_a_black_and_white_image_is_one_region(tmp_path, mode):
    Image.fromarray(INSIDE).convert(mode).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "mask.png", SCAN), INSIDE)


def test_labels_keep_their_numbers(tmp_path):
    labels = np.where(INSIDE, 3, 0) + 9 * scenes.rounded_square(SHAPE, (0.1, 0.1), 0.08)
    io.savemat(tmp_path / "masks.mat", {"liver": labels, "other": INSIDE})
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "masks.mat:liver", SCAN), labels)


@pytest.mark.parametrize(
    "text",
    [
        "sample,line\n49.5,19.5\n49.5,39.5\n99.5,39.5\n99.5,19.5\n",
        "\ufeffMy outline\r\nX_mm;Z_mm\r\n-5;4,95\r\n0;4,95\r\n\r\n0;9,95\r\n-5;9,95\r\n",
    ],
)
def test_polygons(tmp_path, text):
    (tmp_path / "roi.csv").write_text(text, encoding="utf-8")
    expected = np.zeros(SHAPE)
    expected[50:100, 20:40] = 1
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "roi.csv", SCAN), expected)


@pytest.mark.parametrize("name", ["labels.nrrd", "labels.nii.gz"])
class TestVolumes:
    def test_labels_lie_on_their_scan_in_itk(self, tmp_path, name):
        image = sitk.GetImageFromArray(np.array([scenes.counts(SHAPE).T] * 2))
        image.SetSpacing((0.02, 0.1, 0.5))
        sitk.WriteImage(image, tmp_path / "rf.mha")
        scan = sst.read(tmp_path / "rf.mha")
        labels = scan.copy(data=np.array([INSIDE, ~INSIDE], np.uint8))
        sst.write_volume(labels, tmp_path / name)
        written = sitk.ReadImage(tmp_path / name)
        for fact in ("GetSize", "GetSpacing", "GetDirection", "GetOrigin"):
            assert getattr(written, fact)() == pytest.approx(getattr(image, fact)())
        np.testing.assert_array_equal(sst.read_mask(tmp_path / name, scan), labels)

    def test_a_mask_on_the_converted_image_maps_back(self, tmp_path, name):
        convex = sst.as_scan(SCAN, probe_radius=20, sector_angle=70)
        sst.write_volume(convex.copy(data=INSIDE), tmp_path / name)
        assert scenes.dice(sst.read_mask(tmp_path / name, convex), INSIDE) > 0.99


def test_another_shape_is_refused(tmp_path):
    np.save(tmp_path / "mask.npy", INSIDE[:150])
    with pytest.raises(sst.InputError, match="150 x 80 but the scan is 200 x 80"):
        sst.read_mask(tmp_path / "mask.npy", SCAN)


@pytest.mark.parametrize("name", ["labels.nrrd", "labels.nii.gz", "labels.mha"])
@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RPI", "SLA", "AIR"])
@pytest.mark.parametrize("placed", [False, True])
def test_a_reoriented_volume_lands_where_it_was_drawn(tmp_path, name, orientation, placed):
    labels = np.array([scenes.rounded_square(SHAPE, (0.3, 0.3 + n / 9)) for n in range(3)], "u1")
    drawn = sitk.GetImageFromArray(labels)
    drawn.SetSpacing((0.25, 0.1, 2))
    if placed:
        drawn.SetOrigin((5, -7, 30))
        drawn.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
    image = sitk.GetImageFromArray(np.array([scenes.counts(SHAPE)] * 3))
    image.CopyInformation(drawn)
    sitk.WriteImage(image, tmp_path / "rf.nrrd")
    sitk.WriteImage(sitk.DICOMOrient(drawn, orientation), tmp_path / name)
    found = sst.read_mask(tmp_path / name, sst.read(tmp_path / "rf.nrrd"))
    np.testing.assert_array_equal(found, labels)


def test_an_array_saved_as_nifti_with_a_unit_matrix_is_taken_as_it_is(tmp_path):
    import nibabel

    corner = scenes.rounded_square(SHAPE, (0.3, 0.3)).astype("u1")
    nibabel.save(nibabel.Nifti1Image(corner.T[..., None], np.eye(4)), tmp_path / "mask.nii")
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "mask.nii", SCAN), corner)


@pytest.mark.parametrize(("frames", "marked"), [("1:4", [0, 1, 0]), ("2", 1), ("2:4", [1, 0])])
@pytest.mark.parametrize("name", ["mask.npy", "mask.csv", "mask.nc"])
def test_masks_count_frames_as_the_file_does(tmp_path, name, frames, marked):
    np.save(tmp_path / "rf.npy", [scenes.counts(SHAPE)] * 4)
    labels = INSIDE * (np.arange(4) == 2)[:, None, None]
    np.save(tmp_path / "mask.npy", labels)
    sst.write_mask(labels, sst.read(tmp_path / "rf.npy"), tmp_path / "mask.nc")
    (tmp_path / "mask.csv").write_text("frame,sample,line\n2,9,9\n2,9,50\n2,90,50")
    found = sst.read_mask(tmp_path / name, sst.read(tmp_path / "rf.npy", frames=frames))
    assert found.any(axis=(-2, -1)).tolist() == marked


def test_a_square_array_that_could_be_either_way_round_is_refused(tmp_path):
    np.save(tmp_path / "rf.npy", scenes.counts((200, 200)).T)
    np.save(tmp_path / "mask.npy", np.tri(200))
    with pytest.raises(sst.InputError, match="orientation is ambiguous"):
        sst.read_mask(tmp_path / "mask.npy", sst.read(tmp_path / "rf.npy"))


def test_an_antialiased_mask_is_refused(tmp_path):
    large = Image.fromarray(scenes.rounded_square((800, 320))).convert("L")
    large.reduce(4).save(tmp_path / "mask.png")
    with pytest.raises(sst.InputError, match="antialiasing"):
        sst.read_mask(tmp_path / "mask.png", SCAN)


def test_a_colour_has_one_number_but_names_no_tissue(tmp_path):
    picture = np.zeros((*SHAPE, 3), "u1")
    picture[:50], picture[100:] = (250, 240, 10), (20, 160, 40)
    Image.fromarray(picture).save(tmp_path / "mask.png")
    assert sst.read_mask(tmp_path / "mask.png", SCAN)[[0, 70, 150], 0].tolist() == [4, 0, 2]
    with pytest.raises(sst.InputError, match="which tissue"):
        sst.read_mask(tmp_path / "mask.png", sst.as_scan(SCAN, geometry="ivus"))


def test_a_crop_keeps_its_place_under_a_mask(tmp_path):
    corners = [(60, 10), (60, 50), (120, 30)]
    whole = sst.polygon_mask(SCAN, corners)
    np.testing.assert_array_equal(sst.polygon_mask(SCAN[50:, 5:], corners), whole[50:, 5:])
    sst.write_mask(whole[:100], SCAN[:100], tmp_path / "mask.nc")
    with pytest.raises(sst.InputError, match="another crop"):
        sst.read_mask(tmp_path / "mask.nc", SCAN[100:])


@pytest.mark.parametrize("name", ["mask.png", "mask.nc", "mask.txt"])
def test_any_mask_gives_one_label_on_request(tmp_path, name):
    labels = np.repeat([[0, 1, 2, 0]] * 32, 8, axis=1).astype(np.uint8)
    Image.fromarray(labels).save(tmp_path / "mask.png")
    sst.write_mask(labels, labels, tmp_path / "mask.nc")
    np.savetxt(tmp_path / "mask.txt", labels, "%d")
    np.testing.assert_array_equal(sst.read_mask(tmp_path / name, labels), labels)
    second = np.where(labels == 2, 2, 0)
    np.testing.assert_array_equal(sst.read_mask(tmp_path / f"{name}:2", labels), second)
    np.testing.assert_array_equal(sst.read_mask(tmp_path / name, labels, label=2), second)
    for missing in (3, "tumour"):
        with pytest.raises(sst.InputError, match="Its regions are: 1, 2"):
            sst.read_mask(tmp_path / f"{name}:{missing}", labels)
