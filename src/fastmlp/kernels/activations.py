"""Hidden units. Each has its function g(z) and, right under it, its slope in terms of a = g(z)."""

from fastmlp.kernels.compiler import inline, kernel
from fastmlp.kernels.elementary import clip, exp, expm1
from fastmlp.kernels.llvm.primitives import switch
from fastmlp.kernels.llvm.structs import Matrix
from fastmlp.kernels.llvm.vector import Vector, filled, lanes, load, store, where


@inline
def sigmoid(z: Vector) -> Vector:
    return 1 / (1 + exp(-z))


@inline
def sigmoid_slope(a: Vector) -> Vector:
    return a * (1 - a)


@inline
def tanh(z: Vector) -> Vector:
    e = expm1(2 * clip(z, -20.0, 20.0))
    return e / (e + 2)


@inline
def tanh_slope(a: Vector) -> Vector:
    return 1 - a * a


@inline
def relu(z: Vector) -> Vector:
    return where(z < 0, 0, z)


@inline
def relu_slope(a: Vector) -> Vector:
    return where(a > 0, filled(a, 1), 0)


@inline
def identity(z: Vector) -> Vector:
    return z


@inline
def identity_slope(a: Vector) -> Vector:
    return filled(a, 1)


ACTIVATIONS = {
    "sigmoid": (sigmoid, sigmoid_slope),
    "tanh": (tanh, tanh_slope),
    "relu": (relu, relu_slope),
    "identity": (identity, identity_slope),
}
_function, _slope = map(switch, zip(*ACTIVATIONS.values(), strict=True))


@kernel
def activate(activation: int, Z: Matrix) -> None:
    """Z = g(Z)."""
    for row in range(Z.shape[0]):
        for unit in range(0, Z.shape[1], lanes(Z)):
            store(Z, row, unit, _function(activation, (load(Z, row, unit),)))


@kernel
def multiply_by_slope(activation: int, A: Matrix, kept: float, delta: Matrix) -> None:
    """delta *= g'(Z), given A = g(Z) / kept, where kept is the share that dropout keeps."""
    for row in range(delta.shape[0]):
        for unit in range(0, delta.shape[1], lanes(A)):
            slope = _slope(activation, (kept * load(A, row, unit),))
            store(delta, row, unit, load(delta, row, unit) * slope)
