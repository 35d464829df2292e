"""Output layers. Each gives its prediction h(z), and its loss together with delta = dloss/dz.

Losses are computed from the logits z, so a saturated unit has a large loss, not an infinite one.
"""

import math

from fastmlp.kernels.activations import identity, relu, sigmoid
from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.elementary import exp, log1p
from fastmlp.kernels.llvm.primitives import switch
from fastmlp.kernels.llvm.structs import Floats, Matrix
from fastmlp.kernels.llvm.vector import (
    Vector,
    filled,
    first_lanes,
    lanes,
    largest,
    load,
    store,
    total,
    where,
)


@inline
def binary_cross_entropy(z: Vector, y: Vector) -> tuple[Vector, Vector]:
    """-y log h - (1 - y) log(1 - h), with h = sigmoid(z)."""
    e = exp(-abs(z))
    h = where(z < 0, e, 1) / (1 + e)
    return relu(z) - y * z + log1p(e), h - y


@inline
def half_squared_error(z: Vector, y: Vector) -> tuple[Vector, Vector]:
    return 0.5 * (z - y) * (z - y), z - y


_INDEPENDENT = {
    "sigmoid": (sigmoid, binary_cross_entropy),
    "linear": (identity, half_squared_error),
}
_prediction, _loss_and_delta = map(switch, zip(*_INDEPENDENT.values(), strict=True))

# Softmax alone ties a row's outputs together, so it has loops of its own.
OUTPUTS = (*_INDEPENDENT, "softmax")
_SOFTMAX = OUTPUTS.index("softmax")


@inline
def _exponentials(Z: Matrix, E: Matrix, row: int) -> tuple[float, float]:
    """E[row] = exp(Z[row] - top), where top is the largest logit. Gives top and E[row]'s sum."""
    units = Z.shape[1]
    tops = filled(Z, -math.inf)
    for unit in range(0, units, lanes(Z)):
        z = where(first_lanes(Z, units - unit), load(Z, row, unit), -math.inf)
        tops = where(z > tops, z, tops)
    top, sums = largest(tops), filled(Z, 0)
    for unit in range(0, units, lanes(Z)):
        e = where(first_lanes(Z, units - unit), exp(load(Z, row, unit) - top), 0)
        store(E, row, unit, e)
        sums += e
    return top, total(sums)


@inline
def _softmax_cross_entropy(Z: Matrix, Y: Matrix, row: int, weight: float, delta: Matrix) -> Vector:
    """-sum(y log h), with h = softmax(z). The delta is h - y when the targets sum to 1."""
    top, denominator = _exponentials(Z, delta, row)
    log_denominator = math.log(denominator)
    loss = mass = filled(Z, 0)
    for unit in range(0, Z.shape[1], lanes(Z)):
        y = load(Y, row, unit)
        loss += y * (top - load(Z, row, unit) + log_denominator)
        mass += y
    scale = total(mass) / denominator
    for unit in range(0, Z.shape[1], lanes(Z)):
        store(delta, row, unit, weight * (load(delta, row, unit) * scale - load(Y, row, unit)))
    return loss


@kernel
def loss_and_delta(output: int, Z: Matrix, Y: Matrix, weights: Floats, delta: Matrix) -> float:
    """The weighted sum of the rows' losses. Its derivative with respect to Z goes into `delta`."""
    losses = filled(Z, 0)
    for row in range(Z.shape[0]):
        weight = weights[row]
        if output == _SOFTMAX:
            losses += weight * _softmax_cross_entropy(Z, Y, row, weight, delta)
            continue
        for unit in range(0, Z.shape[1], lanes(Z)):
            loss, slope = _loss_and_delta(output, (load(Z, row, unit), load(Y, row, unit)))
            losses += weight * where(first_lanes(Z, Z.shape[1] - unit), loss, 0)
            store(delta, row, unit, weight * slope)
    return total(losses)


@kernel
def predictions(output: int, Z: Matrix, H: Matrix) -> None:
    """H = h(Z). Z is overwritten."""
    for row in range(Z.shape[0]):
        if output == _SOFTMAX:
            _, denominator = _exponentials(Z, Z, row)
            for unit in range(0, Z.shape[1], lanes(Z)):
                store(H, row, unit, load(Z, row, unit) / denominator)
            continue
        for unit in range(0, Z.shape[1], lanes(Z)):
            store(H, row, unit, _prediction(output, (load(Z, row, unit),)))
