"""The recipe for data of a given size and kind. benchmarks/ablation.py is the evidence for it."""

import math
from typing import Any

from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.targets import Classes, Numbers, Target
from fastmlp.errors import check_choice
from fastmlp.model.recipe import FULL_BATCH, Recipe, Settings

VERSION = 2  # of all that is chosen here, so that a sweep does not mix the trials of two
_FOR_FEWER_EPOCHS = {"activation": "gelu", "learning_rate": 0.005, "momentum": 0.8}
_FOR_ANY_SOLVER = (
    "hidden activation output dtype lam bins steps embedding min_count ensemble validation_fraction"
)
_RIDGE = {
    "linear": "ridge",
    "hidden": (),
    "epochs": 12,
    "patience": 2,
    "min_count": 2,
    "statistics": True,
    "calibrate": False,
}
_LASSO = {**_RIDGE, "linear": "lasso", "epochs": 8}
_ALSO_FOR_LINEAR = (
    "output loss_setting metric keep_best validation_fraction dtype autocast embedding statistics"
)
_MOST_LINEAR_OUTPUTS = 100

# The kinds of network for a table, as changes to `_USUAL`. Their epochs are for 6,000 rows.
_USUAL: dict[str, Any] = dict(
    activation="relu", steps=0, statistics=False, min_count=10, embedding_rate=0.3,
    learning_rate=0.02, epochs=21, batch_size=128, weight_decay=0.1,
)  # fmt: skip
_KINDS: dict[str, dict[str, Any]] = {
    # The first is also the kind of a plain average.
    "general": dict(
        hidden=(96, 48), activation="gelu", bins=6, statistics=True, min_count=30,
        embedding_rate=3.0, learning_rate=0.005, weight_decay=0.02,
    ),
    "smooth": dict(hidden=(96, 96), bins=1, embedding_rate=0.1, epochs=25, label_smoothing=0.0),
    "coarse": dict(
        hidden=(64, 64), activation="silu", bins=3, min_count=30,
        embedding_rate=3.0, learning_rate=0.007,
    ),
    "detailed": dict(
        hidden=(128, 128), activation="gelu", bins=12, epochs=25, batch_size=256
    ),
    "sharp": dict(hidden=(64, 64, 64), bins=24, steps=15, min_count=2),
}  # fmt: skip
_SMALL_KINDS, _FAST_KINDS = ("general", "detailed", "sharp"), ("general", "sharp")
_LENGTHS = {"fast": 0.45, "default": 1.0, "best": 2.0}  # of each run, by effort


def choose(
    encoder: MatrixEncoder | None,
    target: Target,
    shape: tuple[int, int],
    is_image: bool,
    effort: str,
    given: Settings,
) -> Recipe:
    """The automatic recipe for so many rows and columns, overridden by the user's settings.

    Data with no encoder yet is a table.
    """
    check_choice("effort", effort, _LENGTHS)
    is_regression, is_classes = isinstance(target, Numbers), isinstance(target, Classes)
    rows, columns = shape
    chosen: dict[str, Any] = {
        "activation": "relu",
        "output": "linear" if is_regression else "softmax" if is_classes else "sigmoid",
        "solver": "adam",
        "dtype": "float32",
        "lam": 0.0,
        "schedule": "linear",
        "beta2": 0.95,
        "label_smoothing": 0.1 if is_classes else 0.0,
        "calibrate": not is_regression,
    }
    if encoder is None:
        chosen |= _for_table(rows, columns, effort) | {"adapt": "epochs" not in given}
    else:
        if encoder.scaling is not None and encoder.scaling[0].any():
            chosen |= _for_pixels(rows, is_regression, is_image and is_classes, given)
            chosen |= {} if is_image else _for_matrix(rows, columns)
        else:
            chosen |= _for_sparse(rows)
        chosen |= _with_effort(chosen, effort)
    if (solver := given.get("solver", "adam")) != "adam":
        # The learning rate, dropout and weight decay were chosen for Adam.
        kept = _FOR_ANY_SOLVER.split()
        kept += [] if solver in (*FULL_BATCH, "gd") else ["epochs", "batch_size", "schedule"]
        chosen = {name: value for name, value in chosen.items() if name in kept}
    outputs = len(target.labels if isinstance(target, Classes) else target.columns)
    chosen["candidates"] = _candidates(chosen.get("candidates", []), outputs, given)
    return Recipe().updated({**chosen, **given})


def _candidates(kinds: list[Settings], outputs: int, given: Settings) -> list[Settings]:
    """Those that the user's settings leave.

    Whoever sets a network's layers or training wants a network, and whoever sets their number wants
    a plain average.
    """
    has_linear = given.keys() <= set(_ALSO_FOR_LINEAR.split()) and outputs <= _MOST_LINEAR_OUTPUTS
    candidates = [
        kind if "linear" in kind else {name: v for name, v in kind.items() if name not in given}
        for kind in kinds
        if has_linear or "linear" not in kind
    ]
    return [] if len(candidates) < 2 or given.keys() & {"ensemble", "linear"} else candidates


def for_words(rows: int, is_regression: bool) -> Recipe:
    """The recipe of the linear network on a text column's words.

    Adam would move a word that a class has once nearly as far as one that it always has.
    """
    return Recipe(
        hidden=(),
        activation="identity",
        solver="sgd",
        momentum=0.98,
        dtype="float32",
        lam=0.0,
        schedule="linear",
        epochs=_clipped(4, 8 * (rows / 10_000) ** -0.3, 20),
        batch_size=2 ** _clipped(4, math.log2(rows / 32), 10),
        learning_rate=0.3 if is_regression else 3.0,
        input_dropout=0.1,
    )


def for_scale(rows: int, like: Recipe) -> Recipe:
    """The recipe of a network that learns the size of a regression's errors. Its link is the log."""
    return Recipe(
        hidden=(32,),
        activation="relu",
        output="poisson",
        solver="adam",
        dtype=like.dtype,
        lam=0.0,
        schedule="linear",
        epochs=_clipped(4, 12 * (rows / 2000) ** -0.4, 20),
        batch_size=2 ** _clipped(5, math.log2(rows / 32), 8),
        learning_rate=0.01 if like.embedding else 0.003,
        weight_decay=0.1,
        embedding=min(like.embedding, 2),
        bins=4,
        min_count=30,
    )


def _clipped(low: float, value: float, high: float) -> int:
    return round(min(max(value, low), high))


def _validation_fraction(rows: int, most: int, least: int = 40) -> float:
    """A fifth of the rows, up to a limit. A fifth of very few would say nothing."""
    return min(0.2, most / rows) if rows >= least else 0.0


def _linear_models(rows: int, columns: int) -> list[Settings]:
    """Where columns are many for the rows, most may be noise, which the lasso leaves out."""
    return [_RIDGE, _LASSO] if columns > max(rows / 20, 20) else [_RIDGE]


def _for_table(rows: int, columns: int, effort: str) -> dict[str, Any]:
    """One fold of few rows cannot tell many kinds apart, so they get fewer kinds and more folds."""
    is_small, is_best = rows < 2500, effort == "best"
    names = _SMALL_KINDS if is_small and not is_best else _KINDS
    kinds = [_USUAL | _KINDS[name] for name in (_FAST_KINDS if effort == "fast" else names)]
    length = min((rows / 6000) ** -0.33, 1.5) * min(1, 100_000 / rows) ** 0.4
    for kind in kinds:
        kind["epochs"] = _clipped(2, kind["epochs"] * length * _LENGTHS[effort], 200)
        kind["batch_size"] = min(kind["batch_size"], 2 ** _clipped(5, math.log2(rows / 16), 8))
        kind["hidden"] = tuple(units * (1 + is_best) for units in kind["hidden"])
    return kinds[0] | {
        "embedding": 1 if columns > 256 else 4 if is_best or (is_small and columns <= 32) else 2,
        "candidates": kinds + _linear_models(rows, columns) * (is_small or effort != "fast"),
        "ensemble": 1 if effort == "fast" else 5 if is_small or is_best else 3,
        "finalists": 4 if is_best else 2,
        "validation_fraction": _validation_fraction(rows, 10_000, 15),
    }


def _with_effort(chosen: Settings, effort: str) -> dict[str, Any]:
    """For data that is no table."""
    epochs, ensemble = chosen["epochs"], chosen.get("ensemble", 1)
    if effort == "fast":
        return {"epochs": max(epochs // 3, 2), "ensemble": 1}
    return {"epochs": 2 * epochs, "ensemble": max(ensemble, 4)} if effort == "best" else {}


def _for_pixels(
    rows: int, is_regression: bool, are_labelled_images: bool, given: Settings
) -> dict[str, Any]:
    is_augmented, is_small = bool(given.get("augment")), rows < 10_000
    # Only here are bfloat16 and fewer epochs known to cost no accuracy, and to repay the compiling.
    has_many_images = are_labelled_images and not (is_small or is_augmented)
    usual = _clipped(2, (14 if has_many_images else 18) * (rows / 60_000) ** -0.5, 60)
    epochs = given.get("epochs", 3 * usual if is_augmented else usual)
    wants_best = not given.keys().isdisjoint(("metric", "patience", "validation_fraction"))
    is_brief = epochs * rows <= 300_000 and epochs <= 5
    return {
        "hidden": (256, 256),
        "epochs": epochs,
        "batch_size": 2 ** _clipped(5, math.log2(rows / 32), 7 if is_brief else 8),
        "learning_rate": 0.02 if is_brief else 0.003,
        "input_dropout": 0.0 if is_brief or is_regression or is_augmented else 0.1,
        "weight_decay": 0.05 if is_brief or is_augmented else 0.2,
        "ensemble": 2 if is_small else 1,
        # These few rows are for the curves and calibration. They are too few for early stopping.
        "validation_fraction": _validation_fraction(rows, 300) / (2 if rows < 3000 else 1),
        "keep_best": is_regression or wants_best,
        "autocast": has_many_images,
    } | (_FOR_FEWER_EPOCHS if has_many_images and not is_brief else {})


def _for_matrix(rows: int, columns: int) -> dict[str, Any]:
    """Columns on one scale that are no image. They overfit as tables do, so they stop early too."""
    return {
        "ensemble": 6 if rows < 10_000 else 2 if rows <= 100_000 else 1,
        "validation_fraction": _validation_fraction(rows, 6000) / 1.2,
        "keep_best": True,
        "candidates": [{}, *_linear_models(rows, columns)],
    }


def _for_sparse(rows: int) -> dict[str, Any]:
    return {
        "hidden": (64,),
        "epochs": _clipped(4, 10 * (rows / 10_000) ** -0.5, 40),
        "batch_size": 2 ** _clipped(5, math.log2(rows / 32), 9),
        "learning_rate": 0.005,
        "dropout": 0.2,
        "input_dropout": 0.1,
        "weight_decay": 0.05,
        "validation_fraction": _validation_fraction(rows, 4000) / 2,
    }
