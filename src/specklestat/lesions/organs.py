"""Organ models: the networks and settings that find the lesions of one organ.

A model is data. It is a JSON file beside its ONNX networks, whether specklestat ships it or
`train` wrote it. To ship another organ, put NAME.json and its networks in the folder `weights`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home

WEIGHTS = Path(__file__).with_name("weights")
MODEL_FILE = "model.json"
_FORMAT, _FORMAT_VERSION = "specklestat organ model", 1
_RETRAIN = "Give the whole folder that `specklestat train` wrote."


@dataclass(frozen=True)
class OrganNetwork:
    """One ONNX network. It takes grey levels from 0 to 1, and returns a logit for each channel.

    The channel "lesion" is required. The others are "organ" (the mask of the organ), "presence"
    (whether the image shows the organ at all) and "confidence" (whether a lesion there is real).
    """

    file: str
    shape: tuple[int, int]  # The scanned area is stretched to this size.
    channels: Sequence[str]
    sha256: str

    def __post_init__(self) -> None:
        if Path(self.file).name != self.file or "lesion" not in self.channels:
            raise ValueError("a network must lie beside its model, and have a lesion channel")


@dataclass(frozen=True)
class Postprocessing:
    """How a map of lesion probability becomes scored regions."""

    floor: float  # A region lies where the probability exceeds this.
    core_fraction: float  # Its core lies where the probability exceeds this fraction of its peak.
    full_peak: float  # A region whose peak reaches this is rescaled to a peak of 1.
    prompt_weight: float  # The share of the prompt network in the final outline.
    odds: float  # The odds of the final map are multiplied by this, which widens the outline.
    min_score: float  # A region with a lower score is set aside.
    max_regions: int
    # The intercept and weights of a logistic fit to the logits of a core's mean probability and its
    # highest confidence. Without one, the score is that mean, which is not a probability.
    calibration: Sequence[float] | None = None


@dataclass(frozen=True)
class Organ:
    """Everything that is particular to one organ."""

    name: str
    folder: Path
    networks: Sequence[OrganNetwork]
    grid: tuple[int, int]  # The networks' outputs are averaged at this size.
    postprocessing: Postprocessing
    credit: str  # It completes the sentence "The networks were trained on ...".
    citations: Sequence[str] = ()
    margins_mm: Mapping[str, float] = field(default_factory=dict)  # See `liver_region`.
    resembles_heart: bool = False  # Its networks may mistake a heart for it, so that is checked.
    typical_level: float = 0  # A darker image is first brightened to this. See `brighten`.

    @property
    def has_mask(self) -> bool:
        """Whether the organ itself is segmented, so that lesions are only sought inside it."""
        return any("organ" in network.channels for network in self.networks)

    @property
    def is_shipped(self) -> bool:
        """Whether it is a part of specklestat, and not a user's model."""
        return self.folder == WEIGHTS

    def write(self, path: Path) -> None:
        """Write the JSON file. The networks must lie beside it."""
        stored = {"format": _FORMAT, "format_version": _FORMAT_VERSION, **asdict(self)}
        del stored["folder"]
        path.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


@cache
def load_shipped_organs() -> dict[str, Organ]:
    """Load every shipped organ. Those that can tell whether an image shows them come first."""
    organs = [read_organ(path) for path in sorted(WEIGHTS.glob("*.json"))]
    return {organ.name: organ for organ in sorted(organs, key=lambda each: not each.has_mask)}


def choose_organ(organ: PathLike | None, model: PathLike | None) -> Organ | None:
    """Load the shipped organ or the user's model that the options name, if they name one.

    `organ` may also be a model's folder, because in `batch` the option `model` means another thing.
    """
    if organ is not None and model is not None:
        raise InputError("`organ=` and `model=` each choose the networks.", "Give only one.")
    shipped = load_shipped_organs()
    if isinstance(organ, str) and organ in shipped:
        return shipped[organ]
    if (source := model if organ is None else organ) is None:
        return None
    path = expand_home(source)
    if organ is not None and not path.exists():
        raise InputError(
            f"`organ=` must be one of {', '.join(sorted(shipped))}, or the folder of a model that "
            f"you trained; got {str(organ)!r}."
        )
    return read_organ(path if path.name == MODEL_FILE else path / MODEL_FILE)


def read_organ(path: Path) -> Organ:
    """Read a model's JSON file."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a trained model: it has no {path.name}.", _RETRAIN)
    try:
        stored = json.loads(path.read_bytes())
        kind, version = stored.pop("format"), stored.pop("format_version")
        if kind != _FORMAT:
            raise ValueError(f"its format is {kind!r}")
        if version <= _FORMAT_VERSION:
            return _parse_organ(stored, path.parent)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not describe a lesion model ({error}).", _RETRAIN) from None
    raise InputError(f"{path} was written by a newer specklestat.", "Upgrade specklestat.")


def _parse_organ(stored: dict[str, Any], folder: Path) -> Organ:
    networks = [
        OrganNetwork(**each | {"shape": tuple(each["shape"])}) for each in stored["networks"]
    ]
    if not networks:
        raise ValueError("it lists no network")
    parsed: dict[str, Any] = {
        "folder": folder,
        "networks": networks,
        "grid": tuple(stored["grid"]),
        "postprocessing": Postprocessing(**stored["postprocessing"]),
    }
    return Organ(**stored | parsed)
