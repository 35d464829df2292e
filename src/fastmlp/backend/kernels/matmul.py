"""Matrix multiplication: cut the product into panels that fit the cache, and run tiles on them."""

from fastmlp.backend.jit import host
from fastmlp.backend.jit.compiler import Entry, inline, inline_ir, kernel, linked
from fastmlp.backend.jit.cpu import address_of
from fastmlp.backend.jit.structs import Floats, IntegerMatrix, Integers, Matrix, Struct
from fastmlp.backend.jit.tiles import (
    HEIGHTS,
    MAX_WIDTH,
    SKIPPING,
    SKIPPING_HEIGHT,
    as_matrix,
    define_tiles,
    run_tiles,
    transpose_square,
)
from fastmlp.backend.jit.vector import columns, filled, lanes, load, multiply_add, nonzero_lanes
from fastmlp.backend.kernels.prefetch import enqueue

DEPTH = 256
PANEL_BYTES = DEPTH * MAX_WIDTH * host.VECTOR_BYTES
_WORTH_PACKING = 32  # rows
_LONG_STRIDE = 1024  # bytes; rows so far apart fall on few cache sets and many pages
_CACHED_BYTES = 2**17  # a smaller operand is probably in the cache already


class Ops(Struct):
    """One thread's scratch memory for `matmul`, and how its next product is to be computed."""

    accumulates: bool  # add to C, rather than replace it
    skips_zeros: bool  # much of A is zero, as in images of ink; this changes only the speed
    tiles: IntegerMatrix  # each tile's address, by width and height
    prefetch_queue: IntegerMatrix
    panel: Floats
    nonzero_bits: Integers


@Entry
def find_tiles(table: IntegerMatrix, like: Matrix) -> None:
    """Fill in the table that `Ops.tiles` holds."""
    define_tiles(table, like)


@inline
def matmul(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """C = A @ B. Either of A and B may be a transposed view."""
    if ops.skips_zeros and C.shape[1] > 2 * lanes(C):
        _skipping_zeros(ops, A, B, C)
    else:
        _by_panels(ops, A, B, C)


@inline
def copy(source: Matrix, target: Matrix) -> None:
    """target[:] = source, for contiguous rows."""
    for i in range(len(source)):
        for j in columns(source):
            target[i, j] = source[i, j]


@inline_ir
def _pack(B: Matrix, panel: Matrix, rows: int) -> bool:
    """Copy B to `panel`, if tiles cannot read it in place or so many rows repay the copy."""
    if B.strides[1] != B.itemsize:
        for column in range(0, B.shape[1], lanes(B)):
            for row in range(0, B.shape[0], lanes(B)):
                transpose_square(B.T, column, row, panel)
        return True
    if rows >= _WORTH_PACKING and B.strides[0] >= _LONG_STRIDE:
        copy(B, panel)
        return True
    return False


@kernel
def _prefetch_panel(queue: IntegerMatrix, B: Matrix) -> None:
    """Request the panel in the top left corner of B."""
    panel = B[:DEPTH, : MAX_WIDTH * lanes(B)]
    stored = panel if B.strides[1] == B.itemsize else panel.T
    if len(stored) and stored.shape[1]:
        for offset in range(0, stored.shape[1] * B.itemsize + host.CACHE_LINE, host.CACHE_LINE):
            enqueue(queue, address_of(stored) + offset, len(stored) * stored.strides[0])


@inline
def _panel_width(C: Matrix, left: int) -> int:
    """The vectors in the panel from column `left` on. One alone is slow, so the last two share."""
    vectors = -((left - C.shape[1]) // lanes(C))
    return (vectors + 1) // 2 if MAX_WIDTH < vectors < 2 * MAX_WIDTH else min(vectors, MAX_WIDTH)


@inline
def _one_row(A: Matrix, B: Matrix, C: Matrix) -> None:
    """One row uses each weight once, so B is best read straight through, and not where A is zero."""
    for j in columns(C):
        C[0, j] = filled(C, 0)
    for k in range(len(B)):
        a = A[0, k]
        if a != 0:
            for j in columns(C):
                C[0, j] = multiply_add(filled(C, a), B[k, j], C[0, j])


@linked
def _by_panels(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    (rows, depth), accumulates = A.shape, ops.accumulates != 0
    if (
        rows == 1
        and B.strides[0] >= _LONG_STRIDE
        and B.strides[1] == B.itemsize
        and not accumulates
    ):
        _one_row(A, B, C)
        return
    tiles, queue, bits = ops.tiles, ops.prefetch_queue, ops.nonzero_bits
    for k in range(0, depth, DEPTH):
        left = 0
        while left < C.shape[1]:
            width = _panel_width(C, left)
            span = slice(left, left + width * lanes(C))
            left, b = span.stop, B[k : k + DEPTH, span]
            packed = as_matrix(ops.panel, 0, len(b), width * lanes(C))
            panel = packed if _pack(b, packed, rows) else b
            if rows >= _WORTH_PACKING and depth * B.shape[1] * B.itemsize > _CACHED_BYTES:
                _prefetch_panel(queue, B[k:, left:] if left < C.shape[1] else B[k + DEPTH :])
            a, c, add = A[:, k : k + DEPTH], C[:, span], accumulates or k > 0
            whole = rows - rows % HEIGHTS[width]
            run_tiles(tiles[width, HEIGHTS[width]], a, panel, c[:whole], add, queue, bits)
            if whole < rows:
                run_tiles(tiles[width, rows - whole], a[whole:], panel, c[whole:], add, queue, bits)


@linked
def _skipping_zeros(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """Each tile sums only over the columns of A in which one of its rows is not zero."""
    whole, bits = len(C) - len(C) % SKIPPING_HEIGHT, ops.nonzero_bits
    if whole < len(C):
        _by_panels(ops, A[whole:], B, C[whole:])
    for k in range(0, len(B), DEPTH):
        for top in range(0, whole, SKIPPING_HEIGHT):
            a = A[top : top + SKIPPING_HEIGHT, k : k + DEPTH]
            for word in range(-(-a.shape[1] // 64)):
                bits[word] = _nonzero_columns(a[:, 64 * word : 64 * word + 64])
            left, add = 0, ops.accumulates != 0 or k > 0
            while left < C.shape[1]:
                width = _panel_width(C, left)
                span = slice(left, left + width * lanes(C))
                b, c = B[k:, span], C[top : top + SKIPPING_HEIGHT, span]
                run_tiles(ops.tiles[width, SKIPPING], a, b, c, add, ops.prefetch_queue, bits)
                left = span.stop


@inline
def _nonzero_columns(a: Matrix) -> int:
    """A bit for each column of a tile's rows: whether it holds anything but zeros."""
    bits = 0
    if a.strides[1] == a.itemsize:
        for column in range(0, a.shape[1], lanes(a)):
            size = filled(a, 0)
            for row in range(SKIPPING_HEIGHT):
                size += abs(load(a, row, column))
            bits |= nonzero_lanes(size) << column
        return bits
    for column in range(a.shape[1] - 1, -1, -1):
        found = 0
        for row in range(0, SKIPPING_HEIGHT, lanes(a)):
            found |= nonzero_lanes(load(a.T, column, row))
        bits = 2 * bits + (found != 0)
    return bits
