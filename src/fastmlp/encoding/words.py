"""Free text as a sparse bag of hashed words and word pairs, and a linear network's scores of it."""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np
import xxhash
from numpy.typing import NDArray

from fastmlp.arrays import Array, Features
from fastmlp.data.sketch import Hashes, mix
from fastmlp.data.text import UNSPACED, Text, factorize, normalize
from fastmlp.memory import in_blocks
from fastmlp.nn.network import Network

_MARKS = "\u0300-\u036f\u064b-\u0652\u0900-\u0963\u0981-\u0dff"  # accents and vowel signs, which \w lacks
_TOKEN = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]+|[{_MARKS}])+|[^\w\s]")
_LONGEST = 20_000  # characters of a text that are read


def hash_terms(texts: list[str]) -> tuple[NDArray[np.intp], Hashes]:
    """Every word, sign and pair of neighbours: the number of its text, and its hash."""
    tokens = [_TOKEN.findall(normalize(text[:_LONGEST])) for text in texts]
    distinct, codes = factorize(list(chain.from_iterable(tokens)))
    digests = (xxhash.xxh3_64_intdigest(word.encode(errors="replace")) for word in distinct)
    words = np.fromiter(digests, np.uint64, len(distinct))[codes]
    rows = np.repeat(np.arange(len(texts)), [len(text) for text in tokens])
    is_pair = rows[1:] == rows[:-1]
    pairs = mix(words[:-1][is_pair]) + words[1:][is_pair]
    return np.concatenate([rows, rows[1:][is_pair]]), np.concatenate([words, pairs])


def bag_of_words(rows: Array, columns: Array, shape: tuple[int, int]) -> Features:
    """A sparse matrix that says which terms each text has. Its rows have length 1."""
    from scipy.sparse import csr_array

    X = csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    lengths = np.diff(X.indptr)
    X.data[:] = np.repeat(lengths.clip(1) ** -0.5, lengths)
    return X


@dataclass(eq=False)
class WordScores:
    """A linear network on the terms of a text column, whose logits are further columns of the table.

    `vocabulary` holds the terms' sorted hashes, so a model does not store the words themselves.
    """

    position: int
    vocabulary: Hashes
    network: Network

    @property
    def width(self) -> int:
        """The number of scores."""
        return self.network.sizes[-1]

    def __call__(self, text: Text) -> Array:
        """The scores of each row."""

        def score(block: slice) -> Array:
            rows, terms = hash_terms(texts := text.values[block])
            places = self.vocabulary.searchsorted(terms).clip(max=len(self.vocabulary) - 1)
            is_known = self.vocabulary[places] == terms
            X = bag_of_words(rows[is_known], places[is_known], (len(texts), len(self.vocabulary)))
            return self.network.predictor.predict(X, 0)

        return in_blocks(len(text.values), 4000, score)[text.codes]
