"""What a network's outputs stand for: one class a row, several labels a row, or numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.table import Table, Text, as_floats, fold, spell, to_number
from fastmlp.engine.data import is_sparse
from fastmlp.errors import CellError, some

MOST_CLASSES = 10_000
_YES_AND_NO = {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}


def as_columns(y: Any) -> tuple[NDArray[Any], list[str]]:
    """Targets as a matrix, and the names of its columns."""
    if hasattr(y, "columns"):
        table = Table(y)
        columns = [table.column(position) for position in range(table.width)]
        if len({column.dtype for column in columns}) > 1:
            columns = [column.astype(object) for column in columns]
        return np.column_stack(columns), table.names or []
    Y = y.toarray() if is_sparse(y) else np.asarray(y)
    if Y.ndim not in (1, 2) or Y.dtype.kind == "c":
        raise ValueError(
            f"y must be a column of real values, or several; got {Y.dtype} of shape {Y.shape}"
        )
    if Y.ndim == 1 or Y.shape[1] == 1:
        return Y.reshape(-1, 1), [str(getattr(y, "name", None) or "y")]
    return Y, [str(column) for column in range(Y.shape[1])]


def _key(label: Any) -> str:
    """What two spellings of one label have in common: `Yes` and `yes `, or `1` and `1.0`."""
    text = " ".join(spell(label).split()).casefold()
    number = to_number(text)
    return spell(number) if text and number is not None and abs(number) < 2**53 else text


@dataclass
class Classes:
    """One class a row: output k stands for `labels[k]`, shown as `names[k]`.

    Two classes may also share a single output, which is the probability of the second.
    """

    labels: NDArray[Any]
    names: list[str]
    columns: list[str] = field(default_factory=lambda: ["y"])

    @classmethod
    def of(cls, y: Any, names: Mapping[str, str] | None = None) -> Self:
        """The classes that occur in y. `names` maps the spelling of some labels to display names."""
        (Y, columns), names = as_columns(y), names or {}
        distinct = (
            Y[:, 0]
            if Y.dtype.kind != "O"
            else Y[np.unique(Text.of(Y[:, 0]).codes, return_index=True)[1], 0]
        )
        for label in (
            distinct.tolist() if Y.dtype.kind == "O" else distinct[distinct != distinct].tolist()
        ):
            if not isinstance(label, str) and not fold(label):
                row = next(
                    i for i, value in enumerate(Y[:, 0].tolist()) if spell(value) == spell(label)
                )
                raise CellError("the label is missing (NaN)", row, columns[0])
        try:
            labels = np.unique(distinct)
        except TypeError:
            raise ValueError(f"the labels mix types: {some(distinct.tolist())}") from None
        if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels % 1 == 0).all()):
            raise ValueError("Unknown label type: continuous. To predict a number, use regression.")
        if len(labels) > MOST_CLASSES:
            raise ValueError(
                f"there are {len(labels):,} classes, and the limit is {MOST_CLASSES:,}"
            )
        spelled = [spell(label) for label in labels.tolist()]
        if unknown := set(names) - set(spelled):
            raise ValueError(f"cannot name {some(sorted(unknown))}: the labels are {some(spelled)}")
        return cls(labels, [names.get(label, label) for label in spelled], columns)

    def takes(self, outputs: int) -> bool:
        """Whether a network with so many outputs fits."""
        return max(outputs, 2) == len(self.labels) == len(self.names)

    def truth(self, y: Any) -> NDArray[np.int32]:
        """The output that each label belongs to. A label may also be given by its display name."""
        Y = as_columns(y)[0]
        if Y.shape[1] != 1:
            raise ValueError(f"the model predicts one label a row, and y has {Y.shape[1]} columns")
        if Y.dtype.kind == "O":
            distinct, codes = Text.of(Y[:, 0])
        else:
            unique, codes = np.unique(Y[:, 0], return_inverse=True)
            distinct = unique.tolist()
        labels, known = self.labels.tolist(), dict[str, int]()
        for keys in map(_key, self.names), map(_key, labels), map(spell, labels):
            known |= {key: k for k, key in enumerate(keys)}
        found = [known.get(spell(label), known.get(_key(label), -1)) for label in distinct]
        if unknown := [spell(label) for label, k in zip(distinct, found, strict=True) if k < 0]:
            raise ValueError(
                f"the model does not know the labels {some(unknown)}; it knows {some(map(spell, labels))}"
            )
        return np.array(found, np.int32)[codes]

    def for_network(self, truth: NDArray[Any], outputs: int) -> dict[str, Any]:
        """The result of `truth`, as arguments of `Examples`."""
        return {"Y" if outputs == 1 else "classes": truth}

    def values(self, H: NDArray[Any]) -> NDArray[Any]:
        """A probability for each class. Independent outputs are scaled to sum to 1."""
        P = np.maximum(np.hstack([1 - H, H]) if H.shape[1] == 1 else H, 1e-30, dtype=np.float64)
        return P / P.sum(axis=1, keepdims=True)

    def decode(self, H: NDArray[Any]) -> NDArray[Any]:
        """The most likely label of each row."""
        return self.labels[(H[:, 0] > 0.5) * 1 if H.shape[1] == 1 else H.argmax(axis=1)]


def _as_numbers(
    y: Any, columns: int, words: Mapping[str, float] | None = None
) -> NDArray[np.float64]:
    Y, names = as_columns(y)
    if Y.shape[1] != columns:
        raise ValueError(f"the model predicts {columns} columns, and y has {Y.shape[1]}")
    if words and Y.dtype.kind in "OU":
        Y = np.vectorize(lambda value: words.get(fold(value), value), [object])(Y)
    numbers = np.column_stack([as_floats(Y[:, i], name) for i, name in enumerate(names)])
    if len(gaps := np.argwhere(np.isnan(numbers))):
        raise CellError("the target is missing (NaN)", int(gaps[0, 0]), names[gaps[0, 1]])
    return numbers


@dataclass
class Multilabel:
    """A yes or no for each column, each from an output of its own. `answers` spells no and yes."""

    columns: list[str]
    answers: NDArray[Any]

    @classmethod
    def of(cls, y: Any) -> Self:
        """From columns of 0 and 1, of booleans, or of yes and no."""
        Y, columns = as_columns(y)
        target = cls(columns, np.arange(2).astype(Y.dtype))
        truth = target.truth(y).ravel()
        if truth.min() < truth.max():
            target.answers = Y.ravel()[[truth.argmin(), truth.argmax()]]
        return target

    def takes(self, outputs: int) -> bool:
        """Whether a network with so many outputs fits."""
        return outputs == len(self.columns)

    def truth(self, y: Any) -> NDArray[np.bool_]:
        """y as booleans."""
        Y = _as_numbers(y, len(self.columns), _YES_AND_NO)
        if len(others := np.argwhere((Y != 0) & (Y != 1))):
            row, column = others[0].tolist()
            problem = f"with several label columns each must be 0 or 1, not {Y[row, column]:g}"
            raise CellError(problem, row, self.columns[column])
        return Y == 1

    def for_network(self, truth: NDArray[Any], outputs: int) -> dict[str, Any]:
        """The result of `truth`, as arguments of `Examples`."""
        return {"Y": truth}

    def values(self, H: NDArray[Any]) -> NDArray[Any]:
        """A probability for each label."""
        return H.astype(np.float64)

    def decode(self, H: NDArray[Any]) -> NDArray[Any]:
        """The likelier answer for each row and label."""
        return self.answers[(H > 0.5) * 1]


@dataclass
class Numbers:
    """A number for each column: `centre + scale * output`."""

    columns: list[str]
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def of(cls, y: Any, output: str) -> Self:
        """Scaled to suit the loss: robust losses get a scale that wild targets cannot move."""
        columns = as_columns(y)[1]
        Y = _as_numbers(y, len(columns))
        centre, scale = Y.mean(axis=0), Y.std(axis=0)
        if output == "poisson":
            centre, scale = 0 * centre, centre
        elif output != "linear":
            lower, centre, upper = np.quantile(Y, [0.25, 0.5, 0.75], axis=0)
            scale = np.where(upper > lower, (upper - lower) / 1.35, scale)
        return cls(columns, centre, np.where(scale > 0, scale, 1e-9 * abs(centre) + 1e-300))

    def takes(self, outputs: int) -> bool:
        """Whether a network with so many outputs fits."""
        return outputs == len(self.columns) == len(self.centre) == len(self.scale)

    def truth(self, y: Any) -> NDArray[np.float64]:
        """y as a matrix of numbers."""
        return _as_numbers(y, len(self.columns))

    def for_network(self, truth: NDArray[Any], outputs: int) -> dict[str, Any]:
        """The result of `truth`, as arguments of `Examples`."""
        return {"Y": (truth - self.centre) / self.scale}

    def values(self, H: NDArray[Any]) -> NDArray[Any]:
        """The outputs in the targets' units."""
        return self.centre + self.scale * H

    def decode(self, H: NDArray[Any]) -> NDArray[Any]:
        """As `values`, but flat for a single target."""
        return self.values(H)[:, 0] if H.shape[1] == 1 else self.values(H)


Target = Classes | Multilabel | Numbers
