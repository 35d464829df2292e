"""Recognising a model's training rows in later data, whatever their order or the file's format.

The model keeps a count sketch (Charikar et al. 2002): each row's hash adds 1 or -1 to one of a few
counters. Two sketches' dot product estimates how many rows they share. Each counter mixes three
or more rows, so a single row's evidence is smaller than the noise, and cannot confirm that it was there.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.table import is_sparse
from fastmlp.memory import in_blocks

Hashes = NDArray[np.uint64]
_MOST_ROWS = 100_000
_MOST_COUNTERS, _ROWS_PER_COUNTER = 2**14, 3
_MOST_COLUMNS = 32
_SIGNIFICANT = 3.5  # standard deviations


def _mix(x: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _terms(values: NDArray[Any], columns: NDArray[Any]) -> Hashes:
    """What cells add to their rows' hashes. A zero adds nothing, and the last digits do not count."""
    with np.errstate(over="ignore"):
        numbers = values.astype(np.float32) + np.float32(0)
    numbers[numbers != numbers] = np.inf
    bits = (numbers.view(np.uint32) + np.uint32(32)) >> np.uint32(6)
    return bits * _mix(columns.astype(np.uint64) + np.uint64(1))


def _hash_rows(X: Any, y_true: NDArray[Any], columns: Any) -> Hashes:
    Y = y_true.reshape(len(y_true), -1)
    totals = _terms(Y, X.shape[1] + np.arange(Y.shape[1])).sum(axis=1)
    columns = np.arange(X.shape[1]) if columns is None else columns
    if is_sparse(X):
        X = X if len(columns) == X.shape[1] else X[:, columns]
        sums = np.append(np.uint64(0), _terms(X.data, columns[X.indices]).cumsum())
        return _mix(totals + np.diff(sums[X.indptr]))

    def hash_block(rows: slice) -> Hashes:
        return _terms(X[rows][:, columns], columns).sum(axis=1)

    return _mix(totals + in_blocks(len(X), 256 * len(columns), hash_block))


def _telling_columns(X: Any, features: NDArray[np.intp]) -> NDArray[np.intp] | None:
    """Those in which rows differ most often, or None for all the columns of sparse rows."""
    if is_sparse(X):
        return None if len(features) == X.shape[1] else features
    sample = X[:: 1 + len(X) // 200][:, features]
    changes = (sample != np.roll(sample, 1, axis=0)).sum(axis=0) - (sample != sample).sum(axis=0)
    return np.sort(features[np.argsort(-changes, kind="stable")[:_MOST_COLUMNS]])


def _counters(hashes: Hashes, count: int) -> Any:
    signs = 1.0 - 2.0 * (hashes >> np.uint64(63))
    return np.bincount((hashes % np.uint64(count)).astype(np.intp), signs, count)


@dataclass
class Sketch:
    """A sketch of the distinct training rows.

    Attributes:
        columns: Those that are hashed, if not all are.
        fraction: Of the training rows, those that were sketched.
        repeats: The fraction of those that have a twin, which is how often a new row has one too.
    """

    columns: NDArray[np.intp] | None
    counters: NDArray[np.int32]
    fraction: float
    repeats: float

    @classmethod
    def of(cls, X: Any, y_true: NDArray[Any], features: NDArray[np.intp], rows: int) -> Self:
        """From the matrix and the labels of some or all of so many rows."""
        if (every := 1 + len(y_true) // _MOST_ROWS) > 1:
            X, y_true = X[::every], y_true[::every]
        columns = _telling_columns(X, features)
        distinct, counts = np.unique(_hash_rows(X, y_true, columns), return_counts=True)
        size = min(max(len(distinct) // _ROWS_PER_COUNTER, 1), _MOST_COUNTERS)
        repeats = 1 - int((counts == 1).sum()) / len(y_true)
        return cls(columns, _counters(distinct, size).astype(np.int32), len(y_true) / rows, repeats)

    def hash_rows(self, X: Any, y_true: NDArray[Any]) -> Hashes:
        """A hash of each row and its label."""
        return _hash_rows(X, y_true, self.columns)

    def training_rows(self, hashes: Hashes) -> int:
        """About how many of these rows were trained on; 0 if chance explains what they share."""
        rows, own, other = len(hashes), self.counters * 1.0, _counters(hashes, len(self.counters))
        by_chance = rows * self.repeats
        variance = (own @ own) * (other @ other) / len(own) + by_chance * (1 - self.repeats)
        if (excess := own @ other - by_chance) <= _SIGNIFICANT * np.sqrt(variance):
            return 0
        return (
            min(rows, round(excess / (1 - self.repeats) / self.fraction)) if self.repeats < 1 else 0
        )
