"""Encoding a table: each cell becomes the number of a row of an embedding table."""

import math

from fastmlp.backend.jit.compiler import Entry, inline
from fastmlp.backend.jit.structs import (
    DoubleMatrix,
    Doubles,
    IntegerMatrix,
    Integers,
    Matrix,
    Struct,
)
from fastmlp.backend.kernels.barrier import SHUTDOWN, ThreadGroup, enter, leave, share

PIECE = 128  # rows that are encoded together, a column at a time
PAIR_FACTOR, MISSING_KEY = 1_000_003 * math.pi, -0.123456789  # see `lookups.keys_of`


class Lookup(Struct):
    """How one column, or a pair of them, becomes one or more inputs."""

    column: int
    other: int  # the pair's second column, or -1
    period: float  # 0, or what the column is taken modulo
    keys: Doubles  # sorted
    rows: Matrix  # those of each key, then those of any other value; empty to interpolate
    start: int  # the row of the first key, when interpolating
    missing: float  # and the row of NaN


class LookupArgs(Struct):
    """The lookups of a table, and what each thread needs for itself."""

    lookups: list[Lookup]
    worlds: list[ThreadGroup]
    values: DoubleMatrix  # a row of PIECE for each thread
    places: IntegerMatrix  # likewise


@inline
def _search(keys: Doubles, values: Doubles, places: Integers) -> None:
    """The last key that is not above each value, or the first.

    All the binary searches take each step together, so none waits for memory or mispredicts a branch.
    """
    for i in range(len(values)):
        places[i] = 0
    count = len(keys)
    while count > 1:
        half = count // 2
        for i in range(len(values)):
            places[i] += half * (keys[places[i] + half] <= values[i])
        count -= half


@inline
def _key(x: float) -> float:
    return x if x == x else MISSING_KEY


@inline
def _match(lookup: Lookup, X: DoubleMatrix, values: Doubles, places: Integers, out: Matrix) -> None:
    keys, rows, column, other = lookup.keys, lookup.rows, lookup.column, lookup.other
    for i in range(len(X)):
        x = _key(X[i, column])
        values[i] = x if other < 0 else x * PAIR_FACTOR + _key(X[i, other])
    _search(keys, values, places)
    for i in range(len(X)):
        place = places[i] if keys[places[i]] == values[i] else len(keys)
        for j in range(rows.shape[1]):
            out[i, j] = rows[place, j]


@inline
def _interpolate(
    lookup: Lookup, X: DoubleMatrix, values: Doubles, places: Integers, out: Matrix
) -> None:
    keys, column, period = lookup.keys, lookup.column, lookup.period
    start, missing = lookup.start, lookup.missing
    for i in range(len(X)):
        values[i] = X[i, column] % period if period else X[i, column]
    _search(keys[: len(keys) - 1], values, places)
    for i in range(len(X)):
        x, place = values[i], places[i]
        fraction = (x - keys[place]) / (keys[place + 1] - keys[place])
        out[i, 0] = start + place + min(max(fraction, 0.0), 1.0) if x == x else missing


@Entry
def lookup_kernel(
    args: LookupArgs,
    X: DoubleMatrix,
    out: Matrix,
    counters: IntegerMatrix,
    rank: int,
    size: int,
    call: int,
) -> None:
    """Fill `out` with the inputs of each lookup in turn."""
    world = args.worlds[rank]
    mode = enter(world, counters, rank, size, call)
    if mode == SHUTDOWN:
        return
    start, stop = share(world, len(X))
    for top in range(start, stop, PIECE):
        piece, left = X[top : min(top + PIECE, stop)], 0
        values, places = args.values[rank][: len(piece)], args.places[rank]
        for number in range(len(args.lookups)):
            lookup = args.lookups[number]
            if len(lookup.rows):
                _match(lookup, piece, values, places, out[top:, left:])
            else:
                _interpolate(lookup, piece, values, places, out[top:, left:])
            left += max(lookup.rows.shape[1], 1)
    leave(world, mode)
