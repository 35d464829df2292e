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
from fastmlp.kernels.panels import DEPTH, PANEL_BYTES, find_tiles
from fastmlp.kernels.sparse import Sparse
from fastmlp.kernels.wishes import MOST_WISHES
from fastmlp.kernels.workspace import Layer, Workspace

# Work is counted as in `Architecture.row_cost`, of which a core does about 8,000 a microsecond.
WORK_PER_CALL = 1_000_000_000  # then Python gets a chance to see Ctrl-C


class Architecture(NamedTuple):
    """Everything about a network but its parameters."""

    sizes: tuple[int, ...]
    activation: str
    output: str
    dtype: np.dtype[Any]
    loss_setting: float = 0.0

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


class Density(NamedTuple):
    """How full a sparse matrix is."""

    mean: int  # entries in a row
    longest: int
    total: int

    def room(self, rows: int) -> int:
        """The most entries that so many different rows can have, with a column of ones."""
        return rows + min(rows * self.longest, self.total)


def as_worked(net: Architecture, density: Density | None) -> Architecture:
    """The dense network that does as much work on a row, for estimating costs."""
    return net._replace(sizes=(density.mean, *net.sizes[1:])) if density else net


def workspace(net: Architecture, parameters: NDArray[Any], rows: int, is_sparse: bool) -> Workspace:
    """Room for `rows` rows to pass through the network and back. Unused room costs no memory."""
    units = (0 if is_sparse else net.sizes[0], *net.sizes[1:])
    A = [memory.matrix(rows, count, net.dtype, ones=True) for count in units]
    layers, start = [], 0
    for l, W in enumerate(net.split(parameters)):
        delta = memory.matrix(rows, W.shape[1], net.dtype)
        layers.append(
            Layer(weights=W, inputs=A[l], outputs=A[l + 1][:, 1:], delta=delta, start=start)
        )
        start += W.size
    layers[0].is_sparse = is_sparse
    return Workspace(
        layers=layers,
        room=rows,
        activation=list(ACTIVATIONS).index(net.activation),
        output=OUTPUTS.index(net.output),
        loss_setting=net.loss_setting,
        loss_ceiling=np.inf,
        targets=memory.matrix(rows, net.sizes[-1], net.dtype),
        row_weights=memory.zeros(rows, net.dtype),
        row_losses=memory.matrix(2, rows, net.dtype),
    )


def make_room(work: Workspace, density: Density | None) -> None:
    """See that a sparse workspace can hold any rows of a matrix."""
    layer = work.layers[0]
    held = vars(layer).get("sparse_inputs")
    if density is None or (held and len(held.values) >= density.room(work.room)):
        return
    size = density.room(work.room)
    layer.sparse_inputs, layer.transposed_inputs = (
        Sparse(
            starts=np.zeros(rows + 2, np.int64),
            columns=np.empty(size, np.int32),
            values=np.empty(size, layer.weights.dtype),
        )
        for rows in (work.room, len(layer.weights))
    )


def seat(dtype: np.dtype[Any]) -> Seat:
    """A thread's place, alone until a call puts it in a team."""
    return Seat(
        size=1,
        tiles=_tiles(dtype),
        wishes=np.zeros((MOST_WISHES + 1, 2), np.int64),
        panel=memory.zeros(PANEL_BYTES // dtype.itemsize, dtype),
        steps=np.zeros(DEPTH // 64, np.int64),
    )


@functools.cache
def _tiles(dtype: np.dtype[Any]) -> NDArray[np.int64]:
    table = np.zeros((MAX_WIDTH + 1, MAX_HEIGHT + 1), np.int64)
    find_tiles[dtype](table, np.empty((0, 0), dtype))
    return table
