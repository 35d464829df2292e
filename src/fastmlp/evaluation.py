"""How good a model is on labelled rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp import metrics
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.errors import check_range
from fastmlp.model import Model

_MOST_KEPT = 4_000_000  # values, when evaluations are merged


class ClassScore(NamedTuple):
    """One class's scores. A score with nothing to count, such as 0 right of 0 predicted, is 0."""

    name: str
    precision: float
    recall: float
    f1: float
    rows: int


class Evaluation:
    """A model's `values` for some rows, beside the `truth`.

    Each of `scores` is also an attribute: `accuracy`, `balanced_accuracy`, `f1`, `roc_auc` and
    `log_loss`, or for regression `rmse`, `mae` and `r2`.
    """

    def __init__(
        self, target: Target, values: NDArray[Any], truth: NDArray[Any], cost: float
    ) -> None:
        self.target, self.values, self.truth, self.rows = target, values, truth, len(truth)
        self._every = 1  # of so many rows, one is in `values`
        # Everything is kept as a mean over the rows, so that evaluations can be merged exactly.
        self._means: dict[str, Any] = {"cost": cost}
        if isinstance(target, Numbers):
            errors, centred = values - truth, truth - target.centre
            parts = {
                "square": errors**2,
                "size": abs(errors),
                "truth": centred,
                "truth_square": centred**2,
            }
            self._means |= {name: part.mean(axis=0) for name, part in parts.items()}
        else:
            self._means["counts"] = np.array(metrics.class_counts(values, truth)) / self.rows
            self._means |= {
                "accuracy": metrics.accuracy(values, truth),
                "log_loss": metrics.log_loss(values, truth),
            }
        if isinstance(target, Multilabel):
            self._means["label_accuracy"] = float(np.mean((values > 0.5) == truth))

    @staticmethod
    def merged(parts: Iterable["Evaluation"]) -> "Evaluation":
        """One evaluation of many blocks of rows. Only the ROC AUC comes from a bounded sample."""
        rest = iter(parts)
        whole = next(rest)
        for part in rest:
            share = part.rows / (whole.rows + part.rows)
            whole._means = {
                k: (1 - share) * v + share * part._means[k] for k, v in whole._means.items()
            }
            whole.rows += part.rows
            whole.values = np.concatenate([whole.values, part.values[:: whole._every]])
            whole.truth = np.concatenate([whole.truth, part.truth[:: whole._every]])
            if whole.values.size > _MOST_KEPT:
                whole.values, whole.truth, whole._every = (
                    whole.values[::2],
                    whole.truth[::2],
                    2 * whole._every,
                )
        return whole

    @property
    def cost(self) -> float:
        """The mean loss of the networks, plus any penalty."""
        return float(self._means["cost"])

    @property
    def _counts(self) -> NDArray[np.int64]:
        return np.rint(self._means["counts"] * self.rows).astype(np.int64)

    @property
    def _by_target(self) -> dict[str, NDArray[Any]]:
        square, size, mean, mean_square = (
            self._means[k] for k in ("square", "size", "truth", "truth_square")
        )
        return {
            "rmse": np.sqrt(square),
            "mae": size,
            "r2": metrics.explained(square, mean_square - mean**2),
        }

    @property
    def scores(self) -> dict[str, float]:
        """Each score by name. Those of several classes or targets are their plain mean."""
        if isinstance(self.target, Numbers):
            return {name: float(values.mean()) for name, values in self._by_target.items()}
        scores = {
            "accuracy": round(self._means["accuracy"] * self.rows) / self.rows,
            "balanced_accuracy": metrics.mean_recall(*self._counts),
            "f1": metrics.mean_f1(*self._counts),
            "roc_auc": metrics.roc_auc(self.values, self.truth),
        }
        return scores | {
            name: self._means[name]
            for name in ("log_loss", "label_accuracy")
            if name in self._means
        }

    def __getattr__(self, name: str) -> float:
        if not name.startswith("_") and name in (scores := self.scores):
            return scores[name]
        raise AttributeError(name)

    def __repr__(self) -> str:
        scores = self.scores
        if isinstance(self.target, Numbers):
            quality = f"RMSE {scores['rmse']:.6g}, R2 {scores['r2']:.4f}"
        else:
            quality = f"accuracy {scores['accuracy']:.2%}"
        if isinstance(self.target, Multilabel):
            quality += f" of whole rows and {scores['label_accuracy']:.2%} of labels"
        return f"{quality}, cost {self.cost:.6f}, {self.rows:,} rows"

    @property
    def classes(self) -> list[ClassScore]:
        """Precision, recall and F1 for each class or label; none for regression."""
        if isinstance(self.target, Numbers):
            return []
        names = self.target.names if isinstance(self.target, Classes) else self.target.columns
        return [
            ClassScore(
                name,
                right / max(claimed, 1),
                right / max(actual, 1),
                2 * right / max(actual + claimed, 1),
                actual,
            )
            for name, right, actual, claimed in zip(names, *self._counts.tolist(), strict=True)
        ]

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Entry (i, j) counts the rows in `values` of class i that were predicted as class j."""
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
            {"name": name, **{key: float(values[i]) for key, values in self._by_target.items()}}
            for i, name in enumerate(self.target.columns)
        ]

    def table(self) -> list[list[str]]:
        """The scores of each class or target, as text under a row of headings."""
        if isinstance(self.target, Numbers):
            rows = [
                [t["name"], f"{t['rmse']:.6g}", f"{t['mae']:.6g}", f"{t['r2']:.4f}"]
                for t in self._targets()
            ]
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

    def add_penalty(self, model: Model, lam: float) -> "Evaluation":
        """Add the exercise's lam / (2 m) * sum(weights**2) to the cost."""
        check_range("lambda", lam, 0)
        self._means["cost"] += np.mean([net.penalty(lam / self.rows) for net in model.networks])
        return self


def evaluate(model: Any, X: Any, y: Any, lam: float = 0.0, *, warn: bool = True) -> Evaluation:
    """Score a `Model` or a fitted estimator. `lam` adds the exercise's penalty to the cost."""
    model = getattr(model, "model_", model)
    truth = model.target.encode(y)
    values, cost = model.score(model.examples(model.inputs(X, warn), truth))
    return Evaluation(model.target, values, truth, cost).add_penalty(model, lam)
