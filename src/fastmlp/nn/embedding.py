"""Embedding layers, for categories and for numbers alike."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend.language import Matrix, Ops, columns, filled, inline
from fastmlp.errors import check_choice, check_range
from fastmlp.nn.activations import Graph
from fastmlp.nn.layers import Layer

WIDTHS = (1, 2, 4)  # each has loops of its own, and divides a thread's part of the units


@inline
def _between(position: Any, rows: int) -> tuple[int, int, Any]:
    """The two rows of the table that a position lies between, and how far it is from the first."""
    below = min(max(int(position), 0), rows - 1)
    return below, min(below + 1, rows - 1), position - np.float32(below)


@inline
def _interpolate(width: int, positions: Matrix, W: Matrix, Z: Matrix) -> None:
    for i in range(len(Z)):
        for j in range(Z.shape[1] // width):
            below, above, t = _between(positions[i, j], len(W))
            for k in range(width):
                Z[i, j * width + k] = W[below, k] + t * (W[above, k] - W[below, k])


@inline
def _clear(ops: Ops, dW: Matrix) -> None:
    for row in range(0 if ops.accumulates else len(dW)):
        for k in range(dW.shape[1]):
            dW[row, k] = 0


@inline
def _scatter(
    width: int, positions: Matrix, rows: int, delta: Matrix, first: int, dW: Matrix
) -> None:
    """Add each delta to the two rows that it came from, if they are among dW's."""
    for i in range(len(positions)):
        for j in range(delta.shape[1] // width):
            below, above, t = _between(positions[i, j], rows)
            below, above = below - first, above - first
            for k in range(width):
                d = delta[i, j * width + k]
                if 0 <= below < len(dW):
                    dW[below, k] += d - t * d
                if 0 <= above < len(dW):
                    dW[above, k] += t * d


@dataclass(frozen=True)
class Embedding(Layer):
    """Each input is a row number in one table, and gives that row's `width` values.

    A category is a whole row number. A number lies between the rows of the two knots around it,
    and gets their linear interpolation: the piecewise-linear embedding of Gorishniy et al. (2022).
    Inputs past the first `outputs / width` are ignored.
    """

    rows: int = 1
    width: int = 1
    rate_factor: float = 1.0
    takes_indices: ClassVar = True

    def __post_init__(self) -> None:
        check_choice("an embedding's width", self.width, WIDTHS)
        check_range("an embedding's rows", self.rows, 1, 2**24)  # whole numbers in float32
        if self.outputs % self.width or self.outputs > self.inputs * self.width:
            raise ValueError(f"{self} must have {self.width} outputs for each input that it reads")

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.width

    def row_cost(self, lanes: int) -> int:
        return 12 * self.outputs // self.width

    @staticmethod
    def forward(ops: Ops, A: Matrix, W: Matrix, units: slice, Z: Matrix) -> None:
        positions = A[:, 1 + units.start // W.shape[1] :]
        if W.shape[1] == 2:
            _interpolate(2, positions, W, Z)
        elif W.shape[1] == 4:
            _interpolate(4, positions, W, Z)
        else:
            _interpolate(1, positions, W, Z)

    @staticmethod
    def backward(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, units: slice, dA: Matrix) -> None:
        """It is always the first layer."""

    @staticmethod
    def gradient(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, rows: slice, dW: Matrix) -> None:
        _clear(ops, dW)
        if W.shape[1] == 2:
            _scatter(2, A[:, 1:], len(W), delta, rows.start, dW)
        elif W.shape[1] == 4:
            _scatter(4, A[:, 1:], len(W), delta, rows.start, dW)
        else:
            _scatter(1, A[:, 1:], len(W), delta, rows.start, dW)

    def to_onnx(self, graph: Graph, x: str, W: Array) -> str:
        used = graph("Slice", x, [0], [self.outputs // self.width], [1])
        return graph("Flatten", _interpolate_in_onnx(graph, used, W))


@dataclass(frozen=True)
class EmbeddingSum(Layer):
    """As `Embedding`, but it adds up what all its inputs give. So it can hold any linear model."""

    rows: int = 1
    rate_factor: float = 1.0
    takes_indices: ClassVar = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.outputs

    def row_cost(self, lanes: int) -> int:
        return 12 * self.inputs * -(-self.outputs // lanes)

    @staticmethod
    def forward(ops: Ops, A: Matrix, W: Matrix, units: slice, Z: Matrix) -> None:
        table = W[:, units]
        for i in range(len(Z)):
            for j in columns(Z):
                z = filled(Z, 0)
                for at in range(1, A.shape[1]):
                    below, above, t = _between(A[i, at], len(W))
                    z += table[below, j] + t * (table[above, j] - table[below, j])
                Z[i, j] = z

    @staticmethod
    def backward(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, units: slice, dA: Matrix) -> None:
        """It is always the first layer."""

    @staticmethod
    def gradient(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, rows: slice, dW: Matrix) -> None:
        _clear(ops, dW)
        for at in range(1, A.shape[1]):
            _scatter(W.shape[1], A[:, at:], len(W), delta, rows.start, dW)

    def to_onnx(self, graph: Graph, x: str, W: Array) -> str:
        return graph("ReduceSum", _interpolate_in_onnx(graph, x, W), [1], keepdims=0)


def _interpolate_in_onnx(graph: Graph, x: str, W: Array) -> str:
    below = graph("Floor", x)
    index, t = graph("Cast", below, to=7), graph("Unsqueeze", graph("Sub", x, below), [2])  # int64
    slopes = graph("Gather", np.diff(W, axis=0, append=W[-1:]), index)
    return graph("Add", graph("Gather", W, index), graph("Mul", t, slopes))
