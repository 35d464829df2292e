"""What a gradient check found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Entry:
    """One parameter's analytic and numerical derivative."""

    name: str  # such as "Theta1[2, 0]", counting from 0
    position: int  # in the flat vector
    analytic: float
    numerical: float
    agrees: bool

    def __str__(self) -> str:
        return f"{self.name}: gradient {self.analytic:.9g}, numerical {self.numerical:.9g}"


@dataclass(frozen=True)
class Part:
    """The verdict on one layer's bias or weights."""

    layer: int  # from 1
    kind: str  # "bias", "weights", or "parameters" for an array that is not a Theta
    size: int
    entries: list[Entry]
    passed: bool
    hint: str = ""

    @property
    def worst(self) -> list[Entry]:
        """Up to three entries that disagree, the furthest apart first."""
        wrong = [entry for entry in self.entries if not entry.agrees]
        return sorted(wrong, key=lambda entry: -abs(entry.analytic - entry.numerical))[:3]

    def __str__(self) -> str:
        name = f"layer {self.layer} {self.kind}"
        if self.passed:
            return f"{name}: ok ({len(self.entries)} of {self.size} entries compared)"
        count = sum(not entry.agrees for entry in self.entries)
        lines = [f"{name}: WRONG ({count} of {len(self.entries)} compared entries disagree)"]
        return "\n    ".join(lines + [str(line) for line in (*self.worst, self.hint) if line])


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """True if the gradient is right. Print it to see where it is not.

    Attributes:
        parts: A verdict for each layer's bias and weights.
        problems: Faults of the function as a whole, such as a cost that is a matrix.
    """

    parts: list[Part]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problems and all(part.passed for part in self.parts)

    @property
    def entries(self) -> list[Entry]:
        """The entries that were compared, in the flat order."""
        return sorted((e for part in self.parts for e in part.entries), key=lambda e: e.position)

    @property
    def analytic(self) -> NDArray[np.float64]:
        """The function's own derivatives at `entries`."""
        return np.array([entry.analytic for entry in self.entries])

    @property
    def numerical(self) -> NDArray[np.float64]:
        """The central differences at `entries`."""
        return np.array([entry.numerical for entry in self.entries])

    @property
    def relative_difference(self) -> float:
        """norm(analytic - numerical) / norm(analytic + numerical); NaN if nothing was compared."""
        a, b = self.analytic, self.numerical
        if len(a) and (a == b).all():
            return 0.0
        with np.errstate(all="ignore"):
            return float(np.linalg.norm(a - b) / np.linalg.norm(a + b))

    def as_dict(self) -> dict[str, Any]:
        """The result as plain data."""
        wrong = [
            {"layer": p.layer, "kind": p.kind, "hint": p.hint, "worst": list(map(vars, p.worst))}
            for p in self.parts
            if not p.passed
        ]
        return {
            "passed": self.passed,
            "relative_difference": self.relative_difference,
            "problems": self.problems,
            "wrong": wrong,
            "entries": [vars(entry) for entry in self.entries],
        }

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = f"Gradient check {'passed' if self.passed else 'FAILED'}"
        if self.parts:
            verdict += f": relative difference {self.relative_difference:.2g}"
        return "\n  ".join([verdict, *self.problems, *map(str, self.parts), *self.notes])
