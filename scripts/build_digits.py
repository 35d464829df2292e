"""Rebuild the bundled digits from MNIST's four IDX files: python scripts/build_digits.py FOLDER"""

import gzip
import sys
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "src/fastmlp/digits/mnist_sample.npz"


def first_of_each(folder, split, count):
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    images = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    labels = np.frombuffer(labels, np.uint8, offset=8)
    rows = np.concatenate([np.flatnonzero(labels == digit)[:count] for digit in range(10)])
    return images[rows], labels[rows]


if __name__ == "__main__":
    train_images, train_digits = first_of_each(Path(sys.argv[1]), "train", 500)
    test_images, test_digits = first_of_each(Path(sys.argv[1]), "t10k", 200)
    np.savez_compressed(
        TARGET,
        train_images=train_images,
        train_digits=train_digits,
        test_images=test_images,
        test_digits=test_digits,
    )
