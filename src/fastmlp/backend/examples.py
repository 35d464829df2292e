"""Rows of data, checked and in a form that the kernels can read in place."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.arrays import (
    Array,
    Features,
    Indices,
    as_numbers,
    check_finite,
    check_weights,
    is_sparse,
    with_contiguous_rows,
)
from fastmlp.backend.architecture import Architecture
from fastmlp.backend.kernels.batches import Source
from fastmlp.backend.kernels.sparse import Sparse


class Density(NamedTuple):
    """How many entries a sparse matrix has: in a mean row, in its longest, and in all."""

    mean: int
    longest: int
    total: int


def check_features(X: Features, inputs: int) -> Features:
    """X as an array or compressed sparse rows, with a column for each input."""
    X = X.tocsr() if is_sparse(X) else as_numbers("X", X)
    if X.ndim != 2 or X.shape[1] != inputs:
        ones = " Leave out the column of ones." if X.shape[1:] == (inputs + 1,) else ""
        raise ValueError(
            f"X must have a row per example and {inputs} columns; its shape is {X.shape}.{ones}"
        )
    return X


class Examples:
    """Rows for networks of these `sizes`, of which the first and last count, and this precision.

    Bytes stay bytes, and sparse rows stay sparse. The kernels check that X is finite as they read
    it, which spares a pass over the data.

    Attributes:
        Y: The targets, with a column per output. Or else `classes` has each row's output number.
        weights: None, or a weight for each row.
        scaling: None, or two rows: what to subtract from each column of X, and what to multiply by.
    """

    def __init__(
        self,
        sizes: tuple[int, ...],
        dtype: np.dtype[np.floating],
        X: Features,
        Y: ArrayLike | None = None,
        classes: Array | None = None,
        weights: ArrayLike | None = None,
        scaling: Array | None = None,
    ) -> None:
        self.X = X = check_features(X, sizes[0])
        self.rows: int = X.shape[0]
        self._sizes, self._dtype = (sizes[0], sizes[-1]), dtype
        self._source = source = Source(values=np.empty((0, 0), dtype))
        self._density: Density | None = None
        self.Y, self.classes, self.weights, self.scaling = None, None, None, None
        if scaling is not None:
            self.scaling = source.scaling = with_contiguous_rows(scaling.reshape(2, -1), dtype)
            check_features(self.scaling, sizes[0])
        if is_sparse(X):
            self._take_sparse(X)
        elif X.dtype == np.uint8:
            source.pixels = with_contiguous_rows(X, np.uint8)
        else:
            source.values = with_contiguous_rows(X, dtype)
        if self.rows == 0 and (Y is not None or classes is not None):
            raise ValueError("X has no rows")
        if Y is not None:
            self.Y = source.targets = self._checked_targets(as_numbers("Y", Y))
        if classes is not None:
            if classes.shape != (self.rows,) or not 0 <= classes.min() <= classes.max() < sizes[-1]:
                raise ValueError(f"classes must be {self.rows} numbers from 0 to {sizes[-1] - 1}")
            self.classes = source.classes = with_contiguous_rows(classes, np.int32)
        if weights is not None:
            self.weights = check_weights(weights, self.rows)
            source.row_weights = with_contiguous_rows(self.weights, dtype)
        self.total_weight = float(self.rows if self.weights is None else self.weights.sum())

    def _take_sparse(self, X: Features) -> None:
        if self.scaling is not None and self.scaling[0].any():
            raise ValueError("sparse rows cannot be centred")
        starts, columns = X.indptr.astype(np.int64, copy=False), X.indices
        lengths, total = np.diff(starts), min(len(columns), len(X.data))
        is_whole = len(lengths) == self.rows and starts[0] == 0 and starts[-1] <= total
        least = min(lengths.min(initial=0), columns.min(initial=0))
        if not is_whole or least < 0 or columns.max(initial=0) >= X.shape[1]:
            raise ValueError("X is a damaged sparse matrix: its indices are out of range")
        self._density = Density(1 + total // max(self.rows, 1), int(lengths.max(initial=0)), total)
        self._source.sparse = Sparse(
            starts=starts,
            columns=with_contiguous_rows(columns, np.int32),
            values=with_contiguous_rows(as_numbers("X", X.data), self._dtype),
        )

    def _checked_targets(self, Y: Array) -> Array:
        shape = self.rows, self._sizes[-1]
        if Y.shape == (self.rows,) and shape[1] == 1:
            Y = Y[:, None]
        if Y.shape != shape:
            hint = " For class numbers from 0, use numpy.eye(outputs)[y]." * (Y.size == self.rows)
            raise ValueError(
                f"Y must have a row per row of X and a column per output, {shape}; "
                f"its shape is {Y.shape}.{hint}"
            )
        check_finite("Y", Y, self._dtype)
        return with_contiguous_rows(Y, self._dtype)

    @property
    def nonzeros(self) -> int | None:
        """The entries in a mean row, if the rows are sparse."""
        return self._density and self._density.mean

    def subset(
        self, rows: Indices | slice, X: Features = None, scaling: Array | None = None
    ) -> Examples:
        """A copy of some rows, with other features and scaling if those are given."""
        Y, classes, weights = (
            a if a is None else a[rows] for a in (self.Y, self.classes, self.weights)
        )
        X, scaling = (self.X[rows], self.scaling) if X is None else (X, scaling)
        return Examples(self._sizes, self._dtype, X, Y, classes, weights, scaling)

    def weight_of(self, rows: Indices) -> float:
        """The summed weight of some rows."""
        return len(rows) if self.weights is None else float(self.weights[rows].sum())

    def check_fits(self, net: Architecture) -> None:
        """Raise unless a network can be trained or scored on these examples."""
        if (*self._sizes, self._dtype) != (net.sizes[0], net.sizes[-1], net.dtype):
            raise ValueError("the examples were prepared for another shape of network")
        if self.Y is None and self.classes is None:
            raise ValueError("the targets Y are missing")

    def __reduce__(self) -> tuple[object, ...]:
        arrays = self.X, self.Y, self.classes, self.weights, self.scaling
        return Examples, (self._sizes, self._dtype, *arrays)
