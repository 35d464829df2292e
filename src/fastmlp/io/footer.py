"""Totals and notes under a table. A row is one only on evidence, and never for its first word."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastmlp.data.numbers import parse_numbers
from fastmlp.data.table import PolarsTable
from fastmlp.data.text import MISSING, Text, normalize, to_str
from fastmlp.io.header import is_value, patterns_of

Frames = Callable[[], Iterable[pl.DataFrame]]
_SUM = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totaal|totale|somme)\b.*")
_MEAN = re.compile(r"(average|mean|avg)\b.*")
_LAST_ROWS, _FIRST_COLUMNS = 8, 50


def find_footer(
    frame: pl.DataFrame, lines: NDArray[np.int64], marks: str, whole_table: Frames
) -> dict[int, str]:
    """The lines to skip among a table's last rows, each with the reason.

    `marks` are the decimal marks that it may have. `whole_table` gives all its rows, for their sums.
    """
    frame, lines = frame[-40:, :_FIRST_COLUMNS], lines[-40:]
    cells = [[normalize(to_str(c)) if c is not None else "" for c in row] for row in frame.rows()]
    tail, footer = range(max(3, len(cells) - _LAST_ROWS), len(cells)), {}
    for mark in marks:
        numbers = _numbers(frame, mark)
        for row in tail:
            is_sum, is_mean = (any(map(form.fullmatch, cells[row])) for form in (_SUM, _MEAN))
            own, has = numbers[row], np.nan_to_num(numbers[row]) != 0
            is_largest = abs(own) > np.nan_to_num(abs(numbers[:row])).max(axis=0)
            stands_out = is_largest.sum() >= max(2, has.sum() / 2)
            if not (has.any() and (is_sum or is_mean or stands_out)):
                continue
            others = numbers[[r for r in tail if r >= row or r in footer]][:, has]
            names = np.array(frame.columns)[has].tolist()
            sums, means = _summaries(whole_table, names, mark, others)
            is_total = _agree(own[has], sums)
            if (is_total.any() if is_sum else is_total.all() and len(names) > 1) or (
                is_mean and _agree(own[has], means).all()
            ):
                footer[row] = "a total"
                if is_sum or is_mean:  # what follows, such as a maximum, is no data either
                    footer |= {r: "a total" for r in tail if r > row and any(cells[r][1:])}
    # A note is a lone cell at the very end, set off from the table or among numbers or dates.
    firsts = patterns_of(row[0] for row in cells)
    for row in tail:
        is_set_off = row - 1 in footer or lines[row] - lines[row - 1] > lines[1] - lines[0]
        is_lone = not any(any(later[1:]) for later in cells[row:])
        is_word = not is_value(firsts[row]) and firsts[row] not in MISSING
        if is_lone and is_word and (is_set_off or all(map(is_value, firsts[:3]))):
            footer |= dict.fromkeys(range(row, len(cells)), "a note")
            break
    return {int(lines[row]): reason for row, reason in footer.items()}


def _numbers(frame: pl.DataFrame, mark: str) -> NDArray[np.float64]:
    columns = map(PolarsTable(frame).column, range(frame.width))
    numbers = [parse_numbers(c, mark, coerce=True) if isinstance(c, Text) else c for c in columns]
    return np.where(np.isfinite(stacked := np.column_stack(numbers)), stacked, np.nan)


def _summaries(
    whole_table: Frames, names: list[str], mark: str, without: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Some columns' sums and means, without some rows."""
    sums, counts = -np.nansum(without, axis=0), -np.isfinite(without).sum(axis=0)
    for frame in whole_table():
        numbers = _numbers(frame[:, names], mark)
        sums += np.nansum(numbers, axis=0)
        counts += np.isfinite(numbers).sum(axis=0)
    return sums, sums / counts.clip(1)


def _agree(shown: NDArray[np.float64], exact: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether numbers are equal but for the rounding of the cell and of those above it."""
    decimals = np.array([len(np.format_float_positional(x).partition(".")[2]) for x in shown])
    return abs(shown - exact) <= 0.51 * 10.0**-decimals + 1e-4 * abs(shown)
