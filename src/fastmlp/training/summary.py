"""What training understood of the data: its rows, its label, and what each column became."""

from typing import Any

from fastmlp.data.dataset import Dataset
from fastmlp.data.schema import Dropped
from fastmlp.errors import preview
from fastmlp.model.description import describe_columns, describe_task, units
from fastmlp.model.model import Model

_MOST_LISTED = 40  # columns; more are summed up by type


def describe(data: Dataset, model: Model, held_out: int) -> str:
    """What was understood, and what is about to be trained."""
    net, recipe = model.networks[0], model.recipe
    lines = [
        *data.notes,
        f"Rows:     {data.rows:,}, of which {held_out:,} are held out",
        f"Label:    {preview(data.targets, 6)}",
        f"Task:     {describe_task(model)}",
        *_column_lines(model),
        f"Network:  {recipe.ensemble} of {'-'.join(map(str, net.sizes))}, {units(net)}",
    ]
    if model.histories:
        lines[-1] = f"Network:  continuing the {len(model.networks)} of an earlier model"
    elif recipe.candidates:
        lines[-1] = f"Network:  a blend of the best of {len(recipe.candidates)} candidates"
    if recipe.autocast:
        lines[-1] += ", trained in bfloat16 where the CPU has it"
    return "\n".join(lines)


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
