"""How many threads a call gets, and the helper threads that run it.

Numba's own thread pools kill forked children or abort under concurrent calls, so kernels release
the interpreter lock and run on ordinary Python threads.
"""

import atexit
import contextlib
import contextvars
import functools
import operator
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmlp.errors import check_range

MAX_THREADS = 64
_chosen: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)
_limit = contextvars.ContextVar("limit", default=MAX_THREADS)


@contextlib.contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the block's training and prediction on this many threads. None changes nothing.

    The count affects only speed: results are the same on any number of threads.
    """
    if count is not None:
        check_range("the number of threads", operator.index(count), 1, MAX_THREADS + 1)
    token = _chosen.set(count or _chosen.get())
    try:
        yield
    finally:
        _chosen.reset(token)


@contextlib.contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Use at most so many threads in the block. As in joblib, -1 is every core and -2 all but one.

    None is what `joblib.parallel_config` says, or else no limit.
    """
    if n_jobs is None and (joblib := sys.modules.get("joblib.parallel")) and not _in_worker():
        n_jobs = joblib.get_active_backend()[1]
    if n_jobs is not None and operator.index(n_jobs) == 0:
        raise ValueError("n_jobs cannot be 0; give a number of threads, or -1 for all the cores")
    limit = _limit.get() if n_jobs is None else n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
    token = _limit.set(max(limit, 1))
    try:
        yield
    finally:
        _limit.reset(token)


@functools.cache
def _cores() -> int:
    import joblib

    return joblib.cpu_count(only_physical_cores=True)  # heeds affinity and container quotas


def available() -> int:
    """The most threads that the caller may keep busy."""
    if chosen := _chosen.get():
        return chosen
    # joblib's process pools and Dask pass each worker its share of the cores in this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return min(int(limit), _cores(), MAX_THREADS, _limit.get())
    joblib = sys.modules.get("joblib.parallel")
    if joblib and joblib.get_active_backend()[0].nesting_level and _in_worker():
        return 1
    return min(_cores(), MAX_THREADS, _limit.get())


def _in_worker() -> bool:
    import multiprocessing

    is_main = threading.current_thread() is threading.main_thread()
    return not is_main or multiprocessing.parent_process() is not None


def is_chosen() -> bool:
    """Whether the caller has set the number of threads."""
    return _chosen.get() is not None


def count_for(worthwhile: int, possible: int = MAX_THREADS) -> int:
    """The threads for a call whose work repays `worthwhile` and can occupy `possible`."""
    if chosen := _chosen.get():
        return min(chosen, possible)
    if worthwhile <= 1:
        return 1
    return max(1, min(worthwhile, possible, available() - sum(_busy.copy().values())))


class _Team:
    """Helper threads that wait for calls from one leader at a time."""

    def __init__(self) -> None:
        self.signals = np.zeros((MAX_THREADS, 16), np.int64)  # two cache lines each
        self.calls = 0
        self.helpers: list[tuple[threading.Thread, queue.SimpleQueue[Any]]] = []

    def run(self, kernel: Callable[..., Any], arguments: tuple[Any, ...], size: int) -> Any:
        while len(self.helpers) < size - 1:
            inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
            helper = threading.Thread(target=_serve, args=(inbox,), name="fastmlp", daemon=True)
            helper.start()
            self.helpers.append((helper, inbox))
        self.calls += 1
        for rank, (_, inbox) in enumerate(self.helpers[: size - 1], 1):
            inbox.put((kernel, *arguments, self.signals, rank, size, self.calls))
        return kernel(*arguments, self.signals, 0, size, self.calls)

    def dismiss(self) -> None:
        from fastmlp.kernels.crew import DISMISSED

        self.signals[0, 0] = DISMISSED
        for _, inbox in self.helpers:
            inbox.put(None)
        for helper, _ in self.helpers:
            helper.join()


def _serve(inbox: queue.SimpleQueue[Any]) -> None:
    while call := inbox.get():
        call[0](*call[1:])
        del call  # it holds the caller's data


_idle: list[_Team] = []
_busy: dict[int, int] = {}  # the threads in use, by leader
ALONE = (np.zeros((1, 1), np.int64), 0, 1, 0)  # a kernel's last arguments, without helpers


def run(kernel: Callable[..., Any], arguments: tuple[Any, ...], size: int) -> Any:
    """Call a kernel on `size` threads, this one leading, and give the leader's result."""
    try:
        team = _idle.pop()
    except IndexError:
        team = _Team()
    leader = threading.get_ident()
    try:
        _busy[leader] = size
        result = team.run(kernel, arguments, size)
    except BaseException:
        team.dismiss()
        raise
    finally:
        _busy.pop(leader, None)
    _idle.append(team)
    return result


@atexit.register
def _dismiss_all() -> None:
    while _idle:
        _idle.pop().dismiss()


def _forget_all() -> None:
    _idle.clear()
    _busy.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_all)  # threads do not survive a fork
