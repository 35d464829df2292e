"""The errors that are the input's fault or the settings', not the program's."""

from collections.abc import Collection


class DivergenceError(ValueError):
    """Training made the loss or the weights infinite or NaN."""

    def __init__(self, message: str, epoch: int = 0) -> None:
        super().__init__(message)
        self.epoch = epoch


def check_choice(what: str, value: object, choices: Collection[object]) -> None:
    """Raise unless `value` is among `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{what} must be one of {', '.join(map(str, choices))}; got {value!r}")


def check_range(what: str, value: float, low: float, high: float = float("inf")) -> None:
    """Raise unless `low <= value < high`."""
    if not low <= value < high:
        below = "finite" if high == float("inf") else f"under {high}"
        raise ValueError(f"{what} must be at least {low} and {below}; got {value!r}")


def check_positive(what: str, value: float) -> None:
    """Raise unless `value` is above 0 and finite."""
    if not 0 < value < float("inf"):
        raise ValueError(f"{what} must be above 0 and finite; got {value!r}")


class PoorFitWarning(UserWarning):
    """Training ended without an error, but the model is of little use."""
