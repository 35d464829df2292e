"""A text file as chunks of whole rows, whatever its encoding and line ends."""

import io
import re
from collections.abc import Generator
from pathlib import Path

from fastmlp.io.source import open_bytes, read_bytes

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# Any bytes pass for Windows-1252, but Western text has no run of accents, and no UTF-8 in it.
_NOT_WESTERN = re.compile(rb"(?!(.)\1{3})[\x80-\xff]{4}|[\xc3-\xc5][\x80-\xbf]|\xe2\x80")
_LEAST_LAST = 2**12  # characters, so that a footer comes with some of the rows above it
_LONGEST_LINE = 2**27


def _detect_encoding(content: bytes) -> str:
    import chardet

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    if not found["encoding"] or ("1252" in found["encoding"] and _NOT_WESTERN.search(content)):
        raise ValueError("it is not all text in UTF-8, UTF-16 or Windows-1252; give --encoding")
    return found["encoding"]


def read_text(
    path: Path, encoding: str | None, size: int | None = None
) -> Generator[tuple[str, bool]]:
    """Chunks of about this size, or else the whole, and for each whether it is the last."""
    if not encoding and b"\0" in (start := read_bytes(path, 2**16)):
        encoding = _detect_encoding(start)  # UTF-16, whose lines cannot be found as bytes
    with open_bytes(path) if size else io.BytesIO(read_bytes(path)) as file:
        try:
            # Latin-1 only carries the bytes, until a chunk ends on a whole line and can be decoded.
            lines = io.TextIOWrapper(file, encoding or "latin-1")
        except LookupError:
            raise ValueError(f"there is no encoding {encoding!r}") from None
        ahead = lines.read(_LEAST_LAST)
        while ahead:
            parts = [ahead, lines.read(size), lines.readline(_LONGEST_LINE)]
            if len(parts[-1]) == _LONGEST_LINE:
                raise ValueError(f"it has a line of over {_LONGEST_LINE:,} characters")
            quotes = sum(part.count('"') for part in parts if '"' in part)
            while quotes % 2 and parts[-1] and len(parts) < 1000:  # a quoted cell may span lines
                parts.append(lines.readline(_LONGEST_LINE))
                quotes += parts[-1].count('"')
            if len(ahead := lines.read(_LEAST_LAST)) < _LEAST_LAST:
                parts, ahead = [*parts, ahead], ""
            text = "".join(parts)
            if not (encoding or text.isascii()):
                content = text.encode("latin-1")
                text = content.decode(_detect_encoding(content))
            yield text.replace("\ufeff", ""), not ahead  # files that were joined have several
