"""How many threads a call gets. The number affects only speed, never a result."""

import contextlib
import functools
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar

from fastmlp.backend.pool import MAX_THREADS, busy_threads
from fastmlp.errors import check_range

_fixed = ContextVar[int | None]("fixed", default=None)
_limit = ContextVar("limit", default=MAX_THREADS)
_share = ContextVar[Callable[[], int] | None]("share", default=None)  # of a `ThreadBudget`


@contextlib.contextmanager
def setting[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the block's training and prediction on this many threads. None changes nothing.

    The count affects only speed: results are the same on any number of threads.
    """
    if count is not None:
        check_range("the number of threads", operator.index(count), 1, MAX_THREADS + 1)
    with setting(_fixed, count or _fixed.get()), setting(_share, None if count else _share.get()):
        yield


def limit_threads(n_jobs: int | None) -> contextlib.AbstractContextManager[None]:
    """Use at most so many threads in the block. As in joblib, -1 is every core and -2 all but one.

    None is what `joblib.parallel_config` says, or else no limit. `use_threads` overrules any limit.
    """
    if n_jobs is None and (joblib := sys.modules.get("joblib.parallel")) and not _in_worker():
        n_jobs = joblib.get_active_backend()[1]
    if n_jobs is not None and operator.index(n_jobs) == 0:
        raise ValueError("n_jobs cannot be 0; give a number of threads, or -1 for all the cores")
    limit = _limit.get() if n_jobs is None else n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
    return setting(_limit, max(min(limit, _limit.get()), 1))


@functools.cache
def _cores() -> int:
    import joblib

    return joblib.cpu_count(only_physical_cores=True)  # heeds affinity and container quotas


def _in_worker() -> bool:
    import multiprocessing

    is_main = threading.current_thread() is threading.main_thread()
    return not is_main or multiprocessing.parent_process() is not None


def available_threads() -> int:
    """The most threads that the caller may keep busy."""
    if share := _share.get():
        return share() if is_fixed() else min(share(), _limit.get())
    if fixed := _fixed.get():
        return fixed
    # joblib's process pools and Dask pass each worker its share of the cores in this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return min(int(limit), _cores(), MAX_THREADS, _limit.get())
    joblib = sys.modules.get("joblib.parallel")
    if joblib and joblib.get_active_backend()[0].nesting_level and _in_worker():
        return 1
    return min(_cores(), MAX_THREADS, _limit.get())


def is_fixed() -> bool:
    """Whether the caller has set the number of threads."""
    return _fixed.get() is not None


def count_for(useful: int) -> int:
    """The threads for a call whose work repays so many."""
    if is_fixed() or _share.get():
        return min(available_threads(), MAX_THREADS if is_fixed() else max(useful, 1))
    return max(1, min(useful, available_threads() - busy_threads())) if useful > 1 else 1


class ThreadBudget:
    """Divides the caller's threads among jobs, such as an ensemble's members, that run side by side.

    Each call of a kernel asks anew, so the last jobs take over the threads of those that have ended.
    Once `is_cancelled` is set, that ends the jobs, which nothing else can do to a thread.
    """

    def __init__(self, jobs: int) -> None:
        threads, self._fixed, self.is_cancelled = available_threads(), _fixed.get(), False
        self._threads = _share.get() or (lambda: threads)  # that of a job may grow
        self._unfinished = list(range(jobs))

    def share(self, job: int) -> int:
        """A job's threads at this moment. The number never falls."""
        if self.is_cancelled:
            raise CancelledError
        unfinished = self._unfinished.copy()
        each, spare = divmod(self._threads(), len(unfinished))
        return each + (unfinished.index(job) < spare) if each else 1

    @contextlib.contextmanager
    def running(self, job: int) -> Iterator[None]:
        """The block in which a job runs, on whichever thread."""
        try:
            with (
                setting(_fixed, self._fixed),
                setting(_share, functools.partial(self.share, job)),
            ):
                yield
        finally:
            self._unfinished.remove(job)
