"""Anyone's cost and gradient, however they are passed and returned, as one flat function."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.errors import check_choice

type Shapes = Sequence[Sequence[int]]


class Unusable(Exception):
    """The function's result cannot be compared at all. The message says why."""


class CostFunction:
    """The function under test.

    Attributes:
        start: Its parameters, flattened in `order`.
        problems: The faults noticed while calling it.
        precision: The machine epsilon of its results.
    """

    def __init__(
        self,
        function: Callable[..., object],
        parameters: Any,
        arguments: tuple[object, ...],
        gradient: Callable[..., object] | None,
        shapes: Shapes | None,
        order: Any,
    ) -> None:
        check_choice("order", order, "FC")
        self._function, self._gradient, self._arguments = function, gradient, arguments
        self.order = order
        self.problems: list[str] = []
        self._takes_list = _is_list_of_arrays(parameters)
        given = parameters if self._takes_list else [parameters]
        arrays = [np.asarray(array, np.float64) for array in given]
        self._given_shapes = [array.shape for array in arrays]
        self.shapes = self._given_shapes if shapes is None else [tuple(shape) for shape in shapes]
        self.start = np.concatenate([array.ravel(order) for array in arrays])
        if not self.start.size or not np.isfinite(self.start).all():
            raise ValueError("the parameters must be finite numbers")
        described, actual = sum(map(math.prod, self.shapes)), self.start.size
        if described != actual:
            raise ValueError(f"shapes describe {described} parameters, but there are {actual}")
        self.precision = float(np.finfo(np.float64).eps)

    def split(self, flat: Array, shapes: Shapes | None = None, order: Any = None) -> list[Array]:
        """A flat vector as one array per layer."""
        shapes, order = shapes or self.shapes, order or self.order
        pieces = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return [p.reshape(s, order=order) for p, s in zip(pieces, shapes, strict=True)]

    def _call(self, function: Callable[..., object], point: Array) -> Any:
        scratch = point.copy()
        arrays = self.split(scratch, self._given_shapes)
        result = function(arrays if self._takes_list else arrays[0], *self._arguments)
        if not np.array_equal(scratch, point):
            changed = next(l for l, a in enumerate(self.split(scratch != point), 1) if a.any())
            self._note_problem(
                f"The function changes the parameters that it is given (layer {changed}). "
                "Work on a copy: a slice of an array shares its memory."
            )
        return result

    def cost(self, point: Array) -> float:
        """The cost at a flat vector of parameters."""
        result = self._call(self._function, point)
        if self._gradient is None:
            result = _pair(result)[0]
        if np.ndim(result):
            problem = (
                f"The cost is a matrix of shape {np.shape(result)}, not a number. "
                "Multiply element by element, then sum over both rows and outputs."
            )
            if np.size(result) != 1:
                raise Unusable(problem)
            self._note_problem(problem)
        self._note_precision(result)
        return float(np.asarray(result, np.float64).item())

    def gradient(self) -> NDArray[np.float64]:
        """The function's own gradient at the start, flat."""
        result = self._call(self._gradient or self._function, self.start)
        if self._gradient is None:
            result = result[1] if len(_pair(result)) == 2 else result[1:]
        arrays = list(map(np.asarray, result if _is_list_of_arrays(result) else [result]))
        found = [array.shape for array in arrays]
        is_flat = len(arrays) == 1 and self.start.size == arrays[0].size == max(found[0], default=1)
        if found not in (self.shapes, self._given_shapes) and not is_flat:
            raise Unusable(f"The gradient has shapes {found}; the parameters have {self.shapes}.")
        self._note_precision(*arrays)
        return np.concatenate([array.ravel(self.order) for array in arrays]).astype(np.float64)

    def _note_problem(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def _note_precision(self, *results: object) -> None:
        if any(getattr(result, "dtype", None) == np.float32 for result in results):
            self.precision = float(np.finfo(np.float32).eps)


def _is_list_of_arrays(value: object) -> bool:
    return isinstance(value, list | tuple) and any(map(np.ndim, value))


def _pair(result: object) -> Sequence[object]:
    if not isinstance(result, tuple | list) or len(result) < 2:
        raise ValueError(
            "the function must return (cost, gradient); "
            "if it returns only the cost, pass the gradient's function as gradient="
        )
    return result
