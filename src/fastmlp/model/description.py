"""A model in words: what each column became, and what its networks are."""

import datetime
import html
from typing import Any

from fastmlp.data.dates import ORDERS
from fastmlp.data.schema import Categorical, ColumnType, Dropped, Numeric, Temporal
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.ranges import Range
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.errors import preview
from fastmlp.model.metrics import score_table, show_number
from fastmlp.model.parts import ModelParts
from fastmlp.nn.network import Network

_MOST_UNNAMED = 10_000
_MOST_DISPLAYED = 30  # columns


def describe_columns(model: ModelParts) -> list[dict[str, Any]]:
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


def units(net: Network) -> str:
    """A network's hidden units in words."""
    names = [net.activation] if isinstance(net.activation, str) else net.activation
    return f"{', '.join(names)} units"


def describe_blend(model: ModelParts) -> list[list[str]]:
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


def describe_task(model: ModelParts) -> str:
    """What it predicts."""
    if isinstance(target := model.target, Classes) and target.threshold is not None:
        positive, other = target.names[target.positive], target.names[1 - target.positive]
        return f"predict {positive!r} from a probability of {target.threshold:g}, or else {other!r}"
    if isinstance(target, Classes):
        return f"classify into {len(target.names):,} classes: {preview(target.names, 6)}"
    return "regress" if isinstance(target, Numbers) else "classify, with a yes or no for each label"


def summarize(model: ModelParts) -> str:
    """One line."""
    count, labels = len(model.networks), preview(model.target.columns, 3)
    networks = f"{'a blend of ' * bool(model.blend)}{count} network{'s' * (count > 1)}"
    columns = len(model.schema.features)
    return f"{labels} from {columns:,} column{'s' * (columns > 1)}, by {networks}; {describe_task(model)}"


def as_html(model: ModelParts) -> str:
    """For a notebook: that line, and tables of the scores, the blend and the columns."""
    stored, columns = model.training.scores, describe_columns(model)
    scores = {"training": stored.training, "held out": stored.held_out}
    listed = [["column", "type", ""], *(list(c.values()) for c in columns[:_MOST_DISPLAYED])]
    if len(columns) > _MOST_DISPLAYED:
        listed.append([f"and {len(columns) - _MOST_DISPLAYED:,} more", "", ""])
    tables = [score_table(scores | {"a constant": stored.held_out_constant}), describe_blend(model)]
    page = f"<p><b>fastmlp model</b> of {html.escape(summarize(model))}</p>"
    for head, *rows in filter(None, [*tables, listed]):
        page += f"<table>{_html_row('th', head)}{''.join(_html_row('td', r) for r in rows)}</table>"
    return page


def _html_row(tag: str, cells: list[Any]) -> str:
    start = f"<{tag} style='text-align: left'>"
    return f"<tr>{''.join(f'{start}{html.escape(str(cell))}</{tag}>' for cell in cells)}</tr>"
