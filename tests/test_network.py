"""The exercise's published values, and Network's interface."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import fastmlp
from fastmlp import Network
from fastmlp.gradcheck.small import small_problem


@pytest.mark.parametrize(
    ("lam", "cost"), [(0, 0.287629165161), (1, 0.383769859091), (3, 0.57605124695)]
)
def test_published_cost_and_accuracy(data, digits, lam, cost):
    weights, (X, y) = loadmat(data / "exercise/ex4weights.mat"), digits
    net = Network.from_thetas([weights["Theta1"], weights["Theta2"]])
    assert net.cost(X, np.eye(10)[y - 1], lam) == pytest.approx(cost, abs=1e-11)
    assert np.mean(net.forward(X).argmax(axis=1) + 1 == y) == 0.9752


def test_bundled_digits_are_the_exercises(data, digits):
    theirs = loadmat(data / "exercise/ex4data1.mat")
    assert_allclose(digits[0], theirs["X"], atol=1e-13)
    assert_array_equal(digits[1], theirs["y"].ravel())


@pytest.mark.parametrize(
    ("lam", "last"),
    [(0, [0.0531542052426, 0.0465597186259]), (3, [-0.00452964427015, 0.00150048381964])],
)
def test_published_gradient(lam, last):
    thetas, X, Y = small_problem()
    gradient = Network.from_thetas(thetas).cost_and_gradient(X, Y, lam)[1]
    assert_allclose(
        gradient[[0, 1, -2, -1]], [-0.00927825235799, 0.00889911959567, *last], atol=1e-11
    )


def test_sigmoid_and_its_gradient():
    assert_allclose(
        fastmlp.sigmoid_gradient([-1, -0.5, 0]), [0.19661193, 0.23500371, 0.25], atol=1e-8
    )
    assert_array_equal(fastmlp.sigmoid([-1000, 0, 1000]), [0, 0.5, 1])
    assert fastmlp.sigmoid_gradient(40) == pytest.approx(np.exp(-40), rel=1e-12, abs=0)
    assert fastmlp.sigmoid_gradient(np.uint8(1)) == pytest.approx(0.19661193)


def test_parameters_and_thetas_are_one_storage():
    net, X = Network([3, 5, 2]), np.ones((1, 3))
    assert_array_equal(net.parameters, np.concatenate([t.ravel("F") for t in net.thetas]))
    net.forward(X)
    net.thetas[1][:] = 0
    assert_array_equal(net.forward(X), [[0.5, 0.5]])
    net.thetas[0] = np.ones((5, 4))
    net.thetas[0] -= 0.25
    assert_array_equal(net.parameters[:20], 0.75)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda n: pickle.loads(pickle.dumps(n))]
)
def test_copies_are_independent(clone):
    net, X = Network([3, 5, 2], "relu", "softmax", dtype="float32"), np.ones((2, 3))
    expected, twin = net.forward(X), clone(net)
    net.parameters[:] = 0
    assert_array_equal(twin.forward(X), expected)


def test_start_values():
    assert 0.118 < np.abs(Network([400, 25, 10]).thetas[0]).max() <= np.sqrt(6 / 425)
    assert 0.119 < np.abs(Network([400, 25, 10], init="uniform").parameters).max() <= 0.12
    assert Network([400, 25, 10], init="normal").parameters.std() == pytest.approx(0.01, rel=0.05)
    assert_array_equal(Network([4, 3], seed=5).parameters, Network([4, 3], seed=5).parameters)
    assert (Network([4, 3], seed=5).parameters != Network([4, 3], seed=6).parameters).all()


X, Y = np.ones((4, 3)), np.ones((4, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.forward(np.ones((4, 4))), "3 columns.*Leave out the column of ones"),
        (lambda net: net.forward(np.ones(3)), "a row per example"),
        (lambda net: net.forward([["a"] * 3]), "real numbers"),
        (lambda net: net.forward(np.array([[0, 0, 0], [0, np.inf, 0]])), "row 1, column 1"),
        (lambda net: net.cost(X * [1, 1, np.nan], Y), "X contains NaN at row 0, column 2"),
        (lambda net: net.cost(X, Y * np.nan), "Y contains NaN"),
        (lambda net: net.cost(X, Y[:3]), r"\(4, 2\)"),
        (lambda net: net.cost(X, np.arange(4)), "numpy.eye"),
        (lambda net: net.cost(X, 2 * Y), "from 0 to 1"),
        (lambda net: net.cost(X[:0], Y[:0]), "no rows"),
        (lambda net: net.cost(X, Y, -1), "lambda"),
        (lambda net: net.hidden(X, 1), "no hidden layer 1"),
        (lambda net: setattr(net, "parameters", [1.0]), "shape"),
        (lambda net: Network.from_thetas([np.ones((5, 4)), np.ones((2, 5))]), r"Theta2.*\(2, 6\)"),
        (lambda net: Network([3]), "two or more layers"),
        (lambda net: Network([3, 2], "swish"), "one of sigmoid"),
        (lambda net: Network([10**6, 10**7]), "GB of memory"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(Network([3, 5, 2]))
