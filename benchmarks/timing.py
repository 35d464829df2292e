"""What every benchmark shares: interleaved rounds, whole-process timing, and the verdict table."""

import functools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

DATA = Path(
    os.environ.get("FASTMLP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
).resolve()
geometric_mean = statistics.geometric_mean
FASTMLP = str(Path(sys.executable).with_name("fastmlp"))

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}

if "--avx2" in sys.argv:
    if not AVX2.items() <= os.environ.items():  # the libraries read these as they load
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)
elif pinned := {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ):
    sys.exit(f"Unset {' and '.join(sorted(pinned))}: they would hold the peers back.")


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(contenders, rounds=5, at_least=0.1, is_warm=False):
    """Each contender's median seconds per call, over rounds in which they take turns."""
    times = {name: [] for name in contenders}
    for function in () if is_warm else contenders.values():
        function()  # compiles, and warms the caches
    for _ in range(rounds):
        for name, function in contenders.items():
            getattr(function, "prepare", lambda: None)()
            time.sleep(0.1)  # the last contender's idle threads spin for a while
            start, calls = time.perf_counter(), 0
            while not calls or time.perf_counter() - start < at_least:
                function()
                calls += 1
            times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(values) for name, values in times.items()}


def on_threads(count, function):
    """`function` as a contender that has so many BLAS threads."""
    contender = functools.partial(function)
    contender.prepare = lambda: threadpool_limits(count, "blas")
    return contender


def command(*arguments, rounds=5, **environment):
    """The median seconds of a whole fastmlp process."""

    def run():
        variables = {**os.environ, **environment}
        subprocess.run(
            [FASTMLP, *map(str, arguments)], env=variables, check=True, capture_output=True
        )

    return statistics.median(seconds(run) for _ in range(rounds))


def verdict(what, value, unit="", at_least=None, at_most=None, detail=""):
    """Print one measurement against its target."""
    target, met = "", True
    if at_least is not None:
        target, met = f"target >= {at_least:g}{unit}", value >= at_least
    if at_most is not None:
        target, met = f"target <= {at_most:g}{unit}", value <= at_most
    print(
        f"{what:<52}{value:>9.4g}{unit:<4}{target:<20}{'' if met else 'MISSED':<8}{detail}",
        flush=True,
    )
