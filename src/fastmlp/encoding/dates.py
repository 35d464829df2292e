"""Dates, however they are spelled, as days since 1970."""

import datetime
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.table import Text, fold
from fastmlp.errors import CellError, some

_NUMERIC = r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?(\d{4}|\d{2})"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SPELLINGS = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    _NUMERIC,
    rf"\d{{1,2}}(st|nd|rd|th|\.)?[- ]{_MONTH}[-, ]+\d{{2,4}}",
    rf"{_MONTH} \d{{1,2}}(st|nd|rd|th)?,? \d{{4}}",
)
_DATE = re.compile(rf"([a-z]+day,? )?({'|'.join(_SPELLINGS)})(,?[ t]\d{{1,2}}:\d\d.*)?")
_EPOCH = datetime.datetime(1970, 1, 1)


def looks_like_date(folded: str) -> bool:
    """Whether text has the form of a whole date, with or without a time."""
    return _DATE.fullmatch(folded) is not None


def is_day_first(text: Text, column: Any, known: bool | None) -> bool | None:
    """Whether 01/02/2024 is 1 February, by the column's other dates or else by what is `known`."""
    found: dict[bool | None, int] = {}
    for code, value in enumerate(map(fold, text.distinct)):
        if re.match(_NUMERIC, value):
            first, second = map(int, re.findall(r"\d+", value)[:2])
            if first != second:
                found.setdefault(second <= 12 if max(first, second) > 12 else None, code)
    if True in found and False in found:
        code, other = sorted((found[True], found[False]), reverse=True)
        problem = f"{text.distinct[code]!r} is in another order than {text.distinct[other]!r}"
        raise CellError(problem, text.first_row(code), column)
    if True in found or False in found:
        return True in found
    if None in found and known is None:
        value = text.distinct[found[None]]
        if "." in value[:3]:  # those who write full stops put the day first
            return True
        problem = f"{value!r} could be day or month first; write dates as 2024-12-31"
        raise CellError(problem, text.first_row(found[None]), column)
    return known


def as_days(values: NDArray[Any], column: Any, day_first: bool | None) -> NDArray[np.float64]:
    """A column of dates as days, with NaN for gaps. Times are local: zones are ignored."""
    if values.dtype.kind == "M":
        return (values.astype("M8[ms]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "D")
    text = Text.of(values)
    day_first = is_day_first(text, column, day_first)
    days = np.full(len(text.distinct), np.nan)
    for code, value in enumerate(text.distinct):
        try:
            if folded := fold(value):
                moment = _parse(folded, bool(day_first)).replace(tzinfo=None)
                days[code] = (moment - _EPOCH) / datetime.timedelta(days=1)
        except (ValueError, OverflowError):
            raise CellError(
                f"{some([value])} is not a date", text.first_row(code), column
            ) from None
    return days[text.codes]


def _parse(folded: str, day_first: bool) -> datetime.datetime:
    if not looks_like_date(folded):
        raise ValueError(folded)
    if re.match(r"\d{4}-\d\d-\d\d([ t][\d:.+z-]+)?$", folded):  # a hundred times quicker
        return datetime.datetime.fromisoformat(folded.upper())
    from dateutil import parser

    return parser.parse(folded, dayfirst=day_first and not folded[:4].isdigit(), ignoretz=True)
