"""The errors that are the input's fault or the settings', not the program's."""

import contextlib
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any


class DivergenceError(ValueError):
    """Training made the loss or the weights infinite or NaN."""

    def __init__(self, message: str, epoch: int = 0) -> None:
        super().__init__(message)
        self.epoch = epoch


def check_choice(what: str, value: object, choices: Collection[object]) -> None:
    """Raise unless `value` is among `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{what} must be one of {', '.join(map(str, choices))}; got {value!r}")


def check_range(what: str, value: float, low: float, high: float = float("inf")) -> None:
    """Raise unless `low <= value < high`."""
    if not low <= value < high:
        below = "finite" if high == float("inf") else f"under {high}"
        raise ValueError(f"{what} must be at least {low} and {below}; got {value!r}")


def check_positive(what: str, value: float) -> None:
    """Raise unless `value` is above 0 and finite."""
    if not 0 < value < float("inf"):
        raise ValueError(f"{what} must be above 0 and finite; got {value!r}")


class PoorFitWarning(UserWarning):
    """Training ended without an error, but the model is of little use."""


class DataWarning(UserWarning):
    """The data can be used, but is probably not what the user meant."""


class WidthError(ValueError):
    """Data without column names has another number of columns than the model was trained on."""


class CellError(ValueError):
    """A value that cannot be used. `error_context` can restate its row as a line of a file."""

    def __init__(self, problem: str, row: int, column: object = None) -> None:
        super().__init__(problem, row, column)
        self.problem, self.row, self.column = problem, row, column

    def __str__(self) -> str:
        return f"row {self.row} (counting from 0), column {self.column!r}: {self.problem}"


@contextlib.contextmanager
def in_column(name: object) -> Iterator[None]:
    """Name the column in an error about one of its cells."""
    try:
        yield
    except CellError as error:
        raise CellError(error.problem, error.row, name) from None


@contextlib.contextmanager
def error_context(path: object, lines: Any = None, unit: str = "line") -> Iterator[None]:
    """Make any fault in a file's content a ValueError that names the file, and a cell's line in it."""
    try:
        yield
    except BaseException as error:
        polars = getattr(sys.modules.get("polars"), "exceptions", None)
        kinds = (ValueError, polars.PolarsError, polars.PanicException) if polars else ValueError
        if not isinstance(error, kinds) and not (isinstance(error, OSError) and not error.errno):
            raise
        message = str(error).split("\n\n")[0]
        if isinstance(error, CellError) and lines is not None:
            message = f"{unit} {lines[error.row]}, column {error.column!r}: {error.problem}"
        is_named = isinstance(error, FileError) or message.startswith(str(path))
        raise FileError(message if is_named else f"{path}: {message}") from None


class FileError(ValueError):
    """A fault in a file's content. The message names the file."""


def preview(items: Iterable[object], most: int = 10) -> str:
    """The first few items, for a message."""
    shown = [text if len(text) <= 60 else text[:57] + "..." for text in map(repr, items)]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
