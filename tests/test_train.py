import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastmlp import DivergenceError, Network, train
from fastmlp.model.recipe import SOLVERS


@pytest.fixture
def small(digits):
    return digits[0][::10], np.eye(10)[digits[1][::10] - 1]


@pytest.mark.parametrize(
    ("settings", "cost", "accuracy"),
    [
        ({"solver": "gd", "step_size": 2, "epochs": 500}, 0.49, 0.95),
        ({"solver": "tnc", "epochs": 400}, 0.315, 0.995),
    ],
)
def test_published_training_results(digits, settings, cost, accuracy):
    (X, y), net = digits, Network([400, 25, 10], init="uniform")
    train(net, X, np.eye(10)[y - 1], lam=1.0, **settings)
    assert net.cost(X, np.eye(10)[y - 1], 1.0) == pytest.approx(cost, abs=0.015)
    assert np.mean(net.forward(X).argmax(axis=1) + 1 == y) == pytest.approx(accuracy, abs=0.006)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_learns_the_same_on_any_threads(small, solver, dtype):
    nets = [Network([400, 25, 10], dtype=dtype) for _ in range(2)]
    for threads, net in enumerate(nets, 1):
        history = train(net, *small, solver, lam=1.0, epochs=120, threads=threads)
    assert_array_equal(*(net.parameters for net in nets))
    assert history.costs[-1] == pytest.approx(net.cost(*small, 1.0), rel=0.03)
    assert history.costs[-1] < 1.6
    assert "limit of 120" in history.stop_reason


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_callback_can_stop_it(small, solver):
    history = train(Network([400, 5, 10]), *small, solver, callback=lambda h: h.epochs == 3)
    assert (history.epochs, history.stop_reason) == (3, "stopped by the callback")


@pytest.mark.parametrize("solver", ["lbfgs", "cg", "tnc"])
def test_convergence_on_least_squares(solver):
    X, Y = np.random.default_rng(0).normal(size=(2, 50, 3))
    net = Network([3, 3], output="linear")
    assert train(net, X, Y, solver).converged
    assert pytest.approx(np.linalg.lstsq(np.c_[np.ones(50), X], Y)[0], abs=1e-4) == net.thetas[0].T


def test_divergence_names_the_epoch_and_restores_the_network(small):
    net = Network([400, 25, 10], "identity", "linear")
    before = net.parameters.copy()
    with pytest.raises(DivergenceError, match=r"epoch \d+.*Lower the learning rate"):
        train(net, *small, "sgd", step_size=100)
    assert_array_equal(net.parameters, before)


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "newton"},
        {"epochs": 0},
        {"lam": np.nan},
        {"step_size": 1},
        {"solver": "gd", "batch_size": 10},
        {"solver": "sgd", "step_size": 0},
        {"solver": "adam", "momentum": 1},
        {"threads": 0},
    ],
)
def test_bad_settings_are_refused(small, settings):
    with pytest.raises(ValueError, match=r"must be|has no"):
        train(Network([400, 5, 10]), *small, **settings)
