"""Matrix multiplication: by panels, or around the zeros where the left operand has many."""

from fastmlp.kernels.compiler import inline, paragraph, routine
from fastmlp.kernels.crew import Seat
from fastmlp.kernels.llvm.structs import Matrix
from fastmlp.kernels.llvm.tiles import SKIPPING, SKIPPING_HEIGHT, run_tiles
from fastmlp.kernels.llvm.vector import filled, lanes, load, nonzero_lanes
from fastmlp.kernels.panels import DEPTH, by_panels, panel_width


@paragraph
def matmul(seat: Seat, A: Matrix, B: Matrix, C: Matrix, accumulate: bool, has_zeros: bool) -> None:
    """C = A @ B, or C += A @ B. Either of A and B may be a transposed view.

    `has_zeros` says that much of A is zero, as in pictures of ink. It changes only the speed.
    """
    if has_zeros and C.shape[1] > 2 * lanes(C):
        _skipping_zeros(seat, A, B, C, accumulate)
    else:
        by_panels(seat, A, B, C, accumulate)


@routine
def _skipping_zeros(seat: Seat, A: Matrix, B: Matrix, C: Matrix, accumulate: bool) -> None:
    """Each tile sums only over the steps at which one of its rows of A is not zero."""
    whole = len(C) - len(C) % SKIPPING_HEIGHT
    if whole < len(C):
        by_panels(seat, A[whole:], B, C[whole:], accumulate)
    for k in range(0, len(B), DEPTH):
        for top in range(0, whole, SKIPPING_HEIGHT):
            a = A[top : top + SKIPPING_HEIGHT, k : k + DEPTH]
            for word in range(-(-a.shape[1] // 64)):
                seat.steps[word] = _nonzero_columns(a[:, 64 * word : 64 * word + 64])
            left = 0
            while left < C.shape[1]:
                width = panel_width(C, left)
                columns = slice(left, left + width * lanes(C))
                b, c = B[k:, columns], C[top : top + SKIPPING_HEIGHT, columns]
                run_tiles(
                    seat.tiles[width, SKIPPING],
                    a,
                    b,
                    c,
                    accumulate or k > 0,
                    seat.wishes,
                    seat.steps,
                )
                left = columns.stop


@inline
def _nonzero_columns(a: Matrix) -> int:
    """A bit for each column of a tile's rows: whether it holds anything but zeros."""
    bits = 0
    if a.strides[1] == a.itemsize:
        for step in range(0, a.shape[1], lanes(a)):
            size = filled(a, 0)
            for row in range(SKIPPING_HEIGHT):
                size += abs(load(a, row, step))
            bits |= nonzero_lanes(size) << step
        return bits
    for step in range(a.shape[1] - 1, -1, -1):
        found = 0
        for row in range(0, SKIPPING_HEIGHT, lanes(a)):
            found |= nonzero_lanes(load(a.T, step, row))
        bits = 2 * bits + (found != 0)
    return bits
