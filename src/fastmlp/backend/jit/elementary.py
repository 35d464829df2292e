"""Exponentials, logarithms and the normal distribution on vectors, to nearly full precision."""

import math
from collections.abc import Callable

import numpy as np

from fastmlp.backend.jit.compiler import inline
from fastmlp.backend.jit.primitives import Emitter, Intrinsic, primitive
from fastmlp.backend.jit.vector import (
    Vector,
    emit_multiply_add,
    is_double,
    nearest_power_of_two,
    split_exponent,
    where,
)
from fastmlp.backend.jit.views import Value

# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.1219444005469058e-4
_CENTRE = 3.0  # of the map from x to t in `normal_cdf`


def _polynomial(coefficients: Callable[[int], list[float]], single: int, double: int) -> Intrinsic:
    """A function for kernels, with so many terms in float32 and in float64, the constant first.

    Horner's rule is written out here, because LLVM leaves a loop over coefficients rolled.
    """

    @primitive(lambda x: x)
    def evaluate(e: Emitter, x: Value) -> Value:
        terms = double if e.result.dtype.bitwidth == 64 else single
        value, *rest = map(x.type, reversed(coefficients(terms)))
        for coefficient in rest:
            value = emit_multiply_add(e.builder, value, x, coefficient)
        return value

    return evaluate


def _erfc_coefficients(terms: int) -> list[float]:
    """Interpolate (x + 3) exp(x**2) erfc(x), for x from 0 to 26, at Chebyshev's nodes in t."""
    t = 0.895 * np.cos(np.pi * (np.arange(terms) + 0.5) / terms) - 0.105
    nodes = (_CENTRE * (1 + t) / (1 - t)).astype(np.float32).tolist()  # their squares are exact
    values = [(x + _CENTRE) * math.exp(x * x) * math.erfc(x) for x in nodes]
    t = np.array([(x - _CENTRE) / (x + _CENTRE) for x in nodes])
    return np.linalg.solve(np.vander(t, increasing=True), values).tolist()


_exp_series = _polynomial(lambda terms: [1 / math.factorial(n + 1) for n in range(terms)], 7, 13)
_artanh_series = _polynomial(lambda terms: [1 / (2 * n + 1) for n in range(terms)], 7, 17)
_erfc_series = _polynomial(_erfc_coefficients, 11, 24)


@inline
def clip(x: Vector, low: float, high: float) -> Vector:
    """As `numpy.clip`: NaN stays NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@inline
def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """`(2**k, exp(r) - 1)` where x = k log 2 + r, and r is small enough for a Taylor series."""
    top = 1024.0 if is_double(x) else 128.0
    x = clip(x, (1 - top) * math.log(2), top * math.log(2))
    k, power = nearest_power_of_two(x * (1 / math.log(2)))
    r = x - k * _LOG2_HIGH - k * _LOG2_LOW
    return power, r * _exp_series(r)


@inline
def exp(x: Vector) -> Vector:
    power, rest = _split_exp(x)
    return power * (1 + rest)


@inline
def expm1(x: Vector) -> Vector:
    """exp(x) - 1, for x whose exponential is finite."""
    power, rest = _split_exp(x)
    return power * rest + (power - 1)


@inline
def log1p(x: Vector) -> Vector:
    """log(1 + x) for x from 0 to 1, as 2 artanh(x / (2 + x))."""
    s = x / (2 + x)
    return 2 * s * _artanh_series(s * s)


@inline
def log(x: Vector) -> Vector:
    """The logarithm of a positive number, to a small absolute error. log(0) is finite."""
    k, f = split_exponent(x)
    return k * math.log(2) + log1p(f - 1)


@inline
def normal_cdf(z: Vector) -> Vector:
    """The standard normal distribution function, erfc(-z / sqrt(2)) / 2.

    As in Shepherd and Laframboise (1981), erfc is exp(-x**2) times a polynomial in t.
    """
    x = clip(abs(z) * math.sqrt(0.5), 0.0, 30.0)
    inverse = 1 / (x + _CENTRE)
    series = _erfc_series((x - _CENTRE) * inverse)
    tail = 0.5 * exp(-0.5 * z * z) * series * inverse
    return where(z < 0, tail, 1 - tail)
