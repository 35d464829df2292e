"""The one container for rows: small or large, from a file or from Python."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp import memory
from fastmlp.arrays import Array, is_sparse
from fastmlp.data.images import ImageShape
from fastmlp.data.inference import infer_schema
from fastmlp.data.labels import as_columns
from fastmlp.data.sampling import class_codes, sample_rows
from fastmlp.data.schema import Schema
from fastmlp.data.table import Table, as_table
from fastmlp.errors import CellError, error_context

_LARGE_MAP = 2**26  # bytes
_LARGE_ROWS, _LARGE_CELLS = 500_000, 15_000_000  # of a table in memory, which encoding multiplies
_PER_ROW = ("lines", "y", "weights", "groups", "times", "ids", "_slots")


def row_numbers(start: int, stop: int) -> Array:
    """Consecutive numbers, in half the memory where they fit."""
    return np.arange(start, stop, dtype=np.int32 if stop < 2**31 else np.int64)


@dataclass(eq=False, repr=False)
class Dataset:
    """Rows of features with their labels. A large one is read again, in blocks, whenever it is needed.

    Attributes:
        source: The features, or a function that reads them a block at a time.
        schema: What each of their columns is.
        lines: Where each row is: its line in a text file or sheet, or else its number.
        y: None, a column of labels, or a matrix of several. `targets` are their names.
        task: "classify" or "regress", if there are labels.
        weights: None, or a weight for each row.
        groups: None, or a number for each row. Splits keep rows with the same one together.
        times: None, or a number for each row. Splits then set the latest rows aside.
        image_shape: The images' shape and pixel order, if each row is one.
        ids: The id column, or the images' file names. `id_name` is its heading.
        path: The file or folder that was named. `files` are all that were read.
        notes: What the reader skipped, changed or assumed.
        index: Which of the source's rows these are, if not all.
    """

    source: Table | Callable[[], Iterable[Table]]
    schema: Schema
    lines: Array
    y: Any = None
    targets: list[str] = field(default_factory=list)
    task: str | None = None
    weights: Any = None
    groups: Any = None
    times: Any = None
    image_shape: ImageShape | None = None
    ids: Any = None
    id_name: str = "file"
    path: Path | None = None
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    index: Array | None = None
    _sample: Table | None = None
    _slots: Any = None  # each row's place in the sample, or -1

    @classmethod
    def from_arrays(cls, X: Any, y: Any, task: str, categorical: Iterable[str | int] = ()) -> Self:
        """From an array, a sparse matrix or a frame, none of which is copied."""
        table, (Y, targets) = as_table(X), as_columns(y)
        if len(Y) != table.rows:
            raise ValueError(f"X has {table.rows:,} rows, and y has {len(Y):,}")
        image_shape = ImageShape(*X.shape[1:]) if getattr(X, "ndim", 2) == 3 else None
        schema, y = infer_schema(table, categorical), Y[:, 0] if Y.shape[1] == 1 else Y
        return cls(
            table, schema, row_numbers(0, table.rows), y, targets, task, image_shape=image_shape
        )

    def __repr__(self) -> str:
        return f"<Dataset of {self.rows:,} rows and {self.schema.width:,} columns>"

    @property
    def rows(self) -> int:
        """How many there are."""
        return len(self.lines)

    @property
    def X(self) -> Any:
        """The features of all the rows, in memory: a frame, an array or a sparse matrix."""
        excluded = [at for at, t in self.schema.types.items() if getattr(t, "is_excluded", False)]
        return (self.table.drop(excluded) if excluded and self.table.names else self.table).data

    @cached_property
    def table(self) -> Table:
        """The rows in memory, with every column of the schema."""
        if self._is_sampled:
            return self._sample.take(self._slots)  # type: ignore[union-attr]
        if isinstance(self.source, Table) and (self.index is None or not self.is_large):
            return self.source if self.index is None else self.source.take(self.index)
        first, *rest = self._tables()
        return first.concatenate(rest)

    @property
    def _is_sampled(self) -> bool:
        return self._slots is not None and bool((self._slots >= 0).all())

    @property
    def is_large(self) -> bool:
        """Whether these rows are used in blocks, rather than encoded all at once."""
        source = self.source
        if self._is_sampled or not isinstance(source, Table):
            return not self._is_sampled
        if isinstance(source.data, np.memmap):
            return source.data.nbytes > _LARGE_MAP
        is_long = self.rows > _LARGE_ROWS and self.rows * source.width > _LARGE_CELLS
        return is_long and not is_sparse(source.data)

    def take(self, rows: Any) -> Self:
        """Some of the rows. Their features are not read or copied until they are needed."""
        index = (row_numbers(0, self.rows) if self.index is None else self.index)[rows]
        taken = replace(self, index=index, **self._per_row(rows))
        if taken.is_large and (np.diff(index) <= 0).any():  # blocks come only in the file's order
            distinct, places = np.unique(index, return_inverse=True)
            table = replace(taken, index=distinct, _slots=None).table.take(places)
            return replace(taken, source=table, index=None)
        return taken

    def _per_row(self, rows: Any) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in _PER_ROW}
        return {name: None if array is None else array[rows] for name, array in arrays.items()}

    def blocks(self) -> Iterator[Self]:
        """The rows in order, as datasets that each fit in memory."""
        if not self.is_large:
            yield self
            return
        top, unsampled = 0, replace(self, _slots=None)
        for table in self._tables():
            rows, top = slice(top, top + table.rows), top + table.rows
            if table.rows:
                yield replace(unsampled, source=table, index=None, **unsampled._per_row(rows))

    def _tables(self) -> Iterator[Table]:
        source, top = self.source, 0
        tables = (
            map(source.take, memory.block_slices(source.rows, source.width))
            if isinstance(source, Table)
            else source()
        )
        for table in tables:
            if self.index is None:
                yield table
            else:
                start, stop = self.index.searchsorted([top, top + table.rows])
                yield table.take(self.index[start:stop] - top)
            top += table.rows
            memory.release(table.data)

    def load(self) -> Self:
        """These rows in memory."""
        return replace(self, source=self.table, index=None, _slots=None) if self.is_large else self

    def with_sample(self, seed: int) -> Self:
        """These rows, of which a bounded sample is held in memory if they are large."""
        if not self.is_large or self._slots is not None:
            return self
        classes = class_codes(self.y) if self.task == "classify" else None
        rows = sample_rows(self.rows, self.schema.width, classes, seed)
        slots = np.full(self.rows, -1, np.int32)
        slots[rows] = np.arange(len(rows))
        return replace(self, _sample=self.take(rows).table, _slots=slots)

    @property
    def sampled_rows(self) -> NDArray[np.int64]:
        """The rows that are in memory. Splits set aside only these, so that scoring needs no reading."""
        return np.arange(self.rows) if self._slots is None else np.flatnonzero(self._slots >= 0)

    def sample(self) -> Self:
        """The rows that are in memory."""
        return self.take(self.sampled_rows) if self.is_large else self

    @contextlib.contextmanager
    def error_context(self) -> Iterator[None]:
        """Restate an error about these rows in terms of the whole file or array."""
        if self.path:
            with error_context(self.path, self.lines, self.schema.layout.unit):
                yield
            return
        try:
            yield
        except CellError as error:
            raise CellError(error.problem, int(self.lines[error.row]), error.column) from None
