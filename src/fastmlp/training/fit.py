"""From the user's rows to a model: what `Classifier`, `Regressor` and `fastmlp train` all run."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace

import numpy as np

from fastmlp.arrays import Array, Features, TableLike, check_weights
from fastmlp.backend import Examples, is_autocast_enabled
from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.sketch import Sketch
from fastmlp.data.splits import split_rows
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.errors import check_choice
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.nn.losses import OUTPUTS
from fastmlp.training.building import build_model, outputs_for
from fastmlp.training.callbacks import Callback
from fastmlp.training.checkpoints import Checkpoints
from fastmlp.training.ensemble import Ensemble
from fastmlp.training.members import TrainingData
from fastmlp.training.store import Store
from fastmlp.training.weighting import ClassWeight, class_weights, row_weights


def fit(
    data: Dataset,
    recipe: str | Recipe = "auto",
    settings: Settings | None = None,
    *,
    class_weight: ClassWeight = None,
    validation: tuple[TableLike, TableLike] | None = None,
    seed: int = 0,
    label_names: Mapping[str, str] | None = None,
    whole: Dataset | None = None,
    like: Model | None = None,
    on_start: Callable[[Model], None] | None = None,
    callback: Callback | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Fit an encoding of the rows and their labels, choose a recipe, and train its networks.

    Args:
        recipe: "auto", "classic" or a `Recipe`. `settings` override some of its fields, and may
            give the `effort`.
        validation: X and y to choose the best epoch on, in place of a fraction of the rows.
        whole: The data that these rows are part of. The model knows all of its classes.
        like: A model of earlier rows. This one reuses its recipe, its best numbers of epochs, its
            calibration and its blend, and so needs no validation rows.
        on_start: Called with the model before it is trained.
        callback: Called with a network's history after each of its epochs. True stops them all.
    """
    settings = dict(settings or {})
    if like:
        settings |= asdict(like.recipe) | {"validation_fraction": 0.0}
    if is_autocast_enabled() is not None:  # the block overrules the recipe, which should say so
        settings["autocast"] = is_autocast_enabled()
    settings = {name: value for name, value in settings.items() if value is not None}
    if validation is not None:
        settings = {"keep_best": True, **settings}
    data = _rows_to_use(data)
    with data.error_context():
        output = settings.get("output") or getattr(recipe, "output", None)
        target = _fit_target(data, output, label_names)
        if whole and type(target) is Classes and whole.rows > data.rows:
            target = Classes.of(whole.y, label_names, target.columns[0])
        y_true = target.encode(data.y)
    data = data.with_sample(seed)
    sample, sampled = data.sample(), data.sampled_rows
    with sample.error_context():
        by_class = class_weights(class_weight, target, y_true, data.weights)
        weights, y_sample = row_weights(data.weights, by_class, y_true), y_true[sampled]
        sample_weights = None if weights is None else weights[sampled]
        model, X, layout = build_model(
            data, y_sample, sample_weights, target, recipe, settings, seed
        )
        if on_start:
            on_start(model)
        examples = _examples(model, X, y_sample, sample_weights)
    features = np.delete(np.arange(model.schema.width), list(model.schema.dropped))
    model.training.sketch = Sketch.of(X, y_sample, features, data.rows)

    recipe, outputs = model.recipe, model.networks[0].sizes[-1]
    fraction = recipe.validation_fraction if validation is None else 0
    # Large data is validated within its sample, of which that fraction is a larger part.
    fraction = min(fraction * data.rows / sample.rows, max(fraction, 0.2))
    splits = split_rows(data, y_true, fraction, recipe.ensemble, seed)
    shared = TrainingData(
        target, outputs, examples, y_sample, sampled, splits, model.image_shape, layout
    )
    if validation is not None:
        X_val, y_val = model.encode(*validation)
        val_weights = None if by_class is None else by_class[y_val]
        shared.validation = _examples(model, X_val, y_val, val_weights), y_val
    if data.is_large:
        shared.store = Store(data, model, y_true, weights, is_hashed=checkpoints is not None)

    with contextlib.ExitStack() as stack:
        if checkpoints:
            run = {"seed": seed, **asdict(recipe), "data": _digest(data, model, shared)}
            stack.enter_context(checkpoints.during(run))
        ensemble = Ensemble(shared, seed, callback, checkpoints)
        if like:
            ensemble.train_like(model, like)
        else:
            ensemble.train(model)
    return model


def _examples(model: Model, X: Features, y_true: Array, weights: Array | None) -> Examples:
    return model.examples(model.encoder.transform(X), y_true, weights)


def _digest(data: Dataset, model: Model, shared: TrainingData) -> str:
    """Identifies the data, so that a checkpoint is not resumed on other rows."""
    X, weights = shared.examples.X, shared.examples.weights
    stored, y_val = shared.store and shared.store.digest, (shared.validation or ())[1:]
    content = digest(X, model.encoder.scaling, shared.y_true, weights, stored, *y_val)
    if data.groups is None and data.times is None:
        return content
    return digest(content, data.groups, data.times)


def _rows_to_use(data: Dataset) -> Dataset:
    """Those that have any weight."""
    if data.rows < 2:
        raise ValueError(f"training needs two or more rows; X has {data.rows} sample(s)")
    if data.weights is None:
        return data
    data = replace(data, weights=check_weights(data.weights, data.rows))
    return data if data.weights.all() else data.take(np.flatnonzero(data.weights))


def _fit_target(data: Dataset, output: str | None, names: Mapping[str, str] | None) -> Target:
    check_choice("task", data.task, ("classify", "regress"))
    if data.task == "regress":
        check_choice("output", output or "linear", outputs_for(Numbers))
        return Numbers.of(data.y, data.targets, OUTPUTS[output or "linear"])
    if data.y.ndim > 1:
        return Multilabel.of(data.y, data.targets)
    target = Classes.of(data.y, names, data.targets[0])
    if len(target.labels) < 2:
        raise ValueError(
            f"the labels hold only one class, {target.names[0]!r}; there is nothing to tell apart"
        )
    return target
