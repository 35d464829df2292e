"""Data augmentation: each epoch sees the images shifted, rotated, scaled, sheared and warped anew."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.arrays import Array
from fastmlp.backend import Distorter, Examples
from fastmlp.data.images import ImageShape
from fastmlp.errors import check_range
from fastmlp.training.loaders import Block

# The most of each at strength 1: fractions of a side, radians, and for strokes, pixels.
_AMOUNTS = {
    "shift": 0.03,
    "rotation": 0.2,
    "scale": 0.12,
    "shear": 0.15,
    "elastic": 0.028,
    "stroke": 0.4,
}
_BLOCK_BYTES = 2**22


def _distorter(shape: ImageShape, strength: float) -> Distorter:
    check_range("the strength of distortion", strength, 0, 4)
    # Distortions treat both axes alike, so the order of pixels only swaps the sides.
    height, width = (shape.height, shape.width)[:: 1 if shape.order == "C" else -1]
    if min(height, width) < 4 or height * width > 2**22:
        raise ValueError(f"images of {shape.height}x{shape.width} cannot be distorted")
    return Distorter(height, width, **{name: strength * most for name, most in _AMOUNTS.items()})


def _as_bytes(X: Array) -> tuple[NDArray[np.uint8], float, float]:
    """Pixels at 8 bits, and the offset and unit that give their values back."""
    if X.dtype == np.uint8:
        return X, 0.0, 1.0
    low = float(X.min())
    unit = (float(X.max()) - low) / 255 or 1.0
    if not np.isfinite(unit):
        raise ValueError("images must be finite numbers")
    return np.rint((X - low) / unit).astype(np.uint8), low, unit


def distort(images: ArrayLike, strength: float = 1.0, seed: int = 0) -> Array:
    """A stack of (height, width) images as training with `augment=strength` would see them."""
    stack = np.asarray(images)
    if stack.ndim != 3 or not len(stack):
        raise ValueError(f"images must have the shape (count, height, width), not {stack.shape}")
    pixels, low, unit = _as_bytes(stack.reshape(len(stack), -1))
    distorter = _distorter(ImageShape(*stack.shape[1:]), strength)
    out = distorter(pixels, np.arange(len(stack)), seed).reshape(stack.shape)
    return out if stack.dtype == np.uint8 else low + unit * out


class Augmenter:
    """Turns an epoch's blocks into smaller ones of distorted images, in whole batches."""

    def __init__(self, shape: ImageShape, strength: float, batch_size: int) -> None:
        self._distorter = _distorter(shape, strength)
        self._step = batch_size * max(1, _BLOCK_BYTES // (shape.height * shape.width * batch_size))
        self._source: Examples | None = None  # whose pixels were last converted to bytes

    def __call__(self, blocks: Iterable[Block], random: np.random.Generator) -> Iterator[Block]:
        for examples, order in blocks:
            if self._source is not examples:
                self._source, self._bytes = examples, _as_bytes(examples.X)
            pixels, low, unit = self._bytes
            plain = np.repeat([[0], [1]], pixels.shape[1], axis=1)
            centre, scale = plain if examples.scaling is None else examples.scaling
            scaling = np.stack([(centre - low) / unit, scale * unit])
            for top in range(0, len(order), self._step):
                rows = order[top : top + self._step]
                X = self._distorter(pixels, rows, int(random.integers(2**62)))
                yield examples.subset(rows, X, scaling), np.arange(len(rows))
