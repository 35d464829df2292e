"""Predictions as a table, and as CSV that is safe to open in a spreadsheet."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastmlp.data.dataset import Dataset
from fastmlp.data.table import is_null
from fastmlp.data.text import factorize, to_str
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.files import PathLike, atomic_write, check_outputs
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.model import Model

if TYPE_CHECKING:
    import polars as pl

_HEADINGS = ("prediction", "probability_", "lower", "upper", "explained", "base", "part_")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def predict_table(
    model: ModelLike,
    data: Dataset,
    probabilities: bool = False,
    *,
    interval: float | None = None,
    explain: bool = False,
) -> pl.DataFrame:
    """A row for each row of the data: its id if it has one, the prediction, and what is asked for.

    `interval` is the coverage of the bounds to add, and `explain` adds each column's part.
    """
    import polars as pl

    model = as_model(model)
    target = model.target
    if probabilities and isinstance(target, Numbers):
        raise ValueError("a regression model gives no probabilities")
    with data.error_context():
        values = model.predict_values(data.table) if probabilities else None
        predicted = model.predict(data.table) if values is None else target.decode(values)
        bounds = None if interval is None else model.predict_interval(data.table, interval)
        parts = _parts(model, data) if explain else {}
    names = [f"prediction_{name}" for name in target.columns]
    names = names if len(names) > 1 else ["prediction"]
    id_name = data.id_name + "_id" * data.id_name.startswith(_HEADINGS)
    columns = {} if data.ids is None else {id_name: _as_text(data.ids)}
    for name, column in zip(names, predicted.reshape(data.rows, -1).T, strict=True):
        columns[name] = column if isinstance(target, Numbers) else _as_text(column)
    if bounds is not None:
        for name, own in zip(
            names, bounds.reshape(data.rows, len(names), 2).swapaxes(0, 1), strict=True
        ):
            for side, column in zip(("lower", "upper"), own.T, strict=True):
                columns[name.replace("prediction", side, 1)] = column
    if values is not None:
        labels = map(to_str, target.labels.tolist()) if type(target) is Classes else target.columns
        for label, column in zip(labels, values.T.astype(np.float32), strict=True):
            columns[f"probability_{label}"] = column
    return pl.DataFrame(columns | parts)


def _parts(model: Model, data: Dataset) -> dict[str, Any]:
    """The base value and each column's part, of every target, or of one class's probability.

    That is the positive class of two, and otherwise the predicted one.
    """
    found, target = model.explanation(data.table), model.target
    values = np.concatenate([found.base_values[:, None], found.values], axis=1)
    headings = ["base", *(f"part_{name}" for name in found.feature_names)]
    if isinstance(target, Classes):
        classes = values.sum(axis=1).argmax(axis=1)
        classes = np.full(data.rows, target.positive) if len(target.labels) == 2 else classes
        own = values[np.arange(data.rows), :, classes]
        return {
            "explained": _as_text(target.labels[classes]),
            **dict(zip(headings, own.T, strict=True)),
        }
    if values.ndim == 2:
        return dict(zip(headings, values.T, strict=True))
    return {
        f"{heading}_in_{name}": values[:, at, k]
        for k, name in enumerate(target.columns)
        for at, heading in enumerate(headings)
    }


def _as_text(values: Any) -> Any:
    import polars as pl

    if isinstance(values, pl.Series) and not values.dtype.is_float():
        return values if values.dtype.is_integer() else values.cast(pl.String)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        return values
    distinct, codes = factorize(np.asarray(values).tolist())
    texts = [None if is_null(value) else to_str(value) for value in distinct]
    return pl.Series(texts, dtype=pl.String).gather(codes)


def write_predictions(
    model: ModelLike,
    data: Dataset,
    to: PathLike | BinaryIO,
    probabilities: bool = False,
    **more: Any,
) -> None:
    """Write `predict_table` as CSV, to a path or an open binary file, a block of rows at a time."""
    model = as_model(model)
    with contextlib.ExitStack() as stack:
        if isinstance(to, str | os.PathLike):
            check_outputs([to], data.files)
            if (suffix := Path(to).suffix.lower()) in (".xlsx", ".xls", ".parquet", ".gz", ".json"):
                raise ValueError(
                    f"predictions are written as CSV, not as {suffix}; name a .csv file"
                )
            to = stack.enter_context(atomic_write(to))
        for number, block in enumerate(data.blocks()):
            _write_csv(predict_table(model, block, probabilities, **more), to, header=number == 0)
        to.flush()


def _write_csv(table: pl.DataFrame, file: BinaryIO, header: bool) -> None:
    """Write a table. Text that a spreadsheet would run, or a terminal obey, is defused."""
    import polars as pl

    def defused(text: pl.Series) -> pl.Series:
        text = text.str.replace_all(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "\ufffd")
        is_number = text.str.contains(_NUMBER)
        is_formula = text.str.contains(r"^\s*[=+\-@]|^[\t\r]") & ~is_number
        return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name)

    table = table.with_columns(defused(column) for column in table if column.dtype == pl.String)
    table.columns = defused(pl.Series(table.columns)).to_list()
    # The text goes through Python, whose errors on a closed pipe are tidy.
    for top in range(0, table.height, 100_000):
        text = table[top : top + 100_000].write_csv(include_header=header and not top)
        unwritten = memoryview(text.encode())
        while unwritten:  # a file with no buffer may take only a part
            unwritten = unwritten[file.write(unwritten) :]
