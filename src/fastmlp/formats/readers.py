"""Which reader a file needs, by its first bytes rather than its name."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from fastmlp.formats import arrays
from fastmlp.formats.raw import Expected, Options, Raw, read_bytes

Reader = Callable[[Path, Options, Expected], Raw]
_FOREIGN = (".zip", ".bz2", ".xz", ".pkl", ".feather", ".json", ".jsonl", ".html", ".safetensors")
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")


def find_reader(path: Path) -> Reader:
    """The function that reads this file or folder. Each format's libraries load only if needed."""
    head, suffix = (b"", "") if path.is_dir() else (read_bytes(path, 4096), path.suffix.lower())
    lines = [
        line
        for line in head.splitlines()[: -1 if len(head) == 4096 else None]
        if line.strip()[:1] not in b"#%"
    ]
    if suffix in _FOREIGN:
        raise ValueError(f"{suffix} files cannot be read; save the data as CSV, Parquet or .npz")
    if head.startswith(b"\x93NUMPY"):
        return arrays.read_npy
    if head.startswith(b"PK\3\4") and (suffix == ".npz" or b".npy" in head):
        return arrays.read_npz
    if suffix == ".mat" or head.startswith((b"MATLAB 5", b"MATLAB 7", b"# Created by Octave")):
        return arrays.read_mat
    if arrays.is_idx(head):
        return arrays.read_idx
    start = (
        head.removeprefix(b"\xef\xbb\xbf")[:4000].rpartition(b" ")[0]
        if not lines
        else lines[0].removeprefix(b"\xef\xbb\xbf")
    )
    if b":" in start and arrays.LIBSVM_LINE.fullmatch(start):
        return arrays.read_libsvm
    is_parquet = head.startswith(b"PAR1") or (path.is_dir() and any(path.rglob("*.parquet")))
    if is_parquet or head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        from fastmlp.formats import sheets

        return sheets.read_parquet if is_parquet else sheets.read_excel
    if (
        path.is_dir()
        or head.startswith(_PICTURES)
        or suffix in (".bmp", ".webp", ".pgm", ".ppm", ".pbm")
    ):
        from fastmlp.formats import images

        return images.read_pictures
    from fastmlp.formats import delimited

    is_arff = ".arff" in map(str.lower, path.suffixes) or start.lower().startswith(b"@relation")
    return delimited.read_arff if is_arff else delimited.read_delimited


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make any fault of a file's content a ValueError that begins with the file's name."""
    try:
        yield
    except Exception as error:
        polars = sys.modules.get("polars")
        is_content = isinstance(error, ValueError) or (
            isinstance(error, OSError) and not error.errno
        )
        if not is_content and not (polars and isinstance(error, polars.exceptions.PolarsError)):
            raise
        message = str(error).split("\n\n")[0]
        raise ValueError(message if str(path) in message else f"{path}: {message}") from None
