"""Independent jobs through joblib: on threads, unless the user has chosen another backend."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastmlp.engine import threads


def is_remote() -> bool:
    """Whether joblib has been told to use other processes, which share no memory with this one."""
    from joblib.parallel import get_active_backend

    return not getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)


def run_all(function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
    """Each job's number and `function(*job)`, as they finish. Each job has one thread."""
    from joblib import Parallel, delayed

    workers = -1 if is_remote() else min(threads.available(), len(jobs))
    if workers == 1:
        yield from enumerate(function(*job) for job in jobs)
        return
    calls = (delayed(_alone)(number, function, *job) for number, job in enumerate(jobs))
    yield from Parallel(workers, prefer="threads", return_as="generator_unordered", batch_size=1)(calls)


def _alone(number: int, function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    with threads.use_threads(1):
        return number, function(*arguments)
