"""Exported models, run by ONNX Runtime and by Octave."""

import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from sklearn.datasets import load_digits, load_iris

import fastmlp
from fastmlp.nn.activations import ACTIVATIONS
from helpers import passengers

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def feed(session, X):
    inputs = {}
    for given in session.get_inputs():
        values = X if given.name == "X" else X[[given.name]]
        if given.name == "booked":
            values = (values - pd.Timestamp(0)) / pd.Timedelta(days=1)
        inputs[given.name] = np.asarray(values, TYPES.get(given.type, object))
    return inputs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_activation_survives_saving_and_export(tmp_path, dtype):
    names = list(ACTIVATIONS)
    net = fastmlp.Network([5, *[9] * len(names), 2], names, "linear", dtype=dtype, init_scale=2)
    fastmlp.Model.from_network(net).save(tmp_path / "m")
    fastmlp.export(fastmlp.load(tmp_path / "m"), tmp_path / "m.onnx")
    X = np.random.default_rng(0).normal(size=(50, 5)).astype(dtype)
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})
    assert_allclose(found, net.forward(X), atol=2e-5)


@pytest.mark.parametrize(
    "kind", ["binary", "classes", "multilabel", "number", "numbers", "poisson"]
)
@pytest.mark.parametrize("form", ["frame", "numbers", "pixels", "classic"])
def test_onnx_agrees(tmp_path, form, kind):
    frame, labels = passengers(300)
    X = {"frame": frame, "numbers": frame[["age", "fare", "year"]].to_numpy() + 1e9}.get(
        form, load_digits().data[:300]
    )
    Y = np.c_[frame.fare, labels == "lost", frame.alone].astype(float)
    y = {
        "binary": labels,
        "classes": frame.index % 3 * 7,
        "multilabel": Y[:, 1:] > 0,
        "numbers": Y,
    }.get(kind, Y[:, 0])
    more = {"loss": "poisson"} if kind == "poisson" else {}
    estimator = (
        fastmlp.Classifier if kind in ("binary", "classes", "multilabel") else fastmlp.Regressor
    )
    model = estimator(
        epochs=5,
        ensemble=2,
        recipe="classic" if form == "classic" else "auto",
        random_state=0,
        **more,
    ).fit(X, y)
    fastmlp.export(model, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    if form == "frame":
        X = X.assign(sex=X.sex.str.upper(), port=X.port.where(X.index > 9, "Oslo"))
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    outputs, values = (
        session.run(None, feed(session, X)),
        model.model_.predict_values(X, warn=False),
    )
    assert_allclose(outputs[-1], values, rtol=1e-5, atol=1e-5)
    if estimator is fastmlp.Classifier:
        assert_array_equal(outputs[0], model.model_.target.decode(values))


@pytest.fixture(params=["digits", "iris"])
def classic(request, tmp_path):
    X, y = (load_digits if request.param == "digits" else load_iris)(return_X_y=True)
    y = y if request.param == "digits" else np.array(["setosa", "versicolor", "virginica"])[y]
    model = fastmlp.Classifier(recipe="classic", epochs=30, random_state=0).fit(X, y)
    fastmlp.export(model, tmp_path / "thetas.mat")
    return model, X


def test_thetas_read_back(tmp_path, classic):
    model, X = classic
    assert_array_equal(fastmlp.load(tmp_path / "thetas.mat").predict(X), model.predict(X))


@pytest.mark.skipif(not shutil.which("octave"), reason="Octave is not installed")
def test_thetas_in_octave(tmp_path, classic):
    model, X = classic
    savemat(tmp_path / "rows.mat", {"X": X})
    script = """load thetas.mat; load rows.mat; g = @(z) 1 ./ (1 + exp(-z)); one = ones(rows(X), 1);
        H = g([one g([one X] * Theta1')] * Theta2'); [~, k] = max(H, [], 2); y = labels(:)(k);
        if ischar(labels) y = labels(k, :); end; save -v7 answer.mat H y; y = k; save text.mat X y"""
    subprocess.run(
        ["octave", "-q", "--no-window-system", "--eval", script],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    answer = loadmat(tmp_path / "answer.mat")
    assert [str(label).strip().removesuffix(".0") for label in answer["y"].ravel()] == list(
        map(str, model.predict(X))
    )
    H = np.sort(answer["H"], axis=1)
    assert_allclose(
        H / H.sum(axis=1, keepdims=True), np.sort(model.predict_proba(X), axis=1), atol=1e-9
    )
    assert_array_equal(fastmlp.read_data(tmp_path / "text.mat").X, X)


def test_what_thetas_cannot_express_is_named(cli):
    fastmlp.Classifier(epochs=1).fit(*passengers()).save("m")
    error = cli.error("export", "m", "-o", "t.mat")
    assert all(words in error for words in ("ensemble", "not dense", "softmax", "categories"))
    assert ".onnx, .mat" in cli.error("export", "m", "-o", "t.pkl")


def test_one_hot_classes_in_onnx(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = fastmlp.Classifier(epochs=3, ensemble=1).fit(X, np.eye(3, dtype=int)[X.argmax(axis=1)])
    fastmlp.export(model, tmp_path / "m.onnx")
    labels, probabilities = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)
    assert (labels == model.predict(X)).all()
