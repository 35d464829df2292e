"""Running the training kernel: how a batch is cut up, and who works on it."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine import layout, memory, threads
from fastmlp.engine.data import NO_SOURCE, Examples, refuse_non_finite
from fastmlp.engine.layout import Architecture, Density
from fastmlp.kernels.batches import Selection
from fastmlp.kernels.learn import Learner, Lesson, run_batches
from fastmlp.kernels.updates import RULES, Optimiser

_CHUNK_ROWS = 96  # fewer rows would not repay a chunk's own gradient
_MAX_CHUNKS = 16
_SLAB_ROWS = 48
# Work is counted as in `Architecture.row_cost`; a core does about 8,000 units a microsecond.
_WORK_PER_THREAD = 50_000  # in one update; less is lost in waiting
_WORK_PER_CALL = 800_000_000  # then Python gets a chance to see Ctrl-C


def optimiser(parameters: NDArray[Any], rule: str, **settings: float) -> Optimiser:
    """An update rule at its start, for parameters that `memory.zeros` allocated."""
    memory.check_fits(f"Training {len(parameters):,} parameters", 4 * parameters.nbytes)
    return Optimiser(
        rule=RULES.index(rule),
        parameters=parameters,
        first_moment=memory.zeros(len(parameters), parameters.dtype),
        second_moment=memory.zeros(len(parameters), parameters.dtype),
        steps=np.zeros(1, np.int64),
        **settings,
    )


class Manner(NamedTuple):
    """How a plan departs from the network's plain cost."""

    dropout: float = 0.0
    input_dropout: float = 0.0
    smoothing: float = 0.0
    # These two change only the loss that is reported.
    loss_ceiling: float = math.inf
    loss_share: float = 1.0


class Plan:
    """The memory for training one network on batches of one size. One caller at a time."""

    def __init__(
        self,
        net: Architecture,
        state: Optimiser,
        batch_size: int,
        density: Density | None = None,
        manner: Manner = Manner(),  # noqa: B008
    ) -> None:
        self.net, self.optimiser, self.batch_size = net, state, batch_size
        self.is_sparse, self._manner = density is not None, manner
        worked = layout.as_worked(net, density)
        self._work = 3 * worked.row_cost * batch_size + 16 * net.row_cost
        chunks = _count_chunks(net.size, batch_size, sum(worked.sizes))
        chunk_rows = -(-batch_size // chunks)
        # A lone chunk is shared layer by layer, and threads then meet less often on more rows.
        pieces = -(-chunk_rows // (1024 if chunks == 1 else 128))
        self._room = -(-chunk_rows // pieces)
        slabs = [_slabs(l, *shape) for l, shape in enumerate(net.shapes)]
        self._slab_size = max(
            slab[0][2] * units for slab, units in zip(slabs, net.sizes[1:], strict=True)
        )
        self._lesson = Lesson(
            chosen=Selection(),
            optimiser=state,
            learners=[],
            batch_size=batch_size,
            chunks=chunks,
            slabs=np.concatenate(slabs),
            layer_slabs=np.cumsum([0, *map(len, slabs)]),
            costs=memory.matrix(chunks + sum(map(len, slabs)), 2, np.float64),
        )
        if chunks > 1 or pieces > 1:
            self._lesson.gradients = memory.matrix(chunks, net.size, net.dtype)

    def run(self, examples: Examples, order: NDArray[np.int64], rates: Any) -> float:
        """Update on each batch of the rows in `order`, at one rate or at a rate for each batch.

        No row may come twice in a batch.
        Gives the mean cost of the batches, each taken before its update and weighted by its rows.
        """
        fits = self.net.sizes[0], self.net.sizes[-1], self.net.dtype
        if examples.fits != fits or self.is_sparse != (examples.density is not None):
            raise ValueError("the examples were prepared for another shape of network")
        if order.dtype != np.int64 or order.view(np.uint64).max() >= examples.rows:
            raise ValueError("the order must hold row numbers of the examples")
        lesson, size = self._lesson, self.batch_size
        batches = -(-len(order) // size)
        rates = np.broadcast_to(np.asarray(rates, np.float64), batches)
        lesson.costs[:] = 0
        lesson.chosen.source = examples.source
        per_call = max(1, _WORK_PER_CALL // self._work)
        for first in range(0, batches, per_call):
            rows = order[first * size : (first + per_call) * size]
            lesson.chosen.order, lesson.rows = rows, len(rows)
            self.optimiser.rates = rates[first:]
            threads.run(run_batches[self.net.dtype], (lesson,), self._enlist(examples.density))
        lesson.chosen.source = NO_SOURCE  # a plan that is kept must not keep the data
        costs, not_finite = lesson.costs.T.tolist()
        if any(not_finite):
            refuse_non_finite("X", examples.X, self.net.dtype)
        loss, penalty = sum(costs[: lesson.chunks]), sum(costs[lesson.chunks :])
        return (self._manner.loss_share * loss + penalty) / len(order)

    def _enlist(self, density: Density | None) -> int:
        """Choose the number of threads for a call, and see that each has its tools."""
        lesson, net = self._lesson, self.net
        worthwhile = self._work // _WORK_PER_THREAD
        if lesson.chunks > 1:
            count = threads.count_for(worthwhile, lesson.chunks)
        else:
            count = threads.count_for(worthwhile // len(net.sizes))  # they meet at every layer
        while len(lesson.learners) < count:
            team, shared = layout.seat(net.dtype), lesson.chunks == 1
            if shared and lesson.learners:
                work = lesson.learners[0].work
            else:
                work = layout.workspace(net, self.optimiser.parameters, self._room, self.is_sparse)
                work.dropout, work.input_dropout, work.smoothing, work.loss_ceiling, _ = (
                    self._manner
                )
            crew = team if shared else layout.seat(net.dtype)
            slab = memory.zeros(self._slab_size, net.dtype)
            lesson.learners = [
                *lesson.learners,
                Learner(team=team, crew=crew, work=work, slab=slab),
            ]
        for learner in lesson.learners if density else ():
            layout.make_room(learner.work, density)
        return count


def _count_chunks(parameters: int, batch_size: int, units: int) -> int:
    """Chunks pass gradients between cores, and a shared chunk passes activations: take the less."""
    most = min(batch_size // _CHUNK_ROWS, 2 * batch_size * units // parameters, _MAX_CHUNKS)
    return 2 ** int(math.log2(max(most, 1)))


def _slabs(layer: int, rows: int, units: int) -> list[tuple[int, int, int]]:
    """A layer's rows in an even number of slabs, of which the first is as large as any."""
    height = max(_SLAB_ROWS, 4096 // units)
    count = 1 if rows * units < 512 else 2 * -(-rows // (2 * height))
    edges = [-(-rows * slab // count) for slab in range(count + 1)]
    return [(layer, top, bottom - top) for top, bottom in pairwise(edges) if bottom > top]


class Objective:
    """The cost over all of some examples, and its gradient, at the parameters' current values."""

    def __init__(self, net: Architecture, parameters: NDArray[Any], like: Examples) -> None:
        row_cost = layout.as_worked(net, like.density).row_cost
        parts = -(-like.rows // max(2048, _WORK_PER_CALL // (3 * row_cost)))
        self._parts = np.array_split(np.arange(like.rows), parts)
        self._plan = Plan(net, optimiser(parameters, "keep"), len(self._parts[0]), like.density)

    def __call__(self, examples: Examples, lam: float) -> tuple[float, NDArray[Any]]:
        state = self._plan.optimiser
        weights = [examples.weight_of(rows) for rows in self._parts]
        state.penalty = lam / sum(weights)
        cost, gradient = 0.0, np.zeros_like(state.parameters)
        for rows, weight in zip(self._parts, weights, strict=True):
            if share := weight / sum(weights):
                cost += share * self._plan.run(examples, rows, 0.0)
                gradient += share * state.first_moment
        return cost, gradient
