"""Losses. Each gives its value together with delta = dloss/dz, and names its output activation.

They are computed from the logits z, so a saturated unit has a large loss, not an infinite one.
A new one is a function here and nothing else.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastmlp.backend.backprop import output_delta
from fastmlp.backend.language import (
    Elementwise,
    Matrix,
    Vector,
    clip,
    columns,
    exp,
    filled,
    first_lanes,
    inline,
    lanes,
    largest,
    load,
    log,
    log1p,
    row_sum,
    where,
)
from fastmlp.nn.activations import ACTIVATIONS, Activation, elementwise, relu


class Loss(NamedTuple):
    """A loss and the output units that go with it.

    Attributes:
        activation: Turns the logits into predictions.
        regression_name: What `Regressor` calls it, or None if it is for classes.
        target_range: The least and the greatest target that it takes.
        is_robust: Whether outliers among the targets have only a bounded pull on it.
        setting: The default of its one setting, which lies above 0 and under `setting_limit`.
    """

    kernel: Callable[[Matrix, Matrix, float, Matrix, Matrix, Matrix], None]
    activation: Activation = ACTIVATIONS["identity"]
    regression_name: str | None = None
    target_range: tuple[float, float] = (-math.inf, math.inf)
    is_robust: bool = False
    setting: float = 1.0
    setting_limit: float = math.inf


OUTPUTS: dict[str, Loss] = {}  # by the name that `Network` takes as `output`


def loss(output: str, **fields: Any) -> Callable[[Elementwise], Elementwise]:
    """Add a loss of each output on its own to `OUTPUTS`. `fields` are those of `Loss`."""

    def register(function: Elementwise) -> Elementwise:
        def kernel(
            Z: Matrix, Y: Matrix, setting: float, _: Matrix, J: Matrix, delta: Matrix
        ) -> None:
            output_delta(function, setting, Z, Y, J, delta)

        fields.setdefault("regression_name", output)
        OUTPUTS[output] = Loss(kernel, **fields)
        return inline(function)

    return register


@loss("sigmoid", activation=ACTIVATIONS["sigmoid"], regression_name=None, target_range=(0, 1))
def binary_cross_entropy(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    """-y log h - (1 - y) log(1 - h), with h = sigmoid(z)."""
    e = exp(-abs(z))
    h = where(z < 0, e, 1) / (1 + e)
    return relu(z) - y * z + log1p(e), h - y


@loss("linear", regression_name="squared_error")
def half_squared_error(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    return 0.5 * (z - y) * (z - y), z - y


@loss(
    "poisson",
    activation=Activation(elementwise(exp), onnx=lambda graph, z: graph("Exp", z)),
    target_range=(0, math.inf),
)
def half_poisson_deviance(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    """y log(y / h) - y + h, with h = exp(z)."""
    h = exp(z)
    return y * (log(y) - z) - y + h, h - y


@loss("quantile", is_robust=True, setting=0.5, setting_limit=1)
def pinball(z: Vector, y: Vector, quantile: float) -> tuple[Vector, Vector]:
    """Least when this fraction of the targets lies below z."""
    delta = where(z > y, 1 - quantile, where(z < y, -quantile, 0))
    return delta * (z - y), delta


@loss("absolute", regression_name="absolute_error", is_robust=True)
def absolute_error(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    value, delta = pinball(z, y, 0.5)
    return 2 * value, 2 * delta


@loss("huber", is_robust=True)
def huber(z: Vector, y: Vector, threshold: float) -> tuple[Vector, Vector]:
    """Half the squared error up to the threshold, and a straight line beyond."""
    delta = clip(z - y, -threshold, threshold)
    return delta * (z - y - 0.5 * delta), delta


# Softmax alone ties a row's outputs together, so it has loops of its own. Each is short and runs
# over all the rows, which lets the processor overlap one row's long wait with the next.


@inline
def _exponentials(Z: Matrix, E: Matrix) -> None:
    """Shift each row of Z so that its largest is 0, and set E = exp(Z)."""
    for i in range(len(Z)):
        tops = filled(Z, -math.inf)
        for unit in range(0, Z.shape[1], lanes(Z)):
            z = where(first_lanes(Z, Z.shape[1] - unit), load(Z, i, unit), -math.inf)
            tops = where(z > tops, z, tops)
        top = largest(tops)
        for j in columns(Z):
            Z[i, j] -= top
    for i in range(len(Z)):
        for j in columns(Z):
            E[i, j] = exp(Z[i, j])


def softmax(Z: Matrix, H: Matrix) -> None:
    """H = exp(Z), scaled so that each row sums to 1."""
    _exponentials(Z, Z)
    for i in range(len(Z)):
        denominator = row_sum(Z, i)
        for j in columns(Z):
            H[i, j] = Z[i, j] / denominator


def cross_entropy(Z: Matrix, Y: Matrix, _: float, sums: Matrix, J: Matrix, delta: Matrix) -> None:
    """-y log h, with h = softmax(z). The delta is h - y when the targets sum to 1."""
    _exponentials(Z, delta)
    for i in range(len(Z)):
        sums[1, i] = row_sum(delta, i)
    for rows in columns(sums):
        sums[0, rows] = log(sums[1, rows]) + 0 * sums[1, rows]  # `log` alone would hide NaN
    for i in range(len(Z)):
        log_sum, scale = sums[0, i], row_sum(Y, i) / sums[1, i]
        for j in columns(Z):
            delta[i, j], J[i, j] = delta[i, j] * scale - Y[i, j], Y[i, j] * (log_sum - Z[i, j])


OUTPUTS["softmax"] = Loss(
    cross_entropy,
    Activation(softmax, onnx=lambda graph, z: graph("Softmax", z)),
    target_range=(0, 1),
)
