"""What a report says about a model beyond its scores."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.arrays import Array, TableLike, to_dense
from fastmlp.data.schema import Categorical
from fastmlp.data.table import as_table
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.model import metrics
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.explanation import feature_names
from fastmlp.model.model import Model

_MOST_CATEGORIES, _QUANTILES = 10, 25
_WORK = 4e9  # for all the permutations together, counted as in `Architecture.row_cost`


def row_errors(evaluation: Evaluation) -> NDArray[np.float64]:
    """How badly each row was predicted; 0 for a class that is right."""
    y_pred, y_true = evaluation.y_pred, evaluation.y_true
    if isinstance(evaluation.target, Classes):
        return y_pred.max(axis=1) * (evaluation.target.decide(y_pred) != y_true)
    if isinstance(evaluation.target, Numbers):
        return (abs(y_pred - y_true) / evaluation.target.scale).sum(axis=1)
    return (abs(y_pred - y_true) * (evaluation.target.decide(y_pred) != y_true)).sum(axis=1)


def permutation_importance(
    model: ModelLike,
    X: TableLike,
    y: TableLike,
    seed: int = 0,
    sample_weight: ArrayLike | None = None,
) -> dict[str, float]:
    """How much the log loss or RMSE rises when each column is shuffled, the largest first.

    Many rows are sampled, so that it takes about a second.
    """
    model = as_model(model)
    table, rng = as_table(X), np.random.default_rng(seed)
    features, owners = model.schema.features, model.owners
    row_cost = sum(net.architecture.row_cost() for net in model.networks)
    count = int(np.clip(_WORK / row_cost / len(features), 50, 5000))
    rows = np.sort(rng.permutation(table.rows)[:count])
    repeats = int(np.clip(count // len(rows), 1, 5))
    matrix = np.tile(to_dense(model.matrix(table.take(rows), warn=False)), (repeats, 1))
    y_true = np.concatenate([model.target.encode(y)[rows]] * repeats)
    weights = None
    if sample_weight is not None:
        weights = np.tile(np.asarray(sample_weight)[rows] + 1e-300, repeats)
    metric = "rmse" if isinstance(model.target, Numbers) else "log_loss"

    def loss() -> float:
        return metrics.score(metric, model.values_of(matrix), y_true, weights)

    baseline, importance, names = loss(), {}, feature_names(model.schema)
    for number, position in enumerate(features):
        original = matrix[:, own := np.flatnonzero(owners == number)]
        matrix[:, own] = rng.permutation(original)
        importance[names[position]] = loss() - baseline
        matrix[:, own] = original
    return dict(sorted(importance.items(), key=lambda item: -item[1]))


def partial_dependence(model: Model, matrix: Array, position: int) -> tuple[Array, Array]:
    """Some of a column's values, and the rows' mean `predict_values` with the column set to each.

    They are a category's commonest values, or a number's quantiles.
    """
    column = matrix[:, position]
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if isinstance(model.schema[position], Categorical):
        values = values[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
    elif len(values) > _QUANTILES:
        levels = np.linspace(0.02, 0.98, _QUANTILES)
        values = np.unique(np.quantile(values.repeat(counts), levels, method="nearest"))
    rows = matrix[:: 1 + len(matrix) // 300]
    changed = np.tile(rows, (len(values), 1))
    changed[:, position] = values.repeat(len(rows))
    return values, model.values_of(changed).reshape(len(values), len(rows), -1).mean(axis=1)
