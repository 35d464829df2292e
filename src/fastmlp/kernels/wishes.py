"""Memory that will soon be needed. Tiles fetch it while they multiply, which hides the wait.

The wishes are a stack of (address, span) rows under a row that counts them. Each tile takes one,
and spreads its requests evenly over the span.
"""

from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.crew import Seat
from fastmlp.kernels.llvm.cpu import address_of
from fastmlp.kernels.llvm.structs import Floats

MOST_WISHES = 256
SPAN = 10_240  # bytes; about what one tile has time for


@inline
def wish(seat: Seat, address: int, span: int) -> None:
    """Ask for some bytes, unless too much is asked for already."""
    wishes = seat.wishes
    if wishes[0, 0] < MOST_WISHES:
        wishes[0, 0] += 1
        wishes[wishes[0, 0], 0], wishes[wishes[0, 0], 1] = address, span


@kernel
def wish_for(seat: Seat, flat: Floats) -> None:
    """Ask for a contiguous array."""
    size = len(flat) * flat.itemsize
    for offset in range(0, size, SPAN):
        wish(seat, address_of(flat) + offset, min(SPAN, size - offset))
