"""What the automatic recipe learns from tables, and how it blends its candidates."""

import pickle
import signal

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_info

import fastmlp
from fastmlp import Classifier, Regressor, memory
from fastmlp.data import dataset, sampling
from fastmlp.encoding.statistics import FOLDS, Statistic
from fastmlp.training import ensemble


def rmse(model, X, y, rows):
    return np.sqrt(np.mean((model.fit(X[:rows], y[:rows]).predict(X[rows:]) - y[rows:]) ** 2))


def shops(rows, seed=0):
    """The target depends on a name among many, on a number that is an id, and on a pair."""
    random = np.random.default_rng(seed)
    shop, store, day, item = (random.integers(0, n, rows) for n in (400, 200, 15, 15))
    effects = random.normal(size=(3, 400))
    X = pd.DataFrame(
        {
            "shop": [f"s{k}" for k in shop],
            "store": random.choice(10**9, 200)[store],
            "day": day,
            "item": [f"i{k}" for k in item],
            "x": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
        }
    )
    return X, effects[0, shop] + effects[1, store] + effects[2, 15 * day + item]


def reviews(rows, separator=" "):
    random = np.random.default_rng(0)
    is_liked, filler = random.random(rows) < 0.5, [f"w{k}" for k in range(500)]
    verdicts = np.where(is_liked, "not bad at all good", "not good at all bad")
    if not separator:
        filler, verdicts = list(map(chr, range(0x4E00, 0x4F00))), np.where(is_liked, "好", "差")
    text = [separator.join([*random.choice(filler, 6), verdict]) for verdict in verdicts]
    return pd.DataFrame({"review": text, "x": random.normal(size=rows)}), is_liked


@pytest.fixture(scope="module")
def shop_model():
    X, y = shops(14_000)
    return Regressor(random_state=0).fit(X[:12_000], y[:12_000]), X[12_000:], y[12_000:]


def test_many_categories_ids_and_pairs(shop_model):
    model, X, y = shop_model
    assert model.score(X, y) > 0.95
    with pytest.warns(fastmlp.DataWarning, match="training lacked"):
        unknown = model.predict(X.assign(shop="new", store=-5))
    assert abs(unknown.mean() - y.mean()) < 0.3


def test_one_file_and_one_onnx_graph(shop_model, tmp_path):
    model, X, _ = shop_model
    model.save(tmp_path / "m")
    for same in fastmlp.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(same.predict(X), model.predict(X))
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1], atol=1e-5)
    fastmlp.export(model, tmp_path / "m.onnx")
    X = X.assign(store=X.store.where(X.day > 0), day=X.day.replace(3, 3.5))
    inputs = {name: X[[name]].to_numpy(object if name in ("shop", "item") else float) for name in X}
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    assert_allclose(found.ravel(), model.predict(X), atol=1e-4)


def test_trailing_candidates_are_dropped_and_weightless_ones_not_saved(shop_model):
    model = shop_model[0].model_
    kept = {history.candidate for history in model.histories}
    networks = [k for k in kept if not model.recipe.candidate(k).linear]
    assert len(networks) <= model.recipe.finalists < len(model.recipe.candidates) - 1
    assert model.blend.parameters.min() > 0.01
    assert model.blend.parameters.sum() == pytest.approx(1, abs=0.1)


def test_no_label_enters_its_own_statistic_and_no_validation_label_enters_any():
    random = np.random.default_rng(0)
    statistic = Statistic.of(random.integers(0, 20, (500, 2)), 0, 1)
    Y, folds = random.normal(size=(2, 500)), random.integers(0, FOLDS + 1, 500)
    weights = 1.0 * (folds < FOLDS)
    before = np.array(statistic.out_of_fold(Y, weights, folds))
    for fold in range(FOLDS + 1):
        after = np.array(statistic.out_of_fold(Y + 9 * (folds == fold), weights, folds))
        has_changed = (abs(after - before) > 1e-9).any(axis=0)
        assert not has_changed[folds == fold].any()
        assert has_changed.any() == (fold < FOLDS)


def test_a_label_of_pure_noise_shows_no_leak():
    X, y = shops(5000)[0], np.random.default_rng(1).random(5000) < 0.5
    model = Classifier(random_state=0).fit(X[:4000], y[:4000]).model_
    assert model.encoder.width > X.shape[1]  # there are statistics
    assert min(min(history.validation_costs) for history in model.histories) > 0.68
    assert fastmlp.evaluate(model, X[4000:], y[4000:]).scores["log_loss"] < 0.71


def test_statistics_keep_groups_whole():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(300), 10)
    X = pd.DataFrame({"ward": [f"w{k}" for k in groups], "x": random.normal(size=3000)})
    y = (random.random(300) < 0.5)[groups]
    grouped, plain = (
        Classifier(random_state=0).fit(X, y, groups=given).history_ for given in (groups, None)
    )
    assert min(plain.validation_costs) < 0.3 < 0.6 < min(grouped.validation_costs)


def test_a_code_among_amounts_gets_its_own_row():
    random = np.random.default_rng(0)
    x = np.where(random.random(3000) < 0.03, 0.0, random.normal(size=3000))
    model = Regressor(random_state=0).fit(x[:, None], x + 3 * (x == 0))
    assert_allclose(model.predict([[-1e-3], [0], [1e-3]]), [0, 3, 0], atol=0.3)


@pytest.mark.parametrize("separator", [" ", ""])
def test_free_text(separator, tmp_path):
    X, y = reviews(1200, separator)
    model = Classifier(random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.98
    assert model.score(X[800:].assign(review=X.review.str.upper()), y[800:]) > 0.98
    assert np.isfinite(model.predict_proba(X[:2].assign(review=[None, "\ud7ff ?"]))).all()
    assert next(iter(fastmlp.permutation_importance(model, X, y))) == "review"
    model.save(tmp_path / "m")
    assert b"at all" not in (tmp_path / "m").read_bytes()
    assert_array_equal(fastmlp.load(tmp_path / "m").predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="text column 'review'"):
        fastmlp.export(model, tmp_path / "m.onnx")


def test_text_with_many_classes_and_beside_a_strong_number():
    random = np.random.default_rng(0)
    y, x = random.integers(0, 50, 2500), random.normal(size=2500)
    X = pd.DataFrame(
        {"text": [f"{' '.join(map(str, random.integers(0, 300, 10)))} t{k}" for k in y]}
    )
    assert Classifier(random_state=0).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95
    X = X.assign(x=x, text=X.text + np.where(y % 2, " कृपया", " कृपाय"))
    assert rmse(Regressor(random_state=0), X, 30 * x + 2 * (y % 2), 2000) < 0.3


def test_rare_categories_with_many_classes(tmp_path):
    y = np.random.default_rng(0).integers(0, 100, 1000)
    X = pd.DataFrame({"code": [f"c{k}" for k in y]})
    model = Classifier(random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.97
    fastmlp.export(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    found = session.run(None, {"code": X.to_numpy(object)})[1]
    assert_allclose(found, model.predict_proba(X), atol=1e-4)


def test_an_outlier_spoils_neither_the_statistics_nor_the_last_bin():
    X, y = shops(9000)
    wild = np.append(1e6, y[1:8000])
    assert (
        Regressor(loss="huber", random_state=0).fit(X[:8000], wild).score(X[8000:], y[8000:]) > 0.9
    )
    X = np.random.default_rng(0).normal(size=(600, 2))
    y, X[0, 0] = X.sum(axis=1), 1e6
    assert Regressor(random_state=0).fit(X, y).predict([[2.4, 0]]) == pytest.approx(2.4, abs=0.2)
    with pytest.raises(ValueError, match="is too large"):
        Regressor().fit(X, y * 1e160)


def test_text_that_repeats_is_still_read_as_words():
    X, y = reviews(900)
    model = Classifier(random_state=0).fit(pd.concat([X[:300]] * 3), np.tile(y[:300], 3))
    assert model.score(X[300:], y[300:]) > 0.95


def test_text_that_says_nothing_is_left_out():
    X, _ = reviews(600)
    assert list(Regressor(random_state=0).fit(X, X.x).left_out_) == ["review"]


def test_text_from_the_shell(cli):
    X, y = reviews(800)
    X[["review"]].assign(label=y).to_csv("a.csv", index=False)
    result = cli.json("train", "a.csv", "-o", "m", "--effort", "fast")
    assert result["columns"][0]["type"] == "text" and result["held_out"]["accuracy"] > 0.98
    assert cli.json("evaluate", "m", "a.csv")["training_rows"] > 500
    assert len(cli("predict", "m", "a.csv").splitlines()) == 801
    cli("report", "m", "a.csv", "-o", "r.html")
    assert "effort must be one of" in cli.error("train", "a.csv", "-o", "m", "--effort", "most")
    assert "only the automatic" in cli.error(
        "train", "a.csv", "-o", "m", "--effort", "best", "--recipe", "classic"
    )


def test_a_table_in_blocks_uses_statistics_and_text_without_a_leak(monkeypatch):
    monkeypatch.setattr(dataset, "_LARGE_ROWS", 1000)
    monkeypatch.setattr(dataset, "_LARGE_CELLS", 1000)
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", 8000)
    monkeypatch.setattr(memory, "BLOCK_BYTES", 2**19)
    (X, y), (text, is_liked) = shops(18_000), reviews(18_000)
    X, y = X.assign(review=text.review), y + 2 * is_liked
    assert rmse(Regressor(random_state=0), X, y, 16_000) < 0.3 * y.std()


@pytest.mark.parametrize(("rows", "columns", "noise"), [(30, 4, 0), (120, 20, 0.3), (600, 300, 1)])
def test_linear_data_is_fitted_as_well_as_by_ridge(rows, columns, noise):
    random = np.random.default_rng(1)
    X = random.normal(size=(rows + 1000, columns))
    y = X @ random.normal(size=columns) / columns**0.5 + noise * random.normal(size=len(X))
    ridge = rmse(RidgeCV(np.logspace(-6, 3, 20)), X, y, rows)
    assert rmse(Regressor(random_state=0), X, y, rows) < 1.1 * ridge + 0.01


@pytest.mark.filterwarnings("ignore:column 0 lies far")
def test_a_trend_goes_on_for_two_ranges():
    x = np.linspace(0, 10, 200)[:, None]
    model = Regressor(random_state=0).fit(x, 2 * x[:, 0])
    assert_allclose(model.predict([[-15], [25], [1e9]]), [-30, 50, 60], rtol=0.01)
    assert model.hidden_features(x).shape == (200, len(model.model_.networks))


def test_few_columns_of_many():
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 600))
    y = X[:, :5].sum(axis=1) + random.normal(size=1300) > 0
    model = Classifier(random_state=0).fit(X[:300], y[:300])
    assert model.history_.solver == "lasso"
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.89


def test_runs_grow_where_they_underfit_and_shrink_where_they_peak():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (1500, 4))
    y = np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + X[:, 2] * X[:, 3]

    def growth(y, **settings):
        model = Regressor(64, random_state=0, **settings).fit(X, y).model_
        return [h.epochs / model.recipe.candidate(h.candidate).epochs for h in model.histories]

    assert min(growth(y)) > 2 and min(growth(random.normal(size=1500))) < 0.6
    assert set(growth(y, epochs=9)) == {1}


def test_effort_buys_accuracy_and_threads_change_nothing():
    random, limits = np.random.default_rng(0), threadpool_info()
    X = random.normal(size=(2000, 5))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + abs(X[:, 2])
    fast, default, best = (
        rmse(Regressor(effort=effort, random_state=0), X, y, 700)
        for effort in ("fast", None, "best")
    )
    assert best < default < fast
    one = Regressor(random_state=0, n_jobs=1)
    assert (
        rmse(one, X, y, 700)
        == default
        == rmse(Regressor(recipe=one.recipe_, random_state=0), X, y, 700)
    )
    assert threadpool_info()[: len(limits)] == limits


def test_the_users_settings_hold_for_every_candidate():
    X, y = shops(600)
    model = Regressor((7, 5), dropout=0.2, random_state=0).fit(X, y)
    assert {(each.hidden, each.dropout) for each in model.recipe_.members} == {((7, 5), 0.2)}
    assert model.hidden_features(X, 0).shape[1] == 7 * len(model.model_.networks)
    plain = Regressor(ensemble=4, random_state=0).fit(X, y).model_
    assert len(plain.networks) == 4 and not plain.blend
    with pytest.raises(ValueError, match="the same 'dtype'"):
        Regressor(recipe={"candidates": [{}, {"dtype": "float64"}]}).fit(X, y)


@pytest.mark.parametrize("first_member", [0, 4, 6])
def test_a_callback_that_stops_in_any_round_leaves_a_trained_model(first_member):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    y = X[:, 0] * X[:, 1]

    def stop(history):
        return history.member >= first_member and history.epochs == (2 if first_member else 12)

    assert Regressor(callback=stop, random_state=0).fit(X, y).score(X, y) > 0.8


def test_a_race_resumes_from_its_second_round(cli, monkeypatch):
    X, y = shops(3500)
    X.assign(target=y).to_csv("a.csv", index=False)
    cli("train", "a.csv", "-o", "whole")
    train, interrupted = ensemble.train_member, []

    def interrupt(data, member, *rest):
        if member.fold == 2 and not interrupted:
            interrupted.append(member)
            signal.raise_signal(signal.SIGINT)
        return train(data, member, *rest)

    monkeypatch.setattr(ensemble, "train_member", interrupt)
    assert cli.run("train", "a.csv", "-o", "m", "--threads", 1).code == 130
    assert "Resuming" in cli.run("train", "a.csv", "-o", "m", "--resume").err
    assert_array_equal(fastmlp.load("m").predict(X[:99]), fastmlp.load("whole").predict(X[:99]))
