"""From the user's rows to a model: what `Classifier`, `Regressor` and `fastmlp train` all run."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace

import numpy as np

from fastmlp.arrays import Array, Features, TableLike, check_weights, to_dense
from fastmlp.backend import Examples, is_autocast_enabled
from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.sketch import Sketch
from fastmlp.data.splits import split_rows
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target, in_order
from fastmlp.errors import check_choice
from fastmlp.memory import in_blocks
from fastmlp.model import shapley
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.nn.losses import OUTPUTS
from fastmlp.training.building import build_model, outputs_for
from fastmlp.training.callbacks import Callback
from fastmlp.training.checkpoints import Checkpoints
from fastmlp.training.continuing import continued_model, is_seen, rehearsal
from fastmlp.training.ensemble import Ensemble
from fastmlp.training.members import TrainingData
from fastmlp.training.store import Store
from fastmlp.training.weighting import ClassWeight, class_weights, row_weights

_BACKGROUND_CELLS = 200_000  # of the sample that the background is made from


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
    start: Model | None = None,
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
        start: A trained model to continue on these rows, in place of the recipe. It is not changed.
        on_start: Called with the model before it is trained.
        callback: Called with a network's history after each of its epochs. True stops them all.
    """
    settings = dict(settings or {})
    if like:
        settings |= ({} if start else asdict(like.recipe)) | {"validation_fraction": 0.0}
    if is_autocast_enabled() is not None:  # the block overrules the recipe, which should say so
        settings["autocast"] = is_autocast_enabled()
    settings = {name: value for name, value in settings.items() if value is not None}
    if validation is not None:
        settings = {"keep_best": True, **settings}
    data = _rows_to_use(data)
    with data.error_context():
        output = settings.get("output") or getattr(recipe, "output", None)
        if start and start.task != data.task:
            raise ValueError(f"the model to continue was trained to {start.task}")
        target = start.target if start else _fit_target(data, output, label_names)
        if not start and whole and type(target) is Classes and whole.rows > data.rows:
            target = Classes.of(whole.y, label_names, target.columns[0])
        y_true = target.encode(in_order(data.y, data.targets, target.columns))
    data = data.with_sample(seed)
    sample, sampled = data.sample(), data.sampled_rows
    with sample.error_context():
        by_class = class_weights(class_weight, target, y_true, data.weights)
        weights, y_sample = row_weights(data.weights, by_class, y_true), y_true[sampled]
        sample_weights = None if weights is None else weights[sampled]
        if start:
            (model, X), layout = continued_model(start, sample.table, y_sample, settings), None
        else:
            arguments = data, y_sample, sample_weights, target, recipe, settings, seed
            model, X, layout = build_model(*arguments)
        if not model.training.sketch:
            features = np.delete(np.arange(model.schema.width), list(model.schema.dropped))
            model.training.sketch = Sketch.of(X, y_sample, features, data.rows)
        if on_start:
            on_start(model)
        examples = _examples(model, X, y_sample, sample_weights)

    recipe, outputs = model.recipe, model.networks[0].sizes[-1]
    fraction = settings.get("validation_fraction", recipe.validation_fraction) * (not validation)
    # Large data is validated within its sample, of which that fraction is a larger part.
    fraction = min(fraction * data.rows / sample.rows, max(fraction, 0.2))
    splits = split_rows(data, y_true, fraction, recipe.ensemble, seed)
    shared = TrainingData(
        target, outputs, examples, y_sample, sampled, splits, model.image_shape, layout
    )
    if start and not (data.is_large or isinstance(model.encoder, MatrixEncoder)):
        # They follow the real rows, so no split validates on them.
        X_more, y_more = rehearsal(model, to_dense(X), seed)
        shared.y_true = np.concatenate([y_sample, y_more])
        shared.sampled_rows = np.arange(len(shared.y_true))
        both = None if weights is None else np.append(weights, np.ones(len(y_more)))
        shared.examples = _examples(model, np.vstack([to_dense(X), X_more]), shared.y_true, both)
    shared.is_by_time = data.times is not None
    if validation is not None:
        X_val, y_val = model.encode(*validation)
        val_weights = None if by_class is None else by_class[y_val]
        shared.validation = _examples(model, X_val, y_val, val_weights), y_val
    if data.is_large:
        shared.store = Store(data, model, y_true, weights, is_hashed=checkpoints is not None)

    with contextlib.ExitStack() as stack:
        if checkpoints:
            content = _digest(data, model, shared)
            if start:
                content = digest(content, settings, *(net.parameters for net in start.networks))
            run = {"seed": seed, **asdict(recipe), "data": content}
            stack.enter_context(checkpoints.during(run))
        ensemble = Ensemble(shared, seed, callback, checkpoints)
        if start:
            ensemble.train_further(model, settings, like, is_seen(start, X, y_sample))
        elif like:
            ensemble.train_like(model, like)
        else:
            ensemble.train(model)
    if model.training.background is None and model.schema.width <= shapley.MOST_COLUMNS:
        _add_background(model, X, seed)
    return model


def _add_background(model: Model, X: Features, seed: int) -> None:
    count = int(np.clip(_BACKGROUND_CELLS // X.shape[1], 500, 4000))
    typical = to_dense(X[np.random.default_rng(seed).permutation(X.shape[0])[:count]])

    def prediction(rows: slice) -> Array:
        """The first target, or the likeliest class and then its probability."""
        y_pred = model.values_of(typical[rows])
        return y_pred[:, 0] if model.task == "regress" else y_pred.argmax(1) + y_pred.max(1) / 2

    y_pred = in_blocks(len(typical), 64 * model.networks[0].sizes[-1], prediction)
    model.training.background = shapley.make_background(typical, y_pred, seed)
    model.training.tails = shapley.find_tails(typical, model.training.background)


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
