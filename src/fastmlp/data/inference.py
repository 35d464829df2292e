"""Inferring each column's type from all of its cells, which may come a block at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from fastmlp.data.categories import merge_spellings
from fastmlp.data.dates import ORDERS, date_parts, infer_order, is_date, is_format, valid_fraction
from fastmlp.data.numbers import decimal_marks, infer_decimal_mark
from fastmlp.data.schema import (
    Categorical,
    ColumnType,
    Dropped,
    FreeText,
    Numeric,
    Schema,
    Temporal,
)
from fastmlp.data.table import Table
from fastmlp.data.text import MISSING, UNSPACED, Column, Text, normalize
from fastmlp.errors import preview

MOST_CATEGORIES = 200_000
_MOST_PATTERNS = 20_000  # numbers and dates have far fewer
_FEW = 20  # so many distinct values can always be categories
_MOSTLY = 0.95
_PHRASE = re.compile(rf"\s|[{UNSPACED}]{{2}}")
_CODE = re.compile(r"[a-z]{1,3}-?\d[\d.]*|\d+[a-z]")  # such as V57 or 85123A


@dataclass
class Profile:
    """What a column's cells show. It does not depend on how the rows were cut into blocks.

    Attributes:
        values: How often each value occurs, and `patterns` each pattern. None if there are too many.
        dates: The dates whose order of day, month and year may be unclear.
        phrases: How many more of the cells that are not empty have several words than have one.
        declared: The type that the format gives the column, if it is more than text.
        is_typed: Whether the format tells text from numbers, as Parquet does and CSV does not.
    """

    values: Counter[str] | None = field(default_factory=Counter)
    patterns: Counter[str] | None = field(default_factory=Counter)
    dates: set[str] = field(default_factory=set)
    phrases: int = 0
    declared: ColumnType | None = None
    is_typed: bool = False

    def add(self, column: Column) -> None:
        """Take in some more rows."""
        text = Text.of(column)
        patterns = Text(text.patterns.values, text.patterns.codes[text.codes]).counts
        self.phrases += sum(n if _PHRASE.search(p) else -n for p, n in patterns.items() if p)
        if self.values is None or len(self.values.keys() | text.values) > MOST_CATEGORIES:
            self.values = None
        else:
            self.values.update(text.counts)
        if self.patterns is not None:
            self.patterns.update(patterns)
            if len(self.patterns) > _MOST_PATTERNS:
                self.patterns = None
            else:
                self.dates |= date_parts(text)


def profile_columns(
    profiles: dict[int, Profile], table: Table, given: Mapping[int, ColumnType], is_typed: bool
) -> None:
    """Add a block's rows to the profiles of the columns that need one."""
    non_numeric = table.non_numeric()
    uncounted = [at for at, kind in given.items() if kind == Categorical()]
    is_typed = is_typed and len(non_numeric) < table.width  # else it was merely read as text
    for at in {*non_numeric, *uncounted}:
        kind = given.get(at)
        if isinstance(kind, Dropped) or (isinstance(kind, Categorical) and kind.values):
            continue
        column, profile = table.column(at), profiles.setdefault(at, Profile(is_typed=is_typed))
        if table.is_categorical(at):
            profile.declared = Categorical()
        elif not isinstance(column, Text):
            profile.declared = Temporal(zone=table.zone(at)) if column.dtype.kind == "M" else None
        if isinstance(column, Text) or isinstance(kind or profile.declared, Categorical):
            profile.add(column)


def infer_types(
    profiles: Mapping[int, Profile],
    given: Mapping[int, ColumnType],
    decimal: str | None = None,
    proven: str | None = None,
) -> tuple[dict[int, ColumnType], str | None]:
    """The columns' types, and the decimal mark that the table as a whole proves, if any.

    A `given` type is kept, and completed with its categories or notation. A column's decimal mark
    is the one that it proves, or else the table's, or else the given one. `decimal` overrules all,
    and `proven` is the table's mark if columns without a profile prove it.
    """
    types = {at: given.get(at) or p.declared or _infer_type(p) for at, p in profiles.items()}
    patterns = Counter[str]()
    for at, kind in types.items():
        if isinstance(kind, Numeric):
            patterns.update(profiles[at].patterns)
    overall = decimal or proven or infer_decimal_mark(patterns)
    for at, kind in types.items():
        profile = profiles[at]
        if isinstance(kind, Numeric):
            mark = decimal or infer_decimal_mark(profile.patterns or {}) or overall or kind.decimal
            types[at] = replace(kind, decimal=mark)
        elif isinstance(kind, Temporal) and not is_format(kind.form):
            types[at] = replace(kind, form=infer_order(profile.dates, kind.form))
        elif isinstance(kind, Categorical):
            types[at] = _categories(profile, is_forced=at in given)
    return {**given, **types}, overall


def _infer_type(profile: Profile) -> ColumnType:
    """Numbers or dates with a few stray cells still count as such, so that those are reported."""
    if profile.patterns is None:
        return Categorical()
    present = {p: count for p, count in profile.patterns.items() if p not in MISSING}
    total = sum(present.values())
    is_varied = profile.values is None or len(profile.values) > _FEW + 1
    if not present:
        return Categorical() if len(profile.patterns) > 1 else Numeric(None)
    strays = {pattern: count for pattern, count in present.items() if not decimal_marks(pattern)}
    if not strays or (is_varied and sum(strays.values()) <= (1 - _MOSTLY) * total):
        return Categorical() if _are_codes(profile, present, strays) else Numeric(None)
    dates = sum(count for pattern, count in present.items() if is_date(pattern))
    is_mostly = dates == total or (is_varied and dates >= _MOSTLY * total)
    # Versions such as 7.88.90 and seasons such as 2019-20 have the pattern of dates too.
    if is_mostly and valid_fraction(profile.dates, *ORDERS) >= _MOSTLY:
        return Temporal()
    return Categorical()


def _are_codes(profile: Profile, present: Mapping[str, int], strays: Mapping[str, int]) -> bool:
    """Whether what look like numbers name things: postcodes, diagnoses or products."""
    if strays:
        return sum(count for pattern, count in strays.items() if _CODE.fullmatch(pattern)) > 2
    if _is_free_text(profile.values):
        return False
    if any(re.match(r"0\d", pattern) for pattern in present):
        return all(map(str.isdigit, present))
    # A frame holds numbers as text on purpose, unless a word such as ? forced it to.
    is_deliberate = profile.is_typed and set(profile.patterns or ()) <= {"", *present}
    return is_deliberate and all(map(str.isdigit, present))


def _is_free_text(counts: Mapping[str, int] | None) -> bool:
    if counts is None:
        return True
    return len(counts) > max(_FEW, (sum(counts.values()) - counts.get("", 0)) / 2)


def _are_sentences(counts: Counter[str]) -> bool:
    """Whether most values have four or more words, and occur too seldom to learn one by one."""
    is_varied = len(counts) > max(_FEW, (counts.total() - counts[""]) / 10)
    return is_varied and sum(value.count(" ") >= 3 for value in counts) > len(counts) / 2


def _categories(profile: Profile, is_forced: bool) -> Categorical | FreeText | Dropped:
    counts = profile.values
    if counts and not (is_forced or profile.declared) and _are_sentences(counts):
        return FreeText()
    if counts is None or (_is_free_text(counts) and not is_forced):
        if profile.phrases > 0:
            return FreeText()
        if counts is None:
            return Dropped(f"an id: over {MOST_CATEGORIES:,} different values")
        distinct, rows = len(counts.keys() - {""}), counts.total() - counts[""]
        return Dropped(f"an id: {distinct:,} different values in {rows:,} rows")
    if not profile.declared:
        spelled, counts = counts, Counter()
        for value, category in merge_spellings(spelled).items():
            counts[category] += spelled[value]
    return Categorical(sorted(counts, key=lambda value: (-counts[value], normalize(value), value)))


def infer_schema(table: Table, categorical: Iterable[str | int] = ()) -> Schema:
    """The schema of an array or a frame in memory."""
    categorical = as_list(categorical)
    names = (table.names or list(map(str, range(table.width)))) if categorical else []
    given = {at: Categorical() for at in find_columns(categorical, names)}
    profiles: dict[int, Profile] = {}
    profile_columns(profiles, table, given, is_typed=table.names is not None)
    types = infer_types(profiles, given)[0]
    return Schema(table.width, table.names, with_decimal(types, "."))


def with_decimal(types: Mapping[int, ColumnType], mark: str | None) -> dict[int, ColumnType]:
    """Types in which numbers whose decimal mark is still unknown have this one."""
    return {
        at: replace(kind, decimal=kind.decimal or mark) if isinstance(kind, Numeric) else kind
        for at, kind in types.items()
    }


def as_list(columns: str | int | Iterable[str | int] | None) -> list[str | int]:
    """None, one column or several, as a list."""
    return [] if columns is None else [columns] if isinstance(columns, str | int) else list(columns)


def find_columns(wanted: Iterable[str | int], names: Sequence[str]) -> list[int]:
    """The positions of columns given by name, by position, or by a pattern such as Class*."""
    found: list[int] = []
    for name in map(str, wanted):
        if name in names:
            found.append(names.index(name))
            continue
        key, keys = normalize(name), list(map(normalize, names))
        if key in keys:
            found.append(keys.index(key))
        elif re.fullmatch(r"-?\d+", key) and -len(names) <= int(key) < len(names):
            found.append(int(key) % len(names))
        elif matches := [at for at, other in enumerate(keys) if fnmatchcase(other, key)]:
            found += matches
        else:
            raise ValueError(
                f"there is no column {name!r}; the {len(names):,} columns are {preview(names, 30)}"
            )
    return list(dict.fromkeys(found))
