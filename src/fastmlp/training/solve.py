"""`train`: one network, one solver, and the exercise's cost."""

import operator

from numpy.typing import ArrayLike

from fastmlp.engine.data import Examples
from fastmlp.engine.threads import use_threads
from fastmlp.errors import check_choice, check_positive, check_range
from fastmlp.network import Network
from fastmlp.training import fullbatch
from fastmlp.training.epochs import Trainer, in_order, shuffled
from fastmlp.training.history import History, Watcher

# Each stepping solver's update rule, default step size and second decay rate.
_STEPPING = {
    "gd": ("momentum", 1.0, 0.0),
    "sgd": ("momentum", 0.1, 0.0),
    "adam": ("adam", 0.003, 0.999),
    "rmsprop": ("rmsprop", 0.003, 0.9),
}
SOLVERS = (*fullbatch.METHODS, *_STEPPING)


def train(
    net: Network,
    X: ArrayLike | Examples,
    Y: ArrayLike | None = None,
    solver: str = "lbfgs",
    lam: float = 0.0,
    *,
    epochs: int = 200,
    step_size: float | None = None,
    batch_size: int | None = None,
    momentum: float | None = None,
    tolerance: float = 1e-6,
    seed: int = 0,
    callback: Watcher | None = None,
    threads: int | None = None,
) -> History:
    """Lower `net.cost(X, Y, lam)` by changing the network in place, and give the history.

    Args:
        solver: On all rows at once: "lbfgs", "cg" (conjugate gradient), "tnc" or "gd" (gradient
            descent). On shuffled batches: "sgd", "adam" or "rmsprop".
        lam: The exercise's lambda. It means the same for every solver and batch size.
        epochs: The most passes over the data; iterations for "lbfgs" and "cg".
        step_size: By default 1 for "gd", 0.1 for "sgd" and 0.003 for "adam" and "rmsprop".
        batch_size: By default 200.
        momentum: By default 0 for "gd" and 0.9 for "sgd". For "adam" it is beta1, by default 0.9.
        tolerance: SciPy's solvers stop when no entry of the gradient is larger.
        seed: For the shuffling.
        callback: Called with the history after each epoch. Return True to stop.
        threads: By default chosen from the work. The result is the same on any number.

    Raises:
        DivergenceError: The cost became infinite or NaN. The network is left as it was given.
    """
    check_choice("solver", solver, SOLVERS)
    check_range("lambda", lam, 0)
    check_range("epochs", operator.index(epochs), 1)
    unused = {
        "step size": step_size is not None and solver in fullbatch.METHODS,
        "batch size": batch_size is not None and solver in (*fullbatch.METHODS, "gd"),
        "momentum": momentum is not None and solver in (*fullbatch.METHODS, "rmsprop"),
    }
    if any(unused.values()):
        raise ValueError(f"the solver {solver} has no {max(unused, key=unused.__getitem__)}")
    examples = X if isinstance(X, Examples) else Examples(net.architecture, X, Y)
    watchers, given = [callback] if callback else [], net.parameters.copy()
    with use_threads(threads):
        if solver in fullbatch.METHODS:
            return fullbatch.minimise(net, examples, solver, lam, epochs, tolerance, watchers)

        rule, rate, beta2 = _STEPPING[solver]
        rate = rate if step_size is None else step_size
        batch_size = examples.rows if solver == "gd" else 200 if batch_size is None else batch_size
        momentum = (0.0 if solver == "gd" else 0.9) if momentum is None else momentum
        check_positive("the step size", rate)
        check_range("the batch size", operator.index(batch_size), 1)
        check_range("momentum", momentum, 0, 1)
        penalty = lam / examples.total_weight
        trainer = Trainer(net, rule, beta1=momentum, beta2=beta2, epsilon=1e-8, penalty=penalty)
        feed = in_order(examples) if solver == "gd" else shuffled(examples, seed)
        batch_size = min(batch_size, examples.rows)
        try:
            return trainer.run(History(solver), feed, batch_size, lambda *_: rate, epochs, watchers)
        except ValueError:
            net.parameters = given
            raise
