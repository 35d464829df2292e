"""Learning each text column's word scores, out of fold."""

from dataclasses import replace

import numpy as np

from fastmlp.arrays import Array
from fastmlp.data.schema import Categorical, FreeText, Schema
from fastmlp.data.splits import Split
from fastmlp.data.table import Table
from fastmlp.data.text import Text
from fastmlp.encoding.targets import Classes, Numbers, Target
from fastmlp.encoding.words import WordScores, bag_of_words, hash_terms
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network
from fastmlp.training import auto, parallel
from fastmlp.training.fullbatch import one_blas_thread
from fastmlp.training.members import Member, TrainingData, train_member

_FOLDS = 5
_MOST_TERMS, _MOST_PARAMETERS = 200_000, 2_000_000
_MOST_COLUMNS, _MOST_CODES = 200, 20
_SIGNIFICANT = 3.0
_NO_USE = "free text whose words predict no better than chance"


def fit_words(
    table: Table,
    X: Array,
    schema: Schema,
    target: Target,
    y_true: Array,
    weights: Array,
    folds: Array,
    seed: int,
) -> tuple[Schema, list[WordScores], list[Array]]:
    """The schema without useless text, each other text's scorer, and its scores of these rows."""
    words, scores, useless = [], [], {}
    texts = [at for at, kind in sorted(schema.types.items()) if isinstance(kind, FreeText)]
    if texts and isinstance(target, Numbers):
        y_true = _unexplained(X, schema, y_true)
        target = Numbers.of(y_true, target.columns, OUTPUTS["linear"])
    for at in texts:
        found = _fit_column(at, schema.text(table, at), target, y_true, weights, folds, seed)
        if found and (found[2] or len(schema.features) == 1):
            words.append(found[0])
            scores.append(found[1])
        else:
            useless[at] = _NO_USE
    return schema.drop(useless), words, scores


def _unexplained(X: Array, schema: Schema, Y: Array) -> Array:
    """The residuals of a linear fit on the other columns, whose effects would drown the words'."""
    columns = [np.ones(len(X))]
    for at in schema.features:
        values = X[:, at]
        if isinstance(schema[at], Categorical):
            columns += [values == code for code in range(int(min(values.max(), _MOST_CODES)))]
        elif not isinstance(schema[at], FreeText) and (is_known := ~np.isnan(values)).any():
            values = np.where(is_known, values - np.median(values[is_known]), 0)
            columns.append(values / (abs(values).max() or 1))
    A = np.array(columns[: 1 + min(len(X) // 20, _MOST_COLUMNS)], np.float64).T
    with one_blas_thread():
        return Y - A @ np.linalg.lstsq(A, Y)[0]


def _fit_column(
    position: int,
    text: Text,
    target: Target,
    y_true: Array,
    weights: Array,
    folds: Array,
    seed: int,
) -> tuple[WordScores, Array, bool] | None:
    """The mean of a network for each fold, their out-of-fold logits, and whether those beat chance."""
    outputs = len(target.labels if isinstance(target, Classes) else target.columns)
    outputs -= isinstance(target, Classes) and outputs == 2
    rows, terms = hash_terms(text.values)
    terms, columns = np.unique(terms, return_inverse=True)
    X = bag_of_words(rows, columns, (len(text.values), len(terms)))[text.codes]
    counts = np.bincount(X.indices, minlength=len(terms))
    most = min(np.count_nonzero(counts > 1), _MOST_TERMS, _MOST_PARAMETERS // outputs)
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    splits = [
        Split(held, held) for k in range(_FOLDS) if len(held := np.flatnonzero(folds % _FOLDS == k))
    ]
    if not len(kept) or len(splits) < 2:
        return None
    rows, columns = X[:, kept].nonzero()
    X = bag_of_words(rows, columns, (len(y_true), len(kept)))

    is_softmax = isinstance(target, Classes) and outputs > 1
    output = "linear" if isinstance(target, Numbers) else "softmax" if is_softmax else "sigmoid"
    recipe = replace(auto.for_words(len(y_true), isinstance(target, Numbers)), output=output)
    net = Network([len(kept), outputs], output=output, dtype=recipe.dtype, init="zeros")
    examples = net.examples(X, **target.for_network(y_true, outputs), weights=weights)
    data = TrainingData(target, outputs, examples, y_true, np.arange(len(y_true)), splits)
    jobs: parallel.Jobs = [
        (Member(k, 0, k, recipe), seed, False, {}, None, None) for k in range(len(splits))
    ]
    with parallel.locally():
        states = dict(parallel.run_all(train_member, data, jobs))
    Z = np.empty((len(y_true), outputs))
    for k, split in enumerate(splits):
        net.parameters = states[k]["parameters"]
        Z[split.scored] = net.logits(X[split.scored])
    net.parameters = np.mean([states[k]["parameters"] for k in range(len(splits))], axis=0)

    Y = np.arange(outputs) == y_true[:, None] if examples.Y is None else examples.Y
    products = ((Z - Z.mean(axis=0)) * (Y - Y.mean(axis=0))).sum(axis=1)
    is_useful = products.sum() > _SIGNIFICANT * np.sqrt(np.square(products).sum())
    return WordScores(position, terms[kept], net), Z, bool(is_useful)
