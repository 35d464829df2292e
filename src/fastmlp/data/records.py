"""Rows given as dicts or as a pandas Series, as a service receives them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp.arrays import is_sparse
from fastmlp.data.table import Table


class Records(Table):
    """Its columns are the keys that every record has."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self.records = records

    @cached_property
    def _keys(self) -> list[Any]:
        return [key for key in self.records[0] if all(key in record for record in self.records)]

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return list(map(str, self._keys))

    @cached_property
    def data(self) -> Any:
        cells = [record[key] for record in self.records for key in self._keys]
        if any(isinstance(cell, list | np.ndarray) for cell in cells):
            raise ValueError(
                "a dict is one row, with one value for each column; give a list of them"
            )
        return np.fromiter(cells, object, len(cells)).reshape(len(self.records), -1)


def _is_series(X: object) -> bool:
    return type(X).__name__ == "Series" and hasattr(type(X), "iloc")


def as_records(X: Any, names: list[str] | None) -> Records | None:
    """The table of a dict or a Series, or of a list of them. None for anything else."""
    rows = X if isinstance(X, list) and X else [X]
    # One of SciPy's sparse formats is a dict too.
    if is_sparse(X) or not all(isinstance(row, Mapping) or _is_series(row) for row in rows):
        return None
    if not names and isinstance(rows[0], Mapping):
        raise ValueError("the model's columns have no names, so give it an array and not a dict")
    return Records([row if isinstance(row, Mapping) else row.to_dict() for row in rows])
