"""Dates and times, however they are spelled, as days since 1970. Times are local: zones are ignored."""

import datetime
import functools
import re
from collections.abc import Collection
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.data.text import MISSING, Text

ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}  # and an example of each
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH, _DAY = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?", r"\d\d?(?:st|nd|rd|th|\.)?"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d",
    r"\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)",
    rf"(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}[- ]{_DAY})[-/, ]*(?:\d{{4}}|(?<!\d)\d\d)",
    rf"{_MONTH}[- ]\d{{4}}|\d{{4}}[- ]{_MONTH}[- ]\d\d?",
)
_TIME = r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:[a-z]{1,4})? ?(?:[-+]\d\d:?(?:\d\d)?)?"
_MOMENT = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_DATES)})?(?:(?:^|,? +|t){_TIME})?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ t]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_EPOCH = datetime.datetime(1970, 1, 1)


def is_date(pattern: str) -> bool:
    """Whether text of this pattern is a date, a time of day, or both."""
    return bool(pattern and _MOMENT.fullmatch(pattern))


def is_format(form: str | None) -> TypeGuard[str]:
    """Whether a column's form is a `strptime` format, which its dates never overrule."""
    return "%" in (form or "")


def date_parts(text: Text) -> set[str]:
    """The dates in a column, without their times. ISO dates have only one reading, and are left out."""
    patterns = text.patterns
    is_open = np.array([is_date(p) and not _ISO.match(p) for p in patterns.values])
    values = np.array(text.translate({}), object)[is_open[patterns.codes]] if is_open.any() else ()
    return {match[1] for match in map(_MOMENT.fullmatch, values) if match and match[1]}


@functools.lru_cache(2**16)
def _day(date: str, order: str) -> int | None:
    """A date's day, or None if there is no such date. `order` matters only where it is unclear."""
    fields = re.findall(rf"\d+|{_MONTH}", date)
    if len(fields) == 2:  # a month of a year
        fields = [*sorted(fields, key=lambda field: not re.fullmatch(r"\d{4}", field)), "1"]
    if re.fullmatch(r"\d{4}", fields[0]):
        order = "ymd"
    elif not "".join(fields).isdigit():
        order = "dmy" if fields[0].isdigit() else "mdy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as in strptime
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        moment = datetime.datetime(century + int(year), number, int(day))
    except ValueError:
        return None
    return (moment - _EPOCH).days if len(year) > 1 else None


def valid_fraction(dates: Collection[str], *orders: str) -> float:
    """The fraction of dates that exist if their fields are in one of these orders."""
    valid = sum(any(_day(date, order) is not None for order in orders) for date in dates)
    return valid / len(dates) if dates else 1


def infer_order(dates: Collection[str], known: str | None = None) -> str | None:
    """The order of day, month and year that a column's dates prove, or else the `known` one."""
    fractions = {order: valid_fraction(dates, order) for order in ORDERS}
    orders = [order for order in ORDERS if fractions[order] == max(fractions.values())]
    if known in orders or len(orders) == 1:
        return known if known in orders else orders[0]
    fields = [re.findall(r"\d+", date) for date in dates if re.match(r"\d\d?\W+\d", date)]
    if not fields:
        return None
    firsts, lasts = {f[0] for f in fields}, {f[-1] for f in fields}
    if "ymd" in orders and len(firsts) > len(lasts) and lasts != {"01"}:
        orders.remove("ymd")  # days vary more than years, except in monthly data
    if len(orders) > 1 and "dmy" in orders and all("." in date for date in dates):
        return "dmy"  # those who write full stops put the day first
    return orders[0] if len(orders) == 1 or max(fractions.values()) < 1 else None


def to_days(times: Array) -> NDArray[np.float64]:
    """An array of datetime64 as days, with NaN for NaT."""
    return (times.astype("M8[ms]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "D")


def parse_dates(text: Text, form: str | None) -> NDArray[np.float64]:
    """Each row's days, or NaN if it is missing. `form` is one of `ORDERS` or a `strptime` format."""
    patterns = text.patterns
    is_present = np.array([pattern not in MISSING for pattern in patterns.values])[patterns.codes]
    if any(pattern.startswith("0") for pattern in patterns.values):  # MySQL's null
        is_present &= [not value.startswith("0000-00-00") for value in text.values]
    cells, days = np.array(text.values, object)[is_present], np.full(len(text.values), np.nan)
    if not is_format(form) and all(p in MISSING or _ISO.fullmatch(p) for p in patterns.values):
        try:
            days[is_present] = to_days(cells.astype("M8[ms]"))
            return days[text.codes]
        except ValueError:
            pass  # the loop below finds the cell
    if is_format(form):
        days[is_present] = [_by_format(cell.strip(), form) for cell in cells]
    else:
        normalized = np.array(text.translate({}), object)[is_present]
        days[is_present] = [_by_order(cell, form) for cell in normalized]
    if np.isinf(days).any():
        formats = " or ".join(f"--date-format {ORDERS[order]}" for order in ORDERS)
        text.refuse(np.isinf(days), f"could be more than one date; give {formats}")
    if (is_bad := is_present & np.isnan(days)).any():
        like = f" like {ORDERS.get(form, form)}" if form else ""
        text.refuse(is_bad, f"is not a date{like}; give --date-format, or train with --categorical")
    return days[text.codes]


def _by_format(cell: str, form: str) -> float:
    try:
        moment = datetime.datetime.strptime(cell, form).replace(tzinfo=None)
    except ValueError:
        # The format still settles the order where the cell has other separators, or a time too.
        order = "".join(re.findall(r"%([dmy])", form.replace("%Y", "%y")))
        return _by_order(cell.lower(), order) if order in ORDERS else np.nan
    return (moment - _EPOCH) / datetime.timedelta(days=1)


def _by_order(cell: str, order: str | None) -> float:
    """A cell's days: NaN if it is no date, and infinity if it could be several."""
    if not (match := _MOMENT.fullmatch(cell)):
        return np.nan
    date, hour, minute, second, half = match.groups()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    seconds = 3600 * hours + 60 * int(minute or 0) + float(second or 0)
    return (86400 * (_only_day(date, order) if date else 0) + seconds) / 86400


@functools.lru_cache(2**16)
def _only_day(date: str, order: str | None) -> float:
    days = {_day(date, each) for each in ([order] if order else ORDERS)}
    existing = [day for day in days if day is not None]
    return existing[0] if len(existing) == 1 else np.inf if existing else np.nan
