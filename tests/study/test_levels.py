"""The order of groups and visits comes from their names."""

import pandas as pd
import pytest

import specklestat as sst
from specklestat.study.levels import Levels
from specklestat.study.visits import number_individual_dates, order_visits


@pytest.mark.parametrize(
    "names",
    [
        "F0|F1|f2",
        "0|1|2|10",
        "0|I|II|III|IV|V",
        "Grade 0|Grade I|grade II",
        "stage I|stage IIa|stage IIb|stage IV",
        "F0-1|F2|F3-4",
        "F0/F1|F2\u2013F3|F4",
        "0-I|II|III-IV",
        "<F2|\u2265F2",
        "none|S1|S2+",
        "<5%|5-33%|34-66%|>66%",
        "normal|minimal|mild|mild to moderate|moderate|severe",
        "low|intermediate|high",
        "no steatosis|mild steatosis|moderate-to-severe steatosis",
        "healthy|mild fibrosis|severe fibrosis",
        "well differentiated|moderately differentiated|poorly-differentiated",
        "Child-Pugh A|Child-Pugh B|Child C",
        "2|3|4a|4B|4c|5",
        "BI-RADS 3|BIRADS4a|BI-RADS 5",
        "class A|class B|class C",
    ],
)
def test_grades(names):
    names = names.split("|")
    levels = Levels.of_groups(reversed(names))
    assert levels.names == names and [levels.grades[n] for n in names] == list(range(len(names)))


@pytest.mark.parametrize(
    "names",
    [
        "C1|C2|T1",
        "1|T2|T3",
        "A|B|C",
        "mild fibrosis|severe steatosis",
        "site 2|site 10",
        "normal|benign|malignant",
        "non-responder|complete responder",
        "placebo|drug",
        "absent|present",
    ],
)
def test_other_groups_follow_their_control(names):
    assert Levels.of_groups(names.split("|")[::-1]) == Levels(names.split("|"))


@pytest.mark.parametrize(
    "names",
    [
        "2 weeks|12 weeks",
        "baseline|10 days|2 weeks|3 months|1 year|1 year 6 months",
        "D0|W2|M1|M12",
        "0|3 months",
        "week-2|week-12",
        "day-7|day0|day7",
        "day -7|day -1|day 1",
        "30m|2h",
        "6w|3m",
        "30 min|24 h|1.5 days",
        "two weeks|six months",
        "2 weeks before|1 day before|1 day after|2 weeks after",
        "6-week follow-up|3-month follow-up",
        "preablation|postablation",
        "PreRFA|PostRFA",
        "pre_chemo|post1|post2",
        "pre-op|intra-op|post-op|follow-up",
        "screening|baseline|week 4|end of treatment",
        "Visit 2|Visit 10",
        "V1|V2",
        "I|II|III",
        "first|second|third",
        "C1D15|C2D1",
        "cycle 1 day 15|cycle 2 day 1",
        "rest|exercise",
        "2025-12-05|2026-01-05",
        "2026-01-05 09:00:00|2026-01-05 14:30:00",
        "28.12.2025|05.01.2026",
        "12/28/2025|1/5/2026",
        "05/01/2026|05/07/2026",
        "5 December 2025|Jan 5th, 2026",
        "Dec 2025|Apr 2026",
    ],
)
def test_visits(names):
    assert order_visits(names.split("|")[::-1]) == names.split("|")


@pytest.mark.parametrize(
    "names",
    [
        "fed|fasted",
        "01/02/2026|02/01/2026",
        "post|3 months",
        "1h|1d|1m",
        "Q4 2025|Q1 2026",
        "T1|V0",
    ],
)
def test_an_unclear_order_is_not_guessed(names):
    assert order_visits(names.split("|")) is None


def test_each_subject_may_have_its_own_dates():
    subjects = pd.Series(list("aabb"))
    dates = pd.Series(["2026-07-05", "2026-01-05", "2026-08-01", "2026-12-24"])
    numbered = number_individual_dates(dates, subjects)
    assert numbered.tolist() == ["visit 2", "visit 1", "visit 1", "visit 2"]
    assert number_individual_dates(pd.Series(2 * dates[:2].tolist()), subjects) is None
    with pytest.raises(sst.InputError, match="start with the day"):
        number_individual_dates(pd.Series(["1/2/26", "2/1/26", "3/3/26", "4/4/26"]), subjects)
