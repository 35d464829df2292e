"""The stage that turns row numbers into a batch in the workspace."""

from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.llvm.cpu import prefetch
from fastmlp.kernels.llvm.structs import ByteMatrix, Floats, Integers, Matrix, ShortIntegers, Struct
from fastmlp.kernels.llvm.vector import filled, lanes, load, load_bytes, store, total
from fastmlp.kernels.workspace import Workspace

_ROWS_AHEAD = 8


class Source(Struct):
    """The data, where its owner keeps it. Of each pair of alternatives, one is empty."""

    values: Matrix
    pixels: ByteMatrix  # instead of values
    scaling: Matrix  # empty, or two rows: what to subtract from each column, then multiply by
    targets: Matrix
    classes: ShortIntegers  # instead of one-hot targets
    row_weights: Floats  # empty means ones
    order: Integers  # the row at each position; empty means as stored


@inline
def row_at(source: Source, position: int) -> int:
    return source.order[position] if len(source.order) else position


@kernel
def load_features(source: Source, first: int, start: int, stop: int, work: Workspace) -> bool:
    """Fill rows start to stop of a batch that begins at position `first`. False if not all finite."""
    values, pixels, scaling, X = source.values, source.pixels, source.scaling, work.features
    zero_if_finite = filled(X, 0)
    for i in range(start, stop):
        row = row_at(source, first + i)
        ahead = row_at(source, first + min(i + _ROWS_AHEAD, stop - 1))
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
    return bool(total(zero_if_finite) == 0)


@kernel
def load_targets(source: Source, first: int, rows: int, work: Workspace) -> None:
    """Fill in the targets and row weights of a batch that begins at position `first`."""
    targets, classes, weights, Y = source.targets, source.classes, source.row_weights, work.targets
    for i in range(rows):
        row = row_at(source, first + i)
        for unit in range(0, Y.shape[1], lanes(Y)):
            store(Y, i, unit, filled(Y, 0) if len(classes) else load(targets, row, unit))
        if len(classes):
            Y[i, classes[row]] = 1
        work.row_weights[i] = weights[row] if len(weights) else 1


@kernel
def total_weight(source: Source, first: int, rows: int) -> float:
    """The summed weight of the rows from position `first` on."""
    if len(source.row_weights) == 0:
        return float(rows)
    weight = 0.0
    for position in range(first, first + rows):
        weight += source.row_weights[row_at(source, position)]
    return weight
