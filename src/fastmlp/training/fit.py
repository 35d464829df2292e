"""From the user's rows to a model: what `Classifier`, `Regressor` and `fastmlp train` all run."""

import threading
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.encoders import Encoder, TableEncoder
from fastmlp.encoding.steps import add_steps
from fastmlp.encoding.pictures import Picture
from fastmlp.encoding.survey import linear_encoder, learn_encoder
from fastmlp.encoding.table import Table
from fastmlp.encoding.targets import Classes, Multilabel, Numbers, Target, as_columns
from fastmlp.engine import memory
from fastmlp.engine.data import Examples, check_weights
from fastmlp.errors import check_choice
from fastmlp.model import Model
from fastmlp.network import Network
from fastmlp.training import auto, parallel
from fastmlp.training.history import History, Watcher
from fastmlp.training.recipe import Recipe
from fastmlp.training.solve import follow
from fastmlp.training.split import Split, folds, groups_of
from fastmlp.training.weighting import class_weights, row_weights
from fastmlp.training.validation import Validator, find_metric

Validation = tuple[Examples, NDArray[Any]]


def learn_target(y: Any, task: str, output: str | None, names: Mapping[str, str] | None = None) -> Target:
    """What the outputs will stand for, when the task is to "classify" or to "regress"."""
    check_choice("task", task, ("classify", "regress"))
    if task == "regress":
        return Numbers.of(y, output or "linear")
    if as_columns(y)[0].shape[1] > 1:
        return Multilabel.of(y)
    target = Classes.of(y, names)
    if len(target.labels) < 2:
        raise ValueError(f"the labels hold only one class, {target.names[0]!r}; there is nothing to tell apart")
    return target


def prepare(
    table: Table, target: Target, truth: NDArray[Any], start: str | Recipe, settings: Mapping[str, Any], picture: Picture | None, rows: int
) -> tuple[Encoder, Recipe]:
    """The encoder, learned from a table, and the recipe for so many rows like it."""
    if not isinstance(start, Recipe):
        check_choice("recipe", start, ("auto", "classic"))
    if start == "auto":
        bins = settings.get("bins")
        encoder = learn_encoder(table, auto.BINS if bins is None else bins, picture is not None)
        recipe = auto.choose(encoder, target, rows, settings)
    else:
        classic = Recipe(output="linear" if isinstance(target, Numbers) else "sigmoid")
        recipe = (start if isinstance(start, Recipe) else classic).but(settings)
        linear = linear_encoder(table) if start == "classic" and not recipe.bins else None
        encoder = linear or learn_encoder(table, recipe.bins, picture is not None)
    allowed = {Classes: ("softmax", "sigmoid", "linear"), Multilabel: ("sigmoid", "linear")}
    check_choice("output", recipe.output, allowed.get(type(target), ("linear", "absolute", "huber", "quantile", "poisson")))
    find_metric(recipe.metric, target)
    if recipe.steps and isinstance(encoder, TableEncoder):
        add_steps(encoder, table, truth, recipe.steps)
    return encoder, recipe


def untrained(encoder: Encoder, target: Target, recipe: Recipe, seed: int, picture: Picture | None) -> Model:
    """A model whose networks have their start values."""
    outputs = len(target.labels if isinstance(target, Classes) else target.columns)
    sizes = [encoder.width, *recipe.hidden, outputs]
    count = sum((1 + a) * b for a, b in zip(sizes, sizes[1:], strict=False))
    copies = recipe.ensemble + (30 if recipe.solver == "lbfgs" else 5)
    memory.check_fits(f"Training {count:,} parameters in layers of {sizes}", copies * count * np.dtype(recipe.dtype).itemsize)
    networks = [
        Network(
            sizes,
            recipe.activation,
            recipe.output,
            loss_setting=recipe.loss_setting,
            dtype=recipe.dtype,
            init_scale=recipe.init_scale,
            seed=np.random.default_rng([seed, member]),
        )
        for member in range(recipe.ensemble)
    ]
    fits = picture is not None and picture.height * picture.width == encoder.width
    return Model(encoder, networks, target, picture if fits else None, {"recipe": asdict(recipe)})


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
    label_names: Mapping[str, str] | None = None,
    callback: Watcher | None = None,
) -> Model:
    """Learn an encoding of X and y, choose a recipe, and train its networks.

    Args:
        task: "classify" or "regress".
        recipe: "auto", "classic" or a `Recipe`. `settings` override some of its fields.
        validation: X and y to choose the best epoch on, in place of a share of the rows.
        callback: Called with a network's history after each of its epochs. True stops them all.
    """
    table, settings = Table(X), settings or {}
    if picture is None and getattr(X, "ndim", 2) == 3:
        picture = Picture(*X.shape[1:])
    if table.rows < 2:
        raise ValueError(f"training needs two or more rows; X has {table.rows} sample(s)")
    if len(as_columns(y)[0]) != table.rows:
        raise ValueError(f"X has {table.rows:,} rows, and y has {len(as_columns(y)[0]):,}")
    if weights is not None:
        weights = check_weights(weights, table.rows)
        if not weights.all():  # such rows must not shape the encoding or the splits either
            kept = np.flatnonzero(weights)
            X, y, weights = table.take(kept), _take(y, kept), weights[kept]
            table = Table(X)
    output = settings.get("output") or getattr(recipe, "output", None)
    target = learn_target(y, task, output, label_names)
    truth = target.truth(y)
    encoder, chosen = prepare(table, target, truth, recipe, settings, picture, table.rows)
    model = untrained(encoder, target, chosen, seed, picture)
    by_class = class_weights(class_weight, target, truth, weights)
    examples = model.examples(X, truth, row_weights(weights, by_class, truth), warn=False)

    given = None
    if validation is not None:
        given_truth = target.truth(validation[1])
        given = model.examples(validation[0], given_truth, row_weights(None, by_class, given_truth)), given_truth
    splits = folds(groups_of(truth), 0 if given else chosen.validation_fraction, chosen.ensemble, seed)
    train_networks(model, chosen, examples, truth, splits, given, seed, callback)
    return model


def _take(y: Any, rows: NDArray[np.int64]) -> Any:
    return Table(y).take(rows) if hasattr(y, "columns") else as_columns(y)[0][rows]


def train_networks(
    model: Model,
    recipe: Recipe,
    examples: Examples,
    truth: NDArray[Any],
    splits: list[Split],
    given: Validation | None,
    seed: int,
    callback: Watcher | None,
) -> None:
    """Train each of a model's networks on its split, in parallel, and record their histories."""
    stopped, turn, epochs = threading.Event(), threading.Lock(), dict[int, int]()

    def watch(history: History) -> Any:
        with turn:
            epochs[id(history)] = history.epochs
            history.progress = sum(epochs.values()) / (recipe.epochs * recipe.ensemble)
            if not stopped.is_set() and callback and callback(history):
                stopped.set()
        return stopped.is_set()

    watchers: list[Watcher] = [] if recipe.ensemble > 1 and parallel.is_remote() else [watch]
    seeds = np.random.SeedSequence(seed).generate_state(recipe.ensemble).tolist()
    jobs = [
        (net, recipe, model.target, examples, truth, split, given, member_seed, watchers)
        for net, split, member_seed in zip(model.networks, splits, seeds, strict=True)
    ]
    try:
        results = dict(parallel.run_all(_train_one, jobs)) if len(jobs) > 1 else {0: _train_one(*jobs[0])}
    finally:
        stopped.set()  # after an error or Ctrl-C, the other threads end with their epoch
    model.networks = [results[member][0] for member in range(len(jobs))]
    model.training["histories"] = [asdict(results[member][1]) for member in range(len(jobs))]


def _train_one(
    net: Network,
    recipe: Recipe,
    target: Target,
    examples: Examples,
    truth: NDArray[Any],
    split: Split,
    given: Validation | None,
    seed: int,
    watchers: list[Watcher],
) -> tuple[Network, History]:
    rows, aside = split
    if isinstance(target, Numbers) and net.output in ("absolute", "huber", "quantile"):
        # A lucky guess at one wild target would outweigh all the other rows in choosing an epoch.
        aside = aside[(abs(truth[aside] - target.centre) < 10 * target.scale).all(axis=1)]
    if given is None and len(aside):
        given = examples.subset(aside), truth[aside]
    validator = given and Validator(net, *given, target, recipe)
    history = follow(recipe, net, examples, rows, seed, [validator, *watchers] if validator else watchers)
    if validator:
        validator.finish()
    return net, history
