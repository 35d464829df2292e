"""Inputs that are already a matrix of numbers, and at most need scaling."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fastmlp.engine.data import check_features


@dataclass
class MatrixEncoder:
    """Passes a matrix through. The kernels apply `scaling` as they read it, so nothing is copied."""

    width: int
    scaling: NDArray[Any] | None = None  # two rows: what to subtract, then what to multiply by

    def encode(self, X: Any) -> Any:
        """The network's inputs, before scaling."""
        return check_features(X, self.width)
