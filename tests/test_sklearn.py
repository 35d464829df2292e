"""The drop-in against scikit-learn itself, and the places where it differs on purpose."""

import copy
import inspect
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network as theirs
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastmlp
from fastmlp import PoorFitWarning
from fastmlp import sklearn as ours
from fastmlp.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
KINDS = ["binary", "multiclass", "multilabel", "one", "several", "poisson"]
any_fit = pytest.mark.filterwarnings("ignore::fastmlp.PoorFitWarning")


def problem(kind, seed=0, rows=120, **parameters):
    """Our estimator, scikit-learn's, X and y."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 7))
    Z = X[:, :3] + 0.3 * random.normal(size=(rows, 3))
    y = {
        "binary": np.where(Z[:, 0] > 0, "yes", "no"),
        "multiclass": 5 * Z.argmax(axis=1),
        "multilabel": (Z > 0).astype(int),
        "one": Z[:, 0],
        "several": Z,
        "poisson": random.poisson(np.exp(Z[:, :2] / 2)),
    }[kind]
    name = "MLPClassifier" if kind in KINDS[:3] else "MLPRegressor"
    parameters = {"random_state": seed, "max_iter": 6, **parameters}
    if kind == "poisson":
        parameters["loss"] = "poisson"
    return getattr(ours, name)(**parameters), getattr(theirs, name)(**parameters), X, y


def assert_same(a, b, X):
    public = [name for name in vars(b) if name.endswith("_") and not name.startswith("_")]
    assert set(public) == {
        name for name in vars(a) if name.endswith("_") and not name.startswith("_")
    }
    for name in public:
        mine, expected = getattr(a, name), getattr(b, name)
        if name in ("coefs_", "intercepts_"):
            mine, expected = (np.concatenate(list(map(np.ravel, x))) for x in (mine, expected))
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(mine, expected, rtol=1e-8, atol=1e-8, err_msg=name)
        else:
            assert_array_equal(mine, expected, err_msg=name)
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(b, method):
            mine, expected = getattr(a, method)(X), getattr(b, method)(X)
            assert mine.dtype == expected.dtype
            assert mine == (
                pytest.approx(expected, abs=1e-7)
                if mine.dtype.kind == "f"
                else pytest.approx(expected)
            )


configurations = st.fixed_dictionaries(
    {
        "hidden_layer_sizes": st.sampled_from([(), 5, (17,), (33, 4), [3, 70, 9]]),
        "activation": st.sampled_from(["identity", "logistic", "tanh", "relu"]),
        "solver": st.sampled_from(["sgd", "adam"]),
        "alpha": st.sampled_from([0, 1e-4, 0.5]),
        "batch_size": st.sampled_from(["auto", 7, 32, 100]),
        "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
        "learning_rate_init": st.sampled_from([1e-3, 5e-3]),
        "momentum": st.sampled_from([0, 0.9]),
        "nesterovs_momentum": st.booleans(),
        "beta_2": st.sampled_from([0.9, 0.999]),
        "shuffle": st.booleans(),
        "early_stopping": st.booleans(),
        "n_iter_no_change": st.sampled_from([1, 10]),
        "tol": st.sampled_from([1e-4, 0.1]),
    }
)


@any_fit
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=30)
@given(configurations, st.integers(0, 999), st.integers(120, 450), st.booleans(), st.booleans())
def test_same_seed_same_model(kind, parameters, seed, rows, is_weighted, is_sparse):
    a, b, X, y = problem(kind, seed, rows, **parameters)
    weights = np.random.default_rng(seed).uniform(0.1, 2, rows) if is_weighted else None
    X = sparse.csr_array(X * (X > -0.5)) if is_sparse else X
    assert_same(a.fit(X, y, weights), b.fit(X, y, weights), X)


@any_fit
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_warm_starts_partial_fits_and_pickles(kind, solver):
    a, b, X, y = problem(kind, solver=solver, learning_rate="invscaling", batch_size=1, max_iter=1)
    for _ in range(2):
        assert_same(
            a.set_params(warm_start=True).fit(X, y), b.set_params(warm_start=True).fit(X, y), X
        )
    b.set_params(warm_start=False)
    for rows in (slice(0, 50), slice(3, 4), slice(None)):
        a = pickle.loads(pickle.dumps(a))
        assert_same(a.partial_fit(X[rows], y[rows]), b.partial_fit(X[rows], y[rows]), X)


@any_fit
def test_the_loss_curve_agrees_on_unscaled_pixels():
    X, y = load_digits(return_X_y=True)
    a, b = (m.MLPClassifier(max_iter=2, random_state=0).fit(15 * X, y) for m in (ours, theirs))
    assert_allclose(a.loss_curve_, b.loss_curve_, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_lbfgs_reaches_as_low_a_loss(kind):
    a, b, X, y = problem(
        kind, solver="lbfgs", activation="tanh", hidden_layer_sizes=8, alpha=1, max_iter=500
    )
    assert a.fit(X, y).loss_ < b.fit(X, y).loss_ * 1.02


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
@pytest.mark.parametrize("method", ["__init__", "fit", "partial_fit", "predict"])
def test_signatures(name, method):
    a, b = (
        inspect.signature(getattr(getattr(module, name), method)).parameters.values()
        for module in (ours, theirs)
    )
    assert [(p.name, p.kind, p.default) for p in a] == [(p.name, p.kind, p.default) for p in b]


@any_fit
@pytest.mark.parametrize(("alpha", "accuracy"), [(1e-4, 1), (1, 0.963), (50, 0.5236), (1e10, 0.1)])
def test_the_exercises_alpha_sweep(digits, alpha, accuracy):
    mlp = MLPClassifier((26,), alpha=alpha, random_state=114514, max_iter=500).fit(*digits)
    assert mlp.score(*digits) == pytest.approx(accuracy, abs=0.002)
    image = fastmlp.plot_hidden_units(mlp, order="F").axes[0].images[0].get_array()
    assert image.count() == 26 * 400


@any_fit
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_conversions(kind, solver):
    a, b, X, y = problem(kind, solver=solver, hidden_layer_sizes=(6, 5))
    X = pd.DataFrame(X, columns=list("abcdefg"))
    assert_same(type(a).from_sklearn(b.fit(X, y)), b, X)
    converted = a.fit(X, y).to_sklearn()
    assert type(converted) is type(b)
    assert converted.get_params() == a.get_params()
    assert_allclose(converted.score(X, y), a.score(X, y))
    converted.set_params(solver="adam").partial_fit(X, y)
    assert not np.array_equal(converted.coefs_[0], a.coefs_[0])


@any_fit
@pytest.mark.parametrize(
    "clone", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_coefs_are_the_live_model(clone):
    a, b, X, y = problem("several")
    a, b, replacement = clone(a.fit(X, y)), b.fit(X, y), np.full((100, 3), 0.01)
    for edit in (
        lambda m: m.coefs_[0].__imul__(0.5),
        lambda m: m.coefs_.__setitem__(1, replacement),
        lambda m: replacement.__iadd__(0.01),
        lambda m: setattr(m, "intercepts_", [2 * b for b in m.intercepts_]),
        lambda m: m.set_params(activation="tanh"),
    ):
        edit(a), edit(b)
        assert_allclose(a.predict(X), b.predict(X), atol=1e-10)
    assert_same(a.partial_fit(X, y), b.partial_fit(X, y), X)


@any_fit
@pytest.mark.parametrize("trained", ["f4", "f8", "u1", "i8"])
@pytest.mark.parametrize("asked", ["f4", "f8", "u1", "i8"])
def test_dtypes(trained, asked):
    a, b, X, y = problem("multiclass")
    mine, expected = (
        m.fit(abs(X).astype(trained), y).predict_proba(abs(X).astype(asked)) for m in (a, b)
    )
    assert (mine.dtype, a.coefs_[0].dtype) == (expected.dtype, b.coefs_[0].dtype)
    assert_allclose(mine, expected, atol=1e-5)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_pipelines_searches_and_routed_weights(backend):
    mlp, _, X, y = problem("binary", max_iter=60, learning_rate_init=0.01)
    weights = np.where(y == "yes", 1, 1e-3)
    with sklearn.config_context(enable_metadata_routing=True), joblib.parallel_config(backend):
        mlp.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        steps = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), mlp)
        assert cross_val_score(steps, X, y, n_jobs=2).mean() > 0.8
        with warnings.catch_warnings(action="ignore", category=PoorFitWarning):
            search = GridSearchCV(steps, {"mlpclassifier__alpha": [1e-4, 1e-2]}, cv=2)
            assert (search.fit(X, y, sample_weight=weights).predict(X) == "yes").mean() > 0.9


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: (X[:, 0], y),
        lambda X, y: (X[:5], y),
        lambda X, y: (X, None),
        lambda X, y: (X[:0], y[:0]),
        lambda X, y: (np.full(X.shape, "a"), y),
        lambda X, y: (X + 1j, y),
        lambda X, y: (X, np.where(y > 0, np.nan, y)),
        lambda X, y: (X, y + 0.5),
        lambda X, y: (X, np.c_[y, y]),
        lambda X, y: (X, y, np.ones(3)),
        lambda X, y: (X, y, np.zeros(len(y))),
    ],
)
def test_bad_input_raises_scikit_learns_types(spoil):
    a, b, X, y = problem("multiclass")
    with pytest.raises((ValueError, TypeError)) as expected:
        b.fit(*spoil(X, y))
    with pytest.raises(expected.type):
        a.fit(*spoil(X, y))
    with pytest.raises(NotFittedError):
        a.predict(X)


@pytest.mark.parametrize("name", MLPRegressor().get_params())
@pytest.mark.parametrize("value", [-1, "many"])
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter of MLPRegressor must be"):
        MLPRegressor(**{name: value}).fit([[0], [1]], [0, 1])


@any_fit
def test_a_value_that_was_accepted_does_not_excuse_an_equal_one_of_another_type():
    mlp = MLPRegressor(max_iter=1).partial_fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="The 'max_iter' parameter of MLPRegressor must be"):
        mlp.set_params(max_iter=1.0).partial_fit([[0], [1]], [0, 1])


@any_fit
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array, pd.DataFrame])
def test_nan_is_named_and_harms_nothing(form):
    mlp, _, X, y = problem("one")
    expected, bad = mlp.fit(X, y).predict(X), X.copy()
    bad[77, 4] = np.nan
    for call in (mlp.fit, mlp.partial_fit, lambda X, _: mlp.predict(X)):
        with pytest.raises(ValueError, match="NaN at row 77, column 4"):
            call(form(bad), y)
        assert_array_equal(mlp.predict(X), expected)


@any_fit
def test_weightless_batches_are_skipped_and_negatives_refused():
    mlp, _, X, y = problem("poisson", shuffle=False, batch_size=20)
    weights = np.r_[np.ones(100), np.zeros(20)]
    assert_array_equal(
        copy.copy(mlp).fit(X, y, weights).predict(X), mlp.fit(X[:100], y[:100]).predict(X)
    )
    with pytest.raises(ValueError, match="row 100"):
        mlp.fit(X, y, weights - 0.5)
    with pytest.raises(ValueError, match="row 100"):
        mlp.fit(X, weights - 0.5)


def test_divergence_under_early_stopping_warns():
    mlp, original, X, y = problem(
        "one", solver="sgd", learning_rate_init=5, early_stopping=True, max_iter=30
    )
    with pytest.warns(PoorFitWarning) as caught:
        mlp.fit(X, y)
    assert "diverged in epoch" in str(caught[0].message)
    with np.errstate(all="ignore"):
        assert_allclose(mlp.coefs_[0], original.fit(X, y).coefs_[0])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X: np.c_[X, np.full(len(X), 1.7e9)], "Column 64 reaches 1.7e"),
        (lambda X: X * 1e-8, "No feature"),
    ],
)
def test_a_useless_fit_warns_with_the_cause(spoil, cause):
    X, y = load_digits(return_X_y=True)
    with pytest.warns(PoorFitWarning, match=f"{cause}.*fastmlp.Classifier"):
        MLPClassifier(random_state=0, max_iter=30).fit(spoil(X), y)


def test_ctrl_c_propagates_and_leaves_a_model(monkeypatch):
    def interrupt(text):
        if text.startswith("Iteration 40"):
            raise KeyboardInterrupt

    mlp, _, X, y = problem("binary", verbose=True, max_iter=99)
    monkeypatch.setattr("builtins.print", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mlp.fit(X, y)
    assert mlp.n_iter_ == 40
    assert mlp.score(X, y) > 0.8


@any_fit
def test_partial_fit_continues_an_early_stopped_fit():
    mlp, _, X, y = problem("binary", early_stopping=True)
    mlp.fit(X, y).set_params(early_stopping=False).partial_fit(X, y)
    assert len(mlp.loss_curve_) == 7


@any_fit
def test_log_probabilities_do_not_underflow():
    for kind in KINDS[:3]:
        mlp, _, X, y = problem(kind)
        assert -np.inf < mlp.fit(X, y).predict_log_proba(1e5 * X).min() < -1000


@any_fit
def test_prediction_takes_constant_memory():
    mlp, _, X, y = problem("multiclass", hidden_layer_sizes=(256, 64), max_iter=1)
    mlp.fit(X, y).predict(X)
    many = np.asfortranarray(np.tile(X, (8400, 1)))
    tracemalloc.start()
    labels = mlp.predict(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - labels.nbytes < 40e6
    assert_array_equal(labels[-120:], mlp.predict(X))


def test_fits_of_one_estimator_in_several_threads_take_turns():
    mlp, _, X, y = problem("multiclass", max_iter=100)
    expected = copy.copy(mlp).fit(X, y).predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: mlp.fit(X, y), range(8)))
    assert_array_equal(mlp.predict_proba(X), expected)


@pytest.mark.filterwarnings("ignore")
def test_a_warm_start_loop_with_early_stopping_follows_scikit_learn():
    from sklearn import datasets, neural_network

    X, y = datasets.load_digits(return_X_y=True)
    options = {"max_iter": 1, "warm_start": True, "early_stopping": True, "random_state": 2}
    ours, theirs = (
        fastmlp.sklearn.MLPClassifier((30,), **options),
        neural_network.MLPClassifier((30,), **options),
    )
    for _ in range(30):
        ours.fit(X / 16, y), theirs.fit(X / 16, y)
    assert ours.validation_scores_ == theirs.validation_scores_
    np.testing.assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-8)
