"""Where a table starts among the first rows of a grid of cells, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastmlp.data.dates import is_date
from fastmlp.data.numbers import decimal_marks
from fastmlp.data.table import UNNAMED
from fastmlp.data.text import MISSING, Text, factorize, normalize
from fastmlp.io.source import Options

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """The columns' names, the first row of data, and why each row above it is skipped."""

    names: list[str]
    is_present: bool = True
    start: int = 0
    skipped: tuple[tuple[int, str], ...] = ()


def patterns_of(cells: Iterable[str]) -> list[str]:
    """Each cell's pattern, as in `Text.patterns`."""
    text = Text(*factorize([*cells, ""]))
    return np.array(text.patterns.values, object)[text.patterns.codes[text.codes[:-1]]].tolist()


def is_value(pattern: str) -> bool:
    """Whether a cell holds a number or a date, which a column's name seldom is."""
    return bool(decimal_marks(pattern)) or is_date(pattern)


def find_header(rows: list[list[str]], options: Options) -> Header:
    """A row is a title only if it is much emptier than the table, and is not like its rows."""
    filled = [sum(map(bool, row)) for row in rows]
    used = [i for i, count in enumerate(filled) if count and not rows[i][0].startswith("# ")]
    if not used:
        raise ValueError("it holds no data")
    later = used[len(used) // 2 :]
    width = Counter(len(rows[i]) for i in later).most_common(1)[0][0]
    typical = sorted(filled[i] for i in later)[len(later) // 2]
    full = (i for i in used if filled[i] > typical / 2 and len(rows[i]) >= min(width - 1, typical))
    first = next((i for i in used[:20] if _is_surely_header(rows, i, options)), next(full, used[0]))
    above = rows[first - 1] if first else []
    # NumPy writes its header as a comment, and pandas gives an index no name.
    has_names = len(above) == width > 1 and above[-1] and above[0][:2] in ("", "# ")
    if has_names and any(map(is_value, patterns_of(rows[first][:200]))):
        above[0], first = above[0].removeprefix("# "), first - 1
    body = [rows[i] for i in used if i > first][:200]
    width = max(width, len(rows[first]))
    if not (is_present := _is_header(rows[first], body, options)):
        like_data = (
            i
            for i in used
            if options.schema or filled[i] > 1 or any(map(is_value, patterns_of(rows[i])))
        )
        first = min(first, next((i for i in like_data if len(rows[i]) >= width), first))
    titles = tuple((i, "a title") for i in range(first) if filled[i])
    if not is_present:
        return Header([f"{UNNAMED}{at}" for at in range(width)], False, first, titles)
    # R leaves out the name of the row names' column.
    lacks_first = len(rows[first]) == width - 1 and any(row[-1] for row in body)
    names = _unique_names(([""] * lacks_first + rows[first] + [""] * width)[:width])
    if not _is_units(body):
        return Header(names, True, first + 1, titles)
    units = next(i for i in used if i > first)
    return Header(names, True, units + 1, (*titles, (units, "units")))


def _unique_names(cells: Sequence[str]) -> list[str]:
    """Names as pandas makes them: `Unnamed: 3` for an empty cell, and `a.1` for a second `a`."""
    names: dict[str, None] = {}
    copies = Counter[str]()
    for at, cell in enumerate(cells):
        name = cell = cell or f"Unnamed: {at}"
        while name in names:
            copies[cell] += 1
            name = f"{cell}.{copies[cell]}"
        names[name] = None
    return list(names)


def _has_names(row: Sequence[str], options: Options, fraction: float) -> bool:
    """Whether a row has more than this fraction of the names that the model expects."""
    names = (options.schema and options.schema.names) or ()
    known = {normalize(name) for name in names[:200] if not re.fullmatch(r"-?\d{1,3}", name)}
    return bool(known) and len(known & set(map(normalize, row))) > fraction * len(known)


def _is_surely_header(rows: Rows, at: int, options: Options) -> bool:
    """Whether a row has the model's names, or stands after a gap with only words above numbers."""
    if _has_names(rows[at], options, 0.5):
        return True
    if at == 0 or any(rows[at - 1]) or not all(rows[at]):
        return False
    own, *below = (patterns_of(row[:200]) for row in rows[at : at + 4])
    has_numbers = any(all(map(is_value, column)) for column in zip(*below, strict=False))
    is_widest = all(sum(map(bool, row)) < len(rows[at]) for row in rows[:at])
    return has_numbers and is_widest and not any(map(is_value, own))


def _is_header(row: Sequence[str], body: Rows, options: Options) -> bool:
    if options.header is not None:
        return options.header
    targets = {normalize(name) for name in options.targets if not re.fullmatch(r"-?\d{1,3}", name)}
    if _has_names(row, options, 0) or (targets and targets & set(map(normalize, row))):
        return True
    years = [int(cell) for cell in row if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) > max(2, len(row) / 2) and set(np.diff(years)) == {1}:
        return True
    numbered = list(row[not row[0] :])
    if len(numbered) > 2 and numbered == list(map(str, range(len(numbered)))):
        return True  # pandas writes such a header
    is_expected, votes = not options.schema or options.schema.layout.has_header, 0
    patterns = patterns_of(row[:200])
    for cell, pattern, column in zip(row, patterns, zip(*body, strict=False), strict=False):
        below = [p for p in patterns_of(column[:20]) if p not in MISSING]
        if pattern in MISSING or not below:
            votes -= bool(below) and any(row[: row.index(cell)])  # only an index has no name
            continue
        if sum(map(is_value, below)) > 0.7 * len(below):
            votes += -1 if is_value(pattern) else 3
        elif cell in column:
            votes -= 1
        elif len(set(column)) <= len(column) / 2 and is_expected:
            votes += 1
    return votes > 0 or (votes == 0 and is_expected and not any(map(is_value, patterns)))


def _is_units(body: Rows) -> bool:
    """Whether the first row has words over most columns of numbers, and nothing that recurs below."""
    rows = [patterns_of(row[:200]) for row in body[:4]]
    if len(rows) < 4 or any(map(is_value, rows[0])):
        return False
    if any(cell and cell in below for cell, *below in zip(*body, strict=False)):
        return False
    tops = [top for top, *below in zip(*rows, strict=False) if all(map(is_value, below))]
    return sum(top not in MISSING for top in tops) >= max(1, len(tops) / 2)
