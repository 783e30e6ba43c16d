import numpy as np
import pandas as pd

import specklestat as sst
from tests import scenes


def test_study_tests_the_zones_of_its_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shape, rows, areas = (480, 160), [], []
    np.save("before.npy", scenes.speckle(shape=shape))
    np.save("tumour.npy", scenes.rounded_square(shape, half=0.08))
    for number, half in enumerate((0.14, 0.15, 0.22, 0.23)):
        zone = scenes.rounded_square(shape, half=half)
        np.save(f"{number}.npy", scenes.speckle(1, 8 * zone, shape, seed=number + 1))
        areas.append(0.03 * zone.sum())
        rows.append({"file": f"{number}.npy", "subject": number, "group": "AABB"[number]})
    manifest = pd.DataFrame(rows).assign(before="before.npy", tumour_roi="tumour.npy")
    manifest.assign(sample_spacing=0.1, pitch=0.3).to_csv("study.csv", index=False)
    sst.batch("study.csv", "out", workers=1)
    results = pd.read_csv("out/results.csv")
    np.testing.assert_allclose(results.zone_area_mm2, areas, rtol=0.12)
    assert {"zone_area_mm2", "margin_mm"} <= set(pd.read_csv("out/groups.csv").measure)
    assert pd.read_csv("out/zones.csv").kind.tolist() == ["zone"] * 4
    assert "optical flow" in (tmp_path / "out/methods.txt").read_text()
