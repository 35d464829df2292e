"""How good a model is on labelled rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.model import Model


class ClassScore(NamedTuple):
    """One class's scores. A score with nothing to count, such as 0 right of 0 predicted, is 0."""

    name: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass
class Evaluation:
    """Scores, the cost, and the counts behind them.

    `confusion[i, j]` counts the rows of class i that were predicted as class j.
    """

    rows: int
    cost: float
    scores: dict[str, float]
    classes: list[ClassScore]
    confusion: NDArray[np.int64]

    def __getattr__(self, name: str) -> float:
        if name in vars(self).get("scores", ()):
            return self.scores[name]
        raise AttributeError(name)

    @property
    def display_order(self) -> list[int]:
        """The classes' numbers, in the numerical order of their names if those are all numbers."""
        names = [score.name for score in self.classes]
        is_numeric = all(name.isdecimal() for name in names)
        return sorted(range(len(names)), key=lambda k: int(names[k]) if is_numeric else k)

    def class_table(self) -> list[list[str]]:
        """Precision, recall and F1 for each class, as text under a row of headings."""
        scores = [self.classes[k] for k in self.display_order]
        rows = [[s.name, *(f"{value:.3f}" for value in s[1:4]), f"{s.rows:,}"] for s in scores]
        return [["class", "precision", "recall", "F1", "rows"], *rows]

    def as_dict(self) -> dict[str, Any]:
        """The result as plain data."""
        classes = [score._asdict() for score in self.classes]
        return {"rows": self.rows, **self.scores, "cost": self.cost, "classes": classes}


def evaluate(model: Model, X: Any, y: ArrayLike, lam: float = 0.0) -> Evaluation:
    """Score a model on labelled rows. `lam` adds the exercise's penalty to the cost."""
    cost, count = model.cost(X, y, lam), len(model.target.names)
    truth, predicted = model.target.indices(y), model.predict_proba(X).argmax(axis=1)
    confusion = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
    right, actual, claimed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    classes = [
        ClassScore(name, r / max(c, 1), r / max(a, 1), 2 * r / max(a + c, 1), a)
        for name, r, a, c in zip(
            model.target.names, right.tolist(), actual.tolist(), claimed.tolist(), strict=True
        )
    ]
    return Evaluation(
        len(truth), cost, {"accuracy": float(right.sum() / len(truth))}, classes, confusion
    )
