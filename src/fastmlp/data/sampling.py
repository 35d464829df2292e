"""A bounded sample of large data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.data.text import factorize_array

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 6_000_000


def class_codes(y: Array) -> NDArray[np.integer]:
    """A number for each row's class, or for the first of its labels."""
    return factorize_array(y if y.ndim == 1 else y[:, 0])[1]


def sample_rows(rows: int, width: int, classes: Any, seed: int) -> NDArray[np.int64]:
    """A uniform sample of bounded size, with a row of each class added."""
    size = min(rows, max(1000, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)))
    chosen = np.random.default_rng(seed).choice(rows, size, replace=False)
    if classes is None:
        return np.sort(chosen)
    examples = np.zeros(classes.max() + 1, np.int64)
    examples[classes] = np.arange(rows)
    return np.union1d(chosen, examples[:size])
