"""A multilayer perceptron with nothing hidden: parameters, forward pass, cost and gradient."""

import functools
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastmlp.arrays import Array, Features, as_numbers
from fastmlp.backend import Architecture, Examples, Objective, Predictor, aligned_zeros
from fastmlp.errors import check_choice, check_positive, check_range
from fastmlp.memory import check_fits
from fastmlp.nn.activations import ACTIVATIONS
from fastmlp.nn.layers import INIT_SCALES, Dense, Layer
from fastmlp.nn.losses import OUTPUTS


def sigmoid(z: ArrayLike) -> Any:
    """g(z) = 1 / (1 + exp(-z)), for a number or each element of an array."""
    from scipy.special import expit

    return expit(np.asarray(z))


def sigmoid_gradient(z: ArrayLike) -> Any:
    """g'(z) = g(z) (1 - g(z)), computed as g(z) g(-z) so that it stays exact for large z."""
    return sigmoid(z) * sigmoid(-1.0 * np.asarray(z))


class Network:
    """A list of layers, with all their parameters in one flat vector.

    Args:
        sizes: The units in each layer, inputs first, such as `[400, 25, 10]`; or a list of `Layer`s.
        activation: That of the hidden layers, or a list with one for each: "sigmoid", "tanh",
            "relu", "gelu", "silu" or "identity".
        output: The output units and their loss. "sigmoid" (independent) and "softmax" use
            cross-entropy, "linear" half the squared error, and "poisson" is exp with half the
            deviance. "absolute", "huber" and "quantile" are linear units with those losses.
        loss_setting: Huber's threshold, by default 1, or the quantile, by default 0.5.
        dtype: float64 or float32.
        init: The initialisation. "glorot" is uniform within ±sqrt(6 / (inputs + outputs)), "uniform"
            is within ±0.12, "normal" has deviation 0.01, and "zeros" never breaks symmetry.
        init_scale: Replaces that 0.12 or 0.01, or multiplies Glorot's range.
        seed: For the initialisation. None draws new parameters each time.
    """

    def __init__(
        self,
        sizes: Sequence[int] | Sequence[Layer],
        activation: str | Sequence[str] = "sigmoid",
        output: str = "sigmoid",
        *,
        loss_setting: float | None = None,
        dtype: DTypeLike = np.float64,
        init: str = "glorot",
        init_scale: float | None = None,
        seed: int | np.random.Generator | None = 0,
    ) -> None:
        self._layers = layers = _as_layers(list(sizes), activation)
        for layer in layers:
            check_choice("activation", layer.activation, ACTIVATIONS)
        check_choice("output", output, OUTPUTS)
        check_choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        check_choice("init", init, INIT_SCALES)
        self._output, loss = output, OUTPUTS[output]
        loss_setting = loss.setting if loss_setting is None else loss_setting
        check_positive("the quantile or Huber's threshold", loss_setting)
        check_range(f"the {output}", loss_setting, 0, loss.setting_limit)
        activations = [*(ACTIVATIONS[layer.activation] for layer in layers[:-1]), loss.activation]
        native = np.dtype(np.dtype(dtype).name)
        self.architecture = Architecture(
            layers, tuple(activations), loss.kernel, loss_setting, native
        )
        count = self.architecture.offsets[-1]
        check_fits(f"A network of {count:,} parameters", count * native.itemsize)
        self._parameters = aligned_zeros(count, native)
        if init != "zeros":
            scale = INIT_SCALES[init] if init_scale is None else init_scale
            check_range("init_scale", scale, 0)
            random = np.random.default_rng(seed)
            for layer, W in zip(layers, self.weights, strict=True):
                W[:] = layer.initialize(init, scale, random)

    @classmethod
    def from_thetas(
        cls,
        thetas: Sequence[ArrayLike],
        activation: str | Sequence[str] = "sigmoid",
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

    layers = property(operator.attrgetter("_layers"), doc="The layers, each with its activation.")
    output = property(operator.attrgetter("_output"), doc="The output units and their loss.")
    sizes = property(operator.attrgetter("architecture.sizes"), doc="The units in each layer.")
    dtype = property(operator.attrgetter("architecture.dtype"), doc="float32 or float64.")
    loss_setting = property(operator.attrgetter("architecture.loss_setting"))

    @property
    def first_hidden(self) -> int:
        """The number of the first layer of hidden units. An embedding before it does not count."""
        return int(self._layers[0].takes_indices)

    @property
    def activation(self) -> str | tuple[str, ...]:
        """The hidden layers' activation, or if they differ, each one's."""
        layers = self._layers[self.first_hidden : -1] or self._layers
        names = tuple(layer.activation for layer in layers)
        return names if len(set(names)) > 1 else names[0]

    @property
    def parameters(self) -> Array:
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
    def weights(self) -> list[Array]:
        """Views of each layer's parameters. A dense layer's are a row of biases above a matrix."""
        return self.architecture.split(self._parameters)

    @property
    def thetas(self) -> list[Array]:
        """Views of the parameters, each (outputs, 1 + inputs) with the bias in column 0."""
        return _Thetas(W.T for W in self.weights)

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
        """The backend's forward pass, bound to these parameters."""
        return Predictor(self.architecture, self._parameters)

    @functools.cached_property
    def objective(self) -> Objective:
        """The backend's cost and gradient, bound to these parameters."""
        return Objective(self.architecture, self._parameters)

    def forward(self, X: ArrayLike) -> Array:
        """The outputs h, a row for each row of X."""
        return self.predictor.predict(X)

    def logits(self, X: ArrayLike) -> Array:
        """The last layer's z, before the sigmoid or softmax."""
        return self.predictor.predict(X, len(self._layers) - 1)

    def hidden(self, X: ArrayLike, layer: int = -1) -> Array:
        """The activations of a hidden layer: 0 is the first and -1 the last."""
        return self.predictor.predict(X, self.hidden_layer(layer))

    def hidden_layer(self, layer: int) -> int:
        """A hidden layer's number among all the layers, given one that may count from the end."""
        count = max(len(self._layers) - 1 - self.first_hidden, 0)
        if not -count <= layer < count:
            raise ValueError(f"there is no hidden layer {layer}: the network has {count}")
        return self.first_hidden + layer % count

    def examples(
        self,
        X: Features,
        Y: ArrayLike | None = None,
        *,
        classes: Array | None = None,
        weights: ArrayLike | None = None,
        scaling: Array | None = None,
    ) -> Examples:
        """Rows and their targets, checked against this network and its loss."""
        examples = Examples(self.sizes, self.dtype, X, Y, classes, weights, scaling)
        (low, high), targets = OUTPUTS[self._output].target_range, examples.Y
        if (
            targets is not None
            and low > -np.inf
            and not low <= targets.min() <= targets.max() <= high
        ):
            row, column = np.argwhere((targets < low) | (targets > high))[0]
            wanted = f"from {low} to {high}" if high < np.inf else f"of {low} or more"
            raise ValueError(
                f"{self._output} outputs need targets {wanted}; "
                f"in row {row}, Y[{row}, {column}] is {targets[row, column]:g}"
            )
        return examples

    def with_inputs(self, examples: Examples, X: Features) -> Examples:
        """The targets and weights of another network's examples, with these inputs."""
        return self.examples(X, examples.Y, classes=examples.classes, weights=examples.weights)

    def cost_and_gradient(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        lam: float = 0.0,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> tuple[float, Array]:
        """J = mean loss + lam / (2 m) * sum(weights**2), and its gradient in the flat order.

        Y has a column per output. Biases are not regularised. With `sample_weight`, m is its sum.
        """
        check_range("lambda", lam, 0)
        return self.objective.loss_and_gradient(self.examples(X, Y, weights=sample_weight), lam)

    def cost(self, X: ArrayLike, Y: ArrayLike, lam: float = 0.0) -> float:
        """The J of `cost_and_gradient`."""
        check_range("lambda", lam, 0)
        examples = self.examples(X, Y)
        loss = self.predictor.predict_and_loss(examples)[1]
        return loss + (self.l2_cost(lam / examples.rows) if lam else 0.0)

    def l2_cost(self, strength: float) -> float:
        """strength / 2 * sum(weights**2), without the biases."""
        pairs = zip(self._layers, self.weights, strict=True)
        squares = (np.square(W.ravel()[layer.biases :], dtype=np.float64) for layer, W in pairs)
        return strength / 2 * sum(float(part.sum()) for part in squares)

    def astype(self, dtype: DTypeLike) -> Self:
        """A copy at another precision."""
        return self.restore(
            self._layers, self._output, self.loss_setting, self._parameters.astype(dtype)
        )

    def copy(self) -> Self:
        """An independent network with the same parameters."""
        return self.astype(self.dtype)

    __copy__ = copy

    @classmethod
    def restore(
        cls, layers: Sequence[Layer], output: str, loss_setting: float, parameters: Array
    ) -> Self:
        """A network with a copy of these parameters, at their precision."""
        dtype = parameters.dtype
        net = cls(layers, output=output, loss_setting=loss_setting, dtype=dtype, init="zeros")
        net.parameters = parameters
        return net

    def __reduce__(self) -> tuple[object, ...]:
        return self.restore, (self._layers, self._output, self.loss_setting, self._parameters)

    def __repr__(self) -> str:
        return (
            f"Network({list(self.sizes)}, activation={self.activation!r}, "
            f"output={self.output!r}, dtype={self.dtype.name!r})"
        )


def _as_layers(sizes: list[Any], activation: str | Sequence[str]) -> tuple[Layer, ...]:
    if sizes and all(isinstance(layer, Layer) for layer in sizes):
        if any(layer.takes_indices for layer in sizes[1:]):
            raise ValueError("only the first layer can take indices")
        if any(below.outputs != above.inputs for below, above in pairwise(sizes)):
            raise ValueError(f"each layer must take the outputs of the one before; got {sizes}")
        if activation != "sigmoid" or sizes[-1].activation != "identity":
            raise ValueError(
                "give each hidden layer its own activation, and the last one by output="
            )
        return tuple(sizes)
    return tuple(dense_layers(sizes, activation))


def dense_layers(sizes: Sequence[int], activation: str | Sequence[str]) -> list[Layer]:
    """A layer between each two sizes. The hidden ones have this activation, or one each."""
    sizes = list(map(operator.index, sizes))
    if len(sizes) < 2 or min(sizes) < 1:
        raise ValueError(f"a network needs two or more layers of one or more units; got {sizes}")
    if not isinstance(activation, list | tuple):
        check_choice("activation", activation, ACTIVATIONS)
        activation = [str(activation)] * (len(sizes) - 2)
    if len(activation) != len(sizes) - 2:
        raise ValueError(
            f"give one activation, or one for each of the hidden layers, which are {sizes[1:-1]}; "
            f"got {list(activation)}"
        )
    return list(map(Dense, sizes[:-1], sizes[1:], [*activation, "identity"], strict=True))


def _check_theta(l: int, theta: Array, new: ArrayLike) -> None:
    if np.shape(new) != theta.shape:
        raise ValueError(
            f"Theta{l + 1} must have shape {theta.shape}, a row per unit and a column for the bias "
            f"and each input; its shape is {np.shape(new)}"
        )


class _Thetas(list[Array]):
    """A list in which `thetas[0] = matrix` writes through to the network."""

    def __setitem__(self, index: Any, value: Any) -> None:
        chosen = range(len(self))[index]
        pairs = zip(chosen, value, strict=True) if isinstance(chosen, range) else [(chosen, value)]
        for l, new in pairs:
            _check_theta(l, self[l], new)
            self[l][:] = new

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
