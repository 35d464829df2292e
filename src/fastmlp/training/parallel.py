"""Independent jobs through joblib: on threads, unless the user has chosen another backend."""

import contextlib
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from fastmlp.backend import (
    ThreadBudget,
    autocast,
    available_threads,
    is_autocast_enabled,
    use_threads,
)

Jobs = Sequence[tuple[object, ...]]
_PATIENCE = 60  # seconds without a result, after which a cluster must have a worker


def _backend() -> Any:
    from joblib.parallel import get_active_backend

    return get_active_backend(prefer="threads")[0]


def is_remote() -> bool:
    """Whether joblib has been told to use other processes, which share no memory with this one."""
    return not getattr(_backend(), "supports_sharedmem", False)


def locally() -> contextlib.AbstractContextManager[object]:
    """A context in which jobs stay in this process, so that a worker does not hand its work on."""
    from joblib import parallel_config

    return parallel_config("threading")


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Run the block's sweeps and ensembles on the Dask scheduler at this address, if one is given."""
    if address is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            'a scheduler needs Dask: install fastmlp with its extra, ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=10)
    except OSError:
        raise ValueError(f"no Dask scheduler answers at {address}") from None
    with client, parallel_config("dask"):
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError:
            raise ValueError(f"the scheduler at {address} has no workers") from None
        yield


def run_all[T](
    function: Callable[..., T], shared: object, jobs: Jobs, lost: Any = None
) -> Iterator[tuple[int, T]]:
    """Each job's number and `function(shared, *job)`, as they finish. They share the threads.

    A job that keeps killing Dask's workers gives `lost`, or if that is None, an error.
    """
    function = partial(_with_autocast, is_autocast_enabled(), function)
    is_sent = len(jobs) > 1 and is_remote()
    if is_sent and (client := getattr(_backend(), "client", None)):
        yield from _on_dask(client, function, shared, jobs, lost)
    elif (workers := min(available_threads(), len(jobs))) <= 1:
        yield from enumerate(function(shared, *job) for job in jobs)
    else:
        from joblib import Parallel, delayed

        budget = ThreadBudget(len(jobs))
        run = _alone if is_sent else partial(_sharing, budget)
        calls = (delayed(run)(number, function, shared, *job) for number, job in enumerate(jobs))
        kind = "generator_unordered" if _backend().supports_return_generator else "list"
        try:
            yield from Parallel(workers, prefer="threads", return_as=kind, batch_size=1)(calls)
        finally:
            budget.is_cancelled = True  # after an error or Ctrl-C, some are still running


def _on_dask[T](
    client: Any, function: Callable[..., T], shared: object, jobs: Jobs, lost: Any
) -> Iterator[tuple[int, T]]:
    """Straight to the backend's client: joblib would ignore a lone worker, and give up on a lost one."""
    from distributed import KilledWorker, wait

    # Scattered data lives only on workers, and spare copies are soon dropped. As a task's argument it
    # stays with the scheduler, so any worker can be lost at any moment.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        data = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
    futures = {
        client.submit(_alone, n, function, data, *job, pure=False): n for n, job in enumerate(jobs)
    }
    try:
        while futures:
            try:
                finished = wait(list(futures), _PATIENCE, "FIRST_COMPLETED").done
            except TimeoutError:
                if not client.nthreads():
                    raise ValueError("the cluster has lost all its workers") from None
                continue
            for future in finished:
                number = futures.pop(future)
                try:
                    yield future.result()
                except KilledWorker:
                    if lost is None:
                        raise ValueError(
                            "workers keep dying on this job; are they out of memory?"
                        ) from None
                    yield number, lost
    except CancelledError:
        raise ValueError("the scheduler was lost, or cancelled the work") from None
    finally:
        client.cancel([data, *futures])


def _with_autocast[T](enabled: bool | None, function: Callable[..., T], *arguments: object) -> T:
    """Another thread or process does not inherit the caller's context."""
    with autocast(enabled):
        return function(*arguments)


def _alone[T](number: int, function: Callable[..., T], *arguments: object) -> tuple[int, T]:
    with use_threads(1):
        return number, function(*arguments)


def _sharing[T](
    budget: ThreadBudget, number: int, function: Callable[..., T], *arguments: object
) -> tuple[int, T]:
    with budget.running(number):
        return number, function(*arguments)
