"""Target statistics: the mean target and the count of each value, or pair of values, that repeats.

A row's own label never enters its statistics, and no validation row's label enters any.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, Indices
from fastmlp.backend import keys_of
from fastmlp.encoding.knots import Knots

FOLDS = 10
MANY_VALUES = 30  # an embedding learns fewer well enough by itself
_PRIOR_ROWS = 2  # each mean is shrunk as if by so many rows of the overall mean
_MOST_TARGETS, _MOST_SINGLES, _MOST_PAIRED, _MOST_PAIRS = 3, 24, 16, 12
_SIGNIFICANT = 3.5
_BINS = 32


def summarize_target(y_true: Array) -> NDArray[np.float64]:
    """Up to three rows of mean 0 and variance 1: the commonest classes, or numbers without outliers."""
    if y_true.ndim == 1:
        counts = np.bincount(y_true)
        commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_TARGETS]
        Y = (y_true == commonest[:, None]) * 1.0
    else:
        Y = y_true.T[:_MOST_TARGETS].astype(np.float64, order="C")
        Y /= abs(Y).max(axis=1, keepdims=True) + 1e-300
        centre, reach = Y.mean(axis=1, keepdims=True), 5 * Y.std(axis=1, keepdims=True)
        Y = Y.clip(centre - reach, centre + reach)
    return (Y - Y.mean(axis=1, keepdims=True)) / (Y.std(axis=1, keepdims=True) + 1e-300)


def _agreement(codes: Array, residuals: Array) -> float:
    """The z-score of how much rows with the same code agree, from the products of all their pairs."""
    products, variance = 0.0, 1e-9
    for residual in residuals:
        squares = residual * residual
        sums, own = np.bincount(codes, residual), np.bincount(codes, squares)
        products += np.square(sums).sum() - own.sum()
        variance += 2 * max(np.square(own).sum() - np.square(squares).sum(), 0)
    return products / np.sqrt(variance)


def _less_means(codes: Array, residuals: Array) -> Array:
    counts = np.bincount(codes).clip(1)
    return residuals - [(np.bincount(codes, row) / counts)[codes] for row in residuals]


def _leave_one_out(codes: Array, Y: Array) -> Array:
    """The mean target of the other rows with each row's code, for one target after another."""
    counts = np.bincount(codes)[codes] + (_PRIOR_ROWS - 1)
    return np.concatenate(
        [(np.bincount(codes, y)[codes] - y) / counts for y in Y], dtype=np.float32
    )


def _forward_selection(features: Array, y: Array, given: int) -> list[int]:
    """Which rows of features, after the first `given`, each significantly help those before to fit y."""
    stacked = np.vstack([features, y], dtype=np.float32)
    gram, chosen = (stacked @ stacked.T).astype(np.float64), list[int]()
    floor = 1e-3 * gram.diagonal() + 1e-9  # a feature that the others all but repeat is of no use

    def regress_out(k: int) -> None:
        if gram[k, k] > floor[k]:
            gram[:] -= np.outer(gram[k], gram[k]) / gram[k, k]

    for k in range(given):
        regress_out(k)
    while len(chosen) < _MOST_PAIRS:
        variances = np.where(gram.diagonal() > floor, gram.diagonal(), np.inf)
        z = (gram[-1] / np.sqrt(variances * variances[-1] / len(y)))[:-1]
        if z.max() < _SIGNIFICANT:
            break
        chosen.append(int(z.argmax()) - given)
        regress_out(int(z.argmax()))
    return chosen


def choose_statistics(
    codes: Mapping[int, Array], categories: list[int], Y: Array
) -> list[tuple[int, int | None]]:
    """The columns and pairs of them whose values tell more than chance, given their sorted codes.

    A number must tell more than its neighbours do, as an id does. A pair must tell more than its
    columns, and than the pairs before it.
    """
    sizes = {at: int(column.max()) + 1 for at, column in codes.items()}
    merit, singles = {at: _agreement(column, Y) for at, column in codes.items()}, {}
    for at in (at for at in codes if sizes[at] > MANY_VALUES):
        if at in categories:
            singles[at] = merit[at]
        elif merit[at] > _SIGNIFICANT:
            counts = np.bincount(codes[at])
            bins = ((counts.cumsum() - counts) * _BINS // len(codes[at]))[codes[at]]
            if (z := _agreement(codes[at], _less_means(bins, Y))) > _SIGNIFICANT:
                singles[at] = z
    chosen: list[tuple[int, int | None]]
    chosen = [(at, None) for at in sorted(singles, key=lambda at: -singles[at])[:_MOST_SINGLES]]
    if not chosen:
        return []

    paired = sorted(codes, key=lambda at: -merit[at])[:_MOST_PAIRED]
    pairs = [(a, b) for a, b in itertools.combinations(paired, 2) if sizes[a] * sizes[b] > 100]
    joint = ((codes[a] * sizes[b] + codes[b]) % (8 * Y.shape[1] + 1) for a, b in pairs)
    means = [
        _leave_one_out(each, Y) for each in itertools.chain((codes[at] for at in paired), joint)
    ]
    return chosen + [pairs[k] for k in _forward_selection(np.array(means), Y.ravel(), len(paired))]


@dataclass
class Statistic:
    """One column or pair: its distinct `keys`, and which of them each training row has."""

    keys: NDArray[np.float64]
    codes: NDArray[np.int32]
    knots: list[tuple[int, Knots]]  # for each mean and then the count: its first row, and its knots

    @classmethod
    def of(cls, X: Array, column: int, other: int | None) -> Statistic:
        """So far without knots."""
        keys, codes = np.unique(keys_of(X, column, other), return_inverse=True)
        return cls(keys, codes.astype(np.int32), [])

    def overall(self, Y: Array, weights: Array) -> list[Array]:
        """The means and the log count of each key and then of an unknown one, from all the rows."""
        size = len(self.keys) + 1
        return _shrunk([np.bincount(self.codes, row, size) for row in (*Y * weights, weights)], 1)

    def out_of_fold(self, Y: Array, weights: Array, folds: Array) -> list[Array]:
        """Those of each row, from the other folds. Fold number `FOLDS` has no weight."""
        cells, sums = self.codes.astype(np.intp) * (FOLDS + 1) + folds, []
        for row in (*Y * weights, weights):
            by_fold = np.bincount(cells, row, len(self.keys) * (FOLDS + 1)).reshape(-1, FOLDS + 1)
            sums.append(np.bincount(self.codes, row)[self.codes] - by_fold.ravel()[cells])
        shares = np.bincount(folds, weights, FOLDS + 1)
        return _shrunk(sums, (len(weights) / (shares.sum() - shares).clip(1))[folds])

    def locate(self, statistics: list[Array]) -> NDArray[np.float32]:
        """Statistics as inputs. They stay in training's range, which an unknown key's count may not."""
        pairs = zip(self.knots, statistics, strict=True)
        places = [start + k.locate(values.clip(k.low, k.high)) for (start, k), values in pairs]
        return np.array(places, np.float32).T


def _shrunk(sums: list[Array], scale: Array | float) -> list[Array]:
    """`scale` makes a count over some of the rows comparable with one over all."""
    *totals, counts = sums
    return [*(total / (counts + _PRIOR_ROWS) for total in totals), np.log1p(counts.clip(0) * scale)]


@dataclass
class TargetStatistics:
    """All the statistics of a table, which are its last inputs, and the training rows behind them."""

    statistics: list[Statistic]
    Y: Array
    weights: Array
    folds: Array

    def for_training(self, inputs: Array, validation_rows: Indices) -> Array:
        """The training rows' inputs with out-of-fold statistics, which use no validation row."""
        folds, weights, inputs = self.folds.copy(), self.weights.copy(), inputs.copy()
        folds[validation_rows], weights[validation_rows] = FOLDS, 0
        width = len(self.Y) + 1
        for number, each in enumerate(self.statistics, -len(self.statistics)):
            left = inputs.shape[1] + number * width
            inputs[:, left : left + width] = each.locate(each.out_of_fold(self.Y, weights, folds))
        return inputs
