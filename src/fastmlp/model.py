"""What predicts: an encoder, networks and a target, together."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmlp.encoding.matrix import MatrixEncoder
from fastmlp.encoding.pictures import Picture
from fastmlp.encoding.targets import Classes
from fastmlp.engine.data import Examples
from fastmlp.files import PathLike
from fastmlp.network import Network


@dataclass(eq=False)
class Model:
    """A trained model. `fastmlp.load` gives one, and it needs no scikit-learn.

    Attributes:
        encoder: Turns the user's columns into the networks' inputs.
        networks: One, or an ensemble whose outputs are averaged.
        target: Turns outputs into the user's labels or numbers.
        picture: The inputs' shape and pixel order, if they are pictures.
        training: How it was trained, as plain data.
    """

    encoder: MatrixEncoder
    networks: list[Network]
    target: Classes
    picture: Picture | None = None
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for net in self.networks:
            if net.sizes[0] != self.encoder.width or max(net.sizes[-1], 2) != len(
                self.target.labels
            ):
                raise ValueError(f"{net} does not fit the model's inputs and labels")
        if self.picture:
            self.picture.check(self.encoder.width)

    @classmethod
    def from_network(cls, net: Network) -> Self:
        """A bare network under the exercise's conventions.

        Output k (from 1) is the label k, ten outputs show label 10 as the digit 0, a single output
        is the labels 0 and 1, and a square number of inputs is a column-major picture.
        """
        outputs = net.sizes[-1]
        labels = np.arange(2) if outputs == 1 else np.arange(1, outputs + 1)
        target = Classes.of(labels, {"10": "0"} if outputs == 10 else None)
        return cls(MatrixEncoder(net.sizes[0]), [net], target, Picture.square(net.sizes[0], "F"))

    def outputs(self, X: Any) -> NDArray[Any]:
        """The networks' mean output for each row."""
        inputs = self.encoder.encode(X)
        outputs = [net.predictor(inputs, scaling=self.encoder.scaling) for net in self.networks]
        return np.mean(outputs, axis=0)

    def predict(self, X: Any) -> NDArray[Any]:
        """A label for each row."""
        return self.target.decode(self.outputs(X))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """A probability for each row and class. Independent outputs are scaled to sum to 1."""
        scores = np.maximum(self.target.scores(self.outputs(X)), 1e-30)
        return scores / scores.sum(axis=1, keepdims=True)

    def examples(self, X: Any, y: ArrayLike) -> Examples:
        """Labelled rows, as the engine takes them."""
        net = self.networks[0].architecture
        targets = self.target.for_network(y, net.sizes[-1])
        return Examples(net, self.encoder.encode(X), **targets, scaling=self.encoder.scaling)

    def cost(self, X: Any, y: ArrayLike, lam: float = 0.0) -> float:
        """The exercise's J on these rows: the mean loss plus lam / (2 m) * sum(weights**2)."""
        examples = self.examples(X, y)
        return float(np.mean([net.score(examples, lam)[1] for net in self.networks]))

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `fastmlp.load` reads."""
        from fastmlp.modelfile import save

        save(self, path)
