"""Data too large to encode in memory: a sample to decide from, and the rest to train on in blocks."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmlp.encoding.encoders import MatrixEncoder, encode
from fastmlp.encoding.table import Table, Text
from fastmlp.encoding.targets import MOST_CLASSES, as_columns
from fastmlp.engine.data import Examples, is_sparse
from fastmlp.model import Model
from fastmlp.training.supply import Block, InBlocks, release

BLOCK_BYTES = 2**26
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 6_000_000
_LARGE_MAP, _LARGE_TABLE = 2**26, 15_000_000  # bytes; and cells, which encoding multiplies


class Part(NamedTuple):
    """Consecutive rows."""

    X: Any
    y: Any
    weights: Any = None
    blamed: Callable[[], Any] = contextlib.nullcontext  # restates errors in terms of a file


@dataclass
class Bulk:
    """All the rows, of which a sample stands at `positions`.

    Attributes:
        parts: Goes through them in order, as often as it is called.
        array: The features as one array, if they can be read in any order where they are.
        excluded: Rows that must not be trained on.
    """

    rows: int
    positions: NDArray[np.int64]
    parts: Callable[[], Iterable[Part]]
    array: Any = None
    excluded: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))


def is_large(X: Any, table: Table) -> bool:
    """Whether X should be trained on in blocks, rather than encoded all at once."""
    if isinstance(X, np.memmap):
        return X.nbytes > _LARGE_MAP
    return not is_sparse(X) and table.rows > 500_000 and table.rows * table.width > _LARGE_TABLE


def slices(rows: int, width: int) -> Iterator[slice]:
    """Consecutive blocks of a bounded size."""
    step = max(1, BLOCK_BYTES // (8 * max(width, 16)))
    return (slice(top, min(top + step, rows)) for top in range(0, rows, step))


class Sampler:
    """Chooses a bounded, uniform sample from rows that come a part at a time, and a row of each class."""

    def __init__(self, seed: int) -> None:
        self.rows, self._random = 0, np.random.default_rng(seed)
        self._keys, self._positions = np.zeros(0), np.zeros(0, np.int64)
        self._labels: set[Any] = set()

    def offer(self, y: NDArray[Any], width: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Take in a part's labels. Gives which of its rows join, and which of the sample then stay."""
        keys, size = (
            self._random.random(len(y)),
            max(1000, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)),
        )
        y = np.asarray(y)
        if y.shape[1] == 1 and len(self._labels) <= MOST_CLASSES:
            labels, firsts = np.unique(
                Text.of(y[:, 0]).codes if y.dtype == object else y[:, 0], return_index=True
            )
            new = [
                row for row in firsts[: MOST_CLASSES + 1].tolist() if y[row, 0] not in self._labels
            ]
            self._labels.update(y[new, 0])
            if len(labels) <= MOST_CLASSES:
                keys[new] = -1
        pooled = np.concatenate([self._keys, keys])
        limit = np.partition(pooled, size)[size] if len(pooled) > size else 1
        joining = np.flatnonzero(keys < max(limit, 0))
        pooled = np.concatenate([self._keys, keys[joining]])
        staying = np.flatnonzero(pooled < max(limit, 0))
        self._keys = pooled[staying]
        self._positions = np.concatenate([self._positions, self.rows + joining])[staying]
        self.rows += len(y)
        return joining, staying

    @property
    def positions(self) -> NDArray[np.int64]:
        """Where the sample's rows are among all the rows."""
        return self._positions


def sample_of(X: Any, y: Any, weights: Any, seed: int) -> tuple[Part, Bulk]:
    """A sample of a large array or frame, and the rest."""
    table, Y, sampler = Table(X), as_columns(y)[0], Sampler(seed)
    for rows in slices(table.rows, 1):
        sampler.offer(Y[rows], table.width)
    at = sampler.positions

    def parts() -> Iterator[Part]:
        for rows in slices(table.rows, table.width):
            yield Part(table.take(rows), Y[rows], None if weights is None else weights[rows])
            release(X)

    if table.frame is None:
        pieces = []
        for some in np.array_split(at, 1 + table.array.nbytes // BLOCK_BYTES):
            pieces.append(table.take(some))
            release(X)
    sample = np.concatenate(pieces) if table.frame is None else table.take(at)
    return Part(sample, Y[at], None if weights is None else weights[at]), Bulk(
        table.rows,
        at,
        parts,
        table.array if table.frame is None and table.matrix() is not None else None,
    )


class _Spill:
    """An array that is written a part at a time to a nameless temporary file, and then mapped."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._like: Any = None

    def add(self, rows: NDArray[Any]) -> None:
        self._like = rows[:0].copy() if self._like is None else self._like
        try:
            self._file.write(np.ascontiguousarray(rows, self._like.dtype).data)
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write to {tempfile.gettempdir()} (set TMPDIR): {error.strerror}",
            ) from None

    def mapped(self) -> Any:
        with self._file:
            self._file.flush()
            return (
                None
                if self._like is None
                else np.memmap(self._file, self._like.dtype, "r").reshape(-1, *self._like.shape[1:])
            )


class Store:
    """A bulk's rows on disk as numbers, or where they already are, ready to be fetched in blocks."""

    def __init__(
        self, bulk: Bulk, model: Model, weigh: Callable[[Any, Any], Any], is_hashed: bool
    ) -> None:
        self._bulk, self._encoder, self._net = bulk, model.encoder, model.networks[0].architecture
        spills, hasher, top = (_Spill(), _Spill(), _Spill()), xxhash.xxh3_128(), 0
        for part in bulk.parts():
            with part.blamed():
                truth = model.target.truth(part.y)
                numbers = self._encoder.numbers(Table(part.X)) if bulk.array is None else None
            ((self._kind, targets),) = model.target.for_network(truth, self._net.sizes[-1]).items()
            arrays = (
                numbers,
                targets if self._kind == "classes" else targets.astype(self._net.dtype),
                weigh(part.weights, truth),
            )
            for spill, array in zip(spills, arrays, strict=True):
                if array is not None:
                    spill.add(array)
            for array in (part.X if numbers is None else numbers, *arrays[1:]) if is_hashed else ():
                hasher.update(b"" if array is None else np.ascontiguousarray(array).data)
            top += len(truth)
        if top != bulk.rows:
            raise ValueError("the data changed while it was being read")
        numbers, self._targets, self._weights = (spill.mapped() for spill in spills)
        self._X, self.digest = bulk.array if numbers is None else numbers, hasher.hexdigest()
        is_plain = (
            isinstance(self._encoder, MatrixEncoder) and self._X.shape[1] == self._encoder.width
        )
        is_plain = (
            is_plain and self._X.flags.c_contiguous and self._X.dtype in (self._net.dtype, np.uint8)
        )
        self._in_place = self._examples(self._X, slice(None)) if is_plain else None

    def _examples(self, X: Any, rows: Any) -> Examples:
        weights = None if self._weights is None else self._weights[rows]
        return Examples(
            self._net,
            X,
            **{self._kind: self._targets[rows]},
            weights=weights,
            scaling=self._encoder.scaling,
        )

    def _fetch(self, rows: NDArray[np.int64]) -> Block:
        if self._in_place:
            return self._in_place, rows
        X = self._X[rows]
        X = (
            self._encoder.expand(X)
            if self._bulk.array is None
            else encode(self._encoder, Table(X), warn=False)
        )
        return self._examples(X, rows), np.arange(len(rows))

    def supply(self, aside: NDArray[np.int64]) -> InBlocks:
        """The rows to train on, without these ones of the sample."""
        excluded = np.union1d(self._bulk.excluded, self._bulk.positions[aside])
        rows = max(4096, BLOCK_BYTES // (4 * max(self._encoder.width, 32)))
        return InBlocks(
            self._bulk.rows,
            excluded,
            rows,
            self._fetch,
            lambda: release(self._X, self._targets, self._weights),
        )
