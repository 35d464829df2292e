"""Dropout. Its random numbers are hashes of where they are used, so threads cannot change them."""

import numpy as np

from fastmlp.backend.jit.compiler import inline, kernel
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.vector import filled, lanes, load, store, uniform_lanes, where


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
def dropout(A: Matrix, G: Matrix, rate: float, key: int, top: int, left: int) -> None:
    """Zero a fraction of the activations A and scale up the rest. Their derivatives G follow.

    A is the block of its layer that starts at row `top` and unit `left`. G may have no rows.
    """
    if rate == 0:
        return
    scale = filled(A, 1 / (1 - rate))
    for row in range(len(A)):
        row_key = fold_in(key, top + row) + left
        for unit in range(0, A.shape[1], lanes(A)):
            mask = where(uniform_lanes(A, row_key + unit) < rate, 0, scale)
            store(A, row, unit, mask * load(A, row, unit))
            if len(G):
                store(G, row, unit, mask * load(G, row, unit))
