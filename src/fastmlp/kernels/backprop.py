"""Backpropagation: the one forward pass and the one backward pass that everything runs on.

With a row per example, W = Theta.T, and [1 A] for A with a column of ones in front:

    (1)  A[l+1]   = g([1 A[l]] @ W[l])
    (2)  delta[L] = dloss/dZ[L]                               H - Y for the usual outputs
    (3)  delta[l] = (delta[l+1] @ W[l][1:].T) * g'(Z[l])
    (4)  dW[l]    = [1 A[l]].T @ delta[l+1]

`updates.py` divides (4) by the number of rows and adds the penalty. Threads that share a layer each
take a part of it.
"""

from fastmlp.kernels.activations import activate, multiply_by_slope
from fastmlp.kernels.compiler import paragraph
from fastmlp.kernels.crew import Seat, meet
from fastmlp.kernels.llvm.structs import Matrix
from fastmlp.kernels.losses import loss_and_delta
from fastmlp.kernels.matmul import matmul
from fastmlp.kernels.noise import drop
from fastmlp.kernels.sharing import my_part, weighted_sums
from fastmlp.kernels.sparse import sparse_matmul
from fastmlp.kernels.workspace import Layer, Workspace


@paragraph
def forward(seat: Seat, work: Workspace, m: int, key: int) -> None:
    """Equation 1, for m rows. The last layer is left as logits. `key` seeds the dropout."""
    for l in range(len(work.layers)):
        weighted_sums(seat, work, l, m)
        if l < len(work.layers) - 1:
            rows, units = my_part(seat, work, l + 1, m)
            Z = work.layers[l].outputs[rows, units]
            activate(work.activation, Z)
            drop(Z, work.dropout, key + l + 1, rows.start, units.start)


@paragraph
def backward(seat: Seat, work: Workspace, m: int, key: int) -> None:
    """Equations 2 and 3."""
    rows, _ = my_part(seat, work, len(work.layers), m)
    loss_and_delta(work, rows.start, rows.stop)
    meet(seat)
    for l in range(len(work.layers) - 2, -1, -1):
        layer, above = work.layers[l], work.layers[l + 1]
        rows, units = my_part(seat, work, l + 1, m)
        A, delta = layer.outputs[rows, units], layer.delta[rows, units]
        matmul(seat, above.delta[rows], above.weights[1:].T[:, units], delta, False, False)
        multiply_by_slope(work.activation, A, 1 - work.dropout, delta)
        drop(delta, work.dropout, key + l + 1, rows.start, units.start)
        meet(seat)


@paragraph
def gradient(seat: Seat, layer: Layer, m: int, first: int, dW: Matrix, accumulate: bool) -> None:
    """Equation 4, for as many rows of the weights as dW has, from row `first` on."""
    if layer.is_sparse:
        sparse_matmul(layer.transposed_inputs, first, layer.delta, dW, accumulate)
    else:
        A = layer.inputs[:m, first : first + len(dW)]
        matmul(seat, A.T, layer.delta[:m], dW, accumulate, layer.has_zeros)
