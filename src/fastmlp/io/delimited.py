"""CSV, TSV and their kin. The first rows settle the dialect, and Polars parses the rest."""

import contextlib
import csv
import io
import mmap
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastmlp import memory
from fastmlp.data.text import normalize
from fastmlp.io.grid import Grid, empty_rows
from fastmlp.io.source import Block, Options, Source, is_gzip, read_bytes
from fastmlp.io.text import read_text

Chunks = Callable[[bool], Iterator[tuple[str, bool]]]
Parsed = tuple[pl.DataFrame, NDArray[np.int64]]  # rows, and their lines counting from 0
_SEPARATORS = "\t;|,"
_HEAD = 2**16  # characters
csv.field_size_limit(max(csv.field_size_limit(), 2**24))


def read_delimited(path: Path, options: Options) -> Source:
    """A text table."""
    with contextlib.closing(read_text(path, options.encoding, _HEAD)) as chunks:
        head = ""
        while head.count("\n") < 8 and (chunk := next(chunks, None)):
            head += chunk[0]
    separator = (options.separator or _find_separator(head, options)).replace("\\t", "\t")
    if len(separator.encode()) != 1:
        raise ValueError(f"the separator must be one plain character; got {separator!r}")

    def read_chunks(in_blocks: bool) -> Iterator[tuple[str, bool]]:
        size = memory.BLOCK_BYTES // 4 if in_blocks else None
        for text, is_last in read_text(path, options.encoding, size):
            yield _single_spaced(text, separator), is_last

    reader = Reader(_single_spaced(head, separator), separator, options, read_chunks)
    start, is_compressed = read_bytes(path, _HEAD), is_gzip(path)
    is_plain = start.isascii() and b"\0" not in start and b"\n" in start and separator != " "
    reader.path = path if is_plain and not (options.encoding or is_compressed) else None
    return reader.grid.source(reader.read, path.stat().st_size * (4 if is_compressed else 1))


def _single_spaced(text: str, separator: str) -> str:
    """Text with single spaces, where spaces line its columns up."""
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text)) if separator == " " else text


def _split(text: str, separator: str, first: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and cells. Given the `first` line, a quote that is left open is an error."""
    lines, done = io.StringIO(text).readlines(), 0
    dialect: Any = {"delimiter": separator, "skipinitialspace": separator != " "}
    reader = csv.reader(lines, **dialect)
    try:
        for row in reader:
            if first and reader.line_num > done + 1:
                next(csv.reader(lines[done : reader.line_num], strict=True, **dialect))
            yield max(first, 1) + done, row or [""]
            done = reader.line_num
    except csv.Error as error:
        line = max(first, 1) + done
        raise ValueError(f"line {line} cannot be read ({error}); is a quote left open?") from None


def _find_separator(head: str, options: Options) -> str:
    """The one that cuts most rows into the same number of cells. A comma may be a decimal one."""
    if declared := re.match(r"sep=(.)\n", head):
        return declared[1]
    names = (options.schema and options.schema.names) or ()
    if normalize(head.partition("\n")[0].strip('"')) in map(normalize, names):
        return "\t"  # one column, whose commas and spaces separate nothing
    head = "".join(line for line in islice(io.StringIO(head), 200) if line.strip())

    def merit(separator: str) -> float:
        widths = [len(row) for _, row in _split(_single_spaced(head, separator), separator)]
        width, count = Counter(widths).most_common(1)[0] if widths else (1, 0)
        return round(count / len(widths), 1) if width > 1 else 0

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    is_aligned = len(re.findall(r'(?m)^[^"\n]*?[\d.]  +[-\d]', head)) > head.count("\n") / 2
    if merits[best] >= 0.5 and not (best == "\t" and is_aligned):
        return best
    if merit(" ") >= (0.5 if is_aligned else 0.8):
        return " "
    return best if merits[best] >= 0.5 else ","


class Reader:
    """Reads the rows of a text table, given its start and a function that gives its chunks.

    Attributes:
        path: The file, if Polars can read it where it is, which spares a copy.
    """

    path: Path | None = None

    def __init__(
        self, head: str, separator: str, options: Options, chunks: Chunks, names: Any = None
    ) -> None:
        self._separator, self._chunks = separator, chunks
        lines, rows = zip(*islice(_split(head + "\n", separator), 300), strict=True)
        self.grid = Grid(rows, lines, options, separator, names)
        self._names = self.grid.header.names

    def read(self, verbatim: Collection[int], in_blocks: bool) -> Iterator[Block]:
        """As `Source.read`."""
        # With decimal commas, Polars would still take the point in 1.500 as a decimal one.
        plain = {} if self.grid.decimal == "," else self.grid.plain_columns(verbatim)
        for frame, lines, is_last in self._frames(plain, in_blocks):

            def whole_table(only: pl.DataFrame = frame) -> Any:
                return (part for part, *_ in self._frames(plain, True)) if in_blocks else [only]

            yield self.grid.clean(frame, lines, verbatim, whole_table if is_last else None)

    def _frames(self, plain: dict[str, bool], in_blocks: bool) -> Iterator[tuple[Any, Any, bool]]:
        line, first_line = 1, self.grid.first_line
        if self.path and not in_blocks:
            memory.check_fits(f"Reading {self.path}", 4 * self.path.stat().st_size)
            with self.path.open("rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            with content:
                parsed = self._parse(self.path, content, first_line - 1, plain)
            if parsed:
                yield parsed[0], parsed[1] + first_line, True
                return
        for text, is_last in self._chunks(in_blocks):
            *above, text = text.split("\n", max(first_line - line, 0))
            line += len(above)
            if line < first_line:
                continue
            # Polars takes the table's width from the first row, which might be empty or short.
            padded = (self._separator * (len(self._names) - 1) + "\n" + text).encode()
            parsed = self._parse(padded, padded, 0, plain)
            frame, lines = parsed or self._parse_slowly(text, line)
            yield frame, lines + line, is_last
            line += text.count("\n")

    def _parse(self, source: Any, content: Any, skip: int, plain: dict[str, bool]) -> Parsed | None:
        """The rows, with the plain columns as numbers if that loses nothing. None if Polars fails."""
        number = pl.Float64 if self.grid.decimal else pl.Int64  # which fails on a late 1.500
        null = self.grid.null if plain else None
        try:
            frame = pl.read_csv(
                source,
                schema={name: number if name in plain else pl.String for name in self._names},
                has_header=False,
                separator=self._separator,
                skip_lines=skip,
                null_values=dict.fromkeys(plain, null) if null else None,
                raise_if_empty=False,
                glob=False,
            )[isinstance(source, bytes) :]
        except pl.exceptions.PolarsError:
            return self._parse(source, content, skip, {}) if plain else None
        text = [frame[name] for name in self._names if name not in plain]
        hides_nulls = null and empty_rows(frame).any()  # as text, a row of NA is not an empty one
        if hides_nulls or (any(plain.values()) and self._hides_zeros(content, skip, text)):
            return self._parse(source, content, skip, {})
        lines = np.arange(frame.height)
        for column in text if content.find(b'"') >= 0 else ():
            if column.str.contains(r'^ +"').any():
                return None  # Polars takes a quote after a space as text
            breaks = column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
            lines[1:] += breaks[:-1].cumsum(dtype=np.int64)
            if any(map(self._is_rows, column.filter(breaks > 0))):
                return None
        return frame, lines

    def _is_rows(self, cell: str) -> bool:
        """Whether a quoted cell of several lines has the separators of just so many rows."""
        expected = cell.count("\n") * (len(self._names) - 1)
        return cell.count(self._separator) == expected > 1 and f"{self._separator} " not in cell

    def _hides_zeros(self, content: Any, skip: int, text: list[pl.Series]) -> bool:
        """Whether a cell such as 007 was read as a number. Reading all as text takes far longer."""
        start, separator, found = 0, ord(self._separator), 0
        for _ in range(skip):
            start = content.find(b"\n", start) + 1
        data = np.frombuffer(content, np.uint8)
        for top in range(max(start - 1, 0), len(data), 2**18):
            part = data[top : top + 2**18 + 2]
            zeros = part[:-2] <= ord('"')  # a quote, a space or a line end
            zeros |= part[:-2] == separator
            zeros &= part[1:-1] == ord("0")
            zeros &= part[2:] - ord("0") < 10
            found += int(np.count_nonzero(zeros)) if zeros.any() else 0
        found += start == 0 and re.match(rb"0\d", content[:2]) is not None
        form = rf'(^|[\x00-"\x{separator:02x}])0[0-9]'
        return found > 0 and found > sum(int(cells.str.count_matches(form).sum()) for cells in text)

    def _parse_slowly(self, text: str, first: int) -> Parsed:
        """What Polars refuses goes through the more forgiving `csv`, which can also name a line."""
        width, rows, lines = len(self._names), [], []
        for line, row in _split(text, self._separator, first):
            if any(map(str.strip, row[width:])):
                raise ValueError(
                    f"line {line} has {len(row)} cells, and the table {width} columns; "
                    "put quotes around a cell that holds the separator, or give --separator"
                )
            if any("\n" in cell and self._is_rows(cell) for cell in row):
                raise ValueError(f"line {line} has a stray quote, which swallows the rows after it")
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(line - first)
        schema = dict.fromkeys(self._names, pl.String)
        return pl.DataFrame(rows, schema, orient="row"), np.array(lines, np.int64)
