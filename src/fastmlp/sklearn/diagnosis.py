"""Noticing a fit that is no better than a constant, and guessing why."""

import warnings

import numpy as np
from scipy.special import entr, kl_div
from sklearn.base import is_classifier

from fastmlp.arrays import to_dense
from fastmlp.backend import Examples
from fastmlp.errors import PoorFitWarning
from fastmlp.model.adapters import MLP
from fastmlp.nn.network import Network


def warn_if_useless(mlp: MLP, net: Network, examples: Examples, has_converged: bool) -> None:
    """Warn if the fit does not beat the best constant. Rarely does this need a forward pass."""
    baseline = 0.99 * _constant_loss(net, examples)
    outputs = net.sizes[-1] if net.output == "linear" else 1
    if baseline <= 1e-12 or (mlp.loss_ * outputs < 0.9 * baseline and not mlp.early_stopping):
        return
    cause = likely_cause(mlp, examples)
    # A fit that was only cut short has had its warning.
    if (cause or has_converged) and not net.predictor.predict_and_loss(examples)[1] < baseline:
        cause = cause or "The features may say nothing about y, or the learning rate may not suit."
        better = "Classifier" if is_classifier(mlp) else "Regressor"
        warnings.warn(
            f"This fit is no better than predicting a constant. {cause} "
            f"fastmlp.{better} scales the data and chooses the settings by itself.",
            PoorFitWarning,
            stacklevel=5,
        )


def _constant_loss(net: Network, examples: Examples) -> float:
    weights = examples.weights
    if examples.classes is not None:
        return float(entr(np.bincount(examples.classes, weights) / examples.total_weight).sum())
    Y = np.asarray(examples.Y, np.float64)
    mean = np.average(Y, axis=0, weights=weights)
    if net.output == "sigmoid":
        return float((entr(mean) + entr(1 - mean)).sum())
    losses = kl_div(Y, mean) if net.output == "poisson" else (Y - mean) ** 2 / 2
    return float(np.average(losses, axis=0, weights=weights).sum())


def likely_cause(mlp: MLP, examples: Examples) -> str:
    """What about the data's scale or the settings would keep a network from learning, if anything."""
    X = examples.X[:: max(1, examples.rows // 300)]
    sizes = to_dense(abs(X).max(axis=0)).ravel()
    column = int(sizes.argmax())
    if sizes[column] > 100:
        name = getattr(mlp, "feature_names_in_", range(len(sizes)))[column]
        return f"Column {name!r} reaches {sizes[column]:.3g}, and a network needs a scale near 1."
    if sizes[column] < 0.01:
        return f"No feature is larger than {sizes[column]:.3g}, and a network needs a scale near 1."
    if not is_classifier(mlp) and not 0.05 < (size := np.abs(np.asarray(examples.Y)).max()) < 100:
        return f"The targets reach {size:.3g}, and a network needs a scale near 1."
    return f"alpha={mlp.alpha:g} is very strong regularisation." if mlp.alpha >= 10 else ""
