"""CSV, TSV and their kin. The first rows settle the dialect, and Polars parses the rest."""

import codecs
import contextlib
import csv
import io
import mmap
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastmlp import memory
from fastmlp.data.text import normalize
from fastmlp.io.grid import Grid, empty_rows
from fastmlp.io.source import (
    Block,
    Options,
    Source,
    detect_encoding,
    is_gzip,
    open_bytes,
    read_bytes,
)

Chunks = Callable[[bool], Iterator[tuple[Any, bool]]]
_SEPARATORS = "\t;|,"
_HEAD, _TAIL = 2**16, 2**12  # characters


def read_delimited(path: Path, options: Options) -> Source:
    """A text table."""
    with contextlib.closing(read_text(path, options.encoding, _HEAD)) as chunks:
        head = ""
        while head.count("\n") < 8 and (chunk := next(chunks, None)):
            head += chunk[0]
    separator = (options.separator or _find_separator(head, options)).replace("\\t", "\t")
    if len(separator.encode()) != 1:
        raise ValueError(f"the separator must be one plain character; got {separator!r}")
    start = read_bytes(path, _HEAD)
    is_direct = start.isascii() and b"\0" not in start and b"\n" in start and separator != " "
    is_direct = is_direct and not (options.encoding or is_gzip(path))

    def chunks_of(in_blocks: bool) -> Iterator[tuple[Any, bool]]:
        for text, is_last in read_text(
            path, options.encoding, memory.BLOCK_BYTES // 4 if in_blocks else -1
        ):
            yield _single_spaced(text, separator).encode(), is_last

    reader = Reader(_single_spaced(head, separator), separator, options, chunks_of)
    reader.path = path if is_direct else None
    return reader.source(path.stat().st_size * (4 if is_gzip(path) else 1))


def read_text(
    path: Path, encoding: str | None, size: int = -1
) -> Generator[tuple[str, bool], None, None]:
    """A file as chunks of whole rows of about this size, and for each whether it is the last."""
    if size < 0:
        memory.check_fits(f"Reading {path}", 4 * path.stat().st_size)
    try:
        start = read_bytes(path, _HEAD)
        encoding = (
            codecs.lookup(encoding).name
            if encoding
            else detect_encoding(start)
            if b"\0" in start
            else None
        )
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    # Latin-1 only carries the bytes, until a chunk ends on a whole line and can be decoded.
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding or "latin-1") as lines:
        ahead = lines.read(_TAIL)
        while ahead:
            parts = [ahead, lines.read(size if size > 0 else 2**26)]
            while size < 0 and parts[-1]:
                memory.check_fits(f"Unzipping {path}", 2**28 * (len(parts) - 1))
                parts.append(lines.read(2**26))
            parts.append(lines.readline())
            quotes = sum(part.count('"') for part in parts if '"' in part)
            while quotes % 2 and parts[-1] and len(parts) < 1000:  # a quoted cell may span lines
                parts.append(lines.readline())
                quotes += parts[-1].count('"')
            if len(ahead := lines.read(_TAIL)) < _TAIL:  # keep a footer with the rows above it
                parts, ahead = [*parts, ahead], ""
            text = "".join(parts)
            if not (encoding or text.isascii()):
                content = text.encode("latin-1")
                text = content.decode(detect_encoding(content))
            yield text.removeprefix("\ufeff"), not ahead


def _single_spaced(text: str, separator: str) -> str:
    """Text with single spaces, where spaces line its columns up."""
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text)) if separator == " " else text


def _split(
    text: str, separator: str, first: int = 1, is_whole: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells. Quotes that swallow lines by accident are an error."""
    lines, done = io.StringIO(text).readlines(), 0
    dialect: Any = {"delimiter": separator, "skipinitialspace": separator != " "}
    reader = csv.reader(lines, **dialect)
    try:
        for row in reader:
            if is_whole and reader.line_num > done + 1:
                next(csv.reader(lines[done : reader.line_num], strict=True, **dialect))
            yield first + done, row or [""]
            done = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"line {first + done} cannot be read ({error}); is a quote left open?"
        ) from None


def _find_separator(head: str, options: Options) -> str:
    """The one that cuts most rows into the same number of cells. A comma may be a decimal one."""
    if declared := re.match(r"sep=(.)\n", head):
        return declared[1]
    names = (options.schema and options.schema.names) or ()
    if normalize(head.partition("\n")[0].strip('"')) in map(normalize, names):
        return "\t"  # one column, whose commas and spaces separate nothing

    def merit(separator: str) -> float:
        rows = islice(_split(_single_spaced(head, separator), separator), 100)
        widths = [len(row) for _, row in rows if any(row)]
        width, count = Counter(widths).most_common(1)[0] if widths else (1, 0)
        return round(count / len(widths), 1) if width > 1 else 0

    best = max(_SEPARATORS, key=merit)
    aligned = (
        len(re.findall(r"(?m)^[^\"\n]*[\d.]  +[-\d]", head[:_TAIL])) > head[:_TAIL].count("\n") / 2
    )
    if merit(best) >= 0.5 and not (best == "\t" and aligned):
        return best
    return " " if merit(" ") >= (0.5 if aligned else 0.8) else best if merit(best) >= 0.5 else ","


class Reader:
    """Reads the rows of a text table, given its start and a function that gives its chunks.

    Attributes:
        path: The file, if Polars can read it where it is, which spares a copy.
    """

    path: Path | None = None

    def __init__(
        self,
        head: str,
        separator: str,
        options: Options,
        chunks: Chunks,
        names: list[str] | None = None,
    ) -> None:
        self._separator, self._chunks = separator, chunks
        lines, rows = zip(*islice(_split(head + "\n", separator), 300), strict=True)
        self.grid = Grid(rows, options, "." if separator in ", " else None, names)
        self._skip = lines[self.grid.start] - 1 if self.grid.start < len(lines) else lines[-1]
        self._preamble = {lines[row]: reason for row, reason in self.grid.preamble.items()}

    def source(self, size: int) -> Source:
        """The table."""
        return self.grid.source(self._read, self._separator, size)

    def _read(self, verbatim: Collection[int], in_blocks: bool) -> Iterator[Block]:
        numeric = {} if self.grid.decimal == "," else self.grid.numeric(verbatim)
        for number, (frame, lines, is_last) in enumerate(self._frames(numeric, in_blocks)):

            def whole_table(only: pl.DataFrame = frame) -> Any:
                return (part for part, *_ in self._frames(numeric, True)) if in_blocks else [only]

            block = self.grid.clean(frame, lines, verbatim, whole_table if is_last else None)
            for line, reason in self._preamble.items() if number == 0 else ():
                (block.skipped or {}).setdefault(reason, []).append(line)
            yield block

    def _frames(self, numeric: dict[str, bool], in_blocks: bool) -> Iterator[tuple[Any, Any, bool]]:
        if self.path and not in_blocks:
            memory.check_fits(f"Reading {self.path}", 4 * self.path.stat().st_size)
            with (
                self.path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                parsed = self._parse(self.path, content, self._skip, numeric)
            if parsed:
                yield parsed[0], parsed[1] + self._skip + 1, True
                return
        line, skip = 1, self._skip
        for content, is_last in self._chunks(in_blocks):
            while skip and content:
                content, line, skip = content.partition(b"\n")[2], line + 1, skip - 1
            # Polars takes the table's width from the first row, which might be empty or short.
            padded = self._separator.encode() * (len(self.grid.names) - 1) + b"\n" + content
            parsed = self._parse(padded, padded, 0, numeric, dummy_rows=1)
            frame, lines = parsed or self._parse_slowly(content.decode(), line)
            yield frame, lines + line, is_last
            line += content.count(b"\n")

    def _parse(
        self,
        source: Path | bytes,
        content: Any,
        skip: int,
        numeric: dict[str, bool],
        dummy_rows: int = 0,
    ) -> tuple[pl.DataFrame, NDArray[np.int64]] | None:
        """The rows and their lines from 0, with numbers as numbers where that loses nothing."""
        number = pl.Float64 if self.grid.decimal else pl.Int64  # which fails on a late 1.500
        nulls = self.grid.nulls if numeric else []
        try:
            frame = pl.read_csv(
                source,
                schema={name: number if name in numeric else pl.String for name in self.grid.names},
                has_header=False,
                separator=self._separator,
                skip_lines=skip,
                null_values=dict.fromkeys(numeric, nulls[0]) if nulls else None,
                raise_if_empty=False,
                glob=False,
            )[dummy_rows:]
        except pl.exceptions.PolarsError:
            return self._parse(source, content, skip, {}, dummy_rows) if numeric else None
        text = [frame[name] for name in self.grid.names if name not in numeric]
        if numeric and (
            (nulls and empty_rows(frame).any())  # as text, a row of NA is not an empty one
            or (any(numeric.values()) and self._hides_zeros(content, skip, text))
        ):
            return self._parse(source, content, skip, {}, dummy_rows)
        lines = np.arange(frame.height)
        for column in text if content.find(b'"') >= 0 else ():
            if column.str.contains(r'^ +"').any():
                return None  # Polars takes a quote after a space as text
            breaks = column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
            lines[1:] += breaks[:-1].cumsum(dtype=np.int64)
        return frame, lines

    def _hides_zeros(self, content: Any, skip: int, text: list[pl.Series]) -> bool:
        """Whether a cell such as 007 was read as a number. Reading numbers as text takes far longer."""
        start = 0
        for _ in range(skip):
            start = content.find(b"\n", start) + 1
        data, separator, found = np.frombuffer(content, np.uint8), ord(self._separator), 0
        found += start == 0 and re.match(rb"0\d", content[:2]) is not None
        for top in range(max(start - 1, 0), len(data), 2**17):
            part = data[top : top + 2**17 + 2]
            before = part[:-2]
            zeros = (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)
            zeros &= (before == separator) | (before <= ord('"'))
            found += int(np.count_nonzero(zeros))
        form = rf'(^|[\x00-"\x{separator:02x}])0[0-9]'
        return found > 0 and found > sum(
            int(column.str.count_matches(form).sum()) for column in text
        )

    def _parse_slowly(self, text: str, first: int) -> tuple[pl.DataFrame, NDArray[np.int64]]:
        """What Polars refuses goes through the more forgiving `csv`, which can also name a line."""
        width, rows, lines = len(self.grid.names), [], []
        for line, row in _split(text, self._separator, first, is_whole=True):
            if any(map(str.strip, row[width:])):
                raise ValueError(
                    f"line {line} has {len(row)} cells, and the table {width} columns; "
                    "put quotes around a cell that holds the separator, or give --separator"
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(line - first)
        schema = dict.fromkeys(self.grid.names, pl.String)
        return pl.DataFrame(rows, schema, orient="row"), np.array(lines, np.int64)
