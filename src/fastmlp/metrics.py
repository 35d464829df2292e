"""Scores of predictions. They run after every epoch, so they take checked arrays and check nothing.

`values` are a target's probabilities or numbers, and `truth` is what its `encode` method gives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _decisions(values: Array, truth: Array) -> Array:
    return values.argmax(axis=1) if truth.ndim == 1 else values > 0.5


def _indicators(values: Array, truth: Array) -> tuple[Array, Array]:
    """Probabilities and true answers, a column for each class. Of two classes, the second."""
    if truth.ndim > 1:
        return values, truth
    first = 1 if values.shape[1] == 2 else 0
    return values[:, first:], truth[:, None] == np.arange(first, values.shape[1])


def accuracy(values: Array, truth: Array, weights: Any = None) -> float:
    """The share of rows that are right. With several labels, all of them must be."""
    is_right = (_decisions(values, truth) == truth).reshape(len(truth), -1).all(axis=1)
    return float(np.average(is_right, weights=weights))


def class_counts(values: Array, truth: Array) -> tuple[Array, Array, Array]:
    """For each class: the rows rightly given it, that have it, and that were given it."""
    decided, count = _decisions(values, truth), values.shape[1]
    if truth.ndim > 1:
        return (decided & truth).sum(axis=0), truth.sum(axis=0), decided.sum(axis=0)
    right, actual, claimed = (
        np.bincount(x, minlength=count) for x in (truth[decided == truth], truth, decided)
    )
    return right, actual, claimed


def mean_recall(right: Array, actual: Array, claimed: Array) -> float:
    """Balanced accuracy, from `class_counts`: over the classes that occur."""
    return float(np.mean(right[actual > 0] / actual[actual > 0])) if actual.any() else 0.0


def mean_f1(right: Array, actual: Array, claimed: Array) -> float:
    """From `class_counts`: over the classes that occur or are predicted."""
    counted = actual + claimed > 0
    return (
        float(np.mean(2 * right[counted] / (actual + claimed)[counted])) if counted.any() else 0.0
    )


def roc_auc(values: Array, truth: Array, weights: Any = None) -> float:
    """The chance that a row of a class outranks one of the rest, averaged over the classes."""
    areas = []
    for p, y in zip(*(array.T for array in _indicators(values, truth)), strict=True):
        if y.any() and not y.all():
            others = np.sort(p[~y])
            ranks = others.searchsorted(p[y], "left") + others.searchsorted(p[y], "right")
            areas.append(ranks.mean() / (2 * len(others)))
    return float(np.mean(areas)) if areas else 0.5


def log_loss(values: Array, truth: Array, weights: Any = None) -> float:
    """Minus the mean logarithm of the probability given to the truth."""
    given = (
        values[np.arange(len(truth)), truth, None]
        if truth.ndim == 1
        else np.where(truth, values, 1 - values)
    )
    return float(np.average(-np.log(given.clip(1e-15)).mean(axis=1), weights=weights))


def _mean_squares(errors: Array, weights: Any) -> Array:
    return np.average(errors**2, axis=0, weights=weights)


def rmse(values: Array, truth: Array, weights: Any = None) -> float:
    """The root mean squared error, averaged over the targets."""
    return float(np.sqrt(_mean_squares(values - truth, weights)).mean())


def mae(values: Array, truth: Array, weights: Any = None) -> float:
    """The mean absolute error."""
    return float(np.average(abs(values - truth).mean(axis=1), weights=weights))


def r2(values: Array, truth: Array, weights: Any = None) -> float:
    """The share of variance explained, averaged over the targets."""
    left = _mean_squares(values - truth, weights)
    whole = _mean_squares(truth - np.average(truth, axis=0, weights=weights), weights)
    return float(explained(left, whole).mean())


def explained(left: Array, whole: Array) -> Array:
    """R2 from mean squared errors and variances. Of a constant, it is 1 or 0."""
    return 1 - np.divide(left, whole, out=(left > 0) * 1.0, where=whole > 0)


class Metric(NamedTuple):
    """A score, and 1 if more is better or -1 if less is."""

    function: Callable[..., float]
    sign: int


FOR_CLASSES = {
    "accuracy": Metric(accuracy, 1),
    "balanced_accuracy": Metric(
        lambda values, truth, _=None: mean_recall(*class_counts(values, truth)), 1
    ),
    "f1": Metric(lambda values, truth, _=None: mean_f1(*class_counts(values, truth)), 1),
    "roc_auc": Metric(roc_auc, 1),
    "log_loss": Metric(log_loss, -1),
}
FOR_NUMBERS = {"rmse": Metric(rmse, -1), "mae": Metric(mae, -1), "r2": Metric(r2, 1)}
