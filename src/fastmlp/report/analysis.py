"""What a report says about a model beyond its scores."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.arrays import TableLike, to_dense
from fastmlp.data.table import as_table
from fastmlp.encoding.encoders import TableEncoder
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
    encoder, table, rng = model.encoder, as_table(X), np.random.default_rng(seed)
    if isinstance(encoder, TableEncoder):
        positions, widths = [p.position for p in encoder.parts], [p.width for p in encoder.parts]
    else:
        positions, widths = model.schema.features, [1] * encoder.width
    row_cost = len(model.networks) * model.networks[0].architecture.row_cost()
    count = int(np.clip(_WORK / row_cost / len(widths), 50, 5000))
    rows = np.sort(rng.permutation(table.rows)[:count])
    repeats = int(np.clip(count // len(rows), 1, 5))
    inputs = model.inputs(table.take(rows), warn=False)
    inputs = np.tile(to_dense(inputs), (repeats, 1))
    y_true = np.concatenate([model.target.encode(y)[rows]] * repeats)
    weights = None
    if sample_weight is not None:
        weights = np.tile(np.asarray(sample_weight)[rows] + 1e-300, repeats)
    metric = "rmse" if isinstance(model.target, Numbers) else "log_loss"

    def loss() -> float:
        outputs = [net.predictor.predict(inputs, scaling=encoder.scaling) for net in model.networks]
        y_pred = model.target.to_values(np.mean(outputs, axis=0))
        return metrics.score(metric, y_pred, y_true, weights)

    baseline, importance = loss(), {}
    for position, width, stop in zip(positions, widths, np.cumsum(widths), strict=True):
        columns = inputs[:, stop - width : stop]
        original = columns.copy()
        columns[:] = rng.permutation(original)
        name = model.schema.name(position)
        importance[name if isinstance(name, str) else f"column {name}"] = loss() - baseline
        columns[:] = original
    return dict(sorted(importance.items(), key=lambda item: -item[1]))
