"""How to train, as plain data."""

import operator
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from fastmlp.errors import check_choice, check_positive, check_range, preview
from fastmlp.nn.embedding import WIDTHS
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.schedules import SCHEDULES

type Settings = Mapping[str, Any]  # some of a recipe's fields, by name
FULL_BATCH = ("lbfgs", "cg", "tnc")
# Each first-order solver's update rule, and its default learning rate, beta1 and beta2.
FIRST_ORDER = {
    "gd": ("momentum", 1.0, 0.0, 0.0),
    "sgd": ("momentum", 0.1, 0.9, 0.0),
    "adam": ("adam", 0.003, 0.9, 0.999),
    "rmsprop": ("rmsprop", 0.003, 0.0, 0.9),
}
SOLVERS = (*FULL_BATCH, *FIRST_ORDER)
_FIRST_ORDER_ONLY = (
    "batch_size learning_rate momentum schedule weight_decay dropout input_dropout "
    "label_smoothing augment"
)
_FRACTIONS = "momentum beta2 dropout input_dropout label_smoothing validation_fraction"
_SHARED = (
    "output loss_setting dtype embedding ensemble validation_fraction candidates finalists augment"
)
_UNUSED = dict.fromkeys(FULL_BATCH, _FIRST_ORDER_ONLY.split()) | {
    "gd": ["batch_size", "augment"],
    "rmsprop": ["momentum"],
}


@dataclass(frozen=True)
class Recipe:
    """Every setting of a training run; docs/estimators.md explains each.

    The defaults are the classic exercise's. A learning rate, batch size, momentum or beta2 of None is
    the solver's usual one.
    """

    hidden: tuple[int, ...] = (25,)
    activation: str | tuple[str, ...] = "sigmoid"
    output: str = "sigmoid"
    loss_setting: float | None = None
    solver: str = "lbfgs"
    epochs: int = 200
    lam: float = 1.0
    tolerance: float = 1e-6
    batch_size: int | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    beta2: float | None = None
    schedule: str = "constant"
    weight_decay: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    label_smoothing: float = 0.0
    augment: float = 0.0
    ensemble: int = 1
    validation_fraction: float = 0.0
    metric: str = "loss"
    keep_best: bool = True
    patience: int | None = None
    calibrate: bool = False
    bins: int = 0
    steps: int = 0
    dtype: str = "float64"
    autocast: bool = False
    embedding: int = 0
    embedding_rate: float = 1.0
    min_count: int = 1
    statistics: bool = False
    linear: str | None = None
    candidates: tuple[Settings, ...] = field(default=(), hash=False)
    finalists: int = 3
    adapt: bool = False

    def __new__(cls, *in_order: Any, **by_name: Any) -> Self:
        recipe = super().__new__(cls)
        given = {*by_name, *(each.name for each in fields(cls)[: len(in_order)])}
        vars(recipe)["_is_partial"] = not given >= {"hidden", "activation", "solver"}
        return recipe

    def warn_if_partial(self) -> None:
        """Someone who gives only a few fields probably expects the others to be chosen for them."""
        if vars(self)["_is_partial"]:
            warnings.warn(
                f"this Recipe takes its other settings from the classic exercise ({self.hidden} "
                f"{self.activation} units, {self.solver}), not from the data. To change some automatic "
                "settings, give a dict; to keep this, name its hidden, activation and solver.",
                stacklevel=6,
            )

    def __post_init__(self) -> None:
        hidden: Any = self.hidden if np.iterable(self.hidden) else [self.hidden]
        object.__setattr__(self, "hidden", tuple(map(operator.index, hidden)))
        if not isinstance(self.activation, str):
            object.__setattr__(self, "activation", tuple(self.activation))
        check_choice("solver", self.solver, SOLVERS)
        check_choice("embedding", self.embedding, (0, *WIDTHS))
        check_choice("linear", self.linear, (None, "ridge", "lasso"))
        check_positive("embedding_rate", self.embedding_rate)
        check_choice("schedule", self.schedule, SCHEDULES)
        for name in ("keep_best", "calibrate", "autocast", "statistics", "adapt"):
            check_choice(name, getattr(self, name), (False, True))
        for name in ("epochs", "batch_size", "ensemble", "patience", "min_count", "finalists"):
            if getattr(self, name) is not None:
                check_range(name, operator.index(getattr(self, name)), 1)
        for name in _FRACTIONS.split():
            check_range(name, getattr(self, name) or 0, 0, 1)
        for name in ("lam", "tolerance", "weight_decay", "bins", "steps", "augment"):
            check_range("lambda" if name == "lam" else name, getattr(self, name), 0)
        if self.learning_rate is not None:
            check_positive("the learning rate", self.learning_rate)
        for name in _UNUSED.get(self.solver, ()):
            if getattr(self, name) != getattr(Recipe, name):
                raise ValueError(f"the solver {self.solver} has no {name}; adam has")
        if self.linear and self.hidden:
            raise ValueError("a linear model has no hidden layers; give hidden=()")
        candidates = tuple(
            {name: tuple(v) if isinstance(v, list) else v for name, v in dict(changes).items()}
            for changes in self.candidates
        )
        object.__setattr__(self, "candidates", candidates)
        if shared := {name for changes in candidates for name in changes} & set(_SHARED.split()):
            raise ValueError(f"all candidates must have the same {preview(sorted(shared))}")

    def candidate(self, number: int) -> Self:
        """The recipe of one candidate, or this one if there are none."""
        if not self.candidates:
            return self
        return self.updated({"candidates": (), **self.candidates[number]})

    @property
    def members(self) -> list[Self]:
        """The recipe of every candidate."""
        return [self.candidate(number) for number in range(len(self.candidates) or 1)]

    def updated(self, settings: Settings) -> Self:
        """This recipe with some settings changed. None leaves a setting as it is."""
        check_fields(settings)
        given = {name: value for name, value in settings.items() if value is not None}
        return replace(self, **given)


def check_fields(settings: Settings) -> None:
    """Raise if any name is no field of a recipe."""
    if unknown := set(settings) - {each.name for each in fields(Recipe)}:
        raise ValueError(f"a recipe has no setting {preview(sorted(unknown))}")


def classic_recipe(is_regression: bool) -> Recipe:
    """The exercise's."""
    return Recipe(output="linear" if is_regression else "sigmoid")


def loss_settings(loss: str | None, quantile: float | None) -> Settings:
    """A regression loss as fields of a recipe. A quantile alone implies its loss."""
    if quantile is not None and loss not in (None, "quantile"):
        raise ValueError(f"a quantile needs the loss 'quantile', not {loss!r}")
    loss = "quantile" if quantile is not None else loss
    outputs = {out.regression_name: name for name, out in OUTPUTS.items() if out.regression_name}
    if loss is not None:
        check_choice("loss", loss, outputs)
    return {"output": loss and outputs[loss], "loss_setting": quantile}
