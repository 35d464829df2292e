"""The prediction kernel: threads take their share of the rows through the forward pass."""

from fastmlp.kernels.backprop import forward
from fastmlp.kernels.batches import Source, load_features
from fastmlp.kernels.compiler import Entry
from fastmlp.kernels.crew import DISMISSED, Seat, begin, finish, share
from fastmlp.kernels.llvm.structs import IntegerMatrix, Matrix, Struct
from fastmlp.kernels.losses import predictions
from fastmlp.kernels.matmul import copy
from fastmlp.kernels.workspace import Workspace

PREDICTIONS = -1


class Reader(Struct):
    """One thread's tools."""

    team: Seat
    alone: Seat
    work: Workspace
    finite: bool


class Query(Struct):
    """Rows to predict."""

    source: Source
    readers: list[Reader]


@Entry
def run_rows(
    query: Query,
    values: Matrix,
    out: Matrix,
    layer: int,
    signals: IntegerMatrix,
    rank: int,
    size: int,
    call: int,
) -> bool:
    """Fill `out` with a layer's outputs, or with PREDICTIONS. False if an input is not finite.

    `values` replaces the source's, because an argument is quicker to pass than a field is to set.
    """
    me = query.readers[rank]
    if rank == 0:
        query.source.values = values
    mode = begin(me.team, signals, rank, size, call)
    if mode == DISMISSED:
        return False
    work, finite = me.work, True
    start, stop = share(me.team, len(out))
    for first in range(start, stop, len(work.features)):
        m = min(len(work.features), stop - first)
        finite &= load_features(query.source, first, 0, m, work)
        forward(me.alone, work, m)
        if layer == PREDICTIONS:
            predictions(work.output, work.layers[len(work.layers) - 1].outputs[:m], out[first:])
        else:
            copy(work.layers[layer].outputs[:m], out[first:])
    me.finite = finite
    finish(me.team, mode)
    if rank == 0:
        for other in range(1, size):
            finite &= query.readers[other].finite != 0
    return finite
