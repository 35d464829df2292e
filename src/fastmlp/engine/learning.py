"""Running the training kernel."""

import math
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine import layout, memory, threads
from fastmlp.engine.cutting import Cuts
from fastmlp.engine.data import NO_SOURCE, Examples, refuse_non_finite
from fastmlp.engine.layout import WORK_PER_CALL, Architecture, Density
from fastmlp.engine.pacing import Pacer
from fastmlp.kernels.batches import Selection
from fastmlp.kernels.learn import Learner, Lesson, run_batches
from fastmlp.kernels.updates import RULES, Optimiser
from fastmlp.kernels.workspace import Workspace
from fastmlp.memory import check_fits


def optimiser(parameters: NDArray[Any], rule: str, **settings: float) -> Optimiser:
    """An update rule at its start, for parameters that `memory.zeros` allocated."""
    check_fits(f"Training {len(parameters):,} parameters", 4 * parameters.nbytes)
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
        manner: Manner | None = None,
    ) -> None:
        self.net, self.optimiser, self.batch_size = net, state, batch_size
        self.is_sparse, self._manner = density is not None, manner or Manner()
        self._cuts = cuts = Cuts(net, batch_size, density)
        self.stretch = batch_size * max(
            1, WORK_PER_CALL // cuts.work
        )  # rows, for a tenth of a second
        self._pacer = Pacer(
            cuts.work, cuts.threads, cuts.chunks if cuts.chunks > 1 else threads.MAX_THREADS
        )
        self._lesson = Lesson(
            chosen=Selection(),
            optimiser=state,
            learners=[],
            batch_size=batch_size,
            chunks=cuts.chunks,
            slabs=np.concatenate(cuts.slabs),
            layer_slabs=np.cumsum([0, *map(len, cuts.slabs)]),
            costs=memory.matrix(cuts.chunks + sum(map(len, cuts.slabs)), 2, np.float64),
        )
        if not cuts.is_one_piece:
            self._lesson.gradients = memory.matrix(cuts.chunks, net.size, net.dtype)

    def run(self, examples: Examples, order: NDArray[np.int64], rates: Any) -> float:
        """Update on each batch of the rows in `order`, at one rate or at a rate for each batch.

        Gives the mean cost of the batches, each taken before its update and weighted by its rows.
        No row may come twice in a batch.
        """
        examples.check_fits(self.net)
        if self.is_sparse != (examples.density is not None):
            raise ValueError("a plan takes either sparse rows or dense ones")
        if order.dtype != np.int64 or order.view(np.uint64).max() >= examples.rows:
            raise ValueError("the order must hold row numbers of the examples")
        lesson, size, kernel = self._lesson, self.batch_size, run_batches[self.net.dtype]
        rates, first = np.full(-(-len(order) // size), rates, np.float64), 0
        lesson.costs[:] = 0
        lesson.chosen.source = examples.source
        while first < len(rates):
            count, batches = self._pacer.next_call()
            rows = order[first * size : (first + batches) * size]
            lesson.chosen.order, lesson.rows, self.optimiser.rates = rows, len(rows), rates[first:]
            self._equip(count, examples)
            started = time.perf_counter()
            threads.run(kernel, (lesson,), count)
            self._pacer.record(count, time.perf_counter() - started, len(rows))
            first += batches
        lesson.chosen.source = NO_SOURCE  # a plan that is kept must not keep the data
        costs, not_finite = lesson.costs.T.tolist()
        if any(not_finite):
            refuse_non_finite("X", examples.X, self.net.dtype)
        loss, penalty = sum(costs[: lesson.chunks]), sum(costs[lesson.chunks :])
        return (self._manner.loss_share * loss + penalty) / len(order)

    def _equip(self, count: int, examples: Examples) -> None:
        """See that so many threads have their tools."""
        lesson, dtype, is_shared = self._lesson, self.net.dtype, self._cuts.chunks == 1
        while len(lesson.learners) < count:
            team = layout.seat(dtype)
            largest = max(rows * self.net.sizes[l + 1] for l, _, rows in lesson.slabs.tolist())
            learner = Learner(
                team=team,
                crew=team if is_shared else layout.seat(dtype),
                work=lesson.learners[0].work
                if is_shared and lesson.learners
                else self._workspace(),
                slab=memory.zeros(largest, dtype),
            )
            lesson.learners = [*lesson.learners, learner]
        for learner in lesson.learners:
            learner.work.layers[0].has_zeros = examples.has_zeros
            layout.make_room(learner.work, examples.density)

    def _workspace(self) -> Workspace:
        work = layout.workspace(
            self.net, self.optimiser.parameters, self._cuts.room, self.is_sparse
        )
        work.dropout, work.input_dropout, work.smoothing, work.loss_ceiling, _ = self._manner
        for layer, half in zip(work.layers, self._cuts.halves, strict=True):
            if half:
                rows, units = layer.delta.shape
                layer.half, layer.second_half = half, memory.matrix(rows, units, self.net.dtype)
        return work


class Objective:
    """The cost over all of some examples, and its gradient, at the parameters' current values."""

    def __init__(self, net: Architecture, parameters: NDArray[Any], like: Examples) -> None:
        row_cost = layout.as_worked(net, like.density).row_cost
        parts = -(-like.rows // max(2048, WORK_PER_CALL // (3 * row_cost)))
        self._parts = np.array_split(np.arange(like.rows), parts)
        self._plan = Plan(net, optimiser(parameters, "keep"), len(self._parts[0]), like.density)

    def __call__(self, examples: Examples, lam: float) -> tuple[float, NDArray[Any]]:
        state = self._plan.optimiser
        state.penalty = lam / examples.total_weight
        cost, gradient = 0.0, np.zeros_like(state.parameters)
        for rows in self._parts:
            if share := examples.weight_of(rows) / examples.total_weight:
                cost += share * self._plan.run(examples, rows, 0.0)
                gradient += share * state.first_moment
        return cost, gradient
