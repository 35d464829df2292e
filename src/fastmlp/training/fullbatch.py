"""SciPy's solvers, driving the compiled cost and gradient over all rows."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from fastmlp.arrays import Array
from fastmlp.backend import Examples, autocast
from fastmlp.errors import DivergenceError
from fastmlp.model.history import History
from fastmlp.nn.network import Network
from fastmlp.training.callbacks import Callback, should_stop

_METHODS = {"lbfgs": "L-BFGS-B", "cg": "CG", "tnc": "TNC"}
_limits: list[Any] = []  # one for each caller that is inside `one_blas_thread`
_lock = threading.Lock()


@functools.cache  # finding them takes milliseconds
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own)

    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads would fight ours for the cores, and change the sums with their count.

    The limit holds for the whole process, so the last caller to leave lifts it.
    """
    with _lock:
        _limits.append(None if _limits else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()


class _Stopped(Exception):
    """Leaves a solver from its callback. TNC does not honour StopIteration."""


@dataclass
class FullBatchTrainer:
    """Runs one of SciPy's solvers. `epochs` limits its iterations, or for TNC its evaluations."""

    solver: str
    net: Network
    examples: Examples
    lam: float
    epochs: int
    tolerance: float
    max_evaluations: int = 2**31 - 1
    penalty: Callable[[Array], tuple[float, Array]] | None = None  # of one layer, less its biases
    can_resume = False  # SciPy keeps its solvers' state to itself

    def __post_init__(self) -> None:
        self.history, self.state = History(self.solver), [self.net.parameters]

    def _objective(self, x: Array) -> tuple[float, Array]:
        self.net.parameters[:] = x
        self._cost, gradient = self.net.objective.loss_and_gradient(self.examples, self.lam)
        if self.penalty:
            biases = self.net.layers[0].biases
            cost, slope = self.penalty(x[biases:])
            self._cost += float(cost)
            gradient[biases:] += slope
        self.history.evaluations += 1
        if self.history.evaluations == 1 and not np.isfinite(self._cost):
            raise DivergenceError("the cost is not finite before epoch 1; scale the data")
        return self._cost, gradient.astype(np.float64, copy=False)

    @autocast(False)  # a line search needs a smooth cost
    def run(self, callbacks: list[Callback], poll: Callable[[], None] = lambda: None) -> History:
        """Improve the network in place. However it ends, it holds the last accepted iterate."""
        from scipy.optimize import minimize

        net, history, started = self.net, self.history, time.perf_counter()
        accepted = net.parameters.astype(np.float64)

        def after_iteration(x: Array) -> None:
            accepted[:] = x
            if not np.array_equal(net.parameters, x.astype(net.dtype, copy=False)):
                self._objective(x)  # a line search may accept a point other than its last
            history.costs.append(self._cost)
            if should_stop(history, callbacks):
                raise _Stopped
            poll()

        options: dict[str, dict[str, float]] = {
            "lbfgs": {"maxiter": self.epochs, "maxfun": self.max_evaluations},
            "cg": {"maxiter": self.epochs},
            # TNC takes differences of gradients, over a step that must suit their precision.
            "tnc": {"maxfun": self.epochs, "accuracy": np.sqrt(np.finfo(net.dtype).eps)},
        }
        try:
            with one_blas_thread(), np.errstate(all="ignore"):
                result = minimize(
                    self._objective,
                    accepted.copy(),
                    method=_METHODS[self.solver],
                    jac=True,
                    callback=after_iteration,
                    options={"gtol": self.tolerance, **options[self.solver]},
                )
            accepted[:], history.converged = result.x, bool(result.success)
            history.stop_reason = _reason(self.solver, result, self.epochs)
        except _Stopped:
            pass
        finally:
            net.parameters[:] = accepted
        if not history.costs:
            history.costs.append(net.objective.loss_and_gradient(self.examples, self.lam)[0])
        history.seconds = time.perf_counter() - started
        return history


def _reason(solver: str, result: Any, epochs: int) -> str:
    if result.success:
        return "converged: the cost or its gradient stopped changing"
    if solver == "tnc" and result.status == 3:
        return f"reached the limit of {epochs} evaluations"
    if solver != "tnc" and result.status == 1:
        return f"reached the limit of {result.nit} iterations"
    return "stalled: the line search found no lower cost"
