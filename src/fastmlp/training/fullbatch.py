"""SciPy's solvers, driving the compiled cost and gradient over all rows."""

import functools
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine.data import Examples
from fastmlp.errors import DivergenceError
from fastmlp.network import Network
from fastmlp.training.history import History, Watcher, should_stop

_METHODS = {"lbfgs": "L-BFGS-B", "cg": "CG", "tnc": "TNC"}


class _Stopped(Exception):
    """Leaves a solver from its callback. TNC does not honour StopIteration."""


def minimise(
    net: Network,
    examples: Examples,
    solver: str,
    lam: float,
    epochs: int,
    tolerance: float,
    watchers: list[Watcher],
    max_evaluations: int | None = None,
) -> History:
    """Improve `net` in place. However it ends, the network holds the last accepted iterate.

    `epochs` limits the iterations, or for TNC the evaluations, which is all that it counts.
    """
    from scipy.optimize import minimize

    history, started = History(solver), time.perf_counter()
    accepted = net.parameters.astype(np.float64)
    cost = np.inf

    def objective(x: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        nonlocal cost
        net.parameters[:] = x
        cost, gradient = net.evaluate(examples, lam)
        history.evaluations += 1
        if history.evaluations == 1 and not np.isfinite(cost):
            raise DivergenceError("the cost is not finite before epoch 1; scale the data")
        return cost, gradient.astype(np.float64, copy=False)

    def after_iteration(x: NDArray[np.float64]) -> None:
        accepted[:] = x
        if not np.array_equal(net.parameters, x.astype(net.dtype, copy=False)):
            objective(x)  # a line search may accept a point other than its last
        history.costs.append(cost)
        if should_stop(history, watchers):
            raise _Stopped

    limit = max_evaluations or 2**31 - 1
    limits: dict[str, dict[str, Any]] = {
        "lbfgs": {"maxiter": epochs, "maxfun": limit},
        "cg": {"maxiter": epochs},
        # TNC takes differences of gradients, over a step that must suit their precision.
        "tnc": {"maxfun": epochs, "accuracy": np.sqrt(np.finfo(net.dtype).eps)},
    }
    try:
        # BLAS threads would fight ours for the cores, and change the solver's sums with their count.
        with _libraries().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            result = minimize(
                objective,
                accepted.copy(),
                method=_METHODS[solver],
                jac=True,
                callback=after_iteration,
                options={"gtol": tolerance, **limits[solver]},
            )
        accepted[:] = result.x
        history.converged, history.stop_reason = (
            bool(result.success),
            _reason(solver, result, epochs),
        )
    except _Stopped:
        pass
    finally:
        net.parameters[:] = accepted
    if not history.costs:
        history.costs.append(net.evaluate(examples, lam)[0])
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


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
