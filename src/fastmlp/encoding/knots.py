"""Where a number's knots go: at its quantiles, in its tails, and where the target changes abruptly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.encoding.columns import SQUASH, squash

_REACH = 2  # training ranges past either end, over which a linear network goes on
_EVEN = np.linspace(-2.9, 2.9, 15)  # squashed values
_TAILS = _EVEN / np.sqrt(1 - (_EVEN / SQUASH) ** 2)
_LARGEST = np.finfo(np.float64).max / 8
_MOST_SPIKES, _LEAST_SPIKE_ROWS, _SIGNIFICANT = 8, 8, 3.0


@dataclass
class Knots:
    """A number's knots, and for each what training needs to know of it.

    Attributes:
        standardized: The knot in standard deviations from the mean.
        squashed: The knot as `NumberEncoder` scales it, and held within the training range.
        up_to: The fraction of the values that are not greater.
        is_end: Whether it is the least or the greatest value, with the far outliers or without.
        jumps: The number of steps that lie below it.
    """

    values: NDArray[np.float64]
    standardized: NDArray[np.float64]
    squashed: NDArray[np.float64]
    up_to: NDArray[np.float64]
    is_spike: NDArray[np.bool_]
    is_end: NDArray[np.bool_]
    is_step: NDArray[np.bool_]
    jumps: NDArray[np.intp]
    low: float
    median: float
    high: float

    def locate(self, x: Any) -> Any:
        """The number of the knot at each value, with a fraction between knots."""
        return np.interp(x, self.values, np.arange(len(self.values)))


def place_knots(known: Array, bins: int, spikes: Array, steps: Array) -> Knots:
    """For sorted values. `spikes` has rows (just below, value, just above), and `steps` (below, above)."""
    known, count = known.clip(-_LARGEST, _LARGEST), len(known)
    low, lower, median, upper, high = known[(np.arange(5) * (count - 1) + 2) // 4].tolist()
    reach = (high - low) or abs(low) or 1.0
    spread = upper - lower or reach / 2
    quantiles = known[-(np.arange(1, bins + 1) * -count // max(bins, 1)) - 1]
    tails = median + spread * _TAILS.clip((low - median) / spread, (high - median) / spread)
    inner = known[known.searchsorted(median + spread * _TAILS[[0, -1]]) - [0, 1]]
    ends = np.array([low - _REACH * reach, high + _REACH * reach, low, high, *inner])
    tails = tails[(tails > low + 1e-9 * reach) & (tails < high - 1e-9 * reach)]
    values = np.unique(np.concatenate([ends, quantiles, tails, spikes.ravel(), steps.ravel()]))
    inside, unit = values.clip(low, high), (known[:: 1 + count // 4000] - median) / reach
    return Knots(
        values,
        standardized=((values - median) / reach - unit.mean()) / (unit.std() or 1),
        squashed=squash((inside - median) / spread),
        up_to=known.searchsorted(inside, "right") / count,
        is_spike=(values[:, None] == spikes[:, 1]).any(axis=1),
        is_end=(values[:, None] == ends[2:]).any(axis=1),
        is_step=(values[:, None] == steps.ravel()).any(axis=1),
        jumps=np.sort(steps[:, 1]).searchsorted(values, "right"),
        low=low,
        median=median,
        high=high,
    )


def find_spikes(known: Array, Y: Array) -> Array:
    """Values whose target departs from that of both their neighbours, in the same direction.

    They are codes such as -1 or 999, or a mean that was filled in for missing values. `known` is
    sorted, and Y has a column for each of its values and a variance of about 1.
    """
    edges = np.flatnonzero(known[1:] != known[:-1]) + 1
    is_common = np.diff(edges) >= _LEAST_SPIKE_ROWS
    start, stop = edges[:-1][is_common], edges[1:][is_common]
    if not len(start):
        return np.empty((0, 3))
    sums = np.zeros((len(Y), len(known) + 1))
    np.cumsum(Y, axis=1, out=sums[:, 1:])
    window = np.maximum(stop - start, 2 * _LEAST_SPIKE_ROWS)
    own = (sums[:, stop] - sums[:, start]) / (stop - start)
    left, right = (
        (own - (sums[:, b] - sums[:, a]) / (b - a)) / np.sqrt(1 / (stop - start) + 1 / (b - a))
        for a, b in (((start - window).clip(0), start), (stop, (stop + window).clip(0, len(known))))
    )
    z = (np.minimum(abs(left), abs(right)) * (left * right > 0)).max(axis=0)
    best = np.argsort(-z, kind="stable")[: min(_MOST_SPIKES, np.count_nonzero(z > _SIGNIFICANT))]
    below, value, above = known[start[best] - 1], known[start[best]], known[stop[best]]
    margin = np.maximum(1e-6 * np.minimum(value - below, above - value), np.spacing(abs(value)))
    return np.column_stack([value - margin, value, value + margin])
