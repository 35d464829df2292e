"""The types of array that the package passes around, and checks on the numbers in them."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Array = NDArray[Any]
type Indices = NDArray[np.int64]
# Naming SciPy's, pandas' and Polars' classes here would mean importing those libraries.
type Features = Any  # an array or a sparse matrix, with a row for each example
type TableLike = Any  # one of those, a data frame, or nested lists


def is_sparse(X: object) -> bool:
    """Whether X is one of SciPy's sparse matrices, without the cost of importing them."""
    return hasattr(X, "tocsr")


def to_dense(X: Features) -> Array:
    """A sparse matrix as an array. Anything else is returned as it is."""
    return X.toarray() if is_sparse(X) else X


def as_numbers(name: str, values: ArrayLike) -> Array:
    """An array of real numbers."""
    array = np.asarray(values)
    if array.dtype.kind == "O":
        array = array.astype(np.float64)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def with_contiguous_rows(X: Array, dtype: DTypeLike) -> Array:
    """X itself if it has this dtype and contiguous rows, and otherwise a copy that has."""
    if X.dtype == dtype and X.strides[-1] == X.itemsize:
        return X
    with np.errstate(over="ignore"):  # what overflows is reported, with its place, as not finite
        return np.ascontiguousarray(X, dtype)


def refuse_non_finite(name: str, X: Features, dtype: DTypeLike, first_row: int = 0) -> NoReturn:
    """Raise an error that names the first value that is NaN or infinite at this precision."""
    csr = X.tocsr() if is_sparse(X) else None
    values, dtype = X if csr is None else csr.data, np.dtype(dtype)
    step = max(1, 2**20 // values[0].size)
    for top in range(0, len(values), step):
        block = values[top : top + step]
        if len(bad := np.argwhere(~np.isfinite(with_contiguous_rows(block, dtype)))):
            value, row, column = block[tuple(bad[0])], top + bad[0][0], bad[0][1:]
            if csr is not None:
                row, column = csr.indptr.searchsorted(row, "right") - 1, [csr.indices[row]]
            too_large = f"infinity or a value too large for {dtype} ({value})"
            what = "NaN" if np.isnan(value) else too_large
            place = f"row {first_row + row}" + "".join(f", column {c}" for c in column)
            raise ValueError(f"Input {name} contains {what} at {place} (counting from 0)")
    raise ValueError(f"Input {name} contains a value too large for {dtype} after scaling")


def check_finite(name: str, X: Features, dtype: DTypeLike) -> None:
    """Raise, with its place, if any value is NaN or infinite at this precision."""
    stored = X.data if is_sparse(X) else X
    if stored.dtype.kind == "f" and stored.size:
        largest = float(np.finfo(dtype).max)
        if not -largest <= float(stored.min()) <= float(stored.max()) <= largest:
            refuse_non_finite(name, X, dtype)


def check_weights(given: ArrayLike, rows: int) -> NDArray[np.float64]:
    """A weight for each row: finite, not negative, and not all zero."""
    weights = as_numbers("sample_weight", given).astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape {(rows,)}, not {weights.shape}")
    check_finite("sample_weight", weights, np.float64)
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ValueError(f"Negative values in sample_weight: {weights[row]} at row {row}")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number")
    return weights
