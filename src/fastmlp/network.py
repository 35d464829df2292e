"""A multilayer perceptron with nothing hidden: parameters, forward pass, cost and gradient."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastmlp.engine import memory
from fastmlp.engine.data import Examples, as_numbers
from fastmlp.engine.inference import Predictor
from fastmlp.engine.layout import Architecture
from fastmlp.engine.learning import Objective
from fastmlp.errors import check_choice, check_positive, check_range
from fastmlp.kernels.activations import ACTIVATIONS
from fastmlp.kernels.losses import OUTPUTS
from fastmlp.memory import check_fits

_START_SCALES = {"glorot": 1.0, "uniform": 0.12, "normal": 0.01, "zeros": 0.0}


def sigmoid(z: ArrayLike) -> Any:
    """g(z) = 1 / (1 + exp(-z)), for a number or each element of an array."""
    from scipy.special import expit

    return expit(np.asarray(z))


def sigmoid_gradient(z: ArrayLike) -> Any:
    """g'(z) = g(z) (1 - g(z)), computed as g(z) g(-z) so that it stays exact for large z."""
    return sigmoid(z) * sigmoid(-1.0 * np.asarray(z))


class Network:
    """A network with the given units per layer, inputs first.

    Args:
        sizes: For example `[400, 25, 10]`.
        activation: The hidden units: "sigmoid", "tanh", "relu" or "identity".
        output: The output units and their loss. "sigmoid" (independent) and "softmax" use
            cross-entropy, "linear" half the squared error, and "poisson" is exp with half the
            deviance. "absolute", "huber" and "quantile" are linear units with those losses.
        loss_setting: Huber's threshold, by default 1, or the quantile, by default 0.5.
        dtype: float64 or float32.
        init: Start values. "glorot" is uniform within ±sqrt(6 / (inputs + outputs)), "uniform" is
            within ±0.12, "normal" has deviation 0.01, and "zeros" never breaks symmetry.
        init_scale: Replaces that 0.12 or 0.01, or multiplies Glorot's range.
        seed: For the start values. None draws new ones each time.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str = "sigmoid",
        output: str = "sigmoid",
        *,
        loss_setting: float | None = None,
        dtype: DTypeLike = np.float64,
        init: str = "glorot",
        init_scale: float | None = None,
        seed: int | np.random.Generator | None = 0,
    ) -> None:
        sizes = tuple(map(operator.index, sizes))
        if len(sizes) < 2 or min(sizes) < 1:
            raise ValueError(
                f"a network needs two or more layers of one or more units; got {sizes}"
            )
        check_choice("activation", activation, ACTIVATIONS)
        check_choice("output", output, OUTPUTS)
        check_choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        check_choice("init", init, _START_SCALES)
        if loss_setting is None:
            loss_setting = 0.5 if output == "quantile" else 1.0
        check_positive("the quantile or Huber's threshold", loss_setting)
        if output == "quantile":
            check_range("the quantile", loss_setting, 0, 1)
        native = np.dtype(np.dtype(dtype).type)
        self._architecture = net = Architecture(sizes, activation, output, native, loss_setting)
        check_fits(f"A network of {net.size:,} parameters", net.size * net.dtype.itemsize)
        self._parameters = memory.zeros(net.size, net.dtype)
        self._objectives: dict[Any, Objective] = {}
        if init != "zeros":
            scale = _START_SCALES[init] if init_scale is None else init_scale
            self._draw(init, scale, np.random.default_rng(seed))

    def _draw(self, init: str, scale: float, random: np.random.Generator) -> None:
        check_range("init_scale", scale, 0)
        for W in self.layers:
            if init == "normal":
                W[:] = random.normal(0, scale, W.shape)
            else:
                limit = scale * np.sqrt(6 / (sum(W.shape) - 1)) if init == "glorot" else scale
                W[:] = random.uniform(-limit, limit, W.shape)

    @classmethod
    def from_thetas(
        cls,
        thetas: Sequence[ArrayLike],
        activation: str = "sigmoid",
        output: str = "sigmoid",
        *,
        loss_setting: float | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Self:
        """A network with copies of these matrices, each (outputs, 1 + inputs) with the bias first."""
        matrices = [as_numbers(f"Theta{l}", theta) for l, theta in enumerate(thetas, 1)]
        if not matrices or any(theta.ndim != 2 for theta in matrices):
            raise ValueError("thetas must be a list of matrices, one for each layer")
        sizes = [matrices[0].shape[1] - 1, *(len(theta) for theta in matrices)]
        net = cls(sizes, activation, output, loss_setting=loss_setting, dtype=dtype, init="zeros")
        net.thetas = matrices
        return net

    @property
    def architecture(self) -> Architecture:
        """The sizes, activation, output and dtype together."""
        return self._architecture

    sizes = property(operator.attrgetter("_architecture.sizes"), doc="The units in each layer.")
    activation = property(operator.attrgetter("_architecture.activation"), doc="The hidden units.")
    output = property(operator.attrgetter("_architecture.output"), doc="The output units.")
    dtype = property(operator.attrgetter("_architecture.dtype"), doc="float32 or float64.")

    @property
    def parameters(self) -> NDArray[Any]:
        """Theta1, Theta2, ... in one flat vector, each column-major. Edits change the network."""
        return self._parameters

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        flat = as_numbers("parameters", values)
        if flat.shape != self._parameters.shape:
            raise ValueError(
                f"parameters must have shape {self._parameters.shape}, not {flat.shape}"
            )
        self._parameters[:] = flat

    @property
    def layers(self) -> tuple[NDArray[Any], ...]:
        """Views of the parameters, each a row of biases above an (inputs, outputs) matrix."""
        return tuple(self._architecture.split(self._parameters))

    @property
    def thetas(self) -> list[NDArray[Any]]:
        """Views of the parameters, each (outputs, 1 + inputs) with the bias in column 0."""
        return _Thetas(W.T for W in self.layers)

    @thetas.setter
    def thetas(self, values: Sequence[ArrayLike]) -> None:
        thetas, given = self.thetas, [np.array(theta) for theta in values]
        if len(given) != len(thetas):
            raise ValueError(f"the network has {len(thetas)} Thetas, not {len(given)}")
        for l, (theta, new) in enumerate(zip(thetas, given, strict=True)):
            _check_theta(l, theta, new)
        thetas[:] = given

    @functools.cached_property
    def predictor(self) -> Predictor:
        """The engine's forward pass, bound to these parameters."""
        return Predictor(self._architecture, self._parameters)

    def forward(self, X: ArrayLike) -> NDArray[Any]:
        """The outputs h, a row for each row of X."""
        quick = self.predictor.quickly(X)
        return self.predictor(X) if quick is None else quick

    def logits(self, X: ArrayLike) -> NDArray[Any]:
        """The last layer's z, before the sigmoid or softmax."""
        return self.predictor(X, len(self.sizes) - 2)

    def hidden(self, X: ArrayLike, layer: int = -1) -> NDArray[Any]:
        """The activations of a hidden layer: 0 is the first and -1 the last."""
        return self.predictor(X, self.hidden_layer(layer))

    def hidden_layer(self, layer: int) -> int:
        """A hidden layer's number from 0, given one that may count from the end."""
        count = len(self.sizes) - 2
        if not -count <= layer < count:
            raise ValueError(f"there is no hidden layer {layer}: the network has {count}")
        return layer % count

    def cost_and_gradient(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        lam: float = 0.0,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> tuple[float, NDArray[Any]]:
        """J = mean loss + lam / (2 m) * sum(weights**2), and its gradient in the flat order.

        Y has a column per output. Biases carry no penalty. With `sample_weight`, m is its sum.
        """
        return self.evaluate(Examples(self._architecture, X, Y, weights=sample_weight), lam)

    def cost(self, X: ArrayLike, Y: ArrayLike, lam: float = 0.0) -> float:
        """The J of `cost_and_gradient`."""
        return self.score(Examples(self._architecture, X, Y), lam)[1]

    def score(self, examples: Examples, lam: float = 0.0) -> tuple[NDArray[Any], float]:
        """The outputs and the cost on examples that are already checked, from one forward pass."""
        check_range("lambda", lam, 0)
        H, loss = self.predictor.score(examples)
        return H, loss + (self.penalty(lam / examples.total_weight) if lam else 0.0)

    def penalty(self, strength: float) -> float:
        """strength / 2 * sum(weights**2)."""
        return (
            strength / 2 * sum(float(np.square(W[1:], dtype=np.float64).sum()) for W in self.layers)
        )

    def evaluate(self, examples: Examples, lam: float) -> tuple[float, NDArray[Any]]:
        """`cost_and_gradient` on examples that are already checked."""
        check_range("lambda", lam, 0)
        # Popping the scratch memory makes it this thread's own. Only the latest is kept.
        kind = examples.rows, examples.density
        objective = self._objectives.pop(kind, None) or Objective(
            self._architecture, self._parameters, examples
        )
        result = objective(examples, lam)
        self._objectives = {kind: objective}
        return result

    def copy(self) -> Self:
        """An independent network with the same parameters."""
        return _restore(type(self), self._architecture, self._parameters)

    __copy__ = copy

    def astype(self, dtype: DTypeLike) -> Self:
        """A copy at another precision."""
        architecture = self._architecture._replace(dtype=np.dtype(dtype))
        return _restore(type(self), architecture, self._parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._architecture, self._parameters)

    def __repr__(self) -> str:
        return (
            f"Network({list(self.sizes)}, activation={self.activation!r}, "
            f"output={self.output!r}, dtype={self.dtype.name!r})"
        )


def _restore(cls: Any, architecture: Architecture, parameters: NDArray[Any]) -> Any:
    net = cls(**architecture._asdict(), init="zeros")
    net.parameters = parameters
    return net


def _check_theta(l: int, theta: NDArray[Any], new: ArrayLike) -> None:
    if np.shape(new) != theta.shape:
        raise ValueError(
            f"Theta{l + 1} must have shape {theta.shape}, a row per unit and a column for the bias "
            f"and each input; its shape is {np.shape(new)}"
        )


class _Thetas(list[NDArray[Any]]):
    """A list in which `thetas[0] = matrix` writes through to the network."""

    def __setitem__(self, index: Any, value: Any) -> None:
        chosen = range(len(self))[index]
        pairs = zip(chosen, value, strict=True) if isinstance(chosen, range) else [(chosen, value)]
        for l, new in pairs:
            _check_theta(l, self[l], new)
            self[l][:] = new

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
