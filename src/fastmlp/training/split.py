"""Setting rows aside."""

import numpy as np
from numpy.typing import NDArray

from fastmlp.errors import check_range


def hold_out(
    groups: NDArray[np.integer], share: float, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Row numbers to keep and to set aside, with each group in proportion. Each keeps a row."""
    check_range("the held-out share", share, 0, 1)
    order = np.random.default_rng(seed).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    # Taking evenly spaced rows of the grouped order spreads the rounding over the groups.
    aside = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    _, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    aside[starts[np.add.reduceat(aside, starts, dtype=np.int64) == counts]] = False
    return np.sort(order[~aside]), np.sort(order[aside])
