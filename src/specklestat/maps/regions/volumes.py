"""Statistics of regions that extend through the slices of a volume."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.core.settings import parse_names
from specklestat.engine.frames import Frames
from specklestat.engine.runner import Found, Outcome
from specklestat.maps.regions.estimates import Z_95
from specklestat.scan.geometry import compute_frame_thickness
from specklestat.signal.decorrelation import (
    LONG_LAG,
    Decorrelation,
    Fingerprint,
    to_gap_correlation,
)
from specklestat.stats.shape import gap_of_shape, shape_of_gap

_OF_ONE_FRAME = ["time_s", "area_mm2"]


class VolumeRegions:
    """Pools the rows of all slices, allowing for the correlation of their speckle."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self._cell: tuple[float, float] | None = None
        self._recent: deque[Fingerprint] = deque(maxlen=LONG_LAG)
        self._decorrelations: dict[int, Decorrelation] = {}  # by frame number

    def watch(self, outcome: Outcome[Found]) -> Outcome[Found]:
        """Record how a frame's speckle correlates with earlier frames, and return its outcome."""
        if outcome.found is not None:
            envelope = outcome.frame.envelope
            self._cell = self._cell or envelope.cell.size
            own = Fingerprint.of(envelope, self._cell)
            if self._recent:
                far = own.correlation(self._recent[0]) if len(self._recent) == LONG_LAG else None
                found = Decorrelation.of(own.correlation(self._recent[-1]), far)
                self._decorrelations[outcome.frame.number] = found
            self._recent.append(own)
        return outcome

    def pooled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pool the table of the watched frames into one row for each region."""
        scan, thickness = self.frames.scan, np.full(len(self.frames), np.nan)
        if scan is not None and self.frames.stacked:
            thickness = compute_frame_thickness(scan)
        by_frame = dict(zip(self.frames.numbers, thickness, strict=True))
        slabs = table["area_mm2"] * table["frame"].map(by_frame)
        rows = [
            {
                "region": region,
                **self._pool_rows(own),
                "volume_mm3": slabs[own.index].sum(min_count=1),
            }
            for region, own in table.groupby("region", sort=False)
        ]
        columns = [*table.columns.drop(_OF_ONE_FRAME), "slices", "volume_mm3"]
        return pd.DataFrame(rows).reindex(columns=columns)

    def _compute_correlations(self, numbers: Sequence[int]) -> Array:
        """Return the intensity correlation of each pair of these frames."""
        steps = self._decorrelations
        # The first steps have no frame far enough behind them, so they use a later step's
        # measurement.
        measured = list(steps.values())
        if len(measured) >= LONG_LAG:
            measured[: LONG_LAG - 1] = [measured[LONG_LAG - 1]] * (LONG_LAG - 1)
        distance = dict(
            zip(steps, np.cumsum([each.speed.mean() for each in measured]), strict=True)
        )
        places = np.array([distance.get(number, 0.0) for number in numbers])
        kept = np.median([each.kept for each in measured]) if measured else 1
        correlations = kept * np.exp(-((places[:, None] - places) ** 2))
        return np.where(np.eye(len(places), dtype=bool), 1, correlations)

    def _pool_rows(self, table: pd.DataFrame) -> Row:
        usable = table["usable_fraction"].to_numpy(float)
        size = (table["samples"] / np.where(usable > 0, usable, np.nan)).sum()
        row: Row = {"samples": int(table["samples"].sum()), "reason": table["reason"].iloc[0]}
        row["usable_fraction"] = row["samples"] / size if size else 0.0
        table = table.dropna(subset="m")
        if table.empty:
            return row
        counts = table["independent_samples"].to_numpy(float)
        weights, shared = counts / counts.sum(), self._compute_correlations(table["frame"].tolist())
        others = table.drop(columns=["frame", "region", *row], errors="ignore")
        numbers = others.select_dtypes("number")
        row |= {name: _average(values.to_numpy(float), weights) for name, values in numbers.items()}

        def error(errors: Array, correlations: Array) -> float:
            return math.sqrt((weights * errors) @ correlations @ (weights * errors))

        # Gaps are averaged, as they are within a slice.
        gaps = gap_of_shape(table[["m", "m_low", "m_high"]].to_numpy(float).T)
        gap, of_gap = weights @ gaps[0], to_gap_correlation(shared)
        spread = math.exp(error((gaps[1] - gaps[2]) / 2, of_gap) / gap)
        m, low, high = map(float, shape_of_gap([gap, gap * spread, gap / spread]))
        row |= {"m": m, "m_low": low, "m_high": high, "m_se": (high - low) / (2 * Z_95)}
        narrowing = error(np.ones(len(weights)), shared)
        for name in numbers.columns.drop("m"):
            if f"{name}_low" in numbers:
                for end in (f"{name}_low", f"{name}_high"):
                    row[end] = row[name] + narrowing * (row[end] - row[name])
        roots = np.sqrt(counts)
        row["independent_samples"] = counts.sum() ** 2 / (roots @ of_gap @ roots)
        corrections = [
            name for name in parse_names(table["corrections"].tolist()) if name != "none"
        ]
        row["corrections"] = ", ".join(corrections) or "none"
        return row | {"slices": len(table), "reason": ""}


def _average(values: Array, weights: Array) -> float:
    known = np.isfinite(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else math.nan
