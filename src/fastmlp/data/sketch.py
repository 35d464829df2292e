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
MOST_ROWS = 100_000
_MOST_COUNTERS, _ROWS_PER_COUNTER = 2**14, 3
_MOST_COLUMNS = 64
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


def hash_rows(
    X: Any, columns: NDArray[np.intp], y_true: NDArray[Any], every_column: bool
) -> Hashes:
    """A hash of each row's label and features. Unless rows are sparse, some columns are enough."""
    if not every_column and len(columns) > _MOST_COLUMNS:
        columns = np.sort(columns[np.argsort(_mix(columns.astype(np.uint64)))[:_MOST_COLUMNS]])
    Y = y_true.reshape(len(y_true), -1)
    totals = _terms(Y, X.shape[1] + np.arange(Y.shape[1])).sum(axis=1)
    if is_sparse(X):
        X = X if len(columns) == X.shape[1] else X[:, columns]
        sums = np.append(np.uint64(0), _terms(X.data, columns[X.indices]).cumsum())
        return _mix(totals + np.diff(sums[X.indptr]))
    sums = in_blocks(
        len(X), 256 * len(columns), lambda rows: _terms(X[rows][:, columns], columns).sum(axis=1)
    )
    return _mix(totals + sums)


def _counters(hashes: Hashes, count: int) -> Any:
    signs = 1.0 - 2.0 * (hashes >> np.uint64(63))
    return np.bincount((hashes % np.uint64(count)).astype(np.intp), signs, count)


@dataclass
class Sketch:
    """A sketch of the distinct training rows.

    Attributes:
        fraction: Of the training rows, those that were sketched.
        repeats: The fraction of those that have a twin, which is how often a new row has one too.
    """

    counters: NDArray[np.int32]
    fraction: float
    repeats: float

    @classmethod
    def of(cls, hashes: Hashes, rows: int) -> Self:
        """From the hashes of some or all of so many rows."""
        distinct, counts = np.unique(hashes, return_counts=True)
        counters = _counters(
            distinct, min(max(len(distinct) // _ROWS_PER_COUNTER, 1), _MOST_COUNTERS)
        )
        return cls(
            counters.astype(np.int32),
            len(hashes) / rows,
            float(1 - (counts == 1).sum() / len(hashes)),
        )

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
