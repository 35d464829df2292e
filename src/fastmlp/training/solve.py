"""Training one network: `train` for users, and `follow` for anything that has a recipe."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.engine.data import Examples
from fastmlp.engine.learning import Manner
from fastmlp.engine.threads import use_threads
from fastmlp.network import Network
from fastmlp.training import fullbatch
from fastmlp.training.epochs import Trainer, shuffled
from fastmlp.training.history import History, Watcher
from fastmlp.training.recipe import FULL_BATCH, STEPPING, Recipe
from fastmlp.training.schedules import schedule


def train(
    net: Network,
    X: ArrayLike,
    Y: ArrayLike,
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
    recipe = Recipe(
        solver=solver,
        lam=lam,
        epochs=epochs,
        learning_rate=step_size,
        batch_size=batch_size,
        momentum=momentum,
        tolerance=tolerance,
    )
    examples, given = Examples(net.architecture, X, Y), net.parameters.copy()
    try:
        with use_threads(threads):
            return follow(recipe, net, examples, np.arange(examples.rows), seed, [callback] if callback else [])
    except ValueError:
        net.parameters = given
        raise


def follow(
    recipe: Recipe, net: Network, examples: Examples, rows: NDArray[np.int64], seed: int, watchers: list[Watcher]
) -> History:
    """Train a network on some rows of the examples, with a recipe's solver and settings."""
    if recipe.solver in FULL_BATCH:
        part = examples if len(rows) == examples.rows else examples.subset(rows)
        return fullbatch.minimise(net, part, recipe.solver, recipe.lam, recipe.epochs, recipe.tolerance, watchers)
    rule, rate, beta1, beta2 = STEPPING[recipe.solver]
    trainer = Trainer(
        net,
        rule,
        Manner(recipe.dropout, recipe.input_dropout, recipe.label_smoothing),
        beta1=beta1 if recipe.momentum is None else recipe.momentum,
        beta2=beta2 if recipe.beta2 is None else recipe.beta2,
        epsilon=1e-8,
        penalty=recipe.lam / examples.weight_of(rows),
        decay=recipe.weight_decay,
        seed=seed,
    )
    batch_size = len(rows) if recipe.solver == "gd" else min(recipe.batch_size or 200, len(rows))
    feed = shuffled(examples, rows, seed) if recipe.solver != "gd" else lambda _: [(examples, rows)]
    steps = recipe.epochs * -(-len(rows) // batch_size)
    rates = schedule(recipe.schedule, recipe.learning_rate or rate, steps)
    return trainer.run(History(recipe.solver), feed, batch_size, rates, recipe.epochs, watchers)
