"""`coefs_` and `intercepts_` as the live model.

After training they are views of a network's parameters. A user may replace any of them, and may
change `activation`; the network then follows.
"""

from operator import is_

import numpy as np

from fastmlp.model.adapters import MLP
from fastmlp.nn.network import Network


def initialize(mlp: MLP, net: Network, random: np.random.RandomState) -> Network:
    """scikit-learn's initialisation: the same draws, in the same order."""
    for W in net.weights:
        limit = np.sqrt((2 if mlp.activation == "logistic" else 6) / sum(W[1:].shape))
        W[1:] = random.uniform(-limit, limit, W[1:].shape)
        W[0] = random.uniform(-limit, limit, W[0].shape)
    return net


class Weights:
    """Makes a network's parameters an estimator's `coefs_` and `intercepts_`."""

    def __init__(self, mlp: MLP, net: Network) -> None:
        self.net, self._activations = net, (mlp.activation, mlp.out_activation_)
        mlp.coefs_, mlp.intercepts_ = [W[1:] for W in net.weights], [W[0] for W in net.weights]
        self._views = mlp.coefs_ + mlp.intercepts_

    def are_current(self, mlp: MLP) -> bool:
        """Whether the estimator still holds exactly these views and activations."""
        held = [*mlp.coefs_, *mlp.intercepts_]
        return (
            len(held) == len(self._views)
            and all(map(is_, held, self._views, strict=False))
            and (mlp.activation, mlp.out_activation_) == self._activations
        )
