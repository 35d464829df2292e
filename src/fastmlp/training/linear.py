"""Linear models along a regularisation path."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend import Examples
from fastmlp.model.history import History
from fastmlp.nn.network import Network
from fastmlp.training.callbacks import Callback, should_stop
from fastmlp.training.fullbatch import FullBatchTrainer

_ITERATIONS = 15  # at each strength; the last solution is a good start
_CORNER = 0.015  # within this of 0, the absolute value is rounded off so that L-BFGS can follow it


def _ridge(step: int, W: Array) -> tuple[float, Array]:
    strength = 4.0**-step
    return strength / 2 * np.square(W).sum(), strength * W


def _lasso(step: int, W: Array) -> tuple[float, Array]:
    strength, sizes = 0.1 * 2.0**-step, np.hypot(W, _CORNER)
    return strength * (sizes - _CORNER).sum(), strength * W / sizes


class PathTrainer:
    """Each epoch weakens the regularisation and solves again, so the best epoch is the best strength."""

    can_resume = False

    def __init__(self, kind: str, net: Network, examples: Examples, epochs: int) -> None:
        self._penalty = {"ridge": _ridge, "lasso": _lasso}[kind]
        self._net, self._examples, self._epochs = net, examples, epochs
        self.history, self.state = History(kind), [net.parameters]

    def run(self, callbacks: list[Callback], poll: Callable[[], None] = lambda: None) -> History:
        """Go to the path's end, unless a callback stops it earlier."""
        history, started = self.history, time.perf_counter()
        history.stop_reason = "reached the weakest regularisation"
        for step in range(self._epochs):
            tolerance = 0.002 * 2.0**-step
            solver = FullBatchTrainer("lbfgs", self._net, self._examples, 0, _ITERATIONS, tolerance)
            solver.penalty = partial(self._penalty, step)
            solved = solver.run([], poll)
            history.costs.append(solved.costs[-1])
            history.evaluations += solved.evaluations
            history.seconds = time.perf_counter() - started
            if should_stop(history, callbacks):
                break
        return history
