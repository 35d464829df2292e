"""What follows a fit: prediction intervals, explanations, single records and continued training.

python benchmarks/after_fit.py intervals|explanations|calls
"""

import functools
import sys
from unittest.mock import patch

import numpy as np

from fastmlp.model import shapley
from tables import INDEX, catboost, load, ours, warm_up
from timing import geometric_mean, race, seconds, verdict


def intervals(is_validation=False):
    rows = []
    for name in INDEX.index[INDEX.task == "regress"]:
        X, y, X_test, y_test = load(name, is_validation)
        model = ours("regress").fit(X, y)
        (low, high), y_pred = model.predict_interval(X_test, 0.9).T, model.predict(X_test)
        is_covered = (low <= y_test) & (y_test <= high)
        halves = [100 * half.mean() for half in np.array_split(is_covered[y_pred.argsort()], 2)]
        # The narrowest constant width that covers 90% of these very rows.
        constant = 2 * np.quantile(abs(y_test - y_pred), 0.9)
        rows.append([100 * is_covered.mean(), *halves, np.mean(high - low) / constant])
        print(
            f"{name:<18}" + "{:.1f}% ({:.1f}, {:.1f}), width {:.3f}".format(*rows[-1]), flush=True
        )
    found = np.array(rows)
    verdict("Coverage, furthest from 90%", abs(found[:, 0] - 90).max(), at_most=2)
    verdict("  in either half of the predictions", abs(found[:, 1:3] - 90).max(), at_most=5)
    verdict("Mean width over a constant one's", geometric_mean(found[:, 3]), at_most=1)


def against_shap(name, count, rows=12):
    """Our RMS error from exact values, and how much longer SHAP's permutation explainer takes for it."""
    import shap

    X, y, X_test, _ = load(name)
    X, X_test = (part.select_dtypes("number").to_numpy(float)[:, :12] for part in (X, X_test))
    model = ours(INDEX.task[name]).fit(X, y).model_
    X_test, width = X_test[:rows], X.shape[1]
    own = functools.partial(model.explanation, X_test, background := X[:count])
    with patch.object(shapley, "_MOST_EXACT", width):
        exact = own().values

    def error(found):
        difference = found.values.reshape(exact.shape) - exact
        return np.sqrt(np.mean(difference**2)) / model.predict_values(X).std(axis=0).mean()

    mine = error(own())
    for orders in 2 ** np.arange(10):
        explainer = shap.PermutationExplainer(model.predict_values, background, seed=0)
        peer = functools.partial(explainer, X_test, max_evals=orders * (2 * width + 1), silent=True)
        if (theirs := error(peer())) < 1.4 * mine:
            break
    took = race({"ours": own, "shap": peer}, 3)
    # The error of a sample's mean falls with the root of its size.
    factor = took["shap"] / took["ours"] * (theirs / mine) ** 2
    print(f"{name:<12}error {mine:.4f} in {1e3 * took['ours'] / rows:.1f} ms a row; {factor:.1f}x")
    return factor


def explanations():
    for count in 100, 32:  # SHAP's default number of background rows, and ours
        factors = [against_shap(name, count) for name in ("magic", "kc_houses", "cpu_act", "heloc")]
        verdict(f"Faster than SHAP, {count} background rows", geometric_mean(factors), "x", 10)


def calls():
    for name, rows in ("cpu_act", 500), ("kc_houses", 16_000), ("flights", 150_000):
        X, y, X_test, y_test = load(name)
        X, y = X[:rows], y[:rows]
        model, (peer, frame) = ours("regress").fit(X, y), catboost(name, X[:5000])
        peer.fit(frame, y[:5000])
        many = X_test.sample(100_000, replace=True, random_state=0)
        contenders = {
            "one record": (model.predict, X_test.dropna().iloc[0].to_dict()),
            "CatBoost's one row": (peer.predict, frame[:1]),
            "100,000 predictions": (model.predict, many),
            "100,000 intervals": (model.predict_interval, many),
            "1 explanation": (model.model_.explanation, X_test[:1]),
            "100 explanations": (model.model_.explanation, X_test[:100]),
            "importances": (getattr, model, "feature_importances_"),
        }
        took = race({key: functools.partial(*call) for key, call in contenders.items()}, 3)
        further = ours("regress", warm_start=model.model_)
        later = X_test[: rows // 4], y_test[: rows // 4]
        took["continuing on a quarter more"] = seconds(functools.partial(further.fit, *later))
        print(
            f"{name}, {len(X):,} rows:", "; ".join(f"{k} {1e3 * t:.3g} ms" for k, t in took.items())
        )
        limit = 1e6 * max(100e-6, took["CatBoost's one row"] / 5)
        verdict("  one record", 1e6 * took["one record"], "us", at_most=round(limit))


if __name__ == "__main__":
    warm_up()
    {"intervals": intervals, "explanations": explanations, "calls": calls}[sys.argv[1]]()
