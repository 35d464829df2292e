"""Training one network: `train` for users, and the trainer that a recipe asks for."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.backend import Optimizer, Regularization, use_threads
from fastmlp.data.images import ImageShape
from fastmlp.model.history import History
from fastmlp.model.recipe import FIRST_ORDER, FULL_BATCH, Recipe
from fastmlp.nn.network import Network
from fastmlp.nn.schedules import schedule
from fastmlp.training.augmentation import Augmenter
from fastmlp.training.callbacks import Callback
from fastmlp.training.fullbatch import FullBatchTrainer
from fastmlp.training.linear import PathTrainer
from fastmlp.training.loaders import Block, DataLoader, MemoryLoader
from fastmlp.training.trainer import Trainer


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
    callback: Callback | None = None,
    threads: int | None = None,
) -> History:
    """Lower `net.cost(X, Y, lam)` by changing the network in place, and give the history.

    Args:
        solver: On all rows at once: "lbfgs", "cg" (conjugate gradient), "tnc" or "gd" (gradient
            descent). On shuffled batches: "sgd", "adam" or "rmsprop".
        lam: The exercise's lambda. It means the same for every solver and batch size.
        epochs: The most passes over the data; iterations for "lbfgs" and "cg".
        step_size: The learning rate. By default 1 for "gd", 0.1 for "sgd" and otherwise 0.003.
        batch_size: By default 200.
        momentum: By default 0 for "gd" and 0.9 for "sgd". For "adam" it is beta1, by default 0.9.
        tolerance: SciPy's solvers stop when no entry of the gradient is larger.
        seed: For the shuffling.
        callback: Called with the history after each epoch. Return True to stop.
        threads: By default chosen from the work. The result is the same on any number.

    Raises:
        DivergenceError: The cost became infinite or NaN. The network is left as it was given.
    """
    if not isinstance(net, Network):
        raise TypeError(f"train changes a Network in place; for a {type(net).__name__}, call fit")
    recipe = Recipe(
        solver=solver,
        lam=lam,
        epochs=epochs,
        learning_rate=step_size,
        batch_size=batch_size,
        momentum=momentum,
        tolerance=tolerance,
    )
    examples, given = net.examples(X, Y), net.parameters.copy()
    trainer = make_trainer(recipe, net, MemoryLoader(examples, np.arange(examples.rows)), seed)
    try:
        with use_threads(threads):
            return trainer.run([callback] if callback else [])
    except ValueError:
        net.parameters = given
        raise


def make_trainer(
    recipe: Recipe, net: Network, loader: DataLoader, seed: int, shape: ImageShape | None = None
) -> Trainer | FullBatchTrainer | PathTrainer:
    """The trainer for a recipe's solver. Rows that are images of this `shape` may be distorted."""
    solver, epochs = recipe.solver, recipe.epochs
    if recipe.linear:
        return PathTrainer(recipe.linear, net, loader.whole(), epochs)
    if solver in FULL_BATCH:
        return FullBatchTrainer(solver, net, loader.whole(), recipe.lam, epochs, recipe.tolerance)
    rule, learning_rate, beta1, beta2 = FIRST_ORDER[solver]
    regularization = Regularization(
        l2=recipe.lam / loader.weight,
        weight_decay=recipe.weight_decay,
        dropout=recipe.dropout,
        input_dropout=recipe.input_dropout,
        label_smoothing=recipe.label_smoothing,
    )
    optimizer = Optimizer(
        net.architecture,
        net.parameters,
        rule,
        regularization,
        autocast=recipe.autocast,
        beta1=beta1 if recipe.momentum is None else recipe.momentum,
        beta2=beta2 if recipe.beta2 is None else recipe.beta2,
        epsilon=1e-8,
        seed=seed,
    )
    size = loader.rows if solver == "gd" else min(recipe.batch_size or 200, loader.rows)
    steps = epochs * loader.batches(size)
    rates = schedule(recipe.schedule, recipe.learning_rate or learning_rate, steps)
    whole = loader.whole() if solver == "gd" else None
    augment = Augmenter(shape, recipe.augment, size) if recipe.augment and shape else None

    def blocks(epoch: int) -> Iterable[Block]:
        """They depend only on the seed and the epoch's number."""
        if whole:
            return [(whole, np.arange(whole.rows))]
        random = np.random.default_rng([seed, epoch])
        return augment(loader.epoch(random), random) if augment else loader.epoch(random)

    return Trainer(solver, optimizer, blocks, size, rates, epochs)
