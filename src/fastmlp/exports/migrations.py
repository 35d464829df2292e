"""Models of earlier format versions as today's objects. docs/model-file.md describes each version."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastmlp.data.images import ImageShape
from fastmlp.data.numbers import usual_decimal_mark
from fastmlp.data.schema import Categorical, ColumnType, Dropped, FileLayout, Schema, Temporal
from fastmlp.data.text import normalize
from fastmlp.encoding.columns import DateEncoder, NumberEncoder, OneHotEncoder
from fastmlp.encoding.encoders import Encoder, MatrixEncoder, TableEncoder
from fastmlp.model.history import History
from fastmlp.model.metadata import HeldOut, Quality, Training
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe

_EXCEL_DAY_0 = -25_568  # 1899-12-31


def _model_from_1(encoder: Any, picture: Any, training: dict[str, Any], **rest: Any) -> Model:
    """Version 1 had no schema: the encoder knew the columns, and `training` the file's layout."""
    source, types = training.pop("source", {}), dict[int, ColumnType]()
    layout = FileLayout(
        source.get("has_header", True),
        source.get("separator"),
        source.get("places", []),
        source.get("first_index"),
    )
    new: Encoder
    used: Any
    if hasattr(encoder, "parts"):
        new, used = TableEncoder([part for part, _ in encoder.parts]), []
        for part, kind in encoder.parts:
            used.append(part.position)
            types |= {part.position: kind} if kind else {}
    else:
        used = encoder.used or range(encoder.columns)
        new = MatrixEncoder(len(used), encoder.scaling, encoder.largest, encoder.used)
    decimal = source.get("decimal") or usual_decimal_mark(layout.separator)
    schema = Schema(encoder.columns, encoder.names, types, decimal, layout)
    unused = set(range(schema.width)) - set(used) if len(used) < schema.width else ()
    reasons = {at: encoder.left_out.get(str(schema.name(at)), "not used") for at in unused}
    schema.types |= {at: Dropped(reason) for at, reason in reasons.items()}
    model = Model(schema, new, image_shape=picture, training=_training_from_1(**training), **rest)
    # There is no checksum, so look for the damage that would otherwise show only later.
    arrays = [net.parameters for net in model.networks]
    if not arrays or not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("its weights are not finite")
    if len(model.histories) not in (0, len(arrays)):
        raise ValueError("its histories do not fit its networks")
    return model


def _training_from_1(
    recipe: Any = None,
    histories: Any = (),
    scores: Any = None,
    split: Any = None,
    credit: str = "",
    **_: Any,
) -> Training:
    """Version 1 had plain dicts."""
    held_out = split and HeldOut(split["data"], None, split["holdout"], split["seed"])
    histories = [History(**fields) for fields in histories]
    return Training(
        recipe and Recipe(**recipe), histories, Quality(**scores or {}), held_out, None, credit
    )


def _number_from_1(has_gaps: bool, **fields: Any) -> tuple[NumberEncoder, None]:
    return NumberEncoder(**fields, has_missing=has_gaps), None


def _category_from_1(
    position: int, common: list[str], rare: list[str], spellings: list[str]
) -> Any:
    """Its values were normalised, and `spellings` had the common ones as training spelled them."""
    spelled = {normalize(spelling): spelling.strip() for spelling in spellings}
    values = [spelled.get(value, value) for value in (*common, *rare)]
    return OneHotEncoder(position, list(range(len(common)))), Categorical(values)


def _date_from_1(position: int, time: Any, periods: list[float], day_first: Any, zone: Any) -> Any:
    order = {True: "dmy", False: "mdy", None: None}[day_first]
    time = time[0]
    if _EXCEL_DAY_0 <= time.low <= time.high < _EXCEL_DAY_0 + 1:  # times of day from a workbook
        shifted = ("centre", "low", "high", "edges")
        time = replace(time, **{name: getattr(time, name) - _EXCEL_DAY_0 for name in shifted})
    return DateEncoder(position, time, periods), Temporal(order, zone)


# For each version, what builds the kinds of object that have changed since.
BUILDERS: dict[int, dict[str, Callable[..., Any]]] = {
    1: {
        "Model": _model_from_1,
        "MatrixEncoder": SimpleNamespace,
        "TableEncoder": SimpleNamespace,
        "Number": _number_from_1,
        "Category": _category_from_1,
        "Date": _date_from_1,
        "Picture": ImageShape,
    }
}
