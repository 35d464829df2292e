"""Update rules. Each turns a vector of the gradient into a step, and keeps its moments up to date."""

import math
from typing import NamedTuple

from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.llvm.primitives import switch
from fastmlp.kernels.llvm.structs import Doubles, Floats, Integers, Matrix, Struct
from fastmlp.kernels.llvm.tiles import as_matrix
from fastmlp.kernels.llvm.vector import (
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


class Optimiser(Struct):
    """A rule's settings and all of its state."""

    rule: int
    rates: Doubles  # one for each batch of a call
    beta1: float  # the momentum
    beta2: float
    epsilon: float
    penalty: float  # the cost gains (penalty + batch_penalty / the batch's weight) / 2 * sum(W**2)
    batch_penalty: float
    decay: float  # decoupled: each update also takes rate * decay * W from the weights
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
    penalty: float
    shrink: float


@inline
def keep(g: Vector, M: Matrix, V: Matrix, i: int, step: Step) -> Vector:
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


_RULES = (keep, momentum, nesterov, rmsprop, adam)
RULES = tuple(rule.__name__ for rule in _RULES)
_KEEP, _ADAM = RULES.index("keep"), RULES.index("adam")
_rule = switch(_RULES)


@kernel
def next_step(optimiser: Optimiser, batch: int, t: int, weight: float) -> Step:
    """The constants of update number t (from 1), on a batch of the given total weight."""
    rate, beta1, beta2 = optimiser.rates[batch], optimiser.beta1, optimiser.beta2
    shrink = rate * optimiser.decay
    if optimiser.rule == _ADAM:
        rate *= math.sqrt(1 - beta2 ** float(t)) / (1 - beta1 ** float(t))
    penalty = optimiser.penalty + optimiser.batch_penalty / weight
    return Step(rate, beta1, beta2, optimiser.epsilon, 1 / weight, penalty, shrink)


@kernel
def update(optimiser: Optimiser, step: Step, start: int, dW: Matrix, biases: int) -> float:
    """Update the parameters from `start` on, whose summed gradient is dW's one row.

    The first `biases` of them carry no penalty. Gives the others' penalty before the update.
    """
    rule, count = optimiser.rule, dW.shape[1]
    W = as_matrix(optimiser.parameters, start, 1, count)
    M = as_matrix(optimiser.first_moment, start, 1, count)
    V = as_matrix(optimiser.second_moment, start, 1, count)
    squares = filled(W, 0)
    for i in range(0, count, lanes(W)):
        w = load(W, 0, i)
        penalised = where(first_lanes(W, biases - i), 0, w)
        squares += penalised * penalised
        g = step.scale * load(dW, 0, i) + step.penalty * penalised
        change = _rule(rule, (g, M, V, i, step))
        if rule != _KEEP:
            store(W, 0, i, w + change - step.shrink * penalised)
    return step.penalty / 2 * total(squares) if step.penalty else 0.0
