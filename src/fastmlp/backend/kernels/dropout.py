"""Dropout. Its random numbers are hashes of where they are used, so threads cannot change them."""

import numpy as np

from fastmlp.backend.jit.compiler import inline, kernel
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.vector import lanes, load, store, uniform_lanes, where


@inline
def fold_in(key: int, number: int) -> int:
    """A new random key from a key and a number, by the mixing function of SplitMix64."""
    x = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


@inline
def uniform(key: int, number: int) -> float:
    """A random number from 0 to 1."""
    return (fold_in(key, number) & 0xFFFFFF) / 2**24


@kernel
def dropout(A: Matrix, rate: float, key: int, top: int, left: int) -> None:
    """Zero a fraction of the block that starts at (top, left) in its layer, and scale up the rest.

    The same key drops the same places, which is how the backward pass finds them.
    """
    if rate == 0:
        return
    scale = 1 / (1 - rate)
    for row in range(len(A)):
        row_key = fold_in(key, top + row) + left
        for unit in range(0, A.shape[1], lanes(A)):
            is_dropped = uniform_lanes(A, row_key + unit) < rate
            store(A, row, unit, where(is_dropped, 0, scale * load(A, row, unit)))
