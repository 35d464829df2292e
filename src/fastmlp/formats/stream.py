"""A file too large for memory, as blocks of rows. `open_data` decides which files are."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.files import PathLike
from fastmlp.formats import arrays
from fastmlp.formats.dataset import (
    Dataset,
    Request,
    interpret,
    make_request,
    read_data,
    read_labels,
    settle_labels,
)
from fastmlp.formats.raw import Raw, is_gzip, open_bytes, read_bytes
from fastmlp.formats.readers import find_reader, naming
from fastmlp.training.bulk import BLOCK_BYTES, Bulk, Part, Sampler, slices
from fastmlp.training.supply import release

LARGE_BYTES = 2**28


def open_data(
    path: PathLike,
    target: Any = None,
    *,
    labels: PathLike | None = None,
    task: str | None = None,
    model: Any = None,
    labelled: bool | None = None,
    id_column: str | None = None,
    **options: Any,
) -> "Dataset | Stream":
    """As `read_data`, but a large .npy, Parquet or text table is opened as a `Stream`."""
    request = make_request(path, target, task, model, labelled, id_column, options)
    with naming(request.path):
        kind = find_reader(request.path).__name__
        is_large = kind in _BLOCKS and _size(kind, request.path) > LARGE_BYTES
    if is_large:
        return Stream(request, kind, None if labels is None else Path(labels))
    return read_data(
        path,
        target,
        labels=labels,
        task=task,
        model=model,
        labelled=labelled,
        id_column=id_column,
        **options,
    )


def _size(kind: str, path: Path) -> int:
    if kind != "read_parquet":
        return path.stat().st_size * (4 if is_gzip(path) else 1)
    from fastmlp.formats.sheets import count_cells, scan_parquet

    return 8 * count_cells(scan_parquet(path))


def _npy_blocks(request: Request) -> Iterator[Raw]:
    whole = arrays.read_npy(request.path, request.options, request.expected())
    for rows in slices(*whole.X.shape):
        yield replace(whole, X=whole.X[rows], lines=np.arange(rows.start, rows.stop) + 1)
        release(whole.X)


def _parquet_blocks(request: Request) -> Iterator[Raw]:
    from fastmlp.formats.sheets import count_cells, scan_parquet

    scan = scan_parquet(request.path)
    width = len(scan.collect_schema())
    for rows in slices(count_cells(scan) // width, width):
        frame = scan.slice(rows.start, rows.stop - rows.start).collect()
        yield Raw(frame, has_names=True, lines=np.arange(rows.start, rows.stop) + 1)


def _text_blocks(request: Request) -> Iterator[Raw]:
    from fastmlp.formats.delimited import Dialect, decode, head_of

    options, head = request.options, head_of(read_bytes(request.path, 2**22))
    encoding = options.encoding or ("utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else None)
    with open_bytes(request.path) as file:
        # Latin-1 only carries the bytes; each block is decoded once it ends on a whole line.
        lines, dialect, line = io.TextIOWrapper(file, encoding or "latin-1"), None, 1
        while text := lines.read(BLOCK_BYTES // 4) + lines.readline():
            for _ in range(1000):  # a quoted cell may span lines
                if text.count('"') % 2 == 0:
                    break
                text += lines.readline()
            text = (
                text.removeprefix("\ufeff")
                if encoding or text.isascii()
                else decode(text.encode("latin-1"), None)
            )
            skip = 0
            if dialect is None:
                dialect = Dialect(
                    head_of(text[: 2**22].encode()).decode(), options, request.expected()
                )
                skip = dialect.skip
            raw = dialect.parse(dialect.even(text).encode(), skip, line + skip)
            line += text.count("\n")
            if raw.X.height:
                yield raw


_BLOCKS = {"read_npy": _npy_blocks, "read_parquet": _parquet_blocks, "read_delimited": _text_blocks}


class Stream:
    """A file that is read again, a block at a time, whenever it is needed."""

    def __init__(self, request: Request, kind: str, labels: Path | None) -> None:
        self.path, self.notes = request.path, list[str]()
        self._request, self._kind, self._unlabelled = request, kind, 0
        self._labels = None if labels is None else read_labels(labels, None, request.options)

    def _unsettled(self) -> Iterator[Dataset]:
        top = self._unlabelled = 0
        with naming(self.path):
            for raw in _BLOCKS[self._kind](self._request):
                rows = raw.X.shape[0]
                if self._labels is not None:
                    raw.y = self._labels[top : top + rows]
                    if len(raw.y) < rows:
                        raise ValueError(f"it has more rows than the {len(self._labels):,} labels")
                block = interpret(raw, self._request)
                top, self._unlabelled = top + rows, self._unlabelled + rows - block.rows
                if block.rows:
                    yield block
                release(self._labels)
            if self._labels is not None and top < len(self._labels):
                raise ValueError(f"it has {top:,} rows and {len(self._labels):,} labels")
            if top == self._unlabelled:
                raise ValueError("no row has a label")
        self.notes = [f"Left out {self._unlabelled:,} row(s) with no label."] * bool(
            self._unlabelled
        )

    def blocks(self) -> Iterator[Dataset]:
        """The rows in order."""
        for block in self._unsettled():
            with naming(self.path):
                settled = settle_labels(block, self._request.task)
            yield settled

    def sample(self, seed: int) -> tuple[Dataset, Bulk]:
        """A bounded sample of the whole file with every class in it, and the way to all the rows."""
        sampler, sample = Sampler(seed), None
        for block in self._unsettled():
            joining, staying = sampler.offer(block.y, block.X.shape[1])
            sample = (
                block.take(joining)
                if sample is None
                else _joined(sample, block.take(joining)).take(staying)
            )
        assert sample is not None
        with naming(self.path):
            sample = settle_labels(sample, self._request.task)
        sample.notes = [
            *self.notes,
            f"The file is large, so it is read in blocks, and described from {sample.rows:,} rows.",
        ]
        self._request, array = replace(self._request, task=sample.task), None
        if self._kind == "read_npy" and self._labels is not None and not self._unlabelled:
            array = arrays.read_npy(self.path, self._request.options, self._request.expected()).X

        def parts() -> Iterator[Part]:
            for block in self.blocks():
                yield Part(block.X, block.y, blamed=block.blamed)

        return sample, Bulk(sampler.rows, sampler.positions, parts, array)


def _joined(first: Dataset, second: Dataset) -> Dataset:
    if isinstance(first.X, np.ndarray):
        X = np.concatenate([first.X, second.X])
    else:
        import polars as pl

        X = pl.concat([first.X, second.X], how="diagonal_relaxed")
    return replace(
        first,
        X=X,
        y=np.concatenate([first.y, second.y]),
        lines=np.concatenate([first.lines, second.lines]),
    )
