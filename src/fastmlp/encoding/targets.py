"""What a network's outputs stand for: one class a row, several labels a row, or numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, TableLike
from fastmlp.data.categories import BOOLEANS, CategoryIndex, as_number
from fastmlp.data.labels import as_columns, is_one_hot
from fastmlp.data.schema import Numeric
from fastmlp.data.table import as_column, is_null
from fastmlp.data.text import Text, factorize_array, normalize, to_str
from fastmlp.errors import CellError, in_column, preview
from fastmlp.nn.losses import Loss

MOST_CLASSES = 10_000
_LARGEST = 1e140  # so that squared errors can be summed
_YES_AND_NO = {**BOOLEANS, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}


@dataclass
class Classes:
    """One class a row: output k stands for `labels[k]`, shown as `names[k]`.

    Two classes may also share a single output, which is the probability of the second. The
    `positive` one of two is the second, unless the first is a rare class with a name, such as "fraud".
    With a `threshold`, that class is predicted from this probability on.
    """

    labels: Array
    names: list[str]
    columns: list[str] = field(default_factory=lambda: ["y"])
    positive: int = field(default=1, kw_only=True)
    threshold: float | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, y: Array, names: Mapping[str, str] | None = None, column: str = "y") -> Self:
        """The classes that occur in y. `names` maps the spelling of some labels to display names."""
        (values, codes), names = factorize_array(y), names or {}
        if any(is_missing := list(map(is_null, values))):
            row = int(np.array(is_missing)[codes].argmax())
            raise CellError("the label is missing (NaN)", row, column)
        is_object = y.dtype == object
        are_numbers = is_object and all(isinstance(v, int | float | np.number) for v in values)
        try:
            labels = np.sort(np.array(values) if are_numbers else np.fromiter(values, y.dtype))
        except TypeError:
            raise ValueError(f"the labels mix types: {preview(values)}") from None
        if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels % 1 == 0).all()):
            raise ValueError("Unknown label type: continuous. To predict a number, use regression.")
        if len(labels) > MOST_CLASSES:
            raise ValueError(
                f"there are {len(labels):,} classes, and the limit is {MOST_CLASSES:,}"
            )
        spelled = [to_str(label) for label in labels.tolist()]
        if unknown := set(names) - set(spelled):
            raise ValueError(
                f"cannot name {preview(sorted(unknown))}: the labels are {preview(spelled)}"
            )
        are_names = (as_number(s) is None and s.lower() not in _YES_AND_NO for s in spelled)
        is_first_positive = len(labels) == 2 and all(are_names) and np.mean(y == labels[0]) < 1 / 3
        shown = [names.get(label, label) for label in spelled]
        return cls(labels, shown, [column], positive=0 if is_first_positive else 1)

    def takes(self, outputs: int) -> bool:
        """Whether a network with so many outputs fits."""
        return max(outputs, 2) == len(self.labels) == len(self.names)

    def encode(self, y: TableLike) -> NDArray[np.int32]:
        """The output that each label belongs to. A label may also be given by its display name."""
        Y = as_columns(y)[0]
        may_be_one_hot = Y.shape[1] == len(self.labels) and not hasattr(y, "columns")
        if may_be_one_hot and is_one_hot(Y):
            return Y.argmax(axis=1).astype(np.int32)  # one-hot, as a bare network is trained on
        if Y.shape[1] != 1:
            raise ValueError(f"the model predicts one label a row, and y has {Y.shape[1]} columns")
        values, codes = factorize_array(Y[:, 0])
        labels, values = list(map(to_str, self.labels.tolist())), list(map(to_str, values))
        by_label, by_name = CategoryIndex(labels), CategoryIndex(self.names)
        found = [by_name.find(v) if (k := by_label.find(v)) is None else k for v in values]
        if unknown := [value for value, k in zip(values, found, strict=True) if k is None]:
            raise ValueError(
                f"the model does not know the labels {preview(unknown)}; it knows {preview(labels)}"
            )
        return np.array(found, np.int32)[codes]

    def for_network(self, y_true: Array, outputs: int) -> dict[str, Array]:
        """The result of `encode`, as arguments of `Network.examples`."""
        return {"Y" if outputs == 1 else "classes": y_true}

    def to_values(self, H: Array) -> Array:
        """A probability for each class. Independent outputs are scaled to sum to 1."""
        P = np.maximum(np.hstack([1 - H, H]) if H.shape[1] == 1 else H, 1e-30, dtype=np.float64)
        return P / P.sum(axis=1, keepdims=True)

    def decode(self, H: Array) -> Array:
        """The label of each row."""
        return self.labels[self.decide(H)]

    def decide(self, H: Array) -> Array:
        """The number of each row's class, from outputs or probabilities."""
        if self.threshold is not None:
            is_positive = self.to_values(H)[:, self.positive] >= self.threshold
            return np.where(is_positive, self.positive, 1 - self.positive)
        return (H[:, 0] > 0.5) * 1 if H.shape[1] == 1 else H.argmax(axis=1)


def in_order(Y: Array, names: list[str], wanted: list[str]) -> Array:
    """Named targets in the model's order."""
    is_permuted = names != wanted and sorted(names) == sorted(wanted)
    return Y[:, list(map(names.index, wanted))] if is_permuted else Y


def _as_numbers(
    y: TableLike, names: list[str], words: Mapping[str, float] | None = None
) -> NDArray[np.float64]:
    Y, numbers = in_order(*as_columns(y), names), []
    if Y.shape[1] != len(names):
        raise ValueError(f"the model predicts {len(names)} columns, and y has {Y.shape[1]}")
    for name, cells in zip(names, map(as_column, Y.T), strict=True):
        if words and isinstance(cells, Text):
            cells = Text([str(words.get(normalize(v), v)) for v in cells.values], cells.codes)
        with in_column(name):
            numbers.append(Numeric().parse(cells))
        if (is_missing := np.isnan(numbers[-1])).any():
            raise CellError("the target is missing (NaN)", int(is_missing.argmax()), name)
    return np.column_stack(numbers)


@dataclass
class Multilabel:
    """A yes or no for each column, each from an output of its own. `answers` spells no and yes."""

    columns: list[str]
    answers: Array
    threshold: float | None = None

    @classmethod
    def of(cls, Y: Array, columns: list[str]) -> Multilabel | OneHotClasses:
        """From columns of 0 and 1, of booleans, or of yes and no."""
        target = cls(columns, np.arange(2).astype(Y.dtype))
        y_true = target.encode(Y)
        if y_true.any() and not y_true.all():
            target.answers = Y.ravel()[[y_true.argmin(), y_true.argmax()]]
        if (y_true.sum(axis=1) == 1).all():
            return OneHotClasses(np.arange(len(columns)), columns, columns, target.answers)
        return target

    def takes(self, outputs: int) -> bool:
        """Whether a network with so many outputs fits."""
        return outputs == len(self.columns)

    def encode(self, y: TableLike) -> NDArray[np.bool_]:
        """y as booleans."""
        Y = _as_numbers(y, self.columns, _YES_AND_NO)
        if len(others := np.argwhere((Y != 0) & (Y != 1))):
            row, column = others[0].tolist()
            problem = f"with several label columns each must be 0 or 1, not {Y[row, column]:g}"
            raise CellError(problem, row, self.columns[column])
        return Y == 1

    def for_network(self, y_true: Array, outputs: int) -> dict[str, Array]:
        """The result of `encode`, as arguments of `Network.examples`."""
        return {"Y": y_true}

    def to_values(self, H: Array) -> Array:
        """A probability for each label."""
        return H.astype(np.float64)

    def decode(self, H: Array) -> Array:
        """The answer for each row and label."""
        return self.answers[self.decide(H) * 1]

    def decide(self, H: Array) -> Array:
        """Whether each answer is yes: from the `threshold` on, or else if that is likelier."""
        return H > 0.5 if self.threshold is None else np.float64(self.threshold) <= H


@dataclass
class OneHotClasses(Classes):
    """One class a row, given and predicted as a column for each. `answers` spells no and yes."""

    answers: Array = field(default_factory=lambda: np.arange(2))

    def encode(self, y: TableLike) -> NDArray[np.int32]:
        if as_columns(y)[0].shape[1] == 1:
            return super().encode(y)
        Y = Multilabel(self.columns, self.answers).encode(y)
        if (is_other := Y.sum(axis=1) != 1).any():
            problem = "the model was trained on exactly one label a row"
            raise CellError(problem, int(is_other.argmax()), self.columns[0])
        return Y.argmax(axis=1).astype(np.int32)

    def decode(self, H: Array) -> Array:
        return self.answers[(self.decide(H)[:, None] == self.labels) * 1]


@dataclass
class Numbers:
    """A number for each column: `centre + scale * output`."""

    columns: list[str]
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def of(cls, y: TableLike, columns: list[str], loss: Loss) -> Self:
        """Scaled to suit the loss: robust losses get a scale that outliers cannot move."""
        Y = _as_numbers(y, columns)
        if abs(Y).max() > _LARGEST:
            row, column = divmod(int(abs(Y).argmax()), Y.shape[1])
            problem = f"the target {Y[row, column]:g} is too large; the limit is {_LARGEST:g}"
            raise CellError(problem, row, columns[column])
        centre, scale = Y.mean(axis=0), Y.std(axis=0)
        if loss.target_range[0] == 0:  # centring would make some negative
            centre, scale = 0 * centre, centre
        elif loss.is_robust:
            lower, centre, upper = np.quantile(Y, [0.25, 0.5, 0.75], axis=0)
            scale = np.where(upper > lower, (upper - lower) / 1.35, scale)
        return cls(columns, centre, np.where(scale > 0, scale, 1e-9 * abs(centre) + 1e-300))

    def takes(self, outputs: int) -> bool:
        """Whether a network with so many outputs fits."""
        return outputs == len(self.columns) == len(self.centre) == len(self.scale)

    def encode(self, y: TableLike) -> NDArray[np.float64]:
        """y as a matrix of numbers."""
        return _as_numbers(y, self.columns)

    def for_network(self, y_true: Array, outputs: int) -> dict[str, Array]:
        """The result of `encode`, as arguments of `Network.examples`."""
        return {"Y": (y_true - self.centre) / self.scale}

    def to_values(self, H: Array) -> Array:
        """The outputs in the targets' units."""
        return self.centre + self.scale * H

    def decode(self, H: Array) -> Array:
        """As `to_values`, but flat for a single target."""
        return self.to_values(H)[:, 0] if H.shape[1] == 1 else self.to_values(H)


Target = Classes | Multilabel | Numbers


def with_threshold(target: Target, threshold: float) -> Target:
    """A target that answers yes from this probability on."""
    if isinstance(target, Numbers) or (isinstance(target, Classes) and len(target.labels) > 2):
        raise ValueError("a threshold needs two classes, or a yes or no for each label")
    if not 0 <= threshold <= 1:
        raise ValueError(f"the threshold must be from 0 to 1; got {threshold}")
    return replace(target, threshold=float(threshold))
