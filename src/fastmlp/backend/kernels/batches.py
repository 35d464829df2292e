"""Loading a batch: from row numbers to inputs and targets in the workspace."""

from fastmlp.backend.jit.compiler import inline, inline_ir, kernel, linked
from fastmlp.backend.jit.cpu import address_of, prefetch
from fastmlp.backend.jit.structs import (
    ByteMatrix,
    Floats,
    IntegerMatrix,
    Integers,
    Matrix,
    ShortIntegers,
    Struct,
)
from fastmlp.backend.jit.vector import (
    columns,
    filled,
    lanes,
    largest,
    load,
    load_bytes,
    store,
    total,
)
from fastmlp.backend.kernels.dropout import dropout, fold_in, uniform
from fastmlp.backend.kernels.prefetch import QUEUE_LENGTH, SPAN, prefetch_bytes
from fastmlp.backend.kernels.sparse import Sparse
from fastmlp.backend.kernels.state import Workspace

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
def row_at(selection: Selection, position: int) -> int:
    return selection.order[position] if len(selection.order) else position


@linked
def load_features(
    selection: Selection, first: int, rows: slice, units: slice, work: Workspace, key: int
) -> bool:
    """Fill a part of the batch that begins at position `first`. False if it is not all finite."""
    if work.is_sparse:
        return _load_sparse(selection, first, rows.stop, work, key)
    values, pixels = selection.source.values[:, units], selection.source.pixels[:, units]
    scaling, X = selection.source.scaling[:, units], work.layers[0].inputs[:, 1:][rows, units]
    first += rows.start
    zero_if_finite = filled(X, 0)
    for i in range(len(X)):
        row = row_at(selection, first + i)
        ahead = row_at(selection, first + min(i + _ROWS_AHEAD, len(X) - 1))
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
    dropout(X, work.input_dropout, key, rows.start, units.start)
    return bool(total(zero_if_finite) == 0)


@kernel
def prefetch_rows(
    queue: IntegerMatrix, selection: Selection, start: int, stop: int, units: slice
) -> None:
    """Request the rows at some positions, in place of all earlier requests."""
    queue[0, 0] = 0
    values, pixels = selection.source.values[:, units], selection.source.pixels[:, units]
    X, size = address_of(values), values.shape[1] * values.itemsize
    stride = values.strides[0]
    if len(pixels):
        X, size, stride = address_of(pixels), pixels.shape[1], pixels.strides[0]
    if size >= _LONG_ROW:
        position, stop = start, min(stop, start + QUEUE_LENGTH // 8 * 7)
        while position < stop:
            row, run = row_at(selection, position), 1
            # There are fewer tiles than rows, so rows that lie together make one request.
            while (
                position + run < stop
                and (run + 1) * stride <= SPAN
                and row_at(selection, position + run) == row + run
            ):
                run += 1
            prefetch_bytes(queue, X + row * stride, (run - 1) * stride + size)
            position += run


@inline_ir
def _load_sparse(selection: Selection, first: int, rows: int, work: Workspace, key: int) -> bool:
    """Sparse rows are loaded by one thread, with the column of ones, and scaled but not centred."""
    X, scaling = selection.source.sparse, selection.source.scaling
    batch, rate = work.sparse_inputs, work.input_dropout
    size, zero_if_finite = 0, 0.0
    for i in range(rows):
        row, row_key = row_at(selection, first + i), fold_in(key, i)
        batch.columns[size], batch.values[size] = 0, 1
        size += 1
        for entry in range(X.starts[row], X.starts[row + 1]):
            column = X.columns[entry]
            x = X.values[entry] * (scaling[1, column] if len(scaling) else 1)
            zero_if_finite += x * 0
            if rate == 0 or uniform(row_key, column) >= rate:
                batch.columns[size], batch.values[size] = 1 + column, x / (1 - rate)
                size += 1
        batch.starts[i + 1] = size
    return zero_if_finite == 0


@linked
def load_targets(selection: Selection, first: int, start: int, stop: int, work: Workspace) -> None:
    """Fill in some targets and row weights of the batch that begins at position `first`."""
    source = selection.source
    targets, classes, weights, Y = source.targets, source.classes, source.row_weights, work.targets
    floor = work.label_smoothing / (Y.shape[1] if len(classes) else 2)
    rest = 1 - work.label_smoothing
    peak = largest(filled(Y, floor) + rest)  # rounded as a target of 1 would be
    for i in range(start, stop):
        row = row_at(selection, first + i)
        for j in columns(Y):
            Y[i, j] = filled(Y, floor) if len(classes) else floor + rest * targets[row, j]
        if len(classes):
            Y[i, classes[row]] = peak
        work.row_weights[i] = weights[row] if len(weights) else 1


@kernel
def total_weight(selection: Selection, first: int, rows: int) -> float:
    """The summed weight of the rows from position `first` on."""
    weights = selection.source.row_weights
    if len(weights) == 0:
        return float(rows)
    weight = 0.0
    for position in range(first, first + rows):
        weight += weights[row_at(selection, position)]
    return weight
