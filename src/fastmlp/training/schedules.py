"""The step size as a share of its peak, given the progress of training from 0 to 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WARM_UP = 0.05


def _warm_up(progress: NDArray[Any]) -> NDArray[Any]:
    return np.minimum(progress / _WARM_UP, 1)


SCHEDULES: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "constant": np.ones_like,
    "linear": lambda p: np.minimum(_warm_up(p), (1 - p) / (1 - _WARM_UP)),
    "cosine": lambda p: _warm_up(p) * (1 + np.cos(np.pi * p)) / 2,
}


def schedule(name: str, peak: float, steps: int) -> Callable[[int, int], NDArray[Any]]:
    """A run's step sizes, from the updates made so far and the number of batches to come."""
    return lambda done, count: (
        peak * SCHEDULES[name]((done + np.arange(count) + 0.5).clip(max=steps) / steps)
    )
