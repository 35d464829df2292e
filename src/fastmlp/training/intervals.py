"""Fitting a regression's prediction intervals to its out-of-fold residuals."""

import numpy as np

from fastmlp.arrays import Array, Indices
from fastmlp.data.splits import Split
from fastmlp.encoding.targets import Numbers
from fastmlp.model.intervals import Intervals, scale_of
from fastmlp.model.model import Model
from fastmlp.training import auto, parallel
from fastmlp.training.members import Member, TrainingData, train_member

_LEAST_ROWS = 200  # to learn where the errors are large


def fit_intervals(
    model: Model, data: TrainingData, rows: Indices, H: Array, seed: int
) -> Intervals:
    """From the outputs H for these validation rows.

    Each of two small networks learns the size of the errors from half of the rows, and is
    calibrated on the other half.
    """
    source, y_true = data.validation or (data.examples, data.y_true)
    y_pred = model.target.to_values(H)
    errors = abs(y_true[rows] - y_pred)
    # A model of dated rows is trained again with another encoder, which these networks would not fit.
    if data.is_by_time or len(rows) < _LEAST_ROWS:
        return Intervals.calibrate([], y_pred, errors)
    sizes = np.minimum(errors, np.quantile(errors, 0.99, axis=0))
    sizes /= sizes.mean(axis=0) + 1e-300
    net, outputs = model.networks[0], errors.shape[1]
    examples = net.examples(source.X[rows], sizes, scaling=source.scaling)
    halves = [np.arange(k, len(rows), 2) for k in (0, 1)]
    target = Numbers(model.target.columns, np.zeros(outputs), np.ones(outputs))
    splits = [Split(half, half) for half in halves]
    own = TrainingData(target, outputs, examples, sizes, np.arange(len(rows)), splits)
    own.layout, recipe = data.layout, auto.for_scale(len(rows) // 2, model.recipe)
    members = [Member(k, 0, k, recipe) for k in (0, 1)]
    jobs: parallel.Jobs = [(member, seed, False, {}, None, None) for member in members]
    networks = [own.form(member).empty() for member in members]
    with parallel.locally():
        for k, state in parallel.run_all(train_member, own, jobs):
            networks[k].parameters = state["parameters"]
            net = networks[k]
            logits = net.predictor.predict(
                examples.X[halves[k]], len(net.layers) - 1, source.scaling
            )
            errors[halves[k]] /= scale_of(logits)
    return Intervals.calibrate(networks, y_pred, errors)
