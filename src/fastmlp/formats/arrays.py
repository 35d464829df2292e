"""Files of arrays: .npy, .npz, MAT, IDX and LIBSVM."""

import io
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.encoding.pictures import Picture
from fastmlp.engine import memory
from fastmlp.engine.data import is_sparse
from fastmlp.errors import some
from fastmlp.formats.mat import read_matrices
from fastmlp.formats.raw import MOST_COLUMNS, Expected, Options, Raw, read_bytes

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PAIRS = (("x", "y"), ("x_train", "y_train"), ("xtrain", "ytrain"), ("data", "target"))
LIBSVM_LINE = re.compile(rb"\s*[-+\d.,e]*(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)*\s*(#.*)?")


def _as_rows(X: Any, y: Any = None, order: str = "C") -> Raw:
    """An array as a row per example. A stack of pictures, or square rows, say so."""
    if X.ndim == 4 and X.shape[-1] == 1:
        X = X[..., 0]
    if X.ndim == 3:
        picture = Picture(X.shape[1], X.shape[2], order)
        return Raw(picture.flatten(X), y, picture=picture)
    if X.ndim == 0 or X.dtype.names:
        raise ValueError("it does not hold a plain array with a row per example")
    X = X if X.ndim == 2 else X.reshape(len(X), math.prod(X.shape[1:]))
    return Raw(X.tocsr() if is_sparse(X) else X, y, source={"order": order})


def read_npy(path: Path, options: Options, expected: Expected) -> Raw:
    """One array, mapped into memory and not read."""
    try:
        return _as_rows(np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise ValueError(f"it is cut short, or not a plain array ({error})") from None


def read_npz(path: Path, options: Options, expected: Expected) -> Raw:
    """Named arrays."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            memory.check_fits(
                f"Reading {path}", 2 * sum(entry.file_size for entry in archive.zip.infolist())
            )
            return _from_named(dict(archive), options, expected, "C")
    except zipfile.BadZipFile as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None


def read_mat(path: Path, options: Options, expected: Expected) -> Raw:
    """Named arrays, whose pictures are column-major."""
    return _from_named(read_matrices(path), options, expected, "F")


def _from_named(arrays: dict[str, Any], options: Options, expected: Expected, order: str) -> Raw:
    listing = (
        some((f"{name} {'x'.join(map(str, a.shape))}" for name, a in arrays.items()), 20)
        or "no arrays"
    )
    lower = {name.lower(): name for name in arrays}
    features, labels = (
        options.features,
        next((name for name in expected.targets if name in arrays), None),
    )
    if features and features not in arrays:
        raise ValueError(f"it has no array {features!r}, only {listing}")
    usual = next(((lower[x], lower.get(y)) for x, y in _PAIRS if x in lower), None)
    if not features and labels and (twin := "x" + labels.lower()[1:]) in lower:
        features = lower[twin]  # yval goes with Xval
    if not features:
        matrices = [
            name
            for name, a in arrays.items()
            if a.ndim > 1 and sorted(a.shape)[-2] > 1 and name != labels
        ]
        if not usual and len(matrices) != 1:
            raise ValueError(f"choose the features among {listing} with --features")
        features = usual[0] if usual else matrices[0]
    X = arrays[features]
    if not labels:
        vectors = [
            name
            for name, a in arrays.items()
            if name != features and a.size in X.shape and a.size == max(a.shape, default=0)
        ]
        labels = (
            usual[1] if usual and usual[0] == features else lower.get("y" + features.lower()[1:])
        )
        labels = labels or (vectors[0] if len(vectors) == 1 else None)
    y = (
        None
        if labels is None
        else arrays[labels].toarray()
        if is_sparse(arrays[labels])
        else arrays[labels]
    )
    notes = [
        f"The features are the array {features}"
        + (f", and the labels {labels}." if labels else ".")
    ]
    if y is not None:
        y = y.ravel() if y.size == max(y.shape, default=1) and len(y) != X.shape[0] else y
        if len(y) != X.shape[0] and len(y) == X.shape[-1]:
            X = X.T if X.ndim == 2 else np.moveaxis(X, -1, 0)
            notes.append("Its examples run along the last axis.")
    raw = _as_rows(X, y, order)
    raw.notes = notes
    return raw


def read_idx(path: Path, options: Options, expected: Expected) -> Raw:
    """MNIST's format. Labels in a file named after the images' come along."""
    content = read_bytes(path)
    start = 4 + 4 * content[3]
    shape, dtype = np.frombuffer(content[4:start], ">u4").tolist(), np.dtype(_IDX_TYPES[content[2]])
    if len(content) != start + math.prod(shape) * dtype.itemsize:
        raise ValueError(f"it is cut short: its header promises an array of {shape}")
    raw = _as_rows(np.frombuffer(content, dtype, offset=start).reshape(shape))
    labels = path.with_name(re.sub(r"images(.)idx3", r"labels\1idx1", path.name))
    if labels != path and labels.is_file():
        raw.y, raw.notes = (
            read_idx(labels, options, expected).X,
            [f"The labels are from {labels.name}."],
        )
    return raw


def is_idx(head: bytes) -> bool:
    """Whether a file starts as IDX does."""
    return len(head) >= 8 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 1 <= head[3] <= 4


def read_libsvm(path: Path, options: Options, expected: Expected) -> Raw:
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
    first = expected.source.get("first_index", 0 if (X.indices == 0).any() else 1)
    X = X[:, first:]
    if expected.width:
        X.resize(X.shape[0], expected.width)  # features that training never saw mean nothing
    return Raw(X, y, source={"first_index": first})
