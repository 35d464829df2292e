"""The training kernel: run these batches, over explicit state.

A batch is cut into a number of chunks that depends on its shape alone. Threads take whole chunks,
each with a gradient of its own, or all share a single chunk layer by layer. Chunks' gradients are
added in a fixed order, so the number of threads cannot change a result.
"""

from fastmlp.kernels.backprop import backward, forward, gradient
from fastmlp.kernels.batches import Selection, load_features, load_targets, total_weight
from fastmlp.kernels.compiler import Entry, paragraph
from fastmlp.kernels.crew import DISMISSED, Seat, begin, finish, meet, share
from fastmlp.kernels.llvm.structs import (
    DoubleMatrix,
    Floats,
    IntegerMatrix,
    Integers,
    Matrix,
    Struct,
)
from fastmlp.kernels.llvm.tiles import as_matrix
from fastmlp.kernels.llvm.vector import lanes, load, store
from fastmlp.kernels.noise import mix
from fastmlp.kernels.sparse import transpose
from fastmlp.kernels.updates import Optimiser, Step, next_step, update
from fastmlp.kernels.workspace import Workspace


class Learner(Struct):
    """One thread's tools."""

    team: Seat  # among all the threads
    crew: Seat  # among those that work on its chunk: all of them, or itself alone
    work: Workspace
    slab: Floats  # scratch for the gradient of some rows of one layer's weights


class Lesson(Struct):
    """Batches to learn from."""

    chosen: Selection
    optimiser: Optimiser
    learners: list[Learner]
    rows: int
    batch_size: int
    chunks: int
    gradients: Matrix  # a row per chunk; empty if each slab's is computed just before its update
    slabs: IntegerMatrix  # the weights, cut up for updating: layer, first row and rows of each
    layer_slabs: Integers  # where each layer's slabs begin, and the last one's end
    # A row per chunk, then per slab. Column 0 sums their parts of each batch's cost, times its
    # rows. Column 1 is set if an input was not finite.
    costs: DoubleMatrix


@paragraph
def _learn_chunk(
    lesson: Lesson, me: Learner, chunk: int, first: int, rows: int, seed: int
) -> float:
    """Backpropagate a chunk, a workspace at a time, and give its loss."""
    crew, work, loss = me.crew, me.work, 0.0
    entrance = work.layers[0]
    for done in range(0, rows, work.room):
        m, key = min(work.room, rows - done), mix(seed, done)
        start, stop = share(crew, m)
        if entrance.is_sparse:
            start, stop = 0, m if crew.rank == 0 else 0
        if not load_features(lesson.chosen, first + done, start, stop, work, key):
            lesson.costs[chunk, 1] = 1
        if crew.rank == 0:
            load_targets(lesson.chosen, first + done, m, work)
            if entrance.is_sparse:
                transpose(entrance.sparse_inputs, m, entrance.transposed_inputs)
        meet(crew)
        forward(crew, work, m, key)
        loss += backward(crew, work, m, key)
        if len(lesson.gradients):
            for l in range(len(work.layers)):
                layer = work.layers[l]
                start, stop = share(crew, len(layer.weights))
                units = layer.weights.shape[1]
                dW = as_matrix(
                    lesson.gradients[chunk], layer.start + start * units, stop - start, units
                )
                gradient(crew, layer, m, start, dW, done > 0)
            meet(crew)
    return loss


@paragraph
def _add_chunks(gradients: Matrix, chunks: int, start: int, total: Matrix) -> None:
    parts = gradients[:, start : start + total.shape[1]]
    for i in range(0, total.shape[1], lanes(total)):
        g = load(parts, 0, i)
        for chunk in range(1, chunks):
            g += load(parts, chunk, i)
        store(total, 0, i, g)


@paragraph
def _update_slab(lesson: Lesson, me: Learner, slab: int, m: int, chunks: int, step: Step) -> float:
    """Update some rows of a layer's weights while their gradient is in the cache."""
    layer = me.work.layers[lesson.slabs[slab, 0]]
    first, rows, units = lesson.slabs[slab, 1], lesson.slabs[slab, 2], layer.weights.shape[1]
    start, flat = layer.start + first * units, as_matrix(me.slab, 0, 1, rows * units)
    if len(lesson.gradients):
        _add_chunks(lesson.gradients, chunks, start, flat)
    else:
        gradient(me.team, layer, m, first, as_matrix(me.slab, 0, rows, units), False)
    return update(lesson.optimiser, step, start, flat, units if first == 0 else 0)


@Entry
def run_batches(lesson: Lesson, signals: IntegerMatrix, rank: int, size: int, call: int) -> None:
    """Make an update for each batch of the chosen rows."""
    me = lesson.learners[rank]
    team = me.team
    mode = begin(team, signals, rank, size, call)
    if mode == DISMISSED:
        return
    t = lesson.optimiser.steps[0]
    for batch in range(-(-lesson.rows // lesson.batch_size)):
        first = batch * lesson.batch_size
        m = min(lesson.batch_size, lesson.rows - first)
        weight = total_weight(lesson.chosen, first, m)
        if weight == 0:
            continue

        chunks = min(lesson.chunks, m)
        start, stop = share(team, chunks) if lesson.chunks > 1 else (0, 1)
        for chunk in range(start, stop):
            top, bottom = m * chunk // chunks, m * (chunk + 1) // chunks
            seed = mix(mix(lesson.optimiser.seed, t), chunk)
            loss = _learn_chunk(lesson, me, chunk, first + top, bottom - top, seed)
            if me.crew.rank == 0:
                lesson.costs[chunk, 0] += loss * m / weight
        if lesson.chunks > 1:
            meet(team)

        t += 1
        step = next_step(lesson.optimiser, batch, t, weight)
        for l in range(len(me.work.layers)):
            offset = lesson.layer_slabs[l]
            start, stop = share(team, lesson.layer_slabs[l + 1] - offset)
            for slab in range(offset + start, offset + stop):
                penalty = _update_slab(lesson, me, slab, m, chunks, step)
                lesson.costs[lesson.chunks + slab, 0] += penalty * m
        meet(team)
    if rank == 0:
        lesson.optimiser.steps[0] = t
    finish(team, mode)
