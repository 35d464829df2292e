"""Writing files so that nothing is lost: whole or not at all, and never over an input."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise now, not after the work, if `path` cannot be written or is one of the inputs."""
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder; name a file")
    for given in filter(None, inputs):
        if path.exists() and Path(given).exists() and path.samefile(given):
            raise ValueError(f"cannot write {path}: it is also an input")
    if not _is_device(path):
        with _naming(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block has succeeded and the bytes are on the disk."""
    path = Path(path)
    if _is_device(path):
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with _naming(path), temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        with _naming(path):
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make errors speak of the user's file, not of the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from None
