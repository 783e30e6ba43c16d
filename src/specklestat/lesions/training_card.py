"""The model card that `train` writes: the held-out scores, the worst cases and the limits."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.core.version import __version__
from specklestat.engine.analysis import OUTLINE
from specklestat.io.tables import write_table
from specklestat.lesions.organs import Organ
from specklestat.lesions.training_set import TrainingImage
from specklestat.stats.overlap import dice

CARD, SCORES, FIGURE = FILES = "model-card.md", "held-out.csv", "worst-cases.png"
_WORST_GRID = (2, 4)  # The rows and columns of the figure.
_REFERENCE = "#ff4fd8"
_RESAMPLES = 2000
_MIN_SUBJECTS = 5  # A bootstrap over fewer subjects gives an interval that is far too narrow.
_TEMPLATE = """\
# Model card: {name}

specklestat {version} trained this model on {credit}. Its regions are candidates for a reader's
attention, and it has no clinical validation.

## Held-out scores

{summary}

Each image was segmented by a head that had seen no image of its subject ({folds}-fold
cross-validation). The same results chose the threshold and two other settings, which makes the
scores slightly optimistic. The model itself averages all {folds} heads, so it has seen every one
of these images: test it only on other subjects. held-out.csv has a row for each image.

## Worst cases

Look for a mask that is wrong, or for a kind of image that needs more examples.

| File | Frame | Held-out Dice |
|---|---|---|
{worst}

![The worst cases](worst-cases.png)

## Limits

{limits}

## Method

Each image was cropped to its scanned area and resized to {rows} x {columns} pixels. Convolutional
heads were trained on features of the frozen encoder {encoder} (DINOv2; Oquab and colleagues, 2023,
arXiv:2304.07193), with cross-entropy and Dice loss, and with random zoom, rotation, mirroring and
gamma. A region is outlined at {threshold:.0%} of its peak output{refinement}, and is reported if
its score is at least {min_score:g}.

## Sharing

model.json and network.onnx are the whole model. network.onnx includes the encoder's weights, whose
licence applies. The other files show your images and their names.
"""


def write_card(
    folder: Path,
    organ: Organ,
    encoder: str,
    images: Sequence[TrainingImage],
    folds: Array,
    outlines: Sequence[Array],
) -> pd.DataFrame:
    """Write `FILES` from each image's held-out outline, and return the table of scores."""
    table = pd.DataFrame(
        {
            "file": image.file,
            "frame": image.frame,
            "subject": image.subject,
            "fold": fold,
            "has_lesion": image.mask.any(),
            "has_candidate": found.any(),
            "dice": dice(found, image.mask) if image.mask.any() else np.nan,
        }
        for image, fold, found in zip(images, folds, outlines, strict=True)
    )
    write_table(table, folder / SCORES)
    worst = table.dropna(subset="dice").nsmallest(np.prod(_WORST_GRID), "dice")
    _draw_cases([(images[at], outlines[at]) for at in worst.index]).savefig(
        folder / FIGURE, dpi=100
    )
    settings, (rows, columns) = organ.postprocessing, organ.grid
    text = _TEMPLATE.format(
        name=_escape(organ.name),
        version=__version__,
        credit=organ.credit,
        summary=summarise_scores(table),
        folds=folds.max() + 1,
        worst="\n".join(
            f"| {_escape(r.file)} | {r.frame} | {r.dice:.2f} |" for r in worst.itertuples()
        ),
        limits="\n".join(f"- {limit}" for limit in _list_limits(organ, images)),
        rows=rows,
        columns=columns,
        encoder=_escape(Path(encoder).name),
        threshold=settings.core_fraction,
        refinement=" after averaging with the prompt network" if settings.prompt_weight else "",
        min_score=settings.min_score,
    )
    (folder / CARD).write_text(text, encoding="utf-8", errors="replace")
    return table


def summarise_scores(table: pd.DataFrame) -> str:
    """Describe the held-out scores in a few sentences."""
    outlined, normal = table[table["has_lesion"]], table[~table["has_lesion"]]
    sums, counts = outlined.groupby("subject")["dice"].agg(["sum", "size"]).to_numpy().T
    interval = "too few subjects for an interval"
    if len(sums) >= _MIN_SUBJECTS:
        drawn = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
        low, high = np.quantile(sums[drawn].sum(1) / counts[drawn].sum(1), [0.025, 0.975])
        interval = f"95% bootstrap interval over subjects: {low:.2f} to {high:.2f}"
    text = (
        f"The mean held-out Dice is {outlined['dice'].mean():.2f} ({interval}). It is below 0.5 in "
        f"{(outlined['dice'] < 0.5).sum()} of {len(outlined)} outlined images."
    )
    if len(normal):
        text += (
            f" {len(normal)} images had no outline and were taken to hold no lesion; "
            f"{normal['has_candidate'].sum()} of them got a candidate."
        )
    return text


def _list_limits(organ: Organ, images: Sequence[TrainingImage]) -> list[str]:
    limits = [
        "The scores hold for images like these. Another scanner or protocol may do much worse.",
        "The model does not check that an image shows the right organ.",
        "A candidate's score ranks regions, and is not a probability.",
        f"It reports at most {organ.postprocessing.max_regions} per image, which is the most "
        "lesions that any training image held.",
    ]
    if all(image.mask.any() for image in images):
        limits.append(
            "Every training image held a lesion, so the model will usually outline something even "
            "in a normal image. To teach it otherwise, add normal images with a blank roi."
        )
    if merged := sum(image.label_count > 1 for image in images):
        limits.append(f"{merged} masks had several labels, which were merged into one class.")
    return limits


def _draw_cases(cases: Sequence[tuple[TrainingImage, Array]]) -> Figure:
    figure = Figure(figsize=(12, 6), layout="constrained")
    figure.suptitle("The lowest held-out Dice. Your outline is dashed, and the model's is solid.")
    for axes, (image, found) in zip(figure.subplots(*_WORST_GRID).flat, cases, strict=True):
        axes.imshow(image.grey, cmap="gray", vmin=0, vmax=1)
        for mask, colour, style in ((image.mask, _REFERENCE, "dashed"), (found, OUTLINE, "solid")):
            if mask.any():
                axes.contour(mask, [0.5], colors=colour, linestyles=style, linewidths=1)
        title = f"{Path(image.file).name[-28:]}: {dice(found, image.mask):.2f}"
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set_axis_off()
    return figure


def _escape(text: str) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_<>\[\]|&])", r"\\\1", " ".join(text.split()))
