"""Whatever a user may pass as a model, as a `Model`."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from fastmlp.data.schema import Schema
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.targets import Classes, Multilabel
from fastmlp.model.model import Model
from fastmlp.nn.network import Network

_OUTPUTS = {"logistic": "sigmoid", "softmax": "softmax", "identity": "linear", "exp": "poisson"}
type MLP = Any  # scikit-learn's `MLPClassifier` or `MLPRegressor`, or our drop-in for it


class Estimator(Protocol):
    """A fitted `Classifier` or `Regressor`, or an `MLP`."""

    def get_params(self) -> dict[str, object]: ...


type ModelLike = Model | Network | Estimator


def as_model(model: ModelLike) -> Model:
    """The model itself, an estimator's, or a bare network under the exercise's conventions."""
    if isinstance(model, Network):
        return Model.from_network(model)
    if isinstance(found := getattr(model, "model_", model), Model):
        return found
    if hasattr(model, "coefs_"):
        return _from_mlp(model)
    if hasattr(model, "get_params"):
        raise ValueError(f"this {type(model).__name__} is not a fitted multilayer perceptron")
    raise TypeError(f"expected an estimator, a Model or a Network, not {type(model).__name__}")


def _from_mlp(mlp: MLP) -> Model:
    net = copy_network(mlp)
    inputs, outputs = net.sizes[0], net.sizes[-1]
    target = Model.from_network(net).target
    if hasattr(mlp, "classes_"):
        is_multilabel = net.output == "sigmoid" and outputs > 1
        columns = list(map(str, range(outputs)))
        target = Multilabel(columns, np.arange(2)) if is_multilabel else Classes.of(mlp.classes_)
    names = list(getattr(mlp, "feature_names_in_", ())) or None
    return Model(Schema(inputs, names), MatrixEncoder(inputs), [net], target)


def empty_network(mlp: MLP, sizes: list[int], dtype: DTypeLike) -> Network:
    """A network of zeros with an MLP's activations."""
    activation = "sigmoid" if mlp.activation == "logistic" else mlp.activation
    return Network(sizes, activation, _OUTPUTS[mlp.out_activation_], dtype=dtype, init="zeros")


def copy_network(mlp: MLP, at_least: DTypeLike = np.float32) -> Network:
    """A network with copies of an MLP's `coefs_` and `intercepts_`."""
    coefs = [np.asarray(W) for W in mlp.coefs_]
    if not coefs or any(W.ndim != 2 for W in coefs) or len(coefs) != len(mlp.intercepts_):
        raise ValueError("coefs_ and intercepts_ must hold a matrix and a vector for each layer")
    sizes = [len(coefs[0]), *(W.shape[1] for W in coefs)]
    net = empty_network(mlp, sizes, np.result_type(at_least, *coefs))
    for l, (given, W) in enumerate(zip(coefs, net.weights, strict=True)):
        if given.shape != W[1:].shape:
            raise ValueError(f"coefs_[{l}] must have shape {W[1:].shape}, not {given.shape}")
        W[1:], W[0] = given, mlp.intercepts_[l]
    return net
