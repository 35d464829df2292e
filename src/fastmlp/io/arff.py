"""Weka's ARFF: declarations, and then dense or sparse rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from fastmlp.data.schema import ColumnType, Numeric, Temporal
from fastmlp.data.table import PolarsTable
from fastmlp.io.delimited import Reader
from fastmlp.io.source import Block, Options, Source
from fastmlp.io.text import read_text

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")
_ATTRIBUTE = re.compile(rf"(?im)^\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}  # Java's, and ours
_DATE_FIELDS |= {"HH": "%H", "mm": "%M", "ss": "%S", "SSS": "%f"}


def read_arff(path: Path, options: Options) -> Source:
    """Nominal attributes are categories, whatever their values look like."""
    text = "".join(chunk for chunk, _ in read_text(path, options.encoding))
    head, *rows = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    declared = {_unquoted(name): kind.strip() for name, kind in _ATTRIBUTE.findall(head)}
    if not rows or not declared:
        raise ValueError("an ARFF file needs @attribute lines and then @data")
    names, kinds = list(declared), list(declared.values())
    nominal = [at for at, kind in enumerate(kinds) if kind.startswith("{")]
    defaults = [_TOKEN.findall(kind + "}")[1] if kind.startswith("{") else "0" for kind in kinds]
    lines = [""] * head.count("\n") + rows[0].split("\n")
    table = "\n".join(_as_csv(line, number, defaults) for number, line in enumerate(lines, 1))
    start = table.lstrip("\n")[: 2**18]
    reader = Reader(start, ",", options, lambda _: iter([(table, False)]), names)
    source = reader.grid.source(reader.read)

    def read(verbatim: Collection[int], _: bool) -> Iterator[Block]:
        for block in source.read({*verbatim, *nominal}, False):
            frame = block.table.data
            categories = (frame[:, at].replace("?", None).cast(pl.Categorical) for at in nominal)
            yield Block(PolarsTable(frame.with_columns(categories)), block.lines)

    numeric = [at for at, kind in enumerate(kinds) if re.match(r"(?i)numeric|real|integer", kind)]
    types: dict[int, ColumnType] = dict.fromkeys(numeric, Numeric())
    for at, kind in enumerate(kinds):
        if date := re.fullmatch(r"(?i)date\s+(.+)", kind):
            java = _unquoted(date[1])
            form = re.sub(r"(\w)\1+", lambda field: _DATE_FIELDS.get(field[0], field[0]), java)
            types[at] = Temporal(form.replace("'", ""))
    return replace(source, read=read, types=types)


def _unquoted(token: str) -> str:
    if token[:1] not in ("'", '"'):
        return token
    return re.sub(r"\\(.)", lambda match: " " if match[1] in "nrt" else match[1], token[1:-1])


def _as_csv(line: str, number: int, defaults: list[str]) -> str:
    if not re.search(r"""['"{%\s]""", line):
        return line
    tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
    if "{" in tokens[1:]:
        raise ValueError(
            f"line {number} has a weight; move the weights to a column and give --weight"
        )
    if tokens[:1] == ["{"]:
        cells, pairs = defaults.copy(), [token for token in tokens if token not in "{},"]
        try:
            for at, value in zip(pairs[::2], pairs[1::2], strict=True):
                cells[int(at)] = value
        except ValueError, IndexError:
            raise ValueError(
                f"line {number} is not pairs of an attribute's number and a value"
            ) from None
    elif tokens.count(",") == len(defaults) - 1:  # a value may have spaces and no quotes
        joined = " ".join("\0" if token == "," else token for token in tokens)
        cells = [cell.strip() for cell in joined.split("\0")]
    else:
        cells = [token for token in tokens if token != ","]
    return ",".join('"' + _unquoted(cell).replace('"', '""') + '"' for cell in cells)
