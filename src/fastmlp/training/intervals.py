"""Fitting a regression's prediction intervals to its out-of-fold residuals."""

import numpy as np

from fastmlp.arrays import Array, Features, Indices
from fastmlp.data.splits import Split
from fastmlp.encoding.targets import Numbers
from fastmlp.model.intervals import Intervals, expected_sizes
from fastmlp.model.model import Model
from fastmlp.nn.network import Network
from fastmlp.training import auto, parallel
from fastmlp.training.members import Member, TrainingData, train_member

_MOST_COMPARED = 3000  # rows
_LEAST_ROWS = 200  # to learn where the errors are large


def fit_intervals(
    model: Model, data: TrainingData, rows: Indices, H: Array, seed: int
) -> Intervals:
    """From the outputs H for these validation rows."""
    source, y_true = data.validated
    y_pred = model.target.to_values(H)
    errors = abs(y_true[rows] - y_pred)
    networks, scales = list[Network](), np.ones_like(errors)
    # A model of dated rows is trained again with another encoder, which these networks would not fit.
    if len(rows) >= _LEAST_ROWS and not data.is_by_time:
        networks, scales = _fit_scales(model, data, source.X[rows], errors, seed)
    scores = errors / scales
    if not (data.validation or data.is_by_time):
        scores *= _gain_of_averaging(model, data, rows, scores, scales)
    return Intervals.calibrate(networks, y_pred, scores)


def _gain_of_averaging(
    model: Model, data: TrainingData, rows: Indices, scores: Array, scales: Array
) -> Array | float:
    """The ensemble's error over that of one fold, which is all that a validation row can show.

    Averaging removes most of the variance between the folds. That is measured on each row among
    the folds that trained on it.
    """
    if len(folds := model.folds) < 3:
        return 1.0
    every = 1 + len(rows) // _MOST_COMPARED
    rows, inputs = rows[::every], data.examples.X[rows[::every]]
    y_pred = np.array([fold.target.to_values(fold.outputs(inputs)) for fold in folds])
    is_unseen = [np.isin(data.sampled_rows[rows], s.excluded) for s in data.splits[: len(folds)]]
    mask = np.broadcast_to(np.array(is_unseen)[..., None], y_pred.shape)
    variances = np.ma.var(np.ma.array(y_pred / scales[::every], mask=mask), axis=0, ddof=1)
    between, whole = (_clipped(each).mean(axis=0) for each in (variances.filled(0), scores**2))
    return np.sqrt((1 - (1 - 1 / len(folds)) * between / (whole + 1e-300)).clip(0.5))


def _clipped(sizes: Array) -> Array:
    return np.minimum(sizes, np.quantile(sizes, 0.99, axis=0))


def _fit_scales(
    model: Model, data: TrainingData, inputs: Features, errors: Array, seed: int
) -> tuple[list[Network], Array]:
    """Two small networks that each learn the errors' size from half of the rows, and score the rest."""
    sizes, outputs, rows = _clipped(errors), errors.shape[1], np.arange(len(errors))
    sizes /= sizes.mean(axis=0) + 1e-300
    examples = model.networks[0].examples(inputs, sizes, scaling=model.encoder.scaling)
    target = Numbers(model.target.columns, np.zeros(outputs), np.ones(outputs))
    splits = [Split(rows[k::2], rows[k::2]) for k in (0, 1)]
    own = TrainingData(target, outputs, examples, sizes, rows, splits, layout=data.layout)
    members = [Member(k, 0, k, auto.for_scale(len(rows) // 2, model.recipe)) for k in (0, 1)]
    jobs: parallel.Jobs = [(member, seed, False, {}, None, None) for member in members]
    networks, scales = [own.form(member).empty() for member in members], np.empty_like(errors)
    with parallel.locally():
        for k, state in parallel.run_all(train_member, own, jobs):
            networks[k].parameters = state["parameters"]
            scales[k::2] = expected_sizes([networks[k]], inputs[k::2], examples.scaling)
    return networks, scales
