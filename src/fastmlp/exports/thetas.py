"""MAT files of Theta1, Theta2 and so on, as the exercise keeps its weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastmlp.arrays import Features, check_finite, to_dense
from fastmlp.data.images import ImageShape
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.targets import Classes
from fastmlp.errors import error_context, preview
from fastmlp.io.mat import read_matrices
from fastmlp.model.model import Model
from fastmlp.nn.layers import Dense
from fastmlp.nn.network import Network


def read_thetas(path: Path) -> Model:
    """The model in a Theta file: by the exercise's conventions, unless `write_thetas` said more."""
    with error_context(path):
        named = {name.lower(): matrix for name, matrix in read_matrices(path).items()}
        thetas: list[Features] = []
        while (name := f"theta{len(thetas) + 1}") in named:
            thetas.append(named[name])
        if not thetas:
            raise ValueError(
                f"it is not a model: it has no Theta1, only {preview(named) or 'nothing'}"
            )
        net = Network.from_thetas(list(map(to_dense, thetas)))
        for l, theta in enumerate(net.thetas, 1):
            check_finite(f"Theta{l}", theta, net.dtype)
        model = Model.from_network(net)
        if "labels" in named:
            labels = named["labels"].ravel()
            labels = labels.astype(str if labels.dtype.kind in "OU" else np.int64)
            model = replace(model, target=Classes(labels, list(map(str, labels.tolist()))))
        if "picture" in named:
            height, width, by_rows = map(int, named["picture"].ravel())
            model = replace(model, image_shape=ImageShape(height, width, "FC"[by_rows]))
        return model


def write_thetas(model: Model, file: BinaryIO) -> None:
    """Write a sigmoid network, with its scaling folded into Theta1 so that it takes raw rows."""
    from scipy.io import savemat

    net, encoder, target = model.networks[0], model.encoder, model.target
    is_table = not isinstance(encoder, MatrixEncoder)
    obstacles = {
        f"an ensemble of {len(model.networks)} networks": len(model.networks) > 1,
        f"{net.activation} hidden units": net.activation != "sigmoid" and len(net.sizes) > 2,
        "layers that are not dense": any(type(layer) is not Dense for layer in net.layers),
        f"{net.output} outputs": net.output != "sigmoid",
        "a threshold": getattr(target, "threshold", None) is not None,
        "regression or multilabel targets": type(target) is not Classes,
        "a table's encoding (categories, dates, missing values, bins or squashing)": is_table,
    }
    if any(obstacles.values()):
        found = "; ".join(name for name, is_there in obstacles.items() if is_there)
        raise ValueError(
            f"a Theta file cannot express {found}. Export ONNX, or train with --recipe classic."
        )
    assert isinstance(encoder, MatrixEncoder) and isinstance(target, Classes)
    thetas = net.astype(np.float64).thetas
    centre, scale = np.zeros(encoder.width), np.ones(encoder.width)
    if encoder.scaling is not None:
        centre, scale = encoder.scaling.astype(net.dtype).astype(np.float64)
    first = np.zeros((len(thetas[0]), 1 + model.schema.width))
    first[:, 1 + np.array(encoder.used or range(model.schema.width))] = thetas[0][:, 1:] * scale
    first[:, 0] = thetas[0][:, 0] - thetas[0][:, 1:] @ (centre * scale)
    matrices, labels = [first, *thetas[1:]], target.labels
    if labels.tolist() == list(range(10)):  # the exercise's output 10 is the digit 0
        matrices[-1], labels = np.roll(matrices[-1], -1, axis=0), np.roll(labels, -1)
    variables: dict[str, Any] = {f"Theta{l}": theta for l, theta in enumerate(matrices, 1)}
    if labels.tolist() != list(range(1, len(labels) + 1)):
        variables["labels"] = labels.astype(float if labels.dtype.kind in "buif" else str)
    shape = model.image_shape
    if shape and shape != ImageShape.square(model.schema.width, "F") and not encoder.used:
        variables["picture"] = [shape.height, shape.width, shape.order == "C"]
    savemat(file, variables)
