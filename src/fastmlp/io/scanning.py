"""One pass over a file infers its columns' types. Those types then read every block of it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp.data.categories import as_number
from fastmlp.data.dataset import row_numbers
from fastmlp.data.inference import Profile, infer_types, profile_columns, with_decimal
from fastmlp.data.labels import LabelColumn
from fastmlp.data.numbers import usual_decimal_mark
from fastmlp.data.schema import Categorical, ColumnType, Dropped, Numeric, Schema, Temporal
from fastmlp.data.table import PolarsTable, Table
from fastmlp.data.text import Column, Text
from fastmlp.errors import error_context, in_column
from fastmlp.io.source import Source


class Scan:
    """A file after the pass.

    Args:
        given: The types that are known beforehand.
        labels: The label columns. With `needs_labels`, rows in which one is empty are skipped.
        verbatim: Further columns whose spelling must be kept.
        gathered: Further columns to keep whole, as `columns`. `id_position` is kept as `ids`.

    Attributes:
        first: The first block, which is all the rows unless they are read `in_blocks`.
        skipped: The lines that are not rows, for each reason.
    """

    def __init__(
        self,
        source: Source,
        given: Mapping[int, ColumnType],
        labels: list[int],
        *,
        needs_labels: bool = False,
        verbatim: Collection[int] = (),
        gathered: Collection[int] = (),
        id_position: int | None = None,
        decimal: str | None = None,
        in_blocks: bool = False,
    ) -> None:
        self.source, self.labels, self._needed = source, labels, labels if needs_labels else []
        self._verbatim = {at for at, t in given.items() if isinstance(t, Categorical | Temporal)}
        self._verbatim |= {*verbatim, *([] if id_position is None else [id_position])}
        while mixed := self._gather(given, [*self._needed, *gathered], id_position, in_blocks):
            self._verbatim |= mixed  # the blocks that came as numbers have lost their spelling
        types, proven = infer_types(self._profiles, given, decimal, source.decimal)
        self._decimal = proven or usual_decimal_mark(source.layout.separator)
        self.types = with_decimal(types, self._decimal)

    def _gather(
        self,
        given: Mapping[int, ColumnType],
        gathered: list[int],
        id_at: int | None,
        in_blocks: bool,
    ) -> set[int]:
        """Profile all the rows. Gives the columns that were text in only some of the blocks."""
        self._profiles: dict[int, Profile] = {}
        self.skipped: dict[str, list[int]] = defaultdict(list)
        parts: dict[Any, list[Any]] = defaultdict(list)
        for table, lines in self._blocks(in_blocks, self.skipped):
            self.first: Table = self.first if parts else table
            profile_columns(self._profiles, table, given, self.source.is_typed)
            parts["lines"].append(lines)
            parts["text"].append(set(table.non_numeric()))
            parts["ids"] += [] if id_at is None else [table.data[:, id_at]]
            for at in set(gathered):
                parts[at].append(table.column(at))
        if not parts:
            raise ValueError(
                "no row has a label" if self.skipped["no label"] else "it has no rows of data"
            )
        self.lines, self.ids = _concatenate(parts["lines"]), _concatenate(parts["ids"])
        self.columns: dict[int, Column] = {at: _concatenate(parts[at]) for at in gathered}
        return set.union(*parts["text"]) - set.intersection(*parts["text"]) - self._verbatim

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
            for at in self._needed:
                if isinstance(table, PolarsTable) and (is_empty := table.is_empty(at)).any():
                    skipped["no label"] += lines[is_empty].tolist()
                    table, lines = table.take(np.flatnonzero(~is_empty)), lines[~is_empty]
            if table.rows:
                yield table, lines

    def schema(self, dropped: Mapping[int, Dropped]) -> Schema:
        """That of the features: the columns but for the labels."""
        source, labels, types = self.source, self.labels, {**self.types, **dropped}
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
            for at in self.labels
        ]

    def features(self, table: Table) -> Table:
        """A block without its labels, in which text that holds numbers or dates has become those."""
        if not isinstance(table, PolarsTable):
            return table.drop(self.labels)
        import polars as pl

        converted = []
        for at in sorted(set(table.non_numeric()) - set(self.labels)):
            kind, cells = self.types.get(at), table.data.to_series(at)
            if isinstance(kind, Categorical) and cells.dtype == pl.String:
                # Codes are marked, so that the frame alone says that they are not numbers.
                if any(as_number(value) is not None for value in kind.values[:5]):
                    converted.append(cells.cast(pl.Categorical))
            elif isinstance(kind, Numeric | Temporal) and cells.dtype in (
                pl.String,
                pl.Categorical,
            ):
                with in_column(self.source.name(at)):
                    values = pl.Series(cells.name, kind.parse(table.column(at)), nan_to_null=True)
                if isinstance(kind, Temporal):
                    values = (values * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
                converted.append(values)
        table = PolarsTable(table.data.with_columns(converted)) if converted else table
        return table.drop(self.labels)

    def read_features(self, path: object) -> Iterator[Table]:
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


def _concatenate(parts: list[Any]) -> Any:
    if len(parts) < 2:
        return parts[0] if parts else None
    if any(isinstance(part, Text) for part in parts):
        return Text.concatenate(list(map(Text.of, parts)))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import polars as pl

    return pl.concat(parts)
