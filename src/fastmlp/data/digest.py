"""A hash of data, by which checkpoints, sweeps and models know it again."""

from typing import Any

import numpy as np
import xxhash

from fastmlp.arrays import is_sparse
from fastmlp.data.table import as_table


def digest(*things: Any) -> str:
    """A hash of arrays, frames, sparse matrices and plain values."""
    hasher = xxhash.xxh3_128()
    for thing in things:
        if hasattr(thing, "columns"):
            thing = digest(
                as_table(thing).names, *(thing[name].to_numpy() for name in thing.columns)
            )
        elif is_sparse(thing):
            thing = digest(thing.data, thing.indices, thing.indptr)
        if isinstance(thing, np.ndarray) and thing.dtype.kind in "buif":
            hasher.update(np.ascontiguousarray(thing).data)
            thing = thing.shape
        hasher.update(repr(thing.tolist() if isinstance(thing, np.ndarray) else thing).encode())
    return hasher.hexdigest()
