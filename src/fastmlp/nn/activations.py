"""Activation functions. Each gives g(z) together with its derivative g'(z).

A new one is a function here and nothing else. Without an `onnx` rule, ONNX export refuses it by name.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmlp.backend.backprop import activate
from fastmlp.backend.language import (
    Elementwise,
    Matrix,
    Vector,
    clip,
    exp,
    expm1,
    filled,
    inline,
    normal_cdf,
    where,
)

Graph: TypeAlias = Callable[
    ..., str
]  # `graph("Add", a, b)` adds an ONNX node, and names its result
OnnxRule: TypeAlias = Callable[[Graph, str], str]


class Activation(NamedTuple):
    """A kernel that sets A = g(Z) and G = g'(Z), and how to write g in ONNX."""

    kernel: Callable[[Matrix, Matrix, Matrix], None]
    onnx: OnnxRule | None = None


ACTIVATIONS: dict[str, Activation] = {}


def elementwise(g: Elementwise, onnx: OnnxRule | None = None) -> Activation:
    """The activation that applies g to each unit."""

    def kernel(Z: Matrix, A: Matrix, G: Matrix) -> None:
        activate(g, Z, A, G)

    return Activation(kernel, onnx)


def activation(onnx: OnnxRule | None = None) -> Callable[[Elementwise], Elementwise]:
    """Add a function to `ACTIVATIONS`, under its own name."""

    def register(g: Elementwise) -> Elementwise:
        ACTIVATIONS[g.__name__] = elementwise(inline(g), onnx)
        return g

    return register


@activation(onnx=lambda graph, z: graph("Sigmoid", z))
def sigmoid(z: Vector) -> tuple[Vector, Vector]:
    a = 1 / (1 + exp(-z))
    return a, a * (1 - a)


@activation(onnx=lambda graph, z: graph("Tanh", z))
def tanh(z: Vector) -> tuple[Vector, Vector]:
    e = expm1(2 * clip(z, -20.0, 20.0))
    a = e / (e + 2)
    return a, 1 - a * a


@activation(onnx=lambda graph, z: graph("Relu", z))
def relu(z: Vector) -> tuple[Vector, Vector]:
    return where(z < 0, 0, z), where(z > 0, filled(z, 1), 0)


@activation(onnx=lambda graph, z: z)
def identity(z: Vector) -> tuple[Vector, Vector]:
    return z, filled(z, 1)


@activation(onnx=lambda graph, z: graph("Mul", z, graph("Sigmoid", z)))
def silu(z: Vector) -> tuple[Vector, Vector]:
    """z * sigmoid(z), also called swish (Elfwing et al. 2018)."""
    s, ds = sigmoid(z)
    return z * s, s + z * ds


def _gelu_in_onnx(graph: Graph, z: str) -> str:
    """ONNX Runtime has Erf only in float32."""
    half = np.float32(0.5)
    erf = graph("Erf", graph("Mul", graph("CastLike", z, half), np.sqrt(half)))
    return graph("Mul", z, graph("CastLike", graph("Add", graph("Mul", erf, half), half), z))


@activation(onnx=_gelu_in_onnx)
def gelu(z: Vector) -> tuple[Vector, Vector]:
    """z times the normal distribution function (Hendrycks and Gimpel 2016), without approximation."""
    cdf, pdf = normal_cdf(z), exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return z * cdf, cdf + z * pdf
