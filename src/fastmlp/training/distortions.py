"""New pictures from old ones in every epoch: shifted, turned, scaled, sheared, warped and re-inked."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.data.images import ImageShape
from fastmlp.engine import memory, threads
from fastmlp.errors import check_range
from fastmlp.kernels.crew import Seat
from fastmlp.kernels.distort import Distortion, run_distortion
from fastmlp.training.supply import Block

# The most of each at strength 1: shares of a side, radians, and for strokes, pixels.
_AMOUNTS = {
    "shift": 0.03,
    "rotation": 0.2,
    "scale": 0.12,
    "shear": 0.15,
    "elastic": 0.028,
    "stroke": 0.4,
}
_SMOOTHNESS = 0.17  # of the elastic warp, as a share of a side
_FIELDS = 64
_BLOCK_BYTES = 2**22


@functools.lru_cache(4)
def _fields(height: int, width: int) -> NDArray[np.float32]:
    """Each pixel's two coordinates from the centre, then smooth random fields of deviation 1."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).normal(size=(_FIELDS, height, width))
    smooth = gaussian_filter(noise, (0, _SMOOTHNESS * height, _SMOOTHNESS * width), mode="wrap")
    smooth -= smooth.mean(axis=(1, 2), keepdims=True)
    y, x = np.mgrid[:height, :width]
    fields = memory.matrix(2 + _FIELDS, height * width, np.float32)
    fields[:] = np.reshape(
        [x - (width - 1) / 2, y - (height - 1) / 2, *smooth / smooth.std()], fields.shape
    )
    return fields


class Distorter:
    """Distorts rows of bytes that are pictures of one layout."""

    def __init__(self, picture: ImageShape, strength: float) -> None:
        check_range("the strength of distortion", strength, 0, 4)
        # Distortions treat both axes alike, so the order of pixels only swaps the sides.
        height, width = (picture.height, picture.width)[:: 1 if picture.order == "C" else -1]
        if min(height, width) < 4 or height * width > 2**22:
            raise ValueError(f"pictures of {picture.height}x{picture.width} cannot be distorted")
        amounts = {name: strength * amount for name, amount in _AMOUNTS.items()}
        self._job = Distortion(
            height=height, width=width, fields=_fields(height, width), seats=[], **amounts
        )

    def __call__(
        self, pixels: NDArray[np.uint8], rows: NDArray[np.int64], seed: int
    ) -> NDArray[np.uint8]:
        """A distorted copy of these rows."""
        job, count = self._job, threads.count_for(len(rows) * pixels.shape[1] // 50_000)
        if len(job.seats) < count:
            job.seats = [Seat() for _ in range(count)]
            job.scratch = memory.matrix(count, pixels.shape[1], np.uint8)
        job.pixels, job.rows, job.seed = np.ascontiguousarray(pixels), rows, seed
        job.out = np.empty((len(rows), pixels.shape[1]), np.uint8)
        threads.run(run_distortion[np.dtype(np.float32)], (job,), count)
        return job.out


def _as_bytes(X: NDArray[Any]) -> tuple[NDArray[np.uint8], float, float]:
    """Pixels at 8 bits, and the offset and unit that give their values back."""
    if X.dtype == np.uint8:
        return X, 0.0, 1.0
    low = float(X.min())
    unit = (float(X.max()) - low) / 255 or 1.0
    if not np.isfinite(unit):
        raise ValueError("pictures must be finite numbers")
    return np.rint((X - low) / unit).astype(np.uint8), low, unit


def distort(images: ArrayLike, strength: float = 1.0, seed: int = 0) -> NDArray[Any]:
    """A stack of (height, width) images as training with `augment=strength` would see them."""
    stack = np.asarray(images)
    if stack.ndim != 3 or not len(stack):
        raise ValueError(f"images must have the shape (count, height, width), not {stack.shape}")
    pixels, low, unit = _as_bytes(stack.reshape(len(stack), -1))
    out = Distorter(ImageShape(*stack.shape[1:]), strength)(
        pixels, np.arange(len(stack)), seed
    ).reshape(stack.shape)
    return out if stack.dtype == np.uint8 else low + unit * out


class Augmenter:
    """Turns an epoch's blocks into smaller ones of distorted pictures, in whole batches."""

    def __init__(self, picture: ImageShape, strength: float, batch_size: int) -> None:
        self._distorter = Distorter(picture, strength)
        self._step = batch_size * max(
            1, _BLOCK_BYTES // (picture.height * picture.width * batch_size)
        )
        self._last: Any = None, None

    def __call__(self, blocks: Iterable[Block], random: np.random.Generator) -> Iterator[Block]:
        for examples, order in blocks:
            if self._last[0] is not examples:
                self._last = examples, _as_bytes(examples.X)
            pixels, low, unit = self._last[1]
            centre, scale = vars(examples.source).get(
                "scaling", np.repeat([[0], [1]], pixels.shape[1], axis=1)
            )
            scaling = np.stack([(centre - low) / unit, scale * unit])
            for top in range(0, len(order), self._step):
                rows = order[top : top + self._step]
                X = self._distorter(pixels, rows, int(random.integers(2**62)))
                yield examples.subset(rows, X, scaling), np.arange(len(rows))
