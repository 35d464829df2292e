"""The stage that turns row numbers into a batch in the workspace."""

from fastmlp.kernels.compiler import inline, kernel, paragraph, routine
from fastmlp.kernels.crew import Seat
from fastmlp.kernels.llvm.cpu import address_of, prefetch
from fastmlp.kernels.llvm.structs import ByteMatrix, Floats, Integers, Matrix, ShortIntegers, Struct
from fastmlp.kernels.llvm.vector import (
    filled,
    first_lanes,
    lanes,
    load,
    load_bytes,
    store,
    total,
    where,
)
from fastmlp.kernels.noise import chance, drop, mix
from fastmlp.kernels.sparse import Sparse
from fastmlp.kernels.wishes import MOST_WISHES, SPAN, wish
from fastmlp.kernels.workspace import Workspace

_ROWS_AHEAD = 8
_LONG_ROW = 256  # bytes


class Source(Struct):
    """The data, where its owner keeps it. Alternatives that are not in use are empty."""

    values: Matrix
    pixels: ByteMatrix  # instead of values
    sparse: Sparse  # instead of values, for a workspace that is sparse
    scaling: Matrix  # empty, or two rows: what to subtract from each column, then multiply by
    targets: Matrix
    classes: ShortIntegers  # instead of one-hot targets
    row_weights: Floats  # empty means ones


class Selection(Struct):
    """A source's rows in some order. Many selections can read one source at once."""

    source: Source
    order: Integers  # the row at each position; empty means as stored


@inline
def row_at(chosen: Selection, position: int) -> int:
    return chosen.order[position] if len(chosen.order) else position


@routine
def load_features(
    chosen: Selection, first: int, rows: slice, units: slice, work: Workspace, key: int
) -> bool:
    """Fill a part of the batch that begins at position `first`. False if it is not all finite."""
    if work.layers[0].is_sparse:
        return _load_sparse(chosen, first, rows.stop, work, key)
    source = chosen.source
    values, pixels, scaling = (
        source.values[:, units],
        source.pixels[:, units],
        source.scaling[:, units],
    )
    X = work.layers[0].inputs[:, 1:][rows, units]
    first += rows.start
    zero_if_finite = filled(X, 0)
    for i in range(len(X)):
        row = row_at(chosen, first + i)
        ahead = row_at(chosen, first + min(i + _ROWS_AHEAD, len(X) - 1))
        check = filled(X, 0)
        for column in range(0, X.shape[1], lanes(X)):
            if len(pixels):
                prefetch(pixels, ahead, column)
                x = load_bytes(X, pixels, row, column)
            else:
                prefetch(values, ahead, column)
                x = load(values, row, column)
            if len(scaling):
                x = (x - load(scaling, 0, column)) * load(scaling, 1, column)
            check += x * 0
            store(X, i, column, x)
        zero_if_finite += check
    drop(X, work.input_dropout, key, rows.start, units.start)
    return bool(total(zero_if_finite) == 0)


@kernel
def wish_for_rows(seat: Seat, chosen: Selection, start: int, stop: int, units: slice) -> None:
    """Ask for the rows at some positions, in place of all earlier wishes."""
    seat.wishes[0, 0] = 0
    values, pixels = chosen.source.values[:, units], chosen.source.pixels[:, units]
    X, size = address_of(values), values.shape[1] * values.itemsize
    stride = values.strides[0]
    if len(pixels):
        X, size, stride = address_of(pixels), pixels.shape[1], pixels.strides[0]
    if size >= _LONG_ROW:
        position, stop = start, min(stop, start + MOST_WISHES // 8 * 7)
        while position < stop:
            row, run = row_at(chosen, position), 1
            # There are fewer tiles than rows, so rows that lie together make one wish.
            while (
                position + run < stop
                and (run + 1) * stride <= SPAN
                and row_at(chosen, position + run) == row + run
            ):
                run += 1
            wish(seat, X + row * stride, (run - 1) * stride + size + 63)
            position += run


@paragraph
def _load_sparse(chosen: Selection, first: int, rows: int, work: Workspace, key: int) -> bool:
    """Sparse rows are loaded by one thread, with the column of ones, and scaled but not centred."""
    X, scaling = chosen.source.sparse, chosen.source.scaling
    batch, rate = work.layers[0].sparse_inputs, work.input_dropout
    size, zero_if_finite = 0, 0.0
    for i in range(rows):
        row, row_key = row_at(chosen, first + i), mix(key, i)
        batch.columns[size], batch.values[size] = 0, 1
        size += 1
        for entry in range(X.starts[row], X.starts[row + 1]):
            column = X.columns[entry]
            x = X.values[entry] * (scaling[1, column] if len(scaling) else 1)
            zero_if_finite += x * 0
            if rate == 0 or chance(row_key, column) >= rate:
                batch.columns[size], batch.values[size] = 1 + column, x / (1 - rate)
                size += 1
        batch.starts[i + 1] = size
    return zero_if_finite == 0


@routine
def load_targets(chosen: Selection, first: int, start: int, stop: int, work: Workspace) -> None:
    """Fill in some targets and row weights of the batch that begins at position `first`."""
    source = chosen.source
    targets, classes, weights, Y = source.targets, source.classes, source.row_weights, work.targets
    floor = work.smoothing / (Y.shape[1] if len(classes) else 2)
    rest = 1 - work.smoothing
    for i in range(start, stop):
        row = row_at(chosen, first + i)
        for unit in range(0, Y.shape[1], lanes(Y)):
            if len(classes):
                before = where(first_lanes(Y, classes[row] - unit), filled(Y, 1), 0)
                y = where(first_lanes(Y, classes[row] - unit + 1), 1 - before, 0)
            else:
                y = load(targets, row, unit)
            store(Y, i, unit, floor + rest * y)
        work.row_weights[i] = weights[row] if len(weights) else 1


@kernel
def total_weight(chosen: Selection, first: int, rows: int) -> float:
    """The summed weight of the rows from position `first` on."""
    weights = chosen.source.row_weights
    if len(weights) == 0:
        return float(rows)
    weight = 0.0
    for position in range(first, first + rows):
        weight += weights[row_at(chosen, position)]
    return weight
