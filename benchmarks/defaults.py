"""Classifier and Regressor with no settings, beside other libraries with none.

python benchmarks/defaults.py tables|realmlp|images
"""

import sys
import time
import warnings

import numpy as np
from sklearn.neural_network import MLPClassifier

import fastmlp
import table_sets
from timing import geometric_mean, verdict
from workloads import FASHION, MNIST, images

warnings.simplefilter("ignore")


def ours(task):
    return (fastmlp.Classifier if task == "classify" else fastmlp.Regressor)(random_state=0)


def catboost(categories):
    import catboost

    kinds = {"classify": catboost.CatBoostClassifier, "regress": catboost.CatBoostRegressor}
    return lambda task: kinds[task](verbose=0, cat_features=categories, allow_writing_files=False)


def tables():
    table_sets.cross_validate("heart", ours)  # loads the kernels
    for title, names in ("fresh", table_sets.FRESH), ("tuning", table_sets.TUNING):
        ratios, against_catboost = [], []
        for name in names:
            X = table_sets.load(name)[0]
            mine, theirs = (
                np.array(table_sets.cross_validate(name, make))
                for make in (ours, table_sets.lightgbm)
            )
            ratios.append(mine / theirs)
            line = f"{name:<15}{len(X):>7} rows {mine[2]:>6.2f} s"
            line += f"  error {ratios[-1][0]:.3f}  log loss {ratios[-1][1]:.3f}"
            if title == "fresh" and len(X) < 3000:
                error = table_sets.cross_validate(
                    name, catboost(list(X.select_dtypes("category")))
                )[0]
                against_catboost.append(mine[0] / error)
            print(line, flush=True)
        errors, losses, _ = np.array(ratios).T
        verdict(f"Error over LightGBM's, {title} tables", geometric_mean(errors), at_most=0.97)
        verdict(
            f"Log loss over LightGBM's, {title} tables",
            geometric_mean(losses[losses > 0]),
            at_most=1,
        )
        if against_catboost:
            verdict(
                "Error over CatBoost's, fresh tables under 3,000 rows",
                geometric_mean(against_catboost),
            )


def realmlp():
    import pytabkit

    kinds = {"classify": pytabkit.RealMLP_TD_Classifier, "regress": pytabkit.RealMLP_TD_Regressor}
    table_sets.cross_validate("heart", ours)
    for name in ("glass", "houses", "juice", "spam"):
        theirs = table_sets.cross_validate(
            name, lambda task: kinds[task](device="cpu", verbosity=0), 1
        )[2]
        mine = table_sets.cross_validate(name, ours, 1)[2]
        verdict(
            f"Faster than RealMLP, {name}",
            theirs / mine,
            "x",
            5,
            detail=f"{mine:.2f} s against {theirs:.1f} s",
        )


def image_sets():
    def run(model, X, y, X_test, y_test):
        start = time.perf_counter()
        model.fit(X, y)
        return time.perf_counter() - start, 100 * model.score(X_test, y_test)

    works = {
        "MNIST": (MNIST, [({}, 98.75, 5), ({"hidden": 100, "epochs": 3}, 97.9, 50)]),
        "Fashion-MNIST": (FASHION, [({}, 90, 10)]),
    }
    for name, (folder, targets) in works.items():
        (X, y), (X_test, y_test) = images(folder, "train"), images(folder, "t10k")
        order = np.random.default_rng(0).permutation(784)  # no help from where the pixels are
        X, X_test = np.ascontiguousarray(X[:, order]), np.ascontiguousarray(X_test[:, order])
        fastmlp.Classifier(epochs=6).fit(X[:10_000], y[:10_000])  # compiles
        theirs, their_accuracy = run(
            MLPClassifier(random_state=0), X / 255, y, X_test / 255, y_test
        )
        for settings, accuracy, speed in targets:
            runs = [
                run(fastmlp.Classifier(**settings, random_state=s), X, y, X_test, y_test)
                for s in range(3)
            ]
            seconds, reached = np.mean(runs, axis=0)
            what = f"{name} {settings or ''}"
            verdict(what, reached, "%", accuracy, detail=f"scikit-learn {their_accuracy:.2f}%")
            verdict(
                "  faster than scikit-learn",
                theirs / seconds,
                "x",
                speed,
                detail=f"{seconds:.2f} s against {theirs:.1f} s",
            )


if __name__ == "__main__":
    {"tables": tables, "realmlp": realmlp, "images": image_sets}[sys.argv[1]]()
