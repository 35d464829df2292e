"""Layers, activations and losses that the backend has never seen, each defined in one place."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastmlp
from fastmlp import Network, check_gradient, use_threads
from fastmlp.backend.language import filled, where
from fastmlp.nn import activations, losses
from fastmlp.nn.layers import Dense, Layer


@dataclass(frozen=True)
class Embedding(Layer):
    """Each input is a row index into a table of its own. The parameters have three axes."""

    categories: int = 5

    @property
    def shape(self):
        return self.inputs, self.categories, self.outputs // self.inputs

    @staticmethod
    def forward(ops, A, W, units, Z):
        width, categories = W.shape[1], len(W) // (A.shape[1] - 1)
        for row in range(len(Z)):
            for j in range(Z.shape[1]):
                column, unit = divmod(units.start + j, width)
                Z[row, j] = W[column * categories + int(A[row, 1 + column]), unit]

    @staticmethod
    def backward(ops, A, W, delta, units, dA):
        """Indices have no derivative."""

    @staticmethod
    def gradient(ops, A, W, delta, rows, dW):
        width, categories = W.shape[1], len(W) // (A.shape[1] - 1)
        for k in range(len(dW)):
            column, category = divmod(rows.start + k, categories)
            for unit in range(width):
                total = dW[k, unit] if ops.accumulates else 0
                for row in range(len(A)):
                    total += (A[row, 1 + column] == category) * delta[row, column * width + unit]
                dW[k, unit] = total


@dataclass(frozen=True)
class Scale(Layer):
    """A learned factor for each input. The parameters are a vector."""

    @property
    def shape(self):
        return (self.inputs,)

    @staticmethod
    def forward(ops, A, W, units, Z):
        for row in range(len(Z)):
            for j in range(Z.shape[1]):
                Z[row, j] = A[row, 1 + units.start + j] * W[0, units.start + j]

    @staticmethod
    def backward(ops, A, W, delta, units, out):
        for row in range(len(out)):
            for j in range(out.shape[1]):
                out[row, j] = delta[row, units.start + j] * W[0, units.start + j]

    @staticmethod
    def gradient(ops, A, W, delta, rows, dW):
        for j in range(dW.shape[1] * len(dW)):
            total = dW[0, j] if ops.accumulates else 0
            for row in range(len(A)):
                total += A[row, 1 + j] * delta[row, j]
            dW[0, j] = total


def unusual(rows):
    layers = [Embedding(3, 192, "tanh"), Scale(192, 192, "silu"), Dense(192, 2)]
    random = np.random.default_rng(0)
    X, Y = random.integers(0, 5, (rows, 3)).astype(float), random.random((rows, 2))
    return Network(layers, output="linear", init="uniform", init_scale=1), X, Y


@pytest.mark.parametrize("rows", [3, 40, 3000])
def test_layers_of_other_kinds(rows):
    net, X, Y = unusual(rows)
    table, factors, W = net.weights
    Z = np.tanh(table[np.arange(3), X.astype(int)].reshape(rows, -1)) * factors
    assert_allclose(net.forward(X), W[0] + Z / (1 + np.exp(-Z)) @ W[1:], atol=1e-12)
    assert check_gradient(net, X, Y, lam=0.5)
    expected = np.r_[*net.cost_and_gradient(X, Y, 0.5)]
    assert expected[0] == pytest.approx(net.cost(X, Y, 0.5))
    for threads in 1, 2, 6, 32:
        with use_threads(threads):
            assert_array_equal(
                np.r_[*pickle.loads(pickle.dumps(net)).cost_and_gradient(X, Y, 0.5)], expected
            )


def test_what_cannot_take_a_layer_refuses_it_by_name(tmp_path):
    net, X, _ = unusual(4)
    model = fastmlp.Model.from_network(net)
    with pytest.raises(ValueError, match="does not know Embedding layers"):
        fastmlp.export(net, tmp_path / "a.onnx")
    with pytest.raises(ValueError, match="layers that are not dense"):
        fastmlp.export(net, tmp_path / "a.mat")
    with pytest.raises(ValueError, match="cannot hold Embedding or Scale layers"):
        model.save(tmp_path / "a")
    with pytest.raises(ValueError, match=r"Embedding.* cannot take sparse rows"):
        net.forward(sparse.csr_array(X))
    with pytest.raises(ValueError, match="outputs of the one before"):
        Network([Dense(3, 4), Dense(5, 2)])
    for arguments in ([Dense(3, 4), Dense(4, 2)], "relu"), ([Dense(3, 2, "tanh")],):
        with pytest.raises(ValueError, match="its own activation"):
            Network(*arguments)
    for activation in None, {"relu"}, ["cubic"]:
        with pytest.raises(ValueError, match="activation must be one of"):
            Network([3, 4, 2], activation)
    assert not list(tmp_path.iterdir())


def leaky(z):
    return where(z < 0, 0.1 * z, z)


def leaky_derivative(z, a):
    return where(z < 0, filled(z, 0.1), 1)


def quartic(z, y, _):
    cube = (z - y) * (z - y) * (z - y)
    return cube * (z - y) / 4, cube


def test_a_new_activation_and_loss_are_one_entry_each(monkeypatch, tmp_path):
    monkeypatch.setitem(activations.ACTIVATIONS, "leaky", None)  # so that they are removed again
    monkeypatch.setitem(losses.OUTPUTS, "quartic", None)
    activations.derivative_of(leaky)(leaky_derivative)
    losses.loss("quartic")(quartic)
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = fastmlp.Regressor(32, loss="quartic", recipe={"activation": "leaky"}, random_state=0)
    assert model.fit(X, X[:, 0] - X[:, 1]).score(X, X[:, 0] - X[:, 1]) > 0.9
    assert check_gradient(model, X, X[:, 2])
    model.save(tmp_path / "model")
    assert_array_equal(fastmlp.load(tmp_path / "model").predict(X), model.predict(X))
    with pytest.raises(ValueError, match="does not know the activation of leaky units"):
        fastmlp.export(model, tmp_path / "a.onnx")


def test_the_help_names_every_activation_and_loss(cli):
    names = [
        *activations.ACTIVATIONS,
        *(loss.regression_name or "" for loss in losses.OUTPUTS.values()),
    ]
    text = cli("train", "--help")
    assert [name for name in names if name not in text] == []
