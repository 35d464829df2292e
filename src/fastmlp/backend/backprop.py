"""Backpropagation, in four equations. fastmlp trains with these very functions.

Each matrix has a row for each example. W is the exercise's Theta, transposed, so its first row is
the bias, and A begins with a column of ones to meet that row. Results are written into the last
arguments: `matmul(ops, A, B, C)` sets C = A @ B.
"""

from fastmlp.backend.jit.compiler import inline
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.vector import Elementwise, columns
from fastmlp.backend.kernels.matmul import matmul
from fastmlp.backend.kernels.panels import Ops


@inline
def weighted_input(ops: Ops, A: Matrix, W: Matrix, Z: Matrix) -> None:
    """(1) The forward pass: Z[l+1] = A[l] @ W[l] ..."""
    matmul(ops, A, W, Z)


@inline
def activate(g: Elementwise, Z: Matrix, A: Matrix) -> None:
    """... and A[l+1] = g(Z[l+1])."""
    for i in range(len(Z)):
        for j in columns(Z):
            A[i, j] = g(Z[i, j])


@inline
def output_delta(
    loss: Elementwise, k: float, Z: Matrix, Y: Matrix, J: Matrix, delta: Matrix
) -> None:
    """(2) The last layer's delta = dJ/dZ, which is usually H - Y. A loss may have a constant k."""
    for i in range(len(Z)):
        for j in columns(Z):
            J[i, j], delta[i, j] = loss(Z[i, j], Y[i, j], k)


@inline
def propagate_delta(ops: Ops, next_delta: Matrix, W: Matrix, delta: Matrix) -> None:
    """(3) The backward pass: delta[l] = delta[l+1] @ W[l].T, with W less its bias ..."""
    matmul(ops, next_delta, W.T, delta)


@inline
def times_derivative(dg: Elementwise, keep: float, Z: Matrix, A: Matrix, delta: Matrix) -> None:
    """... times g'(Z[l]). `keep` undoes the scaling of A by dropout, and is 1 without it."""
    for i in range(len(delta)):
        for j in columns(delta):
            delta[i, j] *= dg(Z[i, j], keep * A[i, j])


@inline
def weight_gradient(ops: Ops, A: Matrix, next_delta: Matrix, dW: Matrix) -> None:
    """(4) The gradient, summed over the examples: dJ/dW[l] = A[l].T @ delta[l+1]."""
    matmul(ops, A.T, next_delta, dW)
