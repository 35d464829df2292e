"""From the user's columns to the network's inputs. `survey.py` learns these from training rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.columns import Category, Date, Number
from fastmlp.encoding.table import Table, as_floats
from fastmlp.engine.data import is_sparse
from fastmlp.engine.inference import in_blocks
from fastmlp.errors import DataWarning

Blocks = Callable[[slice], Any]


@dataclass
class MatrixEncoder:
    """For pixels and sparse rows. The kernels apply `scaling` as they read, so nothing is copied.

    Attributes:
        columns: How many the training data had, and `names` their names, if any.
        used: The positions of those that are inputs, if not all are.
        scaling: Two rows: what to subtract from each input, and what then to multiply by.
        largest: The largest size of any value that counted in training, or 0 if unknown.
    """

    columns: int
    names: list[str] | None = None
    scaling: NDArray[Any] | None = None
    largest: float = 0.0
    used: list[int] | None = None
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of inputs."""
        return self.columns if self.used is None else len(self.used)

    def blocks(self, table: Table, warn: bool = True) -> Blocks:
        """Check a table, and give a function from a slice of its rows to their inputs."""
        positions = table.locate(self.names, self.columns, self.used or range(self.columns))
        X = table.matrix(positions)
        if X is None:
            X = np.column_stack([as_floats(table.column(at), table.label(at)) for at in positions])
        if warn and self.largest and table.rows:
            self._check_scale(X[:: 1 + table.rows // 64])
        centres = None if self.scaling is None else self.scaling[0]

        def block(rows: slice) -> Any:
            part = X if rows.stop - rows.start == table.rows else X[rows]
            if is_sparse(part):
                return part.toarray() if centres is not None and centres.any() else part
            if centres is not None and part.dtype.kind == "f" and np.isnan(part.min(initial=0)):
                return np.where(np.isnan(part), centres, part)  # a gap is the column's mean
            return part

        return block

    def numbers(self, table: Table) -> NDArray[Any]:
        """A table as a compact matrix, from which `expand` makes inputs."""
        X = encode(self, table, warn=False)
        return (
            X
            if X.dtype == np.uint8
            else X.astype(np.float64 if self.scaling is None else self.scaling.dtype)
        )

    def expand(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """The inputs for some rows of `numbers`."""
        return numbers

    def _check_scale(self, X: Any) -> None:
        assert self.scaling is not None
        values = (
            X.data[self.scaling[1, X.indices] > 0] if is_sparse(X) else X[:, self.scaling[1] > 0]
        )
        size = float(np.abs(values).max(initial=0))
        is_small = not is_sparse(X) and 0 < size < self.largest / 100
        if is_small or 10 * self.largest < size < np.inf:
            message = (
                f"values reach {size:g}, and did {self.largest:g} in training. In other units?"
            )
            warnings.warn(message, DataWarning, stacklevel=2)


@dataclass
class TableEncoder:
    """For columns that each have a kind and a scale of their own.

    Attributes:
        columns: How many the training data had, and `names` their names, if any.
        parts: One for each column that is used.
        left_out: Why each other column is not.
    """

    columns: int
    names: list[str] | None
    parts: list[Number | Category | Date]
    left_out: dict[str, str]

    scaling = None

    @property
    def width(self) -> int:
        """The number of inputs."""
        return sum(part.width for part in self.parts)

    def blocks(self, table: Table, warn: bool = True) -> Blocks:
        """Check a table, and give a function from a slice of its rows to their inputs."""
        read = self._read(table, warn)
        return lambda rows: self._write([values[rows] for values in read])

    def numbers(self, table: Table) -> NDArray[np.float64]:
        """A table with one number for each cell that is used, from which `expand` makes inputs."""
        return np.column_stack(self._read(table, False)).astype(np.float64, copy=False)

    def expand(self, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """The inputs for some rows of `numbers`."""
        return in_blocks(len(numbers), 16 * self.width, lambda rows: self._write(numbers[rows].T))

    def _read(self, table: Table, warn: bool) -> list[Any]:
        positions = table.locate(self.names, self.columns, [part.position for part in self.parts])
        return [
            part.read(table.column(at, getattr(part, "zone", None)), table.label(at), warn)
            for part, at in zip(self.parts, positions, strict=True)
        ]

    def _write(self, read: Any) -> NDArray[np.float32]:
        out, start = np.empty((self.width, len(read[0])), np.float32), 0
        for part, values in zip(self.parts, read, strict=True):
            part.write(values, out[start : start + part.width])
            start += part.width
        return np.ascontiguousarray(out.T)


Encoder = MatrixEncoder | TableEncoder


def encode(encoder: Encoder, table: Table, warn: bool = True) -> Any:
    """The inputs for all of a table's rows."""
    block = encoder.blocks(table, warn)
    if isinstance(encoder, MatrixEncoder):
        return block(slice(0, table.rows))
    return in_blocks(table.rows, 16 * encoder.width, block)
