"""How the threads of one call start together, wait for each other, and finish."""

from fastmlp.backend.jit.compiler import inline, kernel
from fastmlp.backend.jit.cpu import (
    FLUSH_SUBNORMALS,
    atomic_load,
    atomic_store,
    get_float_mode,
    pause,
    set_float_mode,
    sleep,
    yield_core,
)
from fastmlp.backend.jit.structs import IntegerMatrix, Struct

# A wait spins, then yields its core, then sleeps, since the thread awaited may have no core.
_SPINS, _YIELDS = 1000, 2000
COUNTS_PER_CALL = 2**32  # counters only ever rise, so each call starts them from a multiple of this
SHUTDOWN = -1


class ThreadGroup(Struct):
    """One thread's place in a group of threads that share a barrier."""

    rank: int
    size: int
    count: int
    counters: IntegerMatrix  # a row for each thread, in which it publishes its `count`


@inline
def share(group: ThreadGroup, items: int) -> tuple[int, int]:
    """The start and stop of this thread's share of some items."""
    if group.size == 1:
        return 0, items
    return items * group.rank // group.size, items * (group.rank + 1) // group.size


@inline
def _back_off(attempt: int) -> None:
    if attempt < _SPINS:
        pause()
    elif attempt < _SPINS + _YIELDS:
        yield_core()
    else:
        sleep()


@kernel
def _wait_for(counters: IntegerMatrix, rank: int, count: int) -> bool:
    """Wait until a thread's counter reaches `count`. False if the pool was shut down instead."""
    attempt, seen = 0, atomic_load(counters, rank)
    while SHUTDOWN < seen < count:
        _back_off(attempt)
        attempt, seen = attempt + 1, atomic_load(counters, rank)
    return bool(seen != SHUTDOWN)


@inline
def barrier(group: ThreadGroup) -> None:
    """Wait until the whole group is here.

    This is the dissemination barrier of Hensgen, Finkel and Manber (1988). In each round a thread
    waits for one other, twice as far away as the last, so n threads need log2(n) rounds.
    """
    distance = 1
    while distance < group.size:
        group.count += 1
        atomic_store(group.counters, group.rank, group.count)
        other = group.rank - distance
        _wait_for(group.counters, other + group.size if other < 0 else other, group.count)
        distance *= 2


@kernel
def enter(world: ThreadGroup, counters: IntegerMatrix, rank: int, size: int, call: int) -> int:
    """Join the group of all the call's threads. Gives the mode for `leave` to restore, or SHUTDOWN.

    Workers start only once the caller is in compiled code, where Ctrl-C cannot make it leave them.
    """
    world.counters, world.rank, world.size, world.count = (
        counters,
        rank,
        size,
        call * COUNTS_PER_CALL,
    )
    if rank == 0 and size > 1:
        atomic_store(counters, 0, world.count)
    if rank > 0 and not _wait_for(counters, 0, world.count):
        return SHUTDOWN
    mode: int = get_float_mode()
    set_float_mode(mode | FLUSH_SUBNORMALS)
    return mode


@kernel
def leave(world: ThreadGroup, mode: int) -> None:
    """End a call. Workers stay awake for a millisecond, as waking one costs as much as a small epoch."""
    set_float_mode(mode)
    # The caller may reuse `world` as soon as every worker has published, so it is read only before.
    counters, rank, size, last = world.counters, world.rank, world.size, world.count + 1
    if rank == 0:
        for other in range(1, size):
            _wait_for(counters, other, last)
        return
    atomic_store(counters, rank, last)
    for attempt in range(_SPINS + _YIELDS):
        if atomic_load(counters, 0) > last:
            break
        _back_off(attempt)
