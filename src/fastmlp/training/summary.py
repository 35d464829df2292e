"""What training understood of the data: its rows, its label, and what each column became."""

import datetime
from typing import Any

from fastmlp.data.dataset import Dataset
from fastmlp.data.dates import ORDERS
from fastmlp.data.schema import Categorical, ColumnType, Dropped, Numeric, Temporal
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.ranges import Range
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.errors import preview
from fastmlp.model.metrics import show_number
from fastmlp.model.model import Model
from fastmlp.nn.network import Network

_MOST_LISTED = 40  # columns; more are summed up by type
_MOST_UNNAMED = 10_000


def describe_columns(model: Model) -> list[dict[str, Any]]:
    """The `name`, `type` and `detail` of each column. A vast matrix has one entry for them all."""
    schema = model.schema
    if schema.width > _MOST_UNNAMED and not (schema.names or schema.types):
        return [{"name": f"0 to {schema.width - 1}", "type": "number", "detail": ""}]
    parts = {} if isinstance(model.encoder, MatrixEncoder) else model.encoder.ranges.by_position
    return [
        {
            "name": schema.name(at),
            "type": schema[at].kind,
            "detail": _detail(schema[at], parts.get(at)),
        }
        for at in range(schema.width)
    ]


def _detail(kind: ColumnType, number: Range | None) -> str:
    if isinstance(kind, Dropped):
        return kind.reason
    if isinstance(kind, Categorical):
        return f"{len(kind.values):,} values: {preview(kind.values, 4)}"
    if number is None:
        return ""
    if isinstance(kind, Temporal):
        form = "%H:%M" if 0 <= number.low <= number.high < 1 else "%Y-%m-%d"
        low, high = (_moment(days).strftime(form) for days in (number.low, number.high))
        text = f"{low} to {high}"
        if kind.form:
            text += f", read as {ORDERS.get(kind.form, kind.form)}"
    else:
        text = f"{show_number(number.low)} to {show_number(number.high)}"
        if isinstance(kind, Numeric) and kind.decimal == ",":
            text += ", with decimal commas"
    return text + ", some missing" * number.has_missing


def _moment(days: float) -> datetime.datetime:
    return datetime.datetime(1970, 1, 1) + datetime.timedelta(min(max(days, -719_000), 2_900_000))


def describe(data: Dataset, model: Model, held_out: int) -> str:
    """What was understood, and what is about to be trained."""
    target, net, recipe = model.target, model.networks[0], model.recipe
    task = "regress" if isinstance(target, Numbers) else "classify, with a yes or no for each label"
    if isinstance(target, Classes):
        task = f"classify into {len(target.names):,} classes: {preview(target.names, 6)}"
    lines = [
        *data.notes,
        f"Rows:     {data.rows:,}, of which {held_out:,} are held out",
        f"Label:    {preview(data.targets, 6)}",
        f"Task:     {task}",
        *_column_lines(model),
        f"Network:  {recipe.ensemble} of {'-'.join(map(str, net.sizes))}, {units(net)}",
    ]
    if recipe.candidates:
        lines[-1] = f"Network:  a blend of the best of {len(recipe.candidates)} candidates"
    if recipe.autocast:
        lines[-1] += ", trained in bfloat16 where the CPU has it"
    return "\n".join(lines)


def units(net: Network) -> str:
    """A network's hidden units in words."""
    names = [net.activation] if isinstance(net.activation, str) else net.activation
    return f"{', '.join(names)} units"


def describe_blend(model: Model) -> list[list[str]]:
    """Under a row of headings, each candidate that a blend kept: its layers, networks and weight."""
    rows: dict[int, list[Any]] = {}
    weights = model.blend.parameters.tolist() if model.blend else []
    for net, history, weight in zip(model.networks, model.histories, weights, strict=False):
        layers = f"{'-'.join(map(str, net.sizes[1 + net.first_hidden : -1]))} {units(net)}"
        kind = model.recipe.candidate(history.candidate).linear
        row = rows.setdefault(history.candidate, [f"linear ({kind})" if kind else layers, 0, 0.0])
        row[1:] = row[1] + 1, row[2] + weight
    cells = [[kind, str(count), f"{weight:.2f}"] for kind, count, weight in rows.values()]
    return [["candidate", "networks", "weight"], *cells] if cells else []


def _column_lines(model: Model) -> list[str]:
    columns, heading = describe_columns(model), f"Columns:  {model.schema.width:,}"
    if shape := model.image_shape:
        order = "rows" if shape.order == "C" else "columns"
        heading += f", as images of {shape.height}x{shape.width} listed by {order}"
    if len(columns) <= _MOST_LISTED and not shape:
        names = [str(column["name"]).replace("\n", " ") for column in columns]
        width = min(40, max(map(len, names)))
        rows = [
            f"{n:{width}}  {c['type']:8}  {c['detail']}"
            for n, c in zip(names, columns, strict=True)
        ]
    else:
        groups: dict[str, list[Any]] = {}
        for column in columns:
            reason = f" ({column['detail'].partition(':')[0]})" * (column["type"] == Dropped.kind)
            groups.setdefault(column["type"] + reason, []).append(column["name"])
        rows = [f"{len(names):,} {kind}: {preview(names, 6)}" for kind, names in groups.items()]
    return [heading, *(f"  {row}".rstrip() for row in rows)]
