"""The embedding and blend layers, the compiled lookups, and the tables that networks are trained on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastmlp import Network, check_gradient, use_threads
from fastmlp.backend import Lookups, Optimizer, Regularization, keys_of
from fastmlp.data.dataset import Dataset
from fastmlp.encoding.targets import Classes
from fastmlp.nn.blend import Blend
from fastmlp.nn.embedding import WIDTHS, Embedding, EmbeddingSum
from fastmlp.nn.layers import Dense
from fastmlp.training.building import build_model
from fastmlp.training.parametrizations import parametrize
from helpers import passengers


def same_on_any_threads(net, X, Y):
    expected = np.r_[*net.cost_and_gradient(X, Y, 0.5)]
    for threads in 1, 2, 6:
        with use_threads(threads):
            assert_array_equal(np.r_[*net.copy().cost_and_gradient(X, Y, 0.5)], expected)


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("width", WIDTHS)
def test_an_embedding_interpolates_and_has_the_right_gradient(rows, width):
    random, used = np.random.default_rng(0), 37
    layers = [Embedding(40, used * width, rows=700, width=width), Dense(used * width, 2)]
    net = Network(layers, output="linear", init="uniform", init_scale=1)
    X, Y = random.uniform(0, 699, (rows, 40)), random.random((rows, 2))
    X[:, ::3], X[0, 0] = X[:, ::3].round(), 699
    table, W = net.weights
    values = [np.interp(X[:, :used], np.arange(700), column) for column in table.T]
    assert_allclose(net.forward(X), W[0] + np.dstack(values).reshape(rows, -1) @ W[1:], atol=1e-11)
    assert check_gradient(net, X[:200], Y[:200], lam=0.5)
    same_on_any_threads(net, X, Y)


@pytest.mark.parametrize("outputs", [1, 70])
def test_a_sum_of_embeddings(outputs):
    random = np.random.default_rng(0)
    net = Network([EmbeddingSum(5, outputs, rows=30)], output="linear")
    X, Y = random.uniform(0, 29, (3000, 5)), random.random((3000, outputs))
    sums = [np.interp(X, np.arange(30), column).sum(axis=1) for column in net.weights[0].T]
    assert_allclose(net.forward(X), np.transpose(sums), atol=1e-12)
    assert check_gradient(net, X[:200], Y[:200], lam=0.5)
    same_on_any_threads(net, X, Y)


def test_positions_outside_the_table_read_nothing_past_it():
    net = Network([Embedding(1, 1, rows=3)], output="linear")
    net.parameters = [5, 5, 7]
    assert net.forward([[-1e6], [2.5], [1e9]]).ravel().tolist() == [5, 7, 7]


def test_an_embedding_has_its_own_rate_and_takes_the_input_dropout():
    X, Y = np.full((400, 1), 1.0), np.ones((400, 1))

    def step(factor, **regularization):
        net = Network([Embedding(1, 1, rows=3, rate_factor=factor), Dense(1, 1)], output="linear")
        before = net.parameters.copy()
        sgd = Optimizer(
            net.architecture, net.parameters, "momentum", Regularization(**regularization)
        )
        sgd.train_steps(net.examples(X, Y), np.arange(400), 400, 0.1)
        return net.parameters - before

    assert_allclose(step(3), step(1) * [3, 3, 3, 1, 1])
    assert_array_equal(step(1, dropout=0.5), step(1))
    dropped = step(1, input_dropout=0.5)
    assert dropped[0] == dropped[2] == 0 != dropped[1] != step(1)[1]


@pytest.mark.parametrize("outputs", [2, 70])
def test_a_blend_is_a_weighted_sum_of_logits(outputs):
    random = np.random.default_rng(0)
    net = Network([Blend(3 * outputs, outputs)], output="softmax")
    X, Y = random.normal(size=(2500, 3 * outputs)), np.eye(outputs)[random.integers(0, 2, 2500)]
    assert_allclose(net.forward(X), softmax(net.parameters @ X.reshape(2500, 3, -1), axis=1))
    assert check_gradient(net, X, Y)
    same_on_any_threads(net, X, Y)


@given(st.integers(0, 10**6), st.integers(2, 70), st.sampled_from([1, 127, 129, 9000]))
def test_lookups_agree_with_numpy(seed, count, rows):
    random, lookups = np.random.default_rng(seed), Lookups()
    X = random.integers(-9, 9, (rows, 3)) / [1, 1, 4]
    X[random.random(X.shape) < 0.1] = np.nan
    X = np.asfortranarray(X) if seed % 2 else X
    knots = np.sort(random.choice(200, count, replace=False)) / 25 - 2
    keys = np.unique(keys_of(X[::2], 0, 1))
    table = random.random((len(keys) + 1, 2)).astype(np.float32)
    lookups.add_number(2, knots, 5, 99, 0)
    lookups.add_keys(0, 1, keys, table)
    lookups.add_number(0, knots, 0, 98, 7)
    known = {
        tuple(map(str, x[:2])): key for x, key in zip(X[::2], keys_of(X[::2], 0, 1), strict=True)
    }
    places = [keys.searchsorted(known.get(tuple(map(str, x[:2])), np.inf)) for x in X]
    expected = np.c_[
        np.nan_to_num(5 + np.interp(X[:, 2], knots, np.arange(count)), nan=99),
        table[places],
        np.nan_to_num(np.interp(X[:, 0] % 7, knots, np.arange(count)), nan=98),
    ]
    assert len(keys) == len(known)
    assert_allclose(lookups(X), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 9])
def test_every_candidate_is_kept_as_the_function_that_was_trained(classes):
    random, (X, _) = np.random.default_rng(0), passengers(4000)
    X["shop"] = pd.Series(random.zipf(1.3, 4000) % 300).map("s{}".format)
    X.loc[::9, "fare"] = 25.0
    y = np.where(X.fare == 25, 0, (X.shop.str[1:].astype(int) + (X.age > 30)) % classes)
    data, target = Dataset.from_arrays(X, y, "classify"), Classes.of(y)
    model, matrix, layout = build_model(data, target.encode(y), None, target, "auto", {}, 0)
    assert layout.plain_inputs < model.encoder.width and layout.rows.is_step.any()
    examples = model.examples(model.encoder.transform(matrix), target.encode(y))
    for recipe in model.recipe.members:
        form = parametrize(recipe, model.encoder.width, classes, layout)
        net = form.initial(random)
        net.parameters += random.normal(0, 0.1, len(net.parameters))
        trained = net.forward(form.examples(net, examples).X)
        assert_allclose(form.final(net).forward(examples.X), trained, atol=2e-3)
        assert trained.std(axis=0).min() > 0.004
