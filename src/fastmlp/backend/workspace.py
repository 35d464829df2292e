"""Allocating what the kernels work in."""

import functools

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend.aligned import aligned_empty, aligned_matrix, aligned_zeros
from fastmlp.backend.architecture import Architecture
from fastmlp.backend.examples import Examples
from fastmlp.backend.jit import host
from fastmlp.backend.jit.compiler import Entry, kernel_address
from fastmlp.backend.jit.tiles import MAX_HEIGHT, MAX_WIDTH, SKIPPING_WIDTH
from fastmlp.backend.kernels import bfloat16, skipping
from fastmlp.backend.kernels.panels import DEPTH, Ops, find_tiles
from fastmlp.backend.kernels.prefetch import QUEUE_LENGTH
from fastmlp.backend.kernels.sparse import Sparse
from fastmlp.backend.kernels.state import LayerState, Workspace
from fastmlp.backend.precision import bfloat16_layers

_PANEL_BYTES = host.VECTOR_BYTES * max(DEPTH * MAX_WIDTH, skipping.WORD * SKIPPING_WIDTH)
_TRANSPOSED_BYTES = host.VECTOR_BYTES * skipping.BLOCK_ROWS * (SKIPPING_WIDTH + 1)  # a block of C


def new_workspace(
    net: Architecture,
    parameters: Array,
    capacity: int,
    is_sparse: bool,
    is_training: bool,
    autocast: bool,
) -> Workspace:
    """Buffers for so many rows to pass through a network. What is never used costs no memory."""
    if is_sparse and not net.layers[0].is_matmul:
        raise ValueError(f"{net.layers[0]} cannot take sparse rows")
    matrix = functools.partial(aligned_matrix, capacity, dtype=net.dtype)
    address = functools.partial(kernel_address, net.dtype)
    A = [matrix(units, ones=True) for units in (0 if is_sparse else net.sizes[0], *net.sizes[1:])]
    layers, gains = [], bfloat16_layers(net, capacity)
    for l, (layer, W) in enumerate(zip(net.layers, net.split(parameters), strict=True)):
        state = LayerState(
            weights=W.reshape(-1, W.shape[-1]),
            inputs=A[l],
            z=A[l + 1][:, 1:],
            outputs=A[l + 1][:, 1:],
            delta=matrix(layer.outputs),
            forward=address(layer.forward),
        )
        activation, is_hidden = net.activations[l], l < len(net.layers) - 1
        state.activation = address(activation.kernel) if is_hidden or not is_training else 0
        if is_training:
            state.start, state.biases = net.offsets[l], layer.biases
            state.rate_factor = layer.rate_factor
            state.gradient, state.backward = address(layer.gradient), l and address(layer.backward)
        if is_training and is_hidden and activation.derivative:
            state.derivative = address(activation.derivative)
            state.z = matrix(layer.outputs) if activation.needs_z else state.z
        state.bfloat16 = autocast and gains[l] and address(bfloat16.bfloat16_product)
        layers.append(state)
    return Workspace(
        layers=layers,
        capacity=capacity,
        is_sparse=is_sparse,
        can_read_in_place=net.layers[0].is_matmul and not layers[0].bfloat16,
        loss_setting=net.loss_setting,
        loss_ceiling=np.inf,
        targets=matrix(net.sizes[-1]),
        row_weights=aligned_zeros(capacity, net.dtype),
        row_losses=aligned_matrix(2, capacity, net.dtype),
    )


def prepare_for(work: Workspace, examples: Examples) -> None:
    """Make a workspace ready for any rows of some examples."""
    first, density = work.layers[0], examples._density
    if density is None:
        return
    size = work.capacity + min(work.capacity * density.longest, density.total)  # with the ones
    if not hasattr(work, "sparse_inputs") or len(work.sparse_inputs.values) < size:
        work.sparse_inputs, work.transposed_inputs = (
            Sparse(
                starts=np.zeros(rows + 2, np.int64),
                columns=np.empty(size, np.int32),
                values=np.empty(size, first.weights.dtype),
            )
            for rows in (work.capacity, len(first.weights))
        )


def new_ops(work: Workspace) -> Ops:
    """One thread's scratch memory for the products of a workspace."""
    dtype, has_bfloat16 = work.targets.dtype, any(layer.bfloat16 for layer in work.layers)
    scratch = max(_TRANSPOSED_BYTES // dtype.itemsize, bfloat16.SCRATCH if has_bfloat16 else 0)
    ops = Ops(
        tiles=_tiles(find_tiles, dtype),
        prefetch_queue=np.zeros((QUEUE_LENGTH + 1, 3), np.int64),
        panel=aligned_empty(_PANEL_BYTES // dtype.itemsize, dtype),
        scratch=aligned_empty(scratch, dtype),
        nonzero_bits=np.empty((skipping.BLOCK_WORDS, skipping.BLOCK_ROWS + 16), np.int64),
    )
    if has_bfloat16:
        ops.bfloat16_tiles = _tiles(bfloat16.find_bfloat16_tiles, dtype)
    return ops


@functools.cache
def _tiles(find: Entry, dtype: np.dtype[np.floating]) -> Array:
    table = np.zeros((SKIPPING_WIDTH + 1, MAX_HEIGHT + 1), np.int64)
    find[dtype](table, np.empty((0, 0), dtype))
    return table
