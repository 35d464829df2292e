"""What a reader is told about a file, and what it finds there."""

import gzip
import zlib
from collections.abc import Callable, Collection, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from fastmlp.arrays import Array
from fastmlp.data.images import ImageShape
from fastmlp.data.schema import ColumnType, FileLayout, Schema
from fastmlp.data.table import Table
from fastmlp.memory import check_fits


@dataclass(frozen=True)
class Options:
    """What a file's format leaves open. None means to infer it, or to stop if it is ambiguous.

    Attributes:
        header: Whether the first row names the columns.
        separator: What stands between a text table's columns.
        decimal: The decimal mark, "." or ",".
        encoding: Of a text file that is not UTF-8, UTF-16 or Windows-1252.
        sheet: Which of a workbook's sheets to read.
        features: Which of a MAT or .npz file's arrays holds them.
        shape: The images' height and width. Those in a folder are resized to it.
        order: Whether a row lists its pixels by rows, "C", or by columns, "F".
        targets: The labels that the user named.
        schema: That of the model which the file is read for.
    """

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    features: str | None = None
    shape: tuple[int, int] | None = None
    order: str | None = None
    targets: tuple[str, ...] = ()
    schema: Schema | None = None


class Block(NamedTuple):
    """Consecutive rows, their lines if the file has lines, and the lines skipped for each reason."""

    table: Table
    lines: Array | None = None
    skipped: dict[str, list[int]] | None = None


@dataclass
class Source:
    """A file's cells as they are stored, and what its format declares about them.

    Attributes:
        read: Given the columns whose spelling must be kept, and whether to read in blocks rather
            than whole, gives the rows. Other columns may come as numbers where nothing is lost.
        names: None if the file has no header.
        size: The bytes that reading it whole would take, if it can be read in blocks.
        types: The column types that the format declares, beyond what the tables show.
        is_typed: Whether it stores numbers and nulls as such, and not as text.
        decimal: The decimal mark that its first rows prove.
        labels: Those that the format keeps apart from the features.
        order: How the format lists an image's pixels.
        whole: The table, if it is in memory or mapped into it.
        files: Those that are read beside the one that was named.
    """

    read: Callable[[Collection[int], bool], Iterable[Block]]
    width: int
    names: list[str] | None = None
    size: int = 0
    types: dict[int, ColumnType] = field(default_factory=dict)
    is_typed: bool = True
    decimal: str | None = None
    layout: FileLayout = field(default_factory=FileLayout)
    labels: Array | None = None
    ids: Array | None = None
    image_shape: ImageShape | None = None
    order: str = "C"
    notes: list[str] = field(default_factory=list)
    whole: Table | None = None
    files: list[Path] = field(default_factory=list)

    def name(self, position: int) -> str:
        """What messages call a column."""
        return self.names[position] if self.names else str(position)

    @classmethod
    def of(cls, X: Any, **more: Any) -> Self:
        """From an array or a sparse matrix."""
        table = Table(X)
        return cls(lambda *_: [Block(table)], table.width, whole=table, **more)


def is_gzip(path: Path) -> bool:
    """Whether a file is compressed, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Any:
    """A file's content, unzipped as it is read."""
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"the compressed data is damaged or cut short ({error})") from None


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """A file's content or its start, unzipped. Content too large to parse in memory is refused."""
    with open_bytes(path) as file:
        if most is not None:
            return file.read(most)
        check_fits(f"Reading {path}", 4 * path.stat().st_size)
        parts = []
        while part := file.read(2**26):
            parts.append(part)
            check_fits(f"Unzipping {path}", 4 * len(parts) * len(part))
        return b"".join(parts)
