"""What a report says about a model beyond its scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp import metrics
from fastmlp.data.table import as_table
from fastmlp.encoding.encoders import TableEncoder
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.evaluation import Evaluation

_WORK = 4e9  # for all the permutations together, counted as in `Architecture.row_cost`


def row_errors(evaluation: Evaluation) -> NDArray[np.float64]:
    """How badly each row was predicted; 0 for a class that is right."""
    values, truth = evaluation.values, evaluation.truth
    if isinstance(evaluation.target, Classes):
        return values.max(axis=1) * (values.argmax(axis=1) != truth)
    if isinstance(evaluation.target, Numbers):
        return (abs(values - truth) / evaluation.target.scale).sum(axis=1)
    return (abs(values - truth) * ((values > 0.5) != truth)).sum(axis=1)


def permutation_importance(
    model: Any, X: Any, y: Any, seed: int = 0, sample_weight: Any = None
) -> dict[str, float]:
    """How much the log loss or RMSE rises when each column is shuffled, the largest first.

    Many rows are sampled, so that it takes about a second.
    """
    model = getattr(model, "model_", model)
    encoder, table, random = model.encoder, as_table(X), np.random.default_rng(seed)
    if isinstance(encoder, TableEncoder):
        positions, widths = [p.position for p in encoder.parts], [p.width for p in encoder.parts]
    else:
        positions, widths = model.schema.features, [1] * encoder.width
    row_cost = len(model.networks) * model.networks[0].architecture.row_cost
    count = int(np.clip(_WORK / row_cost / len(widths), 50, 5000))
    rows = np.sort(random.permutation(table.rows)[:count])
    repeats = int(np.clip(count // len(rows), 1, 5))
    inputs = model.inputs(table.take(rows), warn=False)
    inputs = np.tile(inputs.toarray() if hasattr(inputs, "toarray") else inputs, (repeats, 1))
    truth = np.concatenate([model.target.encode(y)[rows]] * repeats)
    weights = (
        None
        if sample_weight is None
        else np.tile(np.asarray(sample_weight)[rows] + 1e-300, repeats)
    )
    metric = metrics.rmse if isinstance(model.target, Numbers) else metrics.log_loss

    def loss() -> float:
        outputs = [net.predictor(inputs, scaling=encoder.scaling) for net in model.networks]
        return metric(model.target.values(np.mean(outputs, axis=0)), truth, weights)

    base, found = loss(), {}
    for position, width, stop in zip(positions, widths, np.cumsum(widths), strict=True):
        columns = inputs[:, stop - width : stop]
        original = columns.copy()
        columns[:] = random.permutation(original)
        name = model.schema.name(position)
        found[name if isinstance(name, str) else f"column {name}"] = loss() - base
        columns[:] = original
    return dict(sorted(found.items(), key=lambda item: -item[1]))
