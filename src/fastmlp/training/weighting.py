"""Weights of classes and rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.targets import Classes, Target
from fastmlp.errors import check_range


def class_weights(given: Any, target: Target, truth: NDArray[Any], weights: Any) -> NDArray[Any] | None:
    """A weight for each class, from "balanced" or from a mapping of some labels."""
    if given is None:
        return None
    if not isinstance(target, Classes):
        raise ValueError("class_weight needs one class a row; use sample_weight")
    if isinstance(given, Mapping):
        result = np.ones(len(target.labels))
        for k, weight in zip(target.truth(np.array(list(given), object)), given.values(), strict=True):
            check_range("a class's weight", weight, 0)
            result[k] = weight
        return result
    if given != "balanced":
        raise ValueError(f"class_weight must be 'balanced' or a dict; got {given!r}")
    return 1 / np.bincount(truth, weights)


def row_weights(weights: Any, by_class: NDArray[Any] | None, truth: NDArray[Any]) -> NDArray[Any] | None:
    """The two kinds of weight multiplied, and scaled to a mean of 1. None if all are equal."""
    if by_class is not None:
        weights = by_class[truth] * (1 if weights is None else weights)
    return None if weights is None or weights.min() == weights.max() > 0 else weights / (weights.mean() or 1)
