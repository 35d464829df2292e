"""What the two drop-in estimators share: validation, fitting, predicting and pickling."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from fastmlp.arrays import Array, Features, TableLike, check_finite
from fastmlp.backend import PREDICTIONS, Examples
from fastmlp.errors import DivergenceError
from fastmlp.locking import lock_of
from fastmlp.model.adapters import MLP, copy_network, empty_network
from fastmlp.model.history import History
from fastmlp.nn.network import Network
from fastmlp.sklearn import convert
from fastmlp.sklearn.diagnosis import warn_if_useless
from fastmlp.sklearn.parameters import check_parameters, hidden_sizes
from fastmlp.sklearn.stochastic import Run, Solver
from fastmlp.sklearn.weights import Weights, initialize
from fastmlp.training.fullbatch import FullBatchTrainer

_SPARSE = ["csr", "csc"]


class BaseMLP(BaseEstimator):
    """The parameters are scikit-learn's, with its defaults and meanings."""

    _weights: Weights | None = None
    solver: str
    alpha: float
    max_iter: int
    max_fun: int
    tol: float
    verbose: int
    warm_start: bool
    early_stopping: bool
    random_state: int | np.random.RandomState | None

    def _targets(self, y: TableLike, is_partial: bool) -> tuple[Array, int, str]:
        """y as numbers, the number of outputs, and their `out_activation_`."""
        raise NotImplementedError

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def fit(self, X: TableLike, y: TableLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on X, dense or sparse. With `warm_start`, go on from the current weights."""
        return self._fit(X, y, sample_weight, is_partial=False)

    def _is_stochastic(self) -> bool:
        if self.solver not in ("sgd", "adam"):
            raise AttributeError(f"partial_fit needs solver 'sgd' or 'adam', not {self.solver!r}")
        return True

    def _fit(
        self, X: TableLike, y: TableLike, sample_weight: ArrayLike | None, is_partial: bool
    ) -> Self:
        check_parameters(self)
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        with lock_of(self):
            is_fresh = not hasattr(self, "coefs_") or not (self.warm_start or is_partial)
            before = dict(vars(self))
            try:
                if is_fresh:
                    self._forget(keep=("classes_",) if is_partial else ())
                self._train(X, y, sample_weight, is_fresh, is_partial)
            except Exception as error:
                # A fresh fit that fails leaves the earlier model. A diverged one is of no use.
                if is_fresh and not isinstance(error, Warning):
                    self.__dict__ = before
                elif isinstance(error, DivergenceError):
                    self._forget()
                raise
        return self

    def _forget(self, keep: tuple[str, ...] = ()) -> None:
        for name in [*convert.fitted_attributes(self), "_weights", "_solver", "_stale_epochs"]:
            if name not in keep:
                self.__dict__.pop(name, None)

    def _train(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None,
        is_fresh: bool,
        is_partial: bool,
    ) -> None:
        X, y = self._validate_training(X, y, is_fresh)
        y, outputs, out_activation = self._targets(y, is_partial)
        random = check_random_state(self.random_state)
        if is_fresh:
            sizes = [X.shape[1], *hidden_sizes(self), outputs]
            self.n_iter_, self.t_, self.n_layers_ = 0, 0, len(sizes)
            self.n_outputs_, self.out_activation_ = outputs, out_activation
            dtype = np.float32 if X.dtype == np.float32 else np.float64
            self._weights = Weights(
                self, initialize(self, empty_network(self, sizes, dtype), random)
            )
        net = self._own_network()
        targets: dict[str, Any] = {"classes" if net.output == "softmax" else "Y": y}
        examples = net.examples(X, **targets, weights=sample_weight)
        if not is_fresh or self.early_stopping or sample_weight is not None:
            check_finite("X", X, net.dtype)  # the kernels would find it too late, or not read it

        if self.solver == "lbfgs":
            has_converged = self._minimize(net, examples)
        else:
            if not is_partial or not hasattr(self, "_solver"):
                self._solver = Solver(self)
            has_converged = Run(self, net, examples, y, random).train(is_partial)
        if not is_partial:
            warn_if_useless(self, net, examples, has_converged)

    def _validate_training(
        self, X: TableLike, y: TableLike, is_fresh: bool
    ) -> tuple[Features, Array]:
        X, y = validate_data(
            self,
            X,
            y,
            reset=is_fresh,
            accept_sparse=_SPARSE,
            dtype=(np.float64, np.float32, np.uint8),
            ensure_all_finite=False,  # our own check names the place
            multi_output=True,
        )
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        return X, y

    def _minimize(self, net: Network, examples: Examples) -> bool:
        def log(history: History) -> None:
            print(f"Iteration {history.epochs}, loss = {history.costs[-1]:.8f}")

        limits = self.max_iter, self.tol, self.max_fun
        trainer = FullBatchTrainer("lbfgs", net, examples, self.alpha, *limits)
        history = trainer.run([log] if self.verbose else [])
        self.n_iter_, self.loss_ = history.epochs, history.costs[-1]
        if net.output == "linear":  # scikit-learn reports the mean over the outputs
            l2 = net.l2_cost(self.alpha / examples.total_weight)
            self.loss_ = (self.loss_ - l2) / net.sizes[-1] + l2
        if not history.converged:
            warnings.warn(
                f"lbfgs failed to converge after {self.n_iter_} iteration(s): {history.stop_reason}. "
                "Raise max_iter or max_fun, or scale the data.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return history.converged

    def _own_network(self) -> Network:
        """The network that `coefs_` are views of, after taking in any that the user replaced."""
        if self._weights is None or not self._weights.are_current(self):
            self._weights = Weights(self, copy_network(self))
        return self._weights.net

    def _forward(
        self, X: TableLike, logits: bool = False, then: Callable[[Array], Array] | None = None
    ) -> Array:
        net = self._weights.net if self._weights and self._weights.are_current(self) else None
        if net and not logits and "feature_names_in_" not in self.__dict__:
            H = net.predictor.predict_few(X)
            if H is not None:
                return then(H) if then else H
            if net.predictor.is_plain(X):  # validation would add a fifth to a narrow network's time
                return net.predictor.predict(X, then=then)
        check_is_fitted(self, "coefs_")
        X = validate_data(self, X, reset=False, accept_sparse=_SPARSE, ensure_all_finite=False)
        if not (net and np.can_cast(X.dtype, net.dtype)):
            # As in NumPy, float64 rows make a float32 model compute in float64.
            net = copy_network(self, np.float32 if np.can_cast(X.dtype, "f4") else np.float64)
        return net.predictor.predict(X, len(net.layers) - 1 if logits else PREDICTIONS, then=then)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_weights"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "coefs_" in state and "out_activation_" in state:
            self._own_network()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @classmethod
    def from_sklearn(cls, original: MLP) -> Self:
        """A copy of one of scikit-learn's models, fitted or not. Its optimiser starts anew."""
        return convert.from_sklearn(cls, original)

    def to_sklearn(self) -> MLP:
        """A copy as scikit-learn's own class, for tools that look at the class."""
        return convert.to_sklearn(self)
