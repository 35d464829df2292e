"""From a file to a `Dataset`: one pass infers the schema, and that schema then reads every block."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.categories import as_number
from fastmlp.data.dataset import Dataset
from fastmlp.data.images import ImageShape, find_image_shape
from fastmlp.data.inference import infer_types, with_decimal
from fastmlp.data.labels import LabelColumn, parse_labels
from fastmlp.data.schema import Categorical, ColumnType, Dropped, Numeric, Schema, Temporal
from fastmlp.data.table import PolarsTable, Table, is_sparse
from fastmlp.data.text import Text
from fastmlp.errors import CellError, check_choice, error_context, in_column, preview
from fastmlp.files import PathLike
from fastmlp.io.formats import open_source
from fastmlp.io.request import Columns, Request, as_list, find
from fastmlp.io.scanning import Scan, scan
from fastmlp.io.source import Options, Source

LARGE_BYTES = 2**28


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
    request = Request(
        **{f.name: arguments.pop(f.name) for f in fields(Request) if f.name in arguments}
    )
    options, model = (
        Options(targets=tuple(map(str, as_list(request.target))), **arguments),
        request.model,
    )
    check_choice("task", request.task or "classify", ("classify", "regress"))
    check_choice("the decimal mark", options.decimal or ".", ".,")
    if model:
        shape = model.picture and (model.picture.height, model.picture.width)
        options = replace(options, schema=model.schema, shape=options.shape or shape)
    with error_context(path):
        source = open_source(path, options)
        in_blocks = may_stream and source.size > LARGE_BYTES
        if source.whole and source.size <= LARGE_BYTES and not is_sparse(source.whole.data):
            source.whole.data = np.asarray(source.whole.data)  # a small map is as good as memory
        labels, weights = request.label_positions(source), find(request.weight, source)[:1]
        given, ids = request.given_types(source, labels), find(request.id_column, source)[:1]
        gathered = labels if request.labelled else []
        verbatim = {at for at, kind in given.items() if isinstance(kind, Categorical | Temporal)}
        verbatim |= {*ids, *(gathered if request.task == "classify" else ())}
        found = scan(source, given, verbatim, gathered + weights, next(iter(ids), None), in_blocks)
    types, decimal = _infer_types(source, found, given, options)
    with error_context(path, found.lines, source.layout.unit):
        typed = _TypedBlocks(path, source, found, types, labels)
        first = typed.convert(found.first)
        schema = _feature_schema(
            source, types | dict.fromkeys(weights, Dropped("the weights", True)), decimal, labels
        )
        rows = (
            first if not in_blocks else source.whole if source.whole and not labels else typed.read
        )
        data = Dataset(
            rows, schema, found.lines, path=path, ids=source.ids, notes=source.notes + found.notes
        )
        if ids:
            data.ids, data.id_name = found.ids, source.names[ids[0]] if source.names else "id"
        for at in weights:
            with in_column(_name(source, at)):
                data.weights = _checked_weights(types[at].parse(found.columns[at]))  # type: ignore[union-attr]
        data = _with_picture(data, source, first, options, model)
        if not request.labelled:
            return data
        return _with_labels(
            data, source, _label_columns(source, found, types, gathered), request, options
        )


def _name(source: Source, position: int) -> str:
    return source.names[position] if source.names else str(position)


def _infer_types(
    source: Source, found: Scan, given: Mapping[int, ColumnType], options: Options
) -> tuple[dict[int, ColumnType], str | None]:
    """Where nothing proves a decimal mark, only a file that might use commas leaves it open."""
    types, decimal = infer_types(found.profiles, given, options.decimal, source.decimal)
    decimal = decimal or ("." if source.layout.separator in (None, ",", " ") else None)
    return with_decimal(types, decimal), decimal


def _feature_schema(
    source: Source, types: Mapping[int, ColumnType], decimal: str | None, labels: list[int]
) -> Schema:
    shifted = {
        at - sum(label < at for label in labels): t for at, t in types.items() if at not in labels
    }
    names = source.names and [name for at, name in enumerate(source.names) if at not in labels]
    layout = replace(source.layout, label_positions=labels)
    return Schema(source.width - len(labels), names, shifted, decimal, layout)


@dataclass
class _TypedBlocks:
    """Reads a file's features by their types: text that holds numbers or dates becomes those."""

    path: Path
    source: Source
    found: Scan
    types: dict[int, ColumnType]
    labels: list[int]

    def read(self) -> Iterator[Table]:
        rows = 0
        with error_context(self.path):
            for table, *_ in self.source.read(self.found.verbatim, True):
                with error_context(self.path, self.found.lines[rows:], self.source.layout.unit):
                    table = self.convert(table) if table.rows else table
                if table.rows:
                    yield table
                rows += table.rows
            if rows != len(self.found.lines):
                raise ValueError("it changed while it was being read")

    def convert(self, table: Table) -> Table:
        if not isinstance(table, PolarsTable):
            return table.drop(self.labels)
        import polars as pl

        converted = []
        for at in set(table.non_numeric()) - set(self.labels):
            kind, cells = self.types.get(at), table.data.to_series(at)
            if isinstance(kind, Categorical) and cells.dtype == pl.String:
                if any(
                    as_number(value) is not None for value in kind.values[:5]
                ):  # so that the frame alone says what they are
                    converted.append(cells.cast(pl.Categorical))
            elif isinstance(kind, Numeric | Temporal) and isinstance(
                text := table.column(at), Text
            ):
                with in_column(_name(self.source, at)):
                    values = pl.Series(cells.name, kind.parse(text), nan_to_null=True)
                if isinstance(kind, Temporal):
                    values = (values * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
                converted.append(values)
        return (PolarsTable(table.data.with_columns(converted)) if converted else table).drop(
            self.labels
        )


def _checked_weights(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    if not (is_valid := weights >= 0).all():
        row = int(is_valid.argmin())
        raise CellError(f"a weight must be a number of 0 or more, not {weights[row]:g}", row)
    return weights


def _with_picture(
    data: Dataset, source: Source, first: Table, options: Options, model: Any
) -> Dataset:
    """Images that a model lists in the other pixel order are turned to suit it."""
    own, order, schema = source.picture, options.order or source.order, data.schema
    if model and own and model.picture and own.order != model.picture.order:
        data = replace(data, source=Table(model.picture.flatten(own.upright(data.X))))
    if model:
        data.picture = model.picture
    elif own or options.shape:
        data.picture = own or ImageShape(*options.shape or (0, 0), order)
        if data.picture.height * data.picture.width != schema.width - len(schema.dropped):
            data.picture.check(schema.width)
    elif schema.is_numeric and ImageShape.square(schema.width - len(schema.dropped)):
        data.picture = find_image_shape(first.drop(schema.dropped), order)
    return data


def _label_columns(
    source: Source, found: Scan, types: Mapping[int, ColumnType], positions: list[int]
) -> list[LabelColumn]:
    return [
        LabelColumn(
            _name(source, at),
            found.columns[at],
            types.get(at, Numeric()),
            source.is_typed or found.first.is_categorical(at),
            found.first.is_categorical(at),
        )
        for at in positions
    ]


def _separate_labels(source: Source, options: Options) -> list[LabelColumn]:
    """The columns of a table that holds nothing but labels."""
    positions = list(range(source.width))
    found = scan(source, {}, set(positions), positions)
    columns = _label_columns(source, found, _infer_types(source, found, {}, options)[0], positions)
    return [c._replace(name="y" if len(columns) == 1 else f"y{at}") for at, c in enumerate(columns)]


def _read_label_file(path: Path, rows: int, options: Options) -> list[LabelColumn]:
    """The number of rows tells whether the file has a header."""
    for header in False, True:
        source = open_source(path, Options(header, encoding=options.encoding))
        cells = (columns := _separate_labels(source, options))[0].cells
        if (count := len(cells.codes if isinstance(cells, Text) else cells)) != rows + 1:
            break
    if count != rows:
        raise ValueError(f"it has {count:,} labels, and the data has {rows:,} rows")
    return columns


def _with_labels(
    data: Dataset, source: Source, columns: list[LabelColumn], request: Request, options: Options
) -> Dataset:
    """The rows that have a label."""
    is_separate, target = (
        bool(request.labels or not columns),
        request.model and request.model.target,
    )
    with contextlib.ExitStack() as stack:
        if request.labels:
            stack.enter_context(error_context(request.labels, range(1, data.rows + 1), "label"))
            columns = _read_label_file(Path(request.labels), data.rows, options)
        elif source.labels is not None and len(source.labels) == data.rows:
            columns = _separate_labels(Source.of(source.labels.reshape(data.rows, -1)), options)
        elif source.labels is not None:
            raise ValueError(f"it has {data.rows:,} rows and {len(source.labels):,} labels")
        elif not columns:
            raise ValueError("it has no labels; give --target or --labels")
        are_codes = source.whole is not None or data.picture is not None
        known = getattr(target, "labels", None)
        Y, is_missing, data.task, notes = parse_labels(columns, request.task, are_codes, known)
    data.targets, data.notes = [column.name for column in columns], data.notes + notes
    may_be_one_hot = is_separate and data.task == "classify" and Y.dtype.kind in "buif"
    if (
        may_be_one_hot
        and Y.shape[1] > 1
        and (not target or len(target.columns) == 1)
        and (Y.sum(axis=1) == 1).all()
    ):
        first = int(source.order == "F")  # MATLAB counts from 1
        Y, data.targets = Y.argmax(axis=1)[:, None] + first, ["y"]
        data.notes.append(f"The labels are one-hot; the classes are numbered from {first}.")
    data.y = Y[:, 0] if Y.shape[1] == 1 else Y
    if is_missing.all():
        raise ValueError(f"no row has a value for {preview(data.targets)}")
    if not is_missing.any():
        return data
    lines = f"{source.layout.unit} {preview(data.lines[is_missing].tolist(), 5)}"
    data.notes.append(f"Left out {is_missing.sum():,} row(s) with no label: {lines}.")
    return data.take(np.flatnonzero(~is_missing))
