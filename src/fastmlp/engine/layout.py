"""Where a network's parameters and working matrices lie in memory."""

import functools
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp.engine import memory
from fastmlp.kernels.activations import ACTIVATIONS
from fastmlp.kernels.crew import Seat
from fastmlp.kernels.llvm.tiles import MAX_HEIGHT, MAX_WIDTH
from fastmlp.kernels.losses import OUTPUTS
from fastmlp.kernels.matmul import PANEL_BYTES, find_tiles
from fastmlp.kernels.workspace import Layer, Workspace


class Architecture(NamedTuple):
    """Everything about a network but its parameters."""

    sizes: tuple[int, ...]
    activation: str
    output: str
    dtype: np.dtype[Any]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's matrix in the flat vector: a row of biases, then a row per input."""
        return [(1 + inputs, outputs) for inputs, outputs in pairwise(self.sizes)]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def row_cost(self) -> int:
        """A measure of one row's forward pass: multiply-adds on 64-byte vectors, plus overheads."""
        lines = (-(-units * self.dtype.itemsize // memory.LINE) for units in self.sizes[1:])
        return sum((inputs + 8) * n for inputs, n in zip(self.sizes, lines, strict=False)) + 40

    def split(self, flat: NDArray[Any]) -> list[NDArray[Any]]:
        """A flat vector's layers, as views."""
        layers, start = [], 0
        for rows, columns in self.shapes:
            layers.append(flat[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return layers


def workspace(net: Architecture, parameters: NDArray[Any], rows: int, learns: bool) -> Workspace:
    """Room for `rows` rows to pass through the network, and back if it `learns`."""
    A = [memory.matrix(rows, units, net.dtype, ones=True) for units in net.sizes]
    layers, start = [], 0
    for l, weights in enumerate(net.split(parameters)):
        layers.append(Layer(weights=weights, inputs=A[l], outputs=A[l + 1][:, 1:], start=start))
        start += weights.size
        if learns:
            layers[l].delta = memory.matrix(rows, weights.shape[1], net.dtype)
    work = Workspace(
        layers=layers,
        activation=list(ACTIVATIONS).index(net.activation),
        output=OUTPUTS.index(net.output),
        features=A[0][:, 1:],
    )
    if learns:
        work.targets = memory.matrix(rows, net.sizes[-1], net.dtype)
        work.row_weights = memory.zeros(rows, net.dtype)
    return work


def seat(dtype: np.dtype[Any]) -> Seat:
    """A thread's place, alone until a call puts it in a team."""
    panel = memory.zeros(PANEL_BYTES // dtype.itemsize, dtype)
    return Seat(size=1, tiles=_tiles(dtype), panel=panel)


@functools.cache
def _tiles(dtype: np.dtype[Any]) -> NDArray[np.int64]:
    table = np.zeros((MAX_WIDTH + 1, MAX_HEIGHT + 1), np.int64)
    find_tiles[dtype](table, np.empty((0, 0), dtype))
    return table
