"""The product that skips the zeros of its left operand, with the very same result.

Most ReLU activations are zero, and their deltas with them. A tile one row high can skip each zero,
but has to load B's row for every multiply-add, so the panel of B is small enough for the L1 cache.
"""

from fastmlp.backend.jit.compiler import inline, inline_ir, linked
from fastmlp.backend.jit.structs import Integers, Matrix
from fastmlp.backend.jit.tiles import SKIPPING, SKIPPING_WIDTH, as_matrix, run_tiles
from fastmlp.backend.jit.vector import (
    columns,
    count_bits,
    filled,
    lanes,
    load,
    nonzero_lanes,
    nonzero_rows,
    total,
)
from fastmlp.backend.kernels.panels import Ops, is_distant, transpose
from fastmlp.backend.kernels.prefetch import prefetch_block

WORD = 64  # the depth of a panel: a word has a bit for each of its rows
BLOCK_ROWS, BLOCK_WORDS = 256, 8  # of the left operand, whose bits are found at once
_SAMPLES = 24


@inline
def panel_width(C: Matrix, width: int) -> int:
    """The vectors in each of the fewest equal panels that cover so many columns."""
    vectors = -(-width // lanes(C))
    return -(-vectors // -(-vectors // SKIPPING_WIDTH))


@linked
def relative_cost(ops: Ops, A: Matrix, width: int) -> float:
    """About how long skipping A's zeros would take, over the dense product, for a C so wide."""
    stored = A if A.strides[1] == A.itemsize else A.T
    vectors, nonzeros = stored.shape[1] // lanes(A), 0
    if width <= 2 * lanes(A) or min(len(A), len(stored)) < 8 or A.shape[1] < 24 or not vectors:
        return 2.0
    for sample in range(_SAMPLES):
        row, column = len(stored) * sample // _SAMPLES, (sample * 633 % 1024 * vectors) >> 10
        nonzeros += count_bits(nonzero_lanes(load(stored, row, column * lanes(A))))
    w, depth = panel_width(A, width), min(A.shape[1], WORD)
    # In cycles for a row and a panel. A multiply-add waits four for the last, and a loop's end twenty.
    steps = depth * nonzeros / (_SAMPLES * lanes(A)) * max(4.0, 0.56 * (w + 1))
    return (steps + 25 + 2 * w + 1.5 * depth * w / len(A)) / (0.55 * depth * w)


@inline_ir
def _find_nonzeros(A: Matrix, bits: Integers) -> None:
    """A word for each row of A, whose bit k says that A[row, k] is not zero."""
    if A.strides[1] != A.itemsize:
        for row in range(0, len(A), lanes(A)):
            nonzero_rows(A.T, row, bits)
        return
    for row in range(len(A)):
        word = 0
        for k in range(0, A.shape[1], lanes(A)):
            word |= nonzero_lanes(load(A, row, k)) << k
        bits[row] = word


@inline_ir
def _pack(ops: Ops, B: Matrix, panel: Matrix) -> bool:
    """Copy B to the panel, and say whether it is finite."""
    source = B
    if B.strides[1] != B.itemsize:
        transpose(ops, B.T, panel)
        source = panel[:, : B.shape[1]]
    zero_if_finite = filled(B, 0)
    for k in range(len(source)):
        row_sum = filled(B, 0)
        for j in columns(source):
            panel[k, j] = b = source[k, j]
            row_sum += b
        zero_if_finite += 0 * row_sum
    return bool(total(zero_if_finite) == 0)


@linked
def skipping_product(ops: Ops, A: Matrix, B: Matrix, C: Matrix) -> None:
    """As `matmul`."""
    bits, queue, n = ops.nonzero_bits, ops.prefetch_queue, lanes(C)
    height, step = -(-len(C) // -(-len(C) // BLOCK_ROWS)), n * panel_width(C, C.shape[1])
    for top in range(0, len(C), height):
        for start in range(0, len(B), WORD * BLOCK_WORDS):
            a, c = A[top : top + height, start : start + WORD * BLOCK_WORDS], C[top : top + height]
            for k in range(0, a.shape[1], WORD):
                _find_nonzeros(a[:, k : k + WORD], bits[k // WORD])
            for left in range(0, C.shape[1], step):
                for k in range(0, a.shape[1], WORD):
                    b = B[start + k : start + k + WORD, left : left + step]
                    width, words = -(-b.shape[1] // n), bits[k // WORD :]
                    panel = as_matrix(ops.panel, 0, len(b), width * n)
                    if not _pack(ops, b, panel):  # zero times infinity must still give NaN
                        for row in range(len(a)):
                            words[0, row] = -1 if len(b) == WORD else (1 << len(b)) - 1
                    if is_distant(A, B):
                        is_last = k + WORD >= a.shape[1]
                        rest = B[start:, left + step :] if is_last else B[start + k + WORD :, left:]
                        prefetch_block(queue, rest[:WORD, :step])
                    tile, add = ops.tiles[width, SKIPPING], ops.accumulates != 0 or start + k > 0
                    run_tiles(tile, a[:, k:], panel, c[:, left : left + step], add, queue, words)
