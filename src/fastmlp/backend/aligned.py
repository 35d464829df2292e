"""Arrays as the kernels need them: aligned, and safe to read a little past the end."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastmlp.arrays import Array
from fastmlp.backend.jit.host import CACHE_LINE
from fastmlp.backend.jit.structs import data_address


def line_length(dtype: DTypeLike) -> int:
    """How many numbers fit in a cache line, which is also the widest vector."""
    return CACHE_LINE // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike) -> int:
    """`count` rounded up to whole cache lines."""
    return count + -count % line_length(dtype)


def aligned_zeros(count: int, dtype: DTypeLike, allocate: Callable[..., Array] = np.zeros) -> Array:
    """A flat array that starts on a cache line and has a spare one after it."""
    block = allocate(count + 3 * line_length(dtype), dtype)
    start = -data_address(block) % CACHE_LINE // block.itemsize
    return block[start : start + count]


aligned_empty = partial(aligned_zeros, allocate=np.empty)


def aligned_matrix(rows: int, columns: int, dtype: DTypeLike, ones: bool = False) -> Array:
    """A matrix whose rows start on cache lines, after a column of ones if asked."""
    line = line_length(dtype)
    # An odd number of lines from row to row spreads a column over all the cache's sets.
    stride = (-(-(columns + ones) // line) | 1) * line
    flat = aligned_zeros(rows * stride + line, dtype)[line - ones :]
    result = flat[: rows * stride].reshape(rows, stride)[:, : columns + ones]
    if ones:
        result[:, 0] = 1
    return result
