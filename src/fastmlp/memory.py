"""Keeping jobs within the machine's memory."""

import functools
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmlp.arrays import Array

BLOCK_BYTES = 2**26  # of data too large to hold at once
_WORKING_BYTES = 2**24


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


def block_slices(rows: int, width: int) -> Iterator[slice]:
    """Consecutive blocks of a table, each of a bounded size."""
    step = max(1, BLOCK_BYTES // (8 * max(width, 16)))
    return (slice(top, min(top + step, rows)) for top in range(0, rows, step))


def in_blocks(rows: int, row_bytes: int, function: Callable[[slice], Array]) -> Array:
    """Join the results for slices of the rows, so that the memory in between stays small."""
    step = max(1, _WORKING_BYTES // row_bytes)
    first = function(slice(0, min(step, rows)))
    if rows <= step:
        return first
    out = np.empty((rows, *first.shape[1:]), first.dtype)
    out[:step] = first
    for top in range(step, rows, step):
        out[top : top + step] = function(slice(top, min(top + step, rows)))
    return out


def release(*arrays: Any) -> None:
    """Let go of mapped files' pages. They stay in the system's cache, but not on this process's account."""
    for array in arrays:
        while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
            array = array.base
        # A copy-on-write map would lose its owner's edits.
        if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            array.base.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]
