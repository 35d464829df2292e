"""Layers. Each has its shapes, its initialisation, its passes and its ONNX rule in one class."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastmlp import backend
from fastmlp.arrays import Array
from fastmlp.backend.backprop import propagate_delta, weight_gradient, weighted_input
from fastmlp.backend.language import Matrix, Ops
from fastmlp.nn.activations import Graph

INIT_SCALES = {"glorot": 1.0, "uniform": 0.12, "normal": 0.01, "zeros": 0.0}


@dataclass(frozen=True)
class Layer(backend.Layer):
    """A layer and its activation. `backend.Layer` says what a subclass must define.

    The last layer's activation comes from the network's loss instead.
    """

    inputs: int
    outputs: int
    activation: str = "identity"

    def initialize(self, init: str, scale: float, random: np.random.Generator) -> Array:
        """The parameters to start from, by one of `INIT_SCALES`."""
        if init == "normal":
            return random.normal(0, scale, self.shape)
        limit = scale * math.sqrt(6 / (self.inputs + self.outputs)) if init == "glorot" else scale
        return random.uniform(-limit, limit, self.shape)

    def to_onnx(self, graph: Graph, x: str, W: Array) -> str:
        """Add the layer, without its activation, to an ONNX graph."""
        raise ValueError(f"ONNX export does not know {type(self).__name__} layers")


@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer. Its parameters are a row of biases, then a row for each input."""

    is_matmul: ClassVar = True

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + self.inputs, self.outputs

    @property
    def biases(self) -> int:
        return self.outputs

    def row_cost(self, lanes: int) -> int:
        return (self.inputs + 8) * -(-self.outputs // lanes)

    @staticmethod
    def forward(ops: Ops, A: Matrix, W: Matrix, units: slice, Z: Matrix) -> None:
        weighted_input(ops, A, W[:, units], Z)

    @staticmethod
    def backward(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, units: slice, dA: Matrix) -> None:
        propagate_delta(ops, delta, W[1:][units], dA)

    @staticmethod
    def gradient(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, rows: slice, dW: Matrix) -> None:
        weight_gradient(ops, A[:, rows], delta, dW)

    def to_onnx(self, graph: Graph, x: str, W: Array) -> str:
        return graph("Gemm", x, W[1:], W[0])
