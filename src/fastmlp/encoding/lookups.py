"""The encoder for networks that begin with an embedding: each input is a row of its table."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Features, to_dense
from fastmlp.backend import Lookups
from fastmlp.data.schema import Schema
from fastmlp.encoding.ranges import Ranges
from fastmlp.encoding.words import WordScores
from fastmlp.memory import in_blocks


@dataclass
class NumberLookup:
    """A number's place among its `knots`, whose rows begin at `start`. It levels off outside them.

    Attributes:
        missing: The row of a missing value: one of its own if training had any, or else the median's.
        period: 0, or the length in days of the cycle that a date's place is taken in.
    """

    position: int
    knots: NDArray[np.float64]
    start: int
    missing: float
    low: float
    high: float
    has_missing: bool
    period: float = 0.0

    width = 1


@dataclass
class KeyLookup:
    """The inputs for each known value of a column, or each known pair with the `other` column.

    A category's one input is its own row. For target statistics, the inputs are the places of the
    value's means and count among their knots. The last of `rows` is for any other value.
    """

    position: int
    keys: NDArray[np.float64]
    rows: NDArray[np.float32]
    other: int | None = None

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return self.rows.shape[1]


@dataclass
class LookupEncoder:
    """For tables. The scores of each text column's `words` follow the schema's columns in its matrix."""

    parts: list[NumberLookup | KeyLookup]
    words: list[WordScores] = field(default_factory=list)

    scaling = None

    @cached_property
    def width(self) -> int:
        """The number of inputs."""
        return sum(part.width for part in self.parts)

    @cached_property
    def ranges(self) -> Ranges:
        """Those of the numbers and dates in training."""
        return Ranges([p for p in self.parts if isinstance(p, NumberLookup) and not p.period])

    @cached_property
    def _lookups(self) -> Lookups:
        lookups = Lookups()
        for part in self.parts:
            if isinstance(part, NumberLookup):
                lookups.add_number(part.position, part.knots, part.start, part.missing, part.period)
            else:
                lookups.add_keys(part.position, part.other, part.keys, part.rows)
        return lookups

    def check(self, X: Features, schema: Schema, warn: bool) -> None:
        """Refuse infinities, and warn of numbers far from training's."""
        self.ranges.check(X, schema, warn)

    def transform(self, X: Features) -> NDArray[np.float32]:
        """The inputs."""
        X = to_dense(X)
        if X.dtype == np.float64:
            return self._lookups(X)
        return in_blocks(len(X), 8 * X.shape[1], lambda rows: self._lookups(X[rows]))

    def __reduce__(self) -> tuple[object, ...]:
        return LookupEncoder, (self.parts, self.words)  # without the kernels' addresses
