import json

import numpy as np
import oracles
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage, signal

import specklestat as sst
from specklestat import ivus
from specklestat.simulate import artery

ARTERIES = [artery(rng=seed) for seed in range(8)]
SCANS, LABELS = [scan for scan, _ in ARTERIES], [truth.labels for _, truth in ARTERIES]
SCAN, TRUTH = ARTERIES[-1]


@pytest.fixture(scope="module")
def model():
    return sst.PlaqueClassifier().fit(SCANS[:6], LABELS[:6])


def recalls(guess, truth):
    return [
        np.mean(np.asarray(guess)[np.asarray(truth) == label] == label) for label in ivus.TISSUES
    ]


class TestChain:
    def test_time_gain(self):
        flat = sst.as_scan(np.ones((1024, 8)), kind="envelope", fs=200e6, geometry="ivus")
        assert ivus.time_gain(flat)[[0, -1], 0].values == pytest.approx([0, 0.766], abs=2e-3)
        assert 20 * np.log10(ivus.time_gain(flat, mode="attenuation")[-1, 0]) == pytest.approx(
            25.2, abs=0.05
        )

    def test_the_band_pass_is_scipys(self):
        sections = signal.butter(4, (20e6, 60e6), "bandpass", fs=200e6, output="sos")
        expected = signal.sosfiltfilt(sections, SCAN.values, axis=0)
        np.testing.assert_allclose(ivus.band_pass(SCAN)[100:-100], expected[100:-100], atol=0.05)

    def test_a_slower_catheter_keeps_its_echo(self):
        assert ivus.polar_envelope(sst.as_scan(SCAN, fs=100e6)).band == pytest.approx(
            [10e6, 30e6], rel=0.1
        )

    def test_the_polar_grid(self):
        polar = ivus.reconstruct(SCAN)
        assert polar.shape == (256, 256) and polar.sample_spacing == pytest.approx(0.0154)
        assert polar[:26].isnull().all() and polar[30:].notnull().all()
        picture = sst.scan_convert(ivus.develop(ivus.log_compress(polar)), size=256)
        assert picture.shape == (256, 256) and 0 <= picture.min() < picture.max() <= 1

    def test_downsampling_raises_m_so_maps_refuse_it(self):
        fine = sst.simulate.nakagami_speckle(np.ones((1024, 256)), 1, (4.7, 1), rng=0)
        coarse = ivus.downsample(fine)
        assert oracles.ml_m(coarse.values) > 1.25
        with pytest.raises(sst.InputError, match="downsampled"):
            sst.nakagami(coarse)


class TestMaps:
    def test_unsupervised_maps_and_contours(self):
        maps = ivus.probability_maps(SCAN)
        np.testing.assert_allclose(
            sum(maps[f"component_{k}"] for k in range(1, 5))[120:], 1, atol=1e-4
        )
        assert not set(ivus.TISSUES.values()) & set(maps)
        assert abs(maps.lumen_radius - TRUTH.lumen_radius).mean() < 0.04
        assert abs(maps.wall_radius - TRUTH.wall_radius).mean() < 0.08

    def test_areas(self, model):
        wall = np.arange(1024)[:, None] * 0.00385 < TRUTH.wall_radius.values
        frames, plaques = ivus.measure(SCAN, ivus.probability_maps(SCAN, model, wall=wall))
        row, radius = frames.iloc[0], np.arange(1024)[:, None] * 0.00385
        assert row.wall == "given"
        assert row.lumen_area == pytest.approx(
            np.pi * float((TRUTH.lumen_radius**2).mean()), rel=0.04
        )
        assert row.vessel_area == pytest.approx(
            np.pi * float((TRUTH.wall_radius**2).mean()), rel=0.01
        )
        for label in (2, 4):
            area = ((TRUTH.labels.values == label) * radius).sum() * 0.00385 * 2 * np.pi / 256
            assert row[f"{ivus.TISSUES[label]}_area"] == pytest.approx(area, rel=0.25)
        arc = (TRUTH.labels.values == 4).any(axis=0).mean() * 360
        assert plaques[plaques.tissue == "calcified"].arc_deg.max() == pytest.approx(arc, abs=8)
        assert row.indeterminate_area > 0.2

    def test_a_tissue_that_was_never_labelled_has_no_area(self):
        labels = LABELS[0].where(LABELS[0] != 2, 0)
        model = sst.PlaqueClassifier("bayes").fit(SCANS[0], labels)
        row = ivus.measure(SCAN, ivus.probability_maps(SCAN, model))[0].iloc[0]
        assert np.isnan(row.lipidic_area) and row.fibrotic_area > 1

    def test_no_model_can_move_the_contours(self):
        swapped = np.array([0, 3, 2, 1, 4])[LABELS[0].values]
        maps = ivus.probability_maps(SCAN, sst.PlaqueClassifier("bayes").fit(SCANS[0], swapped))
        found = ivus.contours(SCAN)
        np.testing.assert_array_equal(maps.labels == 1, found.lumen)
        assert not maps.labels.values[~found.vessel.values].any()

    def test_the_real_frame(self, data):
        maps = ivus.probability_maps(sst.read(data / "ivus/rfEnv.mat"))
        lumen, calcium, wire = maps.lumen_radius.values, slice(75, 115), slice(146, 154)
        assert (abs(lumen[calcium] - 110) < 15).all() and (lumen[168:] < 35).all()
        assert maps.lumen_inferred[wire].all() and not maps.lumen_inferred[calcium].any()
        assert (maps.wall_radius > lumen).all() and maps.wall_inferred[calcium].all()


class TestClassifier:
    def test_it_recognises_unseen_arteries_at_any_gain(self, model):
        guess = model.predict(SCAN)
        assert min(recalls(guess, TRUTH.labels)) > 0.9
        assert (model.predict(SCAN.copy(data=SCAN.values * 5.0)) == guess).mean() > 0.999

    def test_a_shadow_is_indeterminate(self, model):
        calcium = TRUTH.labels.values == 4
        shadow = (np.cumsum(calcium, axis=0) > 0) & ~calcium
        assert (model.predict(SCAN).values[shadow] == 0).mean() > 0.85

    def test_turning_the_catheter_turns_the_labels(self, model):
        turned = model.predict(SCAN.copy(data=np.roll(SCAN.values, 100, axis=1)))
        assert (np.roll(model.predict(SCAN).values, 100, axis=1) == turned.values).mean() > 0.99

    def test_probabilities_are_calibrated(self, model):
        stated, right = [], []
        for scan, labels in zip(SCANS[6:], LABELS[6:], strict=True):
            chances = model.predict_proba(scan).values
            known = (labels.values > 0) & np.isfinite(chances[0])
            stated.append(chances[:, known].max(axis=0))
            right.append(chances[:, known].argmax(axis=0) + 1 == labels.values[known])
        stated, right = np.hstack(stated), np.hstack(right)
        assert stated.mean() == pytest.approx(right.mean(), abs=0.01)
        assert stated[stated < 0.9].mean() == pytest.approx(right[stated < 0.9].mean(), abs=0.08)

    @pytest.mark.parametrize("family", ["gamma", "rayleigh"])
    def test_bayes_rule_is_cross_validated_by_artery(self, family):
        result = sst.PlaqueClassifier("bayes", family=family).cross_validate(
            SCANS[:4], LABELS[:4], list("aabb")
        )
        assert result.arteries == 2 and 0.4 < result.balanced_accuracy < 0.85
        assert result.per_pixel.to_numpy().sum() == sum(
            int((labels > 0).sum()) for labels in LABELS[:4]
        )
        assert result.per_plaque.loc["calcified"].sum() == 4
        # Under the priors, lipid is so rare that the rule never names it.
        assert result.recall.per_pixel["lipidic"] > 0.3

    def test_a_model_is_versioned_plain_data(self, model, tmp_path):
        model.save(tmp_path / "model.json")
        np.testing.assert_array_equal(
            sst.PlaqueClassifier.load(tmp_path / "model.json").predict(SCAN), model.predict(SCAN)
        )
        later = json.loads((tmp_path / "model.json").read_text()) | {"format_version": 3}
        (tmp_path / "model.json").write_text(json.dumps(later))
        with pytest.raises(sst.InputError, match="newer specklestat"):
            sst.PlaqueClassifier.load(tmp_path / "model.json")

    @pytest.mark.parametrize(
        "other", [sst.as_scan(SCAN, fs=140e6), sst.envelope(SCAN), SCAN[:, ::2]]
    )
    def test_another_acquisition_is_refused(self, model, other):
        with pytest.raises(sst.InputError, match="unlike those that trained"):
            model.predict(other)


@pytest.mark.slow
def test_the_commands(run, tmp_path):
    for number in range(2):
        np.save(tmp_path / f"{number}.npy", SCANS[number].values)
        picture = sst.scan_convert(
            LABELS[number].assign_attrs(SCAN.attrs, kind="envelope"), size=512, nearest=True
        )
        Image.fromarray(picture.fillna(0).values.astype(np.uint8)).save(tmp_path / f"{number}.png")
    (tmp_path / "frames.csv").write_text("File,Labels,Artery\n0.npy,0.png,a\n1.npy,1.png,b\n")
    np.save(tmp_path / "pullback.npy", artery(3, rng=0)[0].values)
    pullback, table = (
        (tmp_path / "pullback.npy", "--fs", "200MHz"),
        (tmp_path / "frames.csv", "--fs", "200MHz"),
    )
    run("ivus", "train", *table, "-o", tmp_path / "model")
    run("ivus", "evaluate", *table, "-o", tmp_path / "test", "--method", "bayes")
    run(
        "ivus",
        "classify",
        *pullback,
        "--model",
        tmp_path / "model/model.json",
        "-o",
        tmp_path / "classes",
    )
    run("ivus", "map", *pullback, "-o", tmp_path / "maps")
    run("ivus", "reconstruct", *pullback, "-o", tmp_path / "polar")
    classes, maps = (pd.read_csv(tmp_path / name / "frames.csv") for name in ("classes", "maps"))
    lumen = np.pi * (artery(3, rng=0)[1].lumen_radius ** 2).mean("line")
    np.testing.assert_allclose([classes.lumen_area, maps.lumen_area], [lumen, lumen], rtol=0.05)
    assert "calcified" in pd.read_csv(tmp_path / "classes/plaques.csv").tissue.tolist()
    assert sst.load(tmp_path / "polar/polar.nc").envelope.shape == (3, 256, 256)
    assert pd.read_csv(tmp_path / "test/per_pixel.csv").lumen[0] > 0


@pytest.fixture(scope="module")
def four_frames():
    return sst.simulate.artery(4, rng=0)[0]


class TestOddPullbacks:
    @staticmethod
    def areas(scan, model=None):
        return sst.ivus.measure(scan, sst.ivus.probability_maps(scan, model))[0].set_index("frame")

    @pytest.mark.parametrize("level", [0, 3])
    def test_a_blank_or_noisy_first_frame_changes_no_other(self, four_frames, level):
        spoilt = sst.as_scan(four_frames.values.copy(), fs=200e6, geometry="ivus")
        spoilt.values[0] = np.random.default_rng(0).normal(0, level, spoilt.shape[1:])
        found, truth = (
            self.areas(scan).plaque_burden.loc[1:] for scan in (spoilt, four_frames[1:])
        )
        np.testing.assert_allclose(found, truth)
        scan, labelled = sst.simulate.artery(rng=1)
        model = sst.PlaqueClassifier("bayes").fit(scan, labelled.labels)
        areas = self.areas(spoilt, model)
        assert areas.lumen_area.isna().tolist() == [True, False, False, False]
        assert areas.reason.astype(bool).tolist() == [True, False, False, False]

    def test_one_frame_with_another_cell_does_not_make_another_acquisition(self):
        scan, truth = sst.simulate.artery(3, rng=0)
        scan = ivus.polar_envelope(scan).copy()
        scan[0] = ndimage.gaussian_filter1d(scan[0].values, 9, axis=0)
        model = sst.PlaqueClassifier("bayes").fit(scan, truth.labels)
        assert self.areas(scan, model).fibrotic_area.notna().all()
        with pytest.raises(sst.InputError, match="axial resolution cell"):
            model.predict(scan[0])

    def test_maps_are_matched_to_frames_by_number(self, four_frames):
        maps = sst.ivus.probability_maps(four_frames)
        last = sst.ivus.measure(four_frames[3], maps)[0]
        assert last.lumen_area.item() == self.areas(four_frames).lumen_area[3]
        for scan, part in ((four_frames, maps.isel(frame=[2, 3])), (four_frames.values, maps)):
            with pytest.raises(sst.InputError, match="not of this scan"):
                sst.ivus.measure(scan, part)

    @pytest.mark.parametrize("rows", [400, 450, 500, 560])
    def test_a_wall_beyond_the_frame_is_not_found(self, rows):
        assert self.areas(sst.simulate.artery(rng=0)[0][:rows]).wall.item() == "not found"


def test_what_is_no_model_no_contour_or_no_factor_is_refused(four_frames):
    scan = four_frames[0]
    with pytest.raises(sst.InputError, match="trained PlaqueClassifier"):
        ivus.probability_maps(scan, sst.PlaqueClassifier())
    with pytest.raises(sst.InputError, match="no contours"):
        ivus.measure(scan, scan.to_dataset(name="rf"))
    with pytest.raises(sst.InputError, match="whole number"):
        ivus.downsample(ivus.polar_envelope(scan), 2.5)


@pytest.mark.filterwarnings("error")
def test_a_blank_frame_is_compressed_to_black():
    assert not ivus.log_compress(np.zeros((20, 20), np.float32)).any()
