"""`coefs_` and `intercepts_` as the live model.

After training they are views of a network's parameters. A user may replace any of them, and may
change `activation`; the network then follows.
"""

from operator import is_
from typing import Any

import numpy as np

from fastmlp.network import Network

_ACTIVATIONS = {"logistic": "sigmoid"}
_OUTPUTS = {"logistic": "sigmoid", "softmax": "softmax", "identity": "linear", "exp": "poisson"}


class Weights:
    """A network, and the views of it that an estimator shows."""

    def __init__(self, mlp: Any, sizes: list[int], dtype: Any) -> None:
        self.units = mlp.activation, mlp.out_activation_
        activation = _ACTIVATIONS.get(mlp.activation, mlp.activation)
        self.net = Network(
            sizes, activation, _OUTPUTS[mlp.out_activation_], dtype=dtype, init="zeros"
        )
        self.coefs = [W[1:] for W in self.net.layers]
        self.intercepts = [W[0] for W in self.net.layers]
        self._views = self.coefs + self.intercepts

    @classmethod
    def drawn(
        cls, mlp: Any, sizes: list[int], dtype: Any, random: np.random.RandomState
    ) -> "Weights":
        """Start values: scikit-learn's draws, in its order."""
        weights = cls(mlp, sizes, dtype)
        for W, b in zip(weights.coefs, weights.intercepts, strict=True):
            limit = np.sqrt((2 if mlp.activation == "logistic" else 6) / sum(W.shape))
            W[:] = random.uniform(-limit, limit, W.shape)
            b[:] = random.uniform(-limit, limit, b.shape)
        return weights

    @classmethod
    def copied(cls, mlp: Any, at_least: Any = np.float32) -> "Weights":
        """A copy of whatever the estimator holds now."""
        coefs = [np.asarray(W) for W in mlp.coefs_]
        if not coefs or any(W.ndim != 2 for W in coefs) or len(coefs) != len(mlp.intercepts_):
            raise ValueError(
                "coefs_ and intercepts_ must hold a matrix and a vector for each layer"
            )
        sizes = [len(coefs[0]), *(W.shape[1] for W in coefs)]
        weights = cls(mlp, sizes, np.result_type(at_least, *coefs))
        for l, (W, view) in enumerate(zip(coefs, weights.coefs, strict=True)):
            if W.shape != view.shape:
                raise ValueError(f"coefs_[{l}] must have shape {view.shape}, not {W.shape}")
            view[:], weights.intercepts[l][:] = W, mlp.intercepts_[l]
        return weights

    def show(self, mlp: Any) -> None:
        """Make these the estimator's weights."""
        mlp._weights, mlp.coefs_, mlp.intercepts_ = self, list(self.coefs), list(self.intercepts)

    def are_shown(self, mlp: Any) -> bool:
        """Whether the estimator still holds exactly these views and units."""
        held = [*mlp.coefs_, *mlp.intercepts_]
        return (
            len(held) == len(self._views)
            and all(map(is_, held, self._views))
            and (mlp.activation, mlp.out_activation_) == self.units
        )
