"""Laying out a table's embedding: which row of it stands for each knot, category and statistic."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.data.schema import Categorical, Numeric, Schema, Temporal
from fastmlp.encoding.columns import cycles_of
from fastmlp.encoding.knots import Knots, find_spikes, place_knots
from fastmlp.encoding.lookups import KeyLookup, LookupEncoder, NumberLookup
from fastmlp.encoding.statistics import (
    MANY_VALUES,
    Statistic,
    TargetStatistics,
    choose_statistics,
    summarize_target,
)
from fastmlp.encoding.steps import find_steps

KNOT, SPIKE, MISSING, CATEGORY, UNKNOWN = range(5)  # what a row stands for
_SAMPLE = 30_000  # rows, in which spikes and statistics are looked for
_STATISTIC_BINS = 12
_NO_SPIKES, _NO_STEPS = np.empty((0, 3)), np.empty((0, 2))


@dataclass
class Rows:
    """What each row of the embedding table stands for. `Knots` explains the fields of numbers.

    Attributes:
        input: The input that it belongs to. An input's rows lie together, and end with any
            `MISSING` or `UNKNOWN` one.
        count: A category's training rows.
        is_of_many: Whether it is one of many categories.
    """

    input: NDArray[np.intp]
    role: NDArray[np.intp]
    count: Array
    is_of_many: Array
    standardized: Array
    squashed: Array
    up_to: Array
    is_end: Array
    is_step: Array
    jumps: Array


@dataclass
class Layout:
    """What training needs beside the encoder. The first `plain_inputs` are no target statistics."""

    rows: Rows
    plain_inputs: int
    statistics: TargetStatistics


class _RowList:
    def __init__(self) -> None:
        self._blocks: list[dict[str, Any]] = []
        self._sizes: list[int] = []
        self._total = 0

    def add(self, size: int, **values: object) -> int:
        """Add rows, and give the number of the first."""
        self._blocks.append(values)
        self._sizes.append(size)
        self._total += size
        return self._total - size

    def add_knots(self, number: int, knots: Knots) -> int:
        return self.add(len(knots.values), input=number, role=knots.is_spike * SPIKE, **vars(knots))

    def finish(self) -> Rows:
        whole = ("input", "role")
        arrays: dict[str, Any] = {
            f.name: np.zeros(self._total, np.intp if f.name in whole else np.float64)
            for f in fields(Rows)
        }
        top = 0
        for block, size in zip(self._blocks, self._sizes, strict=True):
            for name in block.keys() & arrays.keys():
                arrays[name][top : top + size] = block[name]
            top += size
        return Rows(**arrays)


def fit_lookups(
    X: Array,
    schema: Schema,
    y_true: Array,
    weights: Array,
    folds: Array,
    *,
    bins: int,
    steps: int,
    min_count: int,
    statistics: bool,
    rows: int,
) -> tuple[LookupEncoder, Layout]:
    """From a matrix whose features all vary, which may be a sample of so many `rows`.

    The inputs are the numbers, then the categories, and then the statistics, which some networks
    ignore. In the table the categories come last, since float32 keeps more of a small row number's
    fraction.
    """
    kinds = {at: schema[at] for at in schema.features}
    kinds |= dict.fromkeys(range(schema.width, X.shape[1]), Numeric())
    categories = [at for at, kind in kinds.items() if isinstance(kind, Categorical)]
    numbers = [at for at, kind in kinds.items() if isinstance(kind, Numeric | Temporal)]
    Y, table, parts = summarize_target(y_true), _RowList(), list[NumberLookup | KeyLookup]()
    sample = np.random.default_rng(0).permutation(len(X))[:_SAMPLE]
    Y_sample, thresholds = Y[:, sample], find_steps(X, numbers, categories, y_true, steps)
    codes = {at: X[sample, at].astype(np.intp) + 1 for at in categories}
    for at in numbers:
        column = X[:, at].astype(np.float64)
        order = np.argsort(values := column[sample])
        values, known = values[order], len(values) - int(np.isnan(values).sum())
        spikes = find_spikes(values[:known], Y_sample[:, order[:known]])
        if at < schema.width and (ranks := _dense_ranks(values, known))[-1] < len(values) / 2:
            codes[at] = np.empty_like(ranks)
            codes[at][order] = ranks
        own_steps = thresholds.get(at, _NO_STEPS)
        parts.append(_number(table, len(parts), at, column, bins, spikes, own_steps))
        for period in cycles_of(column) if isinstance(kinds[at], Temporal) else ():
            phase = column % period
            parts.append(_number(table, len(parts), at, phase, bins, _NO_SPIKES, _NO_STEPS, period))

    plain, added = len(parts) + len(categories), list[KeyLookup]()
    found = TargetStatistics([], Y, weights, folds)
    for at, other in choose_statistics(codes, categories, Y_sample) if statistics else ():
        each = Statistic.of(X, at, other)
        overall = each.overall(Y, weights)
        for values in each.out_of_fold(Y, weights, folds):
            knots = place_knots(np.sort(values[sample]), _STATISTIC_BINS, _NO_SPIKES, _NO_STEPS)
            number = plain + len(added) * len(overall) + len(each.knots)
            each.knots.append((table.add_knots(number, knots), knots))
        found.statistics.append(each)
        added.append(KeyLookup(at, each.keys, each.locate(overall), other))
    for at in categories:
        parts.append(_category(table, len(parts), X, at, min_count, rows))
    return LookupEncoder([*parts, *added]), Layout(table.finish(), plain, found)


def _dense_ranks(values: Array, known: int) -> NDArray[np.intp]:
    """Of sorted values. The missing ones, which come last, are all alike."""
    changes = np.append(False, values[1:] != values[:-1])
    changes[known + 1 :] = False
    return changes.cumsum()


def _number(
    table: _RowList,
    number: int,
    position: int,
    column: Array,
    bins: int,
    spikes: Array,
    steps: Array,
    period: float = 0.0,
) -> NumberLookup:
    known = np.sort(column[~np.isnan(column)])
    knots, has_missing = place_knots(known, bins, spikes, steps), len(known) < len(column)
    start = table.add_knots(number, knots)
    missing = start + float(knots.locate(knots.median))
    if has_missing:
        missing = table.add(1, input=number, role=MISSING)
    low, high = knots.low, knots.high
    return NumberLookup(position, knots.values, start, missing, low, high, has_missing, period)


def _category(
    table: _RowList, number: int, X: Array, position: int, min_count: int, rows: int
) -> KeyLookup:
    """The rare values among many share the row of unknown ones."""
    counts: Array = np.bincount(X[:, position].astype(np.intp) + 1)[1:]
    if rows > len(X):  # a sample misses some values, but the schema has the commonest first
        counts = -np.sort(-counts) * (rows / len(X))
    is_of_many = np.count_nonzero(counts) > MANY_VALUES
    codes = np.flatnonzero(counts >= np.clip(min_count * is_of_many, 1, counts.max()))
    own = {"input": number, "is_of_many": is_of_many}
    start = table.add(len(codes), role=CATEGORY, count=counts[codes], **own)
    table.add(1, role=UNKNOWN, count=counts.sum() - counts[codes].sum(), **own)
    places = np.arange(start, start + len(codes) + 1, dtype=np.float32)
    return KeyLookup(position, codes.astype(np.float64), places[:, None])
