"""The epoch loop. Every solver that steps from batch to batch runs on it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine.data import Examples
from fastmlp.engine.learning import Manner, Plan, optimiser
from fastmlp.errors import DivergenceError
from fastmlp.network import Network
from fastmlp.training.history import History, Watcher, should_stop
from fastmlp.training.supply import Block

# Given the epoch's number: blocks of examples, each with the order in which to take its rows.
Feed: TypeAlias = Callable[[int], Iterable[Block]]
# Given the number of updates so far and of batches to come: their step size, or one for each.
Schedule: TypeAlias = Callable[[int, int], Any]


class Trainer:
    """A network and the state of the rule that updates it. See `Optimiser` for the settings."""

    def __init__(
        self, net: Network, rule: str, manner: Manner | None = None, **settings: float
    ) -> None:
        self.net, self._manner = net, manner or Manner()
        self.optimiser = optimiser(net.parameters, rule, **settings)
        self._plan: Plan | None = None
        self._position = np.zeros(3)  # within the epoch: stretches done, their cost, and their rows

    @property
    def state(self) -> list[NDArray[Any]]:
        """With the network, all that a later run depends on. Assign to continue from a copy."""
        moments = self.optimiser.first_moment, self.optimiser.second_moment
        return [*moments, self.optimiser.steps, self._position]

    @state.setter
    def state(self, arrays: list[NDArray[Any]]) -> None:
        for mine, given in zip(self.state, arrays, strict=True):
            mine[:] = given

    def _plan_for(self, examples: Examples, batch_size: int) -> Plan:
        plan, is_sparse = self._plan, examples.density is not None
        if plan is None or (plan.batch_size, plan.is_sparse) != (batch_size, is_sparse):
            plan = Plan(
                self.net.architecture, self.optimiser, batch_size, examples.density, self._manner
            )
        self._plan = plan
        return plan

    def _stretches(
        self, blocks: Iterable[Block], batch_size: int
    ) -> Iterator[tuple[Plan, Examples, NDArray[np.int64]]]:
        for examples, order in blocks:
            plan = self._plan_for(examples, batch_size)
            for top in range(0, len(order), plan.stretch):
                yield plan, examples, order[top : top + plan.stretch]

    def run(
        self,
        history: History,
        feed: Feed,
        batch_size: int,
        schedule: Schedule,
        epochs: int,
        watchers: list[Watcher],
        pause: Callable[[], None] | None = None,
    ) -> History:
        """Train for more epochs, adding to `history`, unless a watcher stops it sooner.

        `pause` is called about ten times a second, at moments when `state` can be saved.
        """
        started, position = time.perf_counter() - history.seconds, self._position
        if pause is None:
            position[:] = 0  # an epoch that was broken off is not continued
        for _ in range(epochs):
            stretches = self._stretches(feed(history.epochs), batch_size)
            for plan, examples, order in islice(stretches, int(position[0]), None):
                if pause:
                    pause()
                rates = schedule(int(self.optimiser.steps[0]), -(-len(order) // batch_size))
                position += 1, plan.run(examples, order, rates) * len(order), len(order)
            _, cost, rows = position.tolist()
            position[:] = 0
            if not math.isfinite(cost):
                raise diverged(history.epochs + 1)
            history.costs.append(cost / rows)
            history.evaluations += 1
            history.seconds = time.perf_counter() - started
            if should_stop(history, watchers):
                break
        else:
            history.stop_reason = f"reached the limit of {history.epochs} epochs"
        # A cost is taken before its update, so the last update has not been seen yet.
        if not np.isfinite(self.net.parameters).all():
            raise diverged(history.epochs)
        return history


def diverged(epoch: int) -> DivergenceError:
    """The error for a loss or weights that are no longer numbers."""
    return DivergenceError(
        f"Training diverged in epoch {epoch}: the loss or the weights are no longer finite. "
        "Lower the learning rate (step size), or scale the inputs and targets.",
        epoch,
    )
