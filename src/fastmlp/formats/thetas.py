"""MAT files of Theta1, Theta2 and so on, as the exercise keeps its weights."""

from pathlib import Path
from typing import Any

from fastmlp.errors import some
from fastmlp.engine.data import check_finite
from fastmlp.formats.mat import read_matrices
from fastmlp.model import Model
from fastmlp.network import Network


def read_thetas(path: Path) -> Model:
    """The model in a Theta file."""
    matrices = read_matrices(path)
    named = {name.lower(): matrix for name, matrix in matrices.items()}
    thetas: list[Any] = []
    while (name := f"theta{len(thetas) + 1}") in named:
        thetas.append(named[name])
    if not thetas:
        raise ValueError(
            f"{path} is not a model: it has no Theta1, only {some(matrices) or 'nothing'}"
        )
    try:
        net = Network.from_thetas(thetas)
        for l, theta in enumerate(net.thetas, 1):
            check_finite(f"Theta{l}", theta, net.dtype)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return Model.from_network(net)
