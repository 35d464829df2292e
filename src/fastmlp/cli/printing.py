"""Results to standard output, progress to standard error, and users' text as nothing but text."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def printable(text: Any) -> str:
    """Text whose control characters are spelled out, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: Any = "") -> None:
    """Print a result."""
    print(printable(text))


def tell(text: Any) -> None:
    """Print progress, a warning or an error."""
    print(printable(text), file=sys.stderr)


def tell_notes(dataset: Any) -> None:
    """Print what reading a dataset skipped, changed or assumed."""
    for note in dataset.notes if dataset else ():
        tell(note)


def say_json(data: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(strict, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(data), indent=2))


def say_table(rows: Sequence[Sequence[Any]]) -> None:
    """Print rows in columns, the first to the left and the others to the right."""
    from rich.cells import cell_len

    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        gaps = [
            " " * (width - cell_len(cell))
            for width, cell in zip(widths, (first, *rest), strict=True)
        ]
        print("  ".join([first + gaps[0], *map(str.__add__, gaps[1:], rest)]).rstrip())


@contextlib.contextmanager
def status() -> Iterator[Callable[[str], None]]:
    """A function that shows progress: live on a terminal, and as a line now and then in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as line:
            yield lambda text: line.update(Text(printable(text)))
        return
    last = -math.inf

    def log(text: str) -> None:
        nonlocal last
        if time.monotonic() - last > 2:
            last = time.monotonic()
            tell(text)

    yield log
