"""Scores of predictions. They run after every epoch, so they take checked arrays and check nothing.

`y_pred` holds a target's probabilities or numbers, and `y_true` is what its `encode` method gives.
Most scores come from sums over the rows, so that blocks of rows can be merged exactly.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastmlp.arrays import Array
from fastmlp.model.metadata import Scores

type Sums = dict[str, Any]  # numbers and arrays, each weighted by the rows' weights
type Rankings = Iterator[tuple[Array, Array]]


def class_sums(y_pred: Array, y_true: Array, weights: Array, decided: Array) -> Sums:
    """Its "counts" are each class's true positives, actual positives and predicted positives."""
    if y_true.ndim == 1:
        given = y_pred[np.arange(len(y_true)), y_true, None]
        pairs = (y_true, weights * (decided == y_true)), (y_true, weights), (decided, weights)
        counts: list[Array] = [np.bincount(classes, own, y_pred.shape[1]) for classes, own in pairs]
        sums = {"accuracy": counts[0].sum()}
    else:
        given = np.where(y_true, y_pred, 1 - y_pred)
        counts = [weights @ rows for rows in (decided & y_true, y_true, decided)]
        sums = {"accuracy": weights @ (decided == y_true).all(axis=1)}
        sums["label_accuracy"] = weights @ (decided == y_true).mean(axis=1)
    log_loss = weights @ -np.log(given.clip(1e-15)).mean(axis=1)
    return {**sums, "log_loss": log_loss, "counts": np.array(counts), "weight": weights.sum()}


def class_scores(sums: Sums) -> Scores:
    """Recall is averaged over the classes that occur, and F1 over those that occur or are predicted."""
    hits, actual, predicted = sums["counts"]
    occurs, is_involved = actual > 0, actual + predicted > 0
    f1 = 2 * hits[is_involved] / (actual + predicted)[is_involved]
    means = ("accuracy", "log_loss", "label_accuracy")
    scores = {name: sums[name] / sums["weight"] for name in means if name in sums}
    scores["balanced_accuracy"] = np.mean(hits[occurs] / actual[occurs]) if occurs.any() else 0
    scores["f1"] = f1.sum() / max(len(f1), 1)
    return {name: float(value) for name, value in scores.items()}


def error_sums(y_pred: Array, y_true: Array, weights: Array, centre: Array) -> Sums:
    """Sums for each target. A `centre` near the mean keeps the variance exact."""
    errors, centred = y_pred - y_true, y_true - centre
    parts = {"squared": errors**2, "absolute": abs(errors), "y": centred, "y2": centred**2}
    return {name: weights @ part for name, part in parts.items()} | {"weight": weights.sum()}


def error_scores(sums: Sums) -> dict[str, Array]:
    """Scores for each target. The R2 of a constant target is 1 or 0."""
    mse, mae, y, y2 = (sums[name] / sums["weight"] for name in ("squared", "absolute", "y", "y2"))
    unexplained = np.divide(mse, y2 - y**2, out=(mse > 0) * 1.0, where=y2 > y**2)
    return {"rmse": np.sqrt(mse), "mae": mae, "r2": 1 - unexplained}


def _rankings(y_pred: Array, y_true: Array, weights: Array, positive: int) -> Rankings:
    """For each class, or the positive one of two: its weight and the others' at each score, rising."""
    classes = [positive] if y_pred.shape[1] == 2 else np.unique(y_true).tolist()
    for k in range(y_pred.shape[1]) if y_true.ndim > 1 else classes:
        own = weights * (y_true[:, k] if y_true.ndim > 1 else y_true == k)
        if own.any() and (others := weights - own).any():
            ranks = np.unique(y_pred[:, k], return_inverse=True)[1]
            yield np.bincount(ranks, own), np.bincount(ranks, others)


def roc_auc(rankings: Rankings) -> float:
    """The chance that a row of a class outranks one of the rest, averaged over the classes."""
    areas = [
        own @ (others.cumsum() - others / 2) / (own.sum() * others.sum())
        for own, others in rankings
    ]
    return float(np.mean(areas)) if areas else 0.5


def average_precision(rankings: Rankings) -> float:
    """The precision at each row of a class, going down the ranking, averaged as `roc_auc` is."""
    means = []
    for own, others in rankings:
        found, taken = own[::-1].cumsum(), (own + others)[::-1].cumsum()
        means.append(own[::-1] @ (found / taken.clip(1e-300)) / found[-1])
    return float(np.mean(means)) if means else 0.0


def score(
    name: str, y_pred: Array, y_true: Array, weights: Array | None = None, positive: int = 1
) -> float:
    """One of `METRICS`. That of several targets is their plain mean."""
    weights = np.ones(len(y_true)) if weights is None else weights
    if name in FOR_NUMBERS:
        return float(error_scores(error_sums(y_pred, y_true, weights, y_true[0]))[name].mean())
    if name in ("roc_auc", "average_precision"):
        rankings = _rankings(y_pred, y_true, weights, positive)
        return roc_auc(rankings) if name == "roc_auc" else average_precision(rankings)
    decided = y_pred.argmax(axis=1) if y_true.ndim == 1 else y_pred > 0.5
    return class_scores(class_sums(y_pred, y_true, weights, decided))[name]


class Metric(NamedTuple):
    """A score's name for people, 1 if more is better or -1 if less is, and what it means."""

    title: str
    sign: int
    meaning: str

    def __str__(self) -> str:
        return f"{self.meaning}. {'Higher' if self.sign > 0 else 'Lower'} is better."


METRICS = {
    "accuracy": Metric("accuracy", 1, "is the fraction of rows that are predicted right"),
    "balanced_accuracy": Metric(
        "balanced accuracy", 1, "is the accuracy on each class's rows, averaged over the classes"
    ),
    "f1": Metric("F1", 1, "combines each class's precision and recall, from 0 to 1"),
    "roc_auc": Metric(
        "ROC AUC",
        1,
        "is the chance that a row of a class gets a higher probability of it than another row, "
        "where 0.5 is guessing",
    ),
    "average_precision": Metric(
        "average precision",
        1,
        "is how pure the top of the ranking for the positive class is, where guessing gets that "
        "class's fraction of the rows",
    ),
    "log_loss": Metric(
        "log loss", -1, "is the cross-entropy, which grows as the true class gets less probability"
    ),
    "label_accuracy": Metric(
        "label accuracy", 1, "is the fraction of single labels that are right"
    ),
    "rmse": Metric("RMSE", -1, "is the typical error, in which large errors count most"),
    "mae": Metric("MAE", -1, "is the mean size of the errors"),
    "r2": Metric(
        "R2", 1, "is the fraction of the variance that is explained, where the mean gets 0"
    ),
}
FOR_CLASSES = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision", "log_loss")
FOR_NUMBERS = ("rmse", "mae", "r2")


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


def score_table(columns: Mapping[str, Scores | None]) -> list[list[str]]:
    """A row for each score, and a column for each set of scores that is not None."""
    shown = {title: scores for title, scores in columns.items() if scores}
    rows = []
    for name, metric in METRICS.items():
        cells = [show_score(name, own[name]) if name in own else "" for own in shown.values()]
        if any(cells):
            rows.append([metric.title, *cells])
    return [["", *shown], *rows] if rows else []
