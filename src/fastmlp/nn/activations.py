"""Activation functions. Each g(z) is followed by its derivative, in terms of z and a = g(z).

A new one is an entry here and nothing else. Without an `onnx` rule, ONNX export refuses it by name.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastmlp import backend
from fastmlp.backend.backprop import activate, times_derivative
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

type Graph = Callable[..., str]  # `graph("Add", a, b)` adds an ONNX node, and names its result
type OnnxRule = Callable[[Graph, str], str]


@dataclass(frozen=True)
class Activation(backend.Activation):
    """An activation's kernels, and how to write it in ONNX."""

    onnx: OnnxRule | None = None


ACTIVATIONS: dict[str, Activation] = {}


def elementwise(g: Elementwise) -> Callable[[Matrix, Matrix], None]:
    """The kernel that applies g to each unit."""

    def kernel(Z: Matrix, A: Matrix) -> None:
        activate(g, Z, A)

    return kernel


def derivative_of(
    g: Elementwise, onnx: OnnxRule | None = None, needs_z: bool = True
) -> Callable[[Elementwise], Elementwise]:
    """Add g and its derivative to `ACTIVATIONS`. If that uses only a, `needs_z=False` saves memory."""

    def register(dg: Elementwise) -> Elementwise:
        def derivative(keep: float, Z: Matrix, A: Matrix, delta: Matrix) -> None:
            times_derivative(dg, keep, Z, A, delta)

        ACTIVATIONS[g.__name__] = Activation(elementwise(inline(g)), derivative, needs_z, onnx)
        return inline(dg)

    return register


def sigmoid(z: Vector) -> Vector:
    return 1 / (1 + exp(-z))


@derivative_of(sigmoid, onnx=lambda graph, z: graph("Sigmoid", z), needs_z=False)
def sigmoid_derivative(z: Vector, a: Vector) -> Vector:
    return a * (1 - a)


def tanh(z: Vector) -> Vector:
    e = expm1(2 * clip(z, -20.0, 20.0))
    return e / (e + 2)


@derivative_of(tanh, onnx=lambda graph, z: graph("Tanh", z), needs_z=False)
def tanh_derivative(z: Vector, a: Vector) -> Vector:
    return 1 - a * a


def relu(z: Vector) -> Vector:
    return where(z < 0, 0, z)


@derivative_of(relu, onnx=lambda graph, z: graph("Relu", z), needs_z=False)
def relu_derivative(z: Vector, a: Vector) -> Vector:
    return where(a > 0, 1, 0)


def identity(z: Vector) -> Vector:
    return z


@derivative_of(identity, onnx=lambda graph, z: z, needs_z=False)
def identity_derivative(z: Vector, a: Vector) -> Vector:
    return filled(a, 1)


def silu(z: Vector) -> Vector:
    """Also called swish (Elfwing et al. 2018)."""
    return z * sigmoid(z)


@derivative_of(silu, onnx=lambda graph, z: graph("Mul", z, graph("Sigmoid", z)))
def silu_derivative(z: Vector, a: Vector) -> Vector:
    return sigmoid(z) + a * sigmoid(-z)


def gelu(z: Vector) -> Vector:
    """Hendrycks and Gimpel (2016), without the tanh approximation."""
    return z * normal_cdf(z)


def _gelu_in_onnx(graph: Graph, z: str) -> str:
    """ONNX Runtime has Erf only in float32."""
    half = np.float32(0.5)
    erf = graph("Erf", graph("Mul", graph("CastLike", z, half), np.sqrt(half)))
    return graph("Mul", z, graph("CastLike", graph("Add", graph("Mul", erf, half), half), z))


@derivative_of(gelu, onnx=_gelu_in_onnx)
def gelu_derivative(z: Vector, a: Vector) -> Vector:
    return normal_cdf(z) + z * exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))
