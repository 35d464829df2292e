"""Data, checked and in a form that the kernels can read in place."""

import functools
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.data.table import is_sparse
from fastmlp.engine.layout import Architecture, Density
from fastmlp.kernels.batches import Source
from fastmlp.kernels.sparse import Sparse

NO_SOURCE = Source()


def as_numbers(name: str, values: ArrayLike) -> NDArray[Any]:
    """An array of real numbers."""
    array = np.asarray(values)
    if array.dtype.kind == "O":
        array = array.astype(np.float64)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def check_features(X: Any, inputs: int) -> Any:
    """X as an array or compressed sparse rows, with a column for each input."""
    X = X.tocsr() if is_sparse(X) else as_numbers("X", X)
    if X.ndim != 2 or X.shape[1] != inputs:
        ones = " Leave out the column of ones." if X.shape[1:] == (inputs + 1,) else ""
        raise ValueError(
            f"X must have a row per example and {inputs} columns; its shape is {X.shape}.{ones}"
        )
    return X


def readable(X: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """X itself if it has this dtype and contiguous rows, and otherwise a copy that has."""
    if X.dtype == dtype and X.strides[-1] == X.itemsize:
        return X
    with np.errstate(over="ignore"):  # what overflows is reported, with its place, as not finite
        return np.ascontiguousarray(X, dtype)


def refuse_non_finite(name: str, values: Any, dtype: Any, offset: int = 0) -> NoReturn:
    """Raise an error that names the first value that is NaN or infinite at this precision."""
    compressed = values.tocsr() if is_sparse(values) else None
    values = values if compressed is None else compressed.data
    step = max(1, 2**20 // values[0].size)
    for top in range(0, len(values), step):
        block = values[top : top + step]
        if len(bad := np.argwhere(~np.isfinite(readable(block, dtype)))):
            value, row, column = block[tuple(bad[0])], top + bad[0][0], bad[0][1:]
            if compressed is not None:
                row, column = (
                    compressed.indptr.searchsorted(row, "right") - 1,
                    [compressed.indices[row]],
                )
            what = (
                "NaN" if np.isnan(value) else f"infinity or a value too large for {dtype} ({value})"
            )
            place = f"row {offset + row}" + "".join(f", column {c}" for c in column)
            raise ValueError(f"Input {name} contains {what} at {place} (counting from 0)")
    raise ValueError(f"Input {name} contains a value too large for {dtype} after scaling")


def check_finite(name: str, values: Any, dtype: Any) -> None:
    """Raise, with its place, if any value is NaN or infinite at this precision."""
    stored = values.data if is_sparse(values) else values
    if stored.dtype.kind == "f" and stored.size:
        largest = float(np.finfo(dtype).max)
        if not -largest <= float(stored.min()) <= float(stored.max()) <= largest:
            refuse_non_finite(name, values, dtype)


class Features:
    """Rows of inputs as the kernels take them. Bytes stay bytes, and sparse rows stay sparse.

    `scaling` has two rows: what to subtract from each column of X, and what then to multiply by.
    The kernels check that X is finite as they read it, which spares a pass over the data.
    """

    def __init__(self, net: Architecture, X: Any, scaling: NDArray[Any] | None = None) -> None:
        self.X = X = check_features(X, net.sizes[0])
        self.rows: int = X.shape[0]
        self.source = Source(values=np.empty((0, 0), net.dtype))
        self.density: Density | None = None
        if is_sparse(X):
            self._compress(X, net.dtype)
            if scaling is not None and scaling[0].any():
                raise ValueError("sparse rows cannot be centred")
        elif X.dtype == np.uint8:
            self.source.pixels = readable(X, np.uint8)
        else:
            self.source.values = readable(X, net.dtype)
        if scaling is not None:
            self.source.scaling = readable(scaling.reshape(2, X.shape[1]), net.dtype)

    @functools.cached_property
    def has_zeros(self) -> bool:
        """Whether a sample says that skipping zeros pays: several rows must be zero at once."""
        scaling = vars(self.source).get("scaling")
        if self.density or self.rows < 96 or (scaling is not None and scaling[0].any()):
            return False
        sample = self.X[:: self.rows // 24][:24].reshape(4, 6, -1)
        return bool(sample.any(axis=1).mean() < 0.6)

    def _compress(self, X: Any, dtype: np.dtype[Any]) -> None:
        starts, columns = X.indptr.astype(np.int64, copy=False), X.indices
        lengths, total = np.diff(starts), min(len(columns), len(X.data))
        is_whole = len(lengths) == self.rows and starts[0] == 0 and starts[-1] <= total
        if (
            not is_whole
            or min(lengths.min(initial=0), columns.min(initial=0)) < 0
            or columns.max(initial=0) >= X.shape[1]
        ):
            raise ValueError("X is a damaged sparse matrix: its indices are out of range")
        self.density = Density(1 + total // max(self.rows, 1), int(lengths.max(initial=0)), total)
        self.source.sparse = Sparse(
            starts=starts,
            columns=readable(columns, np.int32),
            values=readable(as_numbers("X", X.data), dtype),
        )


class Examples(Features):
    """Rows to learn from, for networks with these inputs, outputs and precision.

    The targets are `Y`, with a column per output, or `classes`, the number of each row's output.
    """

    def __init__(
        self,
        net: Architecture,
        X: Any,
        Y: ArrayLike | None = None,
        *,
        classes: NDArray[np.integer[Any]] | None = None,
        weights: ArrayLike | None = None,
        scaling: NDArray[Any] | None = None,
    ) -> None:
        super().__init__(net, X, scaling)
        self._net, rows = net, self.rows
        if rows == 0:
            raise ValueError("X has no rows")
        if classes is None:
            self.source.targets = _check_targets(net, Y, rows)
        elif classes.shape != (rows,) or classes.min() < 0 or classes.max() >= net.sizes[-1]:
            raise ValueError(f"classes must be {rows} numbers from 0 to {net.sizes[-1] - 1}")
        else:
            self.source.classes = readable(classes, np.int32)
        self.weights = None if weights is None else check_weights(weights, rows)
        self.total_weight = float(rows if self.weights is None else self.weights.sum())
        if self.weights is not None:
            self.source.row_weights = readable(self.weights, net.dtype)

    def subset(self, rows: NDArray[np.int64], X: Any = None, scaling: Any = None) -> "Examples":
        """A copy of some rows, with other features and scaling if those are given."""
        net, own, *labels, own_scaling = self.__reduce__()[1]
        labels = [None if array is None else array[rows] for array in labels]
        return (
            _examples(net, own[rows], *labels, own_scaling)
            if X is None
            else _examples(net, X, *labels, scaling)
        )

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        held = vars(self.source)
        labels = held.get("targets"), held.get("classes"), self.weights
        return _examples, (self._net, self.X, *labels, held.get("scaling"))

    def check_fits(self, net: Architecture) -> None:
        """Raise unless a network can take these examples."""
        mine = self._net
        if (mine.sizes[0], mine.sizes[-1], mine.dtype) != (net.sizes[0], net.sizes[-1], net.dtype):
            raise ValueError("the examples were prepared for another shape of network")

    def weight_of(self, rows: NDArray[np.int64]) -> float:
        """The summed weight of some rows."""
        return len(rows) if self.weights is None else float(self.weights[rows].sum())


def _examples(net: Architecture, X: Any, *rest: Any) -> Examples:
    Y, classes, weights, scaling = rest
    return Examples(net, X, Y, classes=classes, weights=weights, scaling=scaling)


def _check_targets(net: Architecture, given: Any, rows: int) -> NDArray[Any]:
    Y, outputs = as_numbers("Y", given), net.sizes[-1]
    if Y.shape == (rows,) and outputs == 1:
        Y = Y[:, None]
    if Y.shape != (rows, outputs):
        hint = " For class numbers from 0, use numpy.eye(outputs)[y]." if Y.size == rows else ""
        raise ValueError(
            f"Y must have a row per row of X and a column per output, {(rows, outputs)}; "
            f"its shape is {Y.shape}.{hint}"
        )
    check_finite("Y", Y, net.dtype)
    if net.output in ("sigmoid", "softmax") and (Y.min() < 0 or Y.max() > 1):
        row, column = np.argwhere((Y < 0) | (Y > 1))[0]
        raise ValueError(
            f"{net.output} outputs need targets from 0 to 1; Y[{row}, {column}] is {Y[row, column]}"
        )
    if net.output == "poisson" and Y.min() < 0:
        row, column = np.argwhere(Y < 0)[0]
        raise ValueError(
            f"The Poisson loss needs targets of 0 or more; row {row} has {Y[row, column]}"
        )
    return readable(Y, net.dtype)


def check_weights(given: ArrayLike, rows: int) -> NDArray[np.float64]:
    """A weight for each row: finite, not negative, and not all zero."""
    weights = as_numbers("sample_weight", given).astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape {(rows,)}, not {weights.shape}")
    check_finite("sample_weight", weights, np.dtype(np.float64))
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ValueError(f"Negative values in sample_weight: {weights[row]} at row {row}")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number")
    return weights
