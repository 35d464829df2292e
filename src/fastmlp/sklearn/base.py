"""What the two drop-in estimators share: validation, fitting, predicting and pickling."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from fastmlp.data.table import is_sparse
from fastmlp.engine.data import Examples, check_finite
from fastmlp.errors import DivergenceError
from fastmlp.kernels.infer import PREDICTIONS
from fastmlp.locking import lock_of
from fastmlp.network import Network
from fastmlp.sklearn import convert
from fastmlp.sklearn.diagnosis import warn_if_useless
from fastmlp.sklearn.parameters import check_parameters, hidden_sizes
from fastmlp.sklearn.stochastic import Run, Solver
from fastmlp.sklearn.weights import Weights
from fastmlp.training.fullbatch import minimise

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
    random_state: Any
    hidden_layer_sizes: Any

    def _targets(self, y: Any, is_fresh: bool, is_partial: bool) -> tuple[NDArray[Any], int, str]:
        """y as numbers, the number of outputs, and their `out_activation_`."""
        raise NotImplementedError

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on X, dense or sparse. With `warm_start`, go on from the current weights."""
        return self._fit(X, y, sample_weight, is_partial=False)

    def _is_stochastic(self) -> bool:
        if self.solver not in ("sgd", "adam"):
            raise AttributeError(
                f"partial_fit needs the solver 'sgd' or 'adam', not {self.solver!r}"
            )
        return True

    def _fit(self, X: Any, y: Any, sample_weight: Any, is_partial: bool) -> Self:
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

    def _train(self, X: Any, y: Any, sample_weight: Any, is_fresh: bool, is_partial: bool) -> None:
        X, y = self._validate_training(X, y, is_fresh)
        y, outputs, out_activation = self._targets(y, is_fresh, is_partial)
        random = check_random_state(self.random_state)
        if is_fresh:
            sizes = [X.shape[1], *hidden_sizes(self.hidden_layer_sizes), outputs]
            self.n_iter_, self.t_, self.n_layers_ = 0, 0, len(sizes)
            self.n_outputs_, self.out_activation_ = outputs, out_activation
            dtype = np.float32 if X.dtype == np.float32 else np.float64
            Weights.drawn(self, sizes, dtype, random).show(self)
        net = self._own_network()
        targets: dict[str, Any] = {"classes" if net.output == "softmax" else "Y": y}
        examples = Examples(net.architecture, X, **targets, weights=sample_weight)
        if not is_fresh or self.early_stopping or sample_weight is not None:
            check_finite("X", X, net.dtype)  # the kernels would find it too late, or not read it

        if self.solver == "lbfgs":
            has_converged = self._minimise(net, examples)
        else:
            if not is_partial or not hasattr(self, "_solver"):
                self._solver = Solver(self)
            has_converged = Run(self, net, examples, y, random).go(is_partial)
        if not is_partial:
            warn_if_useless(self, net, examples, has_converged)

    def _validate_training(self, X: Any, y: Any, is_fresh: bool) -> tuple[Any, Any]:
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

    def _minimise(self, net: Network, examples: Examples) -> bool:
        def say(history: Any) -> None:
            print(f"Iteration {history.epochs}, loss = {history.costs[-1]:.8f}")

        watchers: Any = [say] if self.verbose else []
        history = minimise(
            net, examples, "lbfgs", self.alpha, self.max_iter, self.tol, watchers, self.max_fun
        )
        self.n_iter_, self.loss_ = history.epochs, history.costs[-1]
        if net.output == "linear":  # scikit-learn reports the mean over the outputs
            penalty = net.penalty(self.alpha / examples.total_weight)
            self.loss_ = (self.loss_ - penalty) / net.sizes[-1] + penalty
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
        weights = self._weights
        if weights is None or not weights.are_shown(self):
            weights = Weights.copied(self)
            weights.show(self)
        return weights.net

    def _forward(
        self, X: Any, logits: bool = False, then: Callable[[Any], Any] | None = None
    ) -> NDArray[Any]:
        weights = self._weights
        is_live = weights is not None and weights.are_shown(self)
        if weights and is_live and not logits and "feature_names_in_" not in self.__dict__:
            quick = weights.net.predictor.quickly(X)
            if quick is not None:
                return then(quick) if then else quick
        check_is_fitted(self, "coefs_")
        X = validate_data(self, X, reset=False, accept_sparse=_SPARSE, ensure_all_finite=False)
        if not (weights and is_live and np.can_cast(X.dtype, weights.net.dtype)):
            # As in NumPy, float64 rows make a float32 model compute in float64.
            weights = Weights.copied(self, np.float32 if np.can_cast(X.dtype, "f4") else np.float64)
        X = X.tocsr() if is_sparse(X) else X
        return weights.net.predictor(
            X, len(weights.coefs) - 1 if logits else PREDICTIONS, then=then
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_weights"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "coefs_" in state and "out_activation_" in state:
            self._own_network()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @classmethod
    def from_sklearn(cls, original: Any) -> Self:
        """A copy of one of scikit-learn's models, fitted or not. Its optimiser starts anew."""
        return convert.from_sklearn(cls, original)

    def to_sklearn(self) -> Any:
        """A copy as scikit-learn's own class, for tools that look at the class."""
        return convert.to_sklearn(self)
