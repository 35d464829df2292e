"""The drop-in for scikit-learn's MLPRegressor."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neural_network
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from fastmlp.arrays import Array, TableLike, as_numbers, to_dense
from fastmlp.sklearn.base import BaseMLP


class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's `MLPRegressor` on fastmlp's backend: the same seed gives the same model.

    The parameters, methods and fitted attributes are scikit-learn's. Like it, this does not scale
    the data; `fastmlp.Regressor` does.
    """

    _parameter_constraints = neural_network.MLPRegressor._parameter_constraints
    loss: str

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self._store_parameters(locals())

    @available_if(BaseMLP._is_stochastic)
    def partial_fit(
        self, X: TableLike, y: TableLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on these rows."""
        return self._fit(X, y, sample_weight, is_partial=True)

    def _targets(self, y: TableLike, is_partial: bool) -> tuple[Array, int, str]:
        Y = as_numbers("y", to_dense(y)).reshape(y.shape[0], -1)
        return Y, Y.shape[1], {"squared_error": "identity", "poisson": "exp"}[self.loss]

    def _validation_score(self, H: Array, y: Array, weights: Array | None) -> float:
        if not np.isfinite(H).all():
            return math.nan
        with np.errstate(over="ignore", invalid="ignore"):
            return float(r2_score(y, H, sample_weight=weights))

    def predict(self, X: TableLike) -> Array:
        """A number for each row, or a column for each of several targets."""
        H = self._forward(X)
        return H.ravel() if H.shape[1] == 1 else H
