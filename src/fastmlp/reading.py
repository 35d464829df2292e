"""Reading data files, for training or for a model."""

from pathlib import Path
from typing import Any

from fastmlp.data.dataset import Dataset
from fastmlp.files import PathLike
from fastmlp.io.reading import read_dataset
from fastmlp.io.request import Columns


def read_data(path: PathLike, target: Columns = None, **arguments: Any) -> Dataset:
    """Read a table, a file of arrays or a folder of images. docs/files.md lists the formats.

    Columns are given by name, by a pattern such as "Class*", or by position (0 first, -1 last).

    Args:
        path: A file, a folder, a pipe, or "-" for standard input.
        target: The label's column, or several.
        labels: A file that holds the labels instead.
        task: "classify" or "regress", where the labels could be either.
        model: Read the file by this model's schema.
        labelled: Whether labels are needed, and rows without one are dropped. By default they are,
            unless there is a model.
        id_column: A column to keep as `ids`, spelled as it is in the file.
        weight: The column that holds the rows' weights.
        group: A column whose equal values mark rows that every split keeps together.
        time: A column of dates or numbers. Every split then sets the latest rows aside.
        drop: Columns to leave out.
        categorical: Columns that hold categories, even if they look like numbers.
        numeric: Columns that hold numbers. Any other text in them is missing.
        date_format: A `strptime` format for the columns that it fits, or a dict of one for each.
        header, separator, decimal, encoding, sheet, features, shape, order: See `io.source.Options`.
    """
    return _read(Path(path), {"target": target, **arguments}, may_stream=False)


def open_data(path: PathLike, target: Columns = None, **arguments: Any) -> Dataset:
    """As `read_data`, but a large .npy, Parquet or text table stays on disk and is read in blocks."""
    return _read(Path(path), {"target": target, **arguments}, may_stream=True)


def _read(path: Path, arguments: dict[str, Any], may_stream: bool) -> Dataset:
    if arguments.get("model") is not None:
        from fastmlp.model.adapters import as_model  # which imports Numba

        arguments["model"] = as_model(arguments["model"])
    return read_dataset(path, arguments, may_stream)
