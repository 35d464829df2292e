"""Training one network: `train` for users, and a `Session` for anything that has a recipe."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.data.images import ImageShape
from fastmlp.engine.data import Examples
from fastmlp.engine.learning import Manner
from fastmlp.engine.threads import use_threads
from fastmlp.network import Network
from fastmlp.training import fullbatch
from fastmlp.training.epochs import Feed, Trainer
from fastmlp.training.history import History, Watcher
from fastmlp.training.recipe import FULL_BATCH, STEPPING, Recipe
from fastmlp.training.schedules import schedule
from fastmlp.training.supply import Block, InMemory, Supply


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
            supply = InMemory(examples, np.arange(examples.rows))
            return Session(recipe, net, supply, seed).run([callback] if callback else [])
    except ValueError:
        net.parameters = given
        raise


class Session:
    """One network's training by a recipe's solver. To continue it, restore `history` and `arrays`."""

    def __init__(
        self,
        recipe: Recipe,
        net: Network,
        supply: Supply,
        seed: int,
        picture: ImageShape | None = None,
    ) -> None:
        self._recipe, self._net, self._supply, self._seed, self._picture = (
            recipe,
            net,
            supply,
            seed,
            picture,
        )
        self.history, self.arrays = History(recipe.solver), [net.parameters]
        self.can_resume = (
            recipe.solver not in FULL_BATCH
        )  # SciPy keeps its solvers' state to itself
        if self.can_resume:
            rule, _, beta1, beta2 = STEPPING[recipe.solver]
            self._trainer = Trainer(
                net,
                rule,
                Manner(recipe.dropout, recipe.input_dropout, recipe.label_smoothing),
                beta1=beta1 if recipe.momentum is None else recipe.momentum,
                beta2=beta2 if recipe.beta2 is None else recipe.beta2,
                epsilon=1e-8,
                penalty=recipe.lam / supply.weight,
                decay=recipe.weight_decay,
                seed=seed,
            )
            self.arrays += self._trainer.state

    def run(self, watchers: list[Watcher], pause: Callable[[], None] | None = None) -> History:
        """Train to the end. `pause` is called often, and may raise."""
        recipe, supply = self._recipe, self._supply
        if recipe.solver in FULL_BATCH:
            watchers = [*watchers, lambda _: pause and pause()]
            return fullbatch.minimise(
                self._net,
                supply.whole(),
                recipe.solver,
                recipe.lam,
                recipe.epochs,
                recipe.tolerance,
                watchers,
            )
        size = supply.rows if recipe.solver == "gd" else min(recipe.batch_size or 200, supply.rows)
        peak = recipe.learning_rate or STEPPING[recipe.solver][1]
        rates = schedule(recipe.schedule, peak, recipe.epochs * supply.batches(size))
        left = recipe.epochs - self.history.epochs
        return self._trainer.run(self.history, self._feed(size), size, rates, left, watchers, pause)

    def _feed(self, batch_size: int) -> Feed:
        """Each epoch's rows depend only on the seed and the epoch's number."""
        if self._recipe.solver == "gd":
            whole = self._supply.whole()
            return lambda _: [(whole, np.arange(whole.rows))]
        augment: Any = None
        if self._recipe.augment and self._picture:
            from fastmlp.training.distortions import Augmenter

            augment = Augmenter(self._picture, self._recipe.augment, batch_size)

        def feed(epoch: int) -> Iterable[Block]:
            random = np.random.default_rng([self._seed, epoch])
            blocks = self._supply.epoch(random)
            return augment(blocks, random) if augment else blocks

        return feed
