"""How a column of numbers, days or category codes becomes inputs of a network with no embedding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

SQUASH = 3.0  # the size that no scaled number exceeds
PIECE = 0.3  # a piecewise-linear input runs from minus this to this, as many of them move together
CYCLES = (365.2425, 7.0, 1.0)  # in days


def squash(z: NDArray[np.float64]) -> NDArray[np.float64]:
    """About z near 0, and never past `SQUASH`."""
    return z / np.hypot(1, z / SQUASH)


def cycles_of(days: NDArray[np.float64]) -> list[float]:
    """Those of the year, the week and the day that repeat in a column, and in which it varies."""
    known = days[~np.isnan(days)]
    return [p for p in CYCLES if np.ptp(known) > p and np.ptp(known % p) > 0]


@dataclass
class NumberEncoder:
    """A number, centred on its median, scaled by its spread, and squashed so that outliers are tame.

    Each bin between two `edges` adds a piecewise-linear input (Gorishniy et al. 2022), which lets a
    small network learn sharp steps. A missing value is the median, with an indicator if training
    had missing values.
    """

    position: int
    centre: float
    spread: float
    low: float
    high: float
    edges: NDArray[np.float64]
    has_missing: bool

    @classmethod
    def fit(cls, position: int, values: NDArray[np.float64], bins: int) -> Self:
        """From a column that is not constant, counting "missing" as a value."""
        known = values[~np.isnan(values)]
        low, lower, centre, upper, high = np.quantile(known, [0, 0.25, 0.5, 0.75, 1]).tolist()
        edges = np.unique(np.quantile(known, np.linspace(0, 1, bins + 1), method="nearest"))
        spread = upper - lower or (high - low) / 2 or 1.0
        edges = edges if len(edges) > 2 else edges[:0]
        return cls(position, centre, spread, low, high, edges, len(known) < len(values))

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return max(len(self.edges), 1) + self.has_missing

    def encode(self, x: NDArray[np.float64], out: NDArray[np.float32]) -> None:
        """Fill in the inputs, a row of `out` for each."""
        is_missing = np.isnan(x)
        x = np.where(is_missing, self.centre, x)
        out[0] = squash((x - self.centre) / self.spread)
        if len(self.edges):
            pieces = (x - self.edges[:-1, None]) / np.diff(self.edges)[:, None]
            out[1 : len(self.edges)] = PIECE * (2 * pieces.clip(0, 1) - 1)
        if self.has_missing:
            out[-1] = is_missing


@dataclass
class OneHotEncoder:
    """An input for each of the common categories' `codes`. Rare and new ones set none of them."""

    position: int
    codes: list[int]

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return len(self.codes)

    @cached_property
    def _column(self) -> NDArray[np.float64]:
        return np.array(self.codes, np.float64)[:, None]

    def encode(self, codes: NDArray[np.float64], out: NDArray[np.float32]) -> None:
        """Fill in the inputs, a row of `out` for each."""
        out[:] = codes == self._column


@dataclass
class DateEncoder:
    """A time as a number, and its place in the year, week and day where those repeat and vary."""

    position: int
    time: NumberEncoder
    periods: list[float]

    @classmethod
    def fit(cls, position: int, days: NDArray[np.float64], bins: int) -> Self:
        """From a column that is not constant."""
        return cls(position, NumberEncoder.fit(position, days, bins), cycles_of(days))

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return self.time.width + 4 * len(self.periods)

    def encode(self, days: NDArray[np.float64], out: NDArray[np.float32]) -> None:
        """Fill in the inputs, a row of `out` for each: the time, then two harmonics of each cycle."""
        self.time.encode(days, out[: self.time.width])
        days = np.where(np.isnan(days), self.time.centre, days)
        turns = days / np.array(self.periods)[:, None] % 1
        angles = 2 * np.pi * np.concatenate([turns, 2 * turns])
        out[self.time.width :] = np.concatenate([np.sin(angles), np.cos(angles)])


ColumnEncoder = NumberEncoder | OneHotEncoder | DateEncoder
