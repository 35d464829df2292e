"""The embedding layer, for categories and for numbers alike."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend.language import Matrix, Ops, filled, inline, load_short, store
from fastmlp.errors import check_choice, check_range
from fastmlp.nn.activations import Graph
from fastmlp.nn.layers import Layer

WIDTHS = (1, 2, 4)  # each fits in a short vector, and divides a thread's part of the units


@inline
def _between(position: float, rows: int) -> tuple[int, int, float]:
    """The two rows of the table that a position lies between, and how far it is from the first."""
    below = min(max(int(position), 0), rows - 1)
    return below, min(below + 1, rows - 1), position - np.float32(below)  # type: ignore[return-value]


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
        width = W.shape[1]
        positions = A[:, 1 + units.start // width : 1 + units.stop // width]
        for i in range(len(Z)):
            for j in range(positions.shape[1]):
                below, above, t = _between(positions[i, j], len(W))
                first = load_short(W, below, 0)
                # The vector's spare lanes land where the next inputs' values are yet to go.
                store(Z, i, j * width, first + t * (load_short(W, above, 0) - first))

    @staticmethod
    def backward(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, units: slice, dA: Matrix) -> None:
        """It is always the first layer."""

    @staticmethod
    def gradient(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, rows: slice, dW: Matrix) -> None:
        width = W.shape[1]
        for row in range(0 if ops.accumulates else len(dW)):
            store(dW, row, 0, filled(dW, 0))
        for i in range(len(A)):
            for j in range(delta.shape[1] // width):
                below, above, t = _between(A[i, 1 + j], len(W))
                d, below, above = (
                    load_short(delta, i, j * width),
                    below - rows.start,
                    above - rows.start,
                )
                if 0 <= below < len(dW):
                    store(dW, below, 0, load_short(dW, below, 0) + (d - t * d))
                if 0 <= above < len(dW):
                    store(dW, above, 0, load_short(dW, above, 0) + t * d)

    def to_onnx(self, graph: Graph, x: str, W: Array) -> str:
        x = graph("Unsqueeze", graph("Slice", x, [0], [self.outputs // self.width], [1]), [2])
        below = graph("Floor", x)
        index = graph("Cast", graph("Squeeze", below, [2]), to=7)  # int64
        slopes = graph("Gather", np.diff(W, axis=0, append=W[-1:]), index)
        values = graph(
            "Add", graph("Gather", W, index), graph("Mul", graph("Sub", x, below), slopes)
        )
        return graph("Flatten", values)
