"""Products in bfloat16."""

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from fastmlp import Classifier, Network, autocast, check_gradient, use_threads
from fastmlp.backend.jit import host
from fastmlp.sklearn import MLPClassifier

needs_bfloat16 = pytest.mark.skipif(not host.HAS_BFLOAT16, reason="the CPU has no bfloat16")
widths = st.one_of(st.integers(64, 140), st.integers(64, 1100))


def problem(sizes, m, seed=0, activation="tanh", dtype=np.float32):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(m, sizes[0])).astype(dtype), random.integers(0, sizes[-1], m)
    return Network(sizes, activation, "softmax", dtype=dtype, seed=seed), X, np.eye(sizes[-1])[y]


def rounded(x):
    """To the nearest bfloat16, which has 8 significant bits."""
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


@needs_bfloat16
@settings(max_examples=25)
@given(widths, widths, st.integers(24, 700), st.integers(0, 2**31))
def test_operands_are_rounded_and_sums_are_not(inputs, outputs, m, seed):
    net, X, _ = problem([inputs, outputs], m, seed)
    expected = rounded(np.c_[np.ones(m), X]) @ rounded(net.thetas[0]).T
    with autocast():
        assert_allclose(net.logits(X), expected, atol=2e-5)


@settings(max_examples=20)
@given(st.lists(widths, min_size=2, max_size=4), st.integers(1, 700), st.integers(0, 2**31))
def test_the_gradient_is_close_and_threads_change_nothing(sizes, m, seed):
    net, X, Y = problem(sizes, m, seed)
    results = []
    for threads in (1, 2, 5, 64):
        with autocast(), use_threads(threads):
            results.append(np.r_[*net.cost_and_gradient(X, Y, 0.1), net.forward(X).ravel()])
        assert_array_equal(results[-1], results[0])
    cost, gradients = oracle.cost_and_gradients(net.thetas, X, Y, 0.1, "tanh", "softmax")
    expected = oracle.flatten(gradients)
    assert results[0][0] == pytest.approx(cost, rel=3e-3)
    assert np.linalg.norm(results[0][1:][: len(expected)] - expected) < 0.02 * np.linalg.norm(
        expected
    )


@pytest.mark.parametrize(
    ("sizes", "dtype", "changes"),
    [
        ([100, 100, 3], np.float32, host.HAS_BFLOAT16),
        ([100, 100, 3], np.float64, False),
        ([400, 25, 10], np.float32, False),
    ],
)
def test_only_wide_float32_layers_change_and_only_inside(sizes, dtype, changes):
    net, X, Y = problem(sizes, 200, dtype=dtype)

    def results():
        return net.cost_and_gradient(X, Y)[1], net.forward(X)

    exact = results()
    with autocast():
        inside = results()
        with autocast(False):
            nested = results()
    for before, during, off, after in zip(exact, inside, nested, results(), strict=True):
        assert np.array_equal(before, during) != changes
        assert_array_equal(off, before)
        assert_array_equal(after, before)


def test_training_ends_at_nearly_the_same_loss():
    _, X, _ = problem([128, 2], 2000)
    y = np.argmax(X[:, :5] * X[:, 5:10], axis=1)
    mlp = MLPClassifier((128, 128), max_iter=8, tol=1, n_iter_no_change=6, random_state=0)
    exact = mlp.fit(X, y).loss_
    with autocast():
        assert mlp.fit(X, y).loss_ == pytest.approx(exact, rel=0.02)


def test_line_searches_and_gradient_checks_stay_exact():
    net, X, Y = problem([64, 64, 3], 50)
    mlp = MLPClassifier((64,), solver="lbfgs", max_iter=300, random_state=0)
    exact = mlp.fit(X, Y.argmax(1)).coefs_[0].copy()

    def cost_and_gradient(parameters):
        net.parameters[:] = parameters
        return net.cost_and_gradient(X, Y)

    with autocast():
        assert_array_equal(mlp.fit(X, Y.argmax(1)).coefs_[0], exact)
        assert check_gradient(cost_and_gradient, net.parameters.copy())


@needs_bfloat16
def test_an_ensemble_inherits_it_in_every_thread_and_process():
    _, X, Y = problem([70, 3], 400)
    model = Classifier(hidden=(96, 96), epochs=2, ensemble=3, random_state=0)

    def probabilities(threads, enabled=True):
        with use_threads(threads), autocast(enabled):
            model.fit(X, Y.argmax(1))
        return model.predict_proba(X)

    alone = probabilities(1)
    assert not np.array_equal(alone, probabilities(1, enabled=False))
    assert_array_equal(probabilities(3), alone)
    with joblib.parallel_config("loky"):
        assert_array_equal(probabilities(2), alone)


@needs_bfloat16
def test_the_recipe_for_many_images_trains_with_it_and_predicts_without():
    random = np.random.default_rng(0)
    images = random.integers(256, size=(10_000, 8, 8), dtype=np.uint8)
    y = images[:, 0, 0] > 127

    def fit(rows=10_000, **recipe):
        return Classifier((64,), epochs=1, recipe=recipe, random_state=0).fit(
            images[:rows], y[:rows]
        )

    model, exact = fit(), fit(autocast=False).predict_proba(images)
    probabilities = model.predict_proba(images)
    assert not np.array_equal(probabilities, exact)
    assert abs(probabilities - exact).mean() < 0.01
    with autocast(False):
        assert_array_equal(model.predict_proba(images), probabilities)
        overruled = fit()
    assert_array_equal(overruled.predict_proba(images), exact)
    assert not overruled.recipe_.autocast
    with pytest.raises(ValueError, match="autocast must be one of False, True"):
        fit(autocast="false")
    assert not fit(9_999).model_.recipe.autocast
