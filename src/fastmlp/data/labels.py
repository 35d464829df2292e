"""A file's label columns as classes or as amounts, and which of the two they are."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, is_sparse
from fastmlp.data.categories import BOOLEANS, merge_spellings
from fastmlp.data.numbers import decimal_marks
from fastmlp.data.schema import ColumnType, Numeric
from fastmlp.data.table import unmasked
from fastmlp.data.text import MISSING, Column, Text, normalize
from fastmlp.errors import CellError, in_column, preview

_CLASS_NAMES = ("class", "label", "labels", "digit", "category", "species")
_NEVER_CLASSES = frozenset({"", "?", "n/a", "nan", "null", "<na>", "#n/a"})  # NA and None can be
_WHOLE = re.compile(r"[-+]?(0|9\d*)([.,]\d*)*(e[-+]\d+)?")  # as 1, +1, 1.0 and 1.0e+00 are written
_FEW = 30  # whole numbers with no more distinct values may be classes


def is_one_hot(Y: Array) -> bool:
    """Whether each row has a single 1, and otherwise zeros."""
    return bool(np.isin(Y, (0, 1)).all() and (Y.sum(axis=1) == 1).all())


def as_columns(y: Any) -> tuple[Array, list[str]]:
    """Targets from Python as a matrix, and the names of its columns."""
    Y = y.toarray() if is_sparse(y) else unmasked(y)
    if Y.ndim not in (1, 2) or Y.dtype.kind == "c":
        raise ValueError(
            f"y must be a column of real values, or several; got {Y.dtype} of shape {Y.shape}"
        )
    Y = Y[:, None] if Y.ndim == 1 else Y
    if hasattr(y, "columns"):
        return Y, [str(name) for name in getattr(y, "column_names", y.columns)]
    names = [getattr(y, "name", None) or "y"] if Y.shape[1] == 1 else range(Y.shape[1])
    return Y, list(map(str, names))


def guess_label_column(names: Sequence[str] | None) -> int:
    """The one column whose name says that it is the label."""
    if names is None:
        raise ValueError(
            "say where the labels are: --target 0 for the first column, -1 for the last, or --labels FILE"
        )
    keys = [name.casefold() for name in names]
    telling = [at for at, key in enumerate(keys) if key in (*_CLASS_NAMES, "target", "y")]
    if len(telling) == 1 and not (keys[telling[0]] == "y" and "x" in keys and len(keys) > 2):
        return telling[0]
    candidates = [names[at] for at in telling] if len(telling) > 1 else names
    raise ValueError(f"name the label with --target; the candidates are {preview(candidates, 40)}")


class LabelColumn(NamedTuple):
    """A label's cells and inferred type. `is_typed` and `is_declared` are what the format says."""

    name: str
    cells: Column
    kind: ColumnType
    is_typed: bool  # only nulls are missing
    is_declared: bool  # as categorical, so that every spelling is a class


class Labels(NamedTuple):
    """A column for each label, which rows lack one, the task, and what the user should be told."""

    Y: Array
    is_missing: NDArray[np.bool_]
    task: str
    notes: list[str]


def parse_labels(
    columns: Sequence[LabelColumn], task: str | None, are_codes: bool, known: Any = None
) -> Labels:
    """Labels in the type that the task needs.

    Args:
        task: None to infer it.
        are_codes: The format or the images make small whole numbers likely to be classes.
        known: A model's classes. Spellings are then left for the model to match.
    """
    if task == "regress" or (task is None and all(map(_holds_amounts, columns))):
        numbers = []
        for name, cells, kind, *_ in columns:
            with in_column(name):
                numbers.append((kind if isinstance(kind, Numeric) else Numeric()).parse(cells))
        Y = np.column_stack(numbers)
        is_missing: Any = np.isnan(Y).any(axis=1)
        present = Y[~is_missing] if is_missing.any() else Y
        if (task or _infer_task(present, columns[0].name, are_codes)) == "regress":
            return Labels(Y, is_missing, "regress", [])
    notes: list[str] = []
    classes, missing = zip(*(_as_classes(column, known, notes) for column in columns), strict=True)
    if len({array.dtype for array in classes}) > 1:
        classes = tuple(array.astype(object) for array in classes)
    return Labels(np.column_stack(classes), np.any(missing, axis=0), "classify", notes)


def _holds_amounts(column: LabelColumn) -> bool:
    """Many different numbers among words are amounts too, so that the words are reported."""
    if isinstance(column.kind, Numeric) or column.is_declared or not isinstance(column.cells, Text):
        return isinstance(column.kind, Numeric)
    patterns = column.cells.patterns.counts
    has_words = any(not decimal_marks(pattern) and pattern not in MISSING for pattern in patterns)
    return has_words and sum(n for pattern, n in patterns.items() if decimal_marks(pattern)) > _FEW


def _infer_task(Y: NDArray[np.float64], name: str, are_codes: bool) -> str:
    if len(np.unique(Y[:1000])) > 2 and (Y.shape[1] > 1 or (Y[:1000] % 1).any()):
        return "regress"  # without sorting every row
    distinct = np.unique(Y)
    if len(distinct) <= 2:
        return "classify"
    if Y.shape[1] > 1 or (distinct % 1).any():
        return "regress"
    repeat, span = len(distinct) <= len(Y) / 2, distinct[-1] - distinct[0]
    is_run = repeat and distinct[0] in (0, 1) and span + 1 == len(distinct)
    is_few = len(distinct) <= _FEW and (repeat or span <= _FEW)
    if not (is_few or is_run):
        return "regress"
    if are_codes or name.casefold() in _CLASS_NAMES or (is_few and is_run and distinct[0] == 0):
        return "classify"
    raise ValueError(
        f"the label {name!r} has {len(distinct)} whole values from {distinct[0]:g} to "
        f"{distinct[-1]:g}, which could be classes or amounts; give --task classify or --task regress"
    )


def _as_classes(column: LabelColumn, known: Any, notes: list[str]) -> tuple[Any, NDArray[np.bool_]]:
    """Whole numbers if all the labels are written as such, or else text; and which are missing."""
    cells = column.cells
    if not isinstance(cells, Text) and cells.dtype.kind in "bui":
        return cells, np.zeros(len(cells), bool)
    is_text = known is not None and known.dtype.kind in "OU"
    if not is_text and (numbers := _as_whole_numbers(column)):
        return numbers
    text = Text.of(cells)
    keys = {value: normalize(value) for value in text.values}
    markers = {""} if column.is_typed else _NEVER_CLASSES
    is_yes_or_no = set(keys.values()) <= {*BOOLEANS, *MISSING}
    if not column.is_typed and (isinstance(column.kind, Numeric) or is_yes_or_no):
        markers = MISSING
    classes = set(known.tolist()) if is_text else set()
    present = {value for value in keys if keys[value] not in markers or value.strip() in classes}
    counts = {value: count for value, count in text.counts.items() if value in present}
    merged = {value: value.strip() for value in counts}
    if known is None and not column.is_declared:
        merged = merge_spellings(counts)
        notes += _spelling_notes(merged, column.is_typed)
    labels = [merged.get(value) for value in text.values]
    is_missing = np.array([label is None for label in labels], bool)[text.codes]
    if not is_text and all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in merged.values()):
        return np.array([int(label or 0) for label in labels])[text.codes], is_missing
    return np.array(labels, object)[text.codes], is_missing


def _as_whole_numbers(column: LabelColumn) -> tuple[Any, NDArray[np.bool_]] | None:
    cells = column.cells
    if isinstance(column.kind, Numeric) and (
        not isinstance(cells, Text)
        or all(_WHOLE.fullmatch(pattern) or pattern in MISSING for pattern in cells.patterns.values)
    ):
        with contextlib.suppress(CellError):
            numbers = column.kind.parse(cells)
            whole = np.where(is_missing := np.isnan(numbers), 0, numbers)
            if (whole == np.rint(whole)).all() and abs(whole).max() < 2**53:
                return whole.astype(np.int64), is_missing
    return None


def _spelling_notes(merged: dict[str, str], is_typed: bool) -> list[str]:
    notes, classes = [], sorted(set(merged.values()))
    if slips := {f"{v.strip()} as {label}" for v, label in merged.items() if v.strip() != label}:
        notes.append(f"Took other spellings of a class as that class: {preview(sorted(slips))}.")
    counts = Counter(map(normalize, classes))
    if alike := [label for label in classes if counts[normalize(label)] > 1]:
        notes.append(f"Kept apart classes that differ only in letter case: {preview(alike)}.")
    if not is_typed and (odd := [label for label in classes if normalize(label) in MISSING]):
        notes.append(f"Took {preview(odd)} as a class. A missing label must be an empty cell or ?.")
    return notes
