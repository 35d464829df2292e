"""Classifier and Regressor with their default settings, on the cases that hurt elsewhere."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import recall_score
from sklearn.utils.estimator_checks import check_estimator

import fastmlp
from fastmlp import Classifier, DataWarning, DivergenceError, Regressor
from fastmlp.backend import Optimizer, available_threads
from helpers import passengers, python

QUICK = {"epochs": 8, "ensemble": 2, "random_state": 0}


def digits_accuracy(change):
    X, y = load_digits(return_X_y=True)
    X = change(X)
    return Classifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])


@pytest.fixture(scope="module")
def friedman():
    return make_friedman1(700, 5, noise=0.5, random_state=0)


@pytest.fixture(scope="module")
def fitted():
    X, y = passengers()
    return Classifier(random_state=0).fit(X, y), X, y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_scikit_learns_checks(kind):
    shuffled = "repeating a row is not the same as weighting it, in shuffled batches"
    check_estimator(
        kind(16, epochs=30, ensemble=1),
        expected_failed_checks={
            "check_sample_weight_equivalence_on_dense_data": shuffled,
            "check_sample_weight_equivalence_on_sparse_data": shuffled,
        },
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X,
        lambda X: np.c_[X, np.full(len(X), 1.7e9)],
        lambda X: np.c_[np.full(len(X), 2024), X],
        lambda X: X * 1e-8,
        lambda X: X * 1e6,
        lambda X: X + 1e12,
        lambda X: X * np.geomspace(1e-6, 1e6, 64),
        lambda X: X.astype(np.uint8).reshape(-1, 8, 8),
        lambda X: X.astype(np.float16),
        sparse.csr_matrix,
    ],
)
def test_scale_offset_and_type_do_not_matter(change):
    assert digits_accuracy(change) > 0.955


def test_bytes_are_never_copied_to_floats():
    X, y = load_digits(return_X_y=True)
    X, y = np.tile(X.astype(np.uint8), (40, 8)), np.tile(y, 40)
    Classifier(8, epochs=1).fit(X[:999], y[:999])
    tracemalloc.start()
    model = Classifier(32, epochs=1, random_state=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 0), (1e5, 1e9)])
def test_the_targets_scale_does_not_matter(friedman, scale, offset):
    X, y = friedman[0], friedman[1] * scale + offset
    assert Regressor(random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.94


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_robust_losses_ignore_wild_targets(friedman, loss):
    X, y = friedman
    wild = np.where(np.arange(500) % 20 == 0, 1e5, y[:500])
    assert Regressor(loss=loss, random_state=0).fit(X[:500], wild).score(X[500:], y[500:]) > 0.9


def test_quantiles_and_counts():
    random = np.random.default_rng(0)
    X = random.uniform(size=(3000, 2))
    y = random.poisson(50 * np.exp(X[:, 0]))
    assert np.mean(y < Regressor(quantile=0.9, **QUICK).fit(X, y).predict(X)) == pytest.approx(
        0.9, abs=0.03
    )
    assert_allclose(
        Regressor(loss="poisson", **QUICK).fit(X, y).predict(X), 50 * np.exp(X[:, 0]), rtol=0.1
    )


def test_class_weights_multiply_sample_weights():
    random = np.random.default_rng(0)
    y = np.where(np.arange(4000) % 100 == 0, "rare", "usual")
    X = random.normal(size=(4000, 2)) + 1.3 * (y == "rare")[:, None]
    plain, balanced = (
        Classifier(class_weight=w, **QUICK).fit(X, y).predict(X) for w in (None, "balanced")
    )
    assert (
        recall_score(y, plain, pos_label="rare")
        < 0.3
        < 0.7
        < recall_score(y, balanced, pos_label="rare")
    )
    weights = random.uniform(1, 2, 4000)
    a = Classifier(class_weight={"rare": 8}, **QUICK).fit(X, y, weights)
    b = Classifier(**QUICK).fit(X, y, weights * np.where(y == "rare", 8, 1))
    assert_array_equal(a.predict_proba(X), b.predict_proba(X))


def test_weightless_rows_count_for_nothing(friedman):
    X, y = friedman
    weighted = Regressor(**QUICK).fit(np.r_[X, 1e9 * X], np.r_[y, -y], np.repeat([1, 0], 700))
    assert_array_equal(weighted.predict(X), Regressor(**QUICK).fit(X, y).predict(X))


@pytest.mark.parametrize(("metric", "best"), [("loss", min), ("mae", min), ("r2", max)])
def test_own_validation_rows_and_metric(friedman, metric, best):
    X, y = friedman
    model = Regressor(metric=metric, ensemble=1, epochs=30, random_state=0)
    history = model.fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:]).history_
    assert (
        len(history.costs) == len(history.validation_costs) == len(history.validation_scores) == 30
    )
    assert history.validation_scores[history.best_epoch - 1] == best(history.validation_scores)
    result = fastmlp.evaluate(model, X[500:], y[500:])
    assert result.scores.get(metric, result.cost) == pytest.approx(best(history.validation_scores))
    assert model.model_.encoder.parts[0].high == X[:500, 0].max()


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [1.0, 5.0], np.array(["a", "b"], object)]
)
@pytest.mark.parametrize("metric", ["loss", "accuracy", "balanced_accuracy", "f1", "roc_auc"])
def test_any_labels_with_every_option(friedman, labels, metric):
    X, y = friedman[0], np.asarray(labels)[(friedman[1] > 14) * 1]
    model = Classifier(metric=metric, class_weight={labels[0]: 2}, recipe={"patience": 3}, **QUICK)
    predicted = model.fit(X, y, X_val=X[:99], y_val=y[:99]).predict(X)
    assert predicted.dtype == y.dtype
    assert np.mean(predicted == y) > 0.85


def test_a_class_of_one_row_stays_in_training(friedman):
    X, y = friedman[0].copy(), (friedman[1] > 14) * 1
    X[0], y[0] = 5, 2
    model = Classifier(random_state=0, class_weight="balanced").fit(X, y)
    assert model.predict(X[:1]) == [2]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2]], ["a", "a"], "only one class"),
        ([[1]], [0], "two or more rows"),
        ([[1], [2], [3]], ["a", None, "b"], "row 1.*missing"),
        ([[1], [2]], [0.5, 1.5], "continuous"),
        ([[1], [2], [3]], [0, 1], "3 rows, and y has 2"),
        ([[1], [1]], [0, 1], "no column is of use"),
        ([[1], [np.inf]], [0, 1], "row 1.*column 0: inf"),
    ],
)
def test_unusable_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(X, y)


def test_divergence_leaves_no_model(friedman):
    model = Regressor(recipe={"solver": "sgd", "learning_rate": 1e4})
    with pytest.raises(DivergenceError, match=r"epoch \d+.*Lower the learning rate"):
        model.fit(*friedman)
    assert not hasattr(model, "model_")


def test_layers_too_large_for_memory(friedman):
    with pytest.raises(ValueError, match=r"would need about [\d,.]+ GB"):
        Regressor((10**6, 10**6)).fit(*friedman)


def test_always_zero_columns_leave_no_subnormal_moments():
    net, X = fastmlp.Network([4, 3], dtype="float32"), np.ones((2000, 4), np.float32)
    adam = Optimizer(net.architecture, net.parameters, "adam", beta1=0.9, beta2=0.9, epsilon=1e-8)
    X[1:, 0] = 0
    adam.train_steps(net.examples(X, X[:, :3]), np.arange(2000), 1, 1e-3)
    moments = np.abs(np.r_[adam.state[0], adam.state[1]])
    assert not ((moments > 0) & (moments < np.finfo(np.float32).tiny)).any()


def test_a_frame_of_every_kind_of_column(fitted):
    model, *_ = fitted
    assert model.score(*passengers(seed=1)) > 0.85
    assert set(model.left_out_) == {"PassengerId", "name", "year"}
    assert len(model.model_.blend.parameters) == len(model.model_.networks) > 1


def test_polars_and_text_give_the_same_model(fitted):
    model, X, y = fitted
    frame = pl.DataFrame(
        {name: [None if pd.isna(v) else v for v in X[name].tolist()] for name in X}
    )
    text = X.astype(object).map(lambda value: "" if pd.isna(value) else str(value))
    for same in frame, text:
        assert_allclose(model.predict_proba(same), model.predict_proba(X), atol=1e-6)
        assert_allclose(
            Classifier(random_state=0).fit(same, y).predict_proba(X),
            model.predict_proba(X),
            atol=1e-6,
        )


def test_columns_are_matched_by_name(fitted):
    model, X, _ = fitted
    shuffled = (
        X[X.columns[::-1]].drop(columns="name").assign(extra=1).rename(columns={"age": " AGE"})
    )
    assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    with pytest.raises(ValueError, match=r"lacks.*'fare'"):
        model.predict(X.drop(columns="fare"))


@pytest.mark.parametrize("width", [5, 64])
def test_integer_names_are_matched_too(width):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, width)))
    model = Regressor(**QUICK).fit(X, X[0])
    assert_array_equal(model.predict(X[X.columns[::-1]]), model.predict(X))


def test_categories_by_case_new_and_missing(fitted):
    model, X, _ = fitted
    assert_array_equal(
        model.predict_proba(X.assign(sex=X.sex.str.title() + " ")), model.predict_proba(X)
    )
    with pytest.warns(DataWarning, match="'port'.*unknown: 'Oslo'"):
        new = model.predict_proba(X[:1].assign(port="Oslo"))
    for gap in None, np.nan, "":
        assert_array_equal(model.predict_proba(X[:1].assign(port=gap)), new)


@pytest.mark.parametrize("value", ["n/a?", np.inf])
def test_a_bad_number_has_a_place(fitted, value):
    model, X, y = fitted
    X = X.astype({"fare": object})
    X.loc[7, "fare"] = value
    for call in model.predict, lambda X: Classifier().fit(X, y):
        with pytest.raises(ValueError, match=r"row 7 .*column 'fare': ('n/a\?'|inf) is not"):
            call(X)


def test_other_units_are_noticed(fitted):
    model, X, _ = fitted
    with pytest.warns(DataWarning, match="'fare' lies far outside its training range"):
        model.predict(X.assign(fare=100 * X.fare))
    pixels, y = load_digits(return_X_y=True)
    with pytest.warns(DataWarning, match="other units"):
        Classifier(**QUICK).fit(pixels / 16, y).predict(pixels)


def test_unknown_labels_are_named(fitted):
    model, X, y = fitted
    with pytest.raises(ValueError, match=r"does not know the labels 'lost\.', 'saved\.'"):
        fastmlp.evaluate(model, X, np.char.add(y, "."))


@pytest.mark.parametrize("kind", ["classes", "multilabel", "number", "numbers"])
@pytest.mark.parametrize("form", ["frame", "pixels", "sparse"])
def test_saving_keeps_everything(tmp_path, form, kind):
    X, random = passengers()[0], np.random.default_rng(0)
    if form != "frame":
        X = random.integers(0, 256, (len(X), 64), np.uint8)
        X = sparse.random(len(X), 3000, 0.01, random_state=0) if form == "sparse" else X
    Y = random.normal(size=(X.shape[0], 3))
    y = {
        "classes": np.array(["é", "=b", "猫"])[Y.argmax(1)],
        "multilabel": Y > 0,
        "number": Y[:, 0],
        "numbers": Y,
    }[kind]
    model = (Regressor if "number" in kind else Classifier)(**QUICK).fit(X, y)
    model.save(tmp_path / "m")
    for twin in fastmlp.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)).model_:
        assert_array_equal(twin.predict(X), model.predict(X), strict=True)
        assert_array_equal(twin.predict_values(X), model.model_.predict_values(X))
        assert (twin.left_out, twin.histories) == (model.left_out_, model.model_.histories)
    assert model.predict(X).shape == y.shape


def test_a_loaded_model_needs_no_scikit_learn(tmp_path, friedman):
    Regressor(**QUICK).fit(*friedman).save(tmp_path / "m")
    python(
        "import fastmlp, sys; fastmlp.load('m').predict([[0.5] * 5]); assert 'sklearn' not in sys.modules",
        tmp_path,
    )


def test_wide_sparse_text():
    random = np.random.default_rng(0)
    y = random.integers(0, 4, 2000)
    words = np.c_[
        random.integers(0, 50_000, (2000, 20)), 30 * y[:, None] + random.integers(0, 40, (2000, 6))
    ]
    X = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(2000), 26), words.ravel())))
    assert Classifier(random_state=0).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.95


def test_threads_change_nothing(friedman):
    model = Regressor(n_jobs=1, **QUICK)
    expected = model.fit(*friedman).predict(friedman[0])
    model.set_params(n_jobs=2)
    with ThreadPoolExecutor(3) as pool:
        for predicted in pool.map(lambda _: model.fit(*friedman).predict(friedman[0]), range(4)):
            assert_array_equal(predicted, expected)


def test_settings_override_the_recipe(friedman):
    model = Regressor(
        (7, 3), dropout=0.3, recipe={"schedule": "cosine", "dropout": 0.1}, **QUICK
    ).fit(*friedman)
    assert (model.recipe_.hidden, model.recipe_.dropout, model.recipe_.schedule) == (
        (7, 3),
        0.3,
        "cosine",
    )
    assert model.hidden_features(friedman[0]).shape == (700, 2 * 3)
    assert (
        Regressor(8, ensemble=1, recipe={"solver": "lbfgs"}, random_state=0)
        .fit(*friedman)
        .score(*friedman)
        > 0.9
    )
    for bad in {"recipe": {"depth": 3}}, {"metric": "accuracy"}, {"loss": "hinge"}, {"dropout": 1}:
        with pytest.raises(ValueError, match=r"must be|no setting"):
            Regressor(**bad).fit(*friedman)


def test_callback_progress_and_patience(friedman, capsys):
    model = Regressor(callback=lambda h: h.epochs == 3, ensemble=1, verbose=True).fit(*friedman)
    assert model.history_.epochs == 3
    assert "epoch 1, cost" in capsys.readouterr().err
    noise = np.random.default_rng(0).normal(size=700)
    history = Regressor(recipe={"patience": 4}, random_state=0).fit(friedman[0], noise).history_
    assert history.epochs == history.best_epoch + 4


def test_the_same_instants_in_another_zone():
    times = pd.Series(pd.date_range("2024-01-01", periods=400, freq="7h", tz="Asia/Tokyo"))
    model = Classifier(random_state=0).fit(pd.DataFrame({"at": times}), times.dt.hour > 12)
    assert model.score(pd.DataFrame({"at": times.dt.tz_convert("UTC")}), times.dt.hour > 12) > 0.95


def test_labels_of_other_types_are_saved_as_text(tmp_path, friedman):
    X, y = friedman[0], pd.Series(pd.qcut(friedman[1], 2))
    model = Classifier(**QUICK).fit(X, y)
    model.save(tmp_path / "m")
    assert list(fastmlp.load(tmp_path / "m").predict(X)) == list(map(str, model.predict(X)))


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_searches_on_each_joblib_backend(backend):
    python(f"""
        import joblib, fastmlp
        from sklearn.datasets import load_wine
        from sklearn.model_selection import GridSearchCV
        X, y = load_wine(return_X_y=True)
        model = fastmlp.Classifier(epochs=9, ensemble=2, dropout=0.1, random_state=0)
        expected = model.fit(X, y).predict_proba(X)
        with joblib.parallel_config({backend!r}):
            search = GridSearchCV(model, {{"dropout": [0.1]}}, n_jobs=2, cv=2).fit(X, y)
        assert search.best_score_ > 0.85 and (search.predict_proba(X) == expected).all()
    """)


def test_a_stopped_ensemble_averages_no_untrained_network(friedman):
    model = Regressor(epochs=40, ensemble=4, callback=lambda h: h.epochs == 30, random_state=0)
    one, two = (model.set_params(n_jobs=n).fit(*friedman).predict(friedman[0]) for n in (1, 2))
    assert_array_equal(one, two)
    assert [history.epochs for history in model.model_.histories] == [30] * 4
    model.set_params(n_jobs=1, callback=lambda history: history.member == 2).fit(*friedman)
    assert [history.epochs for history in model.model_.histories] == [40, 40]


@pytest.mark.parametrize("width", [48, 64, 300])
def test_columns_on_one_scale_are_no_image(width):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, width)) + random.normal(size=(600, 1))  # all correlated
    model = Classifier(epochs=3, random_state=0).fit(X, X[:, 0] > 0)
    assert model.recipe_.keep_best
    assert model.recipe_.validation_fraction > 0.15


def test_pixels_are_an_image_in_any_order(digits):
    X = np.rint(digits[0][::5].clip(0, 1) * 255)
    for pixels in X, np.random.default_rng(0).permutation(X.T).T:
        assert not Classifier(epochs=1).fit(pixels, digits[1][::5]).recipe_.keep_best


def test_a_recipe_is_not_silently_the_classic_one(friedman):
    with pytest.warns(UserWarning, match="from the classic exercise"):
        Regressor(recipe=fastmlp.Recipe(epochs=5, output="linear")).fit(*friedman)
    model = Regressor(recipe={"solver": "lbfgs", "epochs": 5}, ensemble=1, random_state=0).fit(
        *friedman
    )
    again = Regressor(recipe=model.recipe_, random_state=0).fit(*friedman)
    assert model.recipe_.lam == 0
    assert_array_equal(again.predict(friedman[0]), model.predict(friedman[0]))


@pytest.mark.parametrize(("n_jobs", "threads"), [(96, 8), (3, 3), (-1, 8), (-2, 7), (-99, 1)])
def test_n_jobs_follows_joblib(friedman, monkeypatch, n_jobs, threads):
    monkeypatch.setattr(fastmlp.backend.threads, "_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    seen = []
    model = Regressor(
        epochs=1, ensemble=1, n_jobs=n_jobs, callback=lambda _: seen.append(available_threads())
    )
    model.fit(*friedman)
    assert seen == [threads]


def test_ids_that_are_left_out_get_a_warning():
    with pytest.warns(DataWarning, match="left out 'PassengerId', 'name'"):
        Classifier(**QUICK).fit(*passengers())


def test_memory_is_linear_in_the_classes():
    y = np.arange(12_000) % 6000
    X = np.random.default_rng(0).normal(size=(6000, 3))[y]
    tracemalloc.start()
    model = Classifier(8, epochs=1, ensemble=1, recipe={"validation_fraction": 0.02}).fit(X, y)
    fastmlp.plot_confusion(fastmlp.evaluate(model, X[:100], y[:100]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 6000**2 / 2


def test_a_linear_network_is_a_regression():
    net, X = fastmlp.Network([5, 2], output="linear"), np.eye(5)
    assert_allclose(fastmlp.Model.from_network(net).predict(X), net.forward(X))
