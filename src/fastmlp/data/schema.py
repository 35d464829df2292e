"""What each column is. A schema is inferred once, saved in the model, and reads all later data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.data.categories import CategoryIndex
from fastmlp.data.dates import date_parts, infer_order, is_format, parse_dates, to_days
from fastmlp.data.numbers import infer_decimal_mark, parse_numbers
from fastmlp.data.records import Records
from fastmlp.data.table import Table
from fastmlp.data.text import MISSING, Column, Text, normalize
from fastmlp.errors import CellError, DataWarning, WidthError, in_column, preview


@dataclass(frozen=True)
class Numeric:
    """Numbers. Text has this decimal mark, if it is known. With `coerce`, other text is missing."""

    decimal: str | None = "."
    coerce: bool = False
    kind: ClassVar = "number"

    def parse(self, column: Column) -> NDArray[np.float64]:
        """The numbers, with NaN for missing values."""
        if isinstance(column, Text) or column.dtype.kind == "M":
            column = parse_numbers(Text.of(column), self.decimal, self.coerce)
        values = column.astype(np.float64, copy=False)
        if (is_infinite := np.isinf(values)).any():
            if self.coerce:
                return np.where(is_infinite, np.nan, values)
            row = int(is_infinite.argmax())
            advice = "give --numeric with this column to take it as missing"
            raise CellError(f"{values[row]} is not a finite number; {advice}", row)
        return values


@dataclass(frozen=True)
class Temporal:
    """Dates or times. `form` is an order such as "dmy", a `strptime` format, or None if not needed."""

    form: str | None = None
    zone: str | None = None
    kind: ClassVar = "date"

    def parse(self, column: Column) -> NDArray[np.float64]:
        """The days since 1970, with NaN for missing values."""
        if isinstance(column, Text) or column.dtype.kind != "M":
            return parse_dates(Text.of(column), self.form)
        return to_days(column)


@dataclass(frozen=True)
class Categorical:
    """Categories, the commonest first. The empty string is the missing value."""

    values: Sequence[str] = ()
    kind: ClassVar = "category"

    def parse(self, column: Column, name: object = None) -> NDArray[np.float64]:
        """Each row's position among the categories, or -1. Given a `name`, new values get a warning."""
        text = Text.of(column)
        codes = [self._index.find(value) for value in text.values]
        new = [v for v, code in zip(text.values, codes, strict=True) if code is None]
        if name is not None and (new := [v for v in new if normalize(v) not in MISSING]):
            message = f"column {name!r} has values that training lacked, taken as unknown: "
            warnings.warn(message + preview(new, 5), DataWarning, stacklevel=2)
        return np.array([-1 if code is None else code for code in codes], np.float64)[text.codes]

    @property
    def codes(self) -> Mapping[str, int]:
        """The position of each category, spelled exactly."""
        return self._index.exact

    @cached_property
    def _index(self) -> CategoryIndex:
        return CategoryIndex(self.values)


@dataclass(frozen=True)
class FreeText:
    """Phrases or sentences that mostly differ from row to row. The encoder reads their words."""

    kind: ClassVar = "text"

    def parse(self, column: Column) -> NDArray[np.float64]:
        """A hash of each row's text, by which rows are told apart."""
        text = Text.of(column)
        hashes = [xxhash.xxh32_intdigest(v.strip().encode(errors="replace")) for v in text.values]
        return np.array(hashes, np.float64)[text.codes]


@dataclass(frozen=True)
class Dropped:
    """A column that is not a feature. Later data may lack it.

    `is_excluded` says that the user or the format declared so, and that it was not inferred.
    """

    reason: str
    is_excluded: bool = False
    kind: ClassVar = "left out"


ColumnType = Numeric | Temporal | Categorical | FreeText | Dropped


@dataclass(frozen=True)
class FileLayout:
    """How the training file was laid out, for later files that do not show it themselves.

    Attributes:
        label_positions: Where the labels stood among its columns.
        first_index: The number of a LIBSVM file's first feature.
        unit: What messages count its rows in: "line" or "row".
    """

    has_header: bool = True
    separator: str | None = None
    label_positions: Sequence[int] = ()
    first_index: int | None = None
    unit: str = "row"


@dataclass
class Schema:
    """The names and types of a table's columns, apart from its labels.

    Attributes:
        names: None if the columns have only positions.
        types: By position. A column that is not listed is `Numeric(decimal)`, so that the schema
            of a wide matrix is small.
    """

    width: int
    names: list[str] | None = None
    types: dict[int, ColumnType] = field(default_factory=dict)
    decimal: str | None = "."
    layout: FileLayout = field(default_factory=FileLayout)

    def __post_init__(self) -> None:
        plain = Numeric(self.decimal)
        self.types = {int(at): kind for at, kind in self.types.items() if kind != plain}

    def __getitem__(self, position: int) -> ColumnType:
        return self.types.get(position) or Numeric(self.decimal)

    def name(self, position: int) -> str | int:
        """What messages call a column: its name, or else its position in the file."""
        if self.names:
            return self.names[position]
        for label in sorted(self.layout.label_positions):
            position += position >= label
        return position

    @property
    def dropped(self) -> dict[int, str]:
        """The reason for each column that is not a feature."""
        return {at: t.reason for at, t in sorted(self.types.items()) if isinstance(t, Dropped)}

    @property
    def features(self) -> list[int]:
        """The positions of the other columns."""
        dropped = self.dropped
        return [at for at in range(self.width) if at not in dropped]

    @property
    def is_numeric(self) -> bool:
        """Whether every feature is a number."""
        return all(isinstance(kind, Numeric | Dropped) for kind in self.types.values())

    def drop(self, reasons: Mapping[int, str]) -> Self:
        """This schema with more columns left out."""
        return replace(self, types=self.types | {at: Dropped(why) for at, why in reasons.items()})

    def locate(self, names: list[str] | None, width: int) -> list[int] | None:
        """Where each column is in another table, -1 if it is not needed, or None if all are in place."""
        if self.names is None or names is None or names == self.names:
            if width != self.width:
                raise WidthError(
                    f"X has {width} features, but the model is expecting {self.width} features as input"
                )
            return None
        exact = {name: at for at, name in enumerate(names)}
        similar = {normalize(name): exact[name] for name in exact.keys() - set(self.names)}
        positions = [-1] * self.width
        for at in self.features:
            name = self.names[at]
            positions[at] = exact[name] if name in exact else similar.get(normalize(name), -1)
        if absent := [self.names[at] for at in self.features if positions[at] < 0]:
            raise ValueError(f"the data lacks columns that the model needs: {preview(absent)}")
        return positions

    def text(self, table: Table, position: int) -> Text:
        """One of this schema's columns, from any table that has it."""
        positions = self.locate(table.names, table.width)
        return Text.of(table.column(positions[position] if positions else position))

    @cached_property
    def _fields(self) -> list[tuple[int, str, Mapping[str, int] | None]]:
        """Each feature's position and name, and any categories. Other text needs parsing."""
        kinds = ((at, self.names[at], self[at]) for at in self.features if self.names)
        return [
            (at, name, None if isinstance(kind, Numeric) else getattr(kind, "codes", {}))
            for at, name, kind in kinds
        ]

    def _plain_records(self, records: Sequence[Mapping[Any, Any]]) -> Array | None:
        """The matrix, if each cell is a number or a known category. That spares a pass for each column."""
        rows = []
        for record in records if self._fields else ():
            row = [0.0] * self.width
            for at, name, codes in self._fields:
                cell: Any = record.get(name)
                if codes is None and type(cell) in (float, int, bool) and not abs(cell) > 1e300:
                    row[at] = cell
                elif codes and type(cell) is str and cell in codes:
                    row[at] = codes[cell]
                else:
                    return None
            rows.append(row)
        return np.array(rows, np.float64) if rows else None

    def transform(self, table: Table, warn: bool = True) -> Any:
        """A matrix with a column for each of this schema's: numbers, days, codes or hashes.

        A table that is such a matrix already is not copied. Dropped columns hold no useful values.
        """
        if isinstance(table, Records) and (X := self._plain_records(table.records)) is not None:
            return X
        positions = self.locate(table.names, table.width)
        if not self.types and (X := table.matrix(positions)) is not None:
            return X
        is_plain = all(isinstance(kind, Dropped) for kind in self.types.values())
        if is_plain and positions is None and (X := table.matrix()) is not None:
            return X
        X = np.zeros((self.width, table.rows)).T
        for at in self.features:
            kind: Any = self[at]
            column = table.column(positions[at] if positions else at, getattr(kind, "zone", None))
            with in_column(self.name(at)):
                if isinstance(kind, Categorical):
                    X[:, at] = kind.parse(column, self.name(at) if warn else None)
                elif isinstance(kind, FreeText):
                    X[:, at] = kind.parse(column)
                else:
                    X[:, at] = _as_written(kind, column).parse(column)
        return X


def _as_written(kind: Numeric | Temporal, column: Column) -> Numeric | Temporal:
    """A type with the notation that a column's own text proves, if it proves one."""
    if not isinstance(column, Text):
        return kind
    if isinstance(kind, Numeric):
        mark = infer_decimal_mark(column.patterns.counts)
        return replace(kind, decimal=mark or kind.decimal or ".")
    if is_format(kind.form):
        return kind
    return replace(kind, form=infer_order(date_parts(column), kind.form))
