"""The prediction kernel: each thread takes its share of the rows through the forward pass."""

from fastmlp.backend.jit.compiler import Entry
from fastmlp.backend.jit.primitives import call_address
from fastmlp.backend.jit.structs import Doubles, IntegerMatrix, Integers, Matrix, Struct
from fastmlp.backend.kernels.barrier import SHUTDOWN, enter, leave, share
from fastmlp.backend.kernels.batches import Selection, load_features, load_targets, prefetch_rows
from fastmlp.backend.kernels.panels import copy
from fastmlp.backend.kernels.passes import forward, loss_and_delta, total_loss
from fastmlp.backend.kernels.state import ThreadContext

PREDICTIONS = -1


class PredictArgs(Struct):
    """Rows to predict."""

    selection: Selection
    first: int  # the position of the row that the result begins with
    threads: list[ThreadContext]
    is_finite: Integers  # for each thread, whether its inputs were
    losses: Doubles  # empty, or for the summed loss of each piece of the rows


@Entry
def predict_kernel(
    args: PredictArgs,
    values: Matrix,
    out: Matrix,
    layer: int,
    counters: IntegerMatrix,
    rank: int,
    size: int,
    call: int,
) -> bool:
    """Fill `out` with a layer's outputs, or with PREDICTIONS. False if an input is not finite.

    `values` replaces the source's, because an argument is quicker to pass than a field is to set.
    """
    thread, selection = args.threads[rank], args.selection
    if rank == 0:
        selection.source.values = values
    mode = enter(thread.world, counters, rank, size, call)
    if mode == SHUTDOWN:
        return False
    work, inputs, is_finite = thread.work, thread.parts[0].inputs.units, True
    last, source = work.layers[len(work.layers) - 1], selection.source
    in_place = bool(work.can_read_in_place and len(source.values) and not len(source.scaling))
    pieces = -(-len(out) // work.capacity)
    start, stop = share(thread.world, pieces)
    for piece in range(start, stop):
        top = len(out) * piece // pieces
        m, at = len(out) * (piece + 1) // pieces - top, args.first + top
        work.features = source.values[at : at + m if in_place else at]
        if not in_place:
            is_finite &= bool(load_features(selection, at, slice(0, m), inputs, work, 0))
        ahead = at + min(2 * m, len(out) - top)
        prefetch_rows(thread.ops.prefetch_queue, selection, at + m, ahead, inputs)
        forward(thread, m, 0)
        if in_place and not work.has_finite_product:  # the weights may be to blame instead
            is_finite &= bool(load_features(selection, at, slice(0, m), inputs, work, 0))
        if len(args.losses):
            load_targets(selection, at, 0, m, work)
            loss_and_delta(work, slice(0, m))
            args.losses[piece] = total_loss(work, m)
        if layer == PREDICTIONS:
            call_address(last.activation, (last.outputs[:m], out[top:]))
        else:
            copy(work.layers[layer].outputs[:m], out[top:])
    args.is_finite[rank] = is_finite
    leave(thread.world, mode)
    for other in range(1, size if rank == 0 else 0):
        is_finite &= args.is_finite[other] != 0
    return is_finite
