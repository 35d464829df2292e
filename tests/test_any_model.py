"""Every function that takes a model takes an estimator, a `Model` or a `Network`."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network

import fastmlp
from fastmlp.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def rows(digits):
    return digits[0][::10], digits[1][::10]


@pytest.fixture(scope="module", params=["network", "model", "estimator", "drop-in", "scikit-learn"])
def fitted(request, rows):
    """A model of the digits, and its own predictions."""
    (X, y), kind = rows, request.param
    if kind in ("network", "model"):
        net = fastmlp.Network([400, 12, 10])
        fastmlp.train(net, X, np.eye(10)[y - 1], epochs=30)
        return fastmlp.Model.from_network(net) if kind == "model" else net, net.forward(X).argmax(
            1
        ) + 1
    if kind == "estimator":
        model = fastmlp.Classifier(12, epochs=20, random_state=0).fit(X.reshape(-1, 20, 20), y)
    else:
        cls = MLPClassifier if kind == "drop-in" else neural_network.MLPClassifier
        model = cls(12, solver="lbfgs", max_iter=20, random_state=0).fit(X, y)
    return model, model.predict(X)


@pytest.mark.filterwarnings("ignore:the model was trained on")
def test_scores_pages_and_exports(fitted, rows, tmp_path):
    (model, predicted), (X, y) = fitted, rows
    np.savez(tmp_path / "a.npz", X=X, y=y)
    data = fastmlp.read_data(tmp_path / "a.npz", model=model, labelled=True)
    accuracy = np.mean(predicted == y)
    assert fastmlp.evaluate(model, X, y).accuracy == pytest.approx(accuracy)
    assert fastmlp.evaluate(model, X, np.eye(10)[y - 1]).accuracy == pytest.approx(accuracy)
    assert fastmlp.evaluate_on(model, data).accuracy == pytest.approx(accuracy)
    assert_array_equal(fastmlp.predict_table(model, data)["prediction"], predicted)
    fastmlp.write_predictions(model, data, tmp_path / "a.csv")
    assert_array_equal(np.loadtxt(tmp_path / "a.csv", skiprows=1), predicted)
    assert fastmlp.write_report(model, tmp_path / "a.html", data)
    assert max(fastmlp.permutation_importance(model, X[:50], y[:50]).values()) > 0
    assert fastmlp.plot_hidden_units(model).axes
    assert fastmlp.plot_mistakes(model, X, np.roll(y, 50)).axes
    fastmlp.export(model, tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    dtype = np.float32 if "float" in session.get_inputs()[0].type else np.float64
    assert_array_equal(session.run(None, {"X": X.astype(dtype)})[0], predicted)


def test_gradient_checks(fitted, rows):
    model, (X, y) = fitted[0], rows
    Y = np.eye(10)[y - 1] if isinstance(model, fastmlp.Network) else y
    assert fastmlp.check_gradient(model, X[::20], Y[::20], lam=1.0)


def test_drop_ins_for_numbers_and_several_labels(rows):
    X, Y = rows[0], np.c_[rows[1] > 5, rows[1] % 2] * 1
    regressor = MLPRegressor(max_iter=20, random_state=0).fit(X, Y)
    assert_allclose(fastmlp.evaluate(regressor, X, Y).r2, regressor.score(X, Y))
    classifier = MLPClassifier(max_iter=20, random_state=0).fit(X, Y)
    assert_allclose(fastmlp.evaluate(classifier, X, Y).accuracy, classifier.score(X, Y))


def test_what_is_no_model_is_named(rows):
    with pytest.raises(ValueError, match="this Classifier is not a fitted"):
        fastmlp.evaluate(fastmlp.Classifier(), *rows)
    with pytest.raises(TypeError, match="not str"):
        fastmlp.evaluate("model.safetensors", *rows)
