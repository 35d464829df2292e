"""Weights of classes and rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmlp.arrays import Array
from fastmlp.encoding.targets import Classes, Target
from fastmlp.errors import check_range

type ClassWeight = str | Mapping[Any, float] | None


def class_weights(
    given: ClassWeight, target: Target, y_true: Array, weights: Array | None
) -> Array | None:
    """A weight for each class, from "balanced" or from a mapping of some labels."""
    if given is None:
        return None
    if not isinstance(target, Classes):
        raise ValueError("class_weight needs one class a row; use sample_weight")
    if isinstance(given, Mapping):
        result = np.ones(len(target.labels))
        classes = target.encode(np.array(list(given), object))
        for k, weight in zip(classes, given.values(), strict=True):
            check_range("a class's weight", weight, 0)
            result[k] = weight
        return result
    if given != "balanced":
        raise ValueError(f"class_weight must be 'balanced' or a dict; got {given!r}")
    return 1 / np.bincount(y_true, weights, len(target.labels)).clip(1e-300)


def row_weights(weights: Array | None, by_class: Array | None, y_true: Array) -> Array | None:
    """Each row's own weight times its class's, scaled to a mean of 1. None if there are neither."""
    if by_class is not None:
        weights = by_class[y_true] * (1 if weights is None else weights)
    return None if weights is None else weights / (weights.mean() or 1)
