"""`train`, which learns to segment a user's own organ from a few outlined images."""

import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.core.kernels.morphology import keep_main_components
from specklestat.core.paths import expand_home, record_inputs
from specklestat.core.version import __version__
from specklestat.engine.folder import output_folder
from specklestat.io.results import write_atomically
from specklestat.lesions import training_card
from specklestat.lesions.bmode import resize
from specklestat.lesions.organ_segmentation import detect_lesions, outline_detection
from specklestat.lesions.organs import MODEL_FILE, Organ, OrganNetwork, Postprocessing
from specklestat.lesions.training_set import TrainingImage, read_training_set
from specklestat.stats.overlap import dice

DEFAULT_ENCODER = "facebook/dinov2-small"
NETWORK_FILE = "network.onnx"
FILES = (MODEL_FILE, NETWORK_FILE, *training_card.FILES)
CHECKPOINTS = ".training"
_FOLDS = 5
_PATCHES = 18  # Along each side of a square image. Other shapes get about as many in all.
_TOTAL_VIEWS, _VIEWS_PER_IMAGE = 600, (4, 20)  # A view's features take about 1 MB on disk.
_STEPS, _USUAL_IMAGES, _MAX_STEPS = 600, 30, 3000  # Steps grow with the root of the image count.
_SMALL_PART = (
    0.05  # A part of a mask under this fraction of the largest does not count as a lesion.
)
_FLOOR = 0.1
# Cross-validation chooses among these settings of `Postprocessing`. On a tie, the first wins.
_THRESHOLDS, _PROMPT_WEIGHTS, _MIN_SCORES = (0.5, 0.35, 0.2), (0.0, 0.5), (0.0, 0.3, 0.5, 0.7)


def train(
    manifest: PathLike | pd.DataFrame,
    output: PathLike,
    *,
    encoder: PathLike = DEFAULT_ENCODER,
    overwrite: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> pd.DataFrame:
    """Learn to segment one kind of lesion or structure from a few outlined images.

    This needs the extra ``train``. It uses an NVIDIA GPU if there is one. Thirty images take a few
    minutes on a CPU, and an interrupted run resumes when it is started again.

    Parameters
    ----------
    manifest : path or pandas.DataFrame
        A table with the columns `file`, `roi` (a mask of any kind that `read_mask` takes) and
        `subject`. A blank `roi`, or an empty mask, marks an image without a lesion. All labels
        other than 0 are one class. Further columns may give the options of `read`.
    output : path
        The folder for the model, which `locate` then takes as `model`. The model runs without
        PyTorch and without the model hub.
    encoder : str or path
        A pretrained DINOv2: its name on the model hub, or a folder that holds it.
    overwrite : bool
        Replace a model that is already in the folder.
    progress : callable, optional
        It is called with the work that is done and the total, as two whole numbers.

    Returns
    -------
    pandas.DataFrame
        A row for each image, with the `dice` that it got while its subject was held out. The folder
        has the same table in held-out.csv, and a summary with the worst cases in model-card.md.

    Notes
    -----
    The subjects are divided into five folds. For each fold, a small head is trained on the frozen
    encoder's features of the other folds' images, and then segments that fold's images. Those
    held-out results choose the threshold, and give the scores. The model averages the five heads.

    References
    ----------
    Oquab and colleagues (2023). DINOv2: Learning robust visual features without supervision.
    arXiv:2304.07193

    Examples
    --------
    >>> scores = train("nodules.csv", "thyroid")  # doctest: +SKIP
    >>> found = sst.locate(sst.read("new.dcm"), model="thyroid")  # doctest: +SKIP
    """
    output = expand_home(output)
    with record_inputs(), output_folder(output, FILES, overwrite=overwrite, certain=FILES) as new:
        images, backend = read_training_set(manifest), _import_backend()
        with backend.configure_torch():
            network = backend.PatchEncoder(encoder).to(backend.choose_device())
            checkpoints = _open_checkpoints(output / CHECKPOINTS, images, str(encoder))
            run = _CrossValidation(backend, network, images, checkpoints, progress)
            heads, maps = run.fit()
            backend.export_onnx(network, heads, run.shape, new / NETWORK_FILE)
        settings, outlines = choose_postprocessing(images, maps, run.advance)
        sha256 = hashlib.sha256((new / NETWORK_FILE).read_bytes()).hexdigest()
        stored = OrganNetwork(NETWORK_FILE, run.shape, ["lesion"], sha256)
        credit = f"{len(images)} images of {len({image.subject for image in images})} subjects"
        organ = Organ(output.resolve().name, output, [stored], run.shape, settings, credit)
        organ.write(new / MODEL_FILE)
        table = training_card.write_card(new, organ, str(encoder), images, run.folds, outlines)
    shutil.rmtree(output / CHECKPOINTS, ignore_errors=True)
    return table


def _import_backend() -> ModuleType:
    try:
        from specklestat.lesions import training_network
    except ImportError as error:
        raise InputError(
            f"Training needs PyTorch, transformers and onnx, and {error.name} cannot be imported.",
            "Install specklestat with its extra train, as in: pip install '.[train]'.",
        ) from error
    return training_network


def _open_checkpoints(root: Path, images: Sequence[TrainingImage], encoder: str) -> Path:
    """Find the folder of an interrupted run on exactly these data, or else start an empty one."""
    fingerprint = hashlib.sha256(repr((__version__, encoder)).encode())
    for image in images:
        fingerprint.update(repr((image.subject, image.digest)).encode() + image.mask.tobytes())
    folder = root / fingerprint.hexdigest()[:16]
    if not folder.is_dir():
        shutil.rmtree(root, ignore_errors=True)
        folder.mkdir(parents=True)
    return folder


def assign_folds(images: Sequence[TrainingImage]) -> Array:
    """Give each image a fold. A subject stays in one fold, and every fold has an outlined image."""
    table = pd.DataFrame([(each.subject, each.mask.any()) for each in images])
    subjects = table.groupby(0)[1].agg(["any", "size"]).sample(frac=1, random_state=0)
    sizes, fold_of = np.zeros(min(_FOLDS, subjects["any"].sum())), {}
    for subject, size in subjects.sort_values(["any", "size"], ascending=False)["size"].items():
        fold_of[subject] = int(sizes.argmin())
        sizes[fold_of[subject]] += size
    return np.array([fold_of[image.subject] for image in images])


@dataclass
class _CrossValidation:
    """Trains one head for each fold. It saves each image's features and each finished head."""

    backend: ModuleType
    encoder: Any
    images: Sequence[TrainingImage]
    checkpoints: Path
    progress: Callable[[int, int], object] | None

    def __post_init__(self) -> None:
        count = len(self.images)
        aspect = np.median([image.grey.shape[1] / image.grey.shape[0] for image in self.images])
        stretch = math.sqrt(np.clip(aspect, 0.5, 2))
        self.patches = round(_PATCHES / stretch), round(_PATCHES * stretch)
        self.shape = self._scale_patches(self.encoder.patch_size)
        self.folds = assign_folds(self.images)
        self.views = int(np.clip(_TOTAL_VIEWS // count, *_VIEWS_PER_IMAGE))
        self.steps = min(round(_STEPS * math.sqrt(count / _USUAL_IMAGES)), _MAX_STEPS)
        self._done = 0.0

    def _scale_patches(self, factor: int) -> tuple[int, int]:
        return factor * self.patches[0], factor * self.patches[1]

    def advance(self, percent: float) -> None:
        """Report that a further part of the whole run is done."""
        self._done += percent
        if self.progress:
            self.progress(round(self._done), 100)

    def fit(self) -> tuple[list[Any], list[Array]]:
        """Return the heads, and each image's probability map from the head that never saw it."""
        features, masks = self._encode_images()
        heads, fold_count = [], self.folds.max() + 1
        # The first two views of an image are the image itself and its mirror image.
        views = np.arange(len(features)).reshape(len(self.images), -1)
        for fold in range(fold_count):
            head = self.backend.create_head(self.encoder.width, seed=fold)
            if (path := self.checkpoints / f"head-{fold}.safetensors").exists():
                head.load(path)
                self.advance(45 / fold_count)
            else:
                for _ in head.fit(features, masks, views[self.folds != fold].ravel(), self.steps):
                    self.advance(45 / fold_count / self.steps)
                with write_atomically(path, overwrite=True) as partial:
                    head.save(partial)
            heads.append(head)
        maps = [
            heads[fold].predict(features[own[:2]])
            for fold, own in zip(self.folds, views, strict=True)
        ]
        return heads, [resize(each, self.shape) for each in maps]

    def _encode_images(self) -> tuple[Array, Array]:
        """Compute the features and the mask of every view. The features are kept on disk."""
        per_image, path = 2 + self.views, self.checkpoints / "features.npy"
        shape = (len(self.images) * per_image, *self.patches, self.encoder.width)
        is_done = [(self.checkpoints / f"image-{at}").exists() for at in range(len(self.images))]
        if not any(is_done) and shutil.disk_usage(path.parent).free < (
            size := 2 * math.prod(shape)
        ):
            raise InputError(
                f"Training needs {size / 1e9:.1f} GB of temporary space in the model's folder.",
                "Free some space.",
                "Choose another `output=`.",
            )
        features = np.lib.format.open_memmap(
            path, "r+" if any(is_done) else "w+", np.float16, shape
        )
        masks, mask_shape = [], self._scale_patches(self.backend.OUTPUTS_PER_PATCH)
        for at, image in enumerate(self.images):
            plain = np.array([resize(each, self.shape) for each in (image.grey, image.mask)])
            augmented = self.backend.augment(
                image.grey, image.mask, self.shape, self.views, seed=at
            )
            views = np.concatenate([[plain, plain[..., ::-1]], augmented])
            masks += [resize(mask, mask_shape) for mask in views[:, 1]]
            if not is_done[at]:
                features[at * per_image : (at + 1) * per_image] = self.encoder.encode(views[:, 0])
                features.flush()
                (self.checkpoints / f"image-{at}").touch()
            self.advance(40 / len(self.images))
        return np.asarray(features), np.array(masks)


def choose_postprocessing(
    images: Sequence[TrainingImage], maps: Sequence[Array], advance: Callable[[float], None]
) -> tuple[Postprocessing, list[Array]]:
    """Choose the settings under which the held-out maps score best. Also return their outlines."""
    counts = [ndimage.label(keep_main_components(image.mask, _SMALL_PART))[1] for image in images]
    best: tuple[float, Postprocessing, list[Array]] | None = None
    choices = list(product(_THRESHOLDS, _PROMPT_WEIGHTS))
    for threshold, weight in choices:
        odds = (1 - threshold) / threshold  # This moves the outline from 0.5 to the threshold.
        settings = Postprocessing(_FLOOR, threshold, _FLOOR, weight, odds, 0, max(counts))
        found = [_outline(*pair, settings) for pair in zip(images, maps, strict=True)]
        for min_score in _MIN_SCORES:
            outlines = [score_map >= min_score for score_map in found]
            # An image without a lesion scores 1 if nothing is found in it.
            scores = [dice(own, image.mask) for own, image in zip(outlines, images, strict=True)]
            mean = float(np.nan_to_num(scores, nan=1).mean())
            if best is None or mean > best[0]:
                best = mean, replace(settings, min_score=min_score), outlines
        advance(15 / len(choices))
    assert best
    return best[1], best[2]


def _outline(image: TrainingImage, probability: Array, settings: Postprocessing) -> Array:
    """Segment an image as `locate` would. Each region holds its score, and the rest holds -1."""
    scores = np.full(image.grey.shape, -1, np.float32)
    for detection in detect_lesions({"lesion": probability}, settings)[::-1]:
        scores[outline_detection(image.grey, detection, settings) > 0.5] = detection.score
    return scores
