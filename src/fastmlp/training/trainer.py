"""The epoch loop. Every first-order solver runs on it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from fastmlp.backend import Optimizer
from fastmlp.errors import DivergenceError
from fastmlp.model.history import History
from fastmlp.nn.schedules import Schedule
from fastmlp.training.callbacks import Callback, should_stop
from fastmlp.training.loaders import Block

type Epochs = Callable[[int], Iterable[Block]]  # the rows of the epoch with this number


class Trainer:
    """Runs an optimizer for so many epochs.

    Attributes:
        state: With `history`, all that a later run depends on. To resume, write into these arrays.
    """

    can_resume = True

    def __init__(
        self,
        solver: str,
        optimizer: Optimizer,
        blocks: Epochs,
        batch_size: int,
        schedule: Schedule,
        epochs: int,
    ) -> None:
        self._optimizer, self._blocks, self._batch_size = optimizer, blocks, batch_size
        self._schedule, self._epochs, self.history = schedule, epochs, History(solver)
        self._position = np.zeros(3)  # within the epoch: calls made, their cost, and their rows
        self.state = [optimizer.parameters, *optimizer.state, self._position]

    def _calls(self, epoch: int) -> Iterator[Block]:
        for examples, order in self._blocks(epoch):
            step = self._optimizer.rows_per_call(examples, self._batch_size)
            for top in range(0, len(order), step):
                yield examples, order[top : top + step]

    def run(self, callbacks: list[Callback], poll: Callable[[], None] = lambda: None) -> History:
        """Train to the last epoch, unless a callback stops it earlier.

        `poll` is called about ten times a second, at moments when `state` can be saved.
        """
        optimizer, history, position = self._optimizer, self.history, self._position
        started = time.perf_counter() - history.seconds
        while history.epochs < self._epochs:
            for examples, order in islice(self._calls(history.epochs), int(position[0]), None):
                poll()
                rates = self._schedule(optimizer.steps, -(-len(order) // self._batch_size))
                cost = optimizer.train_steps(examples, order, self._batch_size, rates)
                position += 1, cost * len(order), len(order)
            _, cost, rows = position.tolist()
            position[:] = 0
            if not math.isfinite(cost):
                raise _diverged(history.epochs + 1)
            history.costs.append(cost / rows)
            history.evaluations += 1
            history.seconds = time.perf_counter() - started
            if should_stop(history, callbacks):
                break
        else:
            history.stop_reason = f"reached the limit of {history.epochs} epochs"
        # A cost is taken before its update, so the last update has not been seen yet.
        if not np.isfinite(optimizer.parameters).all():
            raise _diverged(history.epochs)
        return history


def _diverged(epoch: int) -> DivergenceError:
    return DivergenceError(
        f"Training diverged in epoch {epoch}: the loss or the weights are no longer finite. "
        "Lower the learning rate, or scale the inputs and targets.",
        epoch,
    )
