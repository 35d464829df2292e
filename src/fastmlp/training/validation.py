"""Watching rows that a network does not train on: its curves, its best epoch, its confidence."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp import metrics
from fastmlp.encoding.targets import Numbers, Target
from fastmlp.engine.data import Examples
from fastmlp.errors import check_choice
from fastmlp.network import Network
from fastmlp.training.history import History
from fastmlp.training.recipe import Recipe

_MOST_LOGITS = 2_000_000  # that calibration looks at


def find_metric(name: str, target: Target) -> metrics.Metric | None:
    """The stopping metric of this name. None is the loss."""
    table = metrics.FOR_NUMBERS if isinstance(target, Numbers) else metrics.FOR_CLASSES
    check_choice("metric", name, ("loss", *table))
    if name == "average_precision":
        return metrics.Metric(
            partial(metrics.average_precision, positive=getattr(target, "positive", 1)), 1
        )
    return table.get(name)


def epochs_without_validation(histories: list[History]) -> int:
    """How long to train on all the rows, given runs that were validated on the latest of them.

    It is the last epoch that was about as good as the best. Where the latest rows differ from all
    before them, an early epoch is best by luck, and far too few to learn those rows. So it is
    never under a quarter of the run.
    """
    epochs = []
    for history in histories:
        costs = np.array(
            history.validation_costs if history.best_epoch else np.zeros(history.epochs)
        )
        last = np.flatnonzero(costs <= np.nanmin(costs) + 0.02 * abs(np.nanmin(costs)))[-1] + 1
        epochs.append(max(last, history.epochs / 4))
    return math.ceil(np.median(epochs))


class Validator:
    """A watcher that scores each epoch, keeps the best weights, and runs out of patience."""

    def __init__(
        self, net: Network, examples: Examples, truth: NDArray[Any], target: Target, recipe: Recipe
    ) -> None:
        self.net, self.examples, self.truth, self.target = net, examples, truth, target
        self.recipe, self.metric = recipe, find_metric(recipe.metric, target)
        self.best = net.parameters.copy()

    def __call__(self, history: History) -> str | None:
        H, loss = self.net.score(self.examples)
        score = loss
        if self.metric and math.isfinite(loss):
            score = self.metric.function(self.target.values(H), self.truth, self.examples.weights)
        history.metric = self.recipe.metric
        history.validation_costs.append(loss)
        history.validation_scores.append(score)
        if history.best_epoch is None or self._merit(history, history.epochs) > self._merit(
            history, history.best_epoch
        ):
            history.best_epoch, self.best[:] = history.epochs, self.net.parameters
        if history.epochs - history.best_epoch < (self.recipe.patience or math.inf):
            return None
        history.converged = True
        return f"the validation {history.metric} had not improved for {self.recipe.patience} epochs"

    def _merit(self, history: History, epoch: int) -> tuple[float, float]:
        """More is better. The loss breaks ties, which a count such as accuracy has many of."""
        score, loss = history.validation_scores[epoch - 1], history.validation_costs[epoch - 1]
        sign = self.metric.sign if self.metric else -1
        return (sign * score, -loss) if math.isfinite(loss) else (-math.inf, 0)

    def finish(self, history: History) -> None:
        """Give the network its best weights, and if asked, the confidence that fits these rows."""
        if self.recipe.keep_best:
            self.net.parameters = self.best
        else:
            history.best_epoch = None
        if self.recipe.calibrate and self.net.output in ("softmax", "sigmoid"):
            history.temperature = self._best_temperature()
            self.net.layers[-1][:] /= history.temperature

    def _best_temperature(self) -> float:
        """Temperature scaling (Guo et al. 2017). Dividing the logits by it changes no label."""
        examples, outputs = self.examples, self.net.sizes[-1]
        rows = slice(None, None, 1 + examples.rows * outputs // _MOST_LOGITS)
        scaling, y_true = vars(examples.source).get("scaling"), self.truth[rows]
        Z = self.net.predictor(examples.X[rows], len(self.net.sizes) - 2, scaling)
        weights = None if examples.weights is None else examples.weights[rows]
        if self.net.output == "softmax":
            Z = Z - Z.max(axis=1, keepdims=True)
        right = Z[np.arange(len(Z)), y_true] if y_true.ndim == 1 else (Z * y_true).sum(axis=1)

        def loss(factor: float) -> float:
            if self.net.output == "softmax":
                normaliser = np.log(np.exp(factor * Z).sum(axis=1))
            else:
                normaliser = np.logaddexp(0, factor * Z).sum(axis=1)
            cross_entropy = np.average(normaliser - factor * right, weights=weights)
            return cross_entropy + math.log(factor) ** 2 / len(Z)  # few rows move it little

        return 1 / min((2 ** np.linspace(-1.5, 1.5, 25)).tolist(), key=loss)
