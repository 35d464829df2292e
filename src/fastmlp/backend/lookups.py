"""Compiled lookups from a table's cells to rows of an embedding table."""

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.backend import pool, threads
from fastmlp.backend.kernels.barrier import ThreadGroup
from fastmlp.backend.kernels.lookup import (
    MISSING_KEY,
    PAIR_FACTOR,
    PIECE,
    Lookup,
    LookupArgs,
    lookup_kernel,
)

_CELLS_PER_THREAD = 20_000


def keys_of(X: Array, column: int, other: int | None = None) -> NDArray[np.float64]:
    """The number by which a lookup finds each row's value, or pair of values.

    The factor is irrational, so that different pairs all but never share a key.
    """
    first, *second = (
        np.nan_to_num(X[:, at].astype(np.float64), nan=MISSING_KEY)
        for at in (column, other)
        if at is not None
    )
    with np.errstate(over="ignore"):
        return first * PAIR_FACTOR + second[0] if second else first


class Lookups:
    """A list of lookups, each of which gives the next inputs. Any number of threads may call it."""

    def __init__(self) -> None:
        self._lookups: list[Lookup] = []
        self._idle: list[LookupArgs] = []
        self._columns = self._width = 0

    def add_number(
        self, column: int, knots: Array, start: int, missing: float, period: float
    ) -> None:
        """Knot k is row `start + k`, and a number between two knots lies between their rows."""
        if len(knots) < 2:
            raise ValueError("a number needs two or more knots")
        self._add(Lookup(column=column, start=start, missing=missing, period=period), knots, None)

    def add_keys(self, column: int, other: int | None, keys: Array, rows: Array) -> None:
        """Key k gives the inputs `rows[k]`, and any other value gives the last of `rows`."""
        if not len(keys) or rows.ndim != 2 or len(rows) != len(keys) + 1 or not rows.size:
            raise ValueError("each key needs a row, and other values one more")
        self._add(Lookup(column=column, rows=rows.astype(np.float32)), keys, other)
        self._width += rows.shape[1] - 1

    def _add(self, lookup: Lookup, keys: Array, other: int | None) -> None:
        lookup.keys, lookup.other = keys.astype(np.float64).ravel(), -1 if other is None else other
        self._lookups.append(lookup)
        self._columns = max(self._columns, 1 + lookup.column, 1 + lookup.other)
        self._width += 1

    def __call__(self, X: Array) -> NDArray[np.float32]:
        """The inputs of each row."""
        if X.ndim != 2 or X.shape[1] < self._columns:
            raise ValueError(f"X must have {self._columns} columns; its shape is {X.shape}")
        out = np.empty((len(X), self._width), np.float32)
        count = threads.count_for(out.size // _CELLS_PER_THREAD)
        try:
            args = self._idle.pop()
        except IndexError:
            args = LookupArgs(lookups=self._lookups, worlds=[])
        if len(args.worlds) < count:
            args.worlds = [ThreadGroup() for _ in range(count)]
            args.values, args.places = np.empty((count, PIECE)), np.empty((count, PIECE), np.int64)
        pool.run(lookup_kernel[out.dtype], (args, X.astype(np.float64, copy=False), out), count)
        self._idle.append(args)
        return out
