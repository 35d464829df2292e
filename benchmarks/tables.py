"""Classifier and Regressor on 18 real tables of 6,000 rows or more, beside CatBoost and LightGBM.

    python benchmarks/tables.py errors|best|time|prediction|scaling

The peers' errors come with the data. Their times are measured here.
"""

import functools
import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import fastmlp
from timing import DATA, geometric_mean, race, seconds, verdict

warnings.simplefilter("ignore")
INDEX = pd.read_csv(DATA / "benchmark/index.csv", index_col="name")
# Those on which CatBoost is quickest, which makes them the hardest to halve.
TIMED = [*INDEX.catboost_seconds.nsmallest(11).index]


@functools.cache
def load(name, is_validation=False):
    """Training and test rows. For choosing settings, a fifth of the training rows is the test."""
    frame = pd.read_parquet(DATA / f"benchmark/{name}.parquet")
    frame = frame.take(np.random.default_rng(7).permutation(len(frame))[:200_000])
    y = frame.pop("target").to_numpy()
    is_classes = INDEX.task[name] == "classify"
    y = np.unique(y.astype(str), return_inverse=True)[1] if is_classes else y.astype(float)
    X = frame.set_axis([f"c{at}" for at in range(frame.shape[1])], axis=1)  # as LightGBM needs
    cut, stop = len(y) * 3 // 4, len(y)
    if is_validation:
        cut, stop = cut * 4 // 5, cut
    return X[:cut], y[:cut], X[cut:stop], y[cut:stop]


def ours(task, **settings):
    kind = fastmlp.Classifier if task == "classify" else fastmlp.Regressor
    return kind(**{"random_state": 0, **settings})


def error(model, X, y):
    """The RMSE, 1 - ROC AUC for two classes, and the log loss for more."""
    if not hasattr(model, "predict_proba"):
        return root_mean_squared_error(y, model.predict(X))
    P = model.predict_proba(X)
    return 1 - roc_auc_score(y, P[:, 1]) if P.shape[1] == 2 else log_loss(y, P)


def run(name, is_validation=False, **settings):
    """Our error, and the seconds of the fit."""
    X, y, X_test, y_test = load(name, is_validation)
    model = ours(INDEX.task[name], **settings)
    took = seconds(lambda: model.fit(X, y))
    return error(model, X_test, y_test), took


def warm_up():
    X, y, *_ = load("bank_churn")
    for task in "classify", "regress":
        ours(task).fit(X[:3000], y[:3000]).predict(X)


def errors():
    rows = []
    for name in INDEX.index:
        (default, took), (fast, took_fast) = run(name), run(name, effort="fast")
        rows.append([default / INDEX.catboost[name], fast / INDEX.lightgbm[name], took_fast / took])
        print(
            f"{name:<22}{rows[-1][0]:.3f} in {took:5.2f} s; fast {rows[-1][1]:.3f} in {took_fast:.2f} s"
        )
    default, fast, times = np.array(rows).T
    verdict("Error over CatBoost's", geometric_mean(default), at_most=0.92)
    verdict("  median", np.median(default), at_most=0.98)
    verdict("  worst", default.max(), at_most=1.1, detail=f"{(default < 1).sum()} wins")
    verdict("Error of fast over LightGBM's", geometric_mean(fast), at_most=1)
    verdict("  its time over the default's", geometric_mean(times), at_most=0.2)


def best():
    ratios, times = [], []
    for name in INDEX.index:
        found, took = run(name, effort="best")
        ratios.append(found / INDEX.catboost[name])
        times.append(took / run(name)[1])
        print(f"{name:<22}{ratios[-1]:.3f} in {took:5.1f} s", flush=True)
    detail = f"median {np.median(ratios):.3f}, worst {max(ratios):.3f}"
    verdict("Error of best over CatBoost's", geometric_mean(ratios), at_most=0.89, detail=detail)
    verdict("  its time over the default's", geometric_mean(times), at_most=10)


def catboost(name, X):
    """The default model, and the frame as it needs it."""
    import catboost

    text = list(X.select_dtypes(exclude=["number", "bool"]))
    is_classes = INDEX.task[name] == "classify"
    kind = catboost.CatBoostClassifier if is_classes else catboost.CatBoostRegressor
    model = kind(verbose=0, cat_features=text, allow_writing_files=False)
    return model, X.fillna(dict.fromkeys(text, "")).astype(dict.fromkeys(text, object))


def fit_time():
    ratios = []
    for name in TIMED:
        X, y, *_ = load(name)
        peer, frame = catboost(name, X)
        theirs = seconds(functools.partial(peer.fit, frame, y))
        time.sleep(0.1)
        ratios.append((mine := run(name)[1]) / theirs)
        print(f"{name:<22}{ratios[-1]:.2f}: {mine:.2f} s against {theirs:.2f} s", flush=True)
    verdict("Fit time over CatBoost's", geometric_mean(ratios), at_most=0.5)


def predict_times(name):
    import lightgbm

    X, y, *_ = load(name)
    X, y, is_classes = X[:20_000], y[:20_000], INDEX.task[name] == "classify"
    typed = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    many = typed.sample(100_000, replace=True, random_state=0)
    trees = (lightgbm.LGBMClassifier if is_classes else lightgbm.LGBMRegressor)(verbose=-1)
    (peer, frame), model = catboost(name, X), ours(INDEX.task[name]).fit(X, y)
    trees.fit(typed, y), peer.fit(frame, y)
    one = frame[:1]
    contenders = {
        "ours": (model, many),
        "trees": (trees, many),
        "one": (model, one),
        "peer": (peer, one),
    }
    return race(
        {key: functools.partial(m.predict, rows) for key, (m, rows) in contenders.items()}, 3
    )


def prediction():
    ratios = []
    for name in "kc_houses", "magic", "bank_churn", "satimage", "lecture_ratings", "flights":
        took = predict_times(name)
        ratios.append((took["trees"] / took["ours"], took["peer"] / took["one"]))
        print(
            f"{name:<18}100,000 rows {1e3 * took['ours']:4.0f} ms against {1e3 * took['trees']:4.0f}; "
            f"one row {1e6 * took['one']:4.0f} us against {1e6 * took['peer']:4.0f}",
            flush=True,
        )
    many, one = np.array(ratios).T
    verdict("100,000 rows, over LightGBM's speed", geometric_mean(many), "x", 1.5)
    verdict("One row, over CatBoost's speed", geometric_mean(one), "x", 1)


def scaling():
    def cost(rows=30_000, columns=10, categories=300):
        random = np.random.default_rng(0)
        X = pd.DataFrame(random.lognormal(size=(rows, columns)) * np.arange(1, columns + 1) ** 2)
        codes = random.integers(0, categories, rows)
        y = np.log(X[0]) + random.normal(size=categories)[codes] + random.normal(size=rows)
        fit = functools.partial(ours("regress").fit, X.assign(name=codes.astype(str)), y)
        took = seconds(fit)
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([took, peak])

    base = cost()
    for what, size in ("rows", 300_000), ("columns", 100), ("categories", 3000):
        took, memory = cost(**{what: size}) / base
        verdict(f"Ten times the {what}: time", took, "x", at_most=12)
        verdict("  memory", memory, "x", at_most=12, detail=f"{memory * base[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    warm_up()
    modes = dict(errors=errors, best=best, time=fit_time, prediction=prediction, scaling=scaling)
    modes[sys.argv[1]]()
