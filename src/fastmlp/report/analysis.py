"""What a report says about a model beyond its scores."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.arrays import TableLike, to_dense
from fastmlp.data.table import as_table
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.model import metrics
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.evaluation import Evaluation

_WORK = 4e9  # for all the permutations together, counted as in `Architecture.row_cost`


def row_errors(evaluation: Evaluation) -> NDArray[np.float64]:
    """How badly each row was predicted; 0 for a class that is right."""
    y_pred, y_true = evaluation.y_pred, evaluation.y_true
    if isinstance(evaluation.target, Classes):
        return y_pred.max(axis=1) * (y_pred.argmax(axis=1) != y_true)
    if isinstance(evaluation.target, Numbers):
        return (abs(y_pred - y_true) / evaluation.target.scale).sum(axis=1)
    return (abs(y_pred - y_true) * ((y_pred > 0.5) != y_true)).sum(axis=1)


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
    columns = {at: slice(at, at + 1) for at in model.schema.features}
    stop = model.schema.width
    for scorer in model.words:  # text reaches the networks through its scores
        columns[scorer.position] = slice(stop, stop := stop + scorer.width)
    row_cost = sum(net.architecture.row_cost() for net in model.networks)
    count = int(np.clip(_WORK / row_cost / len(columns), 50, 5000))
    rows = np.sort(rng.permutation(table.rows)[:count])
    repeats = int(np.clip(count // len(rows), 1, 5))
    matrix = np.tile(to_dense(model.matrix(table.take(rows), warn=False)), (repeats, 1))
    y_true = np.concatenate([model.target.encode(y)[rows]] * repeats)
    weights = None
    if sample_weight is not None:
        weights = np.tile(np.asarray(sample_weight)[rows] + 1e-300, repeats)
    metric = "rmse" if isinstance(model.target, Numbers) else "log_loss"

    def loss() -> float:
        y_pred = model.target.to_values(model.outputs(model.encoder.transform(matrix)))
        return metrics.score(metric, y_pred, y_true, weights)

    baseline, importance = loss(), {}
    for position, own in columns.items():
        original = matrix[:, own].copy()
        matrix[:, own] = rng.permutation(original)
        name = model.schema.name(position)
        importance[name if isinstance(name, str) else f"column {name}"] = loss() - baseline
        matrix[:, own] = original
    return dict(sorted(importance.items(), key=lambda item: -item[1]))
