"""fastmlp.sklearn beside scikit-learn: the same calls, dtype, seed and number of epochs."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn import neural_network

import fastmlp.sklearn
from timing import geometric_mean, on_threads, race, verdict
from workloads import SHAPES, dense, sparse_text

warnings.simplefilter("ignore")


def compare(what, call, target=1, rounds=3):
    """Time `call(module)`, giving scikit-learn its better number of BLAS threads."""
    theirs = {n: on_threads(n, partial(call, neural_network)) for n in (1, 2)}
    times = race({"ours": partial(call, fastmlp.sklearn), **theirs}, rounds)
    ours, theirs = times.pop("ours"), min(times.values())
    verdict(
        what,
        theirs / ours,
        "x",
        target,
        detail=f"{ours * 1e3:.4g} ms against {theirs * 1e3:.4g} ms",
    )
    return theirs / ours


def fitting(X, y, hidden, epochs, **more):
    settings = {"max_iter": epochs, "n_iter_no_change": np.inf, "random_state": 0, **more}
    return lambda module: module.MLPClassifier(hidden, **settings).fit(X, y)


def shapes():
    for dtype, each, mean in ("float32", 3, 6), ("float64", 2.5, 4):
        ratios = []
        for sizes, batch, rows, epochs in SHAPES:
            call = fitting(*dense(rows, sizes, dtype), sizes[1:-1], epochs, batch_size=batch)
            ratios.append(
                compare(f"{'-'.join(map(str, sizes))}, batch {batch}, {dtype}", call, each)
            )
        verdict(f"Geometric mean, {dtype}", geometric_mean(ratios), "x", mean)


def sparse():
    compare("Sparse text, 100,000 columns", fitting(*sparse_text(), (100,), 1), 3, rounds=1)


def extremes():
    small, large = dense(150, (4, 3), "float64"), dense(10**6, (20, 3), "float64")
    compare("150 rows, 200 epochs", fitting(*small, (100,), 200))
    compare("150 rows, 1 epoch", fitting(*small, (100,), 1))
    compare("150 rows, L-BFGS", fitting(*small, (100,), 50, solver="lbfgs"))
    compare("150 rows, early stopping", fitting(*small, (100,), 50, early_stopping=True))
    compare("A million rows", fitting(*large, (100,), 1), rounds=1)
    sparse()

    models = {
        module: fitting(*small, (100,), 1)(module) for module in (fastmlp.sklearn, neural_network)
    }
    X, y = small[0][:1], small[1][:1]
    compare("partial_fit on one row", lambda module: models[module].partial_fit(X, y))
    compare("predict on one row", lambda module: models[module].predict(X))

    model = fitting(large[0][:999], large[1][:999], (256, 256), 1)(fastmlp.sklearn)
    tracemalloc.start()
    output = model.predict(large[0])
    extra = tracemalloc.get_traced_memory()[1] - output.nbytes
    verdict("Memory to predict a million rows at (256, 256)", extra / 1e6, " MB", at_most=100)


if __name__ == "__main__":
    shapes()
    extremes()
