"""Parquet files, and folders of them."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from fastmlp import memory
from fastmlp.data.schema import ColumnType, Dropped
from fastmlp.data.table import PolarsTable, local_time
from fastmlp.io.formats import PARQUET_SUFFIXES
from fastmlp.io.source import Block, Options, Source

# These keep replaced and deleted rows in the folder, and only their logs say which rows count.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def parquet_files(folder: Path) -> list[Path]:
    """The parts of a dataset. As in Arrow and Spark, names that begin with . or _ are not parts."""
    found = []
    for directory, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "_")) or "=" in name]
        found += [Path(directory, name) for name in names if not name.startswith((".", "_"))]
    return sorted(path for path in found if path.suffix.lower() in PARQUET_SUFFIXES)


def _collect(query: pl.LazyFrame, files: list[Path]) -> pl.DataFrame:
    """A query's rows. Only if it fails are the parts compared, since that opens each again."""
    try:
        return query.collect()
    except pl.exceptions.ColumnNotFoundError, pl.exceptions.SchemaError:
        first = pl.read_parquet_schema(files[0])
        for file, own in zip(files, map(pl.read_parquet_schema, files), strict=True):
            for name in first | own:
                if own.get(name) not in (first.get(name), pl.Null):
                    raise ValueError(
                        f"its parts must have the same columns, but {name!r} is "
                        f"{first.get(name, 'absent')} in {files[0]} and "
                        f"{own.get(name, 'absent')} in {file}"
                    ) from None
        raise


def read_parquet(path: Path, options: Options) -> Source:
    """A file or a folder, with a column for each `key=value` level of folders."""
    for pattern, name in _LOGS.items():
        if path.is_dir() and any(path.glob(pattern)):
            raise ValueError(
                f"it is a {name} table, which cannot be read; export it as plain Parquet"
            )
    if not (files := parquet_files(path) if path.is_dir() else [path]):
        raise ValueError("its only Parquet files are hidden ones")
    # Polars otherwise panics on a zone such as +05:30.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    scan = pl.scan_parquet(files, glob=False, hive_partitioning=path.is_dir())
    pandas = json.loads(pl.read_parquet_metadata(files[0]).get("pandas", "{}"))
    dtypes, columns = scan.collect_schema(), pandas.get("columns", ())
    categorical = {c["field_name"] for c in columns if c["pandas_type"] == "categorical"}
    changes = []
    for name, dtype in dtypes.items():
        if (getattr(dtype, "time_zone", None) or "").startswith(("+", "-")):
            changes.append(local_time(pl.col(name), dtype.time_zone))  # type: ignore[attr-defined]
        elif name in categorical and dtype.is_numeric():
            changes.append(pl.col(name).cast(pl.String).cast(pl.Categorical))
    scan = scan.with_columns(changes) if changes else scan
    rows, width, names = _collect(scan.select(pl.len()), files).item(), len(dtypes), dtypes.names()
    if any(dtype.is_nested() for dtype in dtypes.values()):
        names = PolarsTable.of(_collect(scan.head(1000), files)).data.columns
        width = len(names)

    def read(_: Collection[int], in_blocks: bool) -> Iterator[Block]:
        memory.check_fits(f"Reading {path}", 12 * rows * width * (not in_blocks))
        for part in memory.block_slices(rows, width) if in_blocks else [slice(0, rows)]:
            query = scan.slice(part.start, part.stop - part.start) if in_blocks else scan
            table = PolarsTable.of(_collect(query, files))
            if table.width != width:
                raise ValueError("a column holds vectors of more than one length")
            yield Block(table)

    index = [names.index(name) for name in pandas.get("index_columns", ()) if name in names]
    types: dict[int, ColumnType] = dict.fromkeys(index, Dropped("the index", is_excluded=True))
    return Source(read, width, names, 8 * rows * width, types, files=files)
