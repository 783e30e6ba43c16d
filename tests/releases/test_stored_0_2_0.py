"""Every file that release 0.2.0 stored opens whole. The files are from simulated scans."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

import specklestat as sst
from specklestat.io.contour_xml import read_contour_xml
from specklestat.scan.acquisition import Acquisition

STORED = Path(__file__).parent / "0.2.0"
RESULTS = ["change.nc", "contours.nc", "located.nc", "maps.nc", "spectral.nc"]


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole_and_can_be_saved_again(name, tmp_path):
    result = sst.load(STORED / name)
    xr.testing.assert_identical(result, xr.load_dataset(STORED / name))
    assert Acquisition.of(result).pitch == result.attrs["pitch"] > 0
    sst.save(result, tmp_path / name)
    xr.testing.assert_equal(sst.load(tmp_path / name), result)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_drawn_in_millimetres(name):
    axes = sst.plot(sst.load(STORED / name), ax=Figure().subplots())
    assert axes.images and "(mm)" in axes.get_xlabel()


def test_stored_regions_serve_as_a_mask():
    labels = xr.load_dataset(STORED / "located.nc")["labels"].values
    assert labels.any()
    np.testing.assert_array_equal(sst.read_mask(STORED / "located.nc", labels), labels)


def test_every_point_of_the_contour_xml_is_read():
    path, masks = STORED / "contours.xml", sst.load(STORED / "contours.nc")
    polygons = {key: each.points for key, each in read_contour_xml(path).contours.items()}
    assert set(polygons) == {(frame, border) for frame in range(3) for border in ("lumen", "wall")}
    assert sum(map(len, polygons.values())) == len(list(ElementTree.parse(path).iter("p")))
    for (frame, border), points in polygons.items():
        stored = masks["lumen" if border == "lumen" else "vessel"].values[frame] > 0
        drawn = sst.polygon_mask(stored, points[:, ::-1])
        assert (drawn ^ stored).sum() < 0.05 * stored.sum()


def test_the_plaque_model_gives_the_same_answers():
    rf = np.load(STORED.with_name("0.1.0") / "artery.npz")["rf"]
    scan = sst.as_scan(rf, kind="rf", fs=200e6, geometry="ivus")
    found = sst.PlaqueClassifier.load(STORED / "model-context.json").predict(scan)
    assert np.mean(found.values == np.load(STORED / "predictions.npz")["context"]) >= 0.99


def test_both_files_of_an_export_open():
    image, volume = (sst.read(STORED / "export" / name) for name in ("bmode.png", "bmode.nrrd"))
    np.testing.assert_array_equal(image, Image.open(STORED / "export" / "bmode.png"))
    assert volume.kind == "bmode" and volume.values.any()
