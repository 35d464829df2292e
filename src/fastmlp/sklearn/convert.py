"""Fitted models from and to scikit-learn's own classes, through public attributes alone."""

import copy
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.base import is_classifier

from fastmlp.model.adapters import MLP


def fitted_attributes(mlp: MLP) -> dict[str, Any]:
    """What fitting left on an estimator, by scikit-learn's convention of a final underscore."""
    return {k: v for k, v in vars(mlp).items() if k.endswith("_") and not k.startswith("_")}


def _original_class(ours: MLP) -> type[MLP]:
    return neural_network.MLPClassifier if is_classifier(ours) else neural_network.MLPRegressor


def from_sklearn(cls: type[MLP], original: MLP) -> MLP:
    """An estimator of our class `cls` with copies of the original's parameters and weights."""
    ours = cls()
    if not isinstance(original, expected := _original_class(ours)):
        raise TypeError(f"expected scikit-learn's {expected.__name__}, not {type(original)}")
    ours.__setstate__(copy.deepcopy(original.get_params() | fitted_attributes(original)))
    return ours


def to_sklearn(ours: MLP) -> MLP:
    """The reverse of `from_sklearn`."""
    theirs = _original_class(ours)(**copy.deepcopy(ours.get_params()))
    if not hasattr(ours, "coefs_"):
        return theirs
    # Its private state, such as how to decode labels, can be set up only by fitting. One step on
    # blank rows does that; everything that the step learns is then replaced.
    settings, outputs = theirs.get_params(), ours.n_outputs_
    y = np.zeros((2, outputs)) if outputs > 1 else np.zeros(2)
    classes = {"classes": ours.classes_} if is_classifier(ours) else {}
    if classes and (outputs == 1 or ours.out_activation_ == "softmax"):
        y = ours.classes_[[0, -1]]
    theirs.set_params(
        hidden_layer_sizes=[len(b) for b in ours.intercepts_[:-1]],
        solver="sgd" if ours.solver == "sgd" else "adam",
        batch_size="auto",
        early_stopping=False,
        warm_start=False,
        verbose=False,
        alpha=0,
    )
    X = np.zeros((2, len(ours.coefs_[0])), ours.coefs_[0].dtype)
    theirs.partial_fit(X, y, sample_weight=np.full(2, 1.0), **classes)
    vars(theirs).update(copy.deepcopy(fitted_attributes(ours)))
    return theirs.set_params(**settings)
