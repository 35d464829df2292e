"""Scores of predictions. They run after every epoch, so they take checked arrays and check nothing.

`y_pred` are a target's probabilities or numbers, and `y_true` is what its `encode` method gives.
Every score takes the rows' weights.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _decisions(y_pred: Array, y_true: Array) -> Array:
    return y_pred.argmax(axis=1) if y_true.ndim == 1 else y_pred > 0.5


def accuracy(y_pred: Array, y_true: Array, weights: Any = None) -> float:
    """The fraction of rows that are right. With several labels, all of them must be."""
    is_right = (_decisions(y_pred, y_true) == y_true).reshape(len(y_true), -1).all(axis=1)
    return float(np.average(is_right, weights=weights))


def class_counts(y_pred: Array, y_true: Array, weights: Any = None) -> Array:
    """For each class, the weight of the rows rightly given it, that have it, and that were given it."""
    decided, count = _decisions(y_pred, y_true), y_pred.shape[1]
    weights = np.ones(len(y_true)) if weights is None else weights
    if y_true.ndim > 1:
        return np.array([weights @ rows for rows in (decided & y_true, y_true, decided)])
    pairs = (y_true, weights * (decided == y_true)), (y_true, weights), (decided, weights)
    return np.array([np.bincount(classes, own, count) for classes, own in pairs])


def mean_recall(counts: Array) -> float:
    """Balanced accuracy, from `class_counts`: over the classes that occur."""
    right, actual, _ = counts[:, counts[1] > 0]
    return float(np.mean(right / actual)) if len(actual) else 0.0


def mean_f1(counts: Array) -> float:
    """From `class_counts`: over the classes that occur or are predicted."""
    right, actual, predicted = counts[:, counts[1] + counts[2] > 0]
    return float(np.mean(2 * right / (actual + predicted))) if len(actual) else 0.0


def _rankings(
    y_pred: Array, y_true: Array, weights: Any, positive: int = 1
) -> Iterator[tuple[Array, Array]]:
    """For each class, or the positive one of two: its weight and the others' at each score, rising."""
    weights = np.ones(len(y_true)) if weights is None else weights
    classes = (
        range(y_pred.shape[1])
        if y_true.ndim > 1
        else [positive]
        if y_pred.shape[1] == 2
        else np.unique(y_true)
    )
    for k in classes:
        own = weights * (y_true[:, k] if y_true.ndim > 1 else y_true == k)
        if own.any() and (others := weights - own).any():
            ranks = np.unique(y_pred[:, k], return_inverse=True)[1]
            yield np.bincount(ranks, own), np.bincount(ranks, others)


def roc_auc(y_pred: Array, y_true: Array, weights: Any = None) -> float:
    """The chance that a row of a class outranks one of the rest, averaged over the classes."""
    areas = [
        own @ (others.cumsum() - others / 2) / (own.sum() * others.sum())
        for own, others in _rankings(y_pred, y_true, weights)
    ]
    return float(np.mean(areas)) if areas else 0.5


def average_precision(
    y_pred: Array, y_true: Array, weights: Any = None, positive: int = 1
) -> float:
    """The precision at each row of a class, going down the ranking, averaged as `roc_auc` is."""
    means = []
    for own, others in _rankings(y_pred, y_true, weights, positive):
        found, taken = own[::-1].cumsum(), (own + others)[::-1].cumsum()
        means.append(own[::-1] @ (found / taken.clip(1e-300)) / found[-1])
    return float(np.mean(means)) if means else 0.0


def log_loss(y_pred: Array, y_true: Array, weights: Any = None) -> float:
    """The cross-entropy: minus the mean logarithm of the probability given to the truth."""
    if y_true.ndim == 1:
        given = y_pred[np.arange(len(y_true)), y_true, None]
    else:
        given = np.where(y_true, y_pred, 1 - y_pred)
    return float(np.average(-np.log(given.clip(1e-15)).mean(axis=1), weights=weights))


def _mean_squares(errors: Array, weights: Any) -> Array:
    return np.average(errors**2, axis=0, weights=weights)


def rmse(y_pred: Array, y_true: Array, weights: Any = None) -> float:
    """The root mean squared error, averaged over the targets."""
    return float(np.sqrt(_mean_squares(y_pred - y_true, weights)).mean())


def mae(y_pred: Array, y_true: Array, weights: Any = None) -> float:
    """The mean absolute error."""
    return float(np.average(abs(y_pred - y_true).mean(axis=1), weights=weights))


def r2(y_pred: Array, y_true: Array, weights: Any = None) -> float:
    """The fraction of variance explained, averaged over the targets."""
    variance = _mean_squares(y_true - np.average(y_true, axis=0, weights=weights), weights)
    return float(explained(_mean_squares(y_pred - y_true, weights), variance).mean())


def explained(mean_square: Array, variance: Array) -> Array:
    """R2 from mean squared errors and variances. Of a constant target, it is 1 or 0."""
    return 1 - np.divide(mean_square, variance, out=(mean_square > 0) * 1.0, where=variance > 0)


class Metric(NamedTuple):
    """A score, and 1 if more is better or -1 if less is."""

    function: Callable[..., float]
    sign: int


FOR_CLASSES = {
    "accuracy": Metric(accuracy, 1),
    "balanced_accuracy": Metric(lambda *arrays: mean_recall(class_counts(*arrays)), 1),
    "f1": Metric(lambda *arrays: mean_f1(class_counts(*arrays)), 1),
    "roc_auc": Metric(roc_auc, 1),
    "average_precision": Metric(average_precision, 1),
    "log_loss": Metric(log_loss, -1),
}
FOR_NUMBERS = {"rmse": Metric(rmse, -1), "mae": Metric(mae, -1), "r2": Metric(r2, 1)}

# Each score's name for people, and what it means.
DESCRIPTIONS = {
    "accuracy": ("accuracy", "is the fraction of rows that are predicted right. Higher is better."),
    "balanced_accuracy": (
        "balanced accuracy",
        "is the accuracy on each class's rows, averaged over the classes. Higher is better.",
    ),
    "f1": ("F1", "combines each class's precision and recall, from 0 to 1. Higher is better."),
    "roc_auc": (
        "ROC AUC",
        "is the chance that a row of a class gets a higher probability of it than another row, "
        "where 0.5 is guessing. Higher is better.",
    ),
    "average_precision": (
        "average precision",
        "is how pure the top of the ranking for the positive class is, where guessing gets that "
        "class's fraction of the rows. Higher is better.",
    ),
    "log_loss": (
        "log loss",
        "is the cross-entropy, which grows as the true class gets less probability. Lower is better.",
    ),
    "label_accuracy": (
        "label accuracy",
        "is the fraction of single labels that are right. Higher is better.",
    ),
    "rmse": ("RMSE", "is the typical error, in which large errors count most. Lower is better."),
    "mae": ("MAE", "is the mean size of the errors. Lower is better."),
    "r2": (
        "R2",
        "is the fraction of the variance that is explained, where the mean gets 0. Higher is better.",
    ),
}


def show_number(value: float, digits: int = 6) -> str:
    """So many significant digits, but all of those before the point."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e18 else f"{value:.{digits}g}"


def show_score(score: str, value: float) -> str:
    """A score with the digits that matter."""
    if value != value:
        return "undefined"
    if "accuracy" in score:
        return f"{value:.2%}"
    if score in ("r2", "f1", "roc_auc", "average_precision"):
        return f"{value:z.4f}"
    return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:z.4g}"


def score_table(columns: dict[str, Any]) -> list[list[str]]:
    """A row for each score, and a column for each set of scores that is not None."""
    shown = {title: scores for title, scores in columns.items() if scores}
    rows = [
        [
            DESCRIPTIONS[score][0],
            *(show_score(score, own[score]) if score in own else "" for own in shown.values()),
        ]
        for score in DESCRIPTIONS
        if any(score in own for own in shown.values())
    ]
    return [["", *shown], *rows] if rows else []
