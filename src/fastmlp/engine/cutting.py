"""How a batch and the weights are cut up for threads. This depends on their shapes alone."""

import math
from itertools import pairwise

from fastmlp.engine import layout, memory
from fastmlp.engine.layout import Architecture, Density

_CHUNK_ROWS = 96  # fewer rows would not repay a chunk's own gradient
_MAX_CHUNKS = 16
_SLAB_ROWS = 48
_WORK_PER_THREAD = 25_000  # in one update; less is lost in waiting


class Cuts:
    """The pieces of one update. `kernels/learn.py` and `kernels/sharing.py` say what they are for.

    Attributes:
        work: Of one update, counted as in `Architecture.row_cost`.
        threads: How many would repay their waiting.
        chunks: Parts of the batch that have gradients of their own.
        room: Rows in a workspace; a larger chunk passes through it in pieces.
        halves: For each layer, 0 or the inputs in its first half.
        slabs: For each layer, the (layer, first row, rows) of each part that is updated at once.
    """

    def __init__(self, net: Architecture, batch_size: int, density: Density | None) -> None:
        self.work = 3 * layout.as_worked(net, density).row_cost * batch_size + 16 * net.row_cost
        self.chunks = _count_chunks(net, batch_size, density.mean if density else 0)
        is_shared = self.chunks == 1
        self.threads = self.work // _WORK_PER_THREAD
        chunk_rows = -(-batch_size // self.chunks)
        self.room = -(-chunk_rows // -(-chunk_rows // (1024 if is_shared else 128)))
        self.is_one_piece = is_shared and self.room == batch_size
        is_halved = (
            is_shared and self.threads >= 8
        )  # on less work, adding the halves costs too much
        self.halves = [
            memory.padded(inputs // 2 - 7, net.dtype)
            if is_halved and inputs >= max(48, self.room)
            else 0
            for inputs in (0 if density else net.sizes[0], *net.sizes[1:-1])
        ]
        self.slabs = [_slabs(l, *shape, self.halves[l]) for l, shape in enumerate(net.shapes)]


def _count_chunks(net: Architecture, batch_size: int, nonzeros: int) -> int:
    """Chunks pass gradients between cores, and a shared chunk passes activations: take the less."""
    activations = batch_size * (nonzeros + sum(memory.padded(n, net.dtype) for n in net.sizes[1:]))
    most = min(batch_size // _CHUNK_ROWS, 4 * activations // net.size, _MAX_CHUNKS)
    return 2 ** int(math.log2(max(most, 1)))


def _slabs(layer: int, rows: int, units: int, half: int) -> list[tuple[int, int, int]]:
    """A layer's rows in slabs of whole tiles, with as many in each half."""
    if rows * units < 512 and not half:
        return [(layer, 0, rows)]
    cut = 1 + half if half else rows // 2
    count = -(-max(cut, rows - cut) // max(_SLAB_ROWS, 4096 // units))
    edges = [rows]
    for top, bottom in (0, cut), (cut, rows):
        tile = 24 if bottom - top >= 36 * count else 6
        edges += [top + (bottom - top) * slab // count // tile * tile for slab in range(count)]
    return [(layer, top, bottom - top) for top, bottom in pairwise(sorted(set(edges)))]
