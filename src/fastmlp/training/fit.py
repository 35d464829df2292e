"""From the user's rows to a model: what `Classifier`, `Regressor` and `fastmlp train` all run."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import pairwise

import numpy as np

from fastmlp.arrays import Array, Features, TableLike, check_weights, is_sparse, to_dense
from fastmlp.backend import Examples, is_autocast_enabled
from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.images import ImageShape, find_image_shape, has_pixel_values
from fastmlp.data.schema import Schema
from fastmlp.data.sketch import Sketch
from fastmlp.data.splits import split_rows
from fastmlp.data.table import Table
from fastmlp.encoding.encoders import TableEncoder
from fastmlp.encoding.fitting import fit_encoder
from fastmlp.encoding.steps import add_steps
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target
from fastmlp.errors import check_choice
from fastmlp.memory import check_fits
from fastmlp.model import metrics
from fastmlp.model.metadata import Training
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network
from fastmlp.training import auto
from fastmlp.training.callbacks import Callback
from fastmlp.training.checkpoints import Checkpoints
from fastmlp.training.ensemble import TrainingData, train_ensemble
from fastmlp.training.store import Store
from fastmlp.training.validation import epochs_without_validation
from fastmlp.training.weighting import ClassWeight, class_weights, row_weights

_LARGE_CELLS = 5_000_000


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
        recipe: "auto", "classic" or a `Recipe`. `settings` override some of its fields.
        validation: X and y to choose the best epoch on, in place of a fraction of the rows.
        whole: The data that these rows are part of. The model knows all of its classes.
        like: A model of earlier rows. This one reuses its recipe, its best number of epochs and its
            calibration, and so needs no validation rows.
        on_start: Called with the model before it is trained.
        callback: Called with a network's history after each of its epochs. True stops them all.
    """
    settings = dict(settings or {})
    if like:
        settings |= asdict(like.recipe) | {"validation_fraction": 0.0}
        settings["epochs"] = epochs_without_validation(like.histories)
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
        X, y_sample = data.schema.transform(sample.table, warn=False), y_true[sampled]
        model = _build_model(data, X, y_sample, target, recipe, settings, seed)
        if on_start:
            on_start(model)
        by_class = class_weights(class_weight, target, y_true, data.weights)
        weights = row_weights(data.weights, by_class, y_true)
        examples = _examples(model, X, y_sample, None if weights is None else weights[sampled])
    features = np.delete(np.arange(model.schema.width), list(model.schema.dropped))
    model.training.sketch = Sketch.of(X, y_sample, features, data.rows)

    recipe = model.recipe
    shared = TrainingData(recipe, target, model.image_shape, examples, y_sample, sampled)
    if like:
        shared.temperatures = [history.temperature for history in like.histories]
    if validation is not None:
        X_val, y_val = model.encode(*validation)
        val_weights = None if by_class is None else by_class[y_val]
        shared.validation = _examples(model, X_val, y_val, val_weights), y_val
    if data.is_large:
        shared.store = Store(data, model, y_true, weights, is_hashed=checkpoints is not None)
    fraction = recipe.validation_fraction if validation is None else 0
    # Large data is validated within its sample, of which that fraction is a larger part.
    fraction = min(fraction * data.rows / sample.rows, max(fraction, 0.2))
    splits = split_rows(data, y_true, fraction, recipe.ensemble, seed)

    with contextlib.ExitStack() as stack:
        if checkpoints:
            run = {"seed": seed, **asdict(recipe), "data": _digest(data, model, shared)}
            stack.enter_context(checkpoints.during(run))
        train_ensemble(model, shared, splits, seed, callback, checkpoints)
    if like:  # its curves are those that say something about overfitting
        model.training.histories = like.histories[: len(model.networks)]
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
        check_choice("output", output or "linear", _outputs_for(Numbers))
        return Numbers.of(data.y, data.targets, OUTPUTS[output or "linear"])
    if data.y.ndim > 1:
        return Multilabel.of(data.y, data.targets)
    target = Classes.of(data.y, names, data.targets[0])
    if len(target.labels) < 2:
        raise ValueError(
            f"the labels hold only one class, {target.names[0]!r}; there is nothing to tell apart"
        )
    return target


def _outputs_for(kind: type[Target]) -> list[str]:
    """Classes may also be learned by least squares. Softmax allows only one label a row."""
    if kind is Numbers:
        return [name for name, loss in OUTPUTS.items() if loss.regression_name]
    names = [name for name, loss in OUTPUTS.items() if not loss.regression_name] + ["linear"]
    return [name for name in names if name != "softmax" or kind is not Multilabel]


def _shape_to_augment(data: Dataset, X: Features) -> ImageShape:
    is_dense = data.schema.is_numeric and not is_sparse(X)
    if is_dense and (shape := data.image_shape or find_image_shape(Table(X))):
        return shape
    raise ValueError(
        "distortions need images: give an array of (count, height, width), or --picture HxW"
    )


def _are_pixels(X: Features, schema: Schema) -> bool:
    if not schema.is_numeric or not schema.width:
        return False
    X = X[:: 1 + X.shape[0] // 200] if X.shape[1] < 10**5 else X[:0]
    table = Table(to_dense(X)).drop(schema.dropped)
    return bool(table.rows and (find_image_shape(table) or has_pixel_values(table.data)))


def _build_model(
    data: Dataset,
    X: Features,
    y_true: Array,
    target: Target,
    base: str | Recipe,
    settings: Settings,
    seed: int,
) -> Model:
    """An untrained model. Its encoder is fitted on X and y_true, which are the data's sample."""
    is_augmented = settings.get("augment", getattr(base, "augment", 0))
    shape = _shape_to_augment(data, X) if is_augmented else data.image_shape
    is_image = shape is not None or _are_pixels(X, data.schema)
    is_large = data.is_large or data.rows * data.schema.width > _LARGE_CELLS
    if base == "auto":
        bins = settings.get("bins", auto.BINS)
        schema, encoder = fit_encoder(X, data.schema, bins, is_image, is_large)
        recipe = auto.choose(encoder, target, data.rows, is_image, settings)
    else:
        recipe = _fixed_recipe(base, target).updated(settings)
        is_classic = base == "classic" and not recipe.bins
        schema, encoder = fit_encoder(X, data.schema, recipe.bins, is_image, is_large, is_classic)
    check_choice("output", recipe.output, _outputs_for(type(target)))
    scores = metrics.FOR_NUMBERS if isinstance(target, Numbers) else metrics.FOR_CLASSES
    check_choice("metric", recipe.metric, ("loss", *scores))
    if isinstance(encoder, TableEncoder):
        if recipe.augment:
            raise ValueError("distortions need images whose pixels are finite and share one scale")
        if recipe.steps:
            add_steps(encoder, X, y_true, recipe.steps)
    if isinstance(encoder, TableEncoder) or (shape and shape.height * shape.width != encoder.width):
        shape = None  # the inputs are not the image's pixels
    outputs = len(target.labels if isinstance(target, Classes) else target.columns)
    networks = _new_networks([encoder.width, *recipe.hidden, outputs], recipe, seed)
    return Model(schema, encoder, networks, target, shape, Training(recipe))


def _fixed_recipe(base: str | Recipe, target: Target) -> Recipe:
    if isinstance(base, Recipe):
        base.warn_if_partial()
        return base
    check_choice("recipe", base, ("auto", "classic"))
    return Recipe(output="linear" if isinstance(target, Numbers) else "sigmoid")


def _new_networks(sizes: list[int], recipe: Recipe, seed: int) -> list[Network]:
    count = sum((1 + inputs) * outputs for inputs, outputs in pairwise(sizes))
    copies = recipe.ensemble + (30 if recipe.solver == "lbfgs" else 5)
    size = copies * count * np.dtype(recipe.dtype).itemsize
    check_fits(f"Training {count:,} parameters in layers of {sizes}", size)
    return [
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
