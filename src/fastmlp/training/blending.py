"""Weighting an ensemble's candidates by their logits on rows that they did not train on."""

import math

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend import Examples
from fastmlp.nn.blend import blend_network
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network
from fastmlp.training.fullbatch import one_blas_thread

# A Gaussian prior, in nats: the weights sum to about 1, and are alike unless the rows say otherwise.
_TO_ONE, _TO_EQUAL = 20.0, 10.0
_LEAST_WEIGHT = 0.05


def fit_weights(like: Network, logits: list[Array], targets: Examples) -> Array:
    """The most probable weights that are not negative. One too small to repay its time becomes 0."""
    from scipy.optimize import minimize

    net = blend_network(like, np.full(len(logits), 1 / len(logits)))
    Z, is_regression = np.hstack(logits), bool(OUTPUTS[net.output].regression_name)
    examples = net.with_inputs(targets, Z)
    is_kept = np.ones(len(logits), bool)
    # A sum other than 1 calibrates probabilities. It would stretch numbers, to fit these rows' drift.
    to_one = 100.0 * len(Z) if is_regression else _TO_ONE

    def cost(weights: Array) -> tuple[float, Array]:
        net.parameters = weights
        loss, gradient = net.objective.loss_and_gradient(examples, 0)
        if is_regression:  # the log likelihood, with the noise's variance at its best
            loss = max(loss, 1e-12)
            loss, gradient = math.log(loss) / 2, gradient / (2 * loss)
        excess, spread = weights.sum() - 1, (weights - weights[is_kept].mean()) * is_kept
        prior = to_one * excess**2 + _TO_EQUAL * np.square(spread).sum()
        slope = 2 * (to_one * excess + _TO_EQUAL * spread)
        return loss + prior / len(Z), gradient + slope / len(Z)

    # Beside a network that is all but exact, the cost falls too steeply for the search to get there.
    starts = [net.parameters.astype(np.float64), *np.eye(len(logits))]
    weights = min(starts, key=lambda start: cost(start)[0])
    while True:
        bounds = [(0, None if kept else 0) for kept in is_kept]
        with one_blas_thread():
            weights = minimize(cost, weights * is_kept, jac=True, bounds=bounds, tol=1e-6).x
        if not (is_small := is_kept & (weights < _LEAST_WEIGHT * weights.sum())).any():
            return weights / weights.sum() if is_regression else weights
        is_kept &= ~is_small
