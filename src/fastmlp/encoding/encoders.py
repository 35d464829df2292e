"""From the matrix that `Schema.transform` gives to a network's inputs."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, Features, is_sparse, to_dense
from fastmlp.data.schema import Schema
from fastmlp.encoding.columns import ColumnEncoder, DateEncoder, OneHotEncoder
from fastmlp.encoding.lookups import LookupEncoder
from fastmlp.encoding.ranges import Ranges
from fastmlp.errors import DataWarning
from fastmlp.memory import in_blocks


@dataclass
class MatrixEncoder:
    """For pixels and sparse rows. The kernels apply `scaling` as they read, so nothing is copied.

    Attributes:
        width: The number of inputs.
        scaling: Two rows: what to subtract from each input, and what then to multiply by.
        largest: The largest size of any value that counted in training, or 0 if unknown.
        used: The positions of the columns that are inputs, if not all are.
    """

    width: int
    scaling: Array | None = None
    largest: float = 0.0
    used: list[int] | None = None

    def check(self, X: Features, schema: Schema, warn: bool) -> None:
        """Warn of values on another scale. The kernels refuse infinities as they read."""
        if not (warn and self.largest and X.shape[0]) or self.scaling is None:
            return
        X, is_counted = self.transform(X[:: 1 + X.shape[0] // 64]), self.scaling[1] > 0
        values = X.data[is_counted[X.indices]] if is_sparse(X) else X[:, is_counted]
        size = float(np.abs(values).max(initial=0))
        is_small = not is_sparse(X) and 0 < size < self.largest / 100
        if is_small or 10 * self.largest < size < np.inf:
            message = f"values reach {size:g}, and did {self.largest:g} in training."
            warnings.warn(f"{message} In other units?", DataWarning, stacklevel=2)

    def transform(self, X: Features) -> Features:
        """The inputs, but for their scaling. A missing value is its column's mean."""
        X = X if self.used is None else X[:, self.used]
        centres = None if self.scaling is None else self.scaling[0]
        if is_sparse(X):
            return X.toarray() if centres is not None and centres.any() else X
        if centres is not None and X.dtype.kind == "f" and np.isnan(X.min(initial=0)):
            return np.where(np.isnan(X), centres, X)
        return X


@dataclass
class TableEncoder:
    """For a table and a network with no embedding: a part for each feature."""

    parts: list[ColumnEncoder]

    scaling = None

    @property
    def width(self) -> int:
        """The number of inputs."""
        return sum(part.width for part in self.parts)

    @cached_property
    def ranges(self) -> Ranges:
        """Those of the numbers and dates in training."""
        parts = (part for part in self.parts if not isinstance(part, OneHotEncoder))
        return Ranges([part.time if isinstance(part, DateEncoder) else part for part in parts])

    def check(self, X: Features, schema: Schema, warn: bool) -> None:
        """Refuse infinities, and warn of numbers far from training's."""
        self.ranges.check(X, schema, warn)

    def transform(self, X: Features) -> NDArray[np.float32]:
        """The inputs."""
        width = self.width

        def encode(rows: slice) -> NDArray[np.float32]:
            block = to_dense(X[rows])
            columns = np.ascontiguousarray(block.T, np.float64)
            out, start = np.empty((width, len(block)), np.float32), 0
            for part in self.parts:
                part.encode(columns[part.position], out[start : start + part.width])
                start += part.width
            return np.ascontiguousarray(out.T)

        return in_blocks(X.shape[0], 16 * width, encode)


Encoder = MatrixEncoder | TableEncoder | LookupEncoder
