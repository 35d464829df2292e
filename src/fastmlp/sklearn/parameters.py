"""The values that each of scikit-learn's parameters may take."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[Callable[[Any], Any], str]


class InvalidParameterError(ValueError, TypeError):
    """Both kinds, like scikit-learn's error of this name."""


def _among(*choices: str) -> Rule:
    return lambda x: isinstance(x, str) and x in choices, f"a str among {set(choices)}"


def _real(test: Callable[[Any], bool], interval: str) -> Rule:
    return lambda x: isinstance(x, Real) and test(x), f"a float in the range {interval}"


def _is_count(x: Any, least: int = 1) -> bool:
    return isinstance(x, Integral) and int(x) >= least


def _is_seed(x: Any) -> bool:
    return x is None or isinstance(x, np.random.RandomState) or (_is_count(x, 0) and x < 2**32)


_COUNT: Rule = _is_count, "an int in the range [1, inf)"
_FLAG: Rule = lambda x: isinstance(x, bool | np.bool_), "a bool"
_NOT_NEGATIVE = _real(lambda x: 0 <= x < math.inf, "[0, inf)")
_POSITIVE = _real(lambda x: 0 < x < math.inf, "(0, inf)")
_SHARE = _real(lambda x: 0 <= x < 1, "[0, 1)")

_RULES: dict[str, Rule] = {
    "loss": _among("squared_error", "poisson"),
    "hidden_layer_sizes": (
        lambda x: _is_count(x) or (hasattr(x, "__iter__") and not isinstance(x, str)),
        "an array-like or an int in the range [1, inf)",
    ),
    "activation": _among("identity", "logistic", "tanh", "relu"),
    "solver": _among("lbfgs", "sgd", "adam"),
    "alpha": _NOT_NEGATIVE,
    "batch_size": (
        lambda x: _is_count(x) or (isinstance(x, str) and x == "auto"),
        "'auto' or an int in the range [1, inf)",
    ),
    "learning_rate": _among("constant", "invscaling", "adaptive"),
    "learning_rate_init": _POSITIVE,
    "power_t": _NOT_NEGATIVE,
    "max_iter": _COUNT,
    "shuffle": _FLAG,
    "random_state": (_is_seed, "an int in the range [0, 2**32), a RandomState or None"),
    "tol": _NOT_NEGATIVE,
    "verbose": (lambda x: _is_count(x, 0) or isinstance(x, np.bool_), "an int from 0 or a bool"),
    "warm_start": _FLAG,
    "momentum": _real(lambda x: 0 <= x <= 1, "[0, 1]"),
    "nesterovs_momentum": _FLAG,
    "early_stopping": _FLAG,
    "validation_fraction": _SHARE,
    "beta_1": _SHARE,
    "beta_2": _SHARE,
    "epsilon": _POSITIVE,
    "n_iter_no_change": (
        lambda x: _is_count(x) or (isinstance(x, Real) and x == math.inf),
        "an int in the range [1, inf) or inf",
    ),
    "max_fun": _COUNT,
}


def check_parameters(estimator: Any) -> None:
    """Raise if any of an estimator's parameters is out of range."""
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name][0](value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{_RULES[name][1]}. Got {value!r} instead."
            )


def hidden_sizes(given: Any) -> list[int]:
    """`hidden_layer_sizes` as a list."""
    sizes = list(given) if hasattr(given, "__iter__") else [given]
    if any(size <= 0 for size in sizes):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {sizes}.")
    return sizes
