"""From the user's rows to a model: what `Classifier`, `Regressor` and `fastmlp train` all run."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import pairwise

import numpy as np

from fastmlp.arrays import Array, Features, TableLike, check_weights, is_sparse, to_dense
from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.images import ImageShape, find_image_shape, has_pixel_values
from fastmlp.data.schema import Schema
from fastmlp.data.sketch import Sketch
from fastmlp.data.splits import split_rows
from fastmlp.data.table import Table
from fastmlp.encoding.encoders import Encoder, TableEncoder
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
        like: A model of earlier rows. This one sets none aside, and trains as long as that found best.
        on_start: Called with the model before it is trained.
        callback: Called with a network's history after each of its epochs. True stops them all.
    """
    settings = {name: value for name, value in (settings or {}).items() if value is not None}
    if validation is not None:
        settings = {"keep_best": True, **settings}
    if like and like.training.recipe:
        settings |= asdict(like.training.recipe) | {"validation_fraction": 0.0}
        settings["epochs"] = epochs_without_validation(like.histories)
    data = _rows_to_use(data)
    with data.error_context():
        target = _fit_target(
            data, settings.get("output") or getattr(recipe, "output", None), label_names
        )
        if whole and type(target) is Classes and whole.rows > data.rows:
            target = Classes.of(whole.y, label_names, target.columns[0])
        y_true = target.encode(data.y)
    data = data.with_sample(seed)
    sample, sampled = data.sample(), data.sampled_rows
    with sample.error_context():
        X, image_shape = data.schema.transform(sample.table, warn=False), data.image_shape
        if settings.get("augment", getattr(recipe, "augment", 0)):
            image_shape = _shape_to_distort(X, data.schema, image_shape)
        schema, encoder, chosen = _prepare(
            X, data, target, y_true[sampled], recipe, settings, image_shape
        )
        model = _untrained(schema, encoder, target, chosen, seed, image_shape)
        if on_start:
            on_start(model)
        by_class = class_weights(class_weight, target, y_true, data.weights)
        weights = row_weights(data.weights, by_class, y_true)
        examples = model.examples(
            encoder.transform(X), y_true[sampled], None if weights is None else weights[sampled]
        )

    training_data = TrainingData(
        chosen, target, model.image_shape, examples, y_true[sampled], sampled
    )
    training_data.temperatures = (
        [history.temperature for history in like.histories] if like else None
    )
    features = np.delete(np.arange(schema.width), list(schema.dropped))
    model.training.sketch = Sketch.of(X, training_data.y_true, features, data.rows)
    if validation is not None:
        X_val, y_val = model.encode(*validation)
        own_weights = None if by_class is None else by_class[y_val]
        training_data.validation = (
            model.examples(encoder.transform(X_val), y_val, own_weights),
            y_val,
        )
    if data.is_large:
        training_data.store = Store(data, model, y_true, weights, is_hashed=checkpoints is not None)
    fraction = chosen.validation_fraction if validation is None else 0
    fraction = min(fraction * data.rows / sample.rows, max(fraction, 0.2))
    splits = split_rows(data, y_true, fraction, chosen.ensemble, seed)

    saving: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if checkpoints:
        stored, others = (
            training_data.store and training_data.store.digest,
            (training_data.validation or ())[1:],
        )
        content = digest(
            examples.X, encoder.scaling, training_data.y_true, examples.weights, stored, *others
        )
        if data.groups is not None or data.times is not None:
            content = digest(content, data.groups, data.times)
        saving = checkpoints.during({"seed": seed, **asdict(chosen), "data": content})
    with saving:
        train_ensemble(model, training_data, splits, seed, callback, checkpoints)
    if like:  # its curves are those that say something about overfitting
        model.training.histories = like.histories[: len(model.networks)]
    return model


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


def _shape_to_distort(X: Features, schema: Schema, image_shape: ImageShape | None) -> ImageShape:
    if (
        schema.is_numeric
        and not is_sparse(X)
        and (image_shape := image_shape or find_image_shape(Table(X)))
    ):
        return image_shape
    raise ValueError(
        "distortions need images: give an array of (count, height, width), or --picture HxW"
    )


def _are_pixels(X: Features, schema: Schema) -> bool:
    if not schema.is_numeric or not schema.width:
        return False
    X = X[:: 1 + X.shape[0] // 200] if X.shape[1] < 10**5 else X[:0]
    table = Table(to_dense(X)).drop(schema.dropped)
    return bool(table.rows and (find_image_shape(table) or has_pixel_values(table.data)))


def _prepare(
    X: Features,
    data: Dataset,
    target: Target,
    y_true: Array,
    start: str | Recipe,
    settings: Settings,
    image_shape: ImageShape | None,
) -> tuple[Schema, Encoder, Recipe]:
    """The model's schema and encoder, fitted on the matrix X, and the recipe for all the rows."""
    if not isinstance(start, Recipe):
        check_choice("recipe", start, ("auto", "classic"))
    is_image = image_shape is not None or _are_pixels(X, data.schema)
    kinds = is_image, data.is_large or data.rows * data.schema.width > _LARGE_CELLS
    if start == "auto":
        schema, encoder = fit_encoder(X, data.schema, settings.get("bins", auto.BINS), *kinds)
        recipe = auto.choose(encoder, target, data.rows, is_image, settings)
    else:
        if isinstance(start, Recipe):
            start.warn_if_partial()
        classic = Recipe(output="linear" if isinstance(target, Numbers) else "sigmoid")
        recipe = (start if isinstance(start, Recipe) else classic).updated(settings)
        is_classic = start == "classic" and not recipe.bins
        schema, encoder = fit_encoder(X, data.schema, recipe.bins, *kinds, is_classic)
    check_choice("output", recipe.output, _outputs_for(type(target)))
    scores = metrics.FOR_NUMBERS if isinstance(target, Numbers) else metrics.FOR_CLASSES
    check_choice("metric", recipe.metric, ("loss", *scores))
    if isinstance(encoder, TableEncoder):
        if recipe.augment:
            raise ValueError("distortions need images whose pixels are finite and share one scale")
        if recipe.steps:
            add_steps(encoder, X, y_true, recipe.steps)
    return schema, encoder, recipe


def _untrained(
    schema: Schema,
    encoder: Encoder,
    target: Target,
    recipe: Recipe,
    seed: int,
    image_shape: ImageShape | None,
) -> Model:
    """A model whose networks are initialised."""
    sizes = [
        encoder.width,
        *recipe.hidden,
        len(target.labels if isinstance(target, Classes) else target.columns),
    ]
    count = sum((1 + inputs) * outputs for inputs, outputs in pairwise(sizes))
    copies = recipe.ensemble + (30 if recipe.solver == "lbfgs" else 5)
    check_fits(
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
        image_shape is not None
        and image_shape.height * image_shape.width == encoder.width
        and not isinstance(encoder, TableEncoder)
    )
    return Model(schema, encoder, networks, target, image_shape if fits else None, Training(recipe))
