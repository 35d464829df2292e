"""Training rows that are too many to encode in memory, ready to be fetched a block at a time."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import xxhash

from fastmlp import memory
from fastmlp.arrays import Array, Indices
from fastmlp.backend import Examples
from fastmlp.data.dataset import Dataset
from fastmlp.data.table import Table
from fastmlp.encoding.encoders import MatrixEncoder, TableEncoder
from fastmlp.model.model import Model
from fastmlp.training.loaders import Block, BlockLoader

type Adapter = Callable[
    [Examples, Indices], Examples
]  # of a copy of some rows, given their numbers


class Store:
    """A large dataset as numbers. An array stays where it is, and a table goes to a temporary file."""

    def __init__(
        self, data: Dataset, model: Model, y_true: Array, weights: Array | None, is_hashed: bool
    ) -> None:
        self._encoder, self._net = model.encoder, model.networks[0]
        ((self._kind, targets),) = model.target.for_network(y_true, self._net.sizes[-1]).items()
        targets = targets if self._kind == "classes" else targets.astype(self._net.dtype)
        source, hasher = data.source, xxhash.xxh3_128()
        is_array = type(source) is Table and model.schema.is_numeric and not source.non_numeric()
        is_matrix = isinstance(self._encoder, MatrixEncoder)
        # Pixels and lookups take less memory once encoded, and one-hot columns take far more.
        self._is_encoded = not (is_array or isinstance(self._encoder, TableEncoder))

        def matrices() -> Iterable[Array]:
            for block in data.blocks():
                with block.error_context():
                    X = model.matrix(block.table, warn=False)
                if self._is_encoded:
                    X = self._encoder.transform(X)
                    X = X if X.dtype == np.uint8 else X.astype(self._net.dtype)
                if is_hashed:
                    hasher.update(np.ascontiguousarray(X).data)
                yield X

        self._rows, self._index = data.rows, None
        if isinstance(source, Table) and is_array:
            self._X, self._index = source.data, data.index
            if is_hashed or not is_matrix:
                deque(matrices(), maxlen=0)  # which checks and hashes them
        else:
            self._X = _spill(matrices())
        self._targets = self._by_stored_row(targets)
        self._weights = None if weights is None else self._by_stored_row(weights)
        if is_hashed:
            hasher.update(self._targets.data)
            hasher.update(b"" if self._weights is None else self._weights.data)
        self.digest = hasher.hexdigest()
        # The kernels can read the stored rows directly, unless they need encoding or converting.
        is_readable = self._X.flags.c_contiguous and self._X.dtype in (self._net.dtype, np.uint8)
        is_plain = is_matrix and self._X.shape[1] == self._encoder.width
        self._in_place = self._examples(self._X, slice(None)) if is_plain and is_readable else None

    def _by_stored_row(self, array: Array) -> Array:
        if self._index is None:
            return np.ascontiguousarray(array)
        stored = np.zeros((len(self._X), *array.shape[1:]), array.dtype)
        stored[self._index] = array
        return stored

    def _examples(self, X: Array, rows: Indices | slice) -> Examples:
        weights = None if self._weights is None else self._weights[rows]
        targets = {self._kind: self._targets[rows]}
        return self._net.examples(X, **targets, weights=weights, scaling=self._encoder.scaling)

    def _fetch(self, adapt: Adapter | None, rows: Indices) -> Block:
        stored = rows if self._index is None else self._index[rows].astype(np.int64)
        if self._in_place:
            return self._in_place, stored
        X = self._X[stored] if self._is_encoded else self._encoder.transform(self._X[stored])
        examples = self._examples(X, stored)
        return adapt(examples, rows) if adapt else examples, np.arange(len(rows))

    def loader(self, excluded: Indices, adapt: Adapter | None = None) -> BlockLoader:
        """The rows to train on, without some."""
        rows = max(4096, memory.BLOCK_BYTES // (4 * max(self._encoder.width, 32)))
        fetch, release = partial(self._fetch, adapt), partial(memory.release, self._X)
        return BlockLoader(self._rows, excluded, rows // (1 + 3 * bool(adapt)), fetch, release)


def _spill(blocks: Iterable[Array]) -> Array:
    """Blocks of rows as one array, mapped from a nameless temporary file."""
    with tempfile.TemporaryFile() as file:
        dtype: Any = None
        for block in blocks:
            dtype = dtype or block.dtype
            try:
                file.write(np.ascontiguousarray(block, dtype).data)
                file.flush()
            except OSError as error:
                message = f"cannot write to {tempfile.gettempdir()} (set TMPDIR): {error.strerror}"
                raise OSError(error.errno, message) from None
        return np.memmap(file, dtype, "r").reshape(-1, block.shape[1])
