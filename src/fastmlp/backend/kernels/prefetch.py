"""The prefetch queue: memory that will soon be needed. Tiles fetch it while they multiply.

Row 0 holds the number of requests. Each later row asks for cache lines: the address of the first,
the bytes from one to the next, and their number. Tiles take the newest request first.
"""

from fastmlp.backend.jit.compiler import inline, kernel
from fastmlp.backend.jit.cpu import address_of
from fastmlp.backend.jit.host import CACHE_LINE
from fastmlp.backend.jit.structs import IntegerMatrix, Matrix

QUEUE_LENGTH = 256
SPAN = 10_240  # bytes; about what one dense tile has time for


@inline
def enqueue(queue: IntegerMatrix, address: int, stride: int, lines: int) -> None:
    """Make a request, unless the queue is full."""
    if queue[0, 0] < QUEUE_LENGTH:
        queue[0, 0] += 1
        queue[queue[0, 0], 0], queue[queue[0, 0], 1], queue[queue[0, 0], 2] = address, stride, lines


@kernel
def prefetch_bytes(queue: IntegerMatrix, address: int, size: int) -> None:
    """Request contiguous memory."""
    for offset in range(0, size, SPAN):
        enqueue(queue, address + offset, CACHE_LINE, min(SPAN, size - offset) // CACHE_LINE + 1)


@kernel
def prefetch_block(queue: IntegerMatrix, block: Matrix) -> None:
    """Request a block of a matrix, or of a transposed one."""
    stored = block if block.strides[1] == block.itemsize else block.T
    if len(stored) and stored.shape[1]:
        for offset in range(0, stored.shape[1] * block.itemsize + CACHE_LINE, CACHE_LINE):
            enqueue(queue, address_of(stored) + offset, stored.strides[0], len(stored))
