"""Plots of pictures: examples, mistakes, and what the hidden units look for."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from fastmlp.data.images import ImageShape
from fastmlp.data.table import as_table
from fastmlp.encoding.targets import Classes
from fastmlp.model import Model
from fastmlp.network import Network
from fastmlp.report.style import MISTAKE, Plot, distinct


def plot_pictures(
    X: ArrayLike,
    shape: tuple[int, int] | None = None,
    order: str = "C",
    *,
    columns: int | None = None,
    most: int = 100,
) -> Figure:
    """The first rows of X as pictures, square unless `shape` says otherwise.

    `order` is "C" for pixels listed row by row, and "F" for column by column as in the exercise.
    """
    rows = np.atleast_2d(X)[:most]
    return _mosaic(_layout(rows.shape[1], shape, order).upright(rows), "gray_r", columns)


def plot_mistakes(model: Model, X: Any, y: ArrayLike, most: int = 24, columns: int = 8) -> Figure:
    """The wrongly read pictures that the model was surest of, each captioned true → predicted."""
    if model.picture is None or not isinstance(model.target, Classes):
        raise ValueError("the model is not a classifier of pictures")
    P, truth = model.predict_proba(X), model.target.encode(y)
    wrong = np.flatnonzero(P.argmax(axis=1) != truth)
    worst = wrong[np.argsort(-P[wrong].max(axis=1), kind="stable")[:most]]
    if not len(worst):
        figure = Plot(figsize=(3, 0.6))
        figure.text(0.5, 0.5, "No mistakes", ha="center", va="center")
        return figure
    shown = np.union1d(truth[worst], P[worst].argmax(axis=1)).tolist()
    names = dict(zip(shown, distinct([model.target.names[k] for k in shown], 10), strict=True))
    gap = " " if max(map(len, names.values())) <= 3 else "\n"
    captions = [f"{names[truth[i]]}{gap}→ {names[P[i].argmax()]}\n{P[i].max():.0%}" for i in worst]
    images = model.picture.upright(model.inputs(as_table(X).take(worst), warn=False))
    return _mosaic(images, "gray_r", min(columns, len(worst)), captions)


def plot_hidden_units(
    model: Any,
    shape: tuple[int, int] | None = None,
    order: str | None = None,
    *,
    most: int = 100,
) -> Figure:
    """Each first-layer unit's weights, without its bias, as a picture on a scale of its own.

    Red pixels excite the unit and blue ones inhibit it. `model` is a `Network`, a `Model` or a
    fitted estimator. The pixel order is the model's own; for a bare `Network` it is the
    exercise's, "F", and otherwise NumPy's, "C".
    """
    model, known = getattr(model, "model_", model), None
    if isinstance(model, Model):
        W, known = model.networks[0].layers[0][1:], model.picture
    else:
        W = model.layers[0][1:] if isinstance(model, Network) else model.coefs_[0]
    order = order or (known.order if known else "F" if isinstance(model, Network) else "C")
    picture = replace(known, order=order) if known and not shape else _layout(len(W), shape, order)
    units = W.T[:most] / np.maximum(np.abs(W.T[:most]).max(axis=1, keepdims=True), 1e-30)
    return _mosaic(picture.upright(units), "RdBu_r", limits=(-1, 1))


def _layout(pixels: int, shape: tuple[int, int] | None, order: str) -> ImageShape:
    side = math.isqrt(pixels)
    if shape is None and side * side != pixels:
        raise ValueError(f"{pixels} pixels are not a square; give the pictures' shape")
    return ImageShape(*(shape or (side, side)), order)


def _mosaic(
    images: NDArray[Any],
    colours: str,
    columns: int | None = None,
    captions: Sequence[str] = (),
    limits: tuple[float, float] | None = None,
) -> Figure:
    """Many images as one, which is far quicker to draw than an axes for each."""
    count, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    across = width + max(1, width // (5 if captions else 12))
    inches = min(1.05 if captions else 0.62, 8.4 / columns) / across
    down = height + max(1, math.ceil(0.17 * lines / inches) + width // 12)
    canvas = np.full((math.ceil(count / columns) * down, columns * across), np.nan)
    figure = Plot(figsize=(canvas.shape[1] * inches, canvas.shape[0] * inches))
    axes = figure.add_axes((0, 0, 1, 1))
    for i, image in enumerate(images):
        top, left = i // columns * down, i % columns * across + (across - width) // 2
        canvas[top : top + height, left : left + width] = image
        if captions:
            middle = left + width / 2 - 0.5
            axes.text(
                middle, top + height, captions[i], ha="center", va="top", size=9, color=MISTAKE
            )
    low, high = limits or np.percentile(images, [10, 100])
    palette = colormaps[colours].with_extremes(bad="white")
    axes.imshow(canvas, cmap=palette, vmin=low, vmax=high, interpolation="none")
    axes.set_axis_off()
    return figure
