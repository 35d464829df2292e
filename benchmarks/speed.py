"""fastmlp's public `fit` and `predict_proba` beside JAX, PyTorch, scikit-learn and ONNX Runtime.

    python benchmarks/speed.py [PART ...] [--avx2] [--seed=N]

The parts are shapes, variants, random, autocast, prediction and others; by default it runs them all.
Every contender's loss must agree with ours.
"""

import secrets
import sys
import warnings
from functools import cache, partial
from itertools import pairwise

import numba
import numpy as np

import drop_in
import exercise
import fastmlp.sklearn
import peers
from fastmlp.backend import available_threads
from fastmlp.backend.jit import host
from fastmlp.backend.jit.vector import filled, total
from peers import Work
from timing import geometric_mean, on_threads, race, seconds, verdict
from workloads import MNIST, SHAPES, dense, images

warnings.simplefilter("ignore")
CORES = available_threads()
NARROW = (4, 8, 3), (30, 16, 8, 5), (100, 8, 4), (1000, 16, 10)


@numba.njit
def multiply_and_add(like, steps):
    x = filled(like, like[0])
    a, b, c, d, e, f, g, h, i, j, k, l = (
        x,
        x + 1,
        x + 2,
        x + 3,
        x + 4,
        x + 5,
        x + 6,
        x + 7,
        x + 8,
        x + 9,
        x + 10,
        x + 11,
    )
    for _ in range(steps):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, l = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, l * x + x
    return total(a + b + c + d + e + f + g + h + i + j + k + l)


@cache
def peak(dtype):
    """Operations a second on all cores, from one core's independent multiply-adds in registers."""
    took = min(seconds(lambda: multiply_and_add(np.full(1, 0.5, dtype), 10**7)) for _ in range(6))
    return CORES * 10**7 * 12 * 2 * host.VECTOR_BYTES / dtype.itemsize / took


def compare(work, target, everyone=False, rounds=5):
    contenders = {
        "fastmlp": peers.with_fastmlp(work),
        "JAX/plain": peers.with_jax(work, ynnpack=False),
    }
    if "--avx2" not in sys.argv:  # YNNPACK ignores the limit
        contenders["JAX/YNNPACK"] = peers.with_jax(work)
    for run in contenders.values():
        run()  # compiles
    for threads in (1, CORES):
        contenders[f"PyTorch/{threads}"] = peers.with_torch(work, threads)
        contenders[f"scikit-learn/{threads}"] = on_threads(threads, peers.with_sklearn(work))
    losses, first = {}, {}
    for name, run in contenders.items():
        getattr(run, "prepare", lambda: None)()
        first[name] = seconds(lambda name=name, run=run: losses.update({name: run()}))
        assert abs(losses[name] - losses["fastmlp"]) < 0.03 * losses["fastmlp"] + 0.003, losses
    # A peer that took half as long again as the best one cannot win, and gets no more rounds.
    best = min(took for name, took in first.items() if name != "fastmlp")
    close = {n: run for n, run in contenders.items() if n == "fastmlp" or first[n] < 1.5 * best}
    times = first | race(close, rounds, at_least=0.05, is_warm=True)
    ours = times.pop("fastmlp")
    fastest = min(times, key=times.get)
    libraries = ("JAX", "PyTorch", "scikit-learn") if everyone else (fastest.split("/")[0],)
    detail = f"{work.operations / ours / peak(work.X.dtype):4.0%} of peak"
    detail += f"; ms an epoch: {1e3 * ours / work.epochs:.3g}"
    for library in libraries:
        took = min(took for name, took in times.items() if name.startswith(library))
        detail += f", {library} {1e3 * took / work.epochs:.3g}"
    what = f"{'-'.join(map(str, work.sizes))}, {work.batch}, {work.activation}, {work.X.dtype}"
    verdict(what, times[fastest] / ours, "x", target, detail=detail)
    return times[fastest] / ours


def usual(dtype="float32", activation="relu", shorter=1):
    for sizes, batch, rows, epochs in SHAPES:
        X, y = dense(rows, sizes, dtype)
        if sizes == (784, 100, 10):
            X, y = images(MNIST, "train")
            X, y = (X[:rows] / 255).astype(dtype), y[:rows].astype(int)
        yield Work(X, y, sizes, batch, max(2, epochs // shorter), activation)


def shapes():
    print(f"Peak: {peak(np.dtype('float32')) / 1e9:.0f} GFLOP/s in float32 on {CORES} cores")
    ratios = [
        compare(work, 1.4 if "--avx2" in sys.argv else 1.6, everyone=True) for work in usual()
    ]
    if "--avx2" not in sys.argv:
        verdict("Geometric mean of the five", geometric_mean(ratios), "x", 2.8)


def variants():
    kinds = ("float32", "tanh"), ("float32", "logistic"), ("float64", "relu")
    ratios = [compare(work, 1, rounds=3) for kind in kinds for work in usual(*kind, shorter=3)]
    verdict("Geometric mean of the variants", geometric_mean(ratios), "x", 2)


def random():
    seed = next((int(a[7:]) for a in sys.argv if a.startswith("--seed=")), secrets.randbelow(10**6))
    generator, ratios = np.random.default_rng(seed), []

    def draw(low, high):
        return round(np.exp(generator.uniform(np.log(low), np.log(high))))

    for _ in range(30):
        sizes, batch = (
            tuple(draw(3, 1000) for _ in range(generator.integers(1, 5) + 2)),
            draw(8, 1024),
        )
        cost = (batch + 20) * sum(a * max(b, 16) for a, b in pairwise(sizes))
        rows = batch * int(
            np.clip(4e8 / cost, max(4, sizes[-1] / batch + 1), max(130, sizes[-1] / batch + 1))
        )
        ratios.append(compare(Work(*dense(rows, sizes), sizes, batch, 4), 1.3, rounds=3))
    verdict(f"Geometric mean of 30 shapes from seed {seed}", geometric_mean(ratios), "x", 2.6)


def autocast():
    ratios = []
    for width, batch, rows in (
        (256, 256, 10240),
        (512, 256, 10240),
        (1024, 1024, 10240),
        (2048, 512, 4096),
    ):
        sizes = 784, width, width, 10
        work = Work(*dense(rows, sizes), sizes, batch, 3)
        contenders = {
            "autocast": peers.with_autocast(work),
            "float32": peers.with_fastmlp(work),
            "JAX": peers.with_jax(work),
            "JAX in bfloat16": peers.with_jax(work, bfloat16=True),
            "PyTorch under autocast": peers.with_torch(work, CORES, bfloat16=True),
        }
        losses = {name: run() for name, run in contenders.items()}
        drift = {name: loss / losses["float32"] - 1 for name, loss in losses.items()}
        assert max(map(abs, drift.values())) < 0.05, losses
        times = race(contenders, 3, at_least=0.05, is_warm=True)
        each = ", ".join(f"{name} {1e3 * took / work.epochs:.3g}" for name, took in times.items())
        ours, _, *others = (times[name] for name in contenders)
        ratios.append(min(others) / ours)
        detail = f"loss {drift['autocast']:+.2%}; ms an epoch: {each}"
        verdict(f"{'-'.join(map(str, sizes))}, {batch}", ratios[-1], "x", 1.3, detail=detail)
    verdict("Geometric mean under autocast", geometric_mean(ratios), "x", 1.8)


def prediction():
    ratios = []
    for sizes in [*dict.fromkeys(shape[0] for shape in SHAPES), *NARROW]:
        X, y = dense(50_000, sizes)
        mlp = fastmlp.sklearn.MLPClassifier(sizes[1:-1], max_iter=1).fit(X[:999], y[:999])
        for rows in X[:1], X:
            contenders = {
                n: partial(peers.onnx_session(mlp, n).run, None, {"X": rows}) for n in (1, CORES)
            }
            np.testing.assert_allclose(mlp.predict_proba(rows), contenders[1]()[0], atol=1e-5)
            times = race({"ours": partial(mlp.predict_proba, rows), **contenders}, 3, 0.05)
            ours, theirs = times.pop("ours"), min(times.values())
            ratios.append(theirs / ours)
            detail = f"{ours * 1e6:,.1f} µs against {theirs * 1e6:,.1f} µs"
            verdict(
                f"Predict {len(rows):,} row(s), {'-'.join(map(str, sizes))}",
                ratios[-1],
                "x",
                1,
                detail=detail,
            )
    verdict("Geometric mean over ONNX Runtime", geometric_mean(ratios), "x", 2)


def others():
    exercise.cost_and_gradient()
    drop_in.sparse()


if __name__ == "__main__":
    parts = shapes, variants, random, autocast, prediction, others
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
