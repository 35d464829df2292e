"""The prefetch queue: memory that will soon be needed. Tiles fetch it while they multiply.

Row 0 holds the number of requests, and each later row an address and a span. A tile takes the
newest request, and spreads its prefetch instructions evenly over that span.
"""

from fastmlp.backend.jit.compiler import inline, kernel
from fastmlp.backend.jit.cpu import address_of
from fastmlp.backend.jit.structs import Floats, IntegerMatrix

QUEUE_LENGTH = 256
SPAN = 10_240  # bytes; about what one tile has time for


@inline
def enqueue(queue: IntegerMatrix, address: int, span: int) -> None:
    """Request some bytes, unless the queue is full."""
    if queue[0, 0] < QUEUE_LENGTH:
        queue[0, 0] += 1
        queue[queue[0, 0], 0], queue[queue[0, 0], 1] = address, span


@kernel
def prefetch_array(queue: IntegerMatrix, flat: Floats) -> None:
    """Request a contiguous array."""
    size = len(flat) * flat.itemsize
    for offset in range(0, size, SPAN):
        enqueue(queue, address_of(flat) + offset, min(SPAN, size - offset))
