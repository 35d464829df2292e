"""Which reader a file needs, by its first bytes rather than its name."""

import atexit
import contextlib
import os
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from fastmlp.io import arrays
from fastmlp.io.source import Options, Source, read_bytes

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_FOREIGN = (".zip", ".bz2", ".xz", ".pkl", ".feather", ".json", ".jsonl", ".html", ".safetensors")
_TABLES = ("", ".csv", ".tsv", ".txt", ".gz", ".data", ".dat", ".arff")
_IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")


def open_source(path: Path, options: Options) -> Source:
    """What a file, a folder or a pipe holds. Each format's libraries load only if they are needed."""
    path = spooled(path)
    module, function = _find_reader(path)
    return getattr(import_module(f"fastmlp.io.{module}"), function)(path, options)


def spooled(path: Path) -> Path:
    """A path that can be read many times: for a pipe, that of a temporary copy."""
    if str(path) != "-" and (path.is_dir() or path.is_file() or not path.exists()):
        return path
    handle, name = tempfile.mkstemp("".join(path.suffixes))
    atexit.register(Path(name).unlink, missing_ok=True)
    with os.fdopen(handle, "wb") as copy, contextlib.ExitStack() as stack:
        pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        shutil.copyfileobj(pipe, copy)
    return Path(name)


def _find_reader(path: Path) -> tuple[str, str]:
    if path.is_dir():
        is_parquet = any(file.suffix.lower() in PARQUET_SUFFIXES for file in path.rglob("*"))
        return ("parquet", "read_parquet") if is_parquet else ("images", "read_images")
    head, suffix = read_bytes(path, 4096), path.suffix.lower()
    if suffix in _FOREIGN:
        raise ValueError(f"{suffix} files cannot be read; save the data as CSV, Parquet or .npz")
    if head.startswith(b"\x93NUMPY") or suffix == ".npy":
        return "arrays", "read_npy"
    if head.startswith(b"PK\3\4") and (suffix == ".npz" or b".npy" in head):
        return "arrays", "read_npz"
    if suffix == ".mat" or head.startswith((b"MATLAB 5", b"MATLAB 7", b"# Created by Octave")):
        return "arrays", "read_mat"
    if arrays.is_idx(head):
        return "arrays", "read_idx"
    if head.startswith(b"PAR1") or suffix == ".parquet":
        return "parquet", "read_parquet"
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return "excel", "read_excel"
    text = head.removeprefix(b"\xef\xbb\xbf")
    if len(head) == 4096:  # the last word may be cut
        text = text.rpartition(b" ")[0] or text
    lines = [line for line in text.splitlines() if line.strip()[:1] not in b"#%"]
    has_pairs = any(b":" in line.partition(b"#")[0] for line in lines)
    if has_pairs and all(map(arrays.LIBSVM_LINE.fullmatch, lines[:5])):
        return "arrays", "read_libsvm"
    has_relation = lines and lines[0].lower().startswith(b"@relation")
    if has_relation or ".arff" in map(str.lower, path.suffixes):
        return "arff", "read_arff"
    if head.startswith(_IMAGES) or (
        suffix not in _TABLES and suffix in import_module("fastmlp.io.images").image_suffixes()
    ):
        return "images", "read_images"
    return "delimited", "read_delimited"
