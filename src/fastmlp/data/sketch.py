"""Recognising a model's training rows in later data, whatever their order or the file's format.

The model keeps a count sketch (Charikar et al. 2002): each row's hash adds 1 or -1 to one of a few
counters. Two sketches' dot product estimates how many rows they share. Each counter mixes three or
more rows, so a single row's evidence is smaller than the noise and cannot confirm that it was there.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, is_sparse
from fastmlp.memory import in_blocks

Hashes = NDArray[np.uint64]
_MOST_ROWS, _MOST_COLUMNS = 100_000, 32
_MOST_COUNTERS, _ROWS_PER_COUNTER = 2**14, 3
_STEPS_PER_SPREAD = (2, 16, 128)
_FEW_REPEATS = 0.02
_SIGNIFICANT = 3.5  # standard deviations


def mix(x: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _terms(values: Array, columns: Array, steps: Any = None) -> Hashes:
    """What cells add to their rows' hashes. A zero adds nothing, so sparse rows hash as dense ones."""
    with np.errstate(all="ignore"):
        # The offset keeps round numbers away from the edges between steps.
        rounded = values if steps is None else np.floor(values / steps + 0.38197)
        numbers = rounded.astype(np.float32) + np.float32(0)
    numbers[numbers != numbers] = np.inf
    return numbers.view(np.uint32) * mix(columns.astype(np.uint64) + np.uint64(1))


def _hash_rows(X: Any, y_true: Array, columns: Any, steps: Any = None) -> Hashes:
    Y = y_true.reshape(len(y_true), -1)
    columns = np.arange(X.shape[1]) if columns is None else columns
    own, labels = (None, None) if steps is None else np.split(steps, [len(columns)])
    totals: Array = _terms(Y, X.shape[1] + np.arange(Y.shape[1]), labels).sum(axis=1)
    if is_sparse(X):
        X = X if len(columns) == X.shape[1] else X[:, columns]
        terms = _terms(X.data, columns[X.indices], None if own is None else own[X.indices])
        return mix(totals + np.diff(np.append(np.uint64(0), terms.cumsum())[X.indptr]))

    def hash_block(rows: slice) -> Array:
        return _terms(X[rows].take(columns, axis=1), columns, own).sum(axis=1)

    return mix(totals + in_blocks(len(X), 256 * len(columns), hash_block))


def _repeats(hashes: Hashes) -> float:
    """The fraction of rows that have a twin, which is how often a new row would have one too."""
    return 1 - int((np.unique(hashes, return_counts=True)[1] == 1).sum()) / len(hashes)


def _choose_hash(X: Any, y_true: Any, features: Any) -> tuple[Any, Any, Hashes, float]:
    """Few columns and coarse steps that still tell the rows apart, and so survive edits and rounding."""
    candidates: list[tuple[Any, Any]] = [(None if len(features) == X.shape[1] else features, None)]
    if not is_sparse(X):
        every = 1 + len(X) // 200
        sample = np.nan_to_num(X[::every][:, features].astype(np.float64), posinf=0, neginf=0)
        changes = (np.diff(sample, axis=0) != 0).sum(axis=0)
        telling = np.sort(np.argsort(-changes, kind="stable")[:_MOST_COLUMNS])
        labels = y_true[::every].reshape(len(sample), -1) * (y_true.dtype.kind == "f")
        low, high = np.quantile(np.c_[sample[:, telling], labels], [0.15, 0.85], axis=0)
        spreads = (high - low) / 2
        candidates[:0] = [
            (features[telling], np.where(spreads > 0, spreads / count, 1))
            for count in _STEPS_PER_SPREAD
        ]
    tried = []
    for columns, steps in candidates:
        hashes = _hash_rows(X, y_true, columns, steps)
        repeats = _repeats(hashes)
        tried.append((columns, steps, hashes, repeats))
        if repeats <= _FEW_REPEATS:
            break
    return next(choice for choice in tried if choice[-1] <= repeats + _FEW_REPEATS)


def _counters(hashes: Hashes, count: int) -> Any:
    signs = 1.0 - 2.0 * (hashes >> np.uint64(63))
    return np.bincount((hashes % np.uint64(count)).astype(np.intp), signs, count)


@dataclass
class Sketch:
    """A sketch of the distinct training rows.

    Attributes:
        columns: Those that are hashed, if not all are. `steps` round them and then the labels.
        fraction: Of the training rows, those that were sketched. `repeats` of those have a twin.
        total: The sum of the hashes of the whole data, by which even a few rows are recognised.
    """

    columns: NDArray[np.intp] | None
    steps: NDArray[np.float64] | None
    counters: NDArray[np.int32]
    fraction: float
    repeats: float
    total: int

    @classmethod
    def of(cls, X: Any, y_true: Array, features: NDArray[np.intp], rows: int) -> Self:
        """From the matrix and the labels of some or all of so many rows."""
        if (every := 1 + len(y_true) // _MOST_ROWS) > 1:
            X, y_true = X[::every], y_true[::every]
        columns, steps, hashes, repeats = _choose_hash(X, y_true, features)
        distinct = np.sort(hashes)
        distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
        size = min(max(len(distinct) // _ROWS_PER_COUNTER, 1), _MOST_COUNTERS)
        counters = _counters(distinct, size).astype(np.int32)
        return cls(columns, steps, counters, len(hashes) / rows, repeats, int(hashes.sum()))

    def extended(self, hashes: Hashes) -> Self:
        """This sketch with more rows."""
        counters = self.counters + _counters(np.unique(hashes), len(self.counters)).astype(np.int32)
        return replace(self, counters=counters, total=int(hashes.sum()))

    def hash_rows(self, X: Any, y_true: Array, is_exact: bool = False) -> Hashes:
        """A hash of each row and its label."""
        return _hash_rows(X, y_true, self.columns, None if is_exact else self.steps)

    def training_rows(self, hashes: Hashes) -> int:
        """About how many of these rows were trained on; 0 if chance explains what they share."""
        rows, own, other = len(hashes), self.counters * 1.0, _counters(hashes, len(self.counters))
        if int(hashes.sum()) == self.total:
            return rows
        by_chance = rows * self.repeats
        variance = (own @ own) * (other @ other) / len(own) + by_chance * (1 - self.repeats)
        excess = min(own @ other, rows) - by_chance
        if excess <= _SIGNIFICANT * np.sqrt(variance) or self.repeats == 1:
            return 0
        return min(rows, round(excess / (1 - self.repeats) / self.fraction))
