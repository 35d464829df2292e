"""Dropout, label smoothing, weight decay and the losses' settings, under the gradient check."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmlp import Network, check_gradient, use_threads
from fastmlp.engine.data import Examples
from fastmlp.engine.learning import Manner, Plan, optimiser
from fastmlp.kernels.activations import ACTIVATIONS
from fastmlp.kernels.losses import OUTPUTS

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(9, 4)), RANDOM.random((9, 3))


def noisy(net, X, Y, manner, step=0):
    """The cost and gradient of one update, whose dropout is fixed by its number."""
    examples, state = Examples(net.architecture, X, Y), optimiser(net.parameters, "keep", seed=7)
    state.steps[0] = step
    plan = Plan(net.architecture, state, len(Y), examples.density, manner)
    return plan.run(examples, np.arange(len(Y)), 0.0), state.first_moment


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_with_dropout_and_smoothing(activation, output, form):
    net = Network([4, 6, 5, 3], activation, output, loss_setting=0.3)

    def function(parameters):
        net.parameters = parameters
        return noisy(net, form(X), Y, Manner(dropout=0.3, input_dropout=0.2, smoothing=0.1))

    assert check_gradient(function, net.parameters.copy())


@pytest.mark.parametrize("manner", [Manner(dropout=0.25), Manner(input_dropout=0.25)])
def test_dropout_drops_its_share_and_keeps_the_mean(manner):
    net = Network.from_thetas(
        [np.eye(2001)[1:], np.r_[0, np.ones(2000)][None]], "identity", "absolute"
    )
    first, second = (
        noisy(net, np.ones((1, 2000)), np.zeros((1, 1)), manner, t)[1][-2000:] for t in (0, 1)
    )
    assert_allclose(np.unique(first), [0, 4 / 3])
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.07


def test_dropout_is_the_same_on_any_threads():
    net, X = Network([300, 200, 100, 3], "relu"), RANDOM.normal(size=(40, 300))
    gradients = []
    for threads in (1, 2, 3):
        with use_threads(threads):
            gradients.append(noisy(net, X, np.ones((40, 3)), Manner(0.3, 0.2))[1])
    assert_array_equal(gradients[1:], gradients[:2])


def test_smoothing_is_a_change_of_targets():
    net, classes = Network([4, 3], output="softmax"), Y.argmax(axis=1)
    plan = Plan(
        net.architecture, optimiser(net.parameters, "keep"), 9, manner=Manner(smoothing=0.3)
    )
    cost = plan.run(Examples(net.architecture, X, classes=classes), np.arange(9), 0.0)
    assert cost == pytest.approx(net.cost(X, 0.7 * np.eye(3)[classes] + 0.1))


def test_weight_decay_is_decoupled_and_spares_the_bias():
    nets = [Network([4, 3]) for _ in range(3)]
    for net, decay in zip(nets, (0, 0.5), strict=False):
        state = optimiser(net.parameters, "adam", beta1=0.9, beta2=0.99, epsilon=1e-8, decay=decay)
        Plan(net.architecture, state, 9).run(Examples(net.architecture, X, Y), np.arange(9), 0.1)
    plain, decayed, start = (net.layers[0] for net in nets)
    assert_allclose(plain - decayed, 0.05 * start * (np.arange(5) > 0)[:, None], atol=1e-15)
