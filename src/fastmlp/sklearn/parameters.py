"""Checking parameters against scikit-learn's own constraints."""

import functools

from sklearn.utils._param_validation import validate_parameter_constraints

from fastmlp.model.adapters import MLP


def _check(cls: MLP, name: str, value: object) -> None:
    validate_parameter_constraints(cls._parameter_constraints, {name: value}, cls.__name__)


# Checking every parameter anew would add 5% to a small fit, and more to a `partial_fit`.
_check_once = functools.lru_cache(1024, typed=True)(_check)


def check_parameters(mlp: MLP) -> None:
    """Raise scikit-learn's `InvalidParameterError` if any parameter is out of range."""
    for name, value in vars(mlp).items():
        if name in mlp._parameter_constraints:
            is_scalar = value is None or isinstance(value, (str, int, float))
            (_check_once if is_scalar else _check)(mlp.__class__, name, value)


def hidden_sizes(mlp: MLP) -> list[int]:
    """`hidden_layer_sizes` as a list."""
    given = mlp.hidden_layer_sizes
    sizes = list(given) if hasattr(given, "__iter__") else [given]
    if any(size <= 0 for size in sizes):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {sizes}.")
    return sizes
