"""Contours of polar and Cartesian pullbacks. The network never saw this simulator."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import specklestat as sst
from specklestat import ivus
from specklestat.ivus import borders
from specklestat.simulate import artery

SCAN, TRUTH = artery(4, rng=0)
SIZE = 320
PIXEL = 2 * 1023.5 * 0.00385 / SIZE
SCALE = {"sample_spacing": PIXEL, "pitch": PIXEL, "frame_spacing": 0.5}
AREAS = {
    name: np.pi * (TRUTH[f"{border}_radius"].values ** 2).mean(axis=1)
    for name, border in (("lumen", "lumen"), ("vessel", "wall"))
}


def cartesian(polar, **options):
    return sst.scan_convert(polar, size=SIZE, **options).fillna(0).values


def true_mask(border):
    inside = np.arange(1024)[:, None] * 0.00385 < TRUTH[f"{border}_radius"].values[:, None]
    return cartesian(TRUTH.labels.copy(data=inside).assign_attrs(SCAN.attrs, kind="bmode")) > 0.5


def jaccard(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def pictures():
    return (255 * cartesian(ivus.log_compress(ivus.polar_envelope(SCAN)))).astype(np.uint8)


@pytest.fixture(scope="module")
def pullback(pictures):
    return sst.as_scan(pictures, kind="bmode", **SCALE)


@pytest.fixture(scope="module")
def found(pullback):
    return ivus.contours(pullback)


class TestPictures:
    def test_masks_lie_on_the_pictures(self, found):
        assert jaccard(found.lumen, true_mask("lumen")) > 0.94
        assert jaccard(found.vessel, true_mask("wall")) > 0.95

    def test_areas_are_in_millimetres(self, pullback, found):
        frames, _ = ivus.measure(pullback, found)
        for name, areas in AREAS.items():
            np.testing.assert_allclose(frames[f"{name}_area"], areas, rtol=0.05)
            pixels = found[name].sum(["depth", "line"]) * PIXEL**2
            np.testing.assert_allclose(frames[f"{name}_area"], pixels, rtol=0.005)

    def test_the_wall_is_inferred_behind_calcium_alone(self, found):
        calcium = (TRUTH.labels == 4).any("depth").values
        assert jaccard(found.wall_inferred, calcium) > 0.75
        assert jaccard(found.calcium > 0, calcium) > 0.75

    def test_a_screen_with_text_and_a_graticule(self, pictures, found):
        screens = np.pad(pictures, ((0, 0), (20, 100), (230, 30)), constant_values=0)
        for screen in screens:
            pen = ImageDraw.Draw(image := Image.fromarray(screen))
            for row in range(5, 430, 15):
                pen.text((5, row), "SURNAME 12:30:11 GAIN 50", 255)
            pen.line((230, 180, 550, 180), 255)
            for row in range(20, 340, 40):
                pen.rectangle((389, row, 391, row + 2), 255)
            screen[:] = image
        there = ivus.contours(sst.as_scan(screens, kind="bmode"))
        assert jaccard(there.lumen[:, 20:340, 230:550], found.lumen) > 0.98
        assert int(there.vessel.sum()) == pytest.approx(int(found.vessel.sum()), rel=0.02)

    @pytest.mark.parametrize("surround", ["screen", "ring", "thin ring"])
    def test_what_surrounds_the_field_is_no_shadow(self, pictures, pullback, found, surround):
        screens = np.pad(30 + 0.85 * pictures[:2], ((0, 0), (70, 70), (70, 70)))
        y, x = np.indices(screens.shape[1:]) - (SIZE + 139) / 2
        width = {"screen": 0, "ring": 18, "thin ring": 5}[surround]
        ring = abs(np.hypot(x, y) - (SIZE + width) / 2) < width / 2
        screens[:, ring] = 150 + 70 * np.sin(3 * np.arctan2(y, x)[ring])
        scan = sst.as_scan(screens.astype(np.uint8), kind="bmode", **SCALE)
        there, plain = ivus.measure(scan, ivus.contours(scan))[0], ivus.measure(pullback, found)[0]
        arcs = ["calcium_total_deg", "hidden_arc_deg"]
        np.testing.assert_allclose(there[arcs], plain[arcs][:2], atol=8)

    def test_a_model_refuses_another_scanner(self, pullback):
        labels = cartesian(TRUTH.labels.assign_attrs(SCAN.attrs, kind="bmode"), nearest=True)
        model = sst.PlaqueClassifier("bayes").fit(pullback[0], labels[0].astype(int))
        blurred = pullback[1].copy(data=ndimage.gaussian_filter(pullback[1].values, 1.5))
        with pytest.raises(sst.InputError, match="speckle size"):
            model.predict(blurred)

    def test_a_round_picture_is_never_taken_for_polar(self, pictures, found):
        told = ivus.contours(sst.as_scan(pictures, kind="bmode", geometry="ivus", **SCALE))
        np.testing.assert_array_equal(told.lumen, found.lumen)

    def test_a_polar_picture_must_say_so(self):
        polar = ivus.log_compress(ivus.polar_envelope(SCAN[0]))
        assert abs(ivus.contours(polar).lumen_radius - TRUTH.lumen_radius[0]).mean() < 0.04
        with pytest.raises(sst.InputError, match="geometry=ivus"):
            ivus.contours(sst.as_scan(polar.values[::4], kind="bmode"))

    def test_a_blank_frame_keeps_its_row(self, pullback):
        spoilt = pullback.copy()
        spoilt[1] = 0
        result = ivus.contours(spoilt)
        frames, _ = ivus.measure(spoilt, result)
        assert not result.vessel[1].any() and "blank" in frames.reason[1]
        assert frames.lumen_area.isna().tolist() == [False, True, False, False]

    def test_plaque_is_classified_on_the_pictures(self, pullback):
        labels = cartesian(TRUTH.labels.assign_attrs(SCAN.attrs, kind="bmode"), nearest=True)
        model = sst.PlaqueClassifier("bayes").fit(pullback[:2], labels[:2].astype(int))
        maps = ivus.probability_maps(pullback, model)
        frames, plaques = ivus.measure(pullback, maps)
        assert np.mean(maps.labels.values[labels == 3] == 3) > 0.9
        parts = frames.filter(regex="(lipidic|fibrotic|calcified|indeterminate)_area").sum(axis=1)
        np.testing.assert_allclose(parts, frames.plaque_area, rtol=0.01)
        assert len(plaques) and plaques.shape_1.isna().all()

    def test_a_real_frame_has_much_the_same_lumen_as_an_image(self, data):
        scan = sst.read(data / "ivus/rfEnv.mat")
        image = (255 * cartesian(ivus.log_compress(scan))).astype(np.uint8)
        expected = cartesian(ivus.contours(scan).lumen.astype(float)) > 0.5
        assert jaccard(ivus.contours(sst.as_scan(image, kind="bmode")).lumen, expected) > 0.7


def test_what_shows_in_front_of_a_hidden_wall_is_still_measured():
    scan, truth = artery(4, rng=3)
    scan, labels = scan[3], truth.labels[3]
    model = sst.PlaqueClassifier("bayes").fit(scan, labels)
    frames, plaques = ivus.measure(scan, ivus.probability_maps(scan, model))
    [row] = frames.itertuples()
    assert row.wall == "hidden" and row.calcium_arc_deg > 90
    assert np.isnan([row.plaque_burden, row.indeterminate_area]).all()
    assert row.lipidic_area > 0 and "lipidic" in set(plaques.tissue)


def test_the_real_calcified_frame_has_a_burden_only_with_your_own_wall(data):
    scan = sst.read(data / "ivus/rfEnv.mat", geometry="ivus")
    frames, _ = ivus.measure(scan, result := ivus.contours(scan))
    assert frames.wall.item() == "hidden" and "wall=" in frames.reason.item()
    assert frames.lumen_area.item() > 0 and np.isnan(ivus.summarise(frames).max_plaque_burden)
    own, _ = ivus.measure(scan, ivus.contours(scan, wall=result.vessel))
    assert own.plaque_burden.item() > 0 and not own.reason.item()


@pytest.mark.parametrize("options", [{"blood": -10}, {"wire": True, "blood": -15}])
def test_the_lumen_holds_and_the_guide_catheter_is_left_out(options):
    scan, truth = sst.simulate.pullback(
        9, frame_spacing=2, guide_frames=2, size=240, rng=11, **options
    )
    frames, _ = ivus.measure(scan, ivus.contours(scan))
    assert frames.excluded.tolist() == 7 * [""] + 2 * ["guide catheter"]
    assert abs(frames.lumen_area / truth.lumen_area.values - 1)[:7].mean() < 0.05


def test_a_pulsating_pullback_is_gated_and_traced_in_every_frame():
    options = {"frame_spacing": 1 / 30, "heart_rate": 80, "frame_rate": 15, "size": 160}
    scan, truth = sst.simulate.pullback(50, rng=5, **options)
    scan[21] = 0
    frames, _ = ivus.measure(scan, ivus.contours(scan))
    errors = abs(frames.lumen_area / truth.lumen_area.values - 1)
    assert np.flatnonzero(errors.isna()).tolist() == [21] and errors.max() < 0.06
    assert abs(truth.phase.values[frames.end_diastole] - 0.5).min() > 0.33
    assert ivus.summarise(frames).heart_rate_bpm == pytest.approx(80, rel=0.15)


def test_a_hidden_border_follows_the_frames_in_which_it_shows():
    radii, spread = np.repeat([[0.4], [0.3], [0.4]], 8, axis=1), np.full((3, 8), 0.003)
    radii[1, :2], spread[1, :2] = 0.9, 0.5
    steady = borders.kalman_smooth(radii, spread)
    assert steady[1, 2:] == pytest.approx(0.3, abs=0.001)  # a sudden stenosis stays
    assert steady[1, :2] == pytest.approx(0.4, abs=0.02)


class TestYourContours:
    def test_masks_replace_only_the_frames_that_they_fill(self, pullback, found):
        lumen = true_mask("lumen")
        lumen[2:] = False
        result = ivus.contours(pullback, lumen=lumen)
        assert jaccard(result.lumen[:2], lumen[:2]) > 0.99
        np.testing.assert_array_equal(result.lumen[2:], found.lumen[2:])
        assert ivus.measure(pullback, result)[0].lumen.tolist() == 2 * ["given"] + 2 * ["estimated"]

    @pytest.mark.parametrize("inner", [1, 2])
    def test_one_label_map_for_both_borders(self, pullback, inner):
        lumen, vessel = true_mask("lumen")[0], true_mask("wall")[0]
        labels = np.select([lumen, vessel], [inner, 3 - inner])
        result = ivus.contours(pullback[0], lumen=labels, wall=labels)
        assert jaccard(result.lumen, lumen) > 0.98 and jaccard(result.vessel, vessel) > 0.98
        with pytest.raises(sst.InputError, match="same mask"):
            ivus.contours(pullback[0], lumen=vessel, wall=vessel)

    @pytest.mark.parametrize("polar", [False, True])
    def test_xml_comes_back_as_it_went(self, polar, pullback, tmp_path):
        scan = (SCAN if polar else pullback)[1:]
        result = ivus.contours(scan)
        ivus.write_contours(result, path := tmp_path / "contours.xml")
        scores = ivus.score_contours(result, path)
        assert scores.frame.tolist() == [1, 1, 2, 2, 3, 3] and scores.jaccard.min() > 0.985
        again = ivus.contours(scan[1:], lumen=path, wall=path)
        assert not again.wall_given.any() and jaccard(again.vessel, result.vessel[1:]) > 0.99

    def test_xml_of_another_program(self, pullback, tmp_path):
        corners = "".join(
            f"<p>{x},{y}</p>" for x, y in ((130, 140), (210, 140), (210, 180), (130, 180))
        )
        text = (
            "<AnalysisState><Demographics><PatientName>Surname</PatientName></Demographics>"
            "<ImageState><Xdim>320</Xdim><Ydim>320</Ydim></ImageState><FrameState>"
            "<ImageRelativePoints>TRUE</ImageRelativePoints><Xoffset>36</Xoffset>"
            f"<Fm><Num>2</Num><Ctr><Type>L</Type>{corners}</Ctr></Fm></FrameState></AnalysisState>"
        )
        (path := tmp_path / "theirs.xml").write_text(text)
        result = ivus.contours(pullback, lumen=path)
        rows, columns = np.nonzero(result.lumen.values[2])
        assert (columns.mean(), rows.mean()) == pytest.approx((170, 160), abs=0.6)
        assert len(rows) == pytest.approx(80 * 40, rel=0.03)
        ivus.write_contours(result, tmp_path / "ours.xml")
        assert "Surname" not in (tmp_path / "ours.xml").read_text()
        path.write_text(text.replace("320", "500"))
        with pytest.raises(sst.InputError, match="500 x 500"):
            ivus.contours(pullback, lumen=path)


@pytest.mark.slow
def test_the_commands_take_a_folder_of_pictures(run, pictures, found, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number, picture in enumerate(pictures, 8):
        Image.fromarray(picture).save(folder / f"{number}.png")
    ivus.write_contours(found, mine := tmp_path / "mine.xml")
    scale = "--pitch", PIXEL, "--frame-spacing", 0.5
    run("ivus", "contours", folder, *scale, "--truth", mine, "-o", tmp_path / "out")
    np.testing.assert_array_equal(sst.load(tmp_path / "out/contours.nc").lumen, found.lumen)
    results = pd.read_csv(tmp_path / "out/pullback.csv").iloc[0]
    assert results.minimal_lumen_area == pytest.approx(AREAS["lumen"].min(), rel=0.05)
    plaque = 0.5 * (AREAS["vessel"] - AREAS["lumen"]).sum()
    assert results.plaque_volume_mm3 == pytest.approx(plaque, rel=0.05)
    assert pd.read_csv(tmp_path / "out/agreement.csv").jaccard.min() > 0.985
    assert (tmp_path / "out/report.html").read_text().count('"image": "') == 4
    run("ivus", "map", folder, "--wall", mine, "--segment", "1,2", "-o", tmp_path / "maps")
    assert sst.load(tmp_path / "maps/maps.nc").component_1.shape == pictures.shape
    assert pd.read_csv(tmp_path / "maps/frames.csv").used.tolist() == [False, True, True, False]
    run("ivus", "reconstruct", folder, "-o", tmp_path / "polar")
    assert sst.load(tmp_path / "polar/polar.nc").bmode.shape == (4, 256, 256)
