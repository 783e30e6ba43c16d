import numpy as np
import oracles
import pytest
import scenes

import specklestat as sst

LESION = scenes.rounded_square()
FADE = -12 * scenes.grid()[0]


class TestRegions:
    @pytest.mark.slow
    def test_intervals_cover(self):
        labels = np.kron(np.arange(1, 17).reshape(4, 4), np.ones((180, 60), int))
        table = sst.region_statistics(
            np.array([scenes.speckle(0.7, seed=s) for s in range(12)]), labels
        )
        assert len(table) == 192
        assert ((table.m_low < 0.7) & (table.m_high > 0.7)).mean() == pytest.approx(0.955, abs=0.04)
        assert ((table.omega_low < 1) & (table.omega_high > 1)).mean() == pytest.approx(
            0.955, abs=0.04
        )

    def test_gain_does_not_lower_m(self):
        envelope = scenes.speckle(0.9, 3 * FADE)
        row = sst.region_statistics(envelope).iloc[0]
        assert oracles.ml_m(envelope) < 0.4
        assert (row.region, row.usable_fraction) == ("all", 1)
        assert row.m == pytest.approx(0.9, abs=0.025)

    def test_the_conventional_m_is_the_mean_of_the_moment_map(self):
        envelope = sst.as_scan(scenes.speckle(0.8), sample_spacing=0.05, pitch=0.2)
        assert sst.region_statistics(envelope.values).m_moments_3_pulses.isna().all()
        expected = (
            sst.nakagami(envelope, window="3 pulses", estimator="moments").m.values[LESION].mean()
        )
        assert sst.region_statistics(envelope, LESION).m_moments_3_pulses.item() == pytest.approx(
            expected, 1e-4
        )

    def test_tiny_regions_and_blank_frames_have_no_estimate(self):
        labels = np.zeros(scenes.SHAPE, int)
        labels[:4, :4] = 7
        table = sst.region_statistics(np.array([scenes.speckle(), np.zeros(scenes.SHAPE)]), labels)
        assert table.region.tolist() == [7, 7] and table.samples.tolist() == [16, 0]
        assert table.m.isna().all() and "too small" in table.reason[0]

    def test_a_large_region_without_echo_is_not_called_small(self):
        envelope = scenes.speckle()
        envelope[4:200] = 0
        row = sst.region_statistics(envelope, np.pad(np.ones((200, 8)), [(0, 520), (0, 232)]))
        assert "too little usable echo" in row.reason.item()

    @pytest.mark.parametrize(
        ("roi", "message"),
        [
            (LESION.T, "240 x 720 but the scan is 720 x 240"),
            (LESION / 3, "whole numbers"),
            (0 * LESION, "empty"),
        ],
    )
    def test_bad_masks_are_explained(self, roi, message):
        with pytest.raises(sst.InputError, match=message):
            sst.region_statistics(scenes.speckle(), roi)


@pytest.mark.parametrize("loss", [50, 90])
def test_steep_attenuation_leaves_m_alone(loss):
    frames = np.array(
        [scenes.speckle(1, shape=(1000, 120), cell=(12, 2.4), seed=s) for s in range(6)]
    )
    faded = frames * 10 ** (-loss / 20 * scenes.grid((1000, 120))[0])
    plain, steep = (sst.region_statistics(each).m.mean() for each in (frames, faded))
    assert steep == pytest.approx(plain, abs=0.006)


def test_a_regions_numbers_do_not_depend_on_the_others():
    speckle = scenes.speckle(0.7)
    tiles = np.kron(np.arange(1, 13).reshape(4, 3), np.ones((180, 80), int)) * 1000
    together, alone = (sst.region_statistics(speckle, roi) for roi in (tiles, tiles == 5000))
    assert together.region.tolist() == list(range(1000, 13000, 1000))
    assert together.m[4] == alone.m.item()


def test_gain_that_fades_at_the_side_of_a_frame_leaves_m_alone():
    frames = np.array([scenes.speckle(shape=(1000, 96), cell=(10, 2), seed=s) for s in range(4)])
    gain = 10 ** (-14 / 20 * np.clip(1 - np.arange(96) / 20, 0, 1))
    side = np.broadcast_to(np.arange(96) < 16, (1000, 96))
    for view in (np.s_[..., :], np.s_[..., ::-1]):
        plain, faded = (
            sst.region_statistics(x[view], side[view]).m for x in (frames, frames * gain)
        )
        assert faded.mean() == pytest.approx(plain.mean(), abs=0.015)
