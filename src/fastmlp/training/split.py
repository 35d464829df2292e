"""Setting rows aside."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmlp.errors import check_range

# Row numbers to train on, and to set aside. Every group keeps at least one row for training.
Split: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int64]]


def folds(groups: NDArray[np.integer], share: float, count: int, seed: int) -> list[Split]:
    """`count` splits that each set a share aside, and overlap as little as they can."""
    check_range("the held-out share", share, 0, 1)
    random, splits = np.random.default_rng(seed), list[Split]()
    while len(splits) < count:
        order = random.permutation(len(groups))
        order = order[np.argsort(groups[order], kind="stable")]
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        # Evenly spaced rows of the grouped order keep the groups in proportion.
        places = np.arange(len(order)) * share + 1e-9
        for fold in range(min(count - len(splits), int(1 / share + 1e-9) if share else count)):
            aside = (places + fold * share) % 1 < share
            aside[starts[np.add.reduceat(aside, starts, dtype=np.int64) == sizes]] = False
            splits.append((np.sort(order[~aside]), np.sort(order[aside])))
    return splits


def groups_of(truth: NDArray[Any]) -> NDArray[np.integer]:
    """What a split should keep in proportion: the classes, or ranges of a numeric target."""
    if truth.ndim == 1:
        return truth
    totals = truth.sum(axis=1) if truth.dtype == bool else truth[:, 0]
    return (
        np.argsort(np.argsort(totals, kind="stable"))
        * max(1, min(50, len(truth) // 20))
        // len(truth)
    )
