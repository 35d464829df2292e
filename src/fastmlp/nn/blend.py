"""The layer that joins an ensemble's networks."""

from dataclasses import dataclass

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend.language import Matrix, Ops, columns, filled, total
from fastmlp.nn.activations import Graph
from fastmlp.nn.layers import Layer
from fastmlp.nn.network import Network


@dataclass(frozen=True)
class Blend(Layer):
    """A weighted sum of several networks' logits, which stand side by side in its inputs."""

    def __post_init__(self) -> None:
        if self.inputs % self.outputs:
            raise ValueError(f"{self} must have {self.outputs} inputs for each network")

    @property
    def shape(self) -> tuple[int, int]:
        return self.inputs // self.outputs, 1

    @staticmethod
    def forward(ops: Ops, A: Matrix, W: Matrix, units: slice, Z: Matrix) -> None:
        for member in range(len(W)):
            logits = A[:, 1 + member * (A.shape[1] - 1) // len(W) + units.start :]
            for i in range(len(Z)):
                for j in columns(Z):
                    Z[i, j] = W[member, 0] * logits[i, j] + (Z[i, j] if member else filled(Z, 0))

    @staticmethod
    def backward(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, units: slice, dA: Matrix) -> None:
        """It is always the first layer."""

    @staticmethod
    def gradient(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, rows: slice, dW: Matrix) -> None:
        for row in range(len(dW)):
            logits, sums = A[:, 1 + (rows.start + row) * delta.shape[1] :], filled(dW, 0)
            for i in range(len(A)):
                for j in columns(delta):
                    sums += logits[i, j] * delta[i, j]
            dW[row, 0] = total(sums) + (dW[row, 0] if ops.accumulates else 0)

    def to_onnx(self, graph: Graph, x: str, W: Array) -> str:
        stacked = graph("Reshape", x, np.array([0, len(W), self.outputs]))
        return graph("ReduceSum", graph("Mul", stacked, W), [1], keepdims=0)


def blend_network(like: Network, weights: Array | list[float]) -> Network:
    """The network that takes these weights of the logits of others, and has their output units."""
    layer = Blend(len(weights) * like.sizes[-1], like.sizes[-1])
    net = Network([layer], output=like.output, loss_setting=like.loss_setting, dtype=like.dtype)
    net.parameters = weights
    return net
