"""What predicts: a schema, an encoder, networks and a target, together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastmlp.arrays import Array, Features, TableLike, is_sparse, to_dense
from fastmlp.backend import PREDICTIONS, Examples
from fastmlp.data.images import ImageShape
from fastmlp.data.records import as_records
from fastmlp.data.schema import Schema
from fastmlp.data.table import as_table
from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.targets import Classes, Numbers, with_threshold
from fastmlp.files import PathLike
from fastmlp.memory import in_blocks
from fastmlp.model import description, shapley
from fastmlp.model.explanation import Explanation, display_values, feature_names
from fastmlp.model.intervals import expected_sizes
from fastmlp.model.scikit import FittedEstimator
from fastmlp.model.serialization import write_document
from fastmlp.nn.losses import OUTPUTS
from fastmlp.nn.network import Network


@dataclass(eq=False, repr=False)
class Model(FittedEstimator):
    """A trained model. `fastmlp.load` gives one, and it needs no scikit-learn.

    `ModelParts` lists its attributes. X may be an array, a sparse matrix or a frame; or one record
    as a dict or a Series, or a list of dicts.
    """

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

    def matrix(self, X: TableLike, warn: bool = True) -> Features:
        """The user's rows as the checked matrix of numbers that the encoder takes."""
        table = as_records(X, self.schema.names) or as_table(X)
        X = self.schema.transform(table, warn)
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

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> Array:
        """Bounds that hold this fraction of new rows' targets: (rows, 2), or (rows, targets, 2)."""
        if not (intervals := self.intervals):
            raise ValueError(
                "only a regression that was trained with validation rows has intervals"
            )
        least = OUTPUTS[self.networks[0].output].target_range[0]

        def run(inputs: Features, top: int) -> Array:
            y_pred = self.target.to_values(self.outputs(inputs, top))
            scales = expected_sizes(intervals.networks, inputs, self.encoder.scaling)
            reach = scales * intervals.quantiles(y_pred, coverage)
            return np.stack([np.maximum(y_pred - reach, least), y_pred + reach], axis=-1)

        bounds = self._map(X, run, (4 + len(self.networks)) * len(self.target.columns), True)
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds

    def with_threshold(self, threshold: float | None) -> Self:
        """This model, but one that answers yes from this probability on. None changes nothing."""
        if threshold is None:
            return self
        return replace(self, target=with_threshold(self.target, threshold))

    def values_of(self, matrix: Array) -> Array:
        """`predict_values` of the result of `matrix`."""
        return self.target.to_values(self.outputs(self.encoder.transform(matrix)))

    def explain(self, X: TableLike, background: TableLike = None) -> Any:
        """Each column's Shapley value in each of `predict_values`, beyond the background's mean.

        The default background stands for the training rows. The result is a `shap.Explanation` if
        SHAP is installed, and otherwise an `Explanation` with the same attributes.
        """
        return self.explanation(X, background).for_shap()

    def explanation(self, X: TableLike, background: TableLike = None) -> Explanation:
        """As `explain`, but never importing SHAP."""
        schema = self.schema
        if schema.width > shapley.MOST_COLUMNS:
            raise ValueError(
                f"a model of over {shapley.MOST_COLUMNS:,} columns cannot be explained"
            )
        others = self.training.background if background is None else self.matrix(background)
        if others is None or not others.shape[0]:
            raise ValueError(
                "an explanation needs background rows; a model of format version 1 has none, so "
                "train it again, or give some as background= in Python"
            )
        X, others = to_dense(self.matrix(X)), to_dense(others)
        base = self.values_of(others).mean(axis=0)
        values = np.zeros((len(X), schema.width, len(base)))
        if len(X):
            members = [fold.values_of for fold in self.folds]
            arguments = self.values_of, X, others, self.owners, members
            values[:, schema.features] = shapley.shapley_values(*arguments)
        base, names = np.tile(base, (len(X), 1)), getattr(self.target, "names", self.target.columns)
        if is_single := values.shape[2] == 1:
            values, base = values[..., 0], base[:, 0]
        X = X[:, : schema.width]
        shown = np.column_stack([display_values(schema, at, x) for at, x in enumerate(X.T)])
        return Explanation(
            values, base, X, shown, feature_names(schema), None if is_single else names
        )

    @property
    def feature_importances_(self) -> Array:
        """For each column, its share of how far the predictions move when one column changes."""
        background, tails = self.training.background, self.training.tails
        if background is None or tails is None:
            raise AttributeError("the model holds no background rows to find importances on")
        moves = np.zeros(self.schema.width)
        found = shapley.sensitivities(self.values_of, background, tails, self.owners)
        moves[self.schema.features] = found
        return moves / (moves.sum() or 1)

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

    def __repr__(self) -> str:
        return f"<Model: {description.summarize(self)}>"

    def _repr_html_(self) -> str:
        return description.as_html(self)


def _mean(outputs: Sequence[Array]) -> Array:
    return outputs[0] if len(outputs) == 1 else sum(outputs[1:], outputs[0]) / len(outputs)
