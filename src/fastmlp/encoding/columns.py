"""How each kind of column becomes inputs of a network."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.dates import as_days
from fastmlp.encoding.table import Text, as_floats, fold, spell, to_number
from fastmlp.errors import DataWarning, some

SQUASH = 3.0  # the size that no scaled number exceeds
RAMP = 0.3  # a ramp runs from minus this to this, as many of them move together
CYCLES = (365.2425, 7.0, 1.0)  # in days


@dataclass
class Number:
    """A number, centred on its median, scaled by its spread, and squashed so that outliers are tame.

    Each bin between two `edges` adds a ramp (Gorishniy et al. 2022), which lets a
    small network learn sharp steps. A gap is the median, and if training had gaps, a flag too.
    """

    position: int
    centre: float
    spread: float
    low: float
    high: float
    edges: NDArray[np.float64]
    has_gaps: bool

    @classmethod
    def learn(cls, position: int, values: NDArray[np.float64], bins: int) -> Self:
        """From a column that is not constant, counting a gap as a value."""
        known = values[~np.isnan(values)]
        low, lower, centre, upper, high = np.quantile(known, [0, 0.25, 0.5, 0.75, 1]).tolist()
        edges = np.unique(np.quantile(known, np.linspace(0, 1, bins + 1), method="nearest"))
        spread = upper - lower or (high - low) / 2 or 1.0
        return cls(
            position,
            centre,
            spread,
            low,
            high,
            edges if len(edges) > 2 else edges[:0],
            len(known) < len(values),
        )

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return max(len(self.edges), 1) + self.has_gaps

    def read(self, values: NDArray[Any], label: Any, warn: bool = True) -> NDArray[np.float64]:
        """The column as numbers."""
        x, margin = as_floats(values, label), (self.high - self.low) / 2
        far = (x < self.low - margin) | (x > self.high + margin)
        if warn and np.count_nonzero(far) > len(x) / 5:
            warnings.warn(
                f"column {label!r} lies far outside its training range, {self.low:g} to "
                f"{self.high:g}, with values such as {x[far][0]:g}. Is it in other units?",
                DataWarning,
                stacklevel=2,
            )
        return x

    def write(self, x: NDArray[np.float64], out: NDArray[np.float32]) -> None:
        """Fill in the inputs, a row of `out` for each."""
        gaps = np.isnan(x)
        x = np.where(gaps, self.centre, x)
        z = (x - self.centre) / self.spread
        out[0] = z / np.hypot(1, z / SQUASH)
        if len(self.edges):
            ramps = (x - self.edges[:-1, None]) / np.diff(self.edges)[:, None]
            out[1 : len(self.edges)] = RAMP * (2 * ramps.clip(0, 1) - 1)
        if self.has_gaps:
            out[-1] = gaps


@dataclass
class Category:
    """An input for each common value, whatever its case. Rare and new values set none of them."""

    position: int
    common: list[str]  # folded, so "" is a gap
    rare: list[str]
    spellings: list[str]  # of the common ones in training, for formats that cannot fold text

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return len(self.common)

    def read(self, values: NDArray[Any], label: Any, warn: bool = True) -> NDArray[np.intp]:
        """The column as places in `common`, or -1."""
        text = Text.of(values)
        places = dict.fromkeys(("", *self.rare), -1) | {v: i for i, v in enumerate(self.common)}
        keys = [key if key in places else _as_number(key) for key in map(fold, text.distinct)]
        new = [value for value, key in zip(text.distinct, keys, strict=True) if key not in places]
        if new and warn:
            message = f"column {label!r} has values that training lacked, taken as unknown: {some(new, 5)}"
            warnings.warn(message, DataWarning, stacklevel=2)
        return np.array([places.get(key, -1) for key in keys], np.intp)[text.codes]

    def write(self, places: NDArray[np.intp], out: NDArray[np.float32]) -> None:
        """Fill in the inputs, a row of `out` for each."""
        out[:] = places == np.arange(self.width)[:, None]


def _as_number(key: str) -> str:
    """The category "3.0" is the category 3."""
    number = to_number(key)
    return key if number is None or not math.isfinite(number) else spell(number)


@dataclass
class Date:
    """A time as a number, and its place in the year, week and day where those repeat and vary."""

    position: int
    time: Number
    periods: list[float]
    day_first: bool | None
    zone: str | None = None

    @classmethod
    def learn(
        cls, position: int, days: NDArray[np.float64], bins: int, day_first: bool | None
    ) -> Self:
        """From a column that is not constant."""
        known = days[~np.isnan(days)]
        periods = [p for p in CYCLES if np.ptp(known) > p and np.ptp(known % p) > 0]
        return cls(position, Number.learn(position, days, bins), periods, day_first)

    @property
    def width(self) -> int:
        """The number of inputs that it becomes."""
        return self.time.width + 4 * len(self.periods)

    def read(self, values: NDArray[Any], label: Any, warn: bool = True) -> NDArray[np.float64]:
        """The column as days. Dates after the training range are usual, and get no warning."""
        return as_days(values, label, self.day_first)

    def write(self, days: NDArray[np.float64], out: NDArray[np.float32]) -> None:
        """Fill in the inputs, a row of `out` for each: the time, then two harmonics of each cycle."""
        self.time.write(days, out[: self.time.width])
        turns = (
            np.where(np.isnan(days), self.time.centre, days) / np.array(self.periods)[:, None] % 1
        )
        angles = 2 * np.pi * np.concatenate([turns, 2 * turns])
        out[self.time.width :] = np.concatenate([np.sin(angles), np.cos(angles)])
