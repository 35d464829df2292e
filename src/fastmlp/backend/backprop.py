"""Backpropagation, in four equations. Every network in fastmlp is trained by these functions.

Each matrix has a row for each example. W is the exercise's Theta, transposed, so its first row is
the bias, and A begins with a column of ones to meet that row. Results are written into the last
arguments: `matmul(ops, A, B, C)` sets C = A @ B.
"""

from fastmlp.backend.jit.compiler import inline
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.vector import Elementwise, elements
from fastmlp.backend.kernels.matmul import Ops, matmul


@inline
def weighted_input(ops: Ops, A: Matrix, W: Matrix, Z: Matrix) -> None:
    """(1) The forward pass: Z[l+1] = A[l] @ W[l], and then ..."""
    matmul(ops, A, W, Z)


@inline
def activate(g: Elementwise, Z: Matrix, A: Matrix, G: Matrix) -> None:
    """... A[l+1] = g(Z[l+1]). The derivative G[l+1] = g'(Z[l+1]) is kept for equation 3."""
    for i in elements(Z):
        A[i], G[i] = g(Z[i])


@inline
def output_delta(
    loss: Elementwise, k: float, Z: Matrix, Y: Matrix, J: Matrix, delta: Matrix
) -> None:
    """(2) The last layer's delta = dJ/dZ, which is usually H - Y. A loss may have a constant k."""
    for i in elements(Z):
        J[i], delta[i] = loss(Z[i], Y[i], k)


@inline
def hidden_delta(ops: Ops, next_delta: Matrix, W: Matrix, G: Matrix, delta: Matrix) -> None:
    """(3) The backward pass: delta[l] = (delta[l+1] @ W[l].T) * G[l], with W less its bias."""
    matmul(ops, next_delta, W.T, delta)
    for i in elements(delta):
        delta[i] *= G[i]


@inline
def weight_gradient(ops: Ops, A: Matrix, next_delta: Matrix, dW: Matrix) -> None:
    """(4) The gradient, summed over the examples: dJ/dW[l] = A[l].T @ delta[l+1]."""
    matmul(ops, A.T, next_delta, dW)
