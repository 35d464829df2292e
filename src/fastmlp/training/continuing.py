"""Continuing a trained model on new rows: its schema is kept, and learns any new categories."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastmlp.arrays import Array, Features, to_dense
from fastmlp.data.categories import merge_spellings
from fastmlp.data.schema import Categorical, Numeric, Schema, Temporal
from fastmlp.data.table import Table
from fastmlp.data.text import Text
from fastmlp.encoding.columns import OneHotEncoder
from fastmlp.encoding.encoders import TableEncoder
from fastmlp.encoding.lookups import KeyLookup, LookupEncoder
from fastmlp.encoding.targets import Classes, Multilabel
from fastmlp.errors import DataWarning
from fastmlp.model.metadata import Training
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.nn.network import Network

_FIXED = ("hidden", "activation", "output", "loss_setting", "embedding", "ensemble", "dtype")
SEEN = "the model was trained on some of these rows"
ADVICE = "continue it on new rows only, or train anew on all"
_SLOWER = 0.3  # the learning rate, so that less of the earlier rows is forgotten
_TABLE_RATE = 0.02  # that of an embedding table, whose new rows have all their way to go


def continued_model(
    start: Model, table: Table, y_true: Array, settings: Settings
) -> tuple[Model, Features]:
    """A copy of the model that knows these rows' categories, and their matrix."""
    known = start.training
    recipe = known.recipe or Recipe(output=start.networks[0].output)
    fixed = {name: value for name, value in settings.items() if name in _FIXED}
    if changed := [name for name in fixed if recipe.updated({name: fixed[name]}) != recipe]:
        raise ValueError(
            f"a model that is continued keeps its {changed[0]}; train anew to change it"
        )
    training = Training(recipe, known.histories, sketch=known.sketch, credit=known.credit)
    training.background, training.tails = known.background, known.tails
    model = replace(start, schema=_with_new_categories(start.schema, table), training=training)
    X = model.matrix(table)
    parts = getattr(model.encoder, "parts", ())
    has_statistics = any(isinstance(part, KeyLookup) and part.width > 1 for part in parts)
    if is_seen(start, X, y_true):
        if has_statistics or model.words:
            raise ValueError(
                f"{SEEN}, and its statistics or word scores hold their labels; {ADVICE}"
            )
        warnings.warn(f"{SEEN}, so validation cannot stop it from overfitting", DataWarning, 4)
    elif sketch := known.sketch:
        training.sketch = sketch.extended(sketch.hash_rows(X, y_true))
    if isinstance(model.encoder, LookupEncoder):
        model = _with_new_rows(model, model.encoder, to_dense(X))
    elif isinstance(model.encoder, TableEncoder):
        model = _with_new_inputs(model, model.encoder, to_dense(X))
    return model, X


def is_seen(model: Model, X: Features, y_true: Array) -> bool:
    """Whether a model recognises training rows in this matrix."""
    sketch = model.training.sketch
    return bool(sketch and sketch.training_rows(sketch.hash_rows(X, y_true)))


def rehearsal(model: Model, X: Array, seed: int) -> tuple[Array, Array]:
    """Made-up rows where the new ones, X, do not go, with labels from the model as it still is.

    Without them it would forget the categories and ranges that the new rows lack (Robins 1995).
    """
    random, background = np.random.default_rng(seed), model.training.background
    rows = X[random.integers(0, len(X), 1 + len(X) // 2)].astype(np.float64)
    is_changed = np.zeros(len(rows), bool)
    for at in model.schema.features:
        kind, seen = model.schema[at], X[:, at]
        if isinstance(kind, Categorical):
            values = random.integers(0, len(kind.values), len(rows))
            is_absent = ~np.isin(values, seen)
        elif background is not None and isinstance(kind, Numeric | Temporal):
            values = random.choice(background[:, at], len(rows))
            is_absent = (values < np.fmin.reduce(seen)) | (values > np.fmax.reduce(seen))
        else:
            continue
        rows[is_absent, at] = values[is_absent]
        is_changed |= is_absent
    labels = model.values_of(rows := rows[is_changed])
    if isinstance(model.target, Classes):
        labels = (labels.cumsum(axis=1)[:, :-1] < random.random((len(rows), 1))).sum(axis=1)
    elif isinstance(model.target, Multilabel):
        labels = labels > random.random(labels.shape)
    return rows, labels


def continued_recipe(recipe: Recipe, settings: Settings) -> Recipe:
    """How one network goes on, given how it was trained. The user's settings overrule that."""
    if recipe.linear:
        recipe = replace(recipe, linear=None, learning_rate=0.01, epochs=20, patience=None)
    if recipe.solver == "adam":
        rate = _SLOWER * (recipe.learning_rate or 0.003)
        # Its logits are calibrated already, which label smoothing would undo.
        recipe = replace(recipe, learning_rate=rate, label_smoothing=0.0, calibrate=False)
        recipe = replace(recipe, embedding_rate=_TABLE_RATE / rate)
    own = settings.keys() - {*_FIXED, "effort", "candidates"}
    return recipe.updated({name: settings[name] for name in own})


def _with_new_categories(schema: Schema, table: Table) -> Schema:
    types = dict(schema.types)
    for at, kind in schema.types.items():
        if isinstance(kind, Categorical):
            counts = schema.text(table, at).counts
            codes = kind.parse(Text(list(counts), np.arange(len(counts))))
            new = {v: n for (v, n), code in zip(counts.items(), codes, strict=True) if code < 0}
            types[at] = Categorical([*kind.values, *sorted(set(merge_spellings(new).values()))])
    return replace(schema, types=types)


def _grown(net: Network, W: Array, **sizes: int) -> Network:
    """A network whose first layer has these parameters and sizes."""
    layers = [replace(net.layers[0], **sizes), *net.layers[1:]]
    parameters = np.concatenate([each.ravel() for each in (W, *net.weights[1:])])
    return Network.restore(layers, net.output, net.loss_setting, parameters)


def _rebuilt(
    model: Model, encoder: LookupEncoder | TableEncoder, grow: Callable[[Network], Network]
) -> Model:
    intervals = model.intervals
    intervals = intervals and replace(intervals, networks=list(map(grow, intervals.networks)))
    networks = list(map(grow, model.networks))
    return replace(model, encoder=encoder, networks=networks, intervals=intervals)


def _with_new_rows(model: Model, encoder: LookupEncoder, X: Array) -> Model:
    """Each category with no row of the embedding table gets a copy of its column's unknown row."""
    rows, parts = list(range(len(model.networks[0].weights[0]))), []
    for part in encoder.parts:
        if isinstance(part, KeyLookup) and part.width == 1:
            new, unknown = np.setdiff1d(X[:, part.position], part.keys), part.rows[-1, 0]
            keys = np.append(part.keys, new)
            order = np.argsort(keys)
            own = np.append(part.rows[:-1], len(rows) + np.arange(len(new)))[order]
            rows += [int(unknown)] * len(new)
            part = replace(
                part, keys=keys[order], rows=np.append(own, unknown).astype(np.float32)[:, None]
            )
        parts.append(part)
    encoder = LookupEncoder(parts, encoder.words)
    return _rebuilt(model, encoder, lambda net: _grown(net, net.weights[0][rows], rows=len(rows)))


def _with_new_inputs(model: Model, encoder: TableEncoder, X: Array) -> Model:
    """Each category that occurs twice and has no one-hot input gets one, whose weights are 0."""
    places, parts, stop = list[int](), [], 1
    for part in encoder.parts:
        stop += part.width
        if isinstance(part, OneHotEncoder):
            codes, counts = np.unique(X[:, part.position].astype(int), return_counts=True)
            new = np.setdiff1d(codes[counts > 1], part.codes).tolist()
            part, places = replace(part, codes=part.codes + new), places + [stop] * len(new)
        parts.append(part)
    wider = TableEncoder(parts)

    def grow(net: Network) -> Network:
        return _grown(net, np.insert(net.weights[0], places, 0, axis=0), inputs=wider.width)

    return _rebuilt(model, wider, grow)
