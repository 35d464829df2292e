"""What a report says about a model beyond its scores."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp import metrics
from fastmlp.data.table import as_table
from fastmlp.encoding.encoders import TableEncoder
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.evaluation import Evaluation
from fastmlp.model import Model

_WORK = 4e9  # for all the permutations together, counted as in `Architecture.row_cost`


def show_score(score: str, value: float) -> str:
    """A score with the digits that matter."""
    if "accuracy" in score:
        return f"{value:.2%}"
    if score == "r2":
        return f"{value:z.4f}"
    return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def baseline(evaluation: Evaluation) -> Evaluation:
    """The scores of the best constant for these rows: their mean, or their classes' shares."""
    truth, count = evaluation.truth, evaluation.values.shape[1]
    constant = (
        np.bincount(truth, minlength=count) / len(truth) if truth.ndim == 1 else truth.mean(axis=0)
    )
    return Evaluation(evaluation.target, np.tile(constant, (len(truth), 1)), truth, np.nan)


def row_errors(evaluation: Evaluation) -> NDArray[np.float64]:
    """How badly each row was predicted; 0 for a class that is right."""
    values, truth = evaluation.values, evaluation.truth
    if isinstance(evaluation.target, Classes):
        return values.max(axis=1) * (values.argmax(axis=1) != truth)
    if isinstance(evaluation.target, Numbers):
        return (abs(values - truth) / evaluation.target.scale).sum(axis=1)
    return (abs(values - truth) * ((values > 0.5) != truth)).sum(axis=1)


def permutation_importance(model: Any, X: Any, y: Any, seed: int = 0) -> dict[str, float]:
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
    metric = metrics.rmse if isinstance(model.target, Numbers) else metrics.log_loss

    def loss() -> float:
        outputs = [net.predictor(inputs, scaling=encoder.scaling) for net in model.networks]
        return metric(model.target.values(np.mean(outputs, axis=0)), truth)

    base, found = loss(), {}
    for position, width, stop in zip(positions, widths, np.cumsum(widths), strict=True):
        columns = inputs[:, stop - width : stop]
        original = columns.copy()
        columns[:] = random.permutation(original)
        name = model.schema.name(position)
        found[name if isinstance(name, str) else f"column {name}"] = loss() - base
        columns[:] = original
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def verdict(
    model: Model,
    training: dict[str, float] | None,
    held_out: dict[str, float] | None,
    constant: dict[str, float] | None,
) -> str:
    """Plain words on whether a model overfits or underfits, from its scores and a constant's."""
    if not held_out:
        return "No rows were held out, so overfitting cannot be seen. Score the model on new rows."

    def error(scores: dict[str, float]) -> float:
        return (
            scores["rmse"]
            if "rmse" in scores
            else 1 - scores.get("label_accuracy", scores["accuracy"])
        )

    def left(scores: dict[str, float]) -> float:
        """The share of a constant's loss that remains."""
        if "r2" in scores:
            return 1 - scores["r2"]
        return (
            scores["log_loss"] / max(constant["log_loss"], 1e-12)
            if constant
            else 2 * (1 - scores["roc_auc"])
        )

    show = partial(show_score, "rmse" if isinstance(model.target, Numbers) else "accuracy")
    if not training:
        quality = "little better than" if left(held_out) > 0.9 else "clearly better than"
        return (
            f"On these rows it does {quality} a constant. "
            "Its training score is not stored, so overfitting cannot be judged."
        )
    errors = (
        f"Its error is {show(error(training))} on its training rows "
        f"and {show(error(held_out))} on rows that it never saw."
    )
    gap = left(held_out) - left(training)
    if left(training) > 0.8 and gap < 0.15:
        return (
            f"It underfits. {errors} Even the first is little better than a constant's. "
            "Try more epochs, a larger network or a smaller penalty; or the columns may not "
            "hold the answer."
        )
    if error(held_out) > error(training) * (1.1 if gap > 0.15 else 3) and gap > 0.05:
        return (
            f"It overfits. {errors} It has learned some of its rows by heart. "
            "More rows help most; then try a larger penalty, more dropout or fewer epochs."
        )
    return f"It neither overfits nor underfits much. {errors}"
