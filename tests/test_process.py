"""Living in someone else's process: caches, forks, threads, signals and other CPUs."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

import fastmlp
from fastmlp.backend import pool, threads
from fastmlp.backend.jit import host
from fastmlp.backend.tuner import ThreadTuner
from helpers import ROOT, python

FORWARD = "import fastmlp; print(fastmlp.Network.from_thetas([[[0, 1]]]).forward([[0]]).item())"
FIT = """
import numpy as np, fastmlp
def fit(threads=2):
    X = np.random.default_rng(0).random((600, 50))
    net = fastmlp.Network([50, 30, 4])
    fastmlp.train(net, X, X[:, :4], "adam", epochs=20, threads=threads)
    return net.parameters.sum()
"""


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(fastmlp.__file__).parent, tmp_path / "fastmlp", ignore=ignored)


def test_import_and_help_load_nothing_heavy():
    python("""
        import sys
        from fastmlp.cli import app
        app(["train", "--help"], standalone_mode=False)
        assert not {"numpy", "numba", "sklearn"} & set(sys.modules)
    """)


def test_the_cache_is_used_until_any_kernel_changes(package):
    def run():
        done = python(FORWARD, cwd=package.parent, NUMBA_CACHE_DIR=None)
        return float(done.stdout), "compiling" in done.stderr

    assert run() == (0.5, True)
    assert run() == (0.5, False)
    callee = package / "nn/activations.py"
    callee.write_text(callee.read_text().replace("1 / (1 + exp(-z))", "3 / (1 + exp(-z))"))
    assert run() == (1.5, True)


def test_nowhere_to_write_a_cache(package):
    for folder in {path.parent for path in package.rglob("*.py")}:
        blocked = folder / "__pycache__"
        blocked.touch()  # a file in the way stops even root
    done = python(
        FORWARD, cwd=package.parent, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=None
    )
    assert float(done.stdout) == 0.5
    assert not list(package.parent.rglob("*.nbi"))


@pytest.mark.skipif(not host.IS_X86, reason="these are x86 CPUs")
@pytest.mark.parametrize(
    ("name", "features", "width"), [("haswell", "+avx,+avx2,+fma", 32), ("generic", "", 16)]
)
def test_kernels_for_other_cpus(name, features, width):
    if features and "+avx2" not in host.FEATURES:
        pytest.skip("this CPU cannot run AVX2")
    code = f"""
        import sys, pytest
        from fastmlp.backend.jit import host
        assert host.VECTOR_BYTES == {width}
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/test_kernels.py"]))
    """
    python(code, cwd=ROOT, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_fit_fork_fit():
    python(
        FIT
        + """
import multiprocessing
first = fit()
with multiprocessing.get_context("fork").Pool(2) as executor:
    assert executor.map(fit, [2, 2]) == [first, first]
assert fit() == first
"""
    )


def test_fits_and_predictions_in_several_threads():
    scope = {}
    exec(FIT, scope)
    net, X = fastmlp.Network([20, 30, 3]), np.random.default_rng(0).random((64, 500, 20))
    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(scope["fit"], [1, 2, 3, None] * 2)) == {scope["fit"]()}
        assert np.array_equal(list(executor.map(net.forward, X)), [net.forward(x) for x in X])
        costs = executor.map(lambda x: net.cost(x, x[:, :3]), X)
        assert list(costs) == [net.cost(x, x[:, :3]) for x in X]


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblib_workers_do_not_oversubscribe(backend):
    python(
        f"""
        import joblib
        from fastmlp.backend.threads import count_for
        counts = joblib.Parallel(2, backend={backend!r})(joblib.delayed(count_for)(64) for _ in range(4))
        assert max(counts) <= max(1, joblib.cpu_count() // 2), counts
    """,
        OMP_NUM_THREADS=None,
    )


def test_the_thread_count_follows_the_work(monkeypatch):
    used, run = [], pool.run
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", lambda: 32)
    monkeypatch.setattr(pool, "run", lambda *call: used.append(call[-1]) or run(*call))
    X = np.ones((400, 400))
    fastmlp.train(fastmlp.Network([4, 5, 3]), X[:, :4], X[:, :3], "adam", epochs=1)
    fastmlp.train(fastmlp.Network([400, 100, 3]), X, X[:, :3], "adam", epochs=1)
    with joblib.parallel_config(n_jobs=2):  # configured, but not inside a worker
        assert threads.available_threads() == 32
    assert used[0] == 1 < used[1]


def test_subnormals_survive_in_the_caller():
    fastmlp.Network([2, 2]).cost(np.ones((1, 2)), np.ones((1, 2)))
    assert (np.array([1e-300]) * 1e-20).view(np.int64)[0] != 0


@pytest.mark.skipif(sys.platform == "win32", reason="no interval timers")
def test_interrupts_at_any_moment_leave_the_threads_working():
    python(
        FIT
        + """
import signal
expected = fit()
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in np.linspace(1e-5, 3e-3, 200):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        for _ in range(50):
            fit()
    except KeyboardInterrupt:
        pass
assert fit() == expected
"""
    )


@pytest.mark.parametrize("work", [60_000, 600_000])
@pytest.mark.parametrize(("team_seconds", "winner"), [(0.5, 2), (3.0, 1)])
def test_the_tuner_settles_on_the_faster_way(monkeypatch, work, team_seconds, winner):
    monkeypatch.setattr(threads, "available_threads", lambda: 2)
    tuner, done = ThreadTuner(work, 2), {1: 0, 2: 0}
    for _ in range(60):
        count, batches = tuner.next_call()
        tuner.record(count, 1e-5 * batches * (team_seconds if count > 1 else 1), batches)
        done[count] += batches
    assert done[winner] > 0.95 * sum(done.values())


def test_an_activation_from_no_module_works_in_a_second_process():
    source = """
from fastmlp.nn.activations import derivative_of
def doubled(z): return 2 * z
derivative_of(doubled)(lambda z, a: 0 * z + 2)
"""
    for _ in range(2):
        python(f"""
            import fastmlp
            exec({source!r}, {{"__name__": "nowhere"}})
            net = fastmlp.Network.from_thetas([[[0, 1]], [[0, 1]]], "doubled", "linear")
            assert net.forward([[3.0]]) == 6
        """)


def test_a_source_file_that_changes_after_import_does_not_spoil_the_cache(package):
    callee = package / "nn/activations.py"
    edit = f"""
import pathlib, fastmlp.nn.network
path = pathlib.Path({str(callee)!r})
path.write_text(path.read_text().replace("1 / (1 + exp(-z))", "3 / (1 + exp(-z))"))
"""
    runs = [
        python(code, cwd=package.parent, NUMBA_CACHE_DIR=None) for code in (edit + FORWARD, FORWARD)
    ]
    assert [float(done.stdout) for done in runs] == [0.5, 1.5]
