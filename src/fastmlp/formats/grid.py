"""Finding the table in rows of cells: titles above it, its header, and blank rows and columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fastmlp.encoding.dates import looks_like_date
from fastmlp.encoding.table import fold
from fastmlp.formats.raw import Expected, Options, Raw

_NUMBER = re.compile(r"[-+−($€£ ]*(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?[ %$€£)]*|[-+]?inf|true|false")  # noqa: RUF001


def is_value(cell: str) -> bool:
    """Whether a cell holds a number or a date, which a column's name seldom is."""
    text = fold(cell)
    return bool(_NUMBER.fullmatch(text)) or looks_like_date(text)


@dataclass
class Layout:
    """Where the data starts among a file's rows, and its columns' names, which may be positions."""

    start: int
    names: list[str]
    has_header: bool
    skipped: int  # rows of titles

    def verbatim(self, expected: Expected) -> set[str]:
        """The names of the columns that must be read as text."""
        wanted = {name.strip().casefold() for name in expected.verbatim}
        named = {name for name in self.names if name.casefold() in wanted}
        width, unmatched = len(self.names), wanted - {name.casefold() for name in named}
        places = [int(name) for name in unmatched if re.fullmatch(r"-?\d+", name)]
        return named | {self.names[at] for at in places if -width <= at < width}


def find_layout(rows: Sequence[Sequence[str]], options: Options, expected: Expected) -> Layout:
    """The layout of a table, from its first few hundred rows."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    used = [i for i, count in enumerate(filled) if count and not rows[i][0].startswith("# ")]
    if not used:
        raise ValueError("it holds no data")
    later = used[len(used) // 2 :]
    width = Counter(len(rows[i]) for i in later).most_common(1)[0][0]
    typical = sorted(filled[i] for i in later)[len(later) // 2]

    def is_title(i: int) -> bool:
        is_short = filled[i] <= typical / 2 or (len(rows[i]) < width - 1 and filled[i] < typical)
        return is_short and not (
            len(rows[i]) == width and is_value(next(filter(str.strip, rows[i])))
        )

    first = next((i for i in used if not is_title(i)), used[0])
    body = [rows[i] for i in used if i > first][:200]
    width = max(width, len(rows[first]))
    has_header = (
        _is_header(rows[first], body, expected) if options.header is None else options.header
    )
    names = [str(position) for position in range(width)]
    if has_header:
        cells = [cell.strip() for cell in rows[first]]
        if len(cells) == width - 1 and body and all(row[-1].strip() for row in body):
            cells.insert(0, "")  # R leaves out the name of the row names' column
        seen = Counter[str]()
        for position in range(width):
            name = (
                cells[position]
                if position < len(cells) and cells[position]
                else f"Unnamed: {position}"
            )
            names[position] = f"{name}.{seen[name]}" if seen[name] else name
            seen[name] += 1
    return Layout(first + has_header, names, has_header, sum(map(bool, filled[:first])))


def _is_header(row: Sequence[str], body: list[Sequence[str]], expected: Expected) -> bool:
    cells = [cell.strip() for cell in row]
    known = {
        name.strip().casefold()
        for name in (*expected.names, *expected.targets)
        if not is_value(name)
    }
    if known & {cell.casefold() for cell in cells}:
        return True
    numbered = cells[not cells[0] :]
    if len(numbered) > 2 and numbered == [str(position) for position in range(len(numbered))]:
        return True  # pandas writes such a header
    if not body or expected.source.get("has_header") is False:
        return not any(map(is_value, cells)) and expected.source.get("has_header", True)
    votes = 0
    for cell, column in zip(cells[:200], zip(*body, strict=False), strict=False):
        below = [value.strip() for value in column if fold(value)]
        if not fold(cell) or not below:
            continue
        if sum(map(is_value, below[:20])) > 0.7 * len(below[:20]):
            votes += -1 if is_value(cell) else 3
        elif cell in below:
            votes -= 1
        elif len(set(below)) <= len(below) / 2:
            votes += 1
    return votes > 0 or (votes == 0 and not any(map(is_value, cells)))


def tidy(frame: pl.DataFrame, layout: Layout, first_line: int) -> Raw:
    """A frame without its empty rows, repeated headers, and columns that have no name or value."""
    gaps = dict(zip(frame.columns, frame.null_count().row(0), strict=True))
    is_nameless = [name.startswith("Unnamed: ") or not layout.has_header for name in frame.columns]
    # Without a header, only the last columns can go without shifting the others.
    while (
        is_nameless
        and is_nameless[-1]
        and gaps[frame.columns[-1]] == frame.height > 0
        and layout.has_header
    ):
        frame, is_nameless = frame[:, :-1], is_nameless[:-1]
    lines: Any = np.arange(frame.height) + first_line
    if sum(not count for count in gaps.values()) < min(2, frame.width) or all(
        kind == pl.String for kind in frame.dtypes
    ):
        blanks = [
            pl.col(n).is_null()
            if k != pl.String
            else pl.col(n).fill_null("").str.strip_chars() == ""
            for n, k in frame.schema.items()
        ]
        is_spare = pl.all_horizontal(blanks)
        if layout.has_header and all(kind == pl.String for kind in frame.dtypes):
            is_spare |= pl.all_horizontal(
                pl.col(n).str.strip_chars().eq_missing(n) for n in frame.columns[:20]
            )
        spare = frame.select(is_spare).to_series()
        frame, lines = frame.filter(~spare), lines[~spare.to_numpy()]
    notes = [f"Skipped {layout.skipped} line(s) above the table."] if layout.skipped else []
    return Raw(
        frame,
        has_names=layout.has_header,
        lines=lines,
        notes=notes,
        source={"has_header": layout.has_header},
    )
