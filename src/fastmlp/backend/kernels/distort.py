"""Distorting images: each pixel is read from a moved place, between its four neighbours there."""

import math

from fastmlp.backend.jit.compiler import Entry, inline, inline_ir
from fastmlp.backend.jit.cpu import prefetch
from fastmlp.backend.jit.elementary import clip
from fastmlp.backend.jit.pixels import floor, gather_pairs, store_bytes
from fastmlp.backend.jit.structs import ByteMatrix, IntegerMatrix, Integers, Matrix, Struct
from fastmlp.backend.jit.vector import Vector, lanes, load, load_bytes, where
from fastmlp.backend.kernels.barrier import SHUTDOWN, ThreadGroup, enter, leave, share
from fastmlp.backend.kernels.dropout import fold_in, uniform


class DistortArgs(Struct):
    """Images to distort, and the most of each kind of distortion."""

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
    worlds: list[ThreadGroup]


@inline
def _jitter(key: int, number: int, most: float) -> float:
    """A random number from -most to most."""
    return most * (2 * uniform(key, number) - 1)


@inline
def _extreme(a: Vector, b: Vector, sign: float) -> Vector:
    return where(sign * a > sign * b, a, b)


@inline_ir
def _distort(args: DistortArgs, image: ByteMatrix, out: ByteMatrix, key: int) -> None:
    F, height, width = args.fields, args.height, args.width
    angle = _jitter(key, 0, args.rotation)
    wide, tall = 1 + _jitter(key, 1, args.scale), 1 + _jitter(key, 2, args.scale)
    xx, xy = wide * math.cos(angle), _jitter(key, 3, args.shear) - tall * math.sin(angle)
    yx, yy = wide * math.sin(angle) + _jitter(key, 4, args.shear), tall * math.cos(angle)
    x0 = (width - 1) / 2 + _jitter(key, 5, args.shift * width)
    y0 = (height - 1) / 2 + _jitter(key, 6, args.shift * height)
    count, warp = len(F) - 2, args.elastic * math.sqrt(1.5 * height * width)
    f, g = 2 + int(uniform(key, 7) * count), 2 + int(uniform(key, 8) * count)
    p, q = 2 + int(uniform(key, 9) * count), 2 + int(uniform(key, 10) * count)
    wf, wg = _jitter(key, 11, warp), _jitter(key, 12, warp)
    wp, wq = _jitter(key, 13, warp), _jitter(key, 14, warp)
    stroke = _jitter(key, 15, args.stroke)
    sign, blend = math.copysign(1.0, stroke), min(abs(stroke), 1.0)

    for i in range(0, height * width, lanes(F)):
        u, v = load(F, 0, i), load(F, 1, i)
        x = x0 + xx * u + xy * v + wf * load(F, f, i) + wg * load(F, g, i)
        y = y0 + yx * u + yy * v + wp * load(F, p, i) + wq * load(F, q, i)
        x, y = clip(x, 0.0, width - 1.001), clip(y, 0.0, height - 1.001)
        left, top = floor(x), floor(y)
        a, b = gather_pairs(image, top * width + left)
        c, d = gather_pairs(image, top * width + left + width)
        above, below = a + (x - left) * (b - a), c + (x - left) * (d - c)
        value = above + (y - top) * (below - above)
        # Leaning to the brightest neighbour thickens a bright stroke, and to the darkest thins it.
        extreme = _extreme(_extreme(a, b, sign), _extreme(c, d, sign), sign)
        store_bytes(out, i, value + blend * (extreme - value))


@Entry
def distort_kernel(
    args: DistortArgs, counters: IntegerMatrix, rank: int, size: int, call: int
) -> None:
    """out[i] = a distortion of pixels[rows[i]], which depends only on the seed and on i."""
    world = args.worlds[rank]
    mode = enter(world, counters, rank, size, call)
    if mode == SHUTDOWN:
        return
    start, stop = share(world, len(args.rows))
    image = args.scratch[rank : rank + 1]
    for i in range(start, stop):
        for column in range(0, image.shape[1], lanes(args.fields)):
            prefetch(args.pixels, args.rows[min(i + 2, stop - 1)], column)
            store_bytes(image, column, load_bytes(args.fields, args.pixels, args.rows[i], column))
        _distort(args, image, args.out[i : i + 1], fold_in(args.seed, i))
    leave(world, mode)
