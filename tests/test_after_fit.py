"""Intervals, explanations, thresholds, serving, continuing and tuning."""

import copy
import io
import itertools
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import GridSearchCV

import fastmlp
from fastmlp import Classifier, Regressor
from fastmlp.model.intervals import Intervals
from fastmlp.report import analysis
from helpers import ROOT, passengers, python

FAST = {"effort": "fast", "random_state": 0}


def noisy(rows, seed):
    """The noise grows with a column that does not move the mean."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=["a", "b", "spread"])
    return X, 3 * X.a + X.b**2 + np.exp(1.5 * X.spread) * random.normal(size=rows) / 3


@pytest.fixture(scope="module")
def regressor():
    return Regressor(random_state=0).fit(*noisy(5000, 0))


@pytest.fixture(scope="module")
def classifier():
    return Classifier(random_state=0).fit(*passengers())


def reloaded(model, folder):
    model.save(folder / "m")
    return fastmlp.load(folder / "m")


def table(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_and_follow_the_noise(regressor, coverage, tmp_path):
    X, y = noisy(8000, 1)
    bounds, y_pred = regressor.predict_interval(X, coverage), regressor.predict(X)
    assert_array_equal(reloaded(regressor, tmp_path).predict_interval(X, coverage), bounds)
    is_covered, widths = y.between(*bounds.T), np.diff(bounds).ravel()
    assert is_covered.mean() == pytest.approx(coverage, abs=0.025)
    for half in y_pred > np.median(y_pred), X.spread > 0:
        assert is_covered[half].mean() == pytest.approx(coverage, abs=0.05)
    assert widths[X.spread > 0.5].mean() > 5 * widths[X.spread < -0.5].mean()
    assert coverage < 0.9 or widths.mean() < 2 * np.quantile(abs(y - y_pred), coverage)


def test_the_conformal_rank_is_exact_on_few_rows():
    intervals = Intervals.calibrate([], np.zeros((19, 1)), np.arange(19.0, 0, -1)[:, None])
    found = [intervals.quantiles(np.zeros((1, 1)), c).item() for c in (0.5, 0.9, 0.91, 0.95)]
    assert found == [10, 18, 19, 19]
    with pytest.raises(ValueError, match=r"at most 0\.95"):
        intervals.quantiles(np.zeros((1, 1)), 0.96)


@pytest.mark.parametrize("settings", [FAST, {"ensemble": 2}, {"loss": "poisson", "hidden": 8}])
def test_intervals_of_several_targets(settings):
    (X, y), (X_new, y_new) = noisy(3000, 0), noisy(3000, 1)
    Y, Y_new = (np.c_[abs(each), 100 * abs(each)] for each in (y, y_new))
    bounds = Regressor(**{"random_state": 0, **settings}).fit(X, Y).predict_interval(X_new)
    assert bounds.shape == (3000, 2, 2)
    assert_allclose(((bounds[..., 0] <= Y_new) & (Y_new <= bounds[..., 1])).mean(0), 0.9, atol=0.04)
    assert "loss" not in settings or bounds.min() == 0


def test_what_has_no_interval_says_so(regressor, classifier):
    X, y = noisy(50, 0)
    for model in classifier.model_, Regressor(recipe="classic").fit(X, y):
        with pytest.raises(ValueError, match="with validation rows"):
            model.predict_interval(X)
    for coverage in 0, 1, 90, np.nan:
        with pytest.raises(ValueError, match="the coverage"):
            regressor.predict_interval(X, coverage)


def by_definition(f, x, background):
    """The mean over every order of the columns of what each one adds."""
    values, known = np.zeros(len(x)), {}

    def worth(members):
        if (key := frozenset(members)) not in known:
            known[key] = f(np.where(np.isin(range(len(x)), members), x, background)).mean()
        return known[key]

    orders = list(itertools.permutations(range(len(x))))
    for order in orders:
        for k, column in enumerate(order):
            values[column] += worth(order[: k + 1]) - worth(order[:k])
    return values / len(orders)


@pytest.mark.parametrize(("columns", "tolerance"), [(4, 1e-5), (8, 0.05)])
def test_explanations_agree_with_the_definition(columns, tolerance):
    X = np.random.default_rng(0).normal(size=(3000, columns))
    y = X[:, 0] * X[:, 1] * np.tanh(X[:, 2]) + np.sin(2 * X[:, 3]) + X[:, 0]
    model = Regressor(**FAST).fit(X, y)
    found, background = model.explain(X[:3]), model.model_.training.background
    expected = [by_definition(model.predict, x, background) for x in X[:3]]
    assert np.sqrt(np.mean((found.values - expected) ** 2)) < tolerance * y.std()
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:3]), atol=1e-5)
    assert found.base_values[0] == pytest.approx(y.mean(), abs=0.3 * y.std())
    assert not (background[:, None] == X).all(axis=2).any()
    own = model.explain(X[:1], X[:1])
    assert_allclose(own.values, 0, atol=1e-6)


def test_explanations_are_by_the_users_columns(classifier, tmp_path):
    X = passengers(40, seed=1)[0]
    found = reloaded(classifier, tmp_path).explain(X)
    assert list(found.feature_names) == list(X) and found.values.shape == (40, 9, 2)
    assert_allclose(found.values.sum(1) + found.base_values, classifier.predict_proba(X), atol=1e-6)
    sizes = dict(zip(X, abs(found.values).mean(axis=(0, 2)), strict=True))
    assert sizes["PassengerId"] == sizes["name"] == sizes["year"] == 0
    assert sizes["port"] < sizes["sex"] / 5
    assert_allclose(classifier.explain(X.iloc[7].to_dict()).values, found.values[7:8], atol=1e-6)
    assert found.display_data[0, 2] == X.sex[0]


@pytest.mark.filterwarnings("ignore")
def test_shaps_plots_take_the_result(regressor, classifier, monkeypatch):
    shap = pytest.importorskip("shap")
    plt.switch_backend("agg")
    for found in regressor.explain(noisy(20, 1)[0]), classifier.explain(passengers(20)[0])[..., 1]:
        for plot, shown in ("beeswarm", found), ("bar", found), ("waterfall", found[0]):
            getattr(shap.plots, plot)(shown, show=False)
            labels = " ".join(text.get_text() for text in plt.gcf().axes[0].get_yticklabels())
            assert found.feature_names[2] in labels
            plt.close("all")
    monkeypatch.setitem(sys.modules, "shap", None)
    assert "Explanation of 2 rows" in repr(regressor.explain(noisy(2, 1)[0]))


def test_feature_selection():
    X = np.random.default_rng(0).normal(size=(800, 8))
    y = X[:, 1] * X[:, 4] + X[:, 6]
    model = Regressor(random_state=0)
    assert SelectFromModel(model).fit(X, y).get_support(indices=True).tolist() == [1, 4, 6]
    assert RFE(model, n_features_to_select=3, step=3).fit(X, y).get_support(True).tolist() == [
        1,
        4,
        6,
    ]
    assert not hasattr(model, "feature_importances_")
    X[:, 0] = np.arange(800) % 100 == 0  # too rare for the background
    assert clone(model).fit(X, 50 * X[:, 0] + X[:, 1]).feature_importances_[0] > 0.3
    assert model.fit(X, y).feature_importances_.sum() == pytest.approx(1)


def test_partial_dependence_agrees_with_scikit_learns(regressor, tmp_path):
    model, X = reloaded(regressor, tmp_path), noisy(200, 1)[0]
    values, means = analysis.partial_dependence(model, model.matrix(X), 1)
    expected = inspection.partial_dependence(model, X, ["b"], custom_values={"b": values})
    assert_allclose(means.T, expected.average, atol=1e-5)


def test_a_loaded_model_in_scikit_learn_and_a_notebook(classifier, tmp_path):
    model, (X, y) = reloaded(classifier, tmp_path), passengers(200, seed=1)
    assert_array_equal(model.classes_, classifier.classes_)
    assert model.score(X, y) == classifier.score(X, y)
    for scoring in None, "roc_auc":
        found = inspection.permutation_importance(model, X, y, scoring=scoring, random_state=0)
        assert found.importances_mean[2] > 0.05 and found.importances_mean[0] == 0
    assert len(repr(model)) < 200 and "'lost', 'saved'" in repr(model)
    page = Regressor(**FAST).fit(X[["fare"]].set_axis(["<i>"], axis=1), X.fare).model_._repr_html_()
    assert "&lt;i&gt;" in page and "<i>" not in page and "weight" in page
    python(
        "import fastmlp, sys; repr(fastmlp.load('m')); assert 'sklearn' not in sys.modules",
        tmp_path,
    )


def test_records(classifier, regressor):
    X = passengers(30, seed=1)[0]
    expected, records = classifier.predict_proba(X), X.to_dict("records")
    assert_allclose(classifier.predict_proba(records), expected, atol=1e-6)
    for row in range(30):
        untidy = {k.upper(): str(v) for k, v in reversed(records[row].items())}
        for same in records[row], X.iloc[row], untidy, [X.iloc[row][::-1], X.iloc[0]]:
            assert_allclose(classifier.predict_proba(same)[0], expected[row], atol=1e-6)
    record = {"spread": 0, "b": True, "a": 0.5, "other": "x"}
    assert regressor.predict(record) == regressor.predict(np.array([[0.5, 1, 0]]))
    bad_records = {
        "lacks.*'b'": [record, {"a": 1, "spread": 0}],
        "not a finite": record | {"a": np.inf},
        "a dict is one row": {name: [1, 2] for name in record},
    }
    for message, bad in bad_records.items():
        with pytest.raises(ValueError, match=message):
            regressor.predict(bad)


def test_from_the_shell(cli, regressor, classifier, browser):
    (X, y), (X_number, _) = passengers(300, seed=1), noisy(20, 1)
    X.assign(y=y).to_csv("a.csv", index=False), X_number.to_csv("b.csv", index=False)
    classifier.save("c"), regressor.save("r")
    found = table(cli("predict", "r", "b.csv", "--interval", 0.8, "--explain"))
    assert_allclose(found[["lower", "upper"]], regressor.predict_interval(X_number, 0.8), atol=1e-5)
    assert_allclose(
        found.base + found.filter(like="part_").sum(axis=1), found.prediction, atol=1e-5
    )
    found = table(cli("predict", "c", "a.csv", "--threshold", 0.9, "--probabilities", "--explain"))
    (positive,) = set(found.explained)
    chance = found[f"probability_{positive}"]
    assert_allclose(found.base + found.filter(like="part_").sum(axis=1), chance, atol=1e-5)
    assert_array_equal(found.prediction == positive, chance >= 0.9)
    assert chance.between(0.5, 0.9).any()
    scores = cli.json("evaluate", "c", "a.csv", "--threshold", 0.9)["classes"]
    (own,) = (each for each in scores if each["name"] == positive)
    for name, metric in ("precision", precision_score), ("recall", recall_score):
        assert own[name] == pytest.approx(metric(y, found.prediction, pos_label=positive))
    lines = fastmlp.plot_thresholds(fastmlp.evaluate(classifier, X, y)).axes[0].lines
    assert [line.get_ydata()[90] for line in lines] == pytest.approx(
        [own["precision"], own["recall"]]
    )
    assert "needs two classes" in cli.error("predict", "r", "b.csv", "--threshold", 0.5)
    assert "from 0 to 1" in cli.error("evaluate", "c", "a.csv", "--threshold", 50)
    assert "only a regression" in cli.error("predict", "c", "a.csv", "--interval", 0.9)
    cli("report", "c", "a.csv", "-o", "r.html")
    browser.set_content(Path("r.html").read_text(encoding="utf-8"))
    assert {"Threshold", "Partial dependence"} <= set(browser.locator("h2").all_inner_texts())
    assert browser.locator("th", has_text="why").count() == 1


def cities(names, rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"city": random.choice(list(names), rows), "x": random.normal(size=rows)})
    return X, X.city.map({"a": 0, "b": 1, "c": -1, "new": 3}) + np.sin(X.x)


@pytest.mark.parametrize("recipe", ["auto", {"embedding": 0}, "classic"])
def test_warm_start_learns_new_categories_and_keeps_old_ones(recipe):
    model = Regressor(recipe=recipe, warm_start=True, random_state=0).fit(*cities("abc", 2000, 0))
    first, (X, y) = model.model_, cities(["a", "b", "c", "new"], 500, 2)
    before = copy.deepcopy(first).predict(X[X.city != "new"])
    model.fit(*(later := cities(["a", "b", "new"], 1000, 1)))
    errors = abs(model.predict(X) - y).groupby(X.city).mean()
    assert errors.max() < 0.3 and errors["new"] < 0.2
    assert_array_equal(first.predict(X[X.city != "new"]), before)
    same = Regressor(recipe=recipe, warm_start=first, random_state=0).fit(*later)
    assert_array_equal(same.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="keeps its hidden"):
        model.set_params(hidden=3).fit(*later)


def test_continuing_from_the_shell(cli):
    for name, (X, y) in ("a", cities("abc", 900, 0)), ("b", cities(["a", "new"], 900, 1)):
        X.assign(target=y, day=range(900)).to_csv(f"{name}.csv", index=False)
    cli("train", "a.csv", "--drop", "day", "-o", "m")
    assert cli.json("train", "b.csv", "--from", "m", "-o", "n")["held_out"]["r2"] > 0.97
    assert (
        cli.json("train", "b.csv", "--from", "m", "-o", "m", "--time", "day")["held_out"]["r2"]
        > 0.97
    )
    assert "none can be held out" in cli.error("train", "b.csv", "--from", "n", "-o", "o")
    for name in "german", "plain":
        old = ROOT / f"tests/released/1-{name}.safetensors"
        cli("train", old.with_name(f"{name}.csv"), "--from", old, "-o", "o")
    assert "new" in fastmlp.load("m").schema[0].values
    found = table(cli("predict", "n", "b.csv", "--interval", 0.9))
    assert y.between(found.lower, found.upper).mean() == pytest.approx(0.9, abs=0.07)


def test_continuing_matches_targets_by_name_and_keeps_intervals_on_seen_rows():
    (X, y), (X_new, y_new) = noisy(900, 0), noisy(900, 1)
    model = Regressor(warm_start=True, **FAST).fit(X, pd.DataFrame({"p": y, "q": -y}))
    before, Y = model.model_.intervals, pd.DataFrame({"q": -y_new, "p": y_new})
    with pytest.warns(fastmlp.DataWarning, match="trained on some of these rows"):
        assert model.fit(X, np.c_[y, -y]).model_.intervals.scores is before.scores
    assert model.fit(X_new, Y).model_.score(X_new, Y) > 0.7
    assert model.score(X, np.c_[y, -y]) > 0.7


def test_continuing_refuses_a_leak_and_new_classes():
    random = np.random.default_rng(0)
    X, y = (
        pd.DataFrame({"shop": [f"s{k}" for k in random.integers(0, 99, 900)]}),
        random.random(900),
    )
    X["x"] = random.normal(size=900)
    model = Classifier(warm_start=True, **FAST).fit(X[:600], y[:600] > 0.5)
    with pytest.raises(ValueError, match="new rows only"):
        model.fit(X, y > 0.5)
    with pytest.raises(ValueError, match="does not know the labels"):
        model.fit(X[600:], (3 * y[600:]).astype(int))


def test_every_field_of_the_recipe_can_be_searched():
    X, y = noisy(400, 0)
    grid = {
        "recipe__learning_rate": [1e-6, 0.02],
        "recipe__schedule": ["cosine"],
        "batch_size": [16],
    }
    model = Regressor(8, activation="tanh", ensemble=1, random_state=0)
    found = GridSearchCV(model, grid, cv=2).fit(X, y).best_estimator_.recipe_
    assert (found.learning_rate, found.schedule) == (0.02, "cosine")
    assert (found.batch_size, found.activation) == (16, "tanh")
    for recipe in "classic", found:
        assert clone(Regressor(recipe=recipe)).set_params(recipe__lam=3).fit(X, y).recipe_.lam == 3
    assert model.set_params(recipe__hidden=5).fit(X, y).recipe_.hidden == (5,)
    with pytest.raises(ValueError, match="no setting 'speed'"):
        model.set_params(recipe__speed=1)
