"""scikit-learn's shuffling, schedules and stopping rule, as a feed and a watcher for our trainer."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastmlp.engine.data import Examples
from fastmlp.engine.learning import Manner
from fastmlp.errors import DivergenceError, PoorFitWarning
from fastmlp.network import Network
from fastmlp.sklearn.diagnosis import likely_cause
from fastmlp.training.epochs import Trainer
from fastmlp.training.history import History


class Solver:
    """SGD or Adam, with the settings that it was started with. It outlives a `partial_fit`."""

    def __init__(self, mlp: Any) -> None:
        self.rate = self.first_rate = float(mlp.learning_rate_init)
        self.power = mlp.power_t
        if mlp.solver == "adam":
            self.rule, self.schedule = "adam", "constant"
            self.settings = {"beta1": mlp.beta_1, "beta2": mlp.beta_2, "epsilon": mlp.epsilon}
        else:
            self.rule = "nesterov" if mlp.nesterovs_momentum else "momentum"
            self.schedule, self.settings = mlp.learning_rate, {"beta1": mlp.momentum}
        self._trainer: Trainer | None = None
        self._state: list[NDArray[Any]] | None = None

    def trainer(self, net: Network) -> Trainer:
        """The trainer for `net`. It inherits the moments, if the user replaced the weights."""
        if self._trainer is None or self._trainer.net is not net:
            # scikit-learn reports the mean over regression outputs, and clips probabilities.
            reporting = Manner(loss_share=1 / net.sizes[-1] if net.output == "linear" else 1)
            if net.output in ("sigmoid", "softmax"):
                reporting = Manner(loss_ceiling=-math.log(np.finfo(net.dtype).eps))
            self._trainer = Trainer(net, self.rule, reporting, **self.settings)
            if self._state and len(self._state[0]) == len(net.parameters):
                self._trainer.state = self._state
            self._state = self._trainer.state
        return self._trainer

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_trainer": None}


class Run:
    """One call of `fit` or `partial_fit`. It keeps the estimator's attributes up to date."""

    def __init__(self, mlp: Any, net: Network, examples: Examples, y: Any, random: Any) -> None:
        self.mlp, self.net, self.examples, self.random = mlp, net, examples, random
        self.order = np.arange(examples.rows)
        self.best: NDArray[Any] | None = None
        self.is_best_kept = False
        if mlp.early_stopping:
            self._set_aside(y)

    def _set_aside(self, y: NDArray[Any]) -> None:
        is_binary = self.net.output == "sigmoid" and self.net.sizes[-1] == 1
        self.order, aside = train_test_split(
            self.order,
            test_size=self.mlp.validation_fraction,
            random_state=self.random,
            stratify=y.astype(bool).reshape(-1, 1) if is_binary else None,
        )
        if len(aside) < 2:
            raise ValueError(
                "The validation set is too small. Raise validation_fraction, or give more rows."
            )
        weights = self.examples.weights
        self.validation = (
            self.examples.X[aside],
            y[aside],
            None if weights is None else weights[aside],
        )
        self.best = self.net.parameters.copy()

    def _prepare_attributes(self) -> None:
        mlp, held = self.mlp, vars(self.mlp)
        mlp.n_iter_ = 0
        held.setdefault("loss_curve_", [])
        held.setdefault("_stale_epochs", 0)
        for name in ("validation_scores_", "best_validation_score_", "best_loss_"):
            held.setdefault(name, None)
        if mlp.early_stopping and mlp.validation_scores_ is None:
            mlp.validation_scores_, mlp.best_validation_score_ = [], -np.inf
        if not mlp.early_stopping and mlp.best_loss_ is None:
            mlp.best_loss_, mlp._stale_epochs = np.inf, 0

    def _batch_size(self) -> int:
        asked, rows = self.mlp.batch_size, len(self.order)
        if asked != "auto" and asked > rows:
            warnings.warn(
                f"`batch_size` is larger than the {rows} rows, so it is clipped", stacklevel=6
            )
        return min(200 if asked == "auto" else int(asked), rows)

    def go(self, is_partial: bool) -> bool:
        """Train, and say whether it ended before `max_iter`."""
        mlp, solver, history = self.mlp, self.mlp._solver, History(self.mlp.solver)
        self._prepare_attributes()
        trainer = solver.trainer(self.net)
        trainer.optimiser.batch_penalty = mlp.alpha
        epochs = 1 if is_partial else mlp.max_iter
        try:
            trainer.run(
                history,
                self._feed,
                self._batch_size(),
                lambda *_: solver.rate,
                epochs,
                [self._watch],
            )
        except DivergenceError as error:
            self.is_best_kept = True
            if self.best is None:
                raise DivergenceError(
                    "Solver produced non-finite parameter weights. The input data may contain large "
                    f"values and need to be preprocessed. {self._divergence(error.epoch)}"
                ) from None
            if history.epochs < error.epoch:
                self._record(math.nan)
                mlp.validation_scores_.append(math.nan)
        finally:
            # As in scikit-learn, a warm fit that sets no record goes on from its last weights.
            if self.best is not None and self.is_best_kept:
                self.net.parameters = self.best
        if self.best is not None and self._warn_if_diverged(
            np.array(mlp.loss_curve_[-mlp.n_iter_ :])
        ):
            self.net.parameters = self.best
            return False
        if not (is_partial or history.converged):
            message = (
                f"Stochastic Optimizer: Maximum iterations ({epochs}) reached and the optimization "
                "hasn't converged yet."  # people filter on these words
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return history.converged

    def _feed(self, epoch: int) -> list[tuple[Examples, NDArray[np.int64]]]:
        if self.mlp.shuffle:
            self.random.shuffle(self.order)
        return [(self.examples, self.order)]

    def _record(self, loss: float) -> None:
        mlp = self.mlp
        mlp.n_iter_ += 1
        mlp.t_ += len(self.order)
        mlp.loss_ = loss
        mlp.loss_curve_.append(loss)
        self._say(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")

    def _watch(self, history: History) -> bool:
        mlp, solver = self.mlp, self.mlp._solver
        self._record(history.costs[-1])
        if self.best is None:
            is_stale = mlp.loss_ > mlp.best_loss_ - mlp.tol
            mlp.best_loss_ = min(mlp.best_loss_, mlp.loss_)
        else:
            X, y, weights = self.validation
            score = mlp._validation_score(self.net.predictor(X), y, weights)
            mlp.validation_scores_.append(score)
            self._say(f"Validation score: {score:f}")
            is_stale = score < mlp.best_validation_score_ + mlp.tol
            if score > mlp.best_validation_score_:
                mlp.best_validation_score_, self.best[:] = score, self.net.parameters
                self.is_best_kept = True
        mlp._stale_epochs = mlp._stale_epochs + 1 if is_stale else 0
        if solver.schedule == "invscaling":
            solver.rate = solver.first_rate / (mlp.t_ + 1) ** solver.power
        if mlp._stale_epochs <= mlp.n_iter_no_change:
            return False

        watched = "Training loss" if self.best is None else "Validation score"
        stalled = f"{watched} gained under tol={mlp.tol:g} for {mlp.n_iter_no_change} epochs."
        if solver.schedule == "adaptive" and solver.rate > 1e-6:
            solver.rate, mlp._stale_epochs = solver.rate / 5, 0
            self._say(f"{stalled} Setting learning rate to {solver.rate:f}")
            return False
        self._say(f"{stalled} Stopping.")
        history.converged = True
        return True

    def _say(self, text: str) -> None:
        if self.mlp.verbose:
            print(text)

    def _divergence(self, epoch: int) -> str:
        cause = likely_cause(self.mlp, self.examples) or "learning_rate_init may be too high."
        return f"Training diverged in epoch {epoch}. {cause}"

    def _warn_if_diverged(self, losses: NDArray[Any]) -> bool:
        exploded = ~(losses <= 1000 * max(1, losses[0]))
        if exploded[-1]:
            message = self._divergence(1 + int(exploded.argmax()))
            warnings.warn(
                f"{message} The best weights before that are kept.", PoorFitWarning, stacklevel=6
            )
        return bool(exploded[-1])
