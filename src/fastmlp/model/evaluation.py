"""How good a model is on labelled rows."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.arrays import Array, Features, TableLike, check_weights
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.errors import check_range
from fastmlp.model import metrics
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.metadata import Scores
from fastmlp.model.model import Model

_MOST_KEPT = 4_000_000  # predicted values, when evaluations are merged


class ClassScore(NamedTuple):
    """One class's scores. A score with nothing to count, such as 0 right of 0 predicted, is 0."""

    name: str
    precision: float
    recall: float
    f1: float
    rows: int


class Evaluation:
    """A model's probabilities or numbers for some rows, as `y_pred`, beside `y_true`.

    Each of `scores` is also an attribute: `accuracy`, `balanced_accuracy`, `f1`, `roc_auc`,
    `log_loss` and for two classes `average_precision`; or for regression `rmse`, `mae` and `r2`.

    Attributes:
        positions: Which rows `y_pred`, `y_true` and `weights` are of. Of very many, it is a sample.
        training_rows: About how many of the rows the model was trained on, if that was noticed.
    """

    training_rows = 0

    def __init__(
        self,
        target: Target,
        y_pred: Array,
        y_true: Array,
        cost: float,
        weights: Array | None = None,
    ) -> None:
        self.target, self.y_pred, self.y_true, self.rows = target, y_pred, y_true, len(y_true)
        self.weights = weights = np.ones(self.rows) if weights is None else weights
        self.positions, self._l2_cost = np.arange(self.rows), 0.0
        if isinstance(target, Numbers):
            self._sums = metrics.error_sums(y_pred, y_true, weights, target.centre)
        else:
            classes = y_pred.shape[1]
            rows = y_true.sum(axis=0) if y_true.ndim > 1 else np.bincount(y_true, minlength=classes)
            sums = metrics.class_sums(y_pred, y_true, weights, target.decide(y_pred))
            self._sums = sums | {"rows": rows}
        self._sums["cost"] = weights.sum() * cost

    @staticmethod
    def merged(parts: Iterable[Evaluation]) -> Evaluation:
        """One evaluation of many blocks of rows. Only the scores of rankings come from a sample."""
        rest, every = iter(parts), 1
        whole = next(rest)
        for part in rest:
            whole._sums = {name: own + part._sums[name] for name, own in whole._sums.items()}
            part.positions = part.positions + whole.rows
            whole.rows += part.rows
            every *= 2 if whole.y_pred.size > _MOST_KEPT else 1
            kept = [(one, one.positions % every == 0) for one in (whole, part)]
            for name in ("y_pred", "y_true", "weights", "positions"):
                arrays = [getattr(one, name)[rows] for one, rows in kept]
                setattr(whole, name, np.concatenate(arrays))
        return whole

    @property
    def _weight(self) -> float:
        if not self._sums["weight"]:
            raise ValueError("the rows to score all have a weight of 0")
        return self._sums["weight"]

    @property
    def cost(self) -> float:
        """The mean loss of the networks, plus any regularisation."""
        return float(self._sums["cost"] / self._weight + self._l2_cost)

    @cached_property
    def scores(self) -> Scores:
        """Each score by name. Those of several classes or targets are their plain mean."""
        sums = self._sums | {"weight": self._weight}
        if isinstance(self.target, Numbers):
            return {name: float(each.mean()) for name, each in metrics.error_scores(sums).items()}
        scores, positive = metrics.class_scores(sums), getattr(self.target, "positive", 1)
        is_binary = isinstance(self.target, Classes) and len(self.target.labels) == 2
        for name in ("roc_auc", "average_precision")[: 1 + is_binary]:
            value = metrics.score(name, self.y_pred, self.y_true, self.weights, positive)
            scores[name] = np.nan if self.has_one_class else value  # with nothing to rank
        return {name: scores[name] for name in metrics.METRICS if name in scores}

    @cached_property
    def constant(self) -> Scores:
        """The scores of the best constant for these rows: their mean, or their classes' fractions."""
        if isinstance(self.target, Numbers):
            value = self._sums["y"] / self._weight + self.target.centre
        else:
            value = self._sums["counts"][1] / self._weight
        y_pred = np.broadcast_to(value, self.y_pred.shape)
        return Evaluation(self.target, y_pred, self.y_true, np.nan, self.weights).scores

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
        if name in metrics.METRICS and name in self.scores:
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
        hits, actual, predicted = self._sums["counts"]
        totals = np.array([predicted, actual, (actual + predicted) / 2])
        scores = (hits / totals.clip(1e-300)).tolist()
        return list(map(ClassScore, names, *scores, self._sums["rows"].tolist(), strict=True))

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Entry (i, j) counts the rows in `y_pred` of class i that were predicted as class j."""
        return self.confusion_of(range(self.y_pred.shape[1]))

    def confusion_of(self, classes: Iterable[int]) -> NDArray[np.int64]:
        """The rows and columns of `confusion` for some classes."""
        if not isinstance(self.target, Classes):
            raise ValueError("a confusion matrix needs one class a row")
        size = len(classes := list(classes)) + 1
        places = np.full(len(self.target.labels), size - 1)
        places[classes] = np.arange(size - 1)
        cells = places[self.y_true] * size + places[self.target.decide(self.y_pred)]
        return np.bincount(cells, minlength=size**2).reshape(size, size)[:-1, :-1]

    @property
    def display_order(self) -> list[int]:
        """The classes' numbers, in the numerical order of their names if those are all numbers."""
        names = [score.name for score in self.classes]
        is_numeric = all(name.isdecimal() for name in names)
        return sorted(range(len(names)), key=lambda k: int(names[k]) if is_numeric else k)

    def _targets(self) -> list[dict[str, Any]]:
        by_target = metrics.error_scores(self._sums | {"weight": self._weight})
        return [
            {"name": name, **{key: float(values[i]) for key, values in by_target.items()}}
            for i, name in enumerate(self.target.columns)
        ]

    def table(self) -> list[list[str]]:
        """The scores of each class or target, as text under a row of headings."""
        if isinstance(self.target, Numbers):
            rows = [
                [t["name"], *(metrics.show_score(name, t[name]) for name in metrics.FOR_NUMBERS)]
                for t in self._targets()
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

    def add_l2_cost(self, model: Model, lam: float) -> Evaluation:
        """Add the exercise's lam / (2 m) * sum(weights**2) to the cost."""
        check_range("lambda", lam, 0)
        self._l2_cost += float(np.mean([net.l2_cost(lam / self.rows) for net in model.networks]))
        return self


def evaluate(
    model: ModelLike,
    X: TableLike,
    y: TableLike,
    lam: float = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    warn: bool = True,
) -> Evaluation:
    """Score a model on some rows. `lam` adds the exercise's regularisation to the cost."""
    model = as_model(model)
    X, y_true = model.encode(X, y, warn)
    weights = None if sample_weight is None else check_weights(sample_weight, len(y_true))
    return evaluate_matrix(model, X, y_true, weights).add_l2_cost(model, lam)


def evaluate_matrix(model: Model, X: Features, y_true: Array, weights: Array | None) -> Evaluation:
    """Score the results of `Model.encode`, in blocks if the outputs are many."""

    def evaluate_rows(rows: slice) -> Evaluation:
        own = None if weights is None else weights[rows]
        inputs = model.encoder.transform(X if step >= len(y_true) else X[rows])
        has_weight = own is not None and own.any()
        examples = model.examples(inputs, y_true[rows], own if has_weight else None)
        y_pred, cost = model.values_and_loss(examples)
        return Evaluation(model.target, y_pred, y_true[rows], cost, own)

    step = max(1, _MOST_KEPT // model.networks[0].sizes[-1])
    tops = range(0, max(len(y_true), 1), step)
    return Evaluation.merged(evaluate_rows(slice(top, top + step)) for top in tops)
