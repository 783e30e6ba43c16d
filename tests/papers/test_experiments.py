import json
import re

import numpy as np
import pandas as pd
import pytest
import scenes

import specklestat as sst


@pytest.mark.slow
class TestCommands:
    @pytest.mark.parametrize(
        ("model", "variable"),
        [("homodyned-k", "alpha"), ("gamma", "shape"), ("entropy", "entropy"), ("fit", "ks_gamma")],
    )
    def test_map(self, run, tmp_path, model, variable):
        np.save(tmp_path / "scan.npy", scenes.speckle(shape=(300, 100)))
        run("map", tmp_path / "scan.npy", "-o", tmp_path, "--model", model)
        assert sst.load(tmp_path / "maps.nc")[variable].median() > 0

    @pytest.mark.parametrize("phantom", ["liver", "artery", "texture", "walk"])
    def test_a_simulated_scan_can_be_read(self, run, tmp_path, phantom):
        run("simulate", phantom, "-o", tmp_path)
        scan = sst.read(tmp_path / "scan.nc")
        assert scan.simulated and scan.sizes == sst.load(tmp_path / "truth.nc").sizes

    def test_fit_of_many_files(self, run, tmp_path):
        for seed in range(4):
            np.save(tmp_path / f"{seed}.npy", scenes.speckle(2, shape=(200, 100), seed=seed))
        run("fit", *sorted(tmp_path.glob("*.npy")), "-o", tmp_path)
        tests = pd.read_csv(tmp_path / "tests.csv").query("second == 'rayleigh'")
        assert (tests.difference < 0).all() and (tests.welch_p < 1e-3).all()

    def test_fit_of_the_real_frame(self, run, data, tmp_path):
        run("fit", data / "ivus/rfEnv.mat", "-o", tmp_path, "--no-exclude")
        assert pd.read_csv(tmp_path / "windows.csv").mean_ks.tolist() == pytest.approx(
            [0.179, 0.110, 0.089], abs=1e-3
        )

    def test_reproduce_says_which_claims_fail(self, run, tmp_path):
        run("reproduce", "--quick", "-o", tmp_path)
        results = json.loads((tmp_path / "results.json").read_text())
        assert all(
            results[key]["claims"] for key in ("goodness_of_fit", "mixtures", "nakagami_methods")
        )
        assert [claim["holds"] for claim in results["interpolation"]["claims"]] == [
            True,
            True,
            True,
            False,
            True,
        ]
        verdicts = {
            key: [claim["verdict"] for claim in study["claims"]]
            for key, study in results.items()
            if isinstance(study, dict)
        }
        assert verdicts["goodness_of_fit"][-1] == verdicts["classifier"][-1] == "inconclusive"
        assert verdicts["probability_maps"][-1] == verdicts["filter"][0] == "holds"
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert re.findall("<h2>(.*?)</h2>", page)[0] == "Summary"
        assert len(results["nakagami_methods"]["errors"]) == 22
