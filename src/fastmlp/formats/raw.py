"""What a reader is told about a file, and what it finds there."""

import gzip
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

from numpy.typing import NDArray

from fastmlp.encoding.pictures import Picture
from fastmlp.engine import memory

MOST_COLUMNS = 10_000_000


@dataclass(frozen=True)
class Options:
    """What a file's format leaves open. None means to work it out, or to stop if it is ambiguous.

    Attributes:
        header: Whether the first row names the columns.
        separator: What stands between a text table's columns.
        decimal: The decimal mark, "." or ",".
        encoding: Of a text file that is not UTF-8, UTF-16 or Windows-1252.
        sheet: Which of a workbook's sheets to read.
        features: Which of a MAT or .npz file's arrays holds them.
        shape: The pictures' height and width. Those in a folder are resized to it.
        order: Whether a row lists its pixels by rows, "C", or by columns, "F".
    """

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    features: str | None = None
    shape: tuple[int, int] | None = None
    order: str | None = None


@dataclass(frozen=True)
class Expected:
    """What the command or the model already knows about the columns."""

    targets: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # that a header would have
    verbatim: tuple[str, ...] = ()  # names or positions of columns whose spelling must be kept
    width: int | None = None
    source: dict[str, Any] = field(default_factory=dict)  # what was found in the training file


@dataclass
class Raw:
    """A Polars frame, an array or a sparse matrix, with the labels if the format sets them apart.

    Attributes:
        lines: Where in the file each row is, for messages.
        source: What a model should remember in order to read later files alike.
    """

    X: Any
    y: Any = None
    has_names: bool = False
    picture: Picture | None = None
    lines: NDArray[Any] | None = None
    ids: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    source: dict[str, Any] = field(default_factory=dict)


def is_gzip(path: Path) -> bool:
    """Whether a file is compressed, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> BinaryIO:
    """A file's content, unzipped as it is read."""
    return cast(BinaryIO, gzip.open(path)) if is_gzip(path) else path.open("rb")


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """A file's content or its start, unzipped. Content too large to parse in memory is refused."""
    try:
        with open_bytes(path) as file:
            if most is not None:
                return file.read(most)
            memory.check_fits(f"Reading {path}", 4 * path.stat().st_size)
            parts = []
            while part := file.read(2**26):
                parts.append(part)
                memory.check_fits(f"Unzipping {path}", 4 * len(parts) * len(part))
            return b"".join(parts)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"the compressed data is damaged or cut short ({error})") from None
