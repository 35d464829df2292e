"""From the user's rows to a model: what `Classifier`, `Regressor` and `fastmlp train` all run."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.encoders import Encoder, TableEncoder
from fastmlp.encoding.pictures import Picture, looks_like_pixels
from fastmlp.encoding.steps import add_steps
from fastmlp.encoding.survey import learn_encoder, linear_encoder
from fastmlp.encoding.table import Table
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target, as_columns
from fastmlp.engine import memory
from fastmlp.engine.data import check_weights, is_sparse
from fastmlp.errors import check_choice
from fastmlp.model import Model
from fastmlp.network import Network
from fastmlp.training import auto
from fastmlp.training.bulk import Bulk, Store, is_large, sample_of
from fastmlp.training.checkpoints import Checkpoints, digest
from fastmlp.training.history import Watcher
from fastmlp.training.members import Course, train_networks
from fastmlp.training.recipe import LOSSES, Recipe
from fastmlp.training.split import folds, groups_of
from fastmlp.training.validation import find_metric
from fastmlp.training.weighting import class_weights, row_weights

_OUTPUTS = {
    Classes: ("softmax", "sigmoid", "linear"),
    Multilabel: ("sigmoid", "linear"),
    Numbers: tuple(LOSSES.values()),
}


def fit(
    X: Any,
    y: Any,
    task: str,
    recipe: str | Recipe = "auto",
    settings: Mapping[str, Any] | None = None,
    *,
    weights: Any = None,
    class_weight: Any = None,
    validation: tuple[Any, Any] | None = None,
    seed: int = 0,
    picture: Picture | None = None,
    columns: list[str] | None = None,
    label_names: Mapping[str, str] | None = None,
    bulk: Bulk | None = None,
    on_start: Callable[[Model], None] | None = None,
    callback: Watcher | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Learn an encoding of X and y, choose a recipe, and train its networks.

    Args:
        task: "classify" or "regress".
        recipe: "auto", "classic" or a `Recipe`. `settings` override some of its fields.
        validation: X and y to choose the best epoch on, in place of a share of the rows.
        columns: The targets' names.
        bulk: All the rows, if X and y are only a sample of them.
        on_start: Called with the model before it is trained.
        callback: Called with a network's history after each of its epochs. True stops them all.
    """
    if picture is None and getattr(X, "ndim", 2) == 3:
        picture = Picture(*X.shape[1:])
    X, y, weights, bulk = _rows_to_use(X, y, weights, bulk, seed)
    table, settings = Table(X), {k: v for k, v in (settings or {}).items() if v is not None}
    if validation is not None:
        settings = {"keep_best": True, **settings}
    target = _learn_target(
        y, task, settings.get("output") or getattr(recipe, "output", None), label_names
    )
    truth, target.columns = target.truth(y), columns or target.columns
    if settings.get("augment", getattr(recipe, "augment", 0)):
        picture = _picture_to_distort(table, picture)
    rows = bulk.rows if bulk else table.rows
    encoder, chosen = _prepare(table, target, truth, recipe, settings, picture, rows)
    model = _untrained(encoder, target, chosen, seed, picture)
    if on_start:
        on_start(model)

    by_class = class_weights(class_weight, target, truth, weights)
    weigh = row_weights(weights, by_class, truth)
    course = Course(
        chosen,
        target,
        model.picture,
        model.examples(X, truth, weigh(weights, truth), warn=False),
        truth,
    )
    if validation is not None:
        given: Any = target.truth(validation[1])
        course.validation = (
            model.examples(validation[0], given, None if by_class is None else by_class[given]),
            given,
        )
    if bulk:
        course.store = Store(bulk, model, weigh, is_hashed=checkpoints is not None)
    share = chosen.validation_fraction if validation is None else 0
    splits = folds(
        groups_of(truth), min(share * rows / table.rows, max(share, 0.2)), chosen.ensemble, seed
    )

    watching: Any = contextlib.nullcontext()
    if checkpoints:
        examples, others = course.examples, course.validation or ()
        data = digest(
            examples.X,
            encoder.scaling,
            truth,
            examples.weights,
            course.store and course.store.digest,
            *others[1:],
        )
        watching = checkpoints.watching({"seed": seed, **model.training["recipe"], "data": data})
    with watching:
        train_networks(model, course, splits, seed, callback, checkpoints)
    return model


def _rows_to_use(
    X: Any, y: Any, weights: Any, bulk: Bulk | None, seed: int
) -> tuple[Any, Any, Any, Bulk | None]:
    """The rows to learn the encoding from: a sample of large data, and none that weigh nothing."""
    table, (Y, _) = Table(X), as_columns(y)
    if table.rows < 2:
        raise ValueError(f"training needs two or more rows; X has {table.rows} sample(s)")
    if len(Y) != table.rows:
        raise ValueError(f"X has {table.rows:,} rows, and y has {len(Y):,}")
    weights = None if weights is None else check_weights(weights, table.rows)
    if bulk is None and is_large(X, table):
        sample, bulk = sample_of(X, y, weights, seed)
        return sample.X, sample.y, sample.weights, bulk
    if weights is None or weights.all():
        return X, y, weights, bulk
    kept = np.flatnonzero(weights)
    return table.take(kept), Y[kept], weights[kept], bulk


def _learn_target(y: Any, task: str, output: str | None, names: Mapping[str, str] | None) -> Target:
    check_choice("task", task, ("classify", "regress"))
    if task == "regress":
        return Numbers.of(y, output or "linear")
    if as_columns(y)[0].shape[1] > 1:
        return Multilabel.of(y)
    target = Classes.of(y, names)
    if len(target.labels) < 2:
        raise ValueError(
            f"the labels hold only one class, {target.names[0]!r}; there is nothing to tell apart"
        )
    return target


def _picture_to_distort(table: Table, picture: Picture | None) -> Picture:
    X = table.matrix()
    if X is not None and not is_sparse(X):
        if picture:
            return picture
        if (square := Picture.square(table.width)) and looks_like_pixels(X[:: 1 + len(X) // 200]):
            return square
    raise ValueError(
        "distortions need pictures: give an array of (count, height, width), or --picture HxW"
    )


def _prepare(
    table: Table,
    target: Target,
    truth: NDArray[Any],
    start: str | Recipe,
    settings: Mapping[str, Any],
    picture: Picture | None,
    rows: int,
) -> tuple[Encoder, Recipe]:
    """The encoder, learned from a table, and the recipe for so many rows like it."""
    if not isinstance(start, Recipe):
        check_choice("recipe", start, ("auto", "classic"))
    encoder: Encoder
    if start == "auto":
        encoder = learn_encoder(table, settings.get("bins", auto.BINS), picture is not None)
        recipe = auto.choose(encoder, target, rows, settings)
    else:
        classic = Recipe(output="linear" if isinstance(target, Numbers) else "sigmoid")
        recipe = (start if isinstance(start, Recipe) else classic).but(settings)
        linear = linear_encoder(table) if start == "classic" and not recipe.bins else None
        encoder = linear or learn_encoder(table, recipe.bins, picture is not None)
    check_choice("output", recipe.output, _OUTPUTS[type(target)])
    find_metric(recipe.metric, target)
    if isinstance(encoder, TableEncoder):
        if recipe.augment:
            raise ValueError(
                "distortions need pictures whose pixels are finite and share one scale"
            )
        if recipe.steps:
            add_steps(encoder, table, truth, recipe.steps)
    return encoder, recipe


def _untrained(
    encoder: Encoder, target: Target, recipe: Recipe, seed: int, picture: Picture | None
) -> Model:
    """A model whose networks have their start values."""
    sizes = [
        encoder.width,
        *recipe.hidden,
        len(target.labels if isinstance(target, Classes) else target.columns),
    ]
    count = sum((1 + inputs) * outputs for inputs, outputs in pairwise(sizes))
    copies = recipe.ensemble + (30 if recipe.solver == "lbfgs" else 5)
    memory.check_fits(
        f"Training {count:,} parameters in layers of {sizes}",
        copies * count * np.dtype(recipe.dtype).itemsize,
    )
    networks = [
        Network(
            sizes,
            recipe.activation,
            recipe.output,
            loss_setting=recipe.loss_setting,
            dtype=recipe.dtype,
            seed=np.random.default_rng([seed, member]),
        )
        for member in range(recipe.ensemble)
    ]
    fits = (
        picture is not None
        and picture.height * picture.width == encoder.width
        and not isinstance(encoder, TableEncoder)
    )
    return Model(encoder, networks, target, picture if fits else None, {"recipe": asdict(recipe)})
