"""The worker threads that run a kernel beside its caller.

Numba's own thread pools kill forked children or abort under concurrent calls, so kernels release
the interpreter lock and run on ordinary Python threads.
"""

import _thread
import atexit
import os
import queue
import sys
import threading
from collections.abc import Callable

import numpy as np

from fastmlp.arrays import Indices
from fastmlp.backend.kernels.barrier import SHUTDOWN

MAX_THREADS = 64
NO_COUNTERS = np.zeros((1, 1), np.int64)  # for a kernel that is called without workers
_MOST_CALLS = 2**30  # the counters, which only rise, would overflow at twice as many
_Call = tuple[Callable[..., object], tuple[object, ...]]


def new_counters(threads: int) -> Indices:
    """A barrier's counters, two cache lines apart."""
    return np.zeros((threads, 16), np.int64)


class _Pool:
    """Workers that serve one caller at a time."""

    def __init__(self) -> None:
        self.counters, self.calls = new_counters(MAX_THREADS), 0
        self.workers: list[tuple[_thread.LockType, queue.SimpleQueue[_Call | None]]] = []

    def run(
        self, kernel: Callable[..., object], arguments: tuple[object, ...], size: int
    ) -> object:
        while len(self.workers) < size - 1:
            running, inbox = threading.Lock(), queue.SimpleQueue[_Call | None]()
            running.acquire()
            # `Thread.start` waits on a condition, which Ctrl-C can turn into a RuntimeError.
            _thread.start_new_thread(_serve, (running, inbox))
            self.workers.append((running, inbox))
        self.calls += 1
        for rank, (_, inbox) in enumerate(self.workers[: size - 1], 1):
            inbox.put((kernel, (*arguments, self.counters, rank, size, self.calls)))
        return kernel(*arguments, self.counters, 0, size, self.calls)

    def shut_down(self) -> None:
        self.counters[0, 0] = SHUTDOWN
        for _, inbox in self.workers:
            inbox.put(None)
        for running, _ in self.workers:
            running.acquire()  # waits until that worker has ended


def _serve(running: _thread.LockType, inbox: queue.SimpleQueue[_Call | None]) -> None:
    try:
        while call := inbox.get():
            call[0](*call[1])
            del call  # it holds the caller's data
    finally:
        running.release()


_idle: list[_Pool] = []
_busy: dict[int, int] = {}  # the threads in use, by caller


def busy_threads() -> int:
    """How many are running kernels, for all callers together."""
    return sum(_busy.copy().values())


def run(kernel: Callable[..., object], arguments: tuple[object, ...], size: int) -> object:
    """Call a kernel on `size` threads, of which this is the first, and give this one's result."""
    try:
        pool = _idle.pop()
    except IndexError:
        pool = _Pool()
    caller = threading.get_ident()
    try:
        _busy[caller] = size
        result = pool.run(kernel, arguments, size)
    except BaseException:
        pool.shut_down()
        raise
    finally:
        _busy.pop(caller, None)
    if pool.calls < _MOST_CALLS:
        _idle.append(pool)
    else:
        pool.shut_down()
    return result


@atexit.register
def _shut_down_all() -> None:
    while _idle:
        _idle.pop().shut_down()


def _forget_all() -> None:
    _idle.clear()
    _busy.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_all)  # threads do not survive a fork
