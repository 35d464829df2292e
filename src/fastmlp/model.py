"""What predicts: a schema, an encoder, networks and a target, together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmlp.data.images import ImageShape
from fastmlp.data.schema import Schema
from fastmlp.data.table import as_table, is_sparse
from fastmlp.encoding.encoders import Encoder, MatrixEncoder
from fastmlp.encoding.targets import Classes, Numbers, Target
from fastmlp.engine.data import Examples
from fastmlp.files import PathLike
from fastmlp.kernels.infer import PREDICTIONS
from fastmlp.memory import in_blocks
from fastmlp.network import Network

if TYPE_CHECKING:
    from fastmlp.training.history import History


@dataclass(eq=False)
class Model:
    """A trained model. `fastmlp.load` gives one, and it needs no scikit-learn.

    Attributes:
        schema: What each of the user's columns is.
        encoder: Turns those columns into the networks' inputs.
        networks: One, or an ensemble whose outputs are averaged.
        target: Turns outputs into the user's labels or numbers.
        picture: The inputs' shape and pixel order, if they are pictures.
        training: How it was trained: its "recipe", "histories" and "scores",
            and a "sketch" of its rows.
    """

    schema: Schema
    encoder: Encoder
    networks: list[Network]
    target: Target
    picture: ImageShape | None = None
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for net in self.networks:
            if net.sizes[0] != self.encoder.width or not self.target.takes(net.sizes[-1]):
                raise ValueError(f"{net} does not fit the model's inputs and targets")
        if self.picture:
            self.picture.check(self.encoder.width)
        parts, used = getattr(self.encoder, "parts", None), getattr(self.encoder, "used", None)
        positions = [part.position for part in parts] if parts else used or [self.encoder.width - 1]
        if not 0 <= min(positions) <= max(positions) < self.schema.width:
            raise ValueError("the encoder does not fit the schema")

    @classmethod
    def from_network(cls, net: Network) -> Self:
        """A bare network under the exercise's conventions.

        Output k (from 1) is the label k, ten outputs show label 10 as the digit 0, a single output
        is the labels 0 and 1, and a square number of inputs is a column-major image. Outputs other
        than sigmoid and softmax are numbers.
        """
        inputs, outputs = net.sizes[0], net.sizes[-1]
        schema, encoder = Schema(inputs), MatrixEncoder(inputs)
        if net.output not in ("sigmoid", "softmax"):
            names = ["y"] if outputs == 1 else list(map(str, range(outputs)))
            return cls(schema, encoder, [net], Numbers(names, np.zeros(outputs), np.ones(outputs)))
        labels = np.arange(2) if outputs == 1 else np.arange(1, outputs + 1)
        target = Classes.of(labels, {"10": "0"} if outputs == 10 else None)
        return cls(schema, encoder, [net], target, ImageShape.square(inputs, "F"))

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that the model ignores, each with the reason."""
        reasons, scaling = self.schema.dropped, self.encoder.scaling
        if scaling is not None and scaling[0].any():  # pixels that never varied
            reasons |= dict.fromkeys(
                np.array(self.schema.features)[scaling[1] == 0].tolist(), "constant"
            )
        return {str(self.schema.name(at)): reason for at, reason in reasons.items()}

    @property
    def task(self) -> str:
        """ "classify" or "regress"."""
        return "regress" if isinstance(self.target, Numbers) else "classify"

    @property
    def histories(self) -> list["History"]:
        """How each network's training went."""
        from fastmlp.training.history import History

        return [History(**fields) for fields in self.training.get("histories", ())]

    def matrix(self, X: Any, warn: bool = True) -> Any:
        """The user's rows as the checked matrix of numbers that the encoder takes."""
        X = self.schema.transform(as_table(X), warn)
        self.encoder.check(X, self.schema, warn)
        return X

    def inputs(self, X: Any, warn: bool = True) -> Any:
        """The user's rows as the networks' inputs, but for the encoder's `scaling`."""
        return self.encoder.transform(self.matrix(X, warn))

    def _map(
        self,
        X: Any,
        layer: int,
        combine: Callable[[list[NDArray[Any]]], NDArray[Any]],
        warn: bool = True,
    ) -> NDArray[Any]:
        """Run a block of rows at a time through every network, so that memory stays small."""
        X, scaling = self.matrix(X, warn), self.encoder.scaling
        count, is_uncentred = X.shape[0], scaling is None or not scaling[0].any()
        stays_sparse = is_sparse(X) and is_uncentred and isinstance(self.encoder, MatrixEncoder)
        inputs = X.nnz // max(count, 1) if stays_sparse else self.encoder.width
        outputs = sum(net.sizes[1:][layer] for net in self.networks)

        def run(rows: slice) -> NDArray[Any]:
            part = self.encoder.transform(X if rows.stop - rows.start == count else X[rows])
            return combine(
                [net.predictor(part, layer, scaling, offset=rows.start) for net in self.networks]
            )

        return in_blocks(count, 4 * inputs + 16 * outputs, run)

    def predict(self, X: Any) -> NDArray[Any]:
        """A label or number for each row, or a column for each of several targets."""
        return self._map(X, PREDICTIONS, lambda H: self.target.decode(_mean(H)))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """A probability for each row and class."""
        if isinstance(self.target, Numbers):
            raise ValueError("a regression model gives no probabilities")
        return self.values(X)

    def values(self, X: Any, warn: bool = True) -> NDArray[Any]:
        """A matrix of probabilities, or for regression of numbers."""
        return self._map(X, PREDICTIONS, lambda H: self.target.values(_mean(H)), warn)

    def hidden(self, X: Any, layer: int = -1) -> NDArray[Any]:
        """A hidden layer's activations, as features. An ensemble's networks stand side by side."""
        return self._map(X, self.networks[0].hidden_layer(layer), np.hstack)

    def examples(self, inputs: Any, truth: NDArray[Any], weights: Any = None) -> Examples:
        """The results of `inputs` and of `target.encode`, as the engine takes them."""
        net = self.networks[0].architecture
        if inputs.shape[0] != len(truth):
            raise ValueError(f"X has {inputs.shape[0]:,} rows, and y has {len(truth):,}")
        targets = self.target.for_network(truth, net.sizes[-1])
        return Examples(net, inputs, **targets, weights=weights, scaling=self.encoder.scaling)

    def score(self, examples: Examples) -> tuple[NDArray[Any], float]:
        """The `values` for examples, and the networks' mean cost on them."""
        outputs, costs = zip(*(net.score(examples) for net in self.networks), strict=True)
        return self.target.values(_mean(outputs)), float(np.mean(costs))

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `fastmlp.load` reads."""
        from fastmlp.exports.modelfile import save

        save(self, path)


def _mean(outputs: Any) -> NDArray[Any]:
    return outputs[0] if len(outputs) == 1 else sum(outputs[1:], outputs[0]) / len(outputs)
