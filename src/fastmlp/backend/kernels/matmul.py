"""Matrix multiplication: choosing the fastest way for the operands at hand."""

from fastmlp.backend.jit.compiler import inline, inline_ir, linked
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
def _transposed_product(ops: Ops, A: Matrix, B: Matrix, C: Matrix, skips: bool) -> None:
    """C.T = B.T @ A.T. This can skip the zeros of B, and fills the vectors where C is narrow."""
    n, height = lanes(C), lanes(C) * panel_width(C, len(C))
    for left in range(0, C.shape[1], BLOCK_ROWS):
        for top in range(0, len(C), height):
            c = C[top : top + height, left : left + BLOCK_ROWS]
            turned = as_matrix(ops.scratch, 0, BLOCK_ROWS, height + n)[: c.shape[1], : len(c)]
            if ops.accumulates:
                transpose(ops, c, turned)
            b, a = B[:, left : left + BLOCK_ROWS].T, A[top : top + height].T
            if skips:
                skipping_product(ops, b, a, turned)
            else:
                dense_product(ops, b, a, turned)
            # This goes through the panel, as C has no space for whole squares.
            for row in range(0, len(c), n):
                strip = as_matrix(ops.panel, 0, n, BLOCK_ROWS + n)
                transpose(ops, turned[:, row : row + n], strip)
                copy(strip[: len(c) - row, : c.shape[1]], c[row:])


@inline
def _padding(like: Matrix, width: int) -> float:
    """The lanes in whole vectors, over those that so many columns use."""
    return (width + -width % lanes(like)) / width


@linked
def matmul(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """C = A @ B, or C += A @ B. Either of A and B may be a transposed view.

    Each element is summed in the same order whichever way is chosen, so skipping changes no bit.
    """
    if ops.bfloat16:
        call_address(ops.bfloat16, (ops, A, B, C))
        return
    is_large = len(A) * len(B) * C.shape[1] >= _WORTH_SAMPLING
    cost = relative_cost(ops, A, C.shape[1]) if is_large else 1.0
    if A.strides[1] != A.itemsize:  # a gradient, whose B is a delta
        skipping = relative_cost(ops, B.T, len(C)) if is_large else 1.0
        padding = _padding(C, len(C)) / _padding(C, C.shape[1])
        if min(skipping, 1.0) * padding + _TRANSPOSING / len(B) < min(cost, _WORTH_SKIPPING):
            _transposed_product(ops, A, B, C, skipping < 1)
            return
    if cost < _WORTH_SKIPPING:
        skipping_product(ops, A, B, C)
    else:
        dense_product(ops, A, B, C)
