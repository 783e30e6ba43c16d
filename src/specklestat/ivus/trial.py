"""Matching the visits of each artery in a study, so that its statistics compare like with like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from specklestat.core.arrays import Row
from specklestat.core.errors import InputError, as_flags
from specklestat.ivus import follow_up
from specklestat.ivus.registration import ArteryMap, PullbackMatch
from specklestat.ivus.sampling import FrameSampling
from specklestat.toolkit.study_step import StudyResults


def match_visits(study: StudyResults, sampling: FrameSampling, measures: Sequence[str]) -> None:
    """Replace the measures of each artery's visits with those of the stretch that they share.

    This also adds the table follow_up, which compares each later pullback with the first.
    """
    trial = _Trial(study, sampling, measures)
    for series, rereadings in _group_visits(study):
        trial.match_series(series, rereadings)
    if trial.changes:
        rows = sorted(trial.changes)
        study.tables["follow_up"] = pd.DataFrame([trial.changes[row] for row in rows], rows)


def _group_visits(study: StudyResults) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the rows of each series of visits, earliest first, and those of its rereadings.

    If several readers measured one visit, each reader's visits form a series. A reader who
    measured only one visit has made a rereading, which is matched with the first series.
    """
    labels = study.labels.loc[study.tables["pullbacks"].index].dropna(subset=["subject", "visit"])
    labels = labels.assign(
        artery=[study.entries[row].get("artery") for row in labels.index],
        order=labels["visit"].map(list(study.visits).index),
        file=[study.entries[row].get("file") for row in labels.index],
    )
    keys = labels.columns.intersection(["subject", "lesion", "artery"]).tolist()
    for _, artery in labels.sort_values(["order", "operator", "file"]).groupby(keys, dropna=False):
        by_reader = [rows for _, rows in artery.groupby("operator", dropna=False)]
        series = [rows.index.tolist() for rows in by_reader if rows["visit"].nunique() > 1]
        if series and artery.groupby("visit")["operator"].nunique().max() > 1:
            yield series[0], artery.index.difference(np.concatenate(series)).tolist()
            yield from ((rows, []) for rows in series[1:])
        elif artery["visit"].nunique() > 1:
            yield artery.index.tolist(), []


@dataclass
class _Trial:
    """The results of a study while they are matched. Rows are those of its manifest."""

    study: StudyResults
    sampling: FrameSampling
    measures: Sequence[str]
    changes: dict[int, Row] = field(default_factory=dict)

    def match_series(self, series: list[int], rereadings: list[int]) -> None:
        """Match one artery's pullbacks. A rereading does not shorten the stretch of the series."""
        first, *later = series
        matched = {row: found for row in later if (found := self._match(first, row))}
        if not matched:
            return
        self._enter_shared(first, list(matched.values()), [first, *matched])
        for row in rereadings:
            if found := self._match(first, row):
                self._enter_shared(first, [*matched.values(), found], [row])

    def _get_frames(self, row: int) -> pd.DataFrame:
        return self.study.tables["vessels"].loc[[row]].infer_objects()

    def _get_map(self, row: int) -> ArteryMap:
        if "error" in (details := self.study.details["ivus"][row]):
            raise InputError(details["error"])
        return ArteryMap.from_lists(details["artery"])

    def _match(self, first: int, row: int) -> tuple[pd.DataFrame, PullbackMatch] | None:
        """Record a pullback's change, and return its frames and its match if it has one."""
        entries = self.study.entries
        baseline, frames = self._get_frames(first), self._get_frames(row)
        self.changes[row] = {"baseline_file": entries[first].get("file")}
        try:
            landmarks = follow_up.parse_landmarks(entries[row].get("landmarks"))
            match = follow_up.match_frames(
                baseline, self._get_map(first), frames, self._get_map(row), landmarks
            )
            change = follow_up.measure_change(baseline, frames, match, self.sampling)
        except InputError as error:
            self._withhold(row, error)
            return None
        self.changes[row] |= follow_up.get_scalars(change) | {"reason": ""}
        return frames, match

    def _enter_shared(self, first: int, later: follow_up.MatchedVisits, rows: list[int]) -> None:
        """Enter the summaries of the last pullbacks, which are in `rows`, into the study."""
        try:
            summaries = follow_up.summarise_shared(self._get_frames(first), later, self.sampling)
        except InputError as error:  # Each visit overlaps the first, but they share no stretch.
            for row in set(rows) - {first}:
                self._withhold(row, error)
            return
        for row, summary in zip(rows, summaries[-len(rows) :], strict=True):
            for name in (name for name in self.measures if name in summary):
                self.study.results.loc[row, name] = summary[name]
                self.study.tables["pullbacks"].loc[row, f"shared_{name}"] = summary[name]

    def _withhold(self, row: int, error: InputError) -> None:
        """Leave a pullback out of the statistics, because it describes other frames."""
        reason = as_flags(f"It could not be matched with the first visit. {error}")
        results = self.study.results
        results.loc[row, results.columns.intersection(self.measures)] = np.nan
        results.loc[row, "reason"] = reason
        # The rows of single frames keep their speckle statistics.
        results.loc[results["frame"].isna() & (results.index == row), "status"] = "no estimate"
        self.changes[row]["reason"] = reason
