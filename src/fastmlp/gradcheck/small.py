"""The exercise's gradient check: a 3-5-3 network on five rows of fixed numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp.arrays import Array
from fastmlp.gradcheck.check import check_gradient
from fastmlp.gradcheck.result import GradientCheck
from fastmlp.nn.network import Network


def _fill(rows: int, columns: int) -> Array:
    return np.sin(np.arange(1, rows * columns + 1)).reshape(rows, columns, order="F") / 10


def small_problem() -> tuple[list[Array], Array, Array]:
    """Its Thetas, X and one-hot Y."""
    return [_fill(5, 4), _fill(3, 6)], _fill(5, 3), np.eye(3)[np.arange(1, 6) % 3]


def check_small_network(
    function: Callable[..., Any] | None = None, lam: float = 0.0
) -> GradientCheck:
    """Check `function(thetas, X, Y, lam)`, or else our own gradient, on the 3-5-3 network.

    Here the right cost is known too, so a gradient that fits a wrong cost is caught as well.
    """
    thetas, X, Y = small_problem()
    net = Network.from_thetas(thetas)
    if function is None:
        return check_gradient(net, X, Y, lam)
    result = check_gradient(lambda point: function(point, X.copy(), Y.copy(), lam), thetas)
    if result.parts:
        theirs, ours = np.asarray(function(*small_problem(), lam)[0]).item(), net.cost(X, Y, lam)
        if not np.isclose(theirs, ours, rtol=1e-5):
            problem = f"The cost is {theirs:.9g}, but the exercise's is {ours:.9g}."
            return replace(result, problems=[*result.problems, problem])
    return result
