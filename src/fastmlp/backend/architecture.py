"""What the backend needs to know about a network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend.aligned import line_length
from fastmlp.backend.jit.structs import Matrix
from fastmlp.backend.kernels.panels import Ops

type Kernel = Callable[..., None]  # with annotations that say how to compile it

# Work is counted in multiply-adds on 64-byte vectors, of which a core does about 8,000 a microsecond.
WORK_PER_CALL = 1_000_000_000  # after so much, Python gets a chance to see Ctrl-C


class Layer(ABC):
    """A function from `inputs` numbers to `outputs` numbers, before their activation.

    Its three kernels are compiled, and each call fills in one thread's part of a result. They see
    the parameters as a matrix W whose rows run along the last axis of `shape`. A is the inputs
    after a column of ones, and may hold row indices rather than amounts.
    """

    inputs: int
    outputs: int
    is_matmul: ClassVar = False  # Z = A @ W, which may be summed in halves or take sparse rows
    takes_indices: ClassVar = False  # then input dropout applies to its outputs, as to their values
    rate_factor = 1.0  # multiplies the learning rate of its parameters

    def __init_subclass__(cls) -> None:
        for name in {"forward", "backward", "gradient"} & vars(cls).keys():  # these give the types
            getattr(cls, name).__annotations__ = getattr(Layer, name).__annotations__

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """That of the parameters."""

    @property
    def biases(self) -> int:
        """How many of the parameters, at the front, are not regularised."""
        return 0

    def row_cost(self, lanes: int) -> int:
        """The work of one row's forward pass, on vectors of so many numbers."""
        return 8 * -(-self.outputs // lanes)

    @staticmethod
    @abstractmethod
    def forward(ops: Ops, A: Matrix, W: Matrix, units: slice, Z: Matrix) -> None:
        """Set Z to these units of the outputs."""

    @staticmethod
    @abstractmethod
    def backward(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, units: slice, dA: Matrix) -> None:
        """Set dA to dJ/dA for these units of the inputs. A first layer's is never called."""

    @staticmethod
    @abstractmethod
    def gradient(ops: Ops, A: Matrix, W: Matrix, delta: Matrix, rows: slice, dW: Matrix) -> None:
        """Set dW to these rows of dJ/dW, or add them if `ops.accumulates`.

        It may read only the same rows of W, since other threads may be updating the rest.
        """


@dataclass(frozen=True)
class Activation:
    """The kernels of an activation function g.

    Attributes:
        kernel: `(Z, A)` sets A = g(Z).
        derivative: `(keep, Z, A, delta)` multiplies delta by g'(Z), as in `backprop.py`.
        needs_z: Whether that reads Z. Most need only A, which then takes Z's place in memory.
    """

    kernel: Kernel
    derivative: Kernel | None = None
    needs_z: bool = False


@dataclass(frozen=True)
class Architecture:
    """Everything about a network but its parameters.

    Attributes:
        activations: One for each layer. The last one gives the predictions.
        loss: A kernel `(Z, Y, loss_setting, scratch, J, delta)`. J and Y are the same memory,
            and the scratch has two rows of len(Z).
    """

    layers: tuple[Layer, ...]
    activations: tuple[Activation, ...]
    loss: Kernel
    loss_setting: float
    dtype: np.dtype[np.floating]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, and then of each layer's outputs."""
        return self.layers[0].inputs, *(layer.outputs for layer in self.layers)

    @cached_property
    def offsets(self) -> list[int]:
        """Where each layer's parameters begin in the flat vector, and then where they all end."""
        counts = [math.prod(layer.shape) for layer in self.layers]
        return [sum(counts[:l]) for l in range(len(counts) + 1)]

    def split(self, flat: Array) -> list[Array]:
        """Each layer's part of a flat vector, as a view."""
        places = zip(self.layers, self.offsets, self.offsets[1:], strict=False)
        return [flat[start:stop].reshape(layer.shape) for layer, start, stop in places]

    def row_cost(self, nonzeros: int | None = None) -> int:
        """The work of one row's forward pass. A sparse row has so many `nonzeros`."""
        first, *rest = (layer.row_cost(line_length(self.dtype)) for layer in self.layers)
        if nonzeros:
            first = first * (nonzeros + 8) // (self.sizes[0] + 8)
        return first + sum(rest) + 40
