"""The product in bfloat16, with float32 sums.

Two neighbours along the depth are rounded and packed into the space of one float32. One instruction
multiplies both, so the usual tiles and panels do a product of twice the depth in the same time.
"""

from fastmlp.backend.jit.bfloat16 import interleave, narrow
from fastmlp.backend.jit.compiler import Entry, inline, inline_ir
from fastmlp.backend.jit.structs import Floats, IntegerMatrix, Matrix
from fastmlp.backend.jit.tiles import MAX_WIDTH, as_matrix, define_bfloat16_tiles
from fastmlp.backend.jit.vector import columns, filled, lanes, load, store
from fastmlp.backend.kernels.panels import DEPTH, Ops, is_distant, next_span, run_panel, transpose
from fastmlp.backend.kernels.prefetch import prefetch_block

BLOCK_ROWS = 512  # of A, whose pairs stay in the L2 cache
SCRATCH = (BLOCK_ROWS + 128) * (DEPTH + 32)  # numbers: that block, then a panel before it is turned


@Entry
def find_bfloat16_tiles(table: IntegerMatrix, like: Matrix) -> None:
    """Fill in the table that `Ops.bfloat16_tiles` holds."""
    define_bfloat16_tiles(table, like)


@inline
def _pair_rows(source: Matrix, target: Matrix) -> None:
    for k in range(0, len(source), 2):
        for j in columns(source):
            second = source[k + 1, j] if k + 1 < len(source) else filled(source, 0)
            target[k // 2, j] = interleave(source[k, j], second)


@inline
def _pair_columns(source: Matrix, target: Matrix) -> None:
    for i in range(len(source)):
        for k in range(0, source.shape[1], 2 * lanes(source)):
            store(target, i, k // 2, narrow(load(source, i, k), load(source, i, k + lanes(source))))


@inline_ir
def _pairs(A: Matrix, scratch: Floats) -> Matrix:
    """A with its columns in pairs, in whichever layout A itself has."""
    rows, pairs, n = len(A), (A.shape[1] + 1) // 2, lanes(A)
    if A.strides[1] == A.itemsize:
        result = as_matrix(scratch, 0, rows, DEPTH + n)[:, :pairs]
        _pair_columns(A, result)
        return result
    turned = as_matrix(scratch, 0, pairs, (-(-rows // n) | 1) * n)[:, :rows]
    _pair_rows(A.T, turned)
    return turned.T


def bfloat16_product(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """As `matmul`."""
    height = 24 * -(-len(C) // (24 * max(1, -(-len(C) // (BLOCK_ROWS - 24)))))
    for top in range(0, len(C), max(height, 1)):
        for k in range(0, len(B), 2 * DEPTH):
            a, left = _pairs(A[top : top + height, k : k + 2 * DEPTH], ops.scratch), 0
            while left < C.shape[1]:
                span = next_span(C, left)
                left, b = span.stop, B[k : k + 2 * DEPTH, span]
                panel = as_matrix(ops.panel, 0, a.shape[1], span.stop - span.start)
                if B.strides[1] == B.itemsize:
                    _pair_rows(b, panel)
                else:
                    transpose(ops, _pairs(b.T, ops.scratch[BLOCK_ROWS * (DEPTH + 32) :]), panel)
                if is_distant(A, B):
                    rest = B[k:, left:] if left < C.shape[1] else B[k + 2 * DEPTH :]
                    for half in 0, DEPTH:
                        block = rest[half : half + DEPTH, : MAX_WIDTH * lanes(B)]
                        prefetch_block(ops.prefetch_queue, block)
                c, add = C[top : top + height, span], ops.accumulates != 0 or k > 0
                run_panel(ops, ops.bfloat16_tiles, a, panel, c, add)
