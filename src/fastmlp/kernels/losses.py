"""Output layers. Each gives its prediction h(z), and its loss together with delta = dloss/dz.

Losses are computed from the logits z, so a saturated unit has a large loss, not an infinite one.
"""

import math

from fastmlp.kernels.activations import identity, relu, sigmoid
from fastmlp.kernels.compiler import inline, kernel, paragraph, routine
from fastmlp.kernels.elementary import clip, exp, log, log1p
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
def _exponentials(Z: Matrix, E: Matrix, row: int) -> float:
    """Shift Z[row] so that its largest is 0, set E[row] = exp(Z[row]), and give E[row]'s sum."""
    units = Z.shape[1]
    tops = filled(Z, -math.inf)
    for unit in range(0, units, lanes(Z)):
        z = where(first_lanes(Z, units - unit), load(Z, row, unit), -math.inf)
        tops = where(z > tops, z, tops)
    top, sums = largest(tops), filled(Z, 0)
    for unit in range(0, units, lanes(Z)):
        z = load(Z, row, unit) - top
        e = where(first_lanes(Z, units - unit), exp(z), 0)
        store(Z, row, unit, z)
        store(E, row, unit, e)
        sums += e
    return total(sums)


@paragraph
def _softmax_cross_entropy(
    Z: Matrix, Y: Matrix, weights: Floats, ceiling: float, delta: Matrix, losses: Matrix
) -> None:
    """-sum(y log h), with h = softmax(z). The delta is h - y when the targets sum to 1."""
    for row in range(len(Z)):
        losses[1, row] = _exponentials(Z, delta, row)
    for row in range(0, len(Z), lanes(Z)):
        denominators = load(losses, 1, row)
        store(losses, 0, row, log(denominators) + 0 * denominators)  # `log` alone would hide NaN
    for row in range(len(Z)):
        log_denominator, denominator, weight = losses[0, row], losses[1, row], weights[row]
        loss = mass = filled(Z, 0)
        for unit in range(0, Z.shape[1], lanes(Z)):
            y, surprise = load(Y, row, unit), log_denominator - load(Z, row, unit)
            loss += y * where(surprise > ceiling, ceiling, surprise)
            mass += y
        losses[0, row], scale = weight * total(loss), total(mass) / denominator
        for unit in range(0, Z.shape[1], lanes(Z)):
            store(delta, row, unit, weight * (load(delta, row, unit) * scale - load(Y, row, unit)))


@routine
def loss_and_delta(work: Workspace, start: int, stop: int) -> None:
    """Fill in some rows' weighted losses, and their derivatives as the last layer's delta."""
    last = work.layers[len(work.layers) - 1]
    Z, Y, delta = last.outputs[start:stop], work.targets[start:stop], last.delta[start:stop]
    weights, losses = work.row_weights[start:stop], work.row_losses[:, start:stop]
    output, setting, ceiling = work.output, work.loss_setting, work.loss_ceiling
    if output == _SOFTMAX:
        _softmax_cross_entropy(Z, Y, weights, ceiling, delta, losses)
        return
    for row in range(len(Z)):
        row_loss = filled(Z, 0)
        for unit in range(0, Z.shape[1], lanes(Z)):
            loss, slope = _loss_and_delta(output, (load(Z, row, unit), load(Y, row, unit), setting))
            loss = where(first_lanes(Z, Z.shape[1] - unit), loss, 0)
            row_loss += where(loss > ceiling, ceiling, loss)
            store(delta, row, unit, weights[row] * slope)
        losses[0, row] = weights[row] * total(row_loss)


@kernel
def total_loss(work: Workspace, m: int) -> float:
    """The sum of the first m rows' losses."""
    losses = work.row_losses[:, :m]
    sums = filled(losses, 0)
    for row in range(0, m, lanes(losses)):
        sums += load(losses, 0, row)
    return total(sums)


@kernel
def predictions(output: int, Z: Matrix, H: Matrix) -> None:
    """H = h(Z). Z is overwritten."""
    for row in range(Z.shape[0]):
        if output == _SOFTMAX:
            denominator = _exponentials(Z, Z, row)
            for unit in range(0, Z.shape[1], lanes(Z)):
                store(H, row, unit, load(Z, row, unit) / denominator)
            continue
        for unit in range(0, Z.shape[1], lanes(Z)):
            store(H, row, unit, _prediction(output, (load(Z, row, unit),)))
