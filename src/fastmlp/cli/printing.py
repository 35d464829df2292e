"""Results go to standard output and progress to standard error, with control characters escaped."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence


def printable(text: object) -> str:
    """Text whose control characters are escaped, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: object = "") -> None:
    """Print a result."""
    print(printable(text))


def tell(*lines: object) -> None:
    """Print progress, notes, a warning or an error."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def say_json(data: object) -> None:
    """Print strict JSON, in which a number that is not finite is null."""

    def strict(value: object) -> object:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(strict, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(data), indent=2))


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in columns, the first aligned left and the others right."""
    from rich.cells import cell_len

    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - cell_len(cell)) for width, cell in zip(widths, row, strict=True)]
        rest = [pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True)]
        print("  ".join([row[0] + pads[0], *rest]).rstrip())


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
