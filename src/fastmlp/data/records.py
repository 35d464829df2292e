"""Rows given as dicts or as a pandas Series, as a service receives them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp.data.table import Table


class Records(Table):
    """A key that some records lack is a missing value in those."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self.records = records

    @cached_property
    def _keys(self) -> list[Any]:
        return list(dict.fromkeys(key for record in self.records for key in record))

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return list(map(str, self._keys))

    @cached_property
    def data(self) -> Any:
        cells = (record.get(key) for record in self.records for key in self._keys)
        shape = len(self.records), len(self._keys)
        return np.fromiter(cells, object, shape[0] * shape[1]).reshape(shape)


def as_records(X: Any) -> Records | None:
    """The table of a dict, a list of dicts or a Series. None for anything else."""
    if isinstance(X, Mapping):
        return Records([X])
    if isinstance(X, list) and X and all(isinstance(record, Mapping) for record in X):
        return Records(X)
    is_series = type(X).__name__ == "Series" and hasattr(type(X), "iloc")
    return Records([dict(zip(X.index.tolist(), X.tolist(), strict=True))]) if is_series else None
