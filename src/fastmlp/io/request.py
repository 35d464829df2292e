"""What the user and the model say about a file's columns, resolved to positions in that file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastmlp.data.dates import parse_dates
from fastmlp.data.inference import as_list, find_columns
from fastmlp.data.labels import guess_label_column
from fastmlp.data.schema import Categorical, ColumnType, Dropped, Numeric, Temporal
from fastmlp.data.text import Column, Text, normalize
from fastmlp.errors import CellError, check_choice, preview
from fastmlp.files import PathLike
from fastmlp.io.source import Source

WEIGHTS = Dropped("the weights", is_excluded=True)
Columns = str | int | Sequence[str | int] | None


@dataclass
class Request:
    """The arguments of `read_data` that concern columns."""

    target: Columns = None
    labels: PathLike | None = None
    task: str | None = None
    model: Any = None
    labelled: bool | None = None
    id_column: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    drop: Columns = None
    categorical: Columns = None
    numeric: Columns = None
    date_format: str | Mapping[str | int, str] | None = None

    def __post_init__(self) -> None:
        check_choice("task", self.task or "classify", ("classify", "regress"))
        self.task = self.model.task if self.model else self.task
        self.labelled = self.model is None if self.labelled is None else self.labelled
        if self.model and (as_list(self.drop) or as_list(self.categorical)):
            raise ValueError(
                "a model's columns are fixed; --drop and --categorical are for training"
            )

    def label_positions(self, source: Source) -> list[int]:
        """The columns that hold labels, whether or not those are needed."""
        if source.labels is not None:
            return []
        if targets := find(self.target, source):
            return targets
        if self.model is None:
            return [guess_label_column(source.names)] if self.labelled and not self.labels else []
        schema, names, wanted = self.model.schema, source.names, self.model.target.columns
        if names and (schema.names or source.width != schema.width):
            features = set(schema.names or ())
            others = {normalize(name): at for at, name in enumerate(names) if name not in features}
            if all(normalize(name) in others for name in wanted):
                return [names.index(n) if n in names else others[normalize(n)] for n in wanted]
            if schema.names and self.labelled and not self.labels:
                raise ValueError(f"it lacks the label {preview(wanted)}; give --target or --labels")
            if schema.names:
                return []
        positions = list(schema.layout.label_positions)
        return positions if source.width == schema.width + len(positions) else []

    def weight_positions(self, source: Source) -> list[int]:
        """The column of weights, if one is named or the model's is there."""
        if self.weight is not None or not (self.model and self.labelled and source.names):
            return find(self.weight, source)[:1]
        schema = self.model.schema
        names = [schema.name(at) for at, kind in schema.types.items() if kind == WEIGHTS]
        return [source.names.index(name) for name in names if name in source.names]

    def given_types(self, source: Source, labels: list[int]) -> dict[int, ColumnType]:
        """The types that the format, then the model, and then the user give to columns."""
        given = {at: t for at, t in source.types.items() if at not in labels or t == Numeric()}
        if self.model and not (source.whole and not source.whole.non_numeric()):
            dates = {at: t for at, t in given.items() if isinstance(t, Temporal)}
            given |= self._model_types(source, labels)
            given |= {at: t for at, t in dates.items() if isinstance(given[at], Temporal)}
        if isinstance(self.date_format, str):
            first = next(iter(source.read((), True))).table.take(slice(50))
            fitting = [at for at in range(first.width) if _fits(first.column(at), self.date_format)]
            if not fitting:
                raise ValueError(
                    f"no column begins with dates like {self.date_format}; "
                    "name one with --date-format COLUMN=FORMAT"
                )
            fitting = [at for at in fitting if not isinstance(given.get(at), Dropped | Categorical)]
            given |= dict.fromkeys(fitting, Temporal(self.date_format))
        for name, form in self.date_format.items() if isinstance(self.date_format, Mapping) else ():
            given |= dict.fromkeys(find(name, source), Temporal(form))
        given |= dict.fromkeys(self.weight_positions(source), Numeric(None))
        given |= dict.fromkeys(find(self.group, source), Dropped("the groups", is_excluded=True))
        for columns, kind in (
            (self.numeric, Numeric(None, coerce=True)),
            (self.categorical, Categorical()),
            (self.drop, Dropped("as asked", is_excluded=True)),
        ):
            given |= dict.fromkeys(find(columns, source), kind)
        return given

    def _model_types(self, source: Source, labels: list[int]) -> dict[int, ColumnType]:
        schema, features = self.model.schema, sorted(set(range(source.width)) - set(labels))
        names = source.names and [source.names[at] for at in features]
        positions = schema.locate(names, len(features)) or range(schema.width)
        types: dict[int, ColumnType] = dict.fromkeys(features, Dropped("not in the model"))
        types |= {features[at]: schema[i] for i, at in enumerate(positions) if at >= 0}
        if not self.labelled or self.task == "regress":
            kind = Numeric(schema.decimal) if self.labelled else Dropped("the label")
            types |= dict.fromkeys(labels, kind)
        if schema.layout.separator == source.layout.separator:
            return types
        # The training file's decimal mark says nothing about a file with another separator.
        return {
            at: replace(t, decimal=None) if isinstance(t, Numeric) else t for at, t in types.items()
        }


def find(columns: Columns, source: Source) -> list[int]:
    """The positions of some columns in a file."""
    if not (wanted := as_list(columns)):
        return []
    names = source.names or list(map(str, range(source.width)))
    if all(re.fullmatch(r"-\d+", str(name)) for name in wanted):  # Parquet stores an index last
        while len(names) > 1 and isinstance(source.types.get(len(names) - 1), Dropped):
            names = names[:-1]
    return find_columns(wanted, names)


def _fits(column: Column, date_format: str) -> bool:
    try:
        days = parse_dates(Text.of(column), date_format)
    except CellError:
        return False
    is_stored_as_time = not isinstance(column, Text) and column.dtype.kind == "M"
    return bool((days == days).any()) and not is_stored_as_time
