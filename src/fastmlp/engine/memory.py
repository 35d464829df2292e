"""Arrays as the kernels need them: aligned, and safe to read a little past the end."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

LINE = 64  # bytes in a cache line, and in the widest vector


def zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """A flat array that starts on a cache line and has a spare one after it."""
    size = np.dtype(dtype).itemsize
    block = np.zeros(count + 3 * LINE // size, dtype)
    start = -block.ctypes.data % LINE // size
    return block[start : start + count]


def padded(count: int, dtype: DTypeLike) -> int:
    """`count` rounded up to whole cache lines."""
    line = LINE // np.dtype(dtype).itemsize
    return -(-count // line) * line


def matrix(rows: int, columns: int, dtype: DTypeLike, ones: bool = False) -> NDArray[Any]:
    """A matrix whose rows start on cache lines, after a column of ones if asked."""
    line = LINE // np.dtype(dtype).itemsize
    # An odd number of lines from row to row spreads a column over all the cache's sets.
    stride = (padded(columns + ones, dtype) // line | 1) * line
    flat = zeros(rows * stride + line, dtype)[line - ones :]
    result = flat[: rows * stride].reshape(rows, stride)[:, : columns + ones]
    if ones:
        result[:, 0] = 1
    return result
