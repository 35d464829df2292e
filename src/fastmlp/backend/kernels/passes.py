"""One thread's way through the layers: slice out its part, wait where it must, and call the kernels.

The maths is in `backprop.py`, and `partition.py` chooses the parts.
"""

from fastmlp.backend.jit.compiler import inline, inline_ir, kernel, linked
from fastmlp.backend.jit.primitives import call_address
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.jit.vector import columns, filled, load, total, where
from fastmlp.backend.kernels.barrier import barrier
from fastmlp.backend.kernels.dropout import dropout
from fastmlp.backend.kernels.matmul import matmul
from fastmlp.backend.kernels.panels import Ops, copy
from fastmlp.backend.kernels.sparse import sparse_matmul
from fastmlp.backend.kernels.state import Block, ThreadContext, Workspace


@inline
def rows_of(thread: ThreadContext, block: Block, m: int) -> slice:
    """A block's rows, when the workspace holds m."""
    if thread.group.size == 1:
        return slice(0, m)
    return slice(
        m * block.rows.start // thread.group.size, m * block.rows.stop // thread.group.size
    )


@inline_ir
def _product_in_place(ops: Ops, work: Workspace, Z: Matrix) -> None:
    """The first layer's Z, begun from its bias. One bad feature spoils a whole row of it."""
    W, zero_if_finite = work.layers[0].weights, filled(Z, 0)
    for i in range(len(Z)):
        copy(W[:1], Z[i:])
    ops.accumulates = True
    matmul(ops, work.features, W[1:], Z)
    for i in range(len(Z)):
        zero_if_finite += 0 * load(Z, i, 0)
    work.has_finite_product = total(zero_if_finite) == 0


@inline_ir
def _weighted_input(thread: ThreadContext, l: int, m: int) -> None:
    layer, part, ops = thread.work.layers[l], thread.parts[l], thread.ops
    rows, units = rows_of(thread, part.product, m), part.product.units
    if l == 0 and thread.work.is_sparse:
        W, Z = layer.weights[:, units], layer.z[rows, units]
        sparse_matmul(thread.work.sparse_inputs, rows.start, W, Z, False)
        return
    ops.accumulates, ops.bfloat16 = False, layer.bfloat16
    if l == 0 and len(thread.work.features):
        _product_in_place(ops, thread.work, layer.z[:m])
        return
    for half in range(part.halves.start, part.halves.stop):
        A, W, Z = layer.inputs[rows], layer.weights, layer.z
        if half == 1:
            A, W, Z = A[:, layer.split :], W[layer.split :], layer.second_half
        elif layer.split:
            A, W = A[:, : layer.split], W[: layer.split]
        call_address(layer.forward, (ops, A, W, units, Z[rows, units]))


@linked
def forward(thread: ThreadContext, m: int, key: int) -> None:
    """The forward pass of m rows. The last layer is left as logits. `key` seeds the dropout."""
    work = thread.work
    for l in range(len(work.layers)):
        layer, part = work.layers[l], thread.parts[l]
        if part.waits_for_inputs:
            barrier(thread.group)
        _weighted_input(thread, l, m)
        if part.waits_for_product:
            barrier(thread.group)
        rows, units = rows_of(thread, part.outputs, m), part.outputs.units
        Z, A = layer.z[rows, units], layer.outputs[rows, units]
        if layer.split:
            rest = layer.second_half[rows, units]
            for i in range(len(Z)):
                for j in columns(Z):
                    Z[i, j] += rest[i, j]
        if l < len(work.layers) - 1:
            call_address(layer.activation, (Z, A))
            dropout(A, layer.dropout, key + l + 1, rows.start, units.start)


@linked
def loss_and_delta(work: Workspace, rows: slice) -> None:
    """Fill in some rows' weighted losses, and their derivatives as the last layer's delta."""
    last = work.layers[len(work.layers) - 1]
    Z, J, delta = last.outputs[rows], work.targets[rows], last.delta[rows]
    weights, row_losses = work.row_weights[rows], work.row_losses[:, rows]
    call_address(work.loss, (Z, J, work.loss_setting, row_losses, J, delta))
    ceiling = work.loss_ceiling
    for i in range(len(J)):
        row_loss, weight = filled(J, 0), weights[i]
        for j in columns(J):
            row_loss += where(J[i, j] > ceiling, ceiling, J[i, j])
            if weight != 1:
                delta[i, j] *= weight
        row_losses[0, i] = weight * total(row_loss)


@inline
def row_sum(A: Matrix, i: int) -> float:
    """The sum of row i, added in a fixed order."""
    sums = filled(A, 0)
    for j in columns(A):
        sums += A[i, j]
    return total(sums)


@kernel
def total_loss(work: Workspace, m: int) -> float:
    """The sum of the first m rows' losses."""
    return row_sum(work.row_losses[:, :m], 0)


@inline_ir
def backward(thread: ThreadContext, m: int, key: int) -> None:
    """The backward pass. When it returns, every layer's delta is complete."""
    work, ops, last = thread.work, thread.ops, len(thread.work.layers) - 1
    loss_and_delta(work, rows_of(thread, thread.parts[last].outputs, m))
    for l in range(last, 0, -1):
        layer, below, part = work.layers[l], work.layers[l - 1], thread.parts[l]
        if part.waits_for_delta:
            barrier(thread.group)
        rows, units = rows_of(thread, part.inputs, m), part.inputs.units
        A, delta = layer.inputs[rows], below.delta[rows, units]
        ops.accumulates, ops.bfloat16 = False, layer.bfloat16
        call_address(layer.backward, (ops, A, layer.weights, layer.delta[rows], units, delta))
        Z, A = below.z[rows, units], below.outputs[rows, units]
        call_address(below.derivative, (1 - below.dropout, Z, A, delta))
        dropout(delta, below.dropout, key + l, rows.start, units.start)
    barrier(thread.group)


@inline
def gradient(thread: ThreadContext, l: int, m: int, first: int, dW: Matrix, add: bool) -> None:
    """Set dW to the gradient of layer l's weights from row `first` on, or add that to it."""
    layer, ops = thread.work.layers[l], thread.ops
    if l == 0 and thread.work.is_sparse:
        sparse_matmul(thread.work.transposed_inputs, first, layer.delta, dW, add)
    else:
        ops.accumulates, ops.bfloat16 = add, layer.bfloat16
        A, rows = layer.inputs[:m], slice(first, first + len(dW))
        call_address(layer.gradient, (ops, A, layer.weights, layer.delta[:m], rows, dW))
