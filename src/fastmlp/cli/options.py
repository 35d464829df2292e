"""Options that several commands share, and the small languages that some are written in."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A saved model, or a .mat of Thetas.")]
DataPath = Annotated[Path, Argument(metavar="DATA", help="A .mat file with arrays X and y.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(min=1, help="By default chosen from the work.")]


def whole_numbers(option: str, text: str, separator: str = ",") -> tuple[int, ...]:
    """Numbers such as 64,64. Nothing, or 0, is no numbers."""
    parts = [part.strip() for part in text.lower().split(separator) if part.strip()]
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{option} takes whole numbers such as 64{separator}32; got {text!r}")
    return () if parts == ["0"] else tuple(map(int, parts))


def pairs(option: str, text: str | None) -> dict[str, str]:
    """A mapping such as 10=zero,1=one."""
    items = [item.partition("=") for item in text.split(",")] if text else []
    if not all(equals for _, equals, _ in items):
        raise ValueError(f"{option} takes pairs such as 10=0,1=one; got {text!r}")
    return {key.strip(): value.strip() for key, _, value in items}
