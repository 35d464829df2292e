"""From a file to a `Dataset`: one pass infers the schema, and that schema then reads every block."""

import contextlib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import is_sparse
from fastmlp.data.dataset import Dataset
from fastmlp.data.images import ImageShape, find_image_shape
from fastmlp.data.inference import as_list
from fastmlp.data.labels import LabelColumn, guess_label_column, is_one_hot, parse_labels
from fastmlp.data.schema import Dropped, Numeric
from fastmlp.data.table import Table
from fastmlp.errors import check_choice, error_context, preview
from fastmlp.io.formats import open_source, spooled
from fastmlp.io.request import Request
from fastmlp.io.scanning import Scan
from fastmlp.io.source import Options, Source

LARGE_BYTES = 2**28


def read_dataset(path: Path, arguments: dict[str, Any], may_stream: bool) -> Dataset:
    """`fastmlp.read_data` describes the arguments. With `may_stream`, a large file stays on disk."""
    own = {field.name for field in fields(Request)} & arguments.keys()
    request = Request(**{name: arguments.pop(name) for name in own})
    options = Options(targets=tuple(map(str, as_list(request.target))), **arguments)
    check_choice("the decimal mark", options.decimal or ".", ".,")
    if model := request.model:
        shape = model.image_shape and (model.image_shape.height, model.image_shape.width)
        options = replace(options, schema=model.schema, shape=options.shape or shape)
    with error_context(path):
        source = open_source(path, options)
        in_blocks = may_stream and source.size > LARGE_BYTES
        if source.whole and source.size <= LARGE_BYTES and not is_sparse(source.whole.data):
            source.whole.data = np.asarray(source.whole.data)  # a small map is as good as memory
        labels = request.label_positions(source)
        scan = Scan(source, request, labels, options.decimal, in_blocks=in_blocks)
    unlabelled = scan.skipped.pop("no label", [])
    with error_context(path, scan.lines, source.layout.unit):
        first = scan.features(scan.first)
        data = scan.dataset(path, first)
        skipped = [f"Skipped {_lines(at)} ({why})." for why, at in scan.skipped.items() if at]
        data.notes = source.notes + skipped
        data.files = [path, *source.files, *([Path(request.labels)] if request.labels else [])]
        data = _with_image_shape(data, source, first, options, model)
        if not request.labelled:
            return data
        is_missing = _add_labels(data, source, scan.label_columns(), request, options)
    if unlabelled := sorted(unlabelled + data.lines[is_missing].tolist()):
        where = _lines(unlabelled, source.layout.unit)
        data.notes.append(f"Left out {len(unlabelled):,} row(s) with no label: {where}.")
    return data.take(np.flatnonzero(~is_missing)) if is_missing.any() else data


def _lines(lines: list[int], unit: str = "line") -> str:
    return f"{unit}{'s' * (len(lines) > 1)} {preview(lines, 5)}"


def _with_image_shape(
    data: Dataset, source: Source, first: Table, options: Options, model: Any
) -> Dataset:
    """Images that a model lists in the other pixel order are turned to suit it."""
    own, order, schema = source.image_shape, options.order or source.order, data.schema
    pixels = schema.width - len(schema.dropped)
    if model and own and model.image_shape and own.order != model.image_shape.order:
        data = replace(data, source=Table(model.image_shape.flatten(own.upright(data.X))))
    if model:
        data.image_shape = model.image_shape
    elif own:
        data.image_shape = own
    elif options.shape:
        shape = ImageShape(*options.shape, order)
        # An id column is recognised only in training, so it may still be among the columns.
        has_id = bool(schema.names) and pixels == shape.height * shape.width + 1
        data.image_shape = shape.check(pixels - has_id)
    elif schema.is_numeric and ImageShape.square(pixels):
        data.image_shape = find_image_shape(first.drop(schema.dropped), order)
    return data


def _add_labels(
    data: Dataset, source: Source, columns: list[LabelColumn], request: Request, options: Options
) -> NDArray[np.bool_]:
    """Give a dataset its labels and task. Gives the rows that have no label."""
    is_separate, target = request.labels or not columns, request.model and request.model.target
    with contextlib.ExitStack() as stack:
        if request.labels:
            stack.enter_context(error_context(request.labels, range(1, data.rows + 1), "label"))
            columns = _read_label_file(Path(request.labels), data.rows, options)
        elif source.labels is not None:
            if len(source.labels) != data.rows:
                raise ValueError(f"it has {data.rows:,} rows and {len(source.labels):,} labels")
            columns = _only_labels(Source.of(source.labels.reshape(data.rows, -1)), options)[0]
        elif not columns:
            raise ValueError("it has no labels; give --target or --labels")
        are_codes = source.whole is not None or data.image_shape is not None
        known = getattr(target, "labels", None)
        Y, is_missing, data.task, notes = parse_labels(columns, request.task, are_codes, known)
    if is_missing.all():
        raise ValueError("no row has a label")
    data.targets, data.notes = [column.name for column in columns], data.notes + notes
    takes_one = data.task == "classify" and (not target or len(target.columns) == 1)
    may_be_one_hot = is_separate and takes_one and Y.shape[1] > 1
    if may_be_one_hot and is_one_hot(Y):
        first = int(source.order == "F")  # MATLAB counts from 1
        Y, data.targets = Y.argmax(axis=1)[:, None] + first, ["y"]
        data.notes.append(f"The labels are one-hot; the classes are numbered from {first}.")
    data.y = Y[:, 0] if Y.shape[1] == 1 else Y
    return is_missing


def _only_labels(source: Source, options: Options) -> tuple[list[LabelColumn], int]:
    """The columns of a table that holds nothing but labels, and its number of rows."""
    every = [at for at in range(source.width) if not isinstance(source.types.get(at), Dropped)]
    with contextlib.suppress(ValueError):  # a label beside its ids
        every = [guess_label_column(source.names)]
    as_spelled = Request(task="classify")
    scan = Scan(source, as_spelled, every, options.decimal, keep_unlabelled=True)
    names = ["y"] if len(every) == 1 else [f"y{i}" for i in range(len(every))]
    columns = [c._replace(name=name) for c, name in zip(scan.label_columns(), names, strict=True)]
    return columns, len(scan.lines)


def _read_label_file(path: Path, rows: int, options: Options) -> list[LabelColumn]:
    """The number of rows tells whether the file has a header."""
    path = spooled(path)
    for header in None, False, True:
        source = open_source(path, Options(header, encoding=options.encoding))
        columns, count = _only_labels(source, options)
        if source.layout.separator == " " and not isinstance(columns[-1].kind, Numeric):
            source = open_source(path, Options(header, "\t", encoding=options.encoding))
            columns, count = _only_labels(source, options)  # names of several words
        if count == rows:
            return columns
        if abs(count - rows) > 1:
            break
    raise ValueError(f"it has {count:,} labels, and the data has {rows:,} rows")
