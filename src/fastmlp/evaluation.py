"""How good a model is on labelled rows."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp import metrics
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.engine.data import check_weights
from fastmlp.errors import check_range
from fastmlp.model import Model

_MOST_KEPT = 4_000_000  # predicted values, when evaluations are merged


class ClassScore(NamedTuple):
    """One class's scores. A score with nothing to count, such as 0 right of 0 predicted, is 0."""

    name: str
    precision: float
    recall: float
    f1: float
    rows: int


class Evaluation:
    """A model's probabilities or numbers for some rows, as `values`, beside the `truth`.

    Each of `scores` is also an attribute: `accuracy`, `balanced_accuracy`, `f1`, `roc_auc`,
    `log_loss` and for two classes `average_precision`; or for regression `rmse`, `mae` and `r2`.

    Attributes:
        positions: Which rows `values`, `truth` and `weights` are of. Of very many, it is a sample.
        training_rows: About how many of the rows the model was trained on, if that was noticed.
    """

    training_rows = 0

    def __init__(
        self,
        target: Target,
        values: NDArray[Any],
        truth: NDArray[Any],
        cost: float,
        weights: Any = None,
    ) -> None:
        self.target, self.values, self.truth, self.rows = target, values, truth, len(truth)
        self.weights = weights = np.ones(self.rows) if weights is None else weights
        self.positions, self._penalty, total = np.arange(self.rows), 0.0, weights.sum()
        # Everything is kept as a sum over the rows, so that evaluations can be merged exactly.
        self._sums: dict[str, Any] = {"weight": total, "cost": total * cost}
        if isinstance(target, Numbers):
            errors, centred = values - truth, truth - target.centre
            parts = {"square": errors**2, "size": abs(errors), "y": centred, "y2": centred**2}
            self._sums |= {name: weights @ part for name, part in parts.items()}
            return
        self._sums |= {
            "counts": metrics.class_counts(values, truth, weights),
            "rows": truth.sum(axis=0)
            if truth.ndim > 1
            else np.bincount(truth, None, values.shape[1]),
            "log_loss": total * metrics.log_loss(values, truth, weights if total else None),
        }
        if isinstance(target, Multilabel):
            is_right = (values > 0.5) == truth
            self._sums["accuracy"] = weights @ is_right.all(axis=1)
            self._sums["label_accuracy"] = weights @ is_right.mean(axis=1)
        else:
            self._sums["accuracy"] = self._sums["counts"][0].sum()

    @staticmethod
    def merged(parts: Iterable["Evaluation"]) -> "Evaluation":
        """One evaluation of many blocks of rows. Only the scores of rankings come from a sample."""
        rest, every = iter(parts), 1
        whole = next(rest)
        for part in rest:
            whole._sums = {name: own + part._sums[name] for name, own in whole._sums.items()}
            part.positions = part.positions + whole.rows
            whole.rows += part.rows
            every *= 2 if whole.values.size > _MOST_KEPT else 1
            kept = [(one, one.positions % every == 0) for one in (whole, part)]
            for name in ("values", "truth", "weights", "positions"):
                setattr(
                    whole, name, np.concatenate([getattr(one, name)[rows] for one, rows in kept])
                )
        return whole

    def _mean(self, name: str) -> Any:
        if not self._sums["weight"]:
            raise ValueError("the rows to score all have a weight of 0")
        return self._sums[name] / self._sums["weight"]

    @property
    def cost(self) -> float:
        """The mean loss of the networks, plus any regularisation."""
        return float(self._mean("cost") + self._penalty)

    @property
    def _by_target(self) -> dict[str, NDArray[Any]]:
        square, variance = self._mean("square"), self._mean("y2") - self._mean("y") ** 2
        return {
            "rmse": np.sqrt(square),
            "mae": self._mean("size"),
            "r2": metrics.explained(square, variance),
        }

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each score by name. Those of several classes or targets are their plain mean."""
        if isinstance(self.target, Numbers):
            return {name: float(values.mean()) for name, values in self._by_target.items()}
        ranked = self.values, self.truth, self.weights
        scores = {
            "accuracy": float(self._mean("accuracy")),
            "balanced_accuracy": metrics.mean_recall(self._sums["counts"]),
            "f1": metrics.mean_f1(self._sums["counts"]),
            "roc_auc": metrics.roc_auc(*ranked),
        }
        if isinstance(self.target, Classes) and len(self.target.labels) == 2:
            scores["average_precision"] = metrics.average_precision(*ranked, self.target.positive)
        if self.has_one_class:  # there is nothing to rank
            scores |= {name: np.nan for name in ("roc_auc", "average_precision") if name in scores}
        return scores | {
            n: float(self._mean(n)) for n in ("log_loss", "label_accuracy") if n in self._sums
        }

    @cached_property
    def constant(self) -> dict[str, float]:
        """The scores of the best constant for these rows: their mean, or their classes' fractions."""
        is_numbers = isinstance(self.target, Numbers)
        value = self._mean("y") + self.target.centre if is_numbers else self._mean("counts")[1]  # type: ignore[union-attr]
        values = np.broadcast_to(value, self.values.shape)
        return Evaluation(self.target, values, self.truth, np.nan, self.weights).scores

    @property
    def has_one_class(self) -> bool:
        """Whether all the rows are of the same class."""
        return isinstance(self.target, Classes) and np.count_nonzero(self._sums["rows"]) == 1

    @property
    def beats_constant(self) -> bool:
        """Whether the model does better than the constant by more than chance would."""
        scores, constant = self.scores, self.constant
        if isinstance(self.target, Numbers):
            return scores["r2"] > 0.02 or scores["mae"] < 0.97 * constant["mae"]
        # Weighting the classes spoils the log loss, but not the ranking.
        rows = self._sums["rows"][self._sums["rows"] > 0]
        variance = np.mean(1 / rows + 1 / (self.rows - rows).clip(1)) / 12 / max(len(rows) - 1, 1)
        is_ranked = scores["roc_auc"] - 0.5 > 2.5 * np.sqrt(variance) if len(rows) else False
        return bool(is_ranked or scores["log_loss"] < 0.95 * constant["log_loss"])

    def __getattr__(self, name: str) -> float:
        if name in metrics.DESCRIPTIONS and name in self.scores:
            return self.scores[name]
        raise AttributeError(name)

    def __repr__(self) -> str:
        scores = self.scores
        if isinstance(self.target, Numbers):
            quality = f"RMSE {metrics.show_number(scores['rmse'])}, R2 {scores['r2']:.4f}"
        else:
            quality = f"accuracy {scores['accuracy']:.2%}"
        if isinstance(self.target, Multilabel):
            quality += f" of whole rows and {scores['label_accuracy']:.2%} of labels"
        if isinstance(self.target, Classes) and scores.get("average_precision", -1) >= 0:
            positive = self.target.names[self.target.positive]
            quality += f", ROC AUC {self.roc_auc:.4f}"
            quality += f", average precision {self.average_precision:.4f} for {positive!r}"
        return f"{quality}, cost {self.cost:.6f}, {self.rows:,} rows"

    @property
    def classes(self) -> list[ClassScore]:
        """Precision, recall and F1 for each class or label; none for regression."""
        if isinstance(self.target, Numbers):
            return []
        names = self.target.names if isinstance(self.target, Classes) else self.target.columns
        right, actual, predicted = self._sums["counts"]
        scores = [
            (right / whole.clip(1e-300)).tolist()
            for whole in (predicted, actual, (actual + predicted) / 2)
        ]
        return list(map(ClassScore, names, *scores, self._sums["rows"].tolist()))

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Entry (i, j) counts the rows in `values` of class i that were predicted as class j."""
        return self.confusion_of(range(self.values.shape[1]))

    def confusion_of(self, classes: Iterable[int]) -> NDArray[np.int64]:
        """The rows and columns of `confusion` for some classes."""
        if not isinstance(self.target, Classes):
            raise ValueError("a confusion matrix needs one class a row")
        size = len(classes := list(classes)) + 1
        places = np.full(len(self.target.labels), size - 1)
        places[classes] = np.arange(size - 1)
        cells = places[self.truth] * size + places[self.values.argmax(axis=1)]
        return np.bincount(cells, minlength=size**2).reshape(size, size)[:-1, :-1]

    @property
    def display_order(self) -> list[int]:
        """The classes' numbers, in the numerical order of their names if those are all numbers."""
        names = [score.name for score in self.classes]
        is_numeric = all(name.isdecimal() for name in names)
        return sorted(range(len(names)), key=lambda k: int(names[k]) if is_numeric else k)

    def _targets(self) -> list[dict[str, Any]]:
        by_target = self._by_target
        return [
            {"name": name, **{key: float(values[i]) for key, values in by_target.items()}}
            for i, name in enumerate(self.target.columns)
        ]

    def table(self) -> list[list[str]]:
        """The scores of each class or target, as text under a row of headings."""
        if isinstance(self.target, Numbers):
            names = "rmse", "mae", "r2"
            rows = [
                [t["name"], *(metrics.show_score(n, t[n]) for n in names)] for t in self._targets()
            ]
            return [["target", "RMSE", "MAE", "R2"], *rows]
        classes = self.classes
        scores = [classes[k] for k in self.display_order]
        rows = [[s.name, *(f"{value:.3f}" for value in s[1:4]), f"{s.rows:,}"] for s in scores]
        return [["class", "precision", "recall", "F1", "rows"], *rows]

    def as_dict(self) -> dict[str, Any]:
        """The scores as plain data."""
        summary = {"rows": self.rows, **self.scores, "cost": self.cost, "constant": self.constant}
        if isinstance(self.target, Numbers):
            return {**summary, "targets": self._targets()}
        return {**summary, "classes": [score._asdict() for score in self.classes]}

    def add_penalty(self, model: Model, lam: float) -> "Evaluation":
        """Add the exercise's lam / (2 m) * sum(weights**2) to the cost."""
        check_range("lambda", lam, 0)
        self._penalty += float(np.mean([net.penalty(lam / self.rows) for net in model.networks]))
        return self


def evaluate(
    model: Any, X: Any, y: Any, lam: float = 0.0, *, sample_weight: Any = None, warn: bool = True
) -> Evaluation:
    """Score a `Model` or a fitted estimator. `lam` adds the exercise's regularisation to the cost."""
    model = getattr(model, "model_", model)
    y_true, X = model.target.encode(y), model.matrix(X, warn)
    if X.shape[0] != len(y_true):
        raise ValueError(f"X has {X.shape[0]:,} rows, and y has {len(y_true):,}")
    weights = None if sample_weight is None else check_weights(sample_weight, len(y_true))
    return evaluate_matrix(model, X, y_true, weights).add_penalty(model, lam)


def evaluate_matrix(model: Model, X: Any, y_true: NDArray[Any], weights: Any) -> Evaluation:
    """Score the results of `Model.matrix` and `target.encode`, in blocks if the outputs are many."""

    def evaluate_rows(rows: slice) -> Evaluation:
        own = None if weights is None else weights[rows]
        inputs = model.encoder.transform(X if step >= len(y_true) else X[rows])
        examples = model.examples(
            inputs, y_true[rows], own if own is not None and own.any() else None
        )
        values, cost = model.score(examples)
        return Evaluation(model.target, values, y_true[rows], cost, own)

    step = max(1, _MOST_KEPT // model.networks[0].sizes[-1])
    tops = range(0, max(len(y_true), 1), step)
    return Evaluation.merged(evaluate_rows(slice(top, top + step)) for top in tops)
