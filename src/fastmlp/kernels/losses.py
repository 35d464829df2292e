"""Output layers. Each gives its prediction h(z), and its loss together with delta = dloss/dz.

Losses are computed from the logits z, so a saturated unit has a large loss, not an infinite one.
"""

import math

from fastmlp.kernels.activations import identity, relu, sigmoid
from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.elementary import clip, exp, log, log1p
from fastmlp.kernels.llvm.primitives import switch
from fastmlp.kernels.llvm.structs import Matrix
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
from fastmlp.kernels.workspace import Workspace


@inline
def binary_cross_entropy(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    """-y log h - (1 - y) log(1 - h), with h = sigmoid(z)."""
    e = exp(-abs(z))
    h = where(z < 0, e, 1) / (1 + e)
    return relu(z) - y * z + log1p(e), h - y


@inline
def half_squared_error(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    return 0.5 * (z - y) * (z - y), z - y


@inline
def half_poisson_deviance(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    """y log(y / h) - y + h, with h = exp(z)."""
    h = exp(z)
    return y * (log(y) - z) - y + h, h - y


@inline
def pinball(z: Vector, y: Vector, quantile: float) -> tuple[Vector, Vector]:
    """Least when this share of the targets lies below z."""
    slope = where(z > y, filled(z, 1 - quantile), where(z < y, filled(z, -quantile), 0))
    return slope * (z - y), slope


@inline
def absolute_error(z: Vector, y: Vector, _: float) -> tuple[Vector, Vector]:
    loss, slope = pinball(z, y, 0.5)
    return 2 * loss, 2 * slope


@inline
def huber(z: Vector, y: Vector, threshold: float) -> tuple[Vector, Vector]:
    """Half the squared error up to the threshold, and a straight line beyond."""
    slope = clip(z - y, -threshold, threshold)
    return slope * (z - y - 0.5 * slope), slope


_INDEPENDENT = {
    "sigmoid": (sigmoid, binary_cross_entropy),
    "linear": (identity, half_squared_error),
    "poisson": (exp, half_poisson_deviance),
    "absolute": (identity, absolute_error),
    "huber": (identity, huber),
    "quantile": (identity, pinball),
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
def _softmax_cross_entropy(
    Z: Matrix, Y: Matrix, row: int, weight: float, ceiling: float, delta: Matrix
) -> Vector:
    """-sum(y log h), with h = softmax(z). The delta is h - y when the targets sum to 1."""
    top, denominator = _exponentials(Z, delta, row)
    log_denominator = log(filled(Z, denominator))
    loss = mass = filled(Z, 0)
    for unit in range(0, Z.shape[1], lanes(Z)):
        y, surprise = load(Y, row, unit), top - load(Z, row, unit) + log_denominator
        loss += y * where(surprise > ceiling, ceiling, surprise)
        mass += y
    scale = total(mass) / denominator
    for unit in range(0, Z.shape[1], lanes(Z)):
        store(delta, row, unit, weight * (load(delta, row, unit) * scale - load(Y, row, unit)))
    return loss + 0 * filled(Z, denominator)  # `log` alone would turn NaN into a number


@kernel
def loss_and_delta(work: Workspace, m: int) -> float:
    """The weighted sum of m rows' losses. Its derivative becomes the last layer's delta."""
    last = work.layers[len(work.layers) - 1]
    Z, Y, delta, weights = last.outputs, work.targets, last.delta, work.row_weights
    output, setting, ceiling = work.output, work.loss_setting, work.loss_ceiling
    losses = filled(Z, 0)
    for row in range(m):
        if output == _SOFTMAX:
            losses += weights[row] * _softmax_cross_entropy(Z, Y, row, weights[row], ceiling, delta)
            continue
        for unit in range(0, Z.shape[1], lanes(Z)):
            loss, slope = _loss_and_delta(output, (load(Z, row, unit), load(Y, row, unit), setting))
            loss = where(first_lanes(Z, Z.shape[1] - unit), loss, 0)
            losses += weights[row] * where(loss > ceiling, ceiling, loss)
            store(delta, row, unit, weights[row] * slope)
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
