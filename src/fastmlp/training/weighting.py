"""Weights of classes and rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.targets import Classes, Target
from fastmlp.errors import check_range


def class_weights(
    given: Any, target: Target, truth: NDArray[Any], weights: Any
) -> NDArray[Any] | None:
    """A weight for each class, from "balanced" or from a mapping of some labels."""
    if given is None:
        return None
    if not isinstance(target, Classes):
        raise ValueError("class_weight needs one class a row; use sample_weight")
    if isinstance(given, Mapping):
        result = np.ones(len(target.labels))
        for k, weight in zip(
            target.encode(np.array(list(given), object)), given.values(), strict=True
        ):
            check_range("a class's weight", weight, 0)
            result[k] = weight
        return result
    if given != "balanced":
        raise ValueError(f"class_weight must be 'balanced' or a dict; got {given!r}")
    return 1 / np.bincount(truth, weights, len(target.labels)).clip(1e-300)


def row_weights(weights: Any, by_class: Any, y_true: NDArray[Any]) -> Any:
    """Each row's own weight times its class's, scaled to a mean of 1. None if there are neither."""
    if by_class is not None:
        weights = by_class[y_true] * (1 if weights is None else weights)
    return None if weights is None else weights / (weights.mean() or 1)
