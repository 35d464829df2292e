"""Any frame or array as named columns, and any column as numbers, times or text."""

import datetime
import math
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine.data import is_sparse
from fastmlp.errors import CellError, WidthError, some

MISSING = frozenset(
    {"", "?", "na", "n/a", "nan", "nat", "null", "none", "<na>", "#n/a", "-", "--", "."}
)
UNNAMED = "unnamed column "  # a frame from a file with no header has this before each position
TRUTHS = {"true": 1.0, "false": 0.0}


def spell(value: Any) -> str:
    """A value as people write it: the class 3.0 is "3"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def fold(value: Any) -> str:
    """A value's spelling without regard to case or spaces. Every kind of gap is ""."""
    value = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    text = " ".join(unicodedata.normalize("NFKC", spell(value)).split()).casefold()
    return "" if text in MISSING else text


def to_number(text: str) -> float | None:
    """Folded text as a number, NaN for a gap, or None."""
    try:
        return None if "_" in text else float(TRUTHS.get(text, text or math.nan))
    except ValueError:
        return None


class Text(NamedTuple):
    """A column as its distinct values, and which of them each row has."""

    distinct: list[Any]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Text":
        """Values of any type. Those that cannot be hashed raise a TypeError."""
        seen: dict[Any, int] = {}
        try:
            codes = [seen.setdefault(value, len(seen)) for value in values.tolist()]
        except TypeError as error:
            raise TypeError(
                f"each argument must be a string, a number or a date ({error})"
            ) from None
        return cls(list(seen), np.array(codes, np.intp))

    def first_row(self, code: int) -> int:
        """Where a distinct value first occurs."""
        return int(np.argmax(self.codes == code))


def as_floats(values: NDArray[Any], column: Any) -> NDArray[np.float64]:
    """A column as finite numbers and NaN for gaps. Anything else is an error with its place."""
    if values.dtype.kind == "m":
        floats = values / np.timedelta64(1, "s")
    elif values.dtype.kind in "buif":
        floats = values.astype(np.float64, copy=False)
    else:
        text = Text.of(values)
        numbers = [to_number(fold(value)) for value in text.distinct]
        if None in numbers:
            code = numbers.index(None)
            raise CellError(
                f"{some([text.distinct[code]])} is not a number", text.first_row(code), column
            )
        floats = np.array(numbers, np.float64)[text.codes]
    if (infinite := np.isinf(floats)).any():
        row = int(infinite.argmax())
        raise CellError(f"{floats[row]} is not a finite number", row, column)
    return floats


class Table:
    """Rows and columns: a NumPy array, a sparse matrix, or a frame that Narwhals knows.

    Attributes:
        names: The columns' names as text, or None if they have only positions.
    """

    def __init__(self, X: Any) -> None:
        self.frame: Any = None
        self.array: Any = None
        self.names: list[str] | None = None
        self._labels: list[str] = []
        if hasattr(X, "columns") and not isinstance(X, np.ndarray):
            import narwhals

            self.names = [str(name) for name in getattr(X, "column_names", X.columns)]
            if len(set(self.names)) < len(self.names):
                repeated = {name for name in self.names if self.names.count(name) > 1}
                raise ValueError(f"column names must differ; {some(sorted(repeated))} is repeated")
            self._labels = self.names
            if all(name.startswith(UNNAMED) for name in self._labels):
                self.names = None
                self._labels = [name.removeprefix(UNNAMED) for name in self._labels]
            self.frame = narwhals.from_native(X, eager_only=True)
        else:
            self.array = X.tocsr() if is_sparse(X) else _as_array(X)
        self.rows, self.width = self.data.shape

    @property
    def data(self) -> Any:
        """The frame or the array."""
        return self.array if self.frame is None else self.frame

    def label(self, position: int) -> Any:
        """What messages call a column."""
        return self._labels[position] if self._labels else position

    def take(self, rows: Any) -> Any:
        """Some rows, as the kind of object that this was made from."""
        return self.array[rows] if self.frame is None else self.frame[rows].to_native()

    def column(self, position: int, zone: str | None = None) -> NDArray[Any]:
        """One column. Gaps are NaN, NaT or None. Times that know their zone are moved to `zone`."""
        if self.frame is None:
            self.array = self.array.toarray() if is_sparse(self.array) else self.array
            return self.array[:, position]
        series = self.frame[:, position]
        if type(series.dtype).__name__ in ("Int128", "UInt128", "Decimal"):
            import narwhals

            series = series.cast(narwhals.Float64)
        if self.zone(position):
            series = series.dt.convert_time_zone(zone) if zone else series
            series = series.dt.replace_time_zone(None)  # the local time is what has daily rhythms
        return _real(series.to_numpy())

    def zone(self, position: int) -> str | None:
        """A column's time zone, if it has one."""
        return (
            None
            if self.frame is None
            else getattr(self.frame[:, position].dtype, "time_zone", None)
        )

    def is_categorical(self, position: int) -> bool:
        """Whether the frame declares a column to be categories, even if they are numbers."""
        return self.frame is not None and type(self.frame[:, position].dtype).__name__ in (
            "Categorical",
            "Enum",
        )

    def matrix(self, positions: Sequence[int] | None = None) -> Any:
        """All or some of the columns as one matrix, or None if they are not all plain numbers."""
        is_all = positions is None or list(positions) == list(range(self.width))
        data = self.data if is_all else self.data[:, positions]
        if self.frame is not None:
            if not all(kind.is_numeric() or kind.is_boolean() for kind in data.schema.values()):
                return None
            data = data.to_numpy()
        return data if data.dtype.kind in "buif" else None

    def locate(self, names: list[str] | None, width: int, needed: Sequence[int]) -> list[int]:
        """Where the `needed` ones are among these columns, of a table with such names and width."""
        if names is None or self.names is None:
            if self.width != width:
                raise WidthError(
                    f"X has {self.width} features, but the model is expecting {width} features as input"
                )
            return list(needed)
        places = {name: position for position, name in enumerate(self.names)}
        if not places.keys() >= set(names):
            places = {fold(name): at for name, at in places.items()} | places
        found = [places.get(names[i], places.get(fold(names[i]) or names[i], -1)) for i in needed]
        if missing := [names[i] for i, at in zip(needed, found, strict=True) if at < 0]:
            raise ValueError(f"the data lacks columns that the model needs: {some(missing)}")
        return found


def _as_array(X: Any) -> NDArray[Any]:
    array = _real(np.asarray(X))
    if array.ndim < 2:
        raise ValueError(
            f"X must have a row per example and a column per feature; its shape is {array.shape}. "
            "Reshape your data with reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    return array.reshape(len(array), math.prod(array.shape[1:]))  # a stack of pictures


def _real(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return array.astype(str) if array.dtype.kind == "S" else array
