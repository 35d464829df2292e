"""Each of the user's columns' part in each prediction."""

import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp.arrays import Array
from fastmlp.data.schema import Categorical, Dropped, FreeText, Schema, Temporal


@dataclass(eq=False)
class Explanation:
    """Shapley values, under the names that SHAP gives them.

    Attributes:
        values: (rows, columns), with a last axis for the classes or for several targets.
        base_values: For each row, the mean prediction of the background. The values add up from it.
        data: The rows as numbers, and `display_data` as people read them.
    """

    values: Array
    base_values: Array
    data: Array
    display_data: Array
    feature_names: list[str]
    output_names: list[str] | None

    def for_shap(self) -> Any:
        """As a `shap.Explanation` where SHAP is installed, since its plots take no other type."""
        if not importlib.util.find_spec("shap"):
            return self
        import shap

        return shap.Explanation(**vars(self))

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.values):,} rows by {len(self.feature_names):,} columns>"


def feature_names(schema: Schema) -> list[str]:
    """A name for every column."""
    return schema.names or [f"column {schema.name(at)}" for at in range(schema.width)]


def display_values(schema: Schema, at: int, values: Array) -> Array:
    """A column of `Schema.transform` as numbers and text."""
    kind = schema[at]
    if isinstance(kind, Categorical):
        names = [name or "(missing)" for name in kind.values]
        return np.array([*names, "(unknown)"], object)[values.astype(np.intp)]
    if isinstance(kind, Temporal):
        with np.errstate(invalid="ignore"):  # NaN becomes NaT
            moments = np.rint(values * 86_400).astype("datetime64[s]")
        return np.datetime_as_string(moments, "auto").astype(object)
    if isinstance(kind, FreeText | Dropped):
        return np.full(len(values), f"({kind.kind})", object)
    return values.astype(object)
