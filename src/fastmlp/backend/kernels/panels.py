"""The dense product: cut it into panels that fit the cache, and run tiles on them."""

from fastmlp.backend.jit.compiler import Entry, inline, linked
from fastmlp.backend.jit.structs import Floats, IntegerMatrix, Matrix, Struct
from fastmlp.backend.jit.tiles import (
    HEIGHTS,
    MAX_WIDTH,
    as_matrix,
    define_tiles,
    run_tiles,
    transpose_square,
)
from fastmlp.backend.jit.vector import columns, filled, lanes, multiply_add
from fastmlp.backend.kernels.prefetch import prefetch_block

DEPTH = 256
_WORTH_PACKING = 32  # rows
_LONG_STRIDE = 1024  # bytes; rows so far apart fall on few cache sets and many pages
_CACHED_BYTES = 2**17  # a smaller operand is probably in the cache already


class Ops(Struct):
    """One thread's scratch memory for `matmul`, and how its next product is to be computed."""

    accumulates: bool  # add to C, rather than replace it
    bfloat16: int  # 0, or the address of the product to use instead
    tiles: IntegerMatrix  # each tile's address, by width and height
    bfloat16_tiles: IntegerMatrix
    prefetch_queue: IntegerMatrix
    panel: Floats
    scratch: Floats
    nonzero_bits: IntegerMatrix


@Entry
def find_tiles(table: IntegerMatrix, like: Matrix) -> None:
    """Fill in the table that `Ops.tiles` holds."""
    define_tiles(table, like)


@inline
def copy(source: Matrix, target: Matrix) -> None:
    """target[:] = source, for contiguous rows."""
    for i in range(len(source)):
        for j in columns(source):
            target[i, j] = source[i, j]


@linked
def transpose(ops: Ops, source: Matrix, target: Matrix) -> None:
    """target[:] = source.T, for contiguous rows. The target needs space for whole squares."""
    for row in range(0, len(source), lanes(source)):
        for column in range(0, source.shape[1], lanes(source)):
            transpose_square(source, row, column, target)


@inline
def is_distant(A: Matrix, B: Matrix) -> bool:
    """Whether B is worth prefetching: many weights, and not the delta of a gradient."""
    is_large = B.shape[0] * B.shape[1] * B.itemsize > _CACHED_BYTES
    return is_large and len(A) >= _WORTH_PACKING and A.strides[1] == A.itemsize


@inline
def next_span(C: Matrix, left: int) -> slice:
    """The columns of the panel from `left` on. One vector alone is slow, so the last two share."""
    vectors = -((left - C.shape[1]) // lanes(C))
    width = (vectors + 1) // 2 if MAX_WIDTH < vectors < 2 * MAX_WIDTH else min(vectors, MAX_WIDTH)
    return slice(left, left + width * lanes(C))


@inline
def run_panel(ops: Ops, tiles: IntegerMatrix, A: Matrix, B: Matrix, C: Matrix, add: bool) -> None:
    """C = A @ B or C += A @ B, where C is one tile wide."""
    width, queue, bits = -(-C.shape[1] // lanes(C)), ops.prefetch_queue, ops.nonzero_bits
    whole = len(C) - len(C) % HEIGHTS[width]
    run_tiles(tiles[width, HEIGHTS[width]], A, B, C[:whole], add, queue, bits)
    if whole < len(C):
        run_tiles(tiles[width, len(C) - whole], A[whole:], B, C[whole:], add, queue, bits)


@inline
def _one_row(A: Matrix, B: Matrix, C: Matrix, add: bool) -> None:
    """One row uses each weight once, so B is best read straight through."""
    for j in columns(C):
        C[0, j] = C[0, j] if add else filled(C, 0)
    for k in range(len(B)):
        a = filled(C, A[0, k])
        for j in columns(C):
            C[0, j] = multiply_add(a, B[k, j], C[0, j])


@linked
def dense_product(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """As `matmul`. B is packed if tiles cannot read it in place, or if many rows repay the copy."""
    (rows, depth), accumulates = A.shape, ops.accumulates != 0
    is_transposed, is_wide = B.strides[1] != B.itemsize, B.strides[0] >= _LONG_STRIDE
    if rows == 1 and is_wide and not is_transposed:
        _one_row(A, B, C, accumulates)
        return
    for k in range(0, depth, DEPTH):
        left = 0
        while left < C.shape[1]:
            span = next_span(C, left)
            left, b = span.stop, B[k : k + DEPTH, span]
            panel = as_matrix(ops.panel, 0, len(b), span.stop - span.start)
            if is_transposed:
                transpose(ops, b.T, panel)
            elif is_wide and rows >= _WORTH_PACKING:
                copy(b, panel)
            else:
                panel = b
            if is_distant(A, B):
                rest = B[k:, left:] if left < C.shape[1] else B[k + DEPTH :]
                prefetch_block(ops.prefetch_queue, rest[:DEPTH, : MAX_WIDTH * lanes(B)])
            run_panel(ops, ops.tiles, A[:, k : k + DEPTH], panel, C[:, span], accumulates or k > 0)
