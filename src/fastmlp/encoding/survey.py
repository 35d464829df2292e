"""Looking at training rows to decide what each column is, and how to encode it."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.columns import Category, Date, Number
from fastmlp.encoding.dates import as_days, is_day_first, looks_like_date
from fastmlp.encoding.encoders import Encoder, MatrixEncoder, TableEncoder
from fastmlp.encoding.table import Table, Text, as_floats, fold, to_number
from fastmlp.engine.data import check_finite, is_sparse

_MANY_COLUMNS = 48  # fewer are a table, even if they share a scale
_WIDE = 1000  # a sparse matrix with more columns stays sparse
_MOST_CATEGORIES = 200
_MOST_RAMPS = 600
_PIXEL_SPREAD = 0.3  # about that of pixels from 0 to 1
_SAMPLE = 4000  # rows, for statistics that need not be exact
_ID = re.compile(r"(?i:(.*[ _.-])?(id|index|key)|unnamed: 0|rownames|)|.*[a-z](Id|ID)")


def learn_encoder(table: Table, bins: int, is_picture: bool = False) -> Encoder:
    """The encoder for data like this. Each number may be cut into up to `bins` ramps."""
    if table.width == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={table.data.shape}) while a minimum of 1 is required."
        )
    if is_sparse(table.array) and (table.width > _WIDE or table.rows * table.width > 10**8):
        return _for_sparse(table)
    if table.width >= _MANY_COLUMNS or is_picture:
        encoder = _for_pixels(table, is_picture)
        if encoder:
            return encoder
    return _for_table(table, min(bins, min(_MOST_RAMPS, table.rows // 3) // table.width))


def linear_encoder(table: Table) -> MatrixEncoder | None:
    """For the classic recipe: numbers of about size 1 as they are, and others standardised.

    This is all that a Theta file can express. None if the table is not just complete numbers.
    """
    X = None if is_sparse(table.array) and table.width > _WIDE else table.matrix()
    if X is None or any(
        _is_id(name, table.column(at)) for at, name in enumerate(table.names or ())
    ):
        return None
    size = max(float(X.max()), -float(X.min()))
    if 0.1 <= size <= 4:
        return MatrixEncoder(table.width, table.names)
    if not np.isfinite(size):
        return None
    if pixels := table.width >= _MANY_COLUMNS and _for_pixels(table, False):
        return pixels
    X = X.toarray() if is_sparse(X) else X
    spreads = np.where(
        np.ptp(X.astype(np.float64), axis=0) > 0, X.std(axis=0, dtype=np.float64), np.inf
    )
    return MatrixEncoder(
        table.width, table.names, np.stack([X.mean(axis=0, dtype=np.float64), 1 / spreads]), size
    )


def _for_sparse(table: Table) -> MatrixEncoder:
    """One scale, which makes a typical row's length 1, unless columns differ hugely in size."""
    X = table.array
    check_finite("X", X, np.dtype(np.float32))
    sizes = np.zeros(table.width)
    np.maximum.at(sizes, X.indices, np.abs(X.data, dtype=np.float64))
    if not sizes.any():
        raise ValueError("every value of X is 0")
    typical = np.median(sizes[sizes > 0])
    scale = np.divide(
        1,
        np.where(abs(np.log10(sizes / typical + 1e-300)) < 2, typical, sizes),
        where=sizes > 0,
        out=sizes * 0,
    )
    scale /= np.sqrt(np.square(X.data * scale[X.indices]).sum() / table.rows)
    return MatrixEncoder(
        table.width, None, np.stack([0 * scale, scale]).astype(np.float32), float(sizes.max())
    )


def _for_pixels(table: Table, is_picture: bool) -> MatrixEncoder | None:
    """Centre each column and give all one scale, if they are measurements of one kind."""
    names = table.names or []
    used = [at for at in range(table.width) if not (names and _is_id(names[at], table.column(at)))]
    X = table.matrix(used)
    if X is None:
        return None
    X = X.toarray() if is_sparse(X) else X
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    sizes, ranges = np.maximum(abs(low), abs(high)), high - low
    if not sizes.max() < 1e30 or not ranges.any():  # also if there are gaps
        return None
    varies = ranges > 0
    is_alike = np.median(ranges[varies]) >= ranges.max() / 3 and varies.sum() >= _MANY_COLUMNS
    fits_float32 = sizes[varies].max() < 1000 * ranges.max() and ranges.max() > 1e-25
    if not fits_float32 or not (is_alike or is_picture):
        return None
    sample = X[:: 1 + len(X) // _SAMPLE].astype(np.float32)
    unit = ranges.max()
    centres = sample.mean(axis=0, dtype=np.float64)
    sample -= centres.astype(np.float32)
    sample *= (varies / unit).astype(np.float32)
    spread = unit * max(
        np.sqrt(np.einsum("ij,ij->j", sample, sample).sum() / len(sample) / varies.sum()), 0.01
    )
    left_out = {
        str(table.label(at)): "looks like an id" for at in set(range(table.width)) - set(used)
    }
    left_out |= {str(table.label(used[i])): "constant" for i in np.flatnonzero(~varies).tolist()}
    scaling = np.stack([centres, varies * _PIXEL_SPREAD / spread]).astype(np.float32)
    only = used if len(used) < table.width else None
    return MatrixEncoder(
        table.width, table.names, scaling, float(sizes[varies].max()), only, left_out
    )


def _for_table(table: Table, bins: int) -> TableEncoder:
    parts, left_out = [], {}
    for position in range(table.width):
        part = _for_column(table, position, bins)
        if isinstance(part, str):
            left_out[str(table.label(position))] = part
        else:
            parts.append(part)
    if not parts:
        reasons = "; ".join(f"{name}: {why}" for name, why in list(left_out.items())[:5])
        raise ValueError(f"no column is of use for learning ({reasons})")
    return TableEncoder(table.width, table.names, parts, left_out)


def _for_column(table: Table, position: int, bins: int) -> Number | Category | Date | str:
    """A column's encoding, or the reason to leave it out."""
    values, label = table.column(position), table.label(position)
    is_declared, day_first = table.is_categorical(position), None
    kind = "date" if values.dtype.kind == "M" else "number"
    if is_declared or values.dtype.kind in "OUT":
        text, counts = Text.of(values), Counter[str]()
        for value, count in zip(text.distinct, np.bincount(text.codes).tolist(), strict=True):
            counts[fold(value)] += count
        kind = "category" if is_declared else _kind_of_text(counts)
        if kind == "category":
            return _for_categories(position, counts, text.distinct)
        day_first = is_day_first(text, label, None) if kind == "date" else None
    numbers = as_days(values, label, day_first) if kind == "date" else as_floats(values, label)
    if np.isnan(numbers).all():
        return "empty"
    if numbers.min() == numbers.max():
        return "constant"
    if kind == "date":
        return replace(Date.learn(position, numbers, bins, day_first), zone=table.zone(position))
    if table.names and table.width > 1 and _is_id(label, numbers):
        return "looks like an id"
    return Number.learn(position, numbers, bins)


def _kind_of_text(counts: Counter[str]) -> str:
    """Numbers or dates with a few stray entries still count as such, so that those are reported."""
    present = {key: count for key, count in counts.items() if key}
    for kind, test in ("number", lambda key: to_number(key) is not None), ("date", looks_like_date):
        fitting = [count for key, count in present.items() if test(key)]
        is_mostly = len(fitting) > 20 and sum(fitting) >= 0.95 * sum(present.values())
        if len(fitting) == len(present) or is_mostly:
            return kind
    return "category"


def _for_categories(position: int, counts: Counter[str], values: list[Any]) -> Category | str:
    if len(counts) == 1:
        return "constant"
    present = counts.total() - counts[""]
    if len(counts) > 20 and len(counts) > present / 2:
        return f"an id or free text: {len(counts.keys() - {''}):,} different values in {present:,} rows"
    ranked = sorted(counts, key=lambda key: (-counts[key], key))
    common = [key for key in ranked[:_MOST_CATEGORIES] if counts[key] > 1 or len(ranked) <= 20]
    spellings = {value for value in values if isinstance(value, str) and fold(value) in common}
    return Category(position, common, ranked[len(common) :], sorted(spellings))


def _is_id(name: str, values: NDArray[Any]) -> bool:
    """A telling name is needed too: different whole numbers in every row can be a real feature."""
    if not _ID.fullmatch(name.strip()):
        return False
    return values.dtype.kind not in "uif" or (
        (values % 1 == 0).all() and len(np.unique(values)) == len(values) > 10
    )
