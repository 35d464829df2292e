"""Checking a table's numbers against those of training."""

import warnings
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fastmlp.arrays import Features, to_dense
from fastmlp.data.schema import Numeric, Schema
from fastmlp.errors import DataWarning, in_column

_SAMPLE = 2000  # rows


class Range(Protocol):
    """A column's least and greatest value, and whether it had missing ones."""

    position: int
    low: float
    high: float
    has_missing: bool


class Ranges:
    """The ranges of some columns."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self.by_position = {each.position: each for each in ranges}
        self._positions = np.array([each.position for each in ranges], np.intp)
        margins = [each.high / 2 - each.low / 2 for each in ranges]
        self._low = np.array([r.low - m for r, m in zip(ranges, margins, strict=True)])
        self._high = np.array([r.high + m for r, m in zip(ranges, margins, strict=True)])

    def check(self, X: Features, schema: Schema, warn: bool) -> None:
        """Refuse infinities, and warn of numbers that lie far outside. Later dates are usual."""
        X = to_dense(X)
        if X.dtype.kind == "f" and np.isinf(X).any():
            for at in self.by_position:
                with in_column(schema.name(at)):
                    Numeric().parse(X[:, at])
        if not warn:
            return
        sample = X[:: 1 + len(X) // _SAMPLE, self._positions]
        is_far = (sample < self._low) | (sample > self._high)
        for k in np.flatnonzero(is_far.sum(axis=0) > len(sample) / 5):
            known = self.by_position[self._positions[k]]
            if known.position < schema.width and isinstance(schema[known.position], Numeric):
                message = (
                    f"column {schema.name(known.position)!r} lies far outside its training range, "
                    f"{known.low:g} to {known.high:g}, with values such as "
                    f"{sample[is_far[:, k], k][0]:g}. Is it in other units?"
                )
                warnings.warn(message, DataWarning, stacklevel=2)
