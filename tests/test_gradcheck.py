import numpy as np
import pytest

import oracle
from fastmlp import Network, check_gradient, check_small_network
from fastmlp.gradcheck.small import small_problem
from fastmlp.nn.activations import ACTIVATIONS
from fastmlp.nn.losses import OUTPUTS

THETAS, X, Y = small_problem()
right = oracle.cost_and_gradients


def wrong_parts(result):
    assert not result
    return [(part.layer, part.kind) for part in result.parts if not part.passed]


@pytest.mark.parametrize("lam", [0, 3])
def test_the_published_difference(lam):
    for result in check_small_network(lam=lam), check_small_network(right, lam):
        assert result
        assert len(result.entries) == 38
        assert 1e-12 < result.relative_difference < 1e-10


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_and_output(activation, output):
    assert check_gradient(
        Network([3, 5, 4, 3], activation, output, dtype="float32"), 9 * X, Y, lam=1
    )


def test_every_way_to_pass_a_function():
    def flat(order):
        def function(vector):
            thetas = [
                vector[:20].reshape(5, 4, order=order),
                vector[20:].reshape(3, 6, order=order),
            ]
            cost, gradients = right(thetas, X, Y, 3)
            return cost, np.concatenate([g.ravel(order) for g in gradients])

        return function, np.concatenate([theta.ravel(order) for theta in THETAS])

    def spread(thetas):
        cost, gradients = right(thetas, X, Y, 3)
        return cost, *gradients

    assert check_gradient(*flat("F"))
    assert check_gradient(*flat("C"), shapes=[(5, 4), (3, 6)], order="C")
    assert check_gradient(spread, THETAS)
    assert check_gradient(lambda t: spread(t)[0], THETAS, gradient=lambda t: spread(t)[1:])
    assert check_gradient(lambda t: (spread(t)[0], oracle.flatten(spread(t)[1:])), THETAS)
    assert check_gradient(lambda t: [np.float32(part) for part in spread(t)], THETAS)
    by_rows = check_gradient(lambda t: (spread(t)[0], np.r_[*map(np.ravel, spread(t)[1:])]), THETAS)
    assert "flattened in order 'C'" in str(by_rows)


def test_penalty_left_out_of_the_gradient():
    result = check_small_network(
        lambda t, X, Y, lam: (right(t, X, Y, lam)[0], right(t, X, Y, 0)[1]), 3
    )
    assert wrong_parts(result) == [(1, "weights"), (2, "weights")]
    assert "-0.6 times the weights" in str(result)
    assert "left out" in str(result)


def test_penalty_from_stale_weights():
    def stale(thetas, X, Y, lam):
        gradients = right(thetas, X, Y, 0)[1]
        for gradient, theta in zip(gradients, THETAS, strict=True):
            gradient[:, 1:] += lam / len(X) * theta[::-1, 1:]
        return right(thetas, X, Y, lam)[0], gradients

    assert wrong_parts(check_small_network(stale, 3)) == [(1, "weights"), (2, "weights")]


def test_bias_penalised_in_the_gradient():
    def function(thetas, X, Y, lam):
        cost, gradients = right(thetas, X, Y, lam)
        gradients[1][:, 0] += lam / len(X) * thetas[1][:, 0]
        return cost, gradients

    result = check_small_network(function, 3)
    assert wrong_parts(result) == [(2, "bias")]
    assert "penalised in the gradient but not in the cost" in str(result)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda J, g: (np.full((3, 3), J), g), r"matrix of shape (3, 3)"),
        (lambda J, g: (np.array([[J]]), g), r"matrix of shape (1, 1)"),
        (lambda J, g: (np.nan, g), "cost is not a finite"),
        (lambda J, g: (J, [x.T for x in g]), "gradient has shapes"),
        (lambda J, g: (J, [5 * x for x in g]), "5 times what it should be"),
        (lambda J, g: (5 * J, [5 * x for x in g]), "but the exercise's is"),
    ],
)
def test_faults_of_the_whole_function(spoil, message):
    result = check_small_network(lambda *arguments: spoil(*right(*arguments)))
    assert not result
    assert message in str(result)


def test_a_function_that_changes_its_parameters():
    def function(thetas):
        result = right(thetas, X, Y, 0)
        thetas[1][:, 0] = 0
        return result

    assert "changes the parameters that it is given (layer 2)" in str(
        check_gradient(function, THETAS)
    )
    assert THETAS[1][:, 0].all()


def test_one_wrong_entry_in_a_large_network_is_found(digits):
    X, Y = digits[0][::25], np.eye(10)[digits[1][::25] - 1]

    def function(thetas):
        cost, gradients = right(thetas, X, Y, 1)
        gradients[0][17, 231] += 0.001
        return cost, gradients

    result = check_gradient(function, Network([400, 25, 10]).thetas)
    assert wrong_parts(result) == [(1, "weights")]
    assert result.parts[1].worst[0].name == "Theta1[17, 231]"
    assert len(result.entries) < 10285


@pytest.mark.parametrize("seed", range(3))
def test_relu_kinks_are_no_false_alarm(digits, seed):
    net = Network([400, 100, 50, 10], "relu", "softmax", seed=seed)
    assert check_gradient(net, digits[0], np.eye(10)[digits[1] - 1], lam=1, seed=seed)


def test_a_stationary_point_is_no_false_alarm():
    assert check_gradient(lambda p: ((p**2 + p**3).sum(), 2 * p + 3 * p**2), np.zeros(4))
