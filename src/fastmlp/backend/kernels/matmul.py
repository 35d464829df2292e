"""Matrix multiplication: choosing the fastest way for the operands at hand."""

from fastmlp.backend.jit.compiler import inline_ir, linked
from fastmlp.backend.jit.primitives import call_address
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.tiles import as_matrix
from fastmlp.backend.jit.vector import lanes
from fastmlp.backend.kernels.panels import Ops, copy, dense_product, transpose
from fastmlp.backend.kernels.skipping import (
    BLOCK_ROWS,
    panel_width,
    relative_cost,
    skipping_product,
)

_WORTH_SAMPLING = 200_000  # multiply-adds
_WORTH_SKIPPING = 0.85  # relative cost; the estimate leaves out cache misses
_TRANSPOSING = 20  # its cost, as a depth of the dense product


@inline_ir
def _skipping_right_zeros(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """The zeros of B are those of the left operand in C.T = B.T @ A.T."""
    n, height = lanes(C), lanes(C) * panel_width(C, len(C))
    for left in range(0, C.shape[1], BLOCK_ROWS):
        for top in range(0, len(C), height):
            c = C[top : top + height, left : left + BLOCK_ROWS]
            turned = as_matrix(ops.scratch, 0, BLOCK_ROWS, height + n)[: c.shape[1], : len(c)]
            if ops.accumulates:
                transpose(ops, c, turned)
            skipping_product(ops, B[:, left : left + BLOCK_ROWS].T, A[top : top + height].T, turned)
            # This goes through the panel, as C has no space for whole squares.
            for row in range(0, len(c), n):
                strip = as_matrix(ops.panel, 0, n, BLOCK_ROWS + n)
                transpose(ops, turned[:, row : row + n], strip)
                copy(strip[: len(c) - row, : c.shape[1]], c[row:])


@linked
def matmul(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """C = A @ B, or C += A @ B. Either of A and B may be a transposed view.

    Each element is summed in the same order whichever way is chosen, so skipping changes no bit.
    """
    if ops.bfloat16:
        call_address(ops.bfloat16, (ops, A, B, C))
        return
    left = right = 2.0
    if len(A) * len(B) * C.shape[1] >= _WORTH_SAMPLING:
        left = relative_cost(ops, A, C.shape[1])
        if A.strides[1] != A.itemsize:  # a gradient, whose B is a delta
            right = relative_cost(ops, B.T, len(C)) + _TRANSPOSING / len(B)
    if right < min(left, _WORTH_SKIPPING):
        _skipping_right_zeros(ops, A, B, C)
    elif left < _WORTH_SKIPPING:
        skipping_product(ops, A, B, C)
    else:
        dense_product(ops, A, B, C)
