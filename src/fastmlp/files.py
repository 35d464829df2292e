"""Writing files so that nothing is lost: whole or not at all, and never over an input."""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]


def check_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Raise now, not after the work, if an output cannot be written or would replace a file in use."""
    paths = [Path(path) for path in outputs if path]
    existing = {_identity(path): path for path in paths if path.is_file() and not _is_stream(path)}
    for given in map(Path, filter(None, inputs)) if existing else ():
        if given.is_file() and _identity(given) in existing:
            raise ValueError(f"cannot write {existing[_identity(given)]}: it is also an input")
    seen = set()
    for path in paths:
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder; name a file")
        if _is_stream(path):
            continue
        if (key := _identity(path) if path.exists() else os.path.normcase(path.resolve())) in seen:
            raise ValueError(f"cannot write {path}: it is also another output")
        seen.add(key)
        with _naming(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()


def _identity(path: Path) -> object:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block has succeeded and the bytes are on the disk."""
    path = Path(path)
    if _is_stream(path):
        descriptor = _descriptor(path)  # opening it anew would lose its place, or empty a log
        with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as file:
            yield file
        return
    target = path.resolve()
    remove_stale_parts(target)
    temporary = target.with_name(f".{target.name[:100]}.{os.getpid()}-{secrets.token_hex(4)}.part")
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


def remove_stale_parts(path: Path) -> None:
    """Delete the temporary files that killed processes left in writing `path`."""
    form = re.compile(rf"\.{re.escape(path.name[:100])}\.(?:(\d+)-)?[0-9a-f]{{8}}\.part")
    with contextlib.suppress(OSError):
        for match in filter(None, map(form.fullmatch, os.listdir(path.parent))):  # noqa: PTH208
            import psutil

            if not (match[1] and psutil.pid_exists(int(match[1]))):
                path.with_name(match[0]).unlink()


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    match = re.fullmatch(r"/dev/std(out|err)|/(?:dev|proc/self)/fd/(\d+)", str(path))
    return None if not match else int(match[2]) if match[2] else 1 if match[1] == "out" else 2


def _is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or path.is_char_device() or path.is_fifo()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make errors speak of the user's file, not of the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from None
