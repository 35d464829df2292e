"""Data loaders: training rows from memory, or a block at a time from a larger store."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastmlp.arrays import Indices
from fastmlp.backend import Examples

Block = tuple[Examples, Indices]  # and the order in which to take some of its rows
_STRATA = 1024


@dataclass
class MemoryLoader:
    """Some rows of examples that are in memory."""

    examples: Examples
    train_rows: Indices

    @property
    def rows(self) -> int:
        return len(self.train_rows)

    @property
    def weight(self) -> float:
        """The rows' summed weight."""
        return self.examples.weight_of(self.train_rows)

    def batches(self, size: int) -> int:
        """How many batches an epoch has."""
        return -(-self.rows // size)

    def epoch(self, random: np.random.Generator) -> Iterator[Block]:
        """Every row once, shuffled."""
        yield self.examples, random.permutation(self.train_rows)

    def whole(self) -> Examples:
        """All the rows at once, for a full-batch solver."""
        is_all = self.rows == self.examples.rows
        return self.examples if is_all else self.examples.subset(self.train_rows)


@dataclass
class BlockLoader:
    """All of a large store's rows but the excluded ones, with the methods of `MemoryLoader`.

    The store is cut into 1,024 strata, and each block takes a run of rows from every stratum.
    So each block is a fair sample even of a file sorted by label, and the disk reads whole runs.
    """

    stored: int
    excluded: Indices  # sorted
    block_rows: int
    fetch: Callable[[Indices], Block]  # from sorted row numbers
    release: Callable[[], None]

    @property
    def rows(self) -> int:
        return self.stored - len(self.excluded)

    @property
    def weight(self) -> float:
        return self.rows  # row weights have a mean of about 1

    @property
    def _blocks(self) -> int:
        return math.ceil(self.stored / self.block_rows)

    def batches(self, size: int) -> int:
        return self._blocks * math.ceil(self.rows / self._blocks / size)

    def epoch(self, random: np.random.Generator) -> Iterator[Block]:
        edges = np.arange(_STRATA * self._blocks + 1) * self.stored // (_STRATA * self._blocks)
        for runs in random.permuted(np.arange(len(edges) - 1).reshape(_STRATA, -1), axis=1).T:
            lengths = edges[runs + 1] - edges[runs]
            offsets = np.repeat(edges[runs] - np.cumsum(lengths) + lengths, lengths)
            rows = offsets + np.arange(len(offsets))
            places = np.searchsorted(rows, self.excluded).clip(max=len(rows) - 1)
            examples, order = self.fetch(np.delete(rows, places[rows[places] == self.excluded]))
            random.shuffle(order)
            yield examples, order
            self.release()

    def whole(self) -> Examples:
        raise ValueError(
            "data this large is trained in blocks, which needs the solver adam, sgd or rmsprop"
        )


DataLoader = MemoryLoader | BlockLoader
