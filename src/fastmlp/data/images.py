"""How a row of numbers is laid out as an image."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastmlp.arrays import Array, is_sparse
from fastmlp.data.table import Table
from fastmlp.errors import check_choice

_SMALLEST_SIDE = 8  # smaller square numbers of columns are more often tables
_LEAST_PIXELS = 256


@dataclass(frozen=True)
class ImageShape:
    """An image's shape, and whether a row lists its pixels by rows ("C") or by columns ("F")."""

    height: int
    width: int
    order: str = "C"

    def __post_init__(self) -> None:
        check_choice("the pixel order", self.order, "CF")
        if min(self.height, self.width) < 1:
            raise ValueError(f"an image cannot be {self.height}x{self.width}")

    @classmethod
    def square(cls, pixels: int, order: str = "C") -> Self | None:
        """The square image with this many pixels, if there is a plausible one."""
        side = math.isqrt(pixels)
        return cls(side, side, order) if side * side == pixels and side >= _SMALLEST_SIDE else None

    def check(self, columns: int) -> Self:
        """This layout, or an error if rows of this length are not such images."""
        if columns != self.height * self.width:
            raise ValueError(f"{columns} columns cannot be an image of {self.height}x{self.width}")
        return self

    def upright(self, rows: ArrayLike) -> Array:
        """Rows of pixels as an array of (height, width) images."""
        rows = np.asarray(rows)
        self.check(rows.shape[-1])
        if self.order == "C":
            return rows.reshape(-1, self.height, self.width)
        return rows.reshape(-1, self.width, self.height).transpose(0, 2, 1)

    def flatten(self, images: Array) -> Array:
        """The reverse of `upright`."""
        images = images if self.order == "C" else images.transpose(0, 2, 1)
        return images.reshape(len(images), self.height * self.width)


def find_image_shape(table: Table, order: str = "C") -> ImageShape | None:
    """The square images that a table's rows are, if they look like images."""
    if is_sparse(table.data) or not (square := ImageShape.square(table.width, order)):
        return None
    X = table.take(slice(None, None, 1 + table.rows // 200)).matrix()
    return square if X is not None and _looks_like_pixels(X, square.width) else None


def _looks_like_pixels(X: Array, side: int) -> bool:
    """Whether most columns span much the same range, and neighbours in both directions move together."""
    X = X.astype(np.float64)
    ranges = np.ptp(X, axis=0)
    if not np.isfinite(ranges).all() or not ranges.any():
        return False
    X -= X.mean(axis=0)
    are_alike = np.median(ranges[ranges > 0]) >= ranges.max() / 3
    beside, far, below = (
        (X[:, lag:] * X[:, :-lag]).mean() / (X * X).mean() for lag in (1, side // 2, side)
    )
    return bool(are_alike and beside > 0.15 and below > far + 0.1)


def has_pixel_values(X: Array) -> bool:
    """Whether a wide matrix holds shades of up to 8 bits, in whatever order its columns are."""
    if X.shape[1] < _LEAST_PIXELS:
        return False
    sample = X[:: 1 + len(X) // 200]
    levels, tops = np.unique(sample[:: 1 + sample.size // 50_000]), sample.max(axis=0)
    return bool(
        16 <= len(levels) <= 256 and levels[0] >= 0 and np.median(tops[tops > 0]) >= tops.max() / 2
    )
