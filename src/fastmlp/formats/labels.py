"""Which columns are the labels, what they spell, and whether they are classes or amounts."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.table import Text, fold, spell, to_number
from fastmlp.errors import some

_CLASS_NAMES = ("class", "label", "labels", "digit", "category", "species")
LABEL_NAMES = (*_CLASS_NAMES, "target", "y")
_NO_LABEL = frozenset(
    {"", "?", "na", "n/a", "nan", "null", "<na>", "#n/a"}
)  # "none" can be a class
_MOST_CODES = 30


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The positions of columns given by name, by a pattern such as Class*, or by position."""
    found: list[int] = []
    folded = [name.casefold() for name in names]
    for name in map(str.strip, wanted):
        if name in names or name.casefold() in folded:
            found.append(names.index(name) if name in names else folded.index(name.casefold()))
        elif re.fullmatch(r"-?\d+", name) and -len(names) <= int(name) < len(names):
            found.append(int(name) % len(names))
        elif matches := [
            at for at, text in enumerate(folded) if fnmatch.fnmatchcase(text, name.casefold())
        ]:
            found += matches
        else:
            raise ValueError(
                f"there is no column {name!r}; the {len(names):,} columns are {some(names, 30)}"
            )
    return list(dict.fromkeys(found))


def guess_column(names: Sequence[str], has_names: bool) -> int:
    """The one column whose name says that it is the label."""
    telling = [at for at, name in enumerate(names) if name.casefold() in LABEL_NAMES]
    is_coordinate = (
        "x" in map(str.casefold, names)
        and len(names) > 2
        and [names[at].casefold() for at in telling] == ["y"]
    )
    if len(telling) == 1 and not is_coordinate:
        return telling[0]
    if not has_names:
        raise ValueError(
            "say where the labels are: --target 0 for the first column, -1 for the last, or --labels FILE"
        )
    candidates = [names[at] for at in telling] if len(telling) > 1 else names
    raise ValueError(f"name the label with --target; the candidates are {some(candidates, 40)}")


def is_missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which entries of a column are gaps."""
    if labels.dtype.kind not in "OU":
        return labels != labels
    text = Text.of(labels)
    return np.array(
        [v is None or spell(v).strip().casefold() in _NO_LABEL for v in text.distinct], bool
    )[text.codes]


def as_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """A column of classes: whole numbers if they are written as such, and otherwise their text.

    Labels that differ only in case or spaces take their commonest spelling. Single letters keep
    their case, as "a" and "A" may well be two classes.
    """
    if labels.dtype.kind == "f" and (labels % 1 == 0).all() and abs(labels).max() < 2**53:
        return labels.astype(np.int64)
    if labels.dtype.kind in "bui":
        return labels
    text = Text.of(labels)
    spelled = [spell(value).strip() for value in text.distinct]
    keys = [(len(label) > 1 and fold(label)) or label for label in spelled]
    keys = [
        key
        if (number := to_number(key)) is None
        or len(key) > 15
        or (key[:1] == "0" and key[1:2].isdigit())
        else spell(number)
        for key in keys
    ]
    counts = Counter[tuple[str, str]]()
    for key, label, count in zip(keys, spelled, np.bincount(text.codes).tolist(), strict=True):
        counts[key, label] += count
    commonest = {key: label for (key, label), _ in reversed(counts.most_common())}
    chosen = [commonest[key] for key in keys]
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in chosen):
        return np.array(list(map(int, chosen)))[text.codes]
    return np.array(chosen, object)[text.codes]


def guess_task(Y: NDArray[Any] | None, names: Sequence[str], are_codes: bool) -> str:
    """ "classify" or "regress", from the labels as numbers, or None if they are text.

    `are_codes` says that the format or the pictures make small whole numbers likely to be classes.
    """
    if Y is None:
        return "classify"
    distinct = np.unique(Y)
    if len(distinct) <= 2:
        return "classify"
    if Y.shape[1] > 1 or (distinct % 1).any():
        return "regress"
    is_run = (
        distinct[0] in (0, 1)
        and distinct[-1] - distinct[0] + 1 == len(distinct)
        and len(distinct) <= len(Y) / 2
    )
    is_few = len(distinct) <= _MOST_CODES and (
        len(distinct) <= len(Y) / 2 or distinct[-1] - distinct[0] <= _MOST_CODES
    )
    if not (is_few or is_run):
        return "regress"
    if are_codes or names[0].casefold() in _CLASS_NAMES or (is_few and is_run and distinct[0] == 0):
        return "classify"
    raise ValueError(
        f"the label {names[0]!r} has {len(distinct)} whole values "
        f"from {distinct[0]:g} to {distinct[-1]:g}, which could be classes or amounts; "
        "give --task classify or --task regress"
    )
