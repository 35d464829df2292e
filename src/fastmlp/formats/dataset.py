"""A user's file as features and labels, for training or for a model."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.columns import Category
from fastmlp.encoding.pictures import Picture, looks_like_pixels
from fastmlp.encoding.table import UNNAMED, Table, Text, as_floats, spell
from fastmlp.encoding.targets import Numbers
from fastmlp.engine.data import is_sparse
from fastmlp.errors import CellError, check_choice, some
from fastmlp.files import PathLike
from fastmlp.formats import labels as labelling
from fastmlp.formats.raw import Expected, Options, Raw
from fastmlp.formats.readers import find_reader, naming
from fastmlp.model import Model


@dataclass
class Dataset:
    """What was read from a file.

    Attributes:
        X: A Polars frame, an array or a sparse matrix.
        y: None, a column of labels, or a matrix of several; `targets` are their names.
        task: "classify" or "regress", if there are labels.
        ids: The id column, or the pictures' file names; `id_name` is its heading.
        lines: Where each row is in the file: its line in a table, or else its number from 1.
        notes: What the reader skipped, changed or assumed.
        source: What a model remembers in order to read later files alike.
    """

    path: Path
    X: Any
    lines: NDArray[Any]
    y: Any = None
    targets: list[str] = field(default_factory=list)
    task: str | None = None
    picture: Picture | None = None
    ids: Any = None
    id_name: str = "file"
    notes: list[str] = field(default_factory=list)
    source: dict[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        """How many there are."""
        return len(self.lines)

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        """Some of the rows."""
        y, ids = (None if column is None else column[rows] for column in (self.y, self.ids))
        return replace(self, X=self.X[rows], y=y, ids=ids, lines=self.lines[rows])

    def blocks(self) -> Iterator["Dataset"]:
        """The rows in order, as a `Stream` gives them."""
        yield self

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Restate an error about these rows in terms of the file."""
        with naming(self.path):
            try:
                yield
            except CellError as error:
                unit = "line" if "has_header" in self.source else "row"
                column = self.targets[0] if error.column == "y" and self.targets else error.column
                raise ValueError(
                    f"{unit} {self.lines[error.row]}, column {column!r}: {error.problem}"
                ) from None


@dataclass(frozen=True)
class Request:
    """What the caller wants from a file. The arguments of `read_data` explain it."""

    path: Path
    targets: tuple[str, ...]
    task: str | None
    model: Model | None
    labelled: bool
    id_column: str | None
    options: Options

    def expected(self) -> Expected:
        """What this tells a reader."""
        verbatim = [*self.targets, *filter(None, [self.id_column])]
        if self.model is None:
            return Expected(self.targets, verbatim=(*verbatim, *labelling.LABEL_NAMES))
        encoder, source = self.model.encoder, self.model.training.get("source", {})
        if encoder.names:
            parts = getattr(encoder, "parts", ())
            verbatim += [
                encoder.names[part.position] for part in parts if isinstance(part, Category)
            ]
        verbatim += source.get("targets", ())
        return Expected(
            self.targets, tuple(encoder.names or ()), tuple(verbatim), encoder.columns, source
        )


def read_data(
    path: PathLike,
    target: str | int | Sequence[str | int] | None = None,
    *,
    labels: PathLike | None = None,
    task: str | None = None,
    model: Any = None,
    labelled: bool | None = None,
    id_column: str | None = None,
    **options: Any,
) -> Dataset:
    """Read a table, a file of arrays or a folder of pictures. docs/files.md lists the formats.

    Args:
        target: The label's column, or several, by name or by position (0 first, -1 last).
        labels: A file that holds the labels instead.
        task: "classify" or "regress", where the labels could be either.
        model: Read the file as this model's training file was read.
        labelled: Whether labels are needed, and rows without one are dropped. By default they are,
            unless there is a model.
        id_column: A column to keep as `ids`, spelled as it is in the file.
        options: Any field of `fastmlp.formats.raw.Options`, such as `sheet` or `encoding`.
    """
    request = make_request(path, target, task, model, labelled, id_column, options)
    with naming(request.path):
        raw = find_reader(request.path)(request.path, request.options, request.expected())
    if labels is not None:
        raw.y = read_labels(Path(labels), raw.X.shape[0], request.options)
    with naming(request.path):
        return settle_labels(interpret(raw, request), request.task)


def make_request(
    path: PathLike,
    target: Any,
    task: str | None,
    model: Any,
    labelled: bool | None,
    id_column: str | None,
    options: dict[str, Any],
) -> Request:
    """The arguments of `read_data`, checked, and completed from the model."""
    if task is not None:
        check_choice("task", task, ("classify", "regress"))
    model, chosen = getattr(model, "model_", model), Options(**options)
    if model is not None:
        task = "regress" if isinstance(model.target, Numbers) else "classify"
        if model.picture and not chosen.shape:
            chosen = replace(chosen, shape=(model.picture.height, model.picture.width))
    targets = () if target is None else [target] if isinstance(target, str | int) else target
    is_labelled = model is None if labelled is None else labelled
    return Request(
        Path(path), tuple(map(str, targets)), task, model, is_labelled, id_column, chosen
    )


def read_labels(path: Path, rows: int | None, options: Options) -> NDArray[Any]:
    """A file of labels for so many rows. The count of rows tells whether it has a header."""
    with naming(path):
        reader, plain = find_reader(path), Options(encoding=options.encoding)
        for header in (None,) if rows is None else (False, True):
            found = reader(path, replace(plain, header=header), Expected(verbatim=("0",))).X
            if found.shape[0] - 1 != rows:
                break
        if rows not in (None, found.shape[0]):
            raise ValueError(f"it has {found.shape[0]:,} labels, and the data has {rows:,} rows")
    return found if isinstance(found, np.ndarray) else found.to_numpy()


def interpret(raw: Raw, request: Request) -> Dataset:
    """Tell the features from the labels, and if labels are needed, drop the rows without one."""
    if raw.X.shape[0] == 0:
        raise ValueError("it has no rows of data")
    X, y, targets = raw.X, raw.y, ["y"]
    is_frame = hasattr(X, "columns")
    lines = np.arange(1, X.shape[0] + 1) if raw.lines is None else raw.lines
    ids = None if raw.ids is None else np.array(raw.ids, object)
    source, id_name = dict(raw.source), "file"
    if not is_sparse(X) and (y is None or request.id_column):
        table, names = Table(X), X.columns if is_frame else [str(at) for at in range(X.shape[1])]
        if request.id_column:
            place = labelling.find_columns([request.id_column], names)[0]
            ids, id_name = table.column(place), names[place] if raw.has_names else "id"
        places = _label_columns(raw, names, request) if y is None else []
        if places:
            targets = [names[at] for at in places]
            columns = [_label_values(table, at, request.task) for at in places]
            y = np.column_stack(
                columns
                if len({c.dtype for c in columns}) == 1
                else [c.astype(object) for c in columns]
            )
            X = X.drop(targets) if is_frame else np.delete(X, places, axis=1)
            source |= {"targets": targets, "places": places}
    if is_frame and not raw.has_names:
        X.columns = [UNNAMED + name for name in X.columns]
    data = Dataset(
        request.path, X, lines, ids=ids, id_name=id_name, notes=list(raw.notes), source=source
    )
    data.picture = _picture(raw, data, request)
    if not request.labelled:
        return data
    if y is None:
        raise ValueError("it has no labels; give --target or --labels")
    if len(y) != data.rows:
        raise ValueError(f"it has {data.rows:,} rows and {len(y):,} labels")
    data.y = y.reshape(len(y), -1)
    data.targets = (
        targets if len(targets) == data.y.shape[1] else [f"y{i}" for i in range(data.y.shape[1])]
    )
    missing = np.any([labelling.is_missing(column) for column in data.y.T], axis=0)
    if missing.any():
        first = data.lines[missing.argmax()]
        data.notes.append(
            f"Left out {missing.sum():,} row(s) with no label, the first at line {first}."
        )
        data = data.take(np.flatnonzero(~missing))
    return data


def _label_values(table: Table, at: int, task: str | None) -> NDArray[Any]:
    """A label's column. Text that is just numbers is turned into them here, where that is quick."""
    column = table.frame[:, at].to_native() if table.frame is not None else None
    if column is not None and str(column.dtype) == "String" and not column.null_count():
        whole = column.cast(int, strict=False)
        if (
            not whole.null_count()
            and (column.str.len_bytes() == whole.cast(str).str.len_bytes()).all()
        ):
            return whole.to_numpy()
        amounts = column.cast(float, strict=False)
        is_plain = not amounts.null_count() and amounts.head(1000).n_unique() > 30
        if is_plain and task != "classify" and (amounts.head(1000).abs() < 1).any():
            return amounts.to_numpy()  # a value under 1 shows that the point is a decimal one
    return table.column(at)


def _label_columns(raw: Raw, names: list[str], request: Request) -> list[int]:
    if request.targets:
        return labelling.find_columns(request.targets, names)
    if request.model is None:
        return [labelling.guess_column(names, raw.has_names)] if request.labelled else []
    model, source = request.model, request.model.training.get("source", {})
    if raw.has_names and (model.encoder.names or len(names) != model.encoder.columns):
        present = {name.casefold() for name in names}
        if all(name.casefold() in present for name in model.target.columns):
            return labelling.find_columns(model.target.columns, names)
        if request.labelled:
            raise ValueError(
                f"it lacks the label {some(model.target.columns)}; give --target or --labels"
            )
        if model.encoder.names:
            return []
    places = source.get("places", [])
    return places if len(names) == model.encoder.columns + len(places) else []


def _picture(raw: Raw, data: Dataset, request: Request) -> Picture | None:
    """The pictures' layout. Pictures that a model lists in the other order are turned to suit it."""
    options, model = request.options, request.model
    order = options.order or raw.source.get("order", "C")
    picture = raw.picture
    if picture is None and options.shape and model is None:
        picture = Picture(*options.shape, order)
    if picture and model and model.picture and picture.order != model.picture.order:
        data.X = model.picture.flatten(picture.upright(data.X))
    if model or picture:
        return model.picture if model else picture and picture.check(data.X.shape[1])
    square = None if is_sparse(data.X) else Picture.square(data.X.shape[1], order)
    sample = Table(data.X[:: 1 + data.rows // 200]).matrix() if square else None
    return square if sample is not None and looks_like_pixels(sample) else None


def settle_labels(data: Dataset, task: str | None) -> Dataset:
    """Settle the task, and give the labels their type."""
    if data.y is None:
        return data
    if data.rows == 0:
        raise ValueError(f"no row has a value for {some(data.targets)}")
    with data.blamed():
        numbers = None if task == "classify" else _as_amounts(data, task == "regress")
    are_codes = not hasattr(data.X, "columns") or data.picture is not None
    data.task = task or labelling.guess_task(numbers, data.targets, are_codes)
    if data.task == "regress":
        data.y = numbers
    elif data.y.shape[1] == 1:
        data.y = labelling.as_classes(data.y[:, 0])
    elif (
        data.y.dtype.kind in "buif"
        and "places" not in data.source
        and (data.y.sum(axis=1) == 1).all()
    ):
        first = int(data.source.get("order") == "F")  # MATLAB counts from 1
        data.y, data.targets = data.y.argmax(axis=1) + first, ["y"]
        data.notes.append(f"The labels are one-hot; the classes are numbered from {first}.")
    data.y = data.y[:, 0] if data.y.shape[1:] == (1,) else data.y
    return data


def _as_amounts(data: Dataset, must_be: bool) -> NDArray[np.float64] | None:
    """The labels as numbers, or None if they are words. Mostly numbers with a stray is an error."""
    columns = []
    for name, values in zip(data.targets, data.y.T, strict=True):
        if values.dtype.kind in "OU":
            import polars as pl

            from fastmlp.formats.numerals import read_numbers

            text = Text.of(values)
            spelled = pl.DataFrame({name: list(map(spell, text.distinct))})
            column = read_numbers(spelled, [name], data.source.get("decimal"), ".")[name]
            is_mostly = (
                column.dtype.is_float() or column.cast(pl.Float64, strict=False).n_unique() > 30
            )
            if not (must_be or is_mostly):
                return None
            values = column.to_numpy()[text.codes]
        columns.append(as_floats(values, name))
    return np.column_stack(columns)
