"""One pass over a file, which profiles its columns and gathers those that are needed whole."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.inference import Profile, profile_columns
from fastmlp.data.schema import ColumnType, Dropped
from fastmlp.data.table import PolarsTable, Table
from fastmlp.data.text import Column, Text
from fastmlp.errors import preview
from fastmlp.io.source import Source


@dataclass
class Scan:
    """What the pass found.

    Attributes:
        first: The first block, which is all the rows unless the file is read in blocks.
        columns: The gathered ones, by position. `ids` is the id column as it is stored.
        verbatim: The columns that must be read as text for every block to agree.
        notes: The lines that were skipped.
    """

    first: Table
    lines: NDArray[np.int64]
    profiles: dict[int, Profile]
    columns: dict[int, Column]
    ids: Any
    verbatim: set[int]
    notes: list[str]


def scan(
    source: Source,
    given: Mapping[int, ColumnType],
    verbatim: set[int],
    gathered: Collection[int],
    id_position: int | None = None,
    in_blocks: bool = False,
) -> Scan:
    """Go through all the rows."""
    profiles: dict[int, Profile] = {}
    columns: dict[int, list[Any]] = {at: [] for at in gathered}
    skipped: dict[str, list[int]] = {}
    first, lines, ids, texts, rows = None, [], [], [], 0
    for table, own_lines, own_skipped in source.read(verbatim, in_blocks):
        for reason, skipped_lines in (own_skipped or {}).items():
            skipped.setdefault(reason, []).extend(skipped_lines)
        if not table.rows:
            continue
        first = first or table
        lines.append(np.arange(rows, rows + table.rows) + 1 if own_lines is None else own_lines)
        texts.append(set(table.non_numeric()))
        profile_columns(profiles, table, given, source.is_typed)
        for at, parts in columns.items():
            parts.append(table.column(at))
        if id_position is not None:
            ids.append(table.data[:, id_position])
        rows += table.rows
    if first is None:
        raise ValueError("it has no rows of data")
    if mixed := set.union(*texts) - set.intersection(*texts) - verbatim:
        if all(isinstance(given.get(at), Dropped) for at in mixed):
            verbatim = verbatim | mixed
        else:  # the blocks that came as numbers have lost their spelling
            return scan(source, given, verbatim | mixed, gathered, id_position, in_blocks)
    if ids and isinstance(first, PolarsTable):
        import polars as pl

        ids = [pl.concat(ids)]
    notes = [
        f"Skipped {'line' if len(found) == 1 else 'lines'} {preview(found, 5)} ({reason})."
        for reason, found in skipped.items()
        if found
    ]
    joined = {at: _concatenate(parts) for at, parts in columns.items()}
    return Scan(first, _concatenate(lines), profiles, joined, _concatenate(ids), verbatim, notes)


def _concatenate(parts: list[Any]) -> Any:
    if len(parts) < 2:
        return parts[0] if parts else None
    if any(isinstance(part, Text) for part in parts):
        return Text.concatenate(list(map(Text.of, parts)))
    return np.concatenate(parts)
