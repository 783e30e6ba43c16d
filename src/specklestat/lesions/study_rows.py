"""The rows that the lesions of one scan add to a study, and their images for its contact sheet."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.masks import Regions
from specklestat.lesions.agreement import match_lesions
from specklestat.lesions.features import measures
from specklestat.lesions.features.measurement import LesionFeatures
from specklestat.lesions.features.patch import EchoImage, make_grid
from specklestat.lesions.methods import describe_placement
from specklestat.lesions.placement import ORGAN, PROMPT_COLUMNS, LesionPlacement
from specklestat.lesions.region_names import KIDNEY, LIVER, is_organ, is_tissue
from specklestat.lesions.table import build_table
from specklestat.report.sequences import encode_jpeg
from specklestat.scan.labels import mask_at
from specklestat.toolkit.study_step import StepResult

LESION = "lesion"  # The region of every lesion in results.csv.
NONE_FOUND = "No lesion was found."
_OF_TISSUE = ("samples", "area_mm2", "reason", *(each.name for each in measures.TEXTURE))
_ONLY_IN_LESION_TABLE = ("candidate", "intervals", "note")

_HALF_TILE = 56  # pixels, from the middle of an image of the contact sheet to its edge
_TILE_MARGIN = 1.4  # An image is this many times as wide as its lesion.
_GREY_QUANTILES = 0.01, 0.995
_OUTLINE_COLOUR, _TRUTH_COLOUR = (0, 255, 90), (255, 80, 220)


@dataclass(frozen=True)
class _FrameRows:
    lesions: list[Row]  # They include any reference lesions that no outline touches.
    others: list[Row]  # Those of the regions that are not lesions.


@dataclass(frozen=True)
class LesionRows:
    """The measurement of one scan's lesions, once they have been placed."""

    frames: Frames
    features: LesionFeatures
    placement: LesionPlacement
    truth: Array | None

    def name_regions(self) -> Regions:
        """Return the regions under the names by which the steps' rows are joined."""
        labels, others = self.placement.regions.labels, self.placement.other_regions
        numbers = np.unique(labels[labels > 0]).tolist()
        return Regions(labels, {number: self._name_lesion(number) for number in numbers} | others)

    def measure(self) -> StepResult:
        """Measure every frame."""
        outcomes = list(self.frames.each(self._measure_frame))
        found = [outcome.found for outcome in outcomes if outcome.found]
        lesions = [row for each in found for row in each.lesions]
        outlined = [row for row in lesions if "candidate" in row]
        result = StepResult(methods=describe_placement(self.placement))
        if self.placement.frames_without_organ is not None:
            result.every_row = {"frames_without_liver": self.placement.frames_without_organ}
        table = build_table(lesions, self.frames)
        for row, volume in zip(lesions, table["volume_mm3"], strict=True):
            row |= {"volume_mm3": volume} if pd.notna(volume) else {}
        result.rows = [self._make_result_row(row) for row in outlined]
        result.rows += [row for each in found for row in each.others]
        if not (result.rows or self.placement.other_regions):
            reasons = [*self.placement.reasons.values(), *(each.reason for each in outcomes)]
            result.rows = [{"region": LESION, "reason": next(filter(None, reasons), NONE_FOUND)}]
        if lesions or not self.placement.other_regions:
            result.tables["lesions"] = self._make_lesion_table(table)
            result.details = {"has_truth": self.truth is not None, "tiles": self._draw(lesions)}
        if self.placement.placed_by == ORGAN:
            result.tables["candidates"] = build_table(outlined, self.frames)
        return result

    def _name_lesion(self, label: int) -> str:
        return f"{LESION} {self.placement.regions.name_of(label)}"

    def _measure_frame(self, frame: Frame) -> _FrameRows:
        placement = self.placement
        all_labels = mask_at(placement.regions.labels, frame.position)
        labels = placement.select_lesions(all_labels)
        rows = {row["candidate"]: row for row in self.features.measure(frame, labels)}
        for label, row in rows.items():
            row["score"] = placement.scores.get((frame.number, label), math.nan)
        unpaired = []
        if self.truth is not None:
            for scores in match_lesions(
                labels, mask_at(self.truth, frame.position), frame.geometry
            ):
                if "candidate" in scores:
                    rows[scores["candidate"]] |= scores
                else:
                    unpaired.append({"frame": frame.number} | scores)
        if placement.placed_by in PROMPT_COLUMNS:
            # A seed or a box points at one lesion, so it does not miss the image's other lesions.
            unpaired = [] if any("dice" in row for row in rows.values()) else unpaired[:1]
        return _FrameRows([*rows.values(), *unpaired], self._measure_others(frame, all_labels))

    def _measure_others(self, frame: Frame, labels: Array) -> list[Row]:
        """Measure each named region by itself, because one may surround another."""
        rows = {}
        for label, name in self.placement.other_regions.items():
            if is_tissue(name) and frame.recipe.acquisition.kind != "bmode":
                continue  # It has its speckle statistics.
            for row in self.features.measure(frame, labels == label):
                kept = _OF_TISSUE if is_tissue(name) else row.keys() - _ONLY_IN_LESION_TABLE
                rows[name] = {key: value for key, value in row.items() if key in kept}
                rows[name] |= {"frame": frame.number, "region": name}
                if is_tissue(name) and "level_mean" in row:
                    rows[name]["reason"] = ""  # The features that it lacks are not wanted.
        livers, kidneys = (
            [row for name, row in rows.items() if is_organ(name, organ)]
            for organ in (LIVER, KIDNEY)
        )
        kidney = kidneys[0].get("level_mean", 0) if len(kidneys) == 1 else 0
        for liver in livers:
            if liver.get("level_mean", 0) > 0 and kidney > 0:
                liver[measures.HEPATORENAL_INDEX.name] = liver["level_mean"] / kidney
        return list(rows.values())

    def _make_result_row(self, row: Row) -> Row:
        """Return a lesion's row of results.csv, which leaves out the scores against a reference."""
        scoring = ("truth_", "dice", "hausdorff_", "missed", "false_positive")
        kept = {
            name: value
            for name, value in row.items()
            if name not in _ONLY_IN_LESION_TABLE and not name.startswith(scoring)
        }
        return kept | {"region": self._name_lesion(row["candidate"])}

    def _make_lesion_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return this scan's rows of lesions.csv, without the columns that it cannot have."""
        names = [
            None if pd.isna(label) else self.placement.regions.name_of(int(label))
            for label in table.pop("candidate")
        ]
        table.insert(1, "lesion", pd.array(names, object))
        table.insert(2, "placed_by", self.placement.placed_by)
        always = ["frame", "lesion", "placed_by", "reason"]
        always += [] if self.truth is None else ["dice", "missed", "false_positive"]
        table = table.reindex(columns=list(dict.fromkeys([*table, *always])))
        return table.loc[:, table.notna().any() | table.columns.isin(always)]

    def _draw(self, rows: list[Row]) -> list[Row]:
        """Draw each lesion in the frame where it is largest."""
        largest: dict[object, Row] = {}
        for row in sorted(rows, key=lambda row: row.get("samples", 0)):
            largest[row.get("candidate") or ("truth", row["truth_lesion"])] = row
        tiles = []
        for row in largest.values():
            frame = self.frames[self.frames.numbers.index(row["frame"])]
            labels = mask_at(self.placement.regions.labels, frame.position)
            masks = {_OUTLINE_COLOUR: labels == row.get("candidate", -1)}
            if self.truth is not None and "truth_lesion" in row:
                reference = mask_at(self.truth, frame.position) == row["truth_lesion"]
                masks = {_TRUTH_COLOUR: reference} | masks
            try:
                image = draw_outlines(EchoImage(frame), masks)
            except NoDataError:  # The row gives the reason.
                continue
            shown = ("dice", "missed", "false_positive", "score", "margin_sharpness", "note")
            tile = {name: row[name] for name in shown if name in row}
            name = self.placement.regions.name_of(row["candidate"]) if "candidate" in row else None
            tiles.append(tile | {"image": image, "lesion": name})
        return tiles


def draw_outlines(image: EchoImage, masks: dict[tuple[int, int, int], Array]) -> str:
    """Draw masks in their colours on a square around them, as a JPEG in Base64."""
    points = image.locate(*np.nonzero(np.any(list(masks.values()), axis=0)))
    x, z = points.real, points.imag
    centre = complex(x.min() + x.max(), z.min() + z.max()) / 2
    least = _HALF_TILE * (image.geometry.spacing or 1) / 4  # It limits the magnification.
    pixel = max(_TILE_MARGIN * max(np.ptp(x), np.ptp(z)) / 2, least) / _HALF_TILE
    grid = centre + pixel * make_grid(_HALF_TILE, _HALF_TILE, 1)
    resampled = {colour: image.resample(grid, pixel, mask) for colour, mask in masks.items()}
    levels = next(iter(resampled.values()))[0]
    known = levels[np.isfinite(levels)]
    limits = np.quantile(known, _GREY_QUANTILES) if known.size else (0, 1)
    grey = np.nan_to_num(np.interp(levels, limits, (0, 255)))
    colours = np.repeat(grey[..., None], 3, axis=2)
    for colour, (_, inside) in resampled.items():
        colours[inside & ~ndimage.binary_erosion(inside, np.ones((3, 3)))] = colour
    return encode_jpeg(colours, quality=85)
