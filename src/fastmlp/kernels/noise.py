"""Dropout. Its random numbers are hashes of where they are used, so threads cannot change them."""

import numpy as np

from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.llvm.structs import Matrix
from fastmlp.kernels.llvm.vector import lanes, load, store, uniform, where


@inline
def mix(key: int, number: int) -> int:
    """A new key from a key and a number, with the mixing function of SplitMix64."""
    x = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


@inline
def chance(key: int, number: int) -> float:
    """A number from 0 to 1."""
    return (mix(key, number) & 0xFFFFFF) / 2**24


@kernel
def drop(A: Matrix, rate: float, key: int, top: int, left: int) -> None:
    """Zero a share of the block that starts at (top, left) in its layer, and scale up the rest.

    The same key drops the same places, which is how the backward pass finds them.
    """
    if rate == 0:
        return
    scale = 1 / (1 - rate)
    for row in range(len(A)):
        row_key = mix(key, top + row) + left
        for unit in range(0, A.shape[1], lanes(A)):
            dropped = uniform(A, row_key + unit) < rate
            store(A, row, unit, where(dropped, 0, scale * load(A, row, unit)))
