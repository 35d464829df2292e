"""Shapley values of any function of a matrix's rows, against some background rows."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fastmlp.arrays import Array, Indices
from fastmlp.memory import in_blocks

type Predict = Callable[[Array], Array]  # from rows to a matrix of results
BACKGROUND_ROWS = 32
MOST_COLUMNS = 2500
_MOST_EXACT = 7  # players


def make_background(X: Array, y_pred: Array, seed: int) -> Array:
    """Made-up rows with the distribution of each of X's columns, to store in place of real rows.

    Each draws its cells from different rows with a similar prediction, which keeps the
    correlations that matter most. The cells are then moved to even quantiles of their column.
    """
    random, count = np.random.default_rng(seed), BACKGROUND_ROWS
    places = (np.arange(count)[:, None] + random.random((count, X.shape[1]))) * len(X) / count
    by_prediction = np.argsort(y_pred, kind="stable")[places.astype(np.intp)]
    drawn = np.take_along_axis(X, by_prediction, axis=0)
    ranks = np.lexsort((random.random(drawn.shape), drawn), axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(X, axis=0), (2 * ranks + 1) * len(X) // (2 * count), axis=0)


def find_tails(X: Array, background: Array) -> Array:
    """For each column's values below the background's, and above: their median, and their fraction.

    A rare value can matter most, and so few rows would miss it.
    """
    ordered, known = np.sort(X, axis=0), np.count_nonzero(~np.isnan(X), axis=0)
    below = np.count_nonzero(np.fmin.reduce(background) > X, axis=0)
    above = np.count_nonzero(np.fmax.reduce(background) < X, axis=0)
    medians = np.take_along_axis(ordered, np.array([below // 2, known - 1 - above // 2]), axis=0)
    return np.array([medians, [below / len(X), above / len(X)]], np.float64)


def _results(predict: Predict, X: Array, other: Array, masks: Array) -> Array:
    """For each row and mask, the result with the columns outside the mask taken from `other`."""
    mixed = np.where(masks, X[:, None], other).reshape(-1, X.shape[1])
    return predict(mixed).reshape(len(X), len(masks), -1)


def _exact(predict: Predict, X: Array, other: Array, owners: Indices) -> Array:
    """From every coalition of the players."""
    count = int(owners.max()) + 1
    coalitions = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    shares = np.array([1 / count / math.comb(count - 1, size) for size in range(count)] + [0])
    sizes = coalitions.sum(axis=1, keepdims=True)
    weights = np.where(coalitions, shares[sizes - 1], -shares[sizes])
    return np.einsum("cp,rck->rpk", weights, _results(predict, X, other, coalitions[:, owners]))


def _sampled(predict: Predict, X: Array, other: Array, owners: Indices, places: Indices) -> Array:
    """From one order of the players and its reverse, which is exact for interactions of two."""
    joined = np.arange(len(places) + 1)[:, None] > places[owners]
    results = _results(predict, X, other, np.vstack([joined, ~joined]))
    forward, backward = np.split(results, 2, axis=1)
    return np.diff(forward - backward, axis=1)[:, places] / 2


def _mean(arrays: Iterable[Array]) -> Array:
    total, count = np.zeros(()), 0
    for array in arrays:
        total, count = total + array, count + 1
    return total / count


def shapley_values(
    predict: Predict, X: Array, background: Array, owners: Indices, members: Sequence[Predict]
) -> Array:
    """Each player's part of each result of each row, beyond the background's mean result.

    `owners` numbers the player of each column from 0. For many players, each background row has its
    own order of them and one of an ensemble's `members`, so that the errors cancel. What the parts
    then lack of the result is shared out by their sizes. No row's values depend on another row.
    """
    count, random = int(owners.max()) + 1, np.random.default_rng(0)
    base, rows = predict(background).mean(axis=0), -(-BACKGROUND_ROWS // len(background))
    draws = [(other, random.permutation(count)) for other in np.tile(background, (rows, 1))]

    def explain(block: slice) -> Array:
        x = X[block]
        if count <= _MOST_EXACT:
            return _mean(_exact(predict, x, other, owners) for other in background)
        turns = zip(draws, itertools.cycle(members))
        parts = _mean(_sampled(member, x, other, owners, order) for (other, order), member in turns)
        sizes, lack = abs(parts), predict(x) - base - parts.sum(axis=1)
        return parts + lack[:, None] * sizes / sizes.sum(axis=1, keepdims=True).clip(1e-300)

    coalitions = 2**count if count <= _MOST_EXACT else 2 * count
    width = X.shape[1] + 4 * len(base)
    return in_blocks(len(X), 8 * coalitions * width, explain)


def sensitivities(predict: Predict, background: Array, tails: Array, owners: Indices) -> Array:
    """How far the results move on average when a player takes the values of another row."""
    masks = owners != np.arange(owners.max() + 1)[:, None]
    rows = np.random.default_rng(0).permutation(background)
    shifts = range(1, 5 if len(masks) < 200 else 2)

    def moves(others: Array) -> Array:
        pairs = zip(rows[:, None], others, predict(rows), strict=True)
        return _mean(abs(_results(predict, x, b, masks)[0] - y).sum(axis=1) for x, b, y in pairs)

    total = _mean(moves(np.roll(rows, shift, axis=0)) for shift in shifts)
    for values, fractions in zip(*tails, strict=True):
        chances = 2 * np.where(masks, 0, fractions).max(axis=1)  # either row may be the rare one
        total += chances * moves(np.broadcast_to(values, rows.shape))
    return total
