"""Numbers as people type them: decimal commas, thousands separators, currencies and percentages."""

import functools
import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.text import MISSING, TRUTH_VALUES, Text

_MINUS, _APOSTROPHES = "\N{MINUS SIGN}", "'\N{RIGHT SINGLE QUOTATION MARK}"
_SYMBOLS = "$€£¥₹%"
# Only known currencies, and a code only with a space, since product codes look much the same.
_CODES = "eur|usd|gbp|jpy|cny|chf|inr|brl|aud|cad|sek|nok|dkk|pln"
_NAMED = re.compile(rf"\b(?:(?:{_CODES}) |(?:r|us|au?|ca?|nz|hk)\$ ?)| (?:{_CODES})\b")
_FORMS = {
    ".": re.compile(r"[-+]?((\d+|9\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII),
    ",": re.compile(r"[-+]?((\d+|9\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[-+]?\d+)?", re.ASCII),
}
_WORDS = {**TRUTH_VALUES, "inf": np.inf, "+inf": np.inf, "-inf": -np.inf}


@functools.lru_cache(2**14)
def decimal_marks(pattern: str) -> str:
    """The decimal marks with which text of this pattern is a number: ".", ",", both or neither."""
    bare = re.sub(r"^\((.*)\)$", r"-\1", pattern).replace(_MINUS, "-")
    bare = re.sub(rf"^([-+]?)[{_SYMBOLS}] ?| ?[{_SYMBOLS}]$", r"\1", _NAMED.sub("$", bare))
    bare = re.sub(rf"(?<=\d)[ {_APOSTROPHES}](?=\d{{3}}(?!\d))", "", bare)
    return "".join(m for m, form in _FORMS.items() if form.fullmatch(bare) or pattern in _WORDS)


def infer_decimal_mark(patterns: Mapping[str, int]) -> str | None:
    """The mark that more values prove, such as 0,5 or 1.234,5. Neither 12 nor 1.500 proves any."""
    votes = {m: sum(n for p, n in patterns.items() if decimal_marks(p) == m) for m in _FORMS}
    return max(votes, key=votes.__getitem__) if votes["."] != votes[","] else None


def usual_decimal_mark(separator: str | None) -> str | None:
    """The mark where no value proves one. A file with semicolons, tabs or bars may have either."""
    return "." if separator in (None, ",", " ") else None


def parse_numbers(text: Text, mark: str | None, coerce: bool = False) -> NDArray[np.float64]:
    """Each row's number, or NaN if it is missing. With `coerce`, so is any text that is no number."""
    patterns, kinds = text.patterns.values, text.patterns.codes
    fits = [(mark or ".") in decimal_marks(pattern) for pattern in patterns]
    unclear = [not mark and bool(decimal_marks(p)) and ("." in p or "," in p) for p in patterns]
    if any(unclear):
        text.refuse(
            np.array(unclear)[kinds],
            "could have a decimal mark or a thousands separator; give --decimal . or --decimal ,",
        )
    strays = [not (fit or p in MISSING) for p, fit in zip(patterns, fits, strict=True)]
    if any(strays) and not coerce:
        text.refuse(
            np.array(strays)[kinds],
            f"is not a number{' with a decimal comma' * (mark == ',')}. Give --numeric with this "
            "column to take such cells as missing, or train with --categorical if it holds codes",
        )
    if any(map(_NAMED.search, patterns)):
        text = Text([_NAMED.sub("", value) for value in text.translate({})], text.codes)
    ignored = f"{_SYMBOLS}{_APOSTROPHES} ){'.' if mark == ',' else ','}"
    plain = np.array(text.translate(str.maketrans(f",({_MINUS}", ".--", ignored)), object)
    is_parsed = np.array([fit and p not in _WORDS for p, fit in zip(patterns, fits, strict=True)])
    values = np.array([_WORDS.get(pattern, np.nan) for pattern in patterns])[kinds]
    values[is_parsed[kinds]] = plain[is_parsed[kinds]].astype(np.float64)
    values /= np.array([100 if "%" in pattern else 1 for pattern in patterns])[kinds]
    return values[text.codes]
