import numpy as np
import pytest
import scenes

import specklestat as sst
from specklestat.simulate import Tumour, liver

LESION = scenes.rounded_square()
FADE = -12 * scenes.grid()[0]


class TestLocate:
    @pytest.mark.parametrize(
        ("m", "decibels"), [(0.55, 0), (1.8, 0), (0.95, -5), (0.95, 7), (0.6, 3)]
    )
    def test_a_lesion_is_outlined(self, m, decibels):
        result = sst.locate(scenes.speckle(np.where(LESION, m, 0.95), FADE + decibels * LESION))
        assert result.labels.max() == 1
        assert scenes.dice(result.labels, LESION) > 0.94
        probability = result.probability.values
        assert np.median(probability[LESION]) > 0.95 and probability[~LESION].mean() < 0.01

    def test_wide_very_dark_and_haloed_lesions_are_outlined(self):
        z, x = scenes.grid()
        radius = np.hypot(z - 0.5, x - 0.5)
        for size, level, rim in ((0.42, -6, -6), (0.2, -17, -17), (0.2, 0, -9)):
            decibels = np.select([radius < size - 0.025, radius < size], [level, rim])
            labels = sst.locate(scenes.speckle(1, decibels + FADE)).labels
            assert scenes.dice(labels, radius < size) > 0.93

    def test_a_lesion_that_outgrows_the_networks_view_is_outlined(self):
        z, x = np.ogrid[-1:1:1500j, -1:1:700j]
        lesion = np.hypot(z, x) < 0.6
        envelope = scenes.speckle(1, -4.0 * lesion, lesion.shape, (3, 2))
        assert scenes.dice(sst.locate(envelope).labels, lesion) > 0.95

    def test_clear_tissue_raises_no_alarm(self):
        z, x = scenes.grid()
        gain = FADE + 6 * np.exp(-((z - 0.5) ** 2 + (x - 0.5) ** 2) / 0.08)
        for seed in range(8):
            assert not sst.locate(scenes.speckle(0.7 + 0.4 * z, gain, seed=seed)).labels.any()

    @pytest.mark.parametrize("seed", [0, 7, 11])
    def test_wall_vessels_reflector_and_shadow_are_not_tumours(self, seed):
        assert not sst.locate(liver((), rng=seed)[0]).labels.any()

    @pytest.mark.slow
    def test_no_piece_of_a_tilted_layer_is_a_tumour(self):
        z, x = scenes.grid()
        for seed, tilt in enumerate(np.linspace(-0.25, 0.25, 12)):
            layer = np.digitize(z + tilt * (x - 0.5), [0.22, 0.45])
            m, decibels = np.array([[0.55, 1.4, 0.9], [7, -4, 1]])[:, layer]
            assert not sst.locate(scenes.speckle(m, decibels + FADE, seed=seed)).labels.any()

    def test_a_lesion_against_a_layer_or_tall_in_cells_is_found(self):
        z, x = scenes.grid()
        wall, tall = z < 0.33, np.hypot((z - 0.5) / 0.4, (x - 0.5) / 0.055) < 1
        for lesion, decibels in ((LESION & ~wall, 9.0 * wall), (tall, 0)):
            envelope = scenes.speckle(np.where(lesion, 0.5, 1), decibels + FADE)
            assert scenes.dice(sst.locate(envelope).labels, lesion) > 0.85

    def test_a_shadow_that_still_holds_echo_is_no_tumour(self):
        z, x = scenes.grid()
        assert not sst.locate(
            scenes.speckle(1, -9.0 * ((z > 0.55) & (abs(x - 0.5) < 0.15)))
        ).labels.any()

    def test_the_table_describes_a_tumour(self):
        scan, truth = liver([Tumour(x=15, z=60, radius=12, contrast=-4)], rng=3)
        labels = sst.locate(scan).labels
        row = sst.lesion_table(scan, labels).squeeze()
        assert scenes.dice(labels, truth.labels) > 0.93
        assert (row.x_mm, row.z_mm) == pytest.approx((15, 60), abs=1)
        assert row.area_mm2 == pytest.approx(np.pi * 144, rel=0.1)
        assert row.m == pytest.approx(float(truth.m.where(truth.labels > 0).mean()), abs=0.05)
        assert row.contrast_db == pytest.approx(-4, abs=1)
        assert "after selection" in row.intervals

    def test_a_seed_or_a_search_region_picks_one_lesion(self):
        first, second = (scenes.rounded_square(centre=(c, c), half=0.1) for c in (0.3, 0.7))
        envelope = scenes.speckle(1, 6.0 * (first | second))
        assert sst.locate(envelope).labels.max() == 2
        assert scenes.dice(sst.locate(envelope, seed=(500, 170)).labels, second) > 0.9
        assert scenes.dice(sst.locate(envelope, search=scenes.grid()[0] < 0.5).labels, first) > 0.9

    def test_slices_are_linked_into_a_volume(self):
        slices = [scenes.rounded_square(half=half) for half in (0.1, 0.15, 0.1)]
        stack = np.array(
            [scenes.speckle(1, 7.0 * inside, seed=s) for s, inside in enumerate(slices)]
        )
        scan = sst.as_scan(stack, kind="envelope", sample_spacing=0.05, pitch=0.15, frame_spacing=2)
        table = sst.lesion_table(scan, sst.locate(scan).labels)
        assert table.candidate.tolist() == [1, 1, 1]
        assert table.volume_mm3[0] == pytest.approx(np.sum(slices) * 0.05 * 0.15 * 2, rel=0.06)

    def test_agreement_with_a_reference(self):
        labels, reference = np.zeros((2, 20, 20), int)
        labels[:4, :4], labels[10:12, :4], reference[:4, :2], reference[15:, 15:] = 1, 2, 1, 1
        row = sst.compare_lesions(labels, reference).iloc[0]
        assert (row.dice, row.sensitivity) == pytest.approx((16 / 57, 8 / 33))
        assert (row.lesions, row.found, row.false_positives) == (2, 1, 1)

    def test_real_scans(self, data):
        labels = sst.locate(sst.read(data / "ultrasonix/phant1.rf")).labels
        assert (labels[:, 1745, 200] > 0).all()
        inclusions = sst.locate(sst.read(data / "picmus/DAS_4.hdf5", frames=3)).labels
        assert inclusions[130, 76] and inclusions[129, 164] and not inclusions[35, 126]
        for name in ("1.mat", "2.mat"):
            assert not sst.locate(sst.read(data / "terason" / name)).labels.any()


def test_a_resized_mask_is_refused_and_not_cut_down():
    frame = sst.simulate.nakagami_speckle(np.ones((200, 60)), 1, (6, 2), rng=0)
    mask = np.zeros(frame.shape)
    mask[40:160, 10:50], mask[80:120, 20:40] = 0.9, 1
    with pytest.raises(sst.InputError, match="whole numbers"):
        sst.lesion_table(frame, mask)


def test_scores_carry_the_frames_own_numbers():
    labels = sst.as_scan(np.ones((4, 8, 8)), kind="envelope")[2:]
    scores = sst.compare_lesions(labels.to_dataset(name="labels"), np.ones((8, 8)))
    assert scores.frame.tolist() == [2, 3] and scores.dice.tolist() == [1, 1]
