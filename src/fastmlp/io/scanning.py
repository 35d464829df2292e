"""One pass over a file infers its columns' types. Those types then read every block of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.categories import as_number
from fastmlp.data.dataset import Dataset, row_numbers
from fastmlp.data.inference import Profile, infer_types, profile_columns, with_decimal
from fastmlp.data.labels import LabelColumn
from fastmlp.data.numbers import usual_decimal_mark
from fastmlp.data.schema import (
    Categorical,
    ColumnType,
    Dropped,
    FreeText,
    Numeric,
    Schema,
    Temporal,
)
from fastmlp.data.table import PolarsTable, Table
from fastmlp.data.text import Column, Text, group_codes
from fastmlp.errors import CellError, error_context, in_column
from fastmlp.io.request import WEIGHTS, Request, find
from fastmlp.io.source import Source


class Scan:
    """A file after the pass.

    Args:
        labels: The label columns. If the request needs labels, rows in which one is empty are
            skipped, unless `keep_unlabelled`.

    Attributes:
        first: The first block, which is all the rows unless they are read `in_blocks`.
        skipped: The lines that are not rows, for each reason.
    """

    def __init__(
        self,
        source: Source,
        request: Request,
        labels: list[int],
        decimal: str | None,
        *,
        in_blocks: bool = False,
        keep_unlabelled: bool = False,
    ) -> None:
        self.source, self._request, self._labels = source, request, labels
        self._in_blocks, needed = in_blocks, labels if request.labelled else []
        self._required = [] if keep_unlabelled else needed
        self._weights, given = request.weight_positions(source), request.given_types(source, labels)
        self._ids, self._groups, self._times = (
            find(name, source)[:1] for name in (request.id_column, request.group, request.time)
        )
        # Times that are no feature, such as an index, still need a type.
        unused = [at for at in self._times if isinstance(given.get(at), Dropped)]
        self._dropped = {at: given.pop(at) for at in unused} | dict.fromkeys(self._weights, WEIGHTS)
        self._verbatim = {
            at for at, t in given.items() if isinstance(t, Categorical | FreeText | Temporal)
        }
        self._verbatim |= {*self._ids, *self._groups, *needed * (request.task == "classify")}
        while lost := self._gather(given, {*needed, *self._weights, *self._groups, *self._times}):
            self._verbatim |= lost
        types, proven = infer_types(self._profiles, given, decimal, source.decimal)
        self._decimal = proven or usual_decimal_mark(source.layout.separator)
        self.types = with_decimal(types, self._decimal)

    def _gather(self, given: Mapping[int, ColumnType], gathered: set[int]) -> set[int]:
        """Profile all the rows, and keep the `gathered` columns whole.

        Gives the columns that lost a spelling which matters by coming as numbers: those that were
        text in only some of the blocks, and labels that may be classes.
        """
        self._profiles: dict[int, Profile] = {}
        self.skipped: dict[str, list[int]] = defaultdict(list)
        parts: dict[Any, list[Any]] = defaultdict(list)
        for table, lines in self._blocks(self._in_blocks, self.skipped):
            self.first: Table = self.first if parts else table
            profile_columns(self._profiles, table, given, self.source.is_typed)
            parts["lines"].append(lines)
            parts["text"].append(set(table.non_numeric()))
            parts["ids"] += [table.data[:, at] for at in self._ids]
            for at in gathered:
                parts[at].append(table.column(at))
        if not parts:
            raise ValueError(
                "no row has a label" if self.skipped["no label"] else "it has no rows of data"
            )
        self.lines, self._id_cells = _concatenate(parts["lines"]), _concatenate(parts["ids"])
        self.columns: dict[int, Column] = {at: _concatenate(parts[at]) for at in gathered}
        lost = set.union(*parts["text"]) - set.intersection(*parts["text"])
        labels = map(self.columns.get, self._labels)
        if self._request.task is None and any(map(_may_hide_classes, labels)):
            lost.update(self._labels)
        return lost - self._verbatim

    def _blocks(
        self, in_blocks: bool, skipped: dict[str, list[int]]
    ) -> Iterator[tuple[Table, Any]]:
        top = 0
        for table, lines, reasons in self.source.read(self._verbatim, in_blocks):
            lines = row_numbers(top + 1, top + 1 + table.rows) if lines is None else lines
            top += table.rows
            for reason, found in (reasons or {}).items():
                skipped[reason] += found
            # Headings and remarks between the rows have no label, and must not decide any types.
            for at in self._required:
                if isinstance(table, PolarsTable) and (is_empty := table.is_empty(at)).any():
                    skipped["no label"] += lines[is_empty].tolist()
                    table, lines = table.take(np.flatnonzero(~is_empty)), lines[~is_empty]
            if table.rows:
                yield table, lines

    def dataset(self, path: Path, first: Table) -> Dataset:
        """The rows, as yet without labels, given the first block's features."""
        source = self.source
        data = Dataset(first, self._schema(), self.lines, path=path, ids=source.ids)
        if self._in_blocks:
            data.source = (not self._labels and source.whole) or partial(self._read_features, path)
        for at in self._ids:
            data.ids, data.id_name = self._id_cells, source.names[at] if source.names else "id"
        for at in self._weights:
            with in_column(source.name(at)):
                data.weights = _weights(self.columns[at], self.types[at])
        for at in self._groups:
            data.groups = group_codes(self.columns[at])
        for at in self._times:
            with in_column(source.name(at)):
                data.times = _times(self.columns[at], self.types.get(at, Numeric()))
        return data

    def _schema(self) -> Schema:
        """That of the features: the columns but for the labels."""
        source, labels, types = self.source, self._labels, self.types | self._dropped
        shifted = {at - sum(y < at for y in labels): types[at] for at in types.keys() - set(labels)}
        names = source.names and [name for at, name in enumerate(source.names) if at not in labels]
        layout = replace(source.layout, label_positions=labels)
        return Schema(source.width - len(labels), names, shifted, self._decimal, layout)

    def label_columns(self) -> list[LabelColumn]:
        """The labels, which must have been gathered."""
        return [
            LabelColumn(
                self.source.name(at),
                self.columns[at],
                self.types.get(at, Numeric()),
                is_typed=self.source.is_typed or self.first.is_categorical(at),
                is_declared=self.first.is_categorical(at),
            )
            for at in self._labels
        ]

    def features(self, table: Table) -> Table:
        """A block without its labels, in which text that holds numbers or dates has become those."""
        if not isinstance(table, PolarsTable):
            return table.drop(self._labels)
        import polars as pl

        converted = []
        for at in sorted(set(table.non_numeric()) - set(self._labels)):
            kind, cells = self.types.get(at), table.data.to_series(at)
            is_text = cells.dtype in (pl.String, pl.Categorical)
            if isinstance(kind, Categorical) and cells.dtype == pl.String:
                # Codes are marked, so that the frame alone says that they are not numbers.
                if any(as_number(value) is not None for value in kind.values[:5]):
                    converted.append(cells.cast(pl.Categorical))
            elif isinstance(kind, Numeric | Temporal) and is_text:
                with in_column(self.source.name(at)):
                    values = pl.Series(cells.name, kind.parse(table.column(at)), nan_to_null=True)
                if isinstance(kind, Temporal):
                    values = (values * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
                converted.append(values)
        table = PolarsTable(table.data.with_columns(converted)) if converted else table
        return table.drop(self._labels)

    def _read_features(self, path: object) -> Iterator[Table]:
        """The features of all the rows again, a block at a time."""
        rows = 0
        with error_context(path):
            for table, lines in self._blocks(True, defaultdict(list)):
                with error_context(path, lines, self.source.layout.unit):
                    features = self.features(table)
                rows += table.rows
                yield features
            if rows != len(self.lines):
                raise ValueError("it changed while it was being read")


def _may_hide_classes(labels: Any) -> bool:
    """Whether labels that came as floats would be classes that only their spelling tells apart."""
    values = np.unique(labels[:1000]) if getattr(labels, "dtype", None) == np.float64 else ()
    return len(values) <= 2 and any(value % 1 or abs(value) >= 2**53 for value in values)


def _weights(column: Column, kind: ColumnType) -> NDArray[np.float64]:
    weights = (kind if isinstance(kind, Numeric) else Numeric()).parse(column)
    if not (is_valid := weights >= 0).all():
        row = int(is_valid.argmin())
        raise CellError(f"a weight must be a number of 0 or more, not {weights[row]:g}", row)
    return weights


def _times(column: Column, kind: ColumnType) -> NDArray[np.float64]:
    times = (kind if isinstance(kind, Numeric | Temporal) else Temporal()).parse(column)
    if (is_missing := np.isnan(times)).any():
        raise CellError("every row needs a time, to be put in order", int(is_missing.argmax()))
    return times


def _concatenate(parts: list[Any]) -> Any:
    if len(parts) < 2:
        return parts[0] if parts else None
    if any(isinstance(part, Text) for part in parts):
        return Text.concatenate(list(map(Text.of, parts)))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import polars as pl

    return pl.concat(parts)
