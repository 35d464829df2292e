"""How good a model is on labelled rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp import metrics
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.model import Model


class ClassScore(NamedTuple):
    """One class's scores. A score with nothing to count, such as 0 right of 0 predicted, is 0."""

    name: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(repr=False)
class Evaluation:
    """A model's `values` for some rows, beside the `truth`.

    Each of `scores` is also an attribute: `accuracy`, `balanced_accuracy`, `f1`, `roc_auc` and
    `log_loss`, or for regression `rmse`, `mae` and `r2`.
    """

    target: Target
    values: NDArray[Any]
    truth: NDArray[Any]
    cost: float

    def __post_init__(self) -> None:
        table = metrics.FOR_NUMBERS if isinstance(self.target, Numbers) else metrics.FOR_CLASSES
        self.scores = {name: metric.function(self.values, self.truth) for name, metric in table.items()}
        if isinstance(self.target, Multilabel):
            self.scores["label_accuracy"] = float(np.mean((self.values > 0.5) == self.truth))

    def __getattr__(self, name: str) -> float:
        if name in vars(self).get("scores", ()):
            return self.scores[name]
        raise AttributeError(name)

    def __repr__(self) -> str:
        if isinstance(self.target, Numbers):
            quality = f"RMSE {self.rmse:.6g}, R2 {self.r2:.4f}"
        elif isinstance(self.target, Multilabel):
            quality = f"accuracy {self.accuracy:.2%} of whole rows and {self.label_accuracy:.2%} of labels"
        else:
            quality = f"accuracy {self.accuracy:.2%}"
        return f"{quality}, cost {self.cost:.6f}, {self.rows:,} rows"

    @property
    def rows(self) -> int:
        """How many were scored."""
        return len(self.truth)

    @property
    def classes(self) -> list[ClassScore]:
        """Precision, recall and F1 for each class or label; none for regression."""
        if isinstance(self.target, Numbers):
            return []
        names = self.target.names if isinstance(self.target, Classes) else self.target.columns
        counts = (array.tolist() for array in metrics.class_counts(self.values, self.truth))
        return [
            ClassScore(name, right / max(claimed, 1), right / max(actual, 1), 2 * right / max(actual + claimed, 1), actual)
            for name, right, actual, claimed in zip(names, *counts, strict=True)
        ]

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Entry (i, j) counts the rows of class i that were predicted as class j."""
        if not isinstance(self.target, Classes):
            raise ValueError("a confusion matrix needs one class a row")
        count = len(self.target.labels)
        cells = self.truth.astype(np.int64) * count + self.values.argmax(axis=1)
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    @property
    def display_order(self) -> list[int]:
        """The classes' numbers, in the numerical order of their names if those are all numbers."""
        names = [score.name for score in self.classes]
        is_numeric = all(name.isdecimal() for name in names)
        return sorted(range(len(names)), key=lambda k: int(names[k]) if is_numeric else k)

    def _targets(self) -> list[dict[str, Any]]:
        return [
            {"name": name, **{key: m.function(self.values[:, [i]], self.truth[:, [i]]) for key, m in metrics.FOR_NUMBERS.items()}}
            for i, name in enumerate(self.target.columns)
        ]

    def table(self) -> list[list[str]]:
        """The scores of each class or target, as text under a row of headings."""
        if isinstance(self.target, Numbers):
            rows = [[t["name"], f"{t['rmse']:.6g}", f"{t['mae']:.6g}", f"{t['r2']:.4f}"] for t in self._targets()]
            return [["target", "RMSE", "MAE", "R2"], *rows]
        classes = self.classes
        scores = [classes[k] for k in self.display_order]
        rows = [[s.name, *(f"{value:.3f}" for value in s[1:4]), f"{s.rows:,}"] for s in scores]
        return [["class", "precision", "recall", "F1", "rows"], *rows]

    def as_dict(self) -> dict[str, Any]:
        """The scores as plain data."""
        summary = {"rows": self.rows, **self.scores, "cost": self.cost}
        if isinstance(self.target, Numbers):
            return {**summary, "targets": self._targets()}
        return {**summary, "classes": [score._asdict() for score in self.classes]}


def evaluate(model: Any, X: Any, y: Any, lam: float = 0.0) -> Evaluation:
    """Score a `Model` or a fitted estimator. `lam` adds the exercise's penalty to the cost."""
    model = model if isinstance(model, Model) else model.model_
    truth = model.target.truth(y)
    values, cost = model.score(model.examples(X, truth), lam)
    return Evaluation(model.target, values, truth, cost)
