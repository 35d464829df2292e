"""Files of arrays: .npy, .npz, MAT, IDX and LIBSVM."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp import memory
from fastmlp.arrays import is_sparse
from fastmlp.data.images import ImageShape
from fastmlp.data.schema import FileLayout
from fastmlp.errors import error_context, preview
from fastmlp.io.mat import read_matrices
from fastmlp.io.source import Block, Options, Source, read_bytes

MOST_COLUMNS = 10_000_000
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PAIRS = (("x", "y"), ("x_train", "y_train"), ("xtrain", "ytrain"), ("data", "target"))
LIBSVM_LINE = re.compile(rb"\s*[-+\d.,e]*(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)*\s*(#.*)?")


def _as_rows(X: Any, order: str = "C", **more: Any) -> Source:
    """An array as a row per example. A stack of images says so."""
    if X.ndim == 4 and X.shape[-1] == 1:
        X = X[..., 0]
    if X.ndim == 3:
        image_shape = ImageShape(X.shape[1], X.shape[2], order)
        return Source.of(image_shape.flatten(X), image_shape=image_shape, order=order, **more)
    if X.ndim == 0 or X.dtype.names:
        raise ValueError("it does not hold a plain array with a row per example")
    X = X if X.ndim == 2 else X.reshape(len(X), math.prod(X.shape[1:]))
    return Source.of(X.tocsr() if is_sparse(X) else X, order=order, **more)


def read_npy(path: Path, options: Options) -> Source:
    """One array, mapped into memory and not read."""
    try:
        source = _as_rows(np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"it is cut short, or not a plain array ({error})") from None
    table: Any = source.whole

    def read(_: Any, in_blocks: bool) -> Any:
        for rows in memory.block_slices(*table.data.shape) if in_blocks else [slice(None)]:
            yield Block(table.take(rows))
            memory.release(table.data)

    return replace(source, read=read, size=table.data.nbytes)


def read_npz(path: Path, options: Options) -> Source:
    """Named arrays."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            size = sum(entry.file_size for entry in archive.zip.infolist())
            memory.check_fits(f"Reading {path}", 2 * size)
            arrays = {name: a for name, a in archive.items() if isinstance(a, np.ndarray)}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None
    return _from_named(arrays, options, "C")


def read_mat(path: Path, options: Options) -> Source:
    """Named arrays, whose images are column-major."""
    return _from_named(read_matrices(path), options, "F")


def _from_named(arrays: dict[str, Any], options: Options, order: str) -> Source:
    """The features and the labels among arrays: those that are named, usual, or the only ones to fit."""
    shapes = (f"{name} {'x'.join(map(str, array.shape))}" for name, array in arrays.items())
    listing, lower = preview(shapes, 20) or "no arrays", {name.lower(): name for name in arrays}
    features, labels = options.features, next((t for t in options.targets if t in arrays), None)
    if features and features not in arrays:
        raise ValueError(f"it has no array {features!r}, only {listing}")
    if not labels and not all(re.fullmatch(r"-?\d+", target) for target in options.targets):
        raise ValueError(f"it has no array {preview(options.targets)}, only {listing}")
    usual = {lower[x]: lower.get(y) for x, y in _PAIRS if x in lower}
    matrices = [
        n for n, a in arrays.items() if a.ndim > 1 and sorted(a.shape)[-2] > 1 and n != labels
    ]
    twin = labels and lower.get("x" + labels.lower()[1:])  # yval goes with Xval
    features = features or twin or next(iter(usual), matrices[0] if len(matrices) == 1 else None)
    if not features:
        raise ValueError(f"choose the features among {listing} with --features")
    X = arrays[features]
    if not options.targets:
        vectors = [
            name
            for name, a in arrays.items()
            if name != features and a.size in X.shape and a.size == max(a.shape, default=0)
        ]
        labels = usual.get(features) or lower.get("y" + features.lower()[1:])
        labels = labels or (vectors[0] if len(vectors) == 1 else None)
    y, notes = None, [f"The features are the array {features}."]
    if labels and labels != features:
        notes = [f"The features are the array {features}, and the labels {labels}."]
        y = arrays[labels].toarray() if is_sparse(arrays[labels]) else np.atleast_1d(arrays[labels])
        y = y.ravel() if y.size == max(y.shape) and len(y) != X.shape[0] else y
        if len(y) != X.shape[0] and len(y) == X.shape[-1]:
            X = X.T if X.ndim == 2 else np.moveaxis(X, -1, 0)
            notes.append("Its examples run along the last axis.")
    return _as_rows(X, order, labels=y, notes=notes)


def read_idx(path: Path, options: Options) -> Source:
    """MNIST's format. Labels in a file named after the images' come along."""
    source = _as_rows(_read_idx_array(path))
    labels = path.with_name(re.sub(r"images(.)idx3", r"labels\1idx1", path.name))
    if labels != path and labels.is_file():
        with error_context(labels):
            source.labels = _read_idx_array(labels)
        source.files.append(labels)
        source.notes.append(f"The labels are from {labels.name}.")
    return source


def _read_idx_array(path: Path) -> Any:
    content = read_bytes(path)
    if not is_idx(content) or len(content) < (start := 4 + 4 * content[3]):
        raise ValueError("it is not an IDX file, or is cut short")
    shape, dtype = np.frombuffer(content[4:start], ">u4").tolist(), np.dtype(_IDX_TYPES[content[2]])
    if len(content) != start + math.prod(shape) * dtype.itemsize:
        raise ValueError(f"it is cut short: its header promises an array of {shape}")
    array = np.frombuffer(content, dtype, offset=start).reshape(shape)
    return array.astype(dtype.newbyteorder("="), copy=False)


def is_idx(head: bytes) -> bool:
    """Whether a file starts as IDX does."""
    return len(head) >= 8 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 1 <= head[3] <= 4


def read_libsvm(path: Path, options: Options) -> Source:
    """Lines of `label index:value ...`. Indices count from 1, unless the training file had a 0."""
    from sklearn.datasets import load_svmlight_file

    content = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    try:
        X, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError) as error:
        bad = (
            n for n, line in enumerate(content.splitlines(), 1) if not LIBSVM_LINE.fullmatch(line)
        )
        place = f"line {n}" if (n := next(bad, 0)) else "it"
        raise ValueError(f"{place} is not LIBSVM text ({error})") from None
    if X.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"it has an index of {X.shape[1] - 1:,}, and the limit is {MOST_COLUMNS:,}"
        )
    schema = options.schema
    first = schema.layout.first_index if schema else None
    first = int(not (X.indices == 0).any()) if first is None else first
    if first and (X.indices == 0).any():
        raise ValueError("it has an index of 0, and the training file's indices count from 1")
    X = X[:, first:]
    if schema:
        X.resize(X.shape[0], schema.width)  # features that training never saw mean nothing
    return Source.of(X, labels=y, layout=FileLayout(first_index=first))
