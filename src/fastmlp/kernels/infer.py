"""The prediction kernel: threads take their share of the rows through the forward pass."""

from fastmlp.kernels.backprop import forward
from fastmlp.kernels.batches import Selection, load_features, load_targets, wish_for_rows
from fastmlp.kernels.compiler import Entry
from fastmlp.kernels.crew import DISMISSED, Seat, begin, finish, share
from fastmlp.kernels.llvm.structs import Doubles, IntegerMatrix, Matrix, Struct
from fastmlp.kernels.losses import loss_and_delta, predictions, total_loss
from fastmlp.kernels.panels import copy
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

    chosen: Selection
    first: int  # the source's position that row 0 of the result is for
    readers: list[Reader]
    losses: Doubles  # empty, or room for the summed loss of each workspace of rows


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
        query.chosen.source.values = values
    mode = begin(me.team, signals, rank, size, call)
    if mode == DISMISSED:
        return False
    work, finite = me.work, True
    pieces = -(-len(out) // work.room)
    start, stop = share(me.team, pieces)
    for piece in range(start, stop):
        first = len(out) * piece // pieces
        m = len(out) * (piece + 1) // pieces - first
        at, inputs = query.first + first, slice(0, len(work.layers[0].weights))
        finite &= bool(load_features(query.chosen, at, slice(0, m), inputs, work, 0))
        wish_for_rows(me.alone, query.chosen, at + m, at + min(2 * m, len(out) - first), inputs)
        forward(me.alone, work, m, 0)
        if len(query.losses):
            load_targets(query.chosen, at, 0, m, work)
            loss_and_delta(work, 0, m)
            query.losses[piece] = total_loss(work, m)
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
