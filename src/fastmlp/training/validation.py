"""Validation after each epoch: the curves, early stopping, and calibration."""

import bisect
import functools
import math

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend import Examples
from fastmlp.encoding.targets import Target
from fastmlp.model import metrics
from fastmlp.model.history import History
from fastmlp.model.recipe import Recipe
from fastmlp.nn.network import Network
from fastmlp.training.callbacks import BY_CALLBACK, EarlyStopping

_MOST_LOGITS = 2_000_000  # that calibration looks at


def epochs_without_validation(histories: list[History], planned: int) -> int:
    """How long to train on all the rows, given runs that were validated on the latest of them.

    It is the last epoch that was about as good as the best. Where the latest rows differ from all
    before them, an early epoch is best by luck, and far too few to learn those rows. So it is
    never under half of the `planned` epochs, or of a run that the callback stopped.
    """
    epochs = []
    for history in histories:
        costs = history.validation_costs if history.best_epoch else [0.0] * history.epochs
        lowest = np.nanmin(costs)
        last = np.flatnonzero(costs <= lowest + 0.02 * abs(lowest))[-1] + 1
        epochs.append(
            max(last, (history.epochs if history.stop_reason == BY_CALLBACK else planned) / 2)
        )
    return math.ceil(np.median(epochs))


class Validator:
    """A callback that scores each epoch, keeps the best parameters, and stops early."""

    def __init__(
        self, net: Network, examples: Examples, y_true: Array, target: Target, recipe: Recipe
    ) -> None:
        self.net, self.examples, self.y_true, self.target = net, examples, y_true, target
        self.recipe, self.best_parameters = recipe, net.parameters.copy()
        self._stopping, self._epochs_seen = EarlyStopping(best=(-math.inf,) * 3), 0

    def __call__(self, history: History) -> str | None:
        metric, patience = self.recipe.metric, self.recipe.patience
        H, loss = self.net.predictor.predict_and_loss(self.examples)
        score, sign = loss, -1 if metric == "loss" else metrics.METRICS[metric].sign
        if metric != "loss" and math.isfinite(loss):
            y_pred, positive = self.target.to_values(H), getattr(self.target, "positive", 1)
            score = metrics.score(metric, y_pred, self.y_true, self.examples.weights, positive)
        history.metric = metric
        history.validation_costs.append(loss)
        history.validation_scores.append(score)
        for epoch in range(self._epochs_seen, history.epochs):  # more than one only on resuming
            score, loss = history.validation_scores[epoch], history.validation_costs[epoch]
            # The loss breaks ties, which a count such as accuracy has many of.
            merit = (sign * score, -loss) if math.isfinite(score) else (-math.inf, 0)
            is_best = self._stopping.update(*merit, -epoch)  # a full tie is no improvement
        self._epochs_seen = history.epochs
        if is_best:
            history.best_epoch, self.best_parameters[:] = history.epochs, self.net.parameters
        if self._stopping.stale_epochs < (patience or math.inf):
            return None
        history.converged = True
        return f"the validation {metric} had not improved for {patience} epochs"

    def finish(self, history: History) -> None:
        """Give the network its best weights, and if asked, calibrate it on these rows."""
        if self.recipe.keep_best:
            self.net.parameters = self.best_parameters
        else:
            history.best_epoch = None
        if self.recipe.calibrate and self.net.output in ("softmax", "sigmoid"):
            history.temperature = self._best_temperature()
            self.net.weights[-1][:] /= history.temperature

    def _best_temperature(self) -> float:
        """Temperature scaling (Guo et al. 2017). Dividing the logits by it changes no label."""
        examples, outputs = self.examples, self.net.sizes[-1]
        rows = slice(None, None, 1 + examples.rows * outputs // _MOST_LOGITS)
        y_true = self.y_true[rows]
        Z = self.net.predictor.predict(examples.X[rows], len(self.net.layers) - 1, examples.scaling)
        weights = None if examples.weights is None else examples.weights[rows]
        if self.net.output == "softmax":
            Z = Z - Z.max(axis=1, keepdims=True)
        true_logits = Z[np.arange(len(Z)), y_true] if y_true.ndim == 1 else (Z * y_true).sum(axis=1)

        def loss(log_factor: float) -> float:
            factor = math.exp(log_factor)
            if self.net.output == "softmax":
                normaliser = np.log(np.exp(factor * Z).sum(axis=1))
            else:
                normaliser = np.logaddexp(0, factor * Z).sum(axis=1)
            losses = normaliser - factor * true_logits
            cross_entropy = (
                losses.mean() if weights is None else np.average(losses, weights=weights)
            )
            return cross_entropy + log_factor**2 / len(Z)  # few rows move it little

        # The loss has one minimum, so bisection finds the first place from which it rises.
        logs, losses = [k / 8 * math.log(2) for k in range(-12, 13)], functools.cache(loss)
        best = bisect.bisect(range(24), False, key=lambda k: losses(logs[k + 1]) >= losses(logs[k]))
        return math.exp(-logs[best])
