"""What predicts: a schema, an encoder, networks and a target, together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fastmlp.arrays import Array, Features, TableLike, is_sparse
from fastmlp.backend import PREDICTIONS, Examples
from fastmlp.data.images import ImageShape
from fastmlp.data.schema import Schema
from fastmlp.data.table import as_table
from fastmlp.encoding.encoders import Encoder, MatrixEncoder
from fastmlp.encoding.targets import Classes, Numbers, Target
from fastmlp.encoding.words import WordScores
from fastmlp.files import PathLike
from fastmlp.memory import in_blocks
from fastmlp.model.history import History
from fastmlp.model.metadata import Training
from fastmlp.model.recipe import Recipe
from fastmlp.model.serialization import write_document
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network


@dataclass(eq=False)
class Model:
    """A trained model. `fastmlp.load` gives one, and it needs no scikit-learn.

    Attributes:
        schema: What each of the user's columns is.
        encoder: Turns those columns into the networks' inputs.
        networks: One, or an ensemble.
        target: Turns outputs into the user's labels or numbers.
        image_shape: The inputs' shape and pixel order, if they are images.
        training: How it was trained, and its scores.
        blend: Takes the networks' logits side by side, and has a weight for each as its parameters.
            Without it, their outputs are averaged.
    """

    schema: Schema
    encoder: Encoder
    networks: list[Network]
    target: Target
    image_shape: ImageShape | None = None
    training: Training = field(default_factory=Training)
    blend: Network | None = None

    def __post_init__(self) -> None:
        for net in self.networks:
            if net.sizes[0] != self.encoder.width or not self.target.takes(net.sizes[-1]):
                raise ValueError(f"{net} does not fit the model's inputs and targets")
        if self.image_shape:
            self.image_shape.check(self.encoder.width)
        if self.blend and self.blend.sizes[0] != sum(net.sizes[-1] for net in self.networks):
            raise ValueError("the blend does not fit the model's networks")
        parts, used = getattr(self.encoder, "parts", None), getattr(self.encoder, "used", None)
        positions = [part.position for part in parts] if parts else used or [self.encoder.width - 1]
        width = self.schema.width + sum(scorer.width for scorer in self.words)
        if not 0 <= min(positions) <= max(positions) < width:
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
        if OUTPUTS[net.output].regression_name:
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
            constant = np.array(self.schema.features)[scaling[1] == 0]
            reasons |= dict.fromkeys(constant.tolist(), "constant")
        return {str(self.schema.name(at)): reason for at, reason in reasons.items()}

    @property
    def task(self) -> str:
        """Either "classify" or "regress"."""
        return "regress" if isinstance(self.target, Numbers) else "classify"

    @property
    def recipe(self) -> Recipe:
        """Every setting that it was trained with."""
        if self.training.recipe is None:
            raise AttributeError("a model that was built from a bare network has no recipe")
        return self.training.recipe

    @property
    def histories(self) -> list[History]:
        """How each network's training went."""
        return self.training.histories

    @property
    def words(self) -> list[WordScores]:
        """What scores each column of free text."""
        return getattr(self.encoder, "words", [])

    def matrix(self, X: TableLike, warn: bool = True) -> Features:
        """The user's rows as the checked matrix of numbers that the encoder takes."""
        X = self.schema.transform(table := as_table(X), warn)
        if self.words:
            scores = (scorer(self.schema.text(table, scorer.position)) for scorer in self.words)
            X = np.hstack([X, *scores])
        self.encoder.check(X, self.schema, warn)
        return X

    def inputs(self, X: TableLike, warn: bool = True) -> Features:
        """The user's rows as the networks' inputs, but for the encoder's `scaling`."""
        return self.encoder.transform(self.matrix(X, warn))

    def encode(self, X: TableLike, y: TableLike, warn: bool = True) -> tuple[Features, Array]:
        """The `matrix` of some rows, and their labels as the target encodes them."""
        y_true, X = self.target.encode(y), self.matrix(X, warn)
        if X.shape[0] != len(y_true):
            raise ValueError(f"X has {X.shape[0]:,} rows, and y has {len(y_true):,}")
        return X, y_true

    def _map(
        self, X: TableLike, run: Callable[[Features, int], Array], width: int, warn: bool
    ) -> Array:
        """Run the inputs a block at a time, so that memory stays small for results of this width."""
        X, scaling = self.matrix(X, warn), self.encoder.scaling
        count, is_uncentred = X.shape[0], scaling is None or not scaling[0].any()
        stays_sparse = is_sparse(X) and is_uncentred and isinstance(self.encoder, MatrixEncoder)
        inputs = X.nnz // max(count, 1) if stays_sparse else self.encoder.width

        def run_block(rows: slice) -> Array:
            part = X if rows.stop - rows.start == count else X[rows]
            return run(self.encoder.transform(part), rows.start)

        return in_blocks(count, 4 * inputs + 16 * width, run_block)

    def _run(self, net: Network, layer: int, inputs: Features, first_row: int) -> Array:
        return net.predictor.predict(inputs, layer, self.encoder.scaling, first_row=first_row)

    def _logits(self, inputs: Features, first_row: int = 0) -> Array:
        logits = [self._run(net, len(net.layers) - 1, inputs, first_row) for net in self.networks]
        return np.concatenate(logits, axis=1)

    def outputs(self, inputs: Features, first_row: int = 0) -> Array:
        """The ensemble's outputs for the results of `inputs`. Errors count rows from `first_row`."""
        if self.blend:
            return self.blend.forward(self._logits(inputs, first_row))
        return _mean([self._run(net, PREDICTIONS, inputs, first_row) for net in self.networks])

    def _decoded(self, X: TableLike, decode: Callable[[Array], Array], warn: bool = True) -> Array:
        width = len(self.networks) * self.networks[0].sizes[-1]
        return self._map(X, lambda inputs, top: decode(self.outputs(inputs, top)), width, warn)

    def predict(self, X: TableLike) -> Array:
        """A label or number for each row, or a column for each of several targets."""
        return self._decoded(X, self.target.decode)

    def predict_proba(self, X: TableLike) -> Array:
        """A probability for each row and class."""
        if isinstance(self.target, Numbers):
            raise ValueError("a regression model gives no probabilities")
        return self.predict_values(X)

    def predict_values(self, X: TableLike, warn: bool = True) -> Array:
        """A matrix of probabilities, or for regression of numbers."""
        return self._decoded(X, self.target.to_values, warn)

    def hidden(self, X: TableLike, layer: int = -1) -> Array:
        """A hidden layer's activations, as features. An ensemble's networks stand side by side.

        A linear model in a blend has no hidden layer, and gives its logits.
        """
        chosen = []
        for net in self.networks:
            is_linear = self.blend and len(net.layers) == 1
            chosen.append((net, len(net.layers) - 1 if is_linear else net.hidden_layer(layer)))

        def run(inputs: Features, top: int) -> Array:
            return np.hstack([self._run(net, l, inputs, top) for net, l in chosen])

        return self._map(X, run, sum(net.sizes[l + 1] for net, l in chosen), True)

    def examples(self, inputs: Features, y_true: Array, weights: Array | None = None) -> Examples:
        """The results of `inputs` and of `target.encode`, as the networks take them."""
        net = self.networks[0]
        targets = self.target.for_network(y_true, net.sizes[-1])
        return net.examples(inputs, **targets, weights=weights, scaling=self.encoder.scaling)

    def values_and_loss(self, examples: Examples) -> tuple[Array, float]:
        """`predict_values` of examples, and the blend's loss on them or else the networks' mean one."""
        networks = self.networks
        if self.blend:
            networks = [self.blend]
            examples = self.blend.with_inputs(examples, self._logits(examples.X))
        results = (net.predictor.predict_and_loss(examples) for net in networks)
        outputs, costs = zip(*results, strict=True)
        return self.target.to_values(_mean(outputs)), float(np.mean(costs))

    def save(self, path: PathLike) -> None:
        """Write a safetensors file that `fastmlp.load` reads."""
        write_document(path, "model", self)


def _mean(outputs: Sequence[Array]) -> Array:
    return outputs[0] if len(outputs) == 1 else sum(outputs[1:], outputs[0]) / len(outputs)
