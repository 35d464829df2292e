"""Any array, sparse matrix or data frame as columns of numbers, times or text."""

import copy
import datetime
import math
import numbers
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, is_sparse
from fastmlp.data.text import Column, Text, factorize, to_str
from fastmlp.errors import preview

UNNAMED = "unnamed column "  # a frame from a file with no header has this before each position
_FEW_ROWS = 50


def as_table(X: Any) -> Table:
    """The table for whatever the user passed. Only a frame from Polars or Arrow imports Polars."""
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray) or not hasattr(X, "columns"):
        return Table(X.tocsr() if is_sparse(X) else _as_array(X))
    # A frame's attributes are slow to miss, and its index of names is slow to loop over.
    is_pandas = hasattr(type(X), "iloc")
    columns = X.columns.tolist() if is_pandas else getattr(X, "column_names", X.columns)
    if len(set(names := list(map(str, columns)))) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"column names must differ; {preview(repeated)} is repeated")
    return PandasTable.of(X) if is_pandas else PolarsTable.of(X)


class Table:
    """The cells of a NumPy array or a sparse matrix, as they are stored. Subclasses hold frames.

    Attributes:
        data: The array or frame.
        names: The columns' names, or None if they have only positions.
    """

    names: list[str] | None = None

    def __init__(self, data: Any) -> None:
        self.data = data

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.data.shape[0]

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.data.shape[1]

    def take(self, rows: Any) -> Self:
        """Some of the rows."""
        return self._with(getattr(self.data, "iloc", self.data)[rows])

    def _with(self, data: Any) -> Self:
        other = copy.copy(self)
        other.data = data
        return other

    def concatenate(self, others: Sequence[Self]) -> Self:
        """These rows, and then those of tables with the same columns."""
        return self._with(np.concatenate([table.data for table in (self, *others)]))

    def drop(self, positions: Collection[int]) -> Table:
        """The table without some columns."""
        kept = np.delete(np.arange(self.width), list(positions)) if positions else None
        return self if kept is None else Table(self.data[:, kept])

    def non_numeric(self) -> list[int]:
        """The positions of the columns that are not stored as numbers."""
        return [] if self.data.dtype.kind in "buif" else list(range(self.width))

    def matrix(self, positions: Sequence[int] | None = None) -> Any:
        """All or some columns as one matrix, or None unless the table is stored as numbers."""
        if self.non_numeric():
            return None
        return self.data if positions is None else self.data[:, positions]

    def column(self, position: int, zone: str | None = None) -> Column:
        """One column. Times that know their zone become local times there, or in `zone`."""
        if is_sparse(self.data):
            return self.data[:, [position]].toarray().ravel()
        return as_column(self.data[:, position])

    def is_categorical(self, position: int) -> bool:
        """Whether a frame declares a column to be categorical."""
        return False

    def zone(self, position: int) -> str | None:
        """A column's time zone, if it has one."""
        return None


class PandasTable(Table):
    """A pandas frame. Its index is not a column."""

    _dtypes: list[Any]

    @classmethod
    def of(cls, frame: Any) -> Self:
        """A column that holds a vector in each row becomes a column for each element."""
        dtypes = frame.dtypes.tolist()
        for name in [frame.columns[at] for at, dtype in enumerate(dtypes) if _may_nest(dtype)]:
            cells = frame[name].array
            if len(cells) and isinstance(cells[0], list | tuple | np.ndarray):
                import pandas as pd

                if len(set(map(np.shape, cells))) == 1:
                    vectors = pd.DataFrame(np.stack(cells).reshape(len(frame), -1), frame.index)
                    vectors.columns = [f"{name}[{i}]" for i in vectors.columns]
                    frame = pd.concat([frame.drop(columns=name), vectors], axis=1)
                    dtypes = frame.dtypes.tolist()
        table = cls(frame)
        table.names, table._dtypes = list(map(str, frame.columns.tolist())), dtypes
        return table

    def _with(self, data: Any) -> Self:
        other = type(self)(data)
        other.names, other._dtypes = self.names, self._dtypes
        return other

    @cached_property
    def _cells(self) -> Array:
        """Taking one column out of a frame costs as much as converting a hundred cells."""
        return self.data.to_numpy(object)

    def concatenate(self, others: Sequence[Self]) -> Self:
        import pandas as pd

        return self._with(pd.concat([table.data for table in (self, *others)]))

    def non_numeric(self) -> list[int]:
        return [at for at, dtype in enumerate(self._dtypes) if dtype.kind not in "buif"]

    def matrix(self, positions: Sequence[int] | None = None) -> Any:
        dtypes = self._dtypes if positions is None else [self._dtypes[at] for at in positions]
        if not all(map(_is_plain_number, dtypes)):
            return None
        X = (self.data if positions is None else self.data.iloc[:, positions]).to_numpy()
        return None if X.dtype == object else X

    def column(self, position: int, zone: str | None = None) -> Column:
        dtype = self._dtypes[position]
        if len(self.data) <= _FEW_ROWS and (_is_plain_number(dtype) or dtype.kind == "O"):
            cells = self._cells[:, position]
            return as_column(cells if dtype.kind == "O" else cells.astype(dtype))
        series = self.data.iloc[:, position]
        if getattr(series.dtype, "tz", None):
            series = (series.dt.tz_convert(zone) if zone else series).dt.tz_localize(None)
        if series.dtype.kind in "buif" and not isinstance(series.dtype, np.dtype):
            return series.to_numpy(float, na_value=np.nan)
        if series.dtype.kind in "buifmMc" or len(series) < 100:
            return as_column(series.to_numpy())
        codes, values = _hashing(series.factorize)
        return _from_distinct([*values, None], codes % (len(values) + 1))

    def is_categorical(self, position: int) -> bool:
        return self._dtypes[position] == "category"

    def zone(self, position: int) -> str | None:
        zone = getattr(self._dtypes[position], "tz", None)
        return zone and str(zone)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "buif"


def _may_nest(dtype: Any) -> bool:
    return dtype.kind == "O" and dtype.type is not str


class PolarsTable(Table):
    """A Polars frame, which is also what the file readers give."""

    def __init__(self, frame: Any) -> None:
        self.data, names = frame, frame.columns
        self.names = None if all(name.startswith(UNNAMED) for name in names) else names

    @classmethod
    def of(cls, frame: Any) -> Self:
        """A column of vectors or of records becomes a column for each element."""
        import polars as pl

        frame = frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)
        for column in [frame[:, at] for at, dtype in enumerate(frame.dtypes) if dtype.is_nested()]:
            name = column.name
            sizes = column.list.len().drop_nulls().unique() if column.dtype == pl.List else []
            if len(sizes) == 1:
                column = column.list.to_array(sizes[0])
            if column.dtype == pl.Array:
                column = column.arr.to_struct([str(i) for i in range(column.dtype.size)])
            if column.dtype == pl.Struct:
                elements = [part.alias(f"{name}[{part.name}]") for part in column.struct.unnest()]
                frame = frame.drop(name).with_columns(elements)
        return cls(frame)

    def concatenate(self, others: Sequence[Self]) -> Self:
        import polars as pl

        return self._with(pl.concat([t.data for t in (self, *others)], how="vertical_relaxed"))

    def drop(self, positions: Collection[int]) -> Table:
        frame = self.data.clone()
        for at in sorted(positions, reverse=True):
            frame.drop_in_place(frame.to_series(at).name)
        return PolarsTable(frame)

    def non_numeric(self) -> list[int]:
        kinds: list[Any] = list(map(type, self.data.dtypes))
        others = {k for k in set(kinds) if not (k.is_numeric() or k.__name__ == "Boolean")}
        return [at for at, kind in enumerate(kinds) if kind in others] if others else []

    def matrix(self, positions: Sequence[int] | None = None) -> Any:
        table = self if positions is None else self._with(self.data[:, positions])
        is_plain = all(re.fullmatch(r"(U?Int|Float)\d\d?", str(t)) for t in set(table.data.dtypes))
        return table.data.to_numpy() if is_plain else None

    def column(self, position: int, zone: str | None = None) -> Column:
        import polars as pl

        series = self.data.to_series(position)
        if own := self.zone(position):
            series = local_time(series, zone or own)
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            raise ValueError(f"the column {series.name!r} does not hold single values; --drop it")
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            series = series.cast(pl.String).fill_null("")
            if len(series) < 100:
                return Text(*factorize(series.to_list()))
            values = series.unique(maintain_order=True)
            if len(values) > len(series) / 2:  # a dictionary would cost more than it saves
                return Text(series.to_list(), np.arange(len(series)))
            return Text(values.to_list(), series.cast(pl.Enum(values)).to_physical().to_numpy())
        if series.dtype in (pl.Decimal, pl.Int128, pl.Null):
            series = series.cast(pl.Float64)
        return as_column(series.to_numpy())

    def is_empty(self, position: int) -> NDArray[np.bool_]:
        """Which cells of a column are null or the empty string."""
        column = self.data.to_series(position)
        if str(column.dtype) == "String":
            return (column.str.len_bytes().fill_null(0) == 0).to_numpy()
        return column.is_null().to_numpy() if column.has_nulls() else np.zeros(self.rows, bool)

    def is_categorical(self, position: int) -> bool:
        return type(self.data.to_series(position).dtype).__name__ in ("Categorical", "Enum")

    def zone(self, position: int) -> str | None:
        return getattr(self.data.to_series(position).dtype, "time_zone", None)


def local_time(times: Any, zone: str) -> Any:
    """Polars times as the clocks of a zone show them. Polars knows no fixed offsets such as +05:30."""
    if offset := re.fullmatch(r"(?:UTC)?([-+])(\d\d):(\d\d)", zone):
        import polars as pl

        minutes = int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3]))
        return (times.dt.epoch("us") + minutes * 60_000_000).cast(pl.Datetime("us"))
    return times.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def as_column(values: Array) -> Column:
    """An array of any type as numbers, times or text. Durations are seconds."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind in "buifM":
        return values
    cells = (values.astype(str) if values.dtype.kind == "S" else values).tolist()
    return _from_distinct(*_hashing(factorize, cells))


def _hashing(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except TypeError as error:
        raise TypeError(f"each argument must be a string, a number or a date ({error})") from None


def _from_distinct(values: list[Any], codes: NDArray[np.intp]) -> Column:
    if all(type(value) is str for value in values[:-1]) and len(values) > 1:
        return Text([*values[:-1], "" if is_null(values[-1]) else to_str(values[-1])], codes)
    values = [None if is_null(value) else value for value in values]
    values = [v.total_seconds() if isinstance(v, datetime.timedelta) else v for v in values]
    if all(value is None or _is_float(value) for value in values):
        return np.array(values, np.float64)[codes]
    return Text(["" if value is None else to_str(value) for value in values], codes)


def _is_float(value: Any) -> bool:
    """Whether a value is a number, and not a boolean or a whole number too long for a float."""
    is_long = isinstance(value, numbers.Integral) and abs(int(value)) > 2**53
    return isinstance(value, numbers.Number) and not (isinstance(value, bool) or is_long)


def is_null(value: Any) -> bool:
    """Whether a Python object is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def unmasked(values: Any) -> Array:
    """An array in which masked cells are missing values."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    missing: Any = np.nan if values.dtype.kind in "buif" else None
    return np.where(values.mask, missing, values.data)


def _as_array(X: Any) -> Array:
    array = X if type(X) in (np.ndarray, np.memmap) else unmasked(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.ndim < 2:
        raise ValueError(
            f"X must have a row per example and a column per feature; its shape is {array.shape}. "
            "Reshape your data with reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    return array.reshape(len(array), math.prod(array.shape[1:]))  # a stack of images
