"""A grid of text cells, from a text file or a sheet, as a table. Every skipped line is reported."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, takewhile
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastmlp.data.numbers import decimal_marks, infer_decimal_mark, usual_decimal_mark
from fastmlp.data.schema import ColumnType, Dropped, FileLayout
from fastmlp.data.table import PolarsTable
from fastmlp.data.text import MISSING
from fastmlp.io.footer import Frames, find_footer
from fastmlp.io.header import Header, Rows, find_header, patterns_of
from fastmlp.io.source import Block, Options, Source

_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")  # as pandas names its index, once it is saved and read
_NULLS = ["", "?", "NA", "N/A", "NaN", "nan", "null", "NULL"]  # the commonest of `MISSING`


class Grid:
    """The layout that a grid's first rows, on these `lines`, show.

    Attributes:
        first_line: That of the data.
        decimal: The mark of the columns that look like plain numbers, or None if they are whole.
        null: How those columns spell a missing value, if not as an empty cell.
    """

    def __init__(
        self,
        rows: Rows,
        lines: Sequence[int],
        options: Options,
        separator: str | None = None,
        names: list[str] | None = None,
    ) -> None:
        rows = [[cell.strip() for cell in row] for row in rows]
        self.header = header = Header(names) if names else find_header(rows, options)
        self.first_line = [*lines, lines[-1] + 1][header.start]
        self._skipped = {lines[row]: reason for row, reason in header.skipped}
        self._separator, width = separator, len(header.names)
        body = [(row + [""] * width)[:width] for row in rows[header.start :] if any(row)]
        self._columns = list(zip(*body[: max(5, 20_000 // width)], strict=True)) or [()] * width
        self._kept = self._find_columns(options)
        self._find_numbers(options.decimal)
        self._footer: dict[int, str] | None = None

    def _find_columns(self, options: Options) -> list[int]:
        """Margins and side notes have no name and are nearly empty."""
        schema, names, columns = options.schema, self.header.names, self._columns
        filled = [len(cells) - cells.count("") for cells in columns]
        if self.header.is_present:
            least = len(columns[0]) / 10
            return [at for at, n in enumerate(names) if n != f"Unnamed: {at}" or filled[at] > least]
        if schema and len(names) - schema.width in (0, len(schema.layout.label_positions)):
            return list(range(len(names)))
        first, last = np.flatnonzero(filled)[[0, -1]].tolist()
        return list(range(first, last + 1))

    def _find_numbers(self, decimal: str | None) -> None:
        cells, rows = [cell for column in self._columns for cell in column], len(self._columns[0])
        patterns = patterns_of(cells)
        found = {self.header.names[at]: patterns[at * rows : at * rows + rows] for at in self._kept}
        numbers = MISSING | set(filter(decimal_marks, set(patterns)))
        numeric = (own for own in found.values() if numbers.issuperset(own))
        self._proven = infer_decimal_mark(Counter(chain.from_iterable(numeric)))
        self.decimal = decimal or self._proven or usual_decimal_mark(self._separator)
        self.null = next((null for null in _NULLS[1:] if null in cells), None)
        fraction = rf"([{self.decimal}]\d*)?(e[-+]?\d+)?" if self.decimal else ""
        form, nulls = re.compile(rf"[-+]?(0|9\d*|(?=.\d)){fraction}"), set(map(str.lower, _NULLS))
        plain = nulls | set(filter(form.fullmatch, set(patterns)))
        whole = nulls | {pattern for pattern in plain if pattern.lstrip("-+").isdigit()}
        self._plain = {
            n: whole.issuperset(own) for n, own in found.items() if plain.issuperset(own)
        }

    def plain_columns(self, verbatim: Collection[int]) -> dict[str, bool]:
        """The columns that may be parsed as numbers, and for each whether it looks whole."""
        excluded = {self.header.names[self._kept[at]] for at in verbatim}
        return {name: is_whole for name, is_whole in self._plain.items() if name not in excluded}

    def source(self, read: Any, size: int = 0) -> Source:
        """The table, given a function that reads its blocks."""
        has_header, first = self.header.is_present, self._columns[0]
        names = [self.header.names[at] for at in self._kept] if has_header else None
        if names:
            index = set(takewhile(lambda at: names[at] == f"Unnamed: {at}", range(len(names))))
            index |= {at for at, name in enumerate(names) if _INDEX.fullmatch(name)}
        else:  # row numbers, perhaps of a table that has lost some rows
            counts = [int(cell) for cell in first if cell.isdecimal()]
            is_counter = len(counts) == len(first) >= 20 and counts[-1] < 2 * len(counts)
            is_index = is_counter and len(self._kept) > 2 and min(np.diff(counts)) > 0
            index = {0} if is_index else set()
        types: dict[int, ColumnType] = dict.fromkeys(index, Dropped("the index", is_excluded=True))
        layout = FileLayout(has_header, self._separator, unit="line")
        source = Source(read, len(self._kept), names, size, types, False, self._proven, layout)
        if not has_header:
            source.notes.append("The first row is taken as data; give --header if it holds names.")
        return source

    def clean(
        self,
        frame: pl.DataFrame,
        lines: NDArray[np.int64],
        verbatim: Collection[int],
        whole_table: Frames | None,
    ) -> Block:
        """Some rows of the grid as rows of the table. `whole_table` is given with the last rows."""
        text = [frame[:, at] for at in PolarsTable(frame).non_numeric()]
        is_text, skipped = len(text) == frame.width, {}
        frame = frame.with_columns(column.str.strip_chars() for column in text) if text else frame
        if margins := sorted(set(range(frame.width)) - set(self._kept)):
            has_notes = ~empty_rows(frame[:, margins])
            skipped["cells in a column with no name"] = lines[has_notes].tolist()
            frame = frame[:, self._kept]
        masks = {"empty": empty_rows(frame)}
        if frame.width == 1:  # there, an empty line between others is a missing value
            masks["empty"] = np.minimum.accumulate(masks["empty"][::-1])[::-1] & bool(whole_table)
        if self.header.is_present and is_text and frame.width > 1:
            names = [name for name in frame.columns[:20] if not _INDEX.fullmatch(name)]
            is_name = np.array([frame[name].eq_missing(name).to_numpy() for name in names])
            if names and (is_name == is_name[0]).all():  # else the names are ordinary values
                masks["the header again"] = is_name[0]
        skipped |= {reason: lines[mask].tolist() for reason, mask in masks.items()}
        if (is_skipped := np.any(list(masks.values()), axis=0)).any():
            frame, lines = frame.filter(~is_skipped), lines[~is_skipped]
        if whole_table and min(frame.shape) > 1:
            if self._footer is None:
                self._footer = find_footer(frame, lines, self.decimal or ".,", whole_table)
            if self._footer:
                is_data = ~np.isin(lines, list(self._footer))
                frame, lines = frame.filter(is_data), lines[is_data]
        for line, reason in (self._skipped | (self._footer or {})).items() if whole_table else ():
            skipped.setdefault(reason, []).append(line)
        frame = self._to_numbers(frame, self.plain_columns(verbatim))
        return Block(PolarsTable(frame), lines, skipped)

    def _to_numbers(self, frame: pl.DataFrame, plain: dict[str, bool]) -> pl.DataFrame:
        """Plain columns as floats, unless that would lose what a cell says, such as a leading zero."""
        converted = []
        for at, dtype in enumerate(frame.dtypes):
            if type(dtype) is pl.Int64:
                converted.append(frame[:, at].cast(pl.Float64))
            elif type(dtype) is pl.String and (text := frame[:, at]).name in plain:
                unsafe = [r"^0\d"] * plain[text.name] + [r"\."] * (self.decimal != ".")
                if unsafe and text.str.contains("|".join(unsafe)).any():
                    continue
                text = text.str.replace(",", ".", literal=True) if self.decimal == "," else text
                numbers = text.cast(pl.Float64, strict=False)
                if text.filter(numbers.is_null()).drop_nulls().is_in(_NULLS).all():
                    converted.append(numbers)
        return frame.with_columns(converted) if converted else frame


def empty_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """Which rows have nothing in them."""
    table, is_empty = PolarsTable(frame), np.ones(frame.height, bool)
    for at in range(frame.width):
        is_empty &= table.is_empty(at)
        if not is_empty.any():
            break
    return is_empty
