"""Finding the table in rows of cells: titles above it, its header, and blank rows and columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastmlp.encoding.dates import looks_like_date
from fastmlp.encoding.table import fold, spell
from fastmlp.formats.raw import Expected, Options, Raw

_NUMBER = re.compile(r"[-+−($€£ ]*(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?[ %$€£)]*|[-+]?inf|true|false")  # noqa: RUF001
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?")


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
    known = {
        fold(name)
        for name in (*expected.names, *expected.targets)
        if not re.fullmatch(r"-?\d{1,3}", name)
    } - {""}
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
    above = rows[first - 1] if first else ()
    if len(above) == width > 1 and above[0].startswith("# ") and is_value(rows[first][0]):
        rows, first = (
            [*rows[: first - 1], [above[0][2:], *above[1:]], *rows[first:]],
            first - 1,
        )  # NumPy's header
    body = [rows[i] for i in used if i > first][:200]
    width = max(width, len(rows[first]))
    has_header = (
        _is_header(rows[first], body, known, expected) if options.header is None else options.header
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
    has_units = has_header and _is_units(body, rows[first])
    start = next(i for i in used if i > first) + 1 if has_units else first + has_header
    return Layout(start, names, has_header, sum(map(bool, filled[:first])) + has_units)


def _is_units(body: list[Sequence[str]], header: Sequence[str]) -> bool:
    """Whether the row under the header has no values, and words over columns of numbers."""
    if len(body) < 4 or len(header) < 3 or any(map(is_value, body[0])):
        return False
    return any(
        fold(cell) and all(map(is_value, below)) for cell, *below in zip(*body[:4], strict=False)
    )


def _is_header(
    row: Sequence[str], body: list[Sequence[str]], known: set[str], expected: Expected
) -> bool:
    cells = [cell.strip() for cell in row]
    if known & set(map(fold, cells)):
        return True
    years = [int(cell) for cell in cells if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) > max(2, len(cells) / 2) and set(np.diff(years)) == {1}:
        return True
    numbered = cells[not cells[0] :]
    if len(numbered) > 2 and numbered == [str(position) for position in range(len(numbered))]:
        return True  # pandas writes such a header
    is_plausible = not any(map(is_value, cells)) and expected.source.get("has_header", True)
    if not body:
        return is_plausible
    votes = 0
    for cell, column in zip(cells[:200], zip(*body, strict=False), strict=False):
        below = [value.strip() for value in column if fold(value)]
        if not fold(cell) or not below:
            continue
        if sum(map(is_value, below[:20])) > 0.7 * len(below[:20]):
            votes += -1 if is_value(cell) else 3
        elif cell in below:
            votes -= 1
        elif len(set(below)) <= len(below) / 2 and expected.source.get("has_header", True):
            votes += 1
    return votes > 0 or (votes == 0 and is_plausible)


def blank_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """Which rows have nothing in them."""
    columns = zip(frame.dtypes, frame.null_count().row(0), strict=True)
    if any(kind != pl.String and not gaps for kind, gaps in columns):
        return np.zeros(frame.height, bool)
    blanks = (
        pl.nth(at).fill_null("").str.strip_chars() == ""
        if kind == pl.String
        else pl.nth(at).is_null()
        for at, kind in enumerate(frame.dtypes)
    )
    return frame.select(pl.all_horizontal(blanks)).to_series().to_numpy().copy()


def _is_footer(frame: pl.DataFrame, row: int) -> bool:
    """Whether one of the last rows is a total, or a lone note."""
    cells = [
        (at, spell(cell).strip()) for at, cell in enumerate(frame.row(row)) if cell is not None
    ]
    cells = [(at, cell) for at, cell in cells if cell]
    at, first = cells[0]
    if is_value(first) or not fold(first) or frame.width < 2:
        return False
    earlier = [
        spell(cell).strip() for cell in frame[max(0, row - 200) : row, at] if cell is not None
    ]
    if len(earlier) < 3 or first in earlier:
        return False
    if _TOTAL.fullmatch(fold(first)):
        return all(is_value(cell) or not fold(cell) for _, cell in cells[1:])
    is_out_of_place = sum(map(is_value, earlier)) > len(earlier) / 2 or re.search(r": |^\W", first)
    return len(cells) == 1 and at == 0 and frame.width > 2 and bool(is_out_of_place)


def tidy(frame: pl.DataFrame, layout: Layout, first_line: int) -> Raw:
    """A frame without its empty rows, repeated headers, footers, and side notes."""
    notes = [f"Skipped {layout.skipped} line(s) of titles or units."] if layout.skipped else []
    if not layout.has_header:
        notes.append("The first row is taken as data; give --header if it holds names.")
    spare = blank_rows(frame)
    if frame.width == 1:  # there, an empty line between others is a missing value
        spare[: frame.height - int(np.argmin(spare[::-1])) if not spare.all() else 0] = False
    if layout.has_header and all(kind == pl.String for kind in frame.dtypes):
        repeats = (
            pl.nth(at).str.strip_chars().eq_missing(name)
            for at, name in enumerate(frame.columns[:20])
        )
        spare |= frame.select(pl.all_horizontal(repeats)).to_series().to_numpy()
    for row in np.flatnonzero(~spare)[:-6:-1].tolist() if frame.width > 1 else ():
        if not _is_footer(frame, row):
            break
        spare[row] = True
        notes.append(f"Skipped line {row + first_line}, a total or a note.")
    if spare.any():
        frame = frame.filter(~spare)
    nameless = [name for name in frame.columns if name.startswith("Unnamed: ")]
    frame = frame.drop(name for name in nameless if _filled(frame[name]) <= frame.height / 10)
    lines = np.flatnonzero(~spare) + first_line
    return Raw(
        frame,
        has_names=layout.has_header,
        lines=lines,
        notes=notes,
        source={"has_header": layout.has_header},
    )


def _filled(column: pl.Series) -> int:
    return int((column.cast(pl.String).str.strip_chars() != "").sum())
