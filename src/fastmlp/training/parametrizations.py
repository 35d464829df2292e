"""The form in which a network is trained, and its conversion to the form that the model keeps.

All of a table's networks take the same inputs, so that prediction encodes a row only once. Those
index a fine embedding table. A network trains a smaller table whose knots are some of the fine
ones, or a linear model's coefficients, and the fine table then holds the same function.
"""

import math
from dataclasses import replace

import numpy as np

from fastmlp.arrays import Array
from fastmlp.backend import Examples
from fastmlp.encoding.layout import CATEGORY, KNOT, MISSING, SPIKE, UNKNOWN, Layout
from fastmlp.memory import check_fits
from fastmlp.model.recipe import Recipe
from fastmlp.nn.embedding import Embedding, EmbeddingSum
from fastmlp.nn.layers import Layer
from fastmlp.nn.network import Network, dense_layers

_SPREAD, _SPREAD_OF_MANY = 0.3, 0.03  # of a category's initial embedding
_JUMP = 0.5


class Parametrization:
    """A network that is trained just as it is kept."""

    def __init__(self, recipe: Recipe, inputs: int, outputs: int) -> None:
        self._recipe, self._inputs, self._outputs = recipe, inputs, outputs

    def _network(self, layers: list[Layer], random: np.random.Generator | None = None) -> Network:
        recipe, count = self._recipe, sum(math.prod(layer.shape) for layer in layers)
        copies = recipe.ensemble + (30 if recipe.solver == "lbfgs" else 5)
        sizes = [layers[0].inputs, *(layer.outputs for layer in layers)]
        size = copies * count * np.dtype(recipe.dtype).itemsize
        check_fits(f"Training {count:,} parameters in layers of {sizes}", size)
        return Network(
            layers,
            output=recipe.output,
            loss_setting=recipe.loss_setting,
            dtype=recipe.dtype,
            init="glorot" if random and not recipe.linear else "zeros",
            seed=random,
        )

    def _dense(self, inputs: int) -> list[Layer]:
        return dense_layers([inputs, *self._recipe.hidden, self._outputs], self._recipe.activation)

    def empty(self) -> Network:
        """A network of the shape that is kept."""
        return self._network(self._dense(self._inputs))

    def initial(self, random: np.random.Generator) -> Network:
        """The network to train."""
        return self._network(self._dense(self._inputs), random)

    def examples(self, net: Network, examples: Examples) -> Examples:
        """The model's examples as that network takes them."""
        return examples

    def final(self, net: Network) -> Network:
        """The trained network as it is kept."""
        return net


class Continued(Parametrization):
    """A trained network, which goes on in the form that it is kept in."""

    def __init__(self, recipe: Recipe, start: Network) -> None:
        super().__init__(recipe, start.sizes[0], start.sizes[-1])
        self._start, layers = start, list(start.layers)
        if start.first_hidden:
            layers[0] = replace(layers[0], rate_factor=recipe.embedding_rate)
        self._layers = layers

    def empty(self) -> Network:
        return self._start.copy()

    def initial(self, random: np.random.Generator) -> Network:
        start = self._start
        return Network.restore(self._layers, start.output, start.loss_setting, start.parameters)


def _interpolator(values: Array, inputs: int, used: int) -> Network:
    """Gives `values` at the fractional positions in the first `used` of its inputs."""
    layers = [Embedding(inputs, used, rows=len(values))]
    return Network.restore(layers, "linear", 1.0, values.astype(np.float32))


class CoarseTable(Parametrization):
    """An embedding with the recipe's `bins`, in which rare categories share a row."""

    def __init__(self, recipe: Recipe, inputs: int, outputs: int, layout: Layout) -> None:
        super().__init__(recipe, inputs, outputs)
        self._rows = rows = layout.rows
        self._used = inputs if recipe.statistics else layout.plain_inputs
        is_first = np.append(True, rows.input[1:] != rows.input[:-1])
        self._runs = is_first.cumsum() - 1  # the inputs, numbered in the table's order
        is_used, is_knot = rows.input < self._used, rows.role == KNOT

        level = np.floor(rows.up_to * recipe.bins + 1e-9)
        is_quantile = (level > np.roll(level, 1)) & ~is_first
        is_chosen = is_quantile | (rows.is_end + rows.is_step * recipe.steps > 0)
        is_kept_knot = is_used & is_knot & is_chosen
        is_rare = (rows.role == CATEGORY) & (rows.count < recipe.min_count * rows.is_of_many)
        is_own = is_used & ~is_knot & ~is_rare
        self._kept = np.append(np.flatnonzero(is_kept_knot), np.flatnonzero(is_own))

        self._coarse = np.zeros(len(is_knot))  # each fine row's position in the coarse table
        if knots := np.count_nonzero(is_kept_knot):
            line = 10.0 * self._runs + rows.squashed
            self._coarse = np.interp(line, line[is_kept_knot], np.arange(knots))
        self._coarse[self._kept] = np.arange(len(self._kept))
        lasts = np.append(np.flatnonzero(is_first)[1:], len(is_first)) - 1
        self._coarse[is_rare] = self._coarse[lasts[self._runs[is_rare]]]
        self._to_coarse = _interpolator(self._coarse, inputs, self._used)
        self._has_rare = np.bincount(self._runs, is_rare) > 0

    def _layers(self, inputs: int, rows: int) -> list[Layer]:
        width, factor = self._recipe.embedding, self._recipe.embedding_rate
        embedding = Embedding(
            inputs, self._used * width, rows=rows, width=width, rate_factor=factor
        )
        return [embedding, *self._dense(embedding.outputs)]

    def empty(self) -> Network:
        return self._network(self._layers(self._inputs, len(self._coarse)))

    def initial(self, random: np.random.Generator) -> Network:
        """A number starts as its squashed value, with a jump at each step, and a category as noise."""
        net = self._network(self._layers(self._used, len(self._kept)), random)
        rows, kept, table = self._rows, self._kept, net.weights[0]
        role = rows.role[kept]
        table[:], table[:, 0] = 0, rows.squashed[kept]
        if self._recipe.steps:
            table[:, -1] += _JUMP * (rows.jumps[kept] % 2)
        is_noise = role > SPIKE
        spreads = np.where(rows.is_of_many[kept], _SPREAD_OF_MANY, _SPREAD) * (role != UNKNOWN)
        table[is_noise] = spreads[is_noise, None] * random.normal(size=table[is_noise].shape)
        return net

    def examples(self, net: Network, examples: Examples) -> Examples:
        return net.with_inputs(examples, self._to_coarse.forward(examples.X))

    def final(self, net: Network) -> Network:
        final, rows = self.empty(), self._rows
        (table, *dense), (fine, *kept) = net.weights, final.weights
        below = self._coarse.astype(np.intp)
        slopes = np.diff(table, axis=0, append=table[-1:])
        fine[:] = table[below] + (self._coarse - below)[:, None] * slopes[below]
        is_unseen = (rows.role == UNKNOWN) & (rows.count == 0) & ~self._has_rare[self._runs]
        _set_to_means(fine, is_unseen, self._runs, rows.count)
        for own, trained in zip(kept, dense, strict=True):
            own[:] = trained
        return final


def _set_to_means(table: Array, is_unseen: Array, inputs: Array, counts: Array) -> None:
    """Where training had no rare category, an unknown one is the average of the others."""
    for column in table.T if is_unseen.any() else ():
        means = np.bincount(inputs, counts * column) / np.bincount(inputs, counts).clip(1e-9)
        column[is_unseen] = means[inputs[is_unseen]]


class LinearTable(Parametrization):
    """A linear model of the standardised numbers, and of one-hot categories and missing values."""

    def __init__(self, recipe: Recipe, inputs: int, outputs: int, layout: Layout) -> None:
        super().__init__(recipe, inputs, outputs)
        self._rows = rows = layout.rows
        self._used, is_number = (
            inputs if recipe.statistics else layout.plain_inputs,
            rows.role < MISSING,
        )
        is_first = np.append(True, rows.input[1:] != rows.input[:-1])
        starts = (is_first | ~is_number) & (rows.input < self._used)
        # Each fine row stands for a value in one column of the design matrix.
        self._columns = (starts.cumsum() - 1).astype(np.int32)
        self._values = np.where(is_number, rows.standardized, 1) * (rows.input < self._used)
        self._to_values = _interpolator(self._values, inputs, self._used)
        self._width = int(starts.sum())

    def empty(self) -> Network:
        return self._network([EmbeddingSum(self._inputs, self._outputs, rows=len(self._values))])

    def initial(self, random: np.random.Generator) -> Network:
        return self._network(self._dense(self._width))

    def examples(self, net: Network, examples: Examples) -> Examples:
        from scipy.sparse import csr_array

        values = self._to_values.forward(examples.X)
        columns = self._columns[examples.X[:, : self._used].astype(np.intp)]
        starts = np.arange(0, values.size + 1, self._used)
        X = csr_array((values.ravel(), columns.ravel(), starts), (len(values), self._width))
        return net.with_inputs(examples, X.toarray() if X.shape[1] < 12 * self._used else X)

    def final(self, net: Network) -> Network:
        final, W = self.empty(), net.weights[0]
        table = final.weights[0]
        table[:] = self._values[:, None] * W[1:][self._columns]
        table[self._rows.input == 0] += W[0]  # every example takes the bias once
        return final


def parametrize(
    recipe: Recipe, inputs: int, outputs: int, layout: Layout | None
) -> Parametrization:
    """The form for one network's recipe. Only tables with an embedding have a layout."""
    if layout is None:
        return Parametrization(recipe, inputs, outputs)
    return (LinearTable if recipe.linear else CoarseTable)(recipe, inputs, outputs, layout)
