"""Update rules. Each turns a vector of the gradient into a step, and keeps its moments up to date."""

import math
from typing import NamedTuple

from fastmlp.backend.jit.compiler import inline, kernel
from fastmlp.backend.jit.primitives import switch
from fastmlp.backend.jit.structs import Doubles, Floats, Integers, Matrix, Struct
from fastmlp.backend.jit.tiles import as_matrix
from fastmlp.backend.jit.vector import (
    Vector,
    filled,
    first_lanes,
    lanes,
    load,
    sqrt,
    store,
    total,
    where,
)


class OptimizerState(Struct):
    """A rule's settings and all of its state."""

    rule: int
    learning_rates: Doubles  # one for each batch of a call
    beta1: float  # the momentum
    beta2: float
    epsilon: float
    l2: float  # the cost gains (l2 + batch_l2 / the batch's weight) / 2 * sum(W**2)
    batch_l2: float
    weight_decay: float  # decoupled: each update also subtracts rate * weight_decay * W
    seed: int  # with the count of updates, this is all the random state there is
    parameters: Floats
    first_moment: Floats
    second_moment: Floats
    steps: Integers  # one number: the updates made so far


class Step(NamedTuple):
    """What is the same for every weight in one update."""

    rate: float
    beta1: float
    beta2: float
    epsilon: float
    scale: float  # turns the summed gradient into a mean
    l2: float
    decay: float


@inline
def gradient_only(g: Vector, M: Matrix, V: Matrix, i: int, step: Step) -> Vector:
    """No step: the gradient is left in the first moment, for a solver outside the kernels."""
    store(M, 0, i, g)
    return g


@inline
def momentum(g: Vector, M: Matrix, V: Matrix, i: int, step: Step) -> Vector:
    """Polyak (1964). Without momentum it is plain gradient descent."""
    velocity = step.beta1 * load(M, 0, i) - step.rate * g
    store(M, 0, i, velocity)
    return velocity


@inline
def nesterov(g: Vector, M: Matrix, V: Matrix, i: int, step: Step) -> Vector:
    """Momentum that looks one step ahead, in the form of Sutskever et al. (2013)."""
    return step.beta1 * momentum(g, M, V, i, step) - step.rate * g


@inline
def _root_mean_square(g: Vector, V: Matrix, i: int, step: Step) -> Vector:
    v = step.beta2 * load(V, 0, i) + (1 - step.beta2) * (g * g)
    store(V, 0, i, v)
    return sqrt(v) + step.epsilon


@inline
def rmsprop(g: Vector, M: Matrix, V: Matrix, i: int, step: Step) -> Vector:
    """Tieleman and Hinton (2012)."""
    return -step.rate * g / _root_mean_square(g, V, i, step)


@inline
def adam(g: Vector, M: Matrix, V: Matrix, i: int, step: Step) -> Vector:
    """Kingma and Ba (2015), in their faster form: `next_step` puts the bias correction in the rate."""
    m = step.beta1 * load(M, 0, i) + (1 - step.beta1) * g
    store(M, 0, i, m)
    return -step.rate * m / _root_mean_square(g, V, i, step)


_RULES = (gradient_only, momentum, nesterov, rmsprop, adam)
RULES = tuple(rule.__name__ for rule in _RULES)
_GRADIENT_ONLY, _ADAM = RULES.index("gradient_only"), RULES.index("adam")
_rule = switch(_RULES)


@kernel
def next_step(optimizer: OptimizerState, batch: int, t: int, weight: float) -> Step:
    """The constants of update number t (from 1), on a batch of the given total weight."""
    rate, beta1, beta2 = optimizer.learning_rates[batch], optimizer.beta1, optimizer.beta2
    decay = rate * optimizer.weight_decay
    if optimizer.rule == _ADAM:
        rate *= math.sqrt(1 - beta2 ** float(t)) / (1 - beta1 ** float(t))
    l2 = optimizer.l2 + optimizer.batch_l2 / weight
    return Step(rate, beta1, beta2, optimizer.epsilon, 1 / weight, l2, decay)


@kernel
def update(
    optimizer: OptimizerState, step: Step, start: int, dW: Matrix, biases: int, factor: float
) -> float:
    """Update the parameters from `start` on, whose summed gradient is dW's one row.

    `factor` multiplies their step. The first `biases` of them are not regularised. Gives the
    others' L2 cost before the update.
    """
    rule, count = optimizer.rule, dW.shape[1]
    W = as_matrix(optimizer.parameters, start, 1, count)
    M = as_matrix(optimizer.first_moment, start, 1, count)
    V = as_matrix(optimizer.second_moment, start, 1, count)
    squares = filled(W, 0)
    for i in range(0, count, lanes(W)):
        w = load(W, 0, i)
        regularized = where(first_lanes(W, biases - i), 0, w)
        squares += regularized * regularized
        g = step.scale * load(dW, 0, i) + step.l2 * regularized
        change = factor * _rule(rule, (g, M, V, i, step))
        if rule != _GRADIENT_ONLY:
            store(W, 0, i, w + change - step.decay * regularized)
    return step.l2 / 2 * total(squares) if step.l2 else 0.0
