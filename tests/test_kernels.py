"""The backend against the NumPy oracle. test_process.py reruns this for other CPUs."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import oracle
from fastmlp import Network, autocast, use_threads
from fastmlp.backend import RULES, Optimizer, Regularization
from fastmlp.backend.language import where
from fastmlp.nn.activations import ACTIVATIONS, derivative_of
from fastmlp.nn.losses import OUTPUTS

widths = st.one_of(st.integers(1, 20), st.integers(1, 140), st.sampled_from([16, 64, 255, 300]))
sizes = st.lists(widths, min_size=2, max_size=5)
rows = st.one_of(st.integers(1, 20), st.integers(1, 700))
seeds = st.integers(0, 2**31)
dtypes = st.sampled_from([np.float32, np.float64])


def problem(sizes, m, seed, activation="tanh", output="softmax", dtype=np.float64):
    random = np.random.default_rng(seed)
    net = Network(sizes, activation, output, dtype=dtype, seed=seed)
    X = random.normal(size=(m, sizes[0])).astype(dtype)
    return net, X, random.random((m, sizes[-1])).astype(dtype), random


def assert_close(actual, expected, dtype):
    tolerance = 3e-4 if dtype == np.float32 else 1e-11
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1e-2))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@settings(max_examples=20)
@given(sizes, rows, seeds, dtypes, st.booleans())
def test_cost_gradient_and_predictions(activation, output, sizes, m, seed, dtype, weighted):
    net, X, Y, random = problem(sizes, m, seed, activation, output, dtype)
    weights = random.random(m) if weighted else None
    cost, gradient = net.cost_and_gradient(X, Y, 0.7, sample_weight=weights)
    expected, gradients = oracle.cost_and_gradients(
        net.thetas, X, Y, 0.7, activation, output, weights
    )
    assert_close(cost, expected, dtype)
    assert_close(gradient, oracle.flatten(gradients), dtype)
    assert_close(net.forward(X), oracle.predict(net.thetas, X, activation, output), dtype)
    inputs, _, logits = oracle.forward(net.thetas, X, activation)
    assert_close(net.logits(X), logits, dtype)
    if len(sizes) > 2:
        assert_close(net.hidden(X), inputs[-1][:, 1:], dtype)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "gradient_only"])
@settings(max_examples=25)
@given(sizes, st.integers(1, 400), st.floats(0.3, 4), seeds)
def test_updates_with_a_short_last_batch(rule, sizes, batch, batches, seed):
    m = max(1, int(batch * batches))
    net, X, Y, random = problem(sizes, m, seed)
    twin, order = net.copy(), random.permutation(m)
    rates = random.uniform(0.001, 0.01, -(-m // batch))
    l2, settings = Regularization(batch_l2=0.3), {"beta1": 0.8, "beta2": 0.95, "epsilon": 1e-4}
    optimizer = Optimizer(net.architecture, net.parameters, rule, l2, **settings)
    cost = optimizer.train_steps(net.examples(X, Y), order, batch, rates)

    reference, expected = oracle.Optimiser(rule, 0.8, 0.95, 1e-4), 0
    for start, rate in zip(range(0, m, batch), rates, strict=True):
        some = order[start : start + batch]
        J, gradients = oracle.cost_and_gradients(
            twin.thetas, X[some], Y[some], 0.3, "tanh", "softmax"
        )
        twin.parameters += reference.step(oracle.flatten(gradients), rate)
        expected += J * len(some) / m
    assert_allclose(cost, expected, rtol=1e-9)
    assert_allclose(net.parameters, twin.parameters, atol=1e-9)


@settings(max_examples=30)
@given(sizes, st.sampled_from([1, 7, 64, 200, 500, 1300]), seeds, dtypes)
def test_threads_change_nothing(sizes, batch, seed, dtype):
    results = []
    for threads in (1, 2, 3):
        net, X, Y, random = problem(sizes, 2 * batch + 3, seed, "relu", dtype=dtype)
        l2, settings = Regularization(l2=0.01), {"beta1": 0.9, "beta2": 0.99, "epsilon": 1e-8}
        optimizer = Optimizer(net.architecture, net.parameters, "adam", l2, **settings)
        with use_threads(threads):
            cost = optimizer.train_steps(
                net.examples(X, Y), random.permutation(len(X)), batch, 0.01
            )
            results.append(
                np.r_[cost, net.parameters, *net.cost_and_gradient(X, Y), net.forward(X).ravel()]
            )
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_a_batch_too_large_for_one_workspace_of_a_wide_network():
    net, X, Y, _ = problem([1500, 1500, 1500, 2], 1100, 0, dtype=np.float32)
    expected = oracle.cost_and_gradients(net.thetas, X, Y, 1.0, "tanh", "softmax")[1]
    with use_threads(2):
        assert_close(net.cost_and_gradient(X, Y, 1.0)[1], oracle.flatten(expected), np.float32)


@given(widths, rows, seeds, dtypes)
def test_bytes_scaling_and_class_numbers(width, m, seed, dtype):
    net, _, _, random = problem([width, 9, 21], m, seed, dtype=dtype)
    X, y = random.integers(0, 256, (m, width), np.uint8), random.integers(0, 21, m)
    scaling = np.stack([random.uniform(0, 255, width), random.uniform(0, 0.02, width)])
    gradient = net.objective.loss_and_gradient(net.examples(X, classes=y, scaling=scaling), 0)[1]
    scaled = (X - scaling[0]) * scaling[1]
    assert_close(gradient, net.cost_and_gradient(scaled, np.eye(21)[y])[1], dtype)
    assert_close(net.predictor.predict(X, scaling=scaling), net.forward(scaled), dtype)


def over_the_whole_range(activation, dtype, middle):
    """An activation's values and the oracle's, at every magnitude and closely around 0."""
    z = np.geomspace(1e-20, 1e30, 4000)
    z = np.r_[-z, 0, z, middle].astype(dtype)
    net = Network.from_thetas([[[0, 1]], [[0, 1]]], activation, dtype=dtype)
    return net.hidden(z[:, None])[:, 0], oracle.ACTIVATIONS[activation](z.astype(np.float64))[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_activations_are_accurate_over_the_whole_range(activation, dtype):
    actual, expected = over_the_whole_range(activation, dtype, np.linspace(-80, 80, 4001))
    info = np.finfo(dtype)
    assert_allclose(actual, expected, rtol=4 * info.eps, atol=4 * info.tiny)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_smooth_activations_are_accurate(activation, dtype):
    actual, expected = over_the_whole_range(activation, dtype, np.linspace(-40, 40, 8001))
    eps = np.finfo(dtype).eps  # far in the left tail, rounding z**2 costs relative accuracy
    assert_allclose(actual, expected, rtol=16 * eps, atol=eps / 100)


@settings(max_examples=20)
@given(st.lists(st.sampled_from(list(ACTIVATIONS)), min_size=2, max_size=4), rows, seeds, dtypes)
def test_an_activation_for_each_layer(names, m, seed, dtype):
    net, X, Y, _ = problem([7, *range(30, 30 + len(names)), 3], m, seed, names, dtype=dtype)
    expected, gradients = oracle.cost_and_gradients(net.thetas, X, Y, 0.7, names, "softmax")
    cost, gradient = net.copy().cost_and_gradient(X, Y, 0.7)
    assert_close(np.r_[cost, gradient], np.r_[expected, oracle.flatten(gradients)], dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
@pytest.mark.parametrize("logit", [40, 1e4, 1e30])
def test_a_saturated_unit_has_a_finite_cost(logit, output, dtype):
    net = Network.from_thetas([[[logit, 0], [0, 0]]], output=output, dtype=dtype)
    cost, gradient = net.cost_and_gradient([[1.0]], [[0, 1]])
    assert cost == pytest.approx(logit + (np.log(2) if output == "sigmoid" else 0))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_weights_are_not_hidden(activation, output):
    net, X, Y, _ = problem([3, 4, 2], 5, 0, activation, output)
    net.parameters[5] = np.nan
    assert np.isnan(net.cost(X, Y))
    assert np.isnan(net.forward(X)).all()


@settings(max_examples=60)
@given(sizes, rows, seeds, dtypes, st.floats(0, 1), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_rows_read_in_place_are_as_if_copied(sizes, m, seed, dtype, density, bad):
    net, X, _, random = problem(sizes, m, seed, "sigmoid", dtype=dtype)
    X *= random.random(X.shape) < density
    unchanged = np.repeat([[0], [1]], sizes[0], axis=1)  # rows to be scaled are copied
    assert_array_equal(net.forward(X), net.predictor.predict(X, scaling=unchanged))
    row, column = random.integers(X.shape)
    X[row, column], net.weights[0][1 + column] = bad, 0
    with pytest.raises(ValueError, match=f"row {row}, column {column} "):
        net.forward(X)


def test_any_memory_layout_gives_the_same_result():
    net, X, Y, _ = problem([6, 5, 3], 40, 0)
    frozen = X.copy()
    frozen.flags.writeable = False
    wide = np.repeat(X, 2, axis=1)
    forms = np.asfortranarray(X), wide[:, ::2], np.hstack([X, X])[:, :6], X[::-1].copy()[::-1]
    for same in (*forms, frozen, X.astype(">f8"), X.tolist(), X.astype(object)):
        assert_array_equal(net.forward(same), net.forward(X))
        assert net.cost(same, np.asfortranarray(Y)) == net.cost(X, Y)


@settings(max_examples=40)
@given(sizes, rows, seeds, dtypes, st.sampled_from([0, 0.03, 0.5]), st.integers(1, 3))
def test_sparse_rows_equal_dense_ones(sizes, m, seed, dtype, density, threads):
    net, X, Y, random = problem(sizes, m, seed, dtype=dtype)
    X *= random.random(X.shape) < density
    with use_threads(threads):
        cost, gradient = net.cost_and_gradient(sparse.csc_array(X), Y, 0.5)
        assert_close(net.forward(sparse.csr_matrix(X)), net.forward(X), dtype)
    assert_close(cost, net.cost(X, Y, 0.5), dtype)
    assert_close(gradient, net.cost_and_gradient(X, Y, 0.5)[1], dtype)


def test_bad_sparse_rows_are_refused():
    X = sparse.csr_array(np.array([[0, 0, 1], [0, 0, 0], [0, np.nan, 2]]))
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        Network([3, 2]).forward(X)
    X.indices[0] = 3
    with pytest.raises(ValueError, match="damaged"):
        Network([3, 2]).forward(X)


wide = st.lists(st.one_of(st.integers(33, 200), st.integers(33, 700)), min_size=3, max_size=4)
densities = st.sampled_from([0, 0.01, 0.1, 0.3, 0.5, 0.8, 1])


def with_zeros(sizes, m, seed, density, dtype):
    """A ReLU network whose inputs and hidden units are not zero about so often."""
    net, X, Y, random = problem(sizes, m, seed, "relu", dtype=dtype)
    X *= random.random(X.shape) < density
    for l, theta in enumerate(net.thetas[:-1]):
        z = oracle.forward(net.thetas[: l + 1], X, "relu")[2]
        theta[:, 0] -= np.quantile(z, 1 - density) + {0: 1, 1: -1}.get(density, 1e-3)
    return net, X, Y


@settings(max_examples=40)
@given(wide, rows, seeds, densities, st.sampled_from([1, 2, 3, 7, 16, 64]))
def test_any_density_of_zeros(sizes, m, seed, density, threads):
    net, X, Y = with_zeros(sizes, m, seed, density, np.float64)
    expected, gradients = oracle.cost_and_gradients(net.thetas, X, Y, 0.7, "relu", "softmax")
    with use_threads(threads):
        cost, gradient = net.cost_and_gradient(X, Y, 0.7)
        assert_close(net.forward(X), oracle.predict(net.thetas, X, "relu", "softmax"), np.float64)
    assert_close(cost, expected, np.float64)
    assert_close(gradient, oracle.flatten(gradients), np.float64)


@pytest.fixture(scope="module")
def nearly_relu():
    """It gives no zeros to skip, but numbers that are lost in any sum."""

    def nearly_relu(z):
        return where(z > 0, z, 1e-18)

    @derivative_of(nearly_relu)
    def derivative(z, a):
        return where(z > 0, 1.0, 1e-18)

    yield "nearly_relu"
    del ACTIVATIONS["nearly_relu"]


@settings(max_examples=30)
@given(wide, rows, seeds, densities, st.sampled_from([1, 2, 5]))
def test_skipping_zeros_changes_no_bit(nearly_relu, sizes, m, seed, density, threads):
    net, X, Y = with_zeros(sizes, m, seed, density, np.float32)
    dense, full = Network.from_thetas(net.thetas, nearly_relu, "softmax", dtype=X.dtype), X.copy()
    full[X == 0] = 1e-18
    with use_threads(threads):
        gradient, logits = net.cost_and_gradient(X, Y)[1], net.logits(X)
    assert_allclose(gradient, dense.cost_and_gradient(full, Y)[1], rtol=0, atol=1e-14)
    assert_allclose(logits, dense.logits(full), rtol=0, atol=1e-14)


@pytest.mark.parametrize("precision", [contextlib.nullcontext, autocast])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("layer", [0, 1])
def test_a_bad_weight_is_not_hidden_behind_zeros(layer, bad, precision):
    net, X, Y = with_zeros([300, 200, 200, 5], 200, 0, 0.05, np.float32)
    X[:, 7], net.thetas[0][7] = 0, np.r_[-1, np.zeros(300)]  # input 7 and hidden unit 7 are zero
    net.thetas[layer][3, 1 + 7] = bad
    with precision():
        assert np.isnan(net.forward(X)).all()
        assert np.isnan(net.forward(X[:1])).all()
        assert np.isnan(net.cost_and_gradient(X, Y)[0])
