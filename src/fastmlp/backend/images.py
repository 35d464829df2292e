"""Random distortions of images: shifts, rotations, scalings, shears, elastic warps and stroke widths."""

import functools

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array, Indices
from fastmlp.backend import pool, threads
from fastmlp.backend.aligned import aligned_matrix
from fastmlp.backend.kernels.barrier import ThreadGroup
from fastmlp.backend.kernels.distort import DistortArgs, distort_kernel

_SMOOTHNESS = 0.17  # of the elastic warp, as a fraction of a side
_FIELDS = 64


@functools.lru_cache(4)
def _fields(height: int, width: int) -> Array:
    """Each pixel's two coordinates from the centre, then smooth random fields of deviation 1."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).normal(size=(_FIELDS, height, width))
    smooth = gaussian_filter(noise, (0, _SMOOTHNESS * height, _SMOOTHNESS * width), mode="wrap")
    smooth -= smooth.mean(axis=(1, 2), keepdims=True)
    y, x = np.mgrid[:height, :width]
    fields = aligned_matrix(2 + _FIELDS, height * width, np.float32)
    fields[:] = np.reshape(
        [x - (width - 1) / 2, y - (height - 1) / 2, *smooth / smooth.std()], fields.shape
    )
    return fields


class Distorter:
    """Distorts rows of bytes that are row-major images, by up to the given amount of each kind."""

    def __init__(self, height: int, width: int, **amounts: float) -> None:
        fields = _fields(height, width)
        self._args = DistortArgs(height=height, width=width, fields=fields, worlds=[], **amounts)

    def __call__(self, pixels: NDArray[np.uint8], rows: Indices, seed: int) -> NDArray[np.uint8]:
        """A distorted copy of these rows."""
        args, count = self._args, threads.count_for(len(rows) * pixels.shape[1] // 50_000)
        if len(args.worlds) < count:
            args.worlds = [ThreadGroup() for _ in range(count)]
            args.scratch = aligned_matrix(count, pixels.shape[1], np.uint8)
        args.pixels, args.rows, args.seed = np.ascontiguousarray(pixels), rows, seed
        args.out = np.empty((len(rows), pixels.shape[1]), np.uint8)
        pool.run(distort_kernel[np.dtype(np.float32)], (args,), count)
        return args.out
