"""Learning rate schedules: the fraction of the peak rate, given the progress of training from 0 to 1."""

from collections.abc import Callable

import numpy as np

from fastmlp.arrays import Array

# From the number of updates so far and of batches to come: their learning rate, or one for each.
type Schedule = Callable[[int, int], Array | float]
_WARM_UP = 0.05


def _warm_up(progress: Array) -> Array:
    return np.minimum(progress / _WARM_UP, 1)


SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": np.ones_like,
    "linear": lambda p: np.minimum(_warm_up(p), (1 - p) / (1 - _WARM_UP)),
    "cosine": lambda p: _warm_up(p) * (1 + np.cos(np.pi * p)) / 2,
}


def schedule(name: str, peak: float, steps: int) -> Schedule:
    """One of `SCHEDULES`, over so many updates."""
    return lambda done, count: (
        peak * SCHEDULES[name]((done + np.arange(count) + 0.5).clip(max=steps) / steps)
    )
