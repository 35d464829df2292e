"""Matrix multiplication: cut the product into panels that fit the cache, and run tiles on them."""

from fastmlp.kernels import host
from fastmlp.kernels.compiler import Entry, inline, kernel, paragraph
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
from fastmlp.kernels.llvm.vector import lanes, load, store
from fastmlp.kernels.wishes import wish

DEPTH = 256
PANEL_BYTES = DEPTH * MAX_WIDTH * host.VECTOR_BYTES
_WORTH_PACKING = 32  # rows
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
    if rows >= _WORTH_PACKING and B.strides[0] > 2 * panel.strides[0]:
        copy(B, panel)
        return True
    return False


@kernel
def _wish_for_next(seat: Seat, B: Matrix) -> None:
    """Ask for the panel in the corner of B."""
    panel = B[:DEPTH, : MAX_WIDTH * lanes(B)]
    stored = panel if B.strides[1] == B.itemsize else panel.T
    if stored.size:
        for offset in range(0, stored.shape[1] * B.itemsize + host.CACHE_LINE, host.CACHE_LINE):
            wish(seat, address_of(stored) + offset, len(stored) * stored.strides[0])


@kernel
def matmul(seat: Seat, A: Matrix, B: Matrix, C: Matrix, accumulate: bool) -> None:
    """C = A @ B, or C += A @ B. Either of A and B may be a transposed view."""
    rows, depth = A.shape
    for k in range(0, depth, DEPTH):
        left, vectors = 0, -(-C.shape[1] // lanes(C))
        while vectors > 0:
            # A panel one vector wide is slow, so the last two panels share what remains.
            width = (
                (vectors + 1) // 2
                if MAX_WIDTH < vectors < 2 * MAX_WIDTH
                else min(vectors, MAX_WIDTH)
            )
            columns = slice(left, left + width * lanes(C))
            b = B[k : k + DEPTH, columns]
            packed = as_matrix(seat.panel, 0, len(b), width * lanes(C))
            panel = packed if _pack(b, packed, rows) else b
            if rows >= _WORTH_PACKING and B.size * B.itemsize > _CACHED_BYTES:
                _wish_for_next(seat, B[k:, columns.stop :] if vectors > width else B[k + DEPTH :])
            a, c, add = A[:, k : k + DEPTH], C[:, columns], accumulate or k > 0
            whole = rows - rows % HEIGHTS[width]
            run_tiles(seat.tiles[width, HEIGHTS[width]], a, panel, c[:whole], add, seat.wishes)
            if whole < rows:
                run_tiles(seat.tiles[width, rows - whole], a[whole:], panel, c[whole:], add, seat.wishes)
            left, vectors = columns.stop, vectors - width
