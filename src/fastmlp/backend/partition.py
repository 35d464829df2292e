"""How an update is divided among any number of threads, without changing its result.

Floating-point sums depend on their order, so whatever cuts a sum is fixed by the shapes alone:

- A batch is cut into chunks. Each has a gradient of its own, and those are added in order.
- A layer whose weights outweigh its batch is summed in two halves of its inputs. Each half's
  weights and moments then stay in one core's cache, and only a partial product crosses.
- The weights are cut into segments, each with its own sum of squares for the L2 cost.

The rest follows the number of threads. They form groups that each take whole chunks, and pass a long
chunk through their workspace in pieces. A group cuts each product into blocks of rows and columns, and
an element is the same in any block. Each thread then updates runs of whole segments.
"""

import bisect
import functools
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastmlp.backend.aligned import line_length, padded
from fastmlp.backend.architecture import Architecture, Layer
from fastmlp.backend.kernels.state import Block, LayerPart

_CHUNK_ROWS, _MAX_CHUNKS = 96, 16  # fewer rows would not repay a chunk's own gradient
_SEGMENT_SIZE = 1024  # parameters
_RUN_SIZE, _RUN_ROWS = 4096, 122  # about the most in a run of segments that is updated at once
# These are amounts of work, as in `Architecture.row_cost`. Each thread needs some in an update for
# every round of a barrier; less is lost in waiting.
_WORK_FOR_THREADS = [25_000 * n * math.log2(n) for n in range(1, 65)]
_WORTH_HALVING = 200_000
_BARRIER_ROUND = 2500
_FETCH = 10  # a vector of weights from another core's cache


class Partition:
    """The division of one update on a batch of this size.

    Attributes:
        work: Of the whole update.
        useful_threads: How many would repay their waiting.
        capacity: The rows in a workspace. A larger chunk passes through it in pieces.
        stores_gradients: False if the whole batch fits in one workspace. Each run's gradient is
            then computed just before its update, and is never stored.
        splits: For each layer, 0 or the row of its weights at which the second half begins.
        segments: The first and the stop row of each, through all the layers.
    """

    def __init__(self, net: Architecture, batch_size: int, nonzeros: int | None = None) -> None:
        self._net = net
        self.work = 3 * net.row_cost(nonzeros) * batch_size + 16 * net.row_cost()
        self.useful_threads = bisect.bisect(_WORK_FOR_THREADS, self.work)
        # Several chunks send their gradients between cores, and one shared chunk its activations.
        # So chunks pay only while their gradients are not much larger than the activations.
        units = (nonzeros or 0) + sum(padded(n, net.dtype) for n in net.sizes[1:])
        activations = batch_size * units
        most = min(batch_size // _CHUNK_ROWS, 3 * activations // net.offsets[-1], _MAX_CHUNKS)
        self.chunks: int = 2 ** int(math.log2(max(most, 1)))
        chunk_rows = -(-batch_size // self.chunks)
        pieces = -(-chunk_rows // (1024 if self.chunks == 1 else 256))
        self.capacity = -(-chunk_rows // pieces)
        self.stores_gradients = self.chunks > 1 or pieces > 1
        splits = [0] * len(net.layers)
        if self.chunks == 1 and self.work >= _WORTH_HALVING:
            for l, layer in enumerate(net.layers):
                if (
                    layer.is_matmul
                    and layer.inputs >= max(48, self.capacity)
                    and (l or not nonzeros)
                ):
                    splits[l] = 1 + padded(layer.inputs // 2 - 7, net.dtype)
        self.splits = tuple(splits)
        self._edges = list(map(_segment_edges, net.layers, self.splits, strict=True))
        self.segments = np.array([pair for edges in self._edges for pair in pairwise(edges)])

    def count_groups(self, threads: int) -> int:
        """The most groups of equal size that get about equally many chunks."""
        fitting = (n for n in range(min(threads, self.chunks), 0, -1) if threads % n == 0)
        return next(n for n in fitting if -self.chunks % n <= 0.2 * self.chunks)

    def updates(self, rank: int, threads: int) -> list[tuple[int, int, int]]:
        """The runs that a thread updates: the layer, the first segment and the stop one of each."""
        runs, first = [], 0
        for l, (layer, edges) in enumerate(zip(self._net.layers, self._edges, strict=True)):
            start, stop = (_nearest(edges, self.splits[l], r / threads) for r in (rank, rank + 1))
            height = max(_RUN_ROWS, _RUN_SIZE // layer.shape[-1])
            if layer.takes_indices:  # each run would search the whole batch for its rows
                height = edges[-1]
            if count := min(-((edges[start] - edges[stop]) // height), stop - start):
                bounds = (first + start + (stop - start) * i // count for i in range(count + 1))
                runs += [(l, *pair) for pair in pairwise(bounds)]
            first += len(edges) - 1
        return runs

    def run_size(self, l: int, first: int, stop: int) -> int:
        """The parameters in a run."""
        return self._net.layers[l].shape[-1] * (
            self.segments[stop - 1, 1] - self.segments[first, 0]
        )


def _segment_edges(layer: Layer, split: int) -> list[int]:
    """Segments are whole tiles high, and do not straddle the middle."""
    rows, units = math.prod(layer.shape[:-1]), layer.shape[-1]
    if rows * units < _SEGMENT_SIZE / 2 and not split:
        return [0, rows]
    tile, middle = 6 if units > 48 else 24, split or rows // 2
    step = tile * -(-_SEGMENT_SIZE // (units * tile))
    return [*range(0, middle, step), *range(middle, rows, step), rows]


def _nearest(edges: list[int], split: int, fraction: float) -> int:
    """The number of the edge nearest this fraction of a layer's rows, where a half is its split."""
    middle = split or edges[-1] // 2
    row = 2 * (min(fraction, 0.5) * middle + max(fraction - 0.5, 0) * (edges[-1] - middle))
    return bisect.bisect_left(range(len(edges) - 1), 2 * row, key=lambda i: edges[i] + edges[i + 1])


class _Grid(NamedTuple):
    """How a group's threads are laid out: over 1 or 2 halves, so many columns, and then rows."""

    halves: int = 1
    columns: int = 1

    def block(self, rank: int, size: int, start: int, stop: int, line: int) -> Block:
        """A thread's rows, and its whole cache lines of the units from `start` to `stop`."""
        row, column = divmod(rank % (size // self.halves), self.columns)
        height, lines = self.halves * self.columns, -((start - stop) // line)
        edges = [min(start + lines * c // self.columns * line, stop) for c in (column, column + 1)]
        return Block(rows=slice(row * height, (row + 1) * height), units=slice(*edges))


def _choose_grid(layer: Layer, halves: int, size: int, rows: int, line: int) -> _Grid:
    """Dividing the rows needs no barrier, but each thread then has to fetch all the weights."""
    threads, lines = size // halves, -(-layer.outputs // line)

    def cost(columns: int) -> float:
        height, width = -(-rows * columns // threads), -(-lines // columns)
        work = layer.row_cost(line) / lines / halves * ((height + _FETCH) * width + height)
        return work + 2 * _BARRIER_ROUND * math.log2(size) * (columns > 1)

    return _Grid(halves, min((n for n in range(1, threads + 1) if threads % n == 0), key=cost))


@functools.lru_cache(32)  # ensembles and searches ask again and again
def layer_parts(
    net: Architecture, splits: tuple[int, ...], rows: int, size: int
) -> list[list[LayerPart]]:
    """For each thread of a group that shares so many rows, its part of each layer."""
    line, by_rows = line_length(net.dtype), _Grid()
    products = [
        _choose_grid(layer, 2 if split and size % 2 == 0 else 1, size, rows, line)
        for layer, split in zip(net.layers, splits, strict=True)
    ]
    # The inputs of a halved layer are made by the threads that need them. The loss needs whole rows.
    usual = [by_rows, *(_choose_grid(layer, 1, size, rows, line) for layer in net.layers[:-1])]
    owners = [p if p.halves == 2 else grid for p, grid in zip(products, usual, strict=True)]
    owners.append(by_rows)

    def inputs_of(l: int, rank: int) -> Block:
        start, stop = 0, net.sizes[l]
        if owners[l].halves == 2:
            start, stop = (start, splits[l] - 1) if rank < size // 2 else (splits[l] - 1, stop)
        return owners[l].block(rank, size, start, stop, line)

    def part(l: int, rank: int) -> LayerPart:
        product, half, height = products[l], 2 * rank // size, math.prod(net.layers[l].shape[:-1])
        return LayerPart(
            inputs=inputs_of(l, rank),
            product=product.block(rank, size, 0, net.sizes[l + 1], line),
            halves=slice(half, half + 1) if product.halves == 2 else slice(0, 1 + bool(splits[l])),
            outputs=inputs_of(l + 1, rank),
            gradient_rows=slice(height * rank // size, height * (rank + 1) // size),
            waits_for_inputs=product.columns > 1 or owners[l].columns > 1,
            waits_for_product=product.halves == 2 or product != owners[l + 1],
            waits_for_delta=not owners[l] == owners[l + 1] == by_rows,
        )

    return [[part(l, rank) for l in range(len(net.layers))] for rank in range(size)]
