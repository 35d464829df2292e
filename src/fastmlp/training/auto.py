"""The recipe for data of a given size and kind. benchmarks/ablation.py is the evidence for it."""

import math
from typing import Any

from fastmlp.encoding.encoders import Encoder, TableEncoder
from fastmlp.encoding.targets import Classes, Numbers, Target
from fastmlp.model.recipe import FULL_BATCH, Recipe, Settings

BINS = 16
_FOR_FEWER_EPOCHS = {"activation": "gelu", "learning_rate": 0.005, "momentum": 0.8}
_FOR_ANY_SOLVER = "hidden activation output dtype lam bins steps ensemble validation_fraction"


def choose(encoder: Encoder, target: Target, rows: int, is_image: bool, given: Settings) -> Recipe:
    """The automatic recipe, overridden by the settings that the user has given."""
    is_regression, is_classes = isinstance(target, Numbers), isinstance(target, Classes)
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
    if isinstance(encoder, TableEncoder):
        chosen |= _for_table(rows, is_regression)
    elif encoder.scaling is not None and encoder.scaling[0].any():
        chosen |= _for_pixels(rows, is_regression, is_image and is_classes, given)
        chosen |= {} if is_image else _for_matrix(rows)
    else:
        chosen |= _for_sparse(rows)
    if (solver := given.get("solver", "adam")) != "adam":
        # The learning rate, dropout and weight decay were chosen for Adam.
        kept = _FOR_ANY_SOLVER.split()
        kept += [] if solver in (*FULL_BATCH, "gd") else ["epochs", "batch_size", "schedule"]
        chosen = {name: value for name, value in chosen.items() if name in kept}
    return Recipe().updated({**chosen, **given})


def _clipped(low: float, value: float, high: float) -> int:
    return round(min(max(value, low), high))


def _validation_fraction(rows: int, most: int) -> float:
    """A fifth of the rows, up to a limit. A fifth of very few would say nothing."""
    return min(0.2, most / rows) if rows >= 40 else 0.0


def _for_table(rows: int, is_regression: bool) -> dict[str, Any]:
    return {
        "hidden": (128, 128) if is_regression else (128, 128, 128),
        "bins": BINS,
        "steps": 15,
        "epochs": _clipped(4, 100 * (rows / 5000) ** -0.33 * min(1, 100_000 / rows) ** 0.4, 100),
        "batch_size": 2 ** _clipped(5, math.log2(rows / 16), 8),
        "learning_rate": 0.01 if is_regression else 0.02,
        "dropout": 0.05,
        "weight_decay": 0.1,
        "ensemble": 6 if rows <= 100_000 else 2,
        "validation_fraction": _validation_fraction(rows, 20_000) / 1.2,
    }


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


def _for_matrix(rows: int) -> dict[str, Any]:
    """Columns on one scale that are no image. They overfit as tables do, so they stop early too."""
    return {
        "ensemble": 6 if rows < 10_000 else 2 if rows <= 100_000 else 1,
        "validation_fraction": _validation_fraction(rows, 6000) / 1.2,
        "keep_best": True,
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
