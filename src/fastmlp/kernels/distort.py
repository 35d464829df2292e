"""Distorting pictures: each pixel is read from a moved place, between its four neighbours there."""

import math

from fastmlp.kernels.compiler import Entry, inline, paragraph
from fastmlp.kernels.crew import DISMISSED, Seat, begin, finish, share
from fastmlp.kernels.elementary import clip
from fastmlp.kernels.llvm.cpu import prefetch
from fastmlp.kernels.llvm.pixels import floor, gather_pairs, store_bytes
from fastmlp.kernels.llvm.structs import ByteMatrix, IntegerMatrix, Integers, Matrix, Struct
from fastmlp.kernels.llvm.vector import Vector, lanes, load, load_bytes, where
from fastmlp.kernels.noise import chance, mix


class Distortion(Struct):
    """Pictures to distort, and the most of each kind of distortion."""

    pixels: ByteMatrix
    rows: Integers
    out: ByteMatrix
    scratch: ByteMatrix  # a row for each thread, which can be read past its end
    fields: Matrix  # x and y from the centre, then smooth random fields to mix elastic warps from
    height: int
    width: int
    seed: int
    shift: float
    rotation: float
    scale: float
    shear: float
    elastic: float
    stroke: float
    seats: list[Seat]


@inline
def _either_way(key: int, number: int, most: float) -> float:
    return most * (2 * chance(key, number) - 1)


@inline
def _extreme(a: Vector, b: Vector, sign: float) -> Vector:
    return where(sign * a > sign * b, a, b)


@paragraph
def _distort(job: Distortion, image: ByteMatrix, out: ByteMatrix, key: int) -> None:
    F, height, width = job.fields, job.height, job.width
    angle = _either_way(key, 0, job.rotation)
    wide, tall = 1 + _either_way(key, 1, job.scale), 1 + _either_way(key, 2, job.scale)
    xx, xy = wide * math.cos(angle), _either_way(key, 3, job.shear) - tall * math.sin(angle)
    yx, yy = wide * math.sin(angle) + _either_way(key, 4, job.shear), tall * math.cos(angle)
    x0 = (width - 1) / 2 + _either_way(key, 5, job.shift * width)
    y0 = (height - 1) / 2 + _either_way(key, 6, job.shift * height)
    count, warp = len(F) - 2, job.elastic * math.sqrt(1.5 * height * width)
    f, g = 2 + int(chance(key, 7) * count), 2 + int(chance(key, 8) * count)
    p, q = 2 + int(chance(key, 9) * count), 2 + int(chance(key, 10) * count)
    wf, wg = _either_way(key, 11, warp), _either_way(key, 12, warp)
    wp, wq = _either_way(key, 13, warp), _either_way(key, 14, warp)
    stroke = _either_way(key, 15, job.stroke)
    sign, blend = math.copysign(1.0, stroke), min(abs(stroke), 1.0)

    for i in range(0, height * width, lanes(F)):
        u, v = load(F, 0, i), load(F, 1, i)
        x = clip(x0 + xx * u + xy * v + wf * load(F, f, i) + wg * load(F, g, i), 0.0, width - 1.001)
        y = clip(
            y0 + yx * u + yy * v + wp * load(F, p, i) + wq * load(F, q, i), 0.0, height - 1.001
        )
        left, top = floor(x), floor(y)
        a, b = gather_pairs(image, top * width + left)
        c, d = gather_pairs(image, top * width + left + width)
        above, below = a + (x - left) * (b - a), c + (x - left) * (d - c)
        value = above + (y - top) * (below - above)
        # Leaning to the brightest neighbour thickens a bright stroke, and to the darkest thins it.
        extreme = _extreme(_extreme(a, b, sign), _extreme(c, d, sign), sign)
        store_bytes(out, i, value + blend * (extreme - value))


@Entry
def run_distortion(
    job: Distortion, signals: IntegerMatrix, rank: int, size: int, call: int
) -> None:
    """out[i] = a distortion of pixels[rows[i]], which depends only on the seed and on i."""
    seat = job.seats[rank]
    mode = begin(seat, signals, rank, size, call)
    if mode == DISMISSED:
        return
    start, stop = share(seat, len(job.rows))
    image = job.scratch[rank : rank + 1]
    for i in range(start, stop):
        for column in range(0, image.shape[1], lanes(job.fields)):
            prefetch(job.pixels, job.rows[min(i + 2, stop - 1)], column)
            store_bytes(image, column, load_bytes(job.fields, job.pixels, job.rows[i], column))
        _distort(job, image, job.out[i : i + 1], mix(job.seed, i))
    finish(seat, mode)
