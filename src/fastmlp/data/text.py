"""Columns of text, dictionary-encoded so that each distinct value is examined only once."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.errors import CellError, preview

# These mean "missing" among numbers and dates. Among other text they are ordinary values.
MISSING = frozenset(
    {"", "?", "na", "n/a", "nan", "nat", "null", "none", "<na>", "#n/a", "-", "--", "."}
)
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese characters
TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_LEADING_ZERO = re.compile(r"0(?<![\d.,:/]0)")
_TO_PATTERN = str.maketrans("012345678\1", "9999999990")


def to_str(value: Any) -> str:
    """A value as people write it: the class 3.0 is "3"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def normalize(text: str, keep_case: bool = False) -> str:
    """Text without its differences in spacing, Unicode composition and letter case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return text if keep_case else text.casefold()


@dataclass(eq=False)
class Text:
    """A column's values, mostly distinct, and which of them each row has. A null is empty."""

    values: list[str]
    codes: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, column: Column) -> Text:
        """Any column as text."""
        if isinstance(column, Text):
            return column
        values, codes = np.unique(column, return_inverse=True)
        return cls([to_str(v) if v == v and v is not None else "" for v in values.tolist()], codes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of several columns, one after another."""
        index: dict[str, int] = {}
        codes = [
            np.array([index.setdefault(v, len(index)) for v in part.values], np.int32)[part.codes]
            for part in parts
        ]
        return cls(list(index), np.concatenate(codes))

    @property
    def counts(self) -> Counter[str]:
        """How many rows have each value. One that no row has is left out."""
        counts = Counter[str]()
        for value, count in zip(self.values, np.bincount(self.codes).tolist(), strict=False):
            if count:
                counts[value] = counts.get(value, 0) + count
        return counts

    def translate(self, table: dict[int, Any]) -> list[str]:
        """`str.translate` of every normalised value. One call on the joined text is far faster."""
        return self._joined.translate(table).split("\0")

    @cached_property
    def _joined(self) -> str:
        joined = "\0".join(map(str.strip, self.values))
        if joined.count("\0") >= len(self.values):
            joined = "\0".join(value.strip().replace("\0", "\ufffd") for value in self.values)
        return unicodedata.normalize("NFKC", joined).lower()

    @cached_property
    def patterns(self) -> Text:
        """Each value's pattern, in which every digit but a leading zero is a 9.

        A million numbers or dates have only a few patterns, and the pattern decides how a value
        can be read. The result has a row for each of `values`.
        """
        patterns = _LEADING_ZERO.sub("\1", self._joined).translate(_TO_PATTERN).split("\0")
        return Text(*factorize(patterns))

    def refuse(self, is_bad: Any, problem: str) -> NoReturn:
        """Raise an error about the first row that has one of the values marked as bad."""
        row = int(np.asarray(is_bad)[self.codes].argmax())
        raise CellError(f"{preview([self.values[self.codes[row]]])} {problem}", row)


type Column = Array | Text  # an array holds numbers or datetime64


def group_codes(column: Column) -> NDArray[np.intp]:
    """The same number for rows with the same value. Rows with no value each get one of their own."""
    text = Text.of(column)
    keys = [normalize(value, keep_case=True) for value in text.values]
    codes = factorize(keys)[1][text.codes]
    is_missing = np.array([not key for key in keys])[text.codes]
    codes[is_missing] = len(keys) + np.arange(is_missing.sum())
    return codes


def factorize_array(values: Array) -> tuple[list[Any], NDArray[np.intp]]:
    """Like `factorize`, but sorted unless the array holds objects, which may have no order."""
    if values.dtype == object:
        return factorize(values.tolist())
    is_whole = values.dtype.kind in "biu" and len(values) > 0
    if is_whole and 0 <= values.min() <= values.max() < len(values):
        whole = values.astype(np.intp)
        is_present = np.bincount(whole) > 0  # counting is ten times as fast as searching
        distinct = np.flatnonzero(is_present).astype(values.dtype)
        return distinct.tolist(), (is_present.cumsum() - 1)[whole]
    distinct = np.unique(values)
    return distinct.tolist(), distinct.searchsorted(values)


def factorize(values: list[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values in order of appearance, and each value's position among them."""
    index = dict.fromkeys(values, 0)
    index = dict(zip(index, range(len(index)), strict=True))
    return list(index), np.fromiter(map(index.__getitem__, values), np.intp, len(values))
