"""Finding the table in a grid of text cells: its header, and the rows around it that are not data.

A row is skipped only on evidence, and every skipped line is reported.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastmlp.data.dates import is_date
from fastmlp.data.numbers import decimal_marks, infer_decimal_mark, parse_numbers
from fastmlp.data.schema import ColumnType, Dropped, FileLayout
from fastmlp.data.table import UNNAMED, PolarsTable
from fastmlp.data.text import MISSING, Text, factorize, normalize, to_str
from fastmlp.io.source import Block, Options, Source

Rows = Sequence[Sequence[str]]
NULLS = ["", "?", "NA", "N/A", "NaN", "nan", "null", "NULL"]  # the commonest of `MISSING`
_SUM = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totaal|totale|somme)\b.*")
_MEAN = re.compile(r"(average|mean|avg)\b.*")
_FOOTER_ROWS = 8


def _patterns(cells: Iterable[str]) -> list[str]:
    text = Text(*factorize([*cells, ""]))
    return np.array(text.patterns.values, object)[text.patterns.codes[text.codes[:-1]]].tolist()


def _is_value(pattern: str) -> bool:
    """Whether a cell holds a number or a date, which a column's name seldom is."""
    return bool(decimal_marks(pattern)) or is_date(pattern)


class Grid:
    """The layout that a table's first rows show.

    Attributes:
        start: The first row of data. `preamble` has the reason for each skipped row above it.
        names: Of all the grid's columns, of which those in `kept` belong to the table.
        plain: The columns that look like plain numbers, and for each whether they are whole.
        decimal: The decimal mark of those.
    """

    def __init__(
        self, rows: Rows, options: Options, decimal: str | None, names: list[str] | None = None
    ) -> None:
        rows = [[cell.strip() for cell in row] for row in rows]
        self.preamble: dict[int, str] = {}
        if names:
            self.start, self.has_header, self.names = 0, True, names
        else:
            self._find_header(rows, options)
        width = len(self.names)
        body = [(row + [""] * width)[:width] for row in rows[self.start :] if any(row)]
        columns = list(zip(*body[: max(5, 20_000 // width)], strict=True)) or [()] * width
        self.kept = self._find_columns(columns, options)
        self._find_numbers(columns, options.decimal, decimal)
        self.types: dict[int, ColumnType] = {}
        first = [int(cell) for cell in columns[0] if cell.isdecimal() and not self.has_header]
        is_counter = len(first) >= 20 and first[0] in (0, 1) and set(np.diff(first)) == {1}
        if self.kept[:1] == [0] and (self.names[0] == "Unnamed: 0" or (is_counter and width > 2)):
            self.types[0] = Dropped("the index", is_excluded=True)
        self._footer: dict[int, str] | None = None

    def _find_header(self, rows: list[list[str]], options: Options) -> None:
        filled = [sum(map(bool, row)) for row in rows]
        used = [i for i, count in enumerate(filled) if count and not rows[i][0].startswith("# ")]
        if not used:
            raise ValueError("it holds no data")
        later = used[len(used) // 2 :]
        width = Counter(len(rows[i]) for i in later).most_common(1)[0][0]
        typical = sorted(filled[i] for i in later)[len(later) // 2]
        is_short = {i: len(rows[i]) < width - 1 and filled[i] < typical for i in used}
        first = next((i for i in used if filled[i] > typical / 2 and not is_short[i]), used[0])
        above = rows[first - 1] if first else []
        if (
            len(above) == width > 1
            and above[0].startswith("# ")
            and _is_value(*_patterns(rows[first][:1]))
        ):
            above[0], first = above[0][2:], first - 1  # as NumPy writes a header
        body = [rows[i] for i in used if i > first][:200]
        self.has_header = _is_header(rows[first], body, options)
        if not self.has_header:  # a sparse row is then data, unless it is too short or only words
            is_data = (
                i
                for i in used
                if len(rows[i]) >= width
                and (filled[i] > 1 or any(map(_is_value, _patterns(rows[i]))))
            )
            first = min(first, next(is_data, first))
        self.start = first + self.has_header
        self.preamble = {i: "a title" for i in range(first) if filled[i]}
        width = max(width, len(rows[first]))
        self.names = [f"{UNNAMED}{at}" for at in range(width)]
        if self.has_header:
            # R leaves out the name of the row names' column.
            lacks_first = len(rows[first]) == width - 1 and any(row[-1] for row in body)
            self.names = _unique_names(([""] * lacks_first + rows[first] + [""] * width)[:width])
            if _is_units(body):
                self.start = next(i for i in used if i > first) + 1
                self.preamble[self.start - 1] = "units"

    def _find_columns(self, columns: Sequence[Sequence[str]], options: Options) -> list[int]:
        """Margins and side notes have no name and are nearly empty."""
        if self.has_header:
            return [
                at
                for at, (name, cells) in enumerate(zip(self.names, columns, strict=True))
                if name != f"Unnamed: {at}" or sum(map(bool, cells)) > len(cells) / 10
            ]
        schema, filled = options.schema, [at for at, cells in enumerate(columns) if any(cells)]
        if schema and len(columns) - schema.width in (0, len(schema.layout.label_positions)):
            return list(range(len(columns)))
        return list(range(filled[0], filled[-1] + 1))

    def _find_numbers(self, columns: Rows, forced: str | None, usual: str | None) -> None:
        rows = len(columns[0])
        patterns = _patterns(cell for cells in columns for cell in cells)
        self._proven = infer_decimal_mark(Counter(patterns))
        self.decimal = forced or self._proven or usual
        fraction = rf"([{self.decimal}]\d*)?(e[-+]?\d+)?" if self.decimal else ""
        nulls = {null.lower() for null in NULLS}
        plain = nulls | {
            p for p in set(patterns) if re.fullmatch(rf"[-+]?(0|9\d*|(?=.\d)){fraction}", p)
        }
        whole = nulls | {p for p in plain if p.lstrip("-+").isdigit()}
        found = {at: set(patterns[at * rows : (at + 1) * rows]) for at in self.kept}
        self.plain = {self.names[at]: ps <= whole for at, ps in found.items() if ps <= plain}
        self.nulls = sorted({cell for cells in columns for cell in cells} & set(NULLS[1:]))

    def numeric(self, verbatim: Collection[int]) -> dict[str, bool]:
        """`plain`, without the columns of the table whose spelling must be kept."""
        excluded = {self.names[self.kept[at]] for at in verbatim}
        return {name: is_whole for name, is_whole in self.plain.items() if name not in excluded}

    def source(self, read: Any, separator: str | None = None, size: int = 0) -> Source:
        """The table, given a function that reads its blocks."""
        names = [self.names[at] for at in self.kept] if self.has_header else None
        notes = (
            [] if names else ["The first row is taken as data; give --header if it holds names."]
        )
        layout = FileLayout(self.has_header, separator, unit="line")
        return Source(
            read, len(self.kept), names, size, self.types, False, self._proven, layout, notes=notes
        )

    def clean(
        self,
        frame: pl.DataFrame,
        lines: NDArray[np.int64],
        verbatim: Collection[int],
        whole_table: Callable[[], Iterable[pl.DataFrame]] | None,
    ) -> Block:
        """Some rows of the grid as rows of the table. `whole_table` is given with the last rows."""
        text = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        frame = (
            frame.with_columns(frame[name].str.strip_chars() for name in text) if text else frame
        )
        skipped: dict[str, list[int]] = {}
        if len(self.kept) < frame.width:
            margins = frame[:, sorted(set(range(frame.width)) - set(self.kept))]
            skipped["cells in a column with no name"] = lines[~empty_rows(margins)].tolist()
            frame = frame[:, self.kept]
        masks = {"empty": empty_rows(frame)}
        if frame.width == 1:  # there, an empty line between others is a missing value
            filled = np.flatnonzero(~masks["empty"])
            masks["empty"][
                : len(lines) if not whole_table else filled[-1] if len(filled) else 0
            ] = False
        if self.has_header and all(dtype == pl.String for dtype in frame.dtypes):
            same = (pl.nth(at).eq_missing(name) for at, name in enumerate(frame.columns[:20]))
            named = [
                rule
                for rule, name in zip(same, frame.columns, strict=False)
                if name != "Unnamed: 0"
            ]
            masks["the header again"] = (
                frame.select(pl.all_horizontal(named)).to_series().to_numpy()
            )
        is_skipped = np.any(list(masks.values()), axis=0)
        skipped |= {reason: lines[mask].tolist() for reason, mask in masks.items()}
        if whole_table and frame.width > 1:
            if self._footer is None:
                footer = self._find_footer(frame, np.flatnonzero(~is_skipped), whole_table)
                self._footer = {int(lines[row]): reason for row, reason in footer.items()}
            for line, reason in self._footer.items():
                is_skipped[lines.searchsorted(line)] = True
                skipped.setdefault(reason, []).append(line)
        if is_skipped.any():
            frame, lines = frame.filter(~is_skipped), lines[~is_skipped]
        return Block(PolarsTable(self._to_numbers(frame, self.numeric(verbatim))), lines, skipped)

    def _to_numbers(self, frame: pl.DataFrame, numeric: dict[str, bool]) -> pl.DataFrame:
        """Plain columns as floats, unless that would lose what a cell says, such as a leading zero."""
        converted = []
        for column in frame if set(frame.dtypes) != {pl.Float64} else ():
            if column.dtype == pl.Int64:
                converted.append(column.cast(pl.Float64))
            elif column.dtype == pl.String and column.name in numeric:
                unsafe = [r"^0\d"] * numeric[column.name] + [r"\."] * (self.decimal != ".")
                if unsafe and column.str.contains("|".join(unsafe)).any():
                    continue
                text = column.str.replace(",", ".", literal=True) if self.decimal == "," else column
                numbers = text.cast(pl.Float64, strict=False)
                if text.filter(numbers.is_null()).drop_nulls().is_in(NULLS).all():
                    converted.append(numbers)
        return frame.with_columns(converted) if converted else frame

    def _find_footer(
        self, frame: pl.DataFrame, rows: NDArray[np.int64], whole_table: Callable[[], Any]
    ) -> dict[int, str]:
        """Those of the last rows that are totals or notes."""
        tail, footer = rows[3:][-_FOOTER_ROWS:].tolist(), {}
        cells = {
            row: ["" if cell is None else to_str(cell) for cell in frame[:, :100].row(row)]
            for row in tail
        }
        for row in tail:
            words = list(map(normalize, cells[row]))
            is_sum, is_mean = (any(map(form.fullmatch, words)) for form in (_SUM, _MEAN))
            if is_sum or is_mean or (row == tail[-1] and not words[0]):
                later = frame[[r for r in tail if r >= row or r in footer]]
                if self._is_summary(frame[row], later, whole_table, is_sum, is_mean):
                    footer[row] = "a total"
        notes: list[
            int
        ] = []  # lone cells at the very end, set off from the table or out of place in it
        for row in reversed(tail):
            if row in footer or any(cells[row][1:]) or _is_value(*_patterns(cells[row][:1])):
                break
            notes.insert(0, row)
        above = _patterns(map(to_str, frame[:, 0].gather(rows[:3])))
        for at, row in enumerate(notes):
            is_set_off = row - 1 in footer or row - 1 not in rows[-2 * _FOOTER_ROWS :]
            if (is_set_off and rows[1] == rows[0] + 1) or all(map(_is_value, above)):
                if normalize(cells[row][0]) not in MISSING:
                    return footer | dict.fromkeys(notes[at:], "a note")
        return footer

    def _is_summary(
        self, row: pl.DataFrame, later: pl.DataFrame, whole_table: Any, is_sum: bool, is_mean: bool
    ) -> bool:
        """Whether a row's numbers are the sums or the means of their columns above it."""
        for mark in self.decimal or ".,":
            own = _numbers(row[:, :100], mark)[0]
            names = [name for name, x in zip(row.columns, own, strict=False) if x and x == x]
            if not names:
                continue
            own, below = _numbers(row[:, names], mark)[0], _numbers(later[:, names], mark)
            sums, counts = -np.nansum(below, axis=0), -(below == below).sum(axis=0)
            for part in whole_table():
                numbers = _numbers(part[:, names], mark)
                sums, counts = (
                    sums + np.nansum(numbers, axis=0),
                    counts + (numbers == numbers).sum(axis=0),
                )
            decimals = [len(np.format_float_positional(x).partition(".")[2]) for x in own]
            rounding = 0.51 * 10.0 ** -np.array(decimals) + 1e-9 * abs(own)
            is_total, is_average = (abs(own - x) <= rounding for x in (sums, sums / counts.clip(1)))
            if (is_sum and is_total.any()) or (is_mean and is_average.all()):
                return True
            if len(names) > 1 and is_total.all():
                return True
        return False


def _numbers(frame: pl.DataFrame, mark: str) -> NDArray[np.float64]:
    columns = map(PolarsTable(frame).column, range(frame.width))
    return np.column_stack(
        [parse_numbers(c, mark, coerce=True) if isinstance(c, Text) else c * 1.0 for c in columns]
    )


def empty_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """Which rows have nothing in them."""
    is_empty = np.ones(frame.height, bool)
    for at in range(frame.width):
        column = frame.to_series(at)
        if column.dtype == pl.String:
            is_empty &= (column.str.len_bytes().fill_null(0) == 0).to_numpy()
        else:
            is_empty &= column.is_null().to_numpy() if column.has_nulls() else False
        if not is_empty.any():
            break
    return is_empty


def _unique_names(cells: Sequence[str]) -> list[str]:
    """Names as pandas makes them: `Unnamed: 3` for an empty cell, and `a.1` for a second `a`."""
    names: dict[str, None] = {}
    for at, cell in enumerate(cells):
        name, copies = cell or f"Unnamed: {at}", 0
        while name in names:
            name, copies = f"{cell}.{copies + 1}", copies + 1
        names[name] = None
    return list(names)


def _is_units(body: Rows) -> bool:
    """Whether the row under the header has no values, and new words over most columns of numbers."""
    rows = [_patterns(row[:200]) for row in body[:4]]
    if len(rows) < 4 or any(map(_is_value, rows[0])):
        return False
    numeric = [
        at for at, (_, *below) in enumerate(zip(*rows, strict=False)) if all(map(_is_value, below))
    ]
    words = [
        at
        for at in numeric
        if rows[0][at] not in MISSING and all(row[at : at + 1] != [body[0][at]] for row in body[1:])
    ]
    repeats = (
        cell and cell == row[at] for row in body[1:] for at, cell in enumerate(body[0][: len(row)])
    )
    return len(words) >= max(1, len(numeric) / 2) and not any(repeats)


def _is_header(row: Sequence[str], body: Rows, options: Options) -> bool:
    if options.header is not None:
        return options.header
    schema = options.schema
    known = {*options.targets, *((schema and schema.names) or ())}
    known = {normalize(name) for name in known if not re.fullmatch(r"-?\d{1,3}", name)}
    if known & {normalize(cell) for cell in row if cell}:
        return True
    years = [int(cell) for cell in row if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) > max(2, len(row) / 2) and set(np.diff(years)) == {1}:
        return True
    numbered = list(row[not row[0] :])
    if len(numbered) > 2 and numbered == list(map(str, range(len(numbered)))):
        return True  # pandas writes such a header
    is_expected, votes = not schema or schema.layout.has_header, 0
    patterns = _patterns(row[:200])
    for cell, pattern, column in zip(row, patterns, zip(*body, strict=False), strict=False):
        below = [p for p in _patterns(column[:20]) if p not in MISSING]
        if pattern in MISSING or not below:
            continue
        if sum(map(_is_value, below)) > 0.7 * len(below):
            votes += -1 if _is_value(pattern) else 3
        elif cell in column:
            votes -= 1
        elif len(set(column)) <= len(column) / 2 and is_expected:
            votes += 1
    return votes > 0 or (votes == 0 and is_expected and not any(map(_is_value, patterns)))
