"""scikit-learn's shuffling, schedules and stopping rule, as a loader and a callback for our trainer."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastmlp.arrays import Array
from fastmlp.backend import Examples, Optimizer, Regularization
from fastmlp.errors import DivergenceError, PoorFitWarning
from fastmlp.model.adapters import MLP
from fastmlp.model.history import History
from fastmlp.nn.network import Network
from fastmlp.sklearn.diagnosis import likely_cause
from fastmlp.training.callbacks import EarlyStopping
from fastmlp.training.loaders import Block
from fastmlp.training.trainer import Trainer


class Solver:
    """SGD or Adam, with the settings that it was started with. It outlives a `partial_fit`."""

    def __init__(self, mlp: MLP) -> None:
        self.learning_rate = self.initial_rate = float(mlp.learning_rate_init)
        self.power = mlp.power_t
        if mlp.solver == "adam":
            self.rule, self.schedule = "adam", "constant"
            self.settings = {"beta1": mlp.beta_1, "beta2": mlp.beta_2, "epsilon": mlp.epsilon}
        else:
            self.rule = "nesterov" if mlp.nesterovs_momentum else "momentum"
            self.schedule, self.settings = mlp.learning_rate, {"beta1": mlp.momentum}
        self._optimizer: Optimizer | None = None
        self._state: list[Array] = []

    def optimizer(self, net: Network, alpha: float) -> Optimizer:
        """The optimizer for `net`. It inherits the moments, if the user replaced the weights."""
        old, regularization = self._optimizer, Regularization(batch_l2=alpha)
        if old and old.parameters is net.parameters and old.regularization == regularization:
            return old
        # scikit-learn reports the mean over regression outputs, and clips probabilities.
        settings = dict(self.settings)
        if net.output == "linear":
            settings["loss_scale"] = 1 / net.sizes[-1]
        elif net.output in ("sigmoid", "softmax"):
            settings["loss_ceiling"] = -math.log(np.finfo(net.dtype).eps)
        new = Optimizer(net.architecture, net.parameters, self.rule, regularization, **settings)
        if self._state and len(self._state[0]) == len(net.parameters):
            for mine, inherited in zip(new.state, self._state, strict=True):
                mine[:] = inherited
        self._optimizer, self._state = new, new.state
        return new

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_optimizer": None}


class Run:
    """One call of `fit` or `partial_fit`. It keeps the estimator's attributes up to date."""

    def __init__(
        self, mlp: MLP, net: Network, examples: Examples, y: Array, random: np.random.RandomState
    ) -> None:
        self.mlp, self.net, self.examples, self.random = mlp, net, examples, random
        self.order = np.arange(examples.rows)
        self.restores_best = False
        if mlp.early_stopping:
            self._split(y)

    def _split(self, y: Array) -> None:
        is_binary = self.net.output == "sigmoid" and self.net.sizes[-1] == 1
        self.order, rows = train_test_split(
            self.order,
            test_size=self.mlp.validation_fraction,
            random_state=self.random,
            stratify=y.astype(bool).reshape(-1, 1) if is_binary else None,
        )
        if len(rows) < 2:
            raise ValueError(
                "The validation set is too small. Raise validation_fraction, or give more rows."
            )
        X, weights = self.examples.X, self.examples.weights
        self.validation = X[rows], y[rows], None if weights is None else weights[rows]
        self.best_parameters = self.net.parameters.copy()

    def _prepare_attributes(self) -> None:
        mlp, attributes = self.mlp, self.mlp.__dict__
        mlp.n_iter_ = 0
        attributes.setdefault("loss_curve_", [])
        attributes.setdefault("_stale_epochs", 0)
        for name in ("validation_scores_", "best_validation_score_", "best_loss_"):
            attributes.setdefault(name, None)
        if mlp.early_stopping and mlp.validation_scores_ is None:
            mlp.validation_scores_, mlp.best_validation_score_ = [], -np.inf
        if not mlp.early_stopping and mlp.best_loss_ is None:
            mlp.best_loss_, mlp._stale_epochs = np.inf, 0

    def _batch_size(self) -> int:
        asked, rows = self.mlp.batch_size, len(self.order)
        if asked != "auto" and asked > rows:
            message = f"`batch_size` is larger than the {rows} rows, so it is clipped"
            warnings.warn(message, stacklevel=6)
        return min(200 if asked == "auto" else int(asked), rows)

    def train(self, is_partial: bool) -> bool:
        """Train, and say whether it ended before `max_iter`."""
        mlp, solver = self.mlp, self.mlp._solver
        self._prepare_attributes()
        optimizer, epochs = solver.optimizer(self.net, mlp.alpha), 1 if is_partial else mlp.max_iter
        size = self._batch_size()
        trainer = Trainer(
            mlp.solver, optimizer, self._blocks, size, lambda *_: solver.learning_rate, epochs
        )
        history = trainer.history
        try:
            trainer.run([self._after_epoch])
        except DivergenceError as error:
            self.restores_best = True
            if not mlp.early_stopping:
                raise DivergenceError(
                    "Solver produced non-finite parameter weights. The input data may contain large "
                    f"values and need to be preprocessed. {self._divergence(error.epoch)}"
                ) from None
            if history.epochs < error.epoch:
                self._record(math.nan)
                mlp.validation_scores_.append(math.nan)
        finally:
            # As in scikit-learn, a warm fit that sets no record goes on from its last weights.
            if mlp.early_stopping and self.restores_best:
                self.net.parameters = self.best_parameters
        if mlp.early_stopping and self._warn_if_diverged():
            self.net.parameters = self.best_parameters
            return False
        if not (is_partial or history.converged):
            message = (
                f"Stochastic Optimizer: Maximum iterations ({epochs}) reached and the optimization "
                "hasn't converged yet."  # people filter on these words
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return history.converged

    def _blocks(self, epoch: int) -> list[Block]:
        if self.mlp.shuffle:
            self.random.shuffle(self.order)
        return [(self.examples, self.order)]

    def _record(self, loss: float) -> None:
        mlp = self.mlp
        mlp.n_iter_ += 1
        mlp.t_ += len(self.order)
        mlp.loss_ = loss
        mlp.loss_curve_.append(loss)
        self._log(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")

    def _after_epoch(self, history: History) -> bool:
        mlp, solver = self.mlp, self.mlp._solver
        self._record(history.costs[-1])
        # The rule's state lives in the estimator's attributes, where users read and reset it.
        best = mlp.best_validation_score_ if mlp.early_stopping else -mlp.best_loss_
        stopping = EarlyStopping(mlp.tol, (best,), mlp._stale_epochs)
        if mlp.early_stopping:
            X, y, weights = self.validation
            score = mlp._validation_score(self.net.predictor.predict(X), y, weights)
            mlp.validation_scores_.append(score)
            self._log(f"Validation score: {score:f}")
            if stopping.update(score):
                mlp.best_validation_score_, self.best_parameters[:] = score, self.net.parameters
                self.restores_best = True
        elif stopping.update(-mlp.loss_):
            mlp.best_loss_ = mlp.loss_
        mlp._stale_epochs = stopping.stale_epochs
        if solver.schedule == "invscaling":
            solver.learning_rate = solver.initial_rate / (mlp.t_ + 1) ** solver.power
        if mlp._stale_epochs <= mlp.n_iter_no_change:
            return False

        monitored = "Validation score" if mlp.early_stopping else "Training loss"
        stalled = f"{monitored} gained under tol={mlp.tol:g} for {mlp.n_iter_no_change} epochs."
        if solver.schedule == "adaptive" and solver.learning_rate > 1e-6:
            solver.learning_rate, mlp._stale_epochs = solver.learning_rate / 5, 0
            self._log(f"{stalled} Setting learning rate to {solver.learning_rate:f}")
            return False
        self._log(f"{stalled} Stopping.")
        history.converged = True
        return True

    def _log(self, text: str) -> None:
        if self.mlp.verbose:
            print(text)

    def _divergence(self, epoch: int) -> str:
        cause = likely_cause(self.mlp, self.examples) or "learning_rate_init may be too high."
        return f"Training diverged in epoch {epoch}. {cause}"

    def _warn_if_diverged(self) -> bool:
        losses = np.array(self.mlp.loss_curve_[-self.mlp.n_iter_ :])
        exploded = ~(losses <= 1000 * max(1, losses[0]))
        if exploded[-1]:
            message = self._divergence(1 + int(exploded.argmax()))
            warnings.warn(
                f"{message} The best weights before that are kept.", PoorFitWarning, stacklevel=6
            )
        return bool(exploded[-1])
