"""The training kernel: run these batches, over explicit state. `partition.py` has the plan."""

from fastmlp.backend.jit.compiler import Entry, inline_ir
from fastmlp.backend.jit.cpu import address_of
from fastmlp.backend.jit.structs import DoubleMatrix, Doubles, IntegerMatrix, Matrix, Struct
from fastmlp.backend.jit.tiles import as_matrix
from fastmlp.backend.jit.vector import columns
from fastmlp.backend.kernels.barrier import SHUTDOWN, barrier, enter, leave, share
from fastmlp.backend.kernels.batches import (
    Selection,
    load_features,
    load_targets,
    prefetch_rows,
    total_weight,
)
from fastmlp.backend.kernels.dropout import fold_in
from fastmlp.backend.kernels.passes import backward, forward, gradient, rows_of, total_loss
from fastmlp.backend.kernels.prefetch import prefetch_bytes
from fastmlp.backend.kernels.sparse import transpose
from fastmlp.backend.kernels.state import ThreadContext
from fastmlp.backend.kernels.updates import OptimizerState, Step, next_step, update

_CACHED_PARAMETERS = 100_000  # with their moments, more than this spill from a core's own cache


class WorkerState(Struct):
    """One thread's part in training."""

    thread: ThreadContext
    group: int  # its thread group's number, of so many ...
    groups: int
    updates: IntegerMatrix  # a row for each run of segments that it updates: the layer, then its segments
    scratch: Matrix  # one row, for a run's gradient


class TrainArgs(Struct):
    """Batches to train on."""

    selection: Selection
    workers: list[WorkerState]
    batch_size: int
    chunks: int
    gradients: Matrix  # a row for each chunk; empty if each run's is computed as it is updated
    segments: IntegerMatrix  # the first and the stop row of each, in its layer's weights
    # These sum their parts of each batch's cost, times its rows.
    losses: DoubleMatrix  # a row for each chunk; its column 1 is set if an input was not finite
    regularization: Doubles  # for each segment


@inline_ir
def _load(args: TrainArgs, thread: ThreadContext, first: int, m: int, ahead: int, key: int) -> bool:
    """Load this thread's part of m rows, and prefetch its part of those from position `ahead` on."""
    group, work, block = thread.group, thread.work, thread.parts[0].inputs
    start, stop = share(group, m)
    load_targets(args.selection, first, start, stop, work)
    rows = rows_of(thread, block, m)
    if work.is_sparse:
        rows = slice(0, m if group.rank == 0 else 0)
    is_finite = load_features(args.selection, first, rows, block.units, work, key)
    if work.is_sparse:
        if group.rank == 0:
            transpose(work.sparse_inputs, m, work.transposed_inputs)
        barrier(group)
    start, stop = ahead + rows.start, min(ahead + rows.stop, len(args.selection.order))
    prefetch_rows(thread.ops.prefetch_queue, args.selection, start, stop, block.units)
    return is_finite


@inline_ir
def _backpropagate(
    args: TrainArgs, thread: ThreadContext, chunk: int, first: int, rows: int, after: int, seed: int
) -> float:
    """Pass a chunk forward and back, a workspace at a time. The group's first thread gives its loss.

    `after` is the position of the rows that this group will take next.
    """
    work, loss = thread.work, 0.0
    for done in range(0, rows, work.capacity):
        m, key = min(work.capacity, rows - done), fold_in(seed, done)
        if done:
            barrier(thread.group)  # the others may still be reading the last rows
        ahead = first + done + m if done + m < rows else after
        if not _load(args, thread, first + done, m, ahead, key):
            args.losses[chunk, 1] = 1
        forward(thread, m, key)
        backward(thread, m, key)
        if thread.group.rank == 0:
            loss += total_loss(work, m)
        for l in range(len(work.layers) if len(args.gradients) else 0):
            layer, own = work.layers[l], thread.parts[l].gradient_rows
            dW = as_matrix(args.gradients[chunk], layer.start, *layer.weights.shape)
            gradient(thread, l, m, own.start, dW[own], done > 0)
    return loss


@inline_ir
def _add_chunks(gradients: Matrix, chunks: int, total: Matrix) -> None:
    for j in columns(gradients):
        g = gradients[0, j]
        for chunk in range(1, chunks):
            g += gradients[chunk, j]
        total[0, j] = g


@inline_ir
def _update(
    args: TrainArgs, optimizer: OptimizerState, worker: WorkerState, run: int, m: int, step: Step
) -> None:
    """Update a run of a layer's weights while their gradient is in the cache."""
    l, begin, end = worker.updates[run, 0], worker.updates[run, 1], worker.updates[run, 2]
    thread, segments = worker.thread, args.segments
    layer, top, bottom = thread.work.layers[l], segments[begin, 0], segments[end - 1, 1]
    units = layer.weights.shape[1]
    flat = slice(layer.start + top * units, layer.start + bottom * units)
    if len(args.gradients):
        _add_chunks(args.gradients[:, flat], min(args.chunks, m), worker.scratch)
    else:
        if len(optimizer.parameters) > _CACHED_PARAMETERS:
            for array in optimizer.second_moment, optimizer.first_moment, optimizer.parameters:
                size = len(array[flat]) * array.itemsize
                prefetch_bytes(thread.ops.prefetch_queue, address_of(array[flat]), size)
        gradient(thread, l, m, top, as_matrix(worker.scratch, 0, bottom - top, units), False)
    for segment in range(begin, end):
        start, stop = segments[segment, 0] * units, segments[segment, 1] * units
        dW = worker.scratch[:, start - top * units : stop - top * units]
        cost = update(
            optimizer, step, layer.start + start, dW, layer.biases - start, layer.rate_factor
        )
        if step.l2:
            args.regularization[segment] += m * cost


@Entry
def train_kernel(
    args: TrainArgs,
    optimizer: OptimizerState,
    counters: IntegerMatrix,
    rank: int,
    size: int,
    call: int,
) -> None:
    """Make an update for each batch of the selected rows."""
    worker, thread, rows = args.workers[rank], args.workers[rank].thread, len(args.selection.order)
    mode = enter(thread.world, counters, rank, size, call)
    if mode == SHUTDOWN:
        return
    t = optimizer.steps[0]
    for batch in range(-(-rows // args.batch_size)):
        first = batch * args.batch_size
        m = min(args.batch_size, rows - first)
        weight = total_weight(args.selection, first, m)
        if weight == 0:
            continue

        chunks = min(args.chunks, m)
        start = chunks * worker.group // worker.groups
        stop = chunks * (worker.group + 1) // worker.groups
        for chunk in range(start, stop):
            if chunk > start:
                barrier(thread.group)
            top, bottom = m * chunk // chunks, m * (chunk + 1) // chunks
            seed = fold_in(fold_in(optimizer.seed, t), chunk)
            after = first + bottom if chunk + 1 < stop else first + m + m * start // chunks
            loss = _backpropagate(args, thread, chunk, first + top, bottom - top, after, seed)
            if thread.group.rank == 0:
                args.losses[chunk, 0] += loss * m / weight
        if len(args.gradients):
            barrier(thread.world)

        t += 1
        step = next_step(optimizer, batch, t, weight)
        for run in range(len(worker.updates)):
            _update(args, optimizer, worker, run, m, step)
        barrier(thread.world)
    if rank == 0:
        optimizer.steps[0] = t
    leave(thread.world, mode)
