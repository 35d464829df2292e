"""How an update is divided among any number of threads, without changing its result.

Floating-point sums depend on their order, so whatever cuts a sum is fixed by the shapes alone:

- A batch is cut into chunks. Each has a gradient of its own, and those are added in order.
- A layer whose weights outweigh its batch is summed in two halves of its inputs. Each half's
  weights and moments then stay in one core's cache, and only a partial product crosses.
- The weights are cut into segments, each with its own sum of squares for the L2 cost.

The rest follows the number of threads. They form groups that each take whole chunks. A group cuts
each product into blocks of rows and columns, and an element is the same in any block.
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
_SEGMENT_SIZE, _BLOCK_SIZE, _BLOCK_ROWS = 1024, 4096, 48  # a block is segments updated together
# These are amounts of work, as in `Architecture.row_cost`.
_WORK_PER_THREAD = 25_000  # in one update and for each round of a barrier; less is lost in waiting
_WORTH_HALVING = 200_000
_BARRIER_ROUND = 2500
_FETCH = 10  # a vector of weights from another core's cache


class Partition:
    """The division of one update on a batch of this size.

    Attributes:
        work: Of the whole update.
        useful_threads: How many would repay their waiting.
        capacity: The rows in a workspace. A larger chunk passes through it in pieces.
        stores_gradients: False if the whole batch fits in one workspace. Each block's gradient is
            then computed just before its update, and is never stored.
        splits: For each layer, 0 or the row of its weights at which the second half begins.
        segments: The first and the stop row of each, through all the layers.
    """

    def __init__(self, net: Architecture, batch_size: int, nonzeros: int | None = None) -> None:
        self._net = net
        self.work = 3 * net.row_cost(nonzeros) * batch_size + 16 * net.row_cost()
        self.useful_threads = 1
        while (n := self.useful_threads + 1) <= 64 and n * math.log2(
            n
        ) * _WORK_PER_THREAD <= self.work:
            self.useful_threads = n
        # Chunks pass gradients between cores, and a single one passes activations: take the less.
        activations = batch_size * (
            (nonzeros or 0) + sum(padded(n, net.dtype) for n in net.sizes[1:])
        )
        most = min(batch_size // _CHUNK_ROWS, 4 * activations // net.offsets[-1], _MAX_CHUNKS)
        self.chunks: int = 2 ** int(math.log2(max(most, 1)))
        chunk_rows = -(-batch_size // self.chunks)
        pieces = -(-chunk_rows // (1024 if self.chunks == 1 else 128))
        self.capacity = -(-chunk_rows // pieces)
        self.stores_gradients = self.chunks > 1 or pieces > 1
        may_halve = self.chunks == 1 and self.work >= _WORTH_HALVING
        self.splits = tuple(
            1 + padded(layer.inputs // 2 - 7, net.dtype)
            if may_halve
            and layer.is_matmul
            and layer.inputs >= max(48, self.capacity)
            and not (l == 0 and nonzeros)
            else 0
            for l, layer in enumerate(net.layers)
        )
        self._edges = list(map(_segment_edges, net.layers, self.splits))
        self.segments = np.array([pair for edges in self._edges for pair in pairwise(edges)])

    def count_groups(self, threads: int) -> int:
        """The most groups of equal size that get about equally many chunks."""
        fitting = (n for n in range(min(threads, self.chunks), 0, -1) if threads % n == 0)
        return next(n for n in fitting if -self.chunks % n <= 0.2 * self.chunks)

    def updates(self, rank: int, threads: int) -> list[tuple[int, int, int]]:
        """The blocks that a thread updates: the layer, the first segment and the stop one of each."""
        blocks, first = [], 0
        for l, (layer, edges) in enumerate(zip(self._net.layers, self._edges, strict=True)):
            start, stop = (_nearest(edges, self.splits[l], r / threads) for r in (rank, rank + 1))
            height = max(_BLOCK_ROWS, _BLOCK_SIZE // layer.shape[-1])
            if count := min(-((edges[start] - edges[stop]) // height), stop - start):
                bounds = (first + start + (stop - start) * i // count for i in range(count + 1))
                blocks += [(l, *pair) for pair in pairwise(bounds)]
            first += len(edges) - 1
        return blocks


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
    """A group's threads as one team or two, for the halves; each in so many columns, and the rest rows."""

    halves: int = 1
    columns: int = 1

    def block(self, rank: int, size: int, start: int, stop: int, line: int) -> Block:
        """A thread's rows, and its whole cache lines of the units from `start` to `stop`."""
        row, column = divmod(rank % (size // self.halves), self.columns)
        height, lines = self.halves * self.columns, -((start - stop) // line)
        left, right = (
            min(start + lines * c // self.columns * line, stop) for c in (column, column + 1)
        )
        return Block(rows=slice(row * height, (row + 1) * height), units=slice(left, right))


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

    def parts(rank: int) -> list[LayerPart]:
        half, blocks = 2 * rank // size, []
        for owner, split, units in zip(owners, [*splits, 0], net.sizes, strict=True):
            start, stop = (
                (0, split - 1, units)[half : half + 2] if owner.halves == 2 else (0, units)
            )
            blocks.append(owner.block(rank, size, start, stop, line))
        return [
            LayerPart(
                inputs=blocks[l],
                product=product.block(rank, size, 0, layer.outputs, line),
                halves=slice(half, half + 1)
                if product.halves == 2
                else slice(0, 1 + bool(splits[l])),
                outputs=blocks[l + 1],
                gradient_rows=slice(
                    *(math.prod(layer.shape[:-1]) * r // size for r in (rank, rank + 1))
                ),
                waits_for_inputs=product.columns > 1 or owners[l].columns > 1,
                waits_for_product=product.halves == 2 or product != owners[l + 1],
                waits_for_delta=not owners[l] == owners[l + 1] == by_rows,
            )
            for l, (layer, product) in enumerate(zip(net.layers, products, strict=True))
        ]

    return list(map(parts, range(size)))
