"""The usual way to multiply: cut the product into panels that fit the cache, and run tiles on them."""

from fastmlp.kernels import host
from fastmlp.kernels.compiler import Entry, inline, kernel, paragraph, routine
from fastmlp.kernels.crew import Seat
from fastmlp.kernels.llvm.cpu import address_of
from fastmlp.kernels.llvm.structs import IntegerMatrix, Matrix
from fastmlp.kernels.llvm.tiles import (
    HEIGHTS,
    MAX_WIDTH,
    as_matrix,
    define_tiles,
    run_tiles,
    transpose_square,
)
from fastmlp.kernels.llvm.vector import filled, lanes, load, multiply_add, store
from fastmlp.kernels.wishes import wish

DEPTH = 256
PANEL_BYTES = DEPTH * MAX_WIDTH * host.VECTOR_BYTES
_WORTH_PACKING = 32  # rows
_LONG_STRIDE = 1024  # bytes; rows so far apart fall on few cache sets and many pages
_CACHED_BYTES = 2**17  # a smaller operand is probably in the cache already


@Entry
def find_tiles(table: IntegerMatrix, like: Matrix) -> None:
    """Fill in the table that `Seat.tiles` holds."""
    define_tiles(table, like)


@inline
def copy(source: Matrix, target: Matrix) -> None:
    """target[:] = source, for contiguous rows."""
    for row in range(source.shape[0]):
        for column in range(0, source.shape[1], lanes(source)):
            store(target, row, column, load(source, row, column))


@paragraph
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
def _wish_for_next(seat: Seat, B: Matrix) -> None:
    """Ask for the panel in the corner of B."""
    panel = B[:DEPTH, : MAX_WIDTH * lanes(B)]
    stored = panel if B.strides[1] == B.itemsize else panel.T
    if len(stored) and stored.shape[1]:
        for offset in range(0, stored.shape[1] * B.itemsize + host.CACHE_LINE, host.CACHE_LINE):
            wish(seat, address_of(stored) + offset, len(stored) * stored.strides[0])


@inline
def panel_width(C: Matrix, left: int) -> int:
    """The vectors in the panel from column `left` on. One alone is slow, so the last two share."""
    vectors = -((left - C.shape[1]) // lanes(C))
    return (vectors + 1) // 2 if MAX_WIDTH < vectors < 2 * MAX_WIDTH else min(vectors, MAX_WIDTH)


@inline
def _one_row(A: Matrix, B: Matrix, C: Matrix) -> None:
    """One row uses each weight once, so B is best read straight through, and not where A is zero."""
    for column in range(0, C.shape[1], lanes(C)):
        store(C, 0, column, filled(C, 0))
    for k in range(len(B)):
        a = A[0, k]
        if a != 0:
            for column in range(0, C.shape[1], lanes(C)):
                store(
                    C, 0, column, multiply_add(filled(C, a), load(B, k, column), load(C, 0, column))
                )


@routine
def by_panels(seat: Seat, A: Matrix, B: Matrix, C: Matrix, accumulate: bool) -> None:
    """C = A @ B, or C += A @ B."""
    rows, depth = A.shape
    if rows == 1 and B.strides[0] >= _LONG_STRIDE and B.strides[1] == B.itemsize and not accumulate:
        _one_row(A, B, C)
        return
    tiles, wishes, steps = seat.tiles, seat.wishes, seat.steps
    for k in range(0, depth, DEPTH):
        left = 0
        while left < C.shape[1]:
            width = panel_width(C, left)
            columns = slice(left, left + width * lanes(C))
            left, b = columns.stop, B[k : k + DEPTH, columns]
            packed = as_matrix(seat.panel, 0, len(b), width * lanes(C))
            panel = packed if _pack(b, packed, rows) else b
            if rows >= _WORTH_PACKING and depth * B.shape[1] * B.itemsize > _CACHED_BYTES:
                _wish_for_next(seat, B[k:, left:] if left < C.shape[1] else B[k + DEPTH :])
            a, c, add = A[:, k : k + DEPTH], C[:, columns], accumulate or k > 0
            whole = rows - rows % HEIGHTS[width]
            run_tiles(tiles[width, HEIGHTS[width]], a, panel, c[:whole], add, wishes, steps)
            if whole < rows:
                run_tiles(
                    tiles[width, rows - whole], a[whole:], panel, c[whole:], add, wishes, steps
                )
