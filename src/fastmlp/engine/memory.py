"""Arrays as the kernels need them: aligned, and safe to read a little past the end."""

import functools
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


@functools.cache
def _installed() -> int:
    import psutil

    return psutil.virtual_memory().total


def check_fits(what: str, size: int) -> None:
    """Refuse, before anything is allocated, a job that needs more bytes than the machine has."""
    if size > 2**28 and size > _installed():
        raise ValueError(
            f"{what} would need about {size / 1e9:,.1f} GB of memory, "
            f"and this machine has {_installed() / 1e9:,.1f} GB"
        )
