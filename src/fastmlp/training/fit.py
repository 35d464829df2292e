"""From labelled rows and a recipe to a model."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from fastmlp.encoding.matrix import MatrixEncoder
from fastmlp.encoding.pictures import Picture
from fastmlp.encoding.targets import Classes
from fastmlp.model import Model
from fastmlp.network import Network
from fastmlp.training.history import Watcher
from fastmlp.training.recipe import Recipe
from fastmlp.training.solve import train


def fit(
    X: Any,
    y: Any,
    recipe: Recipe,
    *,
    seed: int = 0,
    picture: Picture | None = None,
    names: Mapping[str, str] | None = None,
    callback: Watcher | None = None,
) -> Model:
    """Train a classifier."""
    target = Classes.of(y, names)
    if len(target.labels) < 2:
        raise ValueError("the labels hold only one class")
    encoder = MatrixEncoder(X.shape[1])
    if not 0.1 <= np.abs(X).max() <= 4:
        encoder.scaling = np.stack(
            [X.mean(axis=0), 1 / np.where(X.std(axis=0) > 0, X.std(axis=0), np.inf)]
        )
    sizes = [encoder.width, *recipe.hidden, len(target.labels)]
    net = Network(sizes, recipe.activation, recipe.output, dtype=recipe.dtype, seed=seed)
    model = Model(encoder, [net], target, picture)
    history = train(
        net,
        model.examples(X, y),
        solver=recipe.solver,
        lam=recipe.lam,
        epochs=recipe.epochs,
        step_size=recipe.learning_rate,
        batch_size=recipe.batch_size,
        seed=seed,
        callback=callback,
    )
    model.training = {"recipe": asdict(recipe), "history": asdict(history)}
    return model
