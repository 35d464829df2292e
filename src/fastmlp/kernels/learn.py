"""The training kernel: run these batches, over explicit state.

A batch is cut into a number of chunks that depends on its shape alone. Threads take whole chunks,
each with a gradient of its own, or all share a single chunk layer by layer. Chunks' gradients are
added in a fixed order, so the number of threads cannot change a result.
"""

from fastmlp.kernels.backprop import backward, forward, gradient
from fastmlp.kernels.batches import (
    Selection,
    load_features,
    load_targets,
    total_weight,
    wish_for_rows,
)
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
from fastmlp.kernels.losses import total_loss
from fastmlp.kernels.noise import mix
from fastmlp.kernels.sharing import my_part
from fastmlp.kernels.sparse import transpose
from fastmlp.kernels.updates import Optimiser, Step, next_step, update
from fastmlp.kernels.wishes import wish_for
from fastmlp.kernels.workspace import Workspace

_CACHED_PARAMETERS = 100_000  # with their moments, more than this spill from a core's own cache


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
def _load(lesson: Lesson, me: Learner, first: int, m: int, following: int, key: int) -> bool:
    """Load this thread's part of m rows, and ask for its part of the `following` ones."""
    crew, work, entrance = me.crew, me.work, me.work.layers[0]
    start, stop = share(crew, m)
    load_targets(lesson.chosen, first, start, stop, work)
    rows, units = my_part(crew, work, 0, m)
    if entrance.is_sparse:
        rows = slice(0, m if crew.rank == 0 else 0)
    is_finite = load_features(lesson.chosen, first, rows, units, work, key)
    if entrance.is_sparse:
        if crew.rank == 0:
            transpose(entrance.sparse_inputs, m, entrance.transposed_inputs)
        meet(crew)
    wish_for_rows(
        crew, lesson.chosen, following + rows.start, min(following + rows.stop, lesson.rows), units
    )
    return is_finite


@paragraph
def _learn_chunk(
    lesson: Lesson, me: Learner, chunk: int, first: int, rows: int, after: int, seed: int
) -> float:
    """Backpropagate a chunk, a workspace at a time, and give its loss.

    `after` is the position of the rows that this thread will take next.
    """
    crew, work, loss = me.crew, me.work, 0.0
    for done in range(0, rows, work.room):
        m, key = min(work.room, rows - done), mix(seed, done)
        following = first + done + m if done + m < rows else after
        if not _load(lesson, me, first + done, m, following, key):
            lesson.costs[chunk, 1] = 1
        forward(crew, work, m, key)
        backward(crew, work, m, key)
        if crew.rank == 0:
            loss += total_loss(work, m)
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
        optimiser, stop = lesson.optimiser, start + rows * units
        if len(optimiser.parameters) > _CACHED_PARAMETERS:
            wish_for(me.team, optimiser.second_moment[start:stop])
            wish_for(me.team, optimiser.first_moment[start:stop])
            wish_for(me.team, optimiser.parameters[start:stop])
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
            after = first + bottom if chunk + 1 < stop else first + m + m * start // chunks
            loss = _learn_chunk(lesson, me, chunk, first + top, bottom - top, after, seed)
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
