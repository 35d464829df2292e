"""The data and the shapes of network that the benchmarks share."""

import gzip
from pathlib import Path

import numpy as np
from scipy import sparse

from timing import DATA

MNIST = DATA / "mnist"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist

# Layer sizes, batch size, rows and epochs.
SHAPES = [
    ((400, 25, 10), 200, 5_000, 40),
    ((784, 100, 10), 200, 20_000, 10),
    ((20, 64, 64, 3), 200, 20_000, 20),
    ((20, 64, 64, 3), 32, 20_000, 10),
    ((784, 512, 512, 10), 256, 10_240, 5),
]


def dense(rows, sizes, dtype="float32", seed=0):
    """Normal features, and classes that depend on them."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, sizes[0]))
    scores = X @ random.standard_normal((sizes[0], sizes[-1])) / np.sqrt(sizes[0])
    y = (scores + random.standard_normal(scores.shape)).argmax(axis=1)
    y[: sizes[-1]] = np.arange(sizes[-1])
    return X.astype(dtype), y


def sparse_text(rows=10_000, columns=100_000, words=100, seed=0):
    """Bags of words whose frequencies fall off as in text, and 20 classes."""
    random = np.random.default_rng(seed)
    used = (columns ** random.random(rows * words)).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * words
    X = sparse.csr_matrix((np.full(rows * words, 0.1, np.float32), used, starts), (rows, columns))
    X.sum_duplicates()
    return X, (X @ random.standard_normal((columns, 20))).argmax(axis=1)


def images(folder, split):
    """Bytes and labels from MNIST's files, or Fashion-MNIST's. The split is "train" or "t10k"."""
    X, y = (
        np.frombuffer(gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes()), np.uint8)
        for kind in ("images-idx3", "labels-idx1")
    )
    return X[16:].reshape(-1, 784), y[8:]
