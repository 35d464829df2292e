"""Plots of images: examples, mistakes, and what the hidden units look for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from fastmlp.arrays import Array, TableLike
from fastmlp.data.images import ImageShape
from fastmlp.data.table import as_table
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.targets import Classes
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.nn.network import Network
from fastmlp.report.style import MISTAKE, Plot, Responsive, distinct


def plot_pictures(
    X: ArrayLike,
    shape: tuple[int, int] | None = None,
    order: str = "C",
    *,
    columns: int | None = None,
    most: int = 100,
) -> Figure:
    """The first rows of X as images, square unless `shape` says otherwise.

    `order` is "C" for pixels listed row by row, and "F" for column by column as in the exercise.
    """
    rows = np.atleast_2d(X)[:most]
    return _image_grid(_layout(rows.shape[1], shape, order).upright(rows), "gray_r", columns)


def plot_mistakes(
    model: ModelLike, X: TableLike, y: TableLike, most: int = 24, columns: int = 8
) -> Figure:
    """The images that were most confidently misclassified, each captioned true → predicted."""
    model = as_model(model)
    is_matrix = isinstance(model.encoder, MatrixEncoder)
    layout = model.image_shape or (ImageShape.square(model.encoder.width) if is_matrix else None)
    if layout is None or not isinstance(model.target, Classes):
        raise ValueError("the model is not a classifier of images")
    P, y_true = model.predict_proba(X), model.target.encode(y)
    wrong = np.flatnonzero(P.argmax(axis=1) != y_true)
    worst = wrong[np.argsort(-P[wrong].max(axis=1), kind="stable")[:most]]
    if not len(worst):
        figure = Plot(figsize=(3, 0.6))
        figure.text(0.5, 0.5, "No mistakes", ha="center", va="center")
        return figure
    shown = np.union1d(y_true[worst], P[worst].argmax(axis=1)).tolist()
    names = dict(zip(shown, distinct([model.target.names[k] for k in shown], 10), strict=True))
    gap = " " if max(map(len, names.values())) <= 3 else "\n"
    captions = [f"{names[y_true[i]]}{gap}→ {names[P[i].argmax()]}\n{P[i].max():.0%}" for i in worst]
    images = layout.upright(model.inputs(as_table(X).take(worst), warn=False))
    return _image_grid(images, "gray_r", min(columns, len(worst)), captions)


def responsive_mistakes(model: ModelLike, X: TableLike, y: TableLike) -> Responsive:
    """`plot_mistakes` for a page, with fewer images on a phone."""
    return Responsive(plot_mistakes(model, X, y), lambda: plot_mistakes(model, X, y, 12, 4))


def plot_hidden_units(
    model: ModelLike,
    shape: tuple[int, int] | None = None,
    order: str | None = None,
    *,
    most: int = 100,
) -> Figure:
    """Each first-layer unit's weights, without its bias, as an image on a scale of its own.

    Red pixels excite the unit and blue ones inhibit it. The pixel order is the model's own; for a
    bare `Network` it is the exercise's, "F", and otherwise NumPy's, "C".
    """
    default_order = "F" if isinstance(model, Network) else "C"
    model = as_model(model)
    W, known = model.networks[0].weights[0][1:], model.image_shape
    order = order or (known.order if known else default_order)
    layout = replace(known, order=order) if known and not shape else _layout(len(W), shape, order)
    units = W.T[:most] / np.maximum(np.abs(W.T[:most]).max(axis=1, keepdims=True), 1e-30)
    return _image_grid(layout.upright(units), "RdBu_r", limits=(-1, 1))


def _layout(pixels: int, shape: tuple[int, int] | None, order: str) -> ImageShape:
    side = math.isqrt(pixels)
    if shape is None and side * side != pixels:
        raise ValueError(f"{pixels} pixels are not a square; give the images' shape")
    return ImageShape(*(shape or (side, side)), order)


def _image_grid(
    images: Array,
    cmap: str,
    columns: int | None = None,
    captions: Sequence[str] = (),
    limits: tuple[float, float] | None = None,
) -> Figure:
    """Many images as one, which is far quicker to draw than an axes for each."""
    count, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    cell_width = width + max(1, width // (5 if captions else 12))
    inches = min(1.05 if captions else 0.62, 8.4 / columns) / cell_width
    cell_height = height + max(1, math.ceil(0.17 * lines / inches) + width // 12)
    canvas = np.full((math.ceil(count / columns) * cell_height, columns * cell_width), np.nan)
    figure = Plot(figsize=(canvas.shape[1] * inches, canvas.shape[0] * inches))
    axes = figure.add_axes((0, 0, 1, 1))
    for i, image in enumerate(images):
        top = i // columns * cell_height
        left = i % columns * cell_width + (cell_width - width) // 2
        canvas[top : top + height, left : left + width] = image
        if captions:
            x, y = left + width / 2 - 0.5, top + height
            axes.text(x, y, captions[i], ha="center", va="top", size=9, color=MISTAKE)
    low, high = limits or np.percentile(images, [10, 100])
    palette = colormaps[cmap].with_extremes(bad="white")
    axes.imshow(canvas, cmap=palette, vmin=low, vmax=high, interpolation="none")
    axes.set_axis_off()
    return figure
