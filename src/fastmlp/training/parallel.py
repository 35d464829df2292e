"""Independent jobs through joblib: on threads, unless the user has chosen another backend."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastmlp.engine import threads


def _backend() -> Any:
    from joblib.parallel import get_active_backend

    return get_active_backend(prefer="threads")[0]


def is_remote() -> bool:
    """Whether joblib has been told to use other processes, which share no memory with this one."""
    return not getattr(_backend(), "supports_sharedmem", False)


def locally() -> Any:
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


def run_all(
    function: Callable[..., Any], shared: Any, jobs: Sequence[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """Each job's number and `function(shared, *job)`, as they finish. Each job has one thread."""
    workers = min(threads.available(), len(jobs)) if len(jobs) < 2 or not is_remote() else -1
    if workers in (0, 1):
        yield from enumerate(function(shared, *job) for job in jobs)
        return
    from joblib import Parallel, delayed

    if client := getattr(_backend(), "client", None):
        # Every Dask worker gets a copy at once, so losing one worker does not lose the data.
        shared = client.scatter(shared, broadcast=True, hash=False)
    calls = (delayed(_alone)(number, function, shared, *job) for number, job in enumerate(jobs))
    yield from Parallel(workers, prefer="threads", return_as="generator_unordered", batch_size=1)(
        calls
    )


def _alone(number: int, function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    with threads.use_threads(1):
        return number, function(*arguments)
