"""Threads that work on one thing together: who does which part, and how they wait for each other."""

from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.llvm.cpu import (
    FLUSH_SUBNORMALS,
    float_mode,
    give_way,
    nap,
    observe,
    pause,
    publish,
    set_float_mode,
)
from fastmlp.kernels.llvm.structs import Floats, IntegerMatrix, Integers, Struct

# A wait spins, then offers its core to others, then sleeps: the thread awaited may have no core.
_SPINS, _OFFERS = 1000, 2000
MEETINGS_PER_CALL = 2**28
DISMISSED = -1


class Seat(Struct):
    """One thread's place in a crew."""

    rank: int
    size: int
    meetings: int
    signals: IntegerMatrix  # a row per thread, holding the last meeting that it reached
    tiles: IntegerMatrix
    wishes: IntegerMatrix  # see wishes.py
    panel: Floats  # scratch for `matmul`
    steps: Integers  # likewise


@inline
def share(seat: Seat, count: int) -> tuple[int, int]:
    """The start and stop of this thread's part of `count` items."""
    if seat.size == 1:
        return 0, count
    return count * seat.rank // seat.size, count * (seat.rank + 1) // seat.size


@inline
def _wait(attempt: int) -> None:
    if attempt < _SPINS:
        pause()
    elif attempt < _SPINS + _OFFERS:
        give_way()
    else:
        nap()


@kernel
def meet(seat: Seat) -> None:
    """Wait until the whole crew is here."""
    if seat.size == 1:
        return
    seat.meetings += 1
    publish(seat.signals, seat.rank, seat.meetings)
    for other in range(seat.size):
        attempt = 0
        while observe(seat.signals, other) < seat.meetings:
            _wait(attempt)
            attempt += 1


@kernel
def begin(seat: Seat, signals: IntegerMatrix, rank: int, size: int, call: int) -> int:
    """Take a seat, and give the floating-point mode for `finish` to restore, or DISMISSED.

    Helpers start only once the leader is in compiled code, where Ctrl-C cannot make it leave them.
    """
    seat.signals, seat.rank, seat.size = signals, rank, size
    seat.meetings = call * MEETINGS_PER_CALL
    if rank == 0 and size > 1:
        publish(signals, 0, seat.meetings)
    attempt = 0
    while rank > 0 and observe(signals, 0) < seat.meetings:
        if observe(signals, 0) == DISMISSED:
            return DISMISSED
        _wait(attempt)
        attempt += 1
    mode: int = float_mode()
    set_float_mode(mode | FLUSH_SUBNORMALS)
    return mode


@kernel
def finish(seat: Seat, mode: int) -> None:
    """End a call. Helpers linger for a millisecond, as waking one costs as much as a small epoch."""
    set_float_mode(mode)
    # The seat may be reused as soon as the leader has left, so a helper's last act is to sign out.
    signals, rank, size, last = seat.signals, seat.rank, seat.size, seat.meetings + 1
    if rank > 0:
        publish(signals, rank, last)
        for attempt in range(_SPINS + _OFFERS):
            if observe(signals, 0) > last:
                break
            _wait(attempt)
        return
    for other in range(1, size):
        attempt = 0
        while observe(signals, other) < last:
            _wait(attempt)
            attempt += 1
