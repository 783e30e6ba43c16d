"""Training on a user's own images. The images are simulated, and the encoder is tiny and random."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import specklestat as sst
from specklestat.lesions import training
from specklestat.lesions.training_set import TrainingImage, add_to_manifest, read_training_set

SHAPE = (96, 120)


def draw_case(seed):
    """A B-mode image with one dark disc, and the mask of that disc."""
    rng, (rows, columns) = np.random.default_rng(seed), np.indices(SHAPE)
    mask = np.hypot(rows - rng.uniform(30, 66), columns - rng.uniform(30, 90)) < rng.uniform(14, 22)
    return (np.where(mask, 40, 150) + rng.normal(0, 8, SHAPE)).astype(np.uint8), mask


def write_cases(folder, count=8):
    for number in range(count):
        grey, mask = draw_case(number)
        Image.fromarray(grey).save(folder / f"{number}.png")
        Image.fromarray(mask).save(folder / f"mask{number}.png")
    return pd.DataFrame(
        {"file": f"{n}.png", "roi": f"mask{n}.png", "subject": f"s{n % 2}"} for n in range(count)
    )


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_cases(tmp_path)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    torch, transformers, _ = map(pytest.importorskip, ("torch", "transformers", "onnx"))
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=1, image_size=56, patch_size=8
    )
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("encoder"))
    return folder


@pytest.fixture
def quick(monkeypatch):
    smaller = {"_PATCHES": 10, "_STEPS": 150, "_VIEWS_PER_IMAGE": (4, 4), "_PROMPT_WEIGHTS": [0.0]}
    for name, value in smaller.items():
        monkeypatch.setattr(training, name, value)
    sst.set_threads(1)
    yield
    sst.set_threads(None)


def set_cell(column, value):
    return lambda table: table.assign(**{column: [value, *table[column][1:]]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[:3], "at least 8 outlined images, and the manifest has 3"),
        (set_cell("roi", ""), "the manifest has 7"),
        (lambda table: table.assign(subject=["A", "a "] * 4), "of one subject"),
        (lambda table: table.drop(columns="subject"), "no subject for 0.png"),
        (lambda table: table.rename(columns={"roi": "mask"}), "has no roi"),
        (set_cell("roi", "small.png"), r"row of 0\.png.*50 x 50"),
        (set_cell("roi", "inverted.png"), "mark the background"),
        (lambda table: table.assign(roi="absent.png"), "8 rows cannot be used"),
        (set_cell("file", "1.png"), "same image under two subjects"),
        (set_cell("file", "cine.npy"), "3 frames, and the mask does not say"),
    ],
)
def test_bad_input_is_refused_before_training(table, tmp_path, change, message):
    Image.fromarray(np.tri(50, dtype=bool)).save("small.png")
    Image.fromarray(~draw_case(0)[1]).save("inverted.png")
    np.save("cine.npy", [draw_case(seed)[0] for seed in range(3)])
    with pytest.raises(sst.InputError, match=message):
        sst.train(change(table).assign(kind="bmode"), "model", encoder="never loaded")
    assert not (tmp_path / "model").exists()


def test_a_missing_extra_is_named(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "specklestat.lesions.training_network", raising=False)
    monkeypatch.delattr("specklestat.lesions.training_network", raising=False)
    with pytest.raises(sst.InputError, match=r"cannot be imported.*extra train"):
        sst.train(table, "model")


def test_an_encoder_that_cannot_be_loaded_gets_one_message(table, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "empty").mkdir()
    for source in ("empty", "nobody/not-in-the-cache"):
        with pytest.raises(sst.InputError, match=r"could not be loaded.*`encoder=`"):
            sst.train(table, "model", encoder=source)
    assert not (tmp_path / "model").exists()


@given(st.lists(st.tuples(st.integers(0, 11), st.booleans()), max_size=40))
def test_a_subject_stays_in_one_fold_and_every_fold_has_a_lesion(rows):
    rows = [(20, True), (21, True), *rows]
    images = [TrainingImage("", 0, str(s), np.ones(1), np.array([has]), 1) for s, has in rows]
    table = pd.DataFrame(rows, columns=["subject", "has"]).assign(
        fold=training.assign_folds(images)
    )
    assert (table.groupby("subject").fold.nunique() == 1).all()
    assert table.groupby("fold").has.any().all() and table.fold.nunique() >= 2


@pytest.mark.slow
def test_a_model_is_trained_resumed_and_used_without_pytorch(table, encoder, quick, run, tmp_path):
    def interrupt(done, total):
        if done > 0.7 * total:
            raise KeyboardInterrupt

    table.to_csv("few.csv", index=False, sep=";", encoding="utf-8-sig")
    with pytest.raises(KeyboardInterrupt):
        sst.train("few.csv", "model", encoder=encoder, progress=interrupt)
    [head] = tmp_path.glob("model/.training/*/head-*")
    with pytest.raises(sst.InputError, match="not a trained model"):
        sst.locate(sst.read("0.png"), model="model")
    with pytest.MonkeyPatch.context() as patch:
        loaded, backend = [], sys.modules["specklestat.lesions.training_network"]
        load = backend.SegmentationHead.load
        patch.setattr(backend.SegmentationHead, "load", lambda h, p: loaded.append(p) or load(h, p))
        patch.delattr(backend.PatchEncoder, "encode")
        assert "held-out Dice is 0." in run("train", "few.csv", "-o", "model", "--encoder", encoder)
    assert [path.name for path in loaded] == [head.name] and not head.exists()
    assert {path.name for path in tmp_path.glob("model/[!.]*")} == set(training.FILES)
    scores = pd.read_csv("model/held-out.csv")
    assert scores.dice.mean() > 0.75 and scores.groupby("subject").fold.nunique().max() == 1
    assert "usually outline something" in (tmp_path / "model/model-card.md").read_text()
    assert "already holds" in run("train", "few.csv", "-o", "model", status=1)

    grey, mask = draw_case(99)
    Image.fromarray(grey).save("new.png")
    script = (
        "import json, sys, specklestat as sst\n"
        "print(json.dumps(sst.locate(sst.read('new.png'), model='model').labels.values.tolist()))\n"
        "assert not {'torch', 'transformers', 'huggingface_hub', 'onnx'} & sys.modules.keys()"
    )
    labels = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert scenes.dice(np.array(labels), mask) > 0.75


def test_outlines_are_added_to_a_manifest_and_read_back(table, tmp_path):
    table.assign(note="007").to_csv(manifest := tmp_path / "few.csv", index=False)
    greys, masks = zip(*map(draw_case, (20, 21, 22)), strict=True)
    np.save(file := tmp_path / "cine.npy", greys)
    cine, cells = sst.read(file, kind="bmode"), {"subject": "é", "kind": "bmode", "frames": 1}
    assert add_to_manifest(manifest, file, cine[1], masks[0], cells) == 9
    assert add_to_manifest(manifest, file, cine[1], masks[1], cells) == 9
    added = read_training_set(manifest)[-1]
    assert (added.frame, added.subject) == (1, "é") and (added.mask == masks[1]).all()
    assert pd.read_csv(manifest, dtype=str).note[0] == "007"
    with pytest.raises(sst.InputError, match="as it is shown"):
        add_to_manifest(manifest, file, cine[2], masks[2], cells)
    manifest.write_text(before := "My study\n" + table.to_csv(index=False, sep=";"))
    with pytest.raises(sst.InputError, match="could change the others"):
        add_to_manifest(manifest, file, cine[1], masks[1], cells)
    assert manifest.read_text() == before
