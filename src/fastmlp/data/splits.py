"""Setting rows aside: stratified folds, and a bounded sample of large data."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.text import factorize
from fastmlp.errors import check_range

# Rows to train on, and rows to set aside. Every stratum keeps at least one row for training.
Split: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int64]]
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 6_000_000


def folds(strata: NDArray[np.integer], fraction: float, count: int, seed: int) -> list[Split]:
    """`count` splits that each set a fraction aside, and overlap as little as they can."""
    check_range("the held-out fraction", fraction, 0, 1)
    random, splits = np.random.default_rng(seed), list[Split]()
    while len(splits) < count:
        order = random.permutation(len(strata))
        order = order[np.argsort(strata[order], kind="stable")]
        _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
        # Evenly spaced rows of this order keep the strata in proportion.
        places = np.arange(len(order)) * fraction + 1e-9
        for fold in range(
            min(count - len(splits), int(1 / fraction + 1e-9) if fraction else count)
        ):
            aside = (places + fold * fraction) % 1 < fraction
            aside[starts[np.add.reduceat(aside, starts, dtype=np.int64) == sizes]] = False
            splits.append((np.sort(order[~aside]), np.sort(order[aside])))
    return splits


def strata_of(y_true: NDArray[Any]) -> NDArray[np.integer]:
    """What a split should keep in proportion: the classes, or ranges of a numeric target."""
    if y_true.ndim == 1:
        return y_true
    totals = y_true.sum(axis=1) if y_true.dtype == bool else y_true[:, 0]
    ranks = np.argsort(np.argsort(totals, kind="stable"))
    return ranks * max(1, min(50, len(y_true) // 20)) // len(y_true)


def class_codes(y: NDArray[Any]) -> NDArray[np.integer]:
    """A number for each row's class, or for the first of its labels."""
    y = y if y.ndim == 1 else y[:, 0]
    return factorize(y.tolist())[1] if y.dtype == object else np.unique(y).searchsorted(y)


def sample_rows(rows: int, width: int, classes: Any, seed: int) -> NDArray[np.int64]:
    """A uniform sample of bounded size, with a row of each class added."""
    size = min(rows, max(1000, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)))
    chosen = np.random.default_rng(seed).choice(rows, size, replace=False)
    if classes is None:
        return np.sort(chosen)
    examples = np.zeros(classes.max() + 1, np.int64)
    examples[classes] = np.arange(rows)
    return np.union1d(chosen, examples[:size])
