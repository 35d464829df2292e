"""CSV, TSV and their kin. The first rows settle the layout, and Polars parses the rest."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fastmlp.encoding.table import fold
from fastmlp.engine import memory
from fastmlp.errors import CellError, check_choice
from fastmlp.formats.grid import Layout, blank_rows, find_layout, tidy
from fastmlp.formats.numerals import read_numbers
from fastmlp.formats.raw import Expected, Options, Raw, is_gzip, read_bytes

SEPARATORS = "\t;|,"
_SAMPLE_BYTES = 2**16
_PLAIN = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_GAPS = ["", "?", " ?", "NA", "N/A", "NaN", "nan", "null", "NULL"]


def decode(content: bytes, encoding: str | None) -> str:
    """Bytes as text."""
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except LookupError:
            raise ValueError(f"there is no encoding {encoding!r}") from None
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252; give --encoding")
    return str(match).removeprefix("\ufeff")


def _split(text: str, separator: str, quote: str = '"') -> Iterator[tuple[int, list[str]]]:
    """Each row, and the line that it ends on."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quotechar=quote,
        skipinitialspace=separator != " ",
    )
    try:
        for row in reader:
            yield reader.line_num, row or [""]
    except csv.Error as error:
        raise ValueError(
            f"line {reader.line_num} cannot be read ({error}); is a quote left open?"
        ) from None


def _find_separator(sample: str, expected: Expected) -> str:
    """The one that cuts most rows into the same number of cells. A comma may be a decimal one."""
    if declared := re.match(r"sep=(.)\r?\n", sample):
        return declared[1]
    if fold(sample.partition("\n")[0].strip('"\r')) in map(fold, expected.names):
        return "\t"  # one column, whose commas and spaces separate nothing

    def merit(separator: str) -> float:
        widths = [len(row) for _, row in islice(_split(sample, separator), 100) if any(row)]
        width, count = Counter(widths).most_common(1)[0] if widths else (1, 0)
        return round(count / len(widths), 1) if width > 1 else 0

    best = max(SEPARATORS, key=merit)
    if merit(best) >= 0.5:
        return best
    spaced = [len(line.split()) for line in sample.splitlines()[:100] if line.strip()]
    return (
        " "
        if spaced and min(spaced[len(spaced) // 2 :]) == max(spaced[len(spaced) // 2 :]) > 1
        else ","
    )


class Dialect:
    """How one file is written, as its first rows show."""

    def __init__(self, sample: str, options: Options, expected: Expected, quote: str = '"') -> None:
        self.separator = (options.separator or _find_separator(sample, expected)).replace(
            "\\t", "\t"
        )
        if len(self.separator.encode()) != 1:
            raise ValueError(f"the separator must be one plain character; got {self.separator!r}")
        check_choice("the decimal mark", options.decimal or ".", ".,")
        self.quote, self.mark = quote, options.decimal
        is_alike = expected.source.get("separator") == self.separator
        self.guess = (is_alike and expected.source.get("decimal")) or (
            "." if self.separator == "," else None
        )
        numbered = list(islice(_split(self.even(sample), self.separator, quote), 300))
        self._rows, self._ends = [row for _, row in numbered], [0, *(line for line, _ in numbered)]
        self.settle(find_layout(self._rows, options, expected), expected)

    def settle(self, layout: Layout, expected: Expected) -> None:
        """Take a layout. Columns whose first rows are plain numbers will be parsed as such."""
        self.layout, self.skip = layout, self._ends[layout.start]
        self.verbatim = layout.verbatim(expected)
        body = [row for row in self._rows[layout.start :] if len(row) == len(layout.names)]
        body = body[: max(2, 20_000 // len(layout.names))]
        self._gaps = sorted({cell for row in body for cell in row if cell} & set(_GAPS))
        columns = zip(layout.names, *body, strict=True)
        plain = {
            name
            for name, *cells in columns
            if all(c in _GAPS or _PLAIN.fullmatch(c) for c in cells)
        }
        marked = [
            cell.strip()
            for row in body
            for cell in row
            if re.fullmatch(r" *-?\d[\d.]*[.,]\d+ *", cell)
        ]
        has_commas = self.separator != "," and any("," in cell for cell in marked)
        if self.separator == ";" and marked and all(_THOUSANDS.fullmatch(cell) for cell in marked):
            self.mark = (
                self.mark
                or self.guess
                or ("," if any(cell.count(".") > 1 for cell in marked) else None)
            )
            if not self.mark:
                raise ValueError(
                    f"{marked[0]!r} could have a decimal point or a thousands point; give --decimal"
                )
        self.plain = set() if has_commas or self.mark == "," else plain - self.verbatim

    def even(self, text: str) -> str:
        """Text with single spaces, where spaces line its columns up."""
        return (
            re.sub(r"(?m)^ | (?=\r?$)", "", re.sub(r"[ \t]+", " ", text))
            if self.separator == " "
            else text
        )

    def parse(self, content: Path | bytes, skip: int, first_line: int) -> Raw:
        """The rows of a whole file or of a part, after skipping some lines."""
        frame = None
        # Each spelling of a gap slows every cell, so the first try has only those seen so far.
        for gaps in self._gaps, _GAPS:
            with contextlib.suppress(pl.exceptions.PolarsError):
                frame = self._read(content, skip, self.plain, gaps)
                break
        if frame is None:
            frame = self._read_untidy(content, skip, first_line)
        elif self.plain and blank_rows(frame)[: -1 if frame.height > 10**5 else None].any():
            frame = self._read(content, skip, set(), [])  # as text, a row of NA is not an empty one
        raw = tidy(frame, self.layout, first_line)
        text = [
            name
            for name, kind in raw.X.schema.items()
            if kind == pl.String and name not in self.verbatim
        ]
        has_points = any(
            kind.is_float() and (raw.X[name].head(999) % 1 > 0).any()
            for name, kind in islice(raw.X.schema.items(), 50)
        )
        raw.source["separator"] = self.separator
        raw.source["decimal"] = mark = self.mark or ("." if has_points else None)
        try:
            raw.X = read_numbers(raw.X, text, mark, self.guess)
        except CellError as error:
            assert raw.lines is not None
            raise ValueError(
                f"line {raw.lines[error.row]}, column {error.column!r}: {error.problem}"
            ) from None
        return raw

    def _read(
        self, content: Path | bytes, skip: int, plain: set[str], gaps: list[str]
    ) -> pl.DataFrame:
        schema: Any = {
            name: pl.Float64 if name in plain else pl.String for name in self.layout.names
        }
        return pl.read_csv(
            content,
            schema=schema,
            has_header=False,
            separator=self.separator,
            quote_char=self.quote,
            skip_lines=skip,
            null_values=gaps if plain and gaps else None,
            raise_if_empty=False,
            glob=False,
        )

    def _read_untidy(self, content: Path | bytes, skip: int, first_line: int) -> pl.DataFrame:
        """What Polars refuses goes through the more forgiving `csv`, which can also name a line."""
        text = (content if isinstance(content, bytes) else read_bytes(content)).decode()
        width, even = len(self.layout.names), io.StringIO()
        writer = csv.writer(
            even, delimiter=self.separator, quotechar=self.quote, lineterminator="\n"
        )
        for line, row in _split(text.split("\n", skip)[-1], self.separator, self.quote):
            if any(map(str.strip, row[width:])):
                raise ValueError(
                    f"line {first_line + line - 1} has {len(row)} cells, and the table {width} columns"
                )
            writer.writerow((row + [""] * width)[:width])
        return self._read(even.getvalue().encode(), 0, set(), [])


def head_of(content: bytes) -> bytes:
    """Whole lines from the start: about 64 kB of them, and at least eight."""
    end = 0
    for _ in range(8):
        end = content.find(b"\n", end) + 1 or len(content)
    return content[: content.find(b"\n", max(end, _SAMPLE_BYTES)) + 1 or len(content)]


def read_delimited(path: Path, options: Options, expected: Expected) -> Raw:
    """A text table."""
    memory.check_fits(f"Reading {path}", 4 * path.stat().st_size)
    head = head_of(read_bytes(path, 2**22))
    if (
        head.isascii()
        and b"\0" not in head
        and b"\n" in head
        and not options.encoding
        and not is_gzip(path)
    ):
        dialect = Dialect(head.decode(), options, expected)
        if dialect.separator != " ":
            try:
                return dialect.parse(
                    path, dialect.skip, dialect.skip + 1
                )  # without a copy in memory
            except UnicodeDecodeError:
                pass
    return read_text(decode(read_bytes(path), options.encoding), options, expected)


def read_text(text: str, options: Options, expected: Expected) -> Raw:
    """A text table that is in memory."""
    text = text if "\n" in text[: 2**22] else text.replace("\r", "\n")
    dialect = Dialect(head_of(text[: 2**22].encode()).decode(), options, expected)
    return dialect.parse(dialect.even(text).encode(), dialect.skip, dialect.skip + 1)


def read_arff(path: Path, options: Options, expected: Expected) -> Raw:
    """Weka's format: declarations, then comma-separated or sparse rows."""
    text = re.sub(r"(?m)^[ \t]*%.*$", "", decode(read_bytes(path), options.encoding))
    parts = re.split(r"(?im)^[ \t]*@data\b.*\n?", text, maxsplit=1)
    declared = re.findall(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", parts[0])
    if len(parts) < 2 or not declared:
        raise ValueError("an ARFF file needs @attribute lines and then @data")
    names, rows = [name.strip("'\"") for name, _ in declared], parts[1]
    nominal = {
        name: kind for name, (_, kind) in zip(names, declared, strict=True) if kind.startswith("{")
    }
    if rows.lstrip().startswith("{"):
        defaults = [
            nominal[name].strip("{} \r").split(",")[0] if name in nominal else "0" for name in names
        ]
        rows = "\n".join(_expand(line, defaults) for line in rows.splitlines())
    expected = replace(expected, verbatim=(*expected.verbatim, *nominal))
    quote = '"' if re.search(r'(?m)(^|,) *"', rows[:_SAMPLE_BYTES]) else "'"
    if re.search(r"(?m),\s*\{[\d.]+\}\s*$", rows):
        raise ValueError("its rows have weights, which cannot be read from a file")
    rows = (
        rows.replace("\\" + quote, 2 * quote)
        if f"{quote}," in rows or f",{quote}" in rows
        else rows
    )
    separator = "," if "," in rows[:_SAMPLE_BYTES] else None
    dialect = Dialect(
        rows[:_SAMPLE_BYTES], replace(options, separator=separator, header=False), expected, quote
    )
    dialect.settle(Layout(0, names, True, 0), expected)
    raw = dialect.parse(dialect.even(rows).encode(), 0, parts[0].count("\n") + 2)
    raw.X = raw.X.with_columns(
        pl.col(name).str.strip_chars(" '\"").cast(pl.Categorical) for name in nominal
    )
    return raw


def _expand(line: str, defaults: list[str]) -> str:
    given = {int(place): value for place, value in re.findall(r"(\d+)\s+('[^']*'|[^,}]+)", line)}
    return (
        ",".join(given.get(place, default) for place, default in enumerate(defaults))
        if line.strip()
        else ""
    )
