import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import fastmlp
from fastmlp.model.serialization import _checksum
from helpers import ROOT, passengers

MODELS, RELEASED = ROOT / "tests/models", ROOT / "tests/released"


@pytest.fixture
def saved(tmp_path):
    model = fastmlp.Model.from_network(fastmlp.Network([64, 5, 10], "tanh", dtype="float32"))
    model.save(tmp_path / "model.safetensors")
    return model, tmp_path / "model.safetensors"


def rewrite(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        document = json.loads(file.metadata()["fastmlp"])
    tensors = {name: array.copy() for name, array in safetensors.numpy.load_file(path).items()}
    change(document, tensors)
    text = json.dumps(document)
    safetensors.numpy.save_file(
        tensors, path, {"fastmlp": text, "xxh3_64": _checksum(text, tensors)}
    )


def test_round_trip(saved):
    model, X = saved[0], np.random.default_rng(0).random((9, 64))
    loaded = fastmlp.load(saved[1])
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.image_shape, loaded.target.names[-1]) == (model.image_shape, "0")


def test_truncated_and_foreign_files(saved):
    path, whole = saved[1], saved[1].read_bytes()
    for content in b"", whole[:5], whole[:100], whole[:-1], pickle.dumps({}), b"a,b\n1,2\n" * 9:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastmlp model, or is cut short"):
            fastmlp.load(path)
    safetensors.numpy.save_file({"w": np.ones(3)}, path)
    with pytest.raises(ValueError, match="another program"):
        fastmlp.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document, _: document.update(version=99, model={"New": {}}), "version 99.*upgrade"),
        (lambda document, _: document.update(model={"eval": {}}), "damaged"),
        (lambda document, _: document.update(model=3), "damaged"),
        (lambda _, tensors: tensors.popitem(), "damaged"),
        (
            lambda _, tensors: tensors.update({"model.networks.0.thetas.0": np.ones((5, 9))}),
            "damaged",
        ),
    ],
)
def test_newer_and_damaged_files(saved, change, message):
    rewrite(saved[1], change)
    with pytest.raises(ValueError, match=message):
        fastmlp.load(saved[1])


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (model, path), before = saved, saved[1].read_bytes()
    model.networks[0].parameters[:] = 0
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cannot write .*model\.safetensors: No space"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_files_of_every_format_version_still_open(path):
    """Each was saved in the format version that it is named after, with its own answers for these rows."""
    model = fastmlp.load(path)
    assert_allclose(
        model.predict_values(passengers()[0][:20]), np.load(path.with_suffix(".npy")), rtol=1e-4
    )
    assert model.histories[0].epochs == 3
    assert "name" in model.left_out


def test_a_changed_byte_is_noticed(saved):
    content = bytearray(saved[1].read_bytes())
    content[-9] ^= 1
    saved[1].write_bytes(content)
    with pytest.raises(ValueError, match=r"model\.safetensors is a damaged fastmlp model"):
        fastmlp.load(saved[1])


@pytest.mark.parametrize(
    ("name", "file"), [("1-german", "german-later.csv"), ("1-plain", "plain.csv")]
)
def test_version_1_reads_files_as_its_release_did(cli, name, file):
    """Each .csv beside a model holds what that release predicted."""
    expected = pl.read_csv(RELEASED / f"{name}.csv")
    fastmlp.load(RELEASED / f"{name}.safetensors").save("saved again")
    for path in RELEASED / f"{name}.safetensors", "saved again":
        found = pl.read_csv(cli("predict", path, RELEASED / file, "--probabilities").encode())
        assert found["prediction"].equals(expected["prediction"])
        assert_allclose(found[:, 1:], expected[:, 1:], rtol=1e-5)


def test_a_released_checkpoint_and_trials_file_resume(cli):
    shutil.copy(RELEASED / "1-plain.checkpoint", "m.checkpoint")
    options = "--target 0 --recipe classic --solver adam --hidden 3 --epochs 9 --resume -o m"
    assert "Resuming from" in cli.run("train", RELEASED / "plain.csv", *options.split()).err
    assert fastmlp.load("m").histories[0].epochs == 9
    shutil.copy(RELEASED / "1-plain.trials", "trials")
    data, said = fastmlp.read_data(RELEASED / "plain.csv", 0), []
    fastmlp.sweep(
        data, {"lam": [0.0, 1.0]}, "classic", {"epochs": 5}, journal="trials", progress=said.append
    )
    assert said[0] == "1 of 2 trials done"


def test_version_1_still_knows_its_training_file(cli):
    arguments = RELEASED / "1-plain.safetensors", RELEASED / "plain.csv"
    assert cli.json("evaluate", *arguments)["training_rows"] == 32
    cli("report", *arguments, "-o", "r.html")
    assert "8 rows of plain.csv that training held out" in Path("r.html").read_text(
        encoding="utf-8"
    )
