"""Sparse rows times a dense matrix. The first layer's product and its gradient are both this."""

from fastmlp.backend.jit.compiler import kernel, linked
from fastmlp.backend.jit.structs import Floats, Integers, Matrix, ShortIntegers, Struct
from fastmlp.backend.jit.vector import filled, lanes, load, store


class Sparse(Struct):
    """Compressed sparse rows (CSR): row i's columns and values run from starts[i] to starts[i + 1]."""

    starts: Integers
    columns: ShortIntegers
    values: Floats


@linked
def sparse_matmul(A: Sparse, first: int, B: Matrix, C: Matrix, accumulate: bool) -> None:
    """C = A[first:] @ B, or C += A[first:] @ B, for as many rows as C has."""
    starts, columns, values, n = A.starts, A.columns, A.values, lanes(C)
    for row in range(len(C)):
        start, stop = starts[first + row], starts[first + row + 1]
        if accumulate and start == stop:
            continue
        # Four sums at once hide the latency of each.
        for j in range(0, C.shape[1], 4 * n):
            a = b = c = d = filled(C, 0)
            if accumulate:
                a, b = load(C, row, j), load(C, row, j + n)
                c, d = load(C, row, j + 2 * n), load(C, row, j + 3 * n)
            for entry in range(start, stop):
                k, x = columns[entry], values[entry]
                a += x * load(B, k, j)
                b += x * load(B, k, j + n)
                c += x * load(B, k, j + 2 * n)
                d += x * load(B, k, j + 3 * n)
            store(C, row, j, a)
            store(C, row, j + n, b)
            store(C, row, j + 2 * n, c)
            store(C, row, j + 3 * n, d)


@kernel
def transpose(A: Sparse, rows: int, out: Sparse) -> None:
    """out = A[:rows].T, by a counting sort. `out.starts` has one entry to spare."""
    starts, columns = out.starts, A.columns
    for column in range(len(starts)):
        starts[column] = 0
    for entry in range(A.starts[rows]):
        starts[columns[entry] + 2] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(rows):
        for entry in range(A.starts[row], A.starts[row + 1]):
            place = starts[columns[entry] + 1]
            out.columns[place], out.values[place] = row, A.values[entry]
            starts[columns[entry] + 1] = place + 1
