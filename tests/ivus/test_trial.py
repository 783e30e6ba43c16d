"""Matching a study's visits, on arteries whose contours are known exactly."""

from pathlib import Path

import pandas as pd
import pytest

from specklestat.io.manifest import Entry
from specklestat.ivus import summarise
from specklestat.ivus.registration import map_artery
from specklestat.ivus.sampling import FrameSampling
from specklestat.ivus.trial import match_visits
from specklestat.toolkit.study_step import StudyResults
from tests.ivus.reviews import ALONG, make_artery, tabulate

PAV = "percent_atheroma_volume"


def test_three_visits_and_a_rereading_share_one_stretch():
    """The artery never changes, so every difference comes from measuring different frames."""
    rows = [("last", "A", 6), ("first", "B", 0), ("first", "A", 0), ("middle", "A", -4)]
    reviews = [make_artery(3, ALONG + start) for *_, start in rows]
    own = pd.DataFrame([summarise(tabulate(review)).to_dict() for review in reviews])
    frames = pd.concat([tabulate(r).set_axis([at] * len(r)) for at, r in enumerate(reviews)])
    study = StudyResults(
        [Entry({"file": f"{at}.dcm"}, Path()) for at in range(len(rows))],
        pd.DataFrame(rows, columns=["visit", "operator", "start"]).assign(subject="1"),
        own.assign(frame=None, status="ok", reason=""),
        {"pullbacks": own, "vessels": frames},
        {"ivus": {at: {"artery": map_artery(r).to_lists()} for at, r in enumerate(reviews)}},
        Path(),
        ["first", "middle", "last"],
    )
    match_visits(study, FrameSampling(), [PAV, "length_mm"])
    assert own[PAV].max() - own[PAV].min() > 0.5
    assert study.results[PAV].tolist() == pytest.approx([study.results[PAV][0]] * 4, abs=0.01)
    assert study.results.length_mm.tolist() == [20] * 4
    assert set(study.tables["follow_up"].baseline_file) == {"2.dcm"}
