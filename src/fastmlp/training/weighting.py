"""Weights of classes and rows."""

from collections.abc import Callable, Mapping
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
            target.truth(np.array(list(given), object)), given.values(), strict=True
        ):
            check_range("a class's weight", weight, 0)
            result[k] = weight
        return result
    if given != "balanced":
        raise ValueError(f"class_weight must be 'balanced' or a dict; got {given!r}")
    return 1 / np.bincount(truth, weights)


def row_weights(weights: Any, by_class: Any, truth: NDArray[Any]) -> Callable[[Any, Any], Any]:
    """A function from any rows' weights and truth to their whole weight, whose mean on these is 1."""

    def product(weights: Any, truth: NDArray[Any]) -> Any:
        return (
            weights if by_class is None else by_class[truth] * (1 if weights is None else weights)
        )

    if weights is None and by_class is None:
        return product
    mean = product(weights, truth).mean() or 1
    return lambda weights, truth: product(weights, truth) / mean
