"""How to train, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Every setting of a training run. The defaults are the classic exercise's."""

    hidden: tuple[int, ...] = (25,)
    activation: str = "sigmoid"
    output: str = "sigmoid"
    solver: str = "lbfgs"
    lam: float = 1.0
    learning_rate: float | None = None
    epochs: int = 200
    batch_size: int | None = None
    dtype: str = "float64"
