"""Dropout, label smoothing, weight decay and the losses' settings, under the gradient check."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmlp import Network, check_gradient, use_threads
from fastmlp.backend import Optimizer, Regularization
from fastmlp.nn.activations import ACTIVATIONS
from fastmlp.nn.losses import OUTPUTS

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(9, 4)), RANDOM.random((9, 3))


def noisy(net, X, Y, regularization, step=0):
    """The cost and gradient of one update, whose dropout is fixed by its number."""
    optimizer = Optimizer(net.architecture, net.parameters, "gradient_only", regularization, seed=7)
    gradient, _, steps = optimizer.state
    steps[0] = step
    return optimizer.train_steps(net.examples(X, Y), np.arange(len(Y)), len(Y), 0.0), gradient


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_with_dropout_and_smoothing(activation, output, form):
    net = Network([4, 6, 5, 3], activation, output, loss_setting=0.3)

    def function(parameters):
        net.parameters = parameters
        return noisy(
            net, form(X), Y, Regularization(dropout=0.3, input_dropout=0.2, label_smoothing=0.1)
        )

    assert check_gradient(function, net.parameters.copy())


@pytest.mark.parametrize(
    "regularization", [Regularization(dropout=0.25), Regularization(input_dropout=0.25)]
)
def test_dropout_drops_its_fraction_and_keeps_the_mean(regularization):
    net = Network.from_thetas(
        [np.eye(2001)[1:], np.r_[0, np.ones(2000)][None]], "identity", "absolute"
    )
    first, second = (
        noisy(net, np.ones((1, 2000)), np.zeros((1, 1)), regularization, t)[1][-2000:]
        for t in (0, 1)
    )
    assert_allclose(np.unique(first), [0, 4 / 3])
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.07


def test_dropout_is_the_same_on_any_threads():
    net, X = Network([300, 200, 100, 3], "relu"), RANDOM.normal(size=(40, 300))
    gradients = []
    for threads in (1, 2, 3):
        with use_threads(threads):
            gradients.append(
                noisy(net, X, np.ones((40, 3)), Regularization(dropout=0.3, input_dropout=0.2))[1]
            )
    assert_array_equal(gradients[1:], gradients[:2])


def test_smoothing_is_a_change_of_targets():
    net, classes = Network([4, 3], output="softmax"), Y.argmax(axis=1)
    smoothing = Regularization(label_smoothing=0.3)
    optimizer = Optimizer(net.architecture, net.parameters, "gradient_only", smoothing)
    cost = optimizer.train_steps(net.examples(X, classes=classes), np.arange(9), 9, 0.0)
    assert cost == pytest.approx(net.cost(X, 0.7 * np.eye(3)[classes] + 0.1))


def test_weight_decay_is_decoupled_and_spares_the_bias():
    nets = [Network([4, 3]) for _ in range(3)]
    for net, decay in zip(nets, (0, 0.5), strict=False):
        settings = {"beta1": 0.9, "beta2": 0.99, "epsilon": 1e-8}
        regularization = Regularization(weight_decay=decay)
        optimizer = Optimizer(net.architecture, net.parameters, "adam", regularization, **settings)
        optimizer.train_steps(net.examples(X, Y), np.arange(9), 9, 0.1)
    plain, decayed, start = (net.weights[0] for net in nets)
    assert_allclose(plain - decayed, 0.05 * start * (np.arange(5) > 0)[:, None], atol=1e-15)
