"""Masks as other programs save them."""

import json

import nrrd
import numpy as np
import pandas as pd
import pytest
import scenes
import SimpleITK as sitk
import tifffile
import writers
from matplotlib.image import imsave
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import specklestat as sst
from specklestat.io.masks import read_regions

SHAPE = (1400, 80)
SCAN = sst.as_scan(np.ones(SHAPE), kind="envelope", sample_spacing=0.02, pitch=0.25)
BOX = np.zeros(SHAPE, "u1")
BOX[1100:1300, 20:50] = 1
TWO = BOX.copy()
TWO[100:300, 10:30] = 2
CORNERS = np.array([(1099.5, 19.5), (1099.5, 49.5), (1299.5, 49.5), (1299.5, 19.5)])
AROUND = [(1000, 5), (1000, 70), (1390, 70), (1390, 5)]


def check(path, expected, scan=SCAN):
    np.testing.assert_array_equal(sst.read_mask(path, scan), expected)


def refused(path, cause, scan=SCAN):
    with pytest.raises(sst.InputError, match=cause):
        sst.read_mask(path, scan)


@pytest.mark.parametrize("name", ["mask.nrrd", "mask.nii.gz", "mask.mha"])
class TestHeaders:
    @pytest.fixture
    def drawn(self, tmp_path):
        labels = np.zeros((4, 256, 40), "u1")
        labels[1:3, 100:160, 12:30] = 1
        image = sitk.GetImageFromArray(np.array([*writers.RF] * 2).swapaxes(1, 2))
        image.SetSpacing((0.04, 0.3, 1.5))
        image.SetOrigin((5, -7, 30))
        image.SetDirection(sitk.VersorTransform((1, 2, 3), 0.4).GetMatrix())
        sitk.WriteImage(image, tmp_path / "rf.mha")
        mask = sitk.GetImageFromArray(labels.swapaxes(1, 2))
        mask.CopyInformation(image)
        return sst.read(tmp_path / "rf.mha"), labels, mask

    def test_cropped_and_flipped(self, tmp_path, name, drawn):
        scan, labels, mask = drawn
        sitk.WriteImage(sitk.Flip(mask[90:170, 12:30, 1:3], (True, False, True)), tmp_path / name)
        check(tmp_path / name, labels, scan)
        check(tmp_path / name, labels[2:, 120:, ::2], scan[2:, 120:, ::2])

    def test_cropped_to_one_slice(self, tmp_path, name, drawn):
        scan, labels, mask = drawn
        sitk.WriteImage(mask[90:170, 12:30, 1:2], tmp_path / name)
        check(tmp_path / name, labels * np.array([0, 1, 0, 0])[:, None, None], scan)

    def test_resampled(self, tmp_path, name, drawn):
        scan, labels, mask = drawn
        sitk.WriteImage(sitk.Expand(sitk.BinShrink(mask, (4, 1, 1)), (1, 3, 2), 1), tmp_path / name)
        check(tmp_path / name, labels, scan)

    def test_drawn_on_another_scan(self, tmp_path, name, drawn):
        scan, _, mask = drawn
        mask.SetOrigin((100, 100, 100))
        sitk.WriteImage(mask, tmp_path / name)
        refused(tmp_path / name, "outside the scan", scan)

    def test_exports_lie_on_the_source(self, tmp_path, name, drawn):
        scan, _, mask = drawn
        path, part = tmp_path / name.replace("mha", "nii"), mask[40:, :, 1::2]
        result = sst.nakagami(scan[1::2, 40:], exclude=False)["m"]
        sst.write_volume(result, path)
        for fact in ("GetSize", "GetSpacing", "GetDirection", "GetOrigin"):
            found, expected = (getattr(each, fact)() for each in (sitk.ReadImage(path), part))
            assert found == pytest.approx(expected, abs=1e-4)

    def test_a_crop_is_never_stretched(self, tmp_path, name):
        scan = sst.as_scan(np.ones((90, 90)), kind="envelope", sample_spacing=0.2, pitch=0.2)
        crop = sitk.GetImageFromArray(np.ones((30, 30), "u1"))
        crop.SetSpacing((0.2, 0.2))
        crop.SetOrigin((2, 8))
        sitk.WriteImage(crop, tmp_path / name)
        check(tmp_path / name, np.pad(np.ones((30, 30)), [(40, 20), (10, 50)]), scan)


@pytest.mark.parametrize("orientation", ["FM", "NM", "NU"])
@pytest.mark.parametrize("layout", ["RF_REAL", "RF_IQ_LINE"])
def test_masks_of_a_plus_file_are_turned_as_it_is(tmp_path, orientation, layout):
    values = writers.BY_LINE if layout == "RF_REAL" else writers.INTERLEAVED
    drawn = np.zeros(values.shape, "u1")
    drawn[:, 4:14, 20:80] = 1
    writers.plus(np.where(drawn, 9999, values), layout, orientation)(tmp_path / "scan.mha")
    scan = sst.read(tmp_path / "scan.mha")
    marked = scan.values.real == 9999
    sitk.WriteImage(sitk.GetImageFromArray(drawn), tmp_path / "mask.mha")
    check(tmp_path / "mask.mha", marked, scan)
    sst.write_volume(scan.copy(data=marked), tmp_path / "export.nrrd")
    check(tmp_path / "export.nrrd", marked, scan)
    if layout == "RF_REAL":
        np.save(tmp_path / "mask.npy", drawn)
        check(tmp_path / "mask.npy", marked, scan)
        exported = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "export.nrrd"))
        np.testing.assert_array_equal(exported, drawn)


def test_overlapping_segments_of_3d_slicer(tmp_path):
    liver = np.zeros(SHAPE, "u1")
    liver[1000:] = 1
    header = {"space": "left-posterior-superior", "kinds": ["list", *["domain"] * 3]}
    header["space directions"] = np.vstack([np.full(3, np.nan), np.diag([0.25, 0.02, 1])])
    for segment in (0, 1):
        header |= {f"Segment{segment}_Layer": segment, f"Segment{segment}_LabelValue": 1}
    layers = np.stack([BOX, liver], axis=-1)[None]
    nrrd.write(str(tmp_path / "two.seg.nrrd"), layers, header, index_order="C")
    check(tmp_path / "two.seg.nrrd", 2 * liver - BOX)


class TestPictures:
    @pytest.mark.parametrize("values", [255 * BOX, BOX > 0, TWO, TWO.astype("u2")])
    def test_an_inverting_table(self, tmp_path, values):
        tifffile.imwrite(tmp_path / "mask.tif", values, photometric="miniswhite")
        check(tmp_path / "mask.tif", BOX if values.max() in (1, 255) else TWO)

    @pytest.mark.parametrize("colours", ["viridis", "jet", "Reds", "tab10"])
    @pytest.mark.parametrize("mode", ["RGBA", "P"])
    def test_a_coloured_background(self, tmp_path, colours, mode):
        imsave(tmp_path / "mask.png", TWO, cmap=colours)
        with Image.open(tmp_path / "mask.png") as picture:
            saved = picture.convert("RGB").quantize(3) if mode == "P" else picture.copy()
        saved.save(tmp_path / "mask.png")
        found = sst.read_mask(tmp_path / "mask.png", SCAN)
        np.testing.assert_array_equal(found > 0, TWO > 0)
        assert len(np.unique(found)) == 3

    @pytest.mark.parametrize("mode", ["L", "RGB"])
    def test_a_grey_background_is_none_but_a_label_stays(self, tmp_path, mode):
        Image.fromarray(64 + 191 * BOX).convert(mode).save(tmp_path / "mask.png")
        check(tmp_path / "mask.png", BOX)
        Image.fromarray(1 + BOX).convert(mode).save(tmp_path / "mask.png")
        check(tmp_path / "mask.png", 1 + BOX)

    def test_dark_on_white_is_asked_about(self, tmp_path):
        Image.fromarray(255 - 255 * BOX).save(tmp_path / "mask.png")
        refused(tmp_path / "mask.png", "whole border is white")

    def test_any_flat_colours(self, tmp_path):
        colours = np.array([(0, 0, 0), (200, 30, 30), (255, 0, 0)], "u1")
        Image.fromarray(colours[TWO]).save(tmp_path / "mask.png")
        check(tmp_path / "mask.png", np.array([0, 8, 1])[TWO])

    def test_many_labels_but_no_image(self, tmp_path):
        tiles = 1 + np.arange(1400)[:, None] // 20 * 10 + np.arange(80) // 8
        Image.fromarray(tiles.astype("u2")).save(tmp_path / "mask.png")
        check(tmp_path / "mask.png", tiles)
        Image.fromarray(writers.GREY[0]).resize(SHAPE[::-1]).save(tmp_path / "mask.png")
        refused(tmp_path / "mask.png", "image or a smoothed mask")


def test_text_matrices(tmp_path):
    np.savetxt(tmp_path / "mask.txt", TWO)
    check(tmp_path / "mask.txt", TWO)
    pd.DataFrame(BOX > 0).to_csv(tmp_path / "mask.csv")
    check(tmp_path / "mask.csv", BOX)


def table(path, heading, *polygons, written=str):
    rows = [f"{name};{written(a)};{b}" for name, corners in polygons for a, b in corners]
    path.write_text("\n".join([f"{heading};sample;line", *rows]), encoding="utf-8")
    return path


class TestPolygons:
    @pytest.mark.parametrize("heading", ["label", "Region", "ROI id", "name"])
    @pytest.mark.parametrize("order", [1, -1])
    def test_the_smaller_lies_over_the_larger(self, tmp_path, heading, order):
        path = table(tmp_path / "roi.csv", heading, *[(1, CORNERS), (2, AROUND)][::order])
        check(path, 2 * sst.polygon_mask(SCAN, AROUND) - BOX)

    def test_names(self, tmp_path):
        path = table(tmp_path / "roi.csv", "label", ("tumour", CORNERS), ("Liver", AROUND))
        assert read_regions(path, SCAN).names == {1: "liver", 2: "tumour"}
        check(path, sst.polygon_mask(SCAN, AROUND) + BOX)
        check(f"{path}:tumour", 2 * BOX)

    def test_tissues_keep_their_numbers(self, tmp_path):
        check(table(tmp_path / "roi.csv", "label", ("Calcified", CORNERS)), 4 * BOX)

    def test_what_cannot_be_told_apart_is_refused(self, tmp_path):
        refused(table(tmp_path / "a.csv", "slice", (1, CORNERS), (2, AROUND)), "column slice")
        refused(table(tmp_path / "b.csv", "label", (1, CORNERS), (2, CORNERS)), "cover all of")

    @pytest.mark.parametrize("corners", [CORNERS[:, ::-1], CORNERS + np.array([0, 55])])
    def test_off_the_frame(self, tmp_path, corners):
        refused(table(tmp_path / "roi.csv", "label", (1, AROUND), (2, corners)), "off the frame")

    def test_over_the_edge(self, tmp_path):
        path = table(tmp_path / "roi.csv", "label", (1, CORNERS - np.array([0, 25])))
        assert sst.read_mask(path, SCAN).sum() == 200 * 25

    def test_thousands_separators(self, tmp_path):
        path = tmp_path / "roi.csv"
        check(table(path, "label", (1, CORNERS), written="{:,}".format), BOX)
        refused(table(path, "label", (1, AROUND), written="{:,}".format), "thousands separator")


class TestDrawings:
    def test_imagej(self, tmp_path):
        rectangle = ImagejRoi(roitype=ROI_TYPE.RECT, left=20, right=50, top=1100, bottom=1300)
        polygon = ImagejRoi.frompoints([(10, 100), (30, 100), (30, 300), (10, 300)])
        rectangle.tofile(tmp_path / "one.roi")
        check(tmp_path / "one.roi", BOX)
        roiwrite(tmp_path / "RoiSet.zip", [rectangle, polygon])
        check(tmp_path / "RoiSet.zip", TWO)

    def test_an_imagej_oval_on_one_slice(self, tmp_path):
        oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=20, right=60, top=0, bottom=200, position=2)
        oval.tofile(tmp_path / "oval.roi")
        found = sst.read_mask(tmp_path / "oval.roi", np.ones((3, *SHAPE)))
        assert found.sum(axis=(1, 2)) == pytest.approx([0, np.pi * 2000, 0], rel=0.01)

    def test_a_fan_needs_its_view(self, tmp_path):
        convex = sst.as_scan(SCAN, probe_radius=20, sector_angle=70)
        ImagejRoi(roitype=ROI_TYPE.RECT, right=400, bottom=800).tofile(tmp_path / "left.roi")
        refused(tmp_path / "left.roi", ":cartesian", convex)
        left = np.broadcast_to(np.arange(80) < 40, SHAPE)
        check(tmp_path / "left.roi:cartesian", left, convex)

    def test_labelme(self, tmp_path):
        shapes = [
            {"label": "mass", "shape_type": "rectangle", "points": [[30, 300], [10, 100]]},
            {"label": "cyst", "points": (CORNERS[:, ::-1] + 0.5).tolist()},
            {"label": "caliper", "shape_type": "line", "points": [[0, 0], [9, 9]]},
        ]
        path = tmp_path / "frame.json"
        path.write_text(json.dumps({"shapes": shapes, "imageHeight": 1400, "imageWidth": 80}))
        check(path, TWO)
        path.write_text(json.dumps({"shapes": shapes, "imageHeight": 1400, "imageWidth": 90}))
        refused(path, "1400 x 90")

    def test_napari(self, tmp_path):
        rows = [f"0,rectangle,{at},{a},{b}" for at, (a, b) in enumerate(CORNERS)]
        rows += [f"1,ellipse,{at},{a - 1000},{b}" for at, (a, b) in enumerate(CORNERS)]
        path = tmp_path / "Shapes.csv"
        path.write_text("\n".join(["index,shape-type,vertex-index,axis-0,axis-1", *rows]))
        found = sst.read_mask(path, SCAN)
        assert scenes.dice(found == 1, BOX > 0) == 1
        assert np.sum(found == 2) == pytest.approx(np.pi * 1500, rel=0.01)


@pytest.mark.slow
def test_tables_call_regions_by_their_names(run, tmp_path):
    np.save(tmp_path / "rf.npy", scenes.counts(SHAPE))
    table(tmp_path / "both.csv", "label", ("Tumour", CORNERS), ("liver", AROUND))
    table(tmp_path / "one.csv", "label", ("tumour", CORNERS))
    run("map", tmp_path / "rf.npy", "--roi", tmp_path / "both.csv", "-o", tmp_path / "map")
    assert pd.read_csv(tmp_path / "map/regions.csv").region.tolist() == ["liver", "tumour"]
    (tmp_path / "study.csv").write_text("file,roi\nrf.npy,both.csv\nrf.npy,one.csv")
    run("batch", tmp_path / "study.csv", "-o", tmp_path / "study", "--workers", "1")
    found = pd.read_csv(tmp_path / "study/results.csv")
    assert found.region.tolist() == ["liver", "tumour", "tumour"]
