"""The exercise's 20x20 digits, made from the bundled MNIST images."""

from importlib import resources

import numpy as np
from numpy.typing import NDArray

from fastmlp.arrays import Array
from fastmlp.data.images import ImageShape
from fastmlp.errors import check_choice

SHAPE = ImageShape(20, 20, "F")
CREDIT = "The digits are from MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges, from NIST data."


def load_digits(split: str = "train") -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """X and y as in the exercise: 400 column-major pixels a row, and labels 1 to 10, 10 for zero.

    "train" is the exercise's 5,000 digits. "test" is 2,000 others, from MNIST's test split.
    """
    check_choice("split", split, ("train", "test"))
    sample = resources.files(__package__) / "mnist_sample.npz"
    with sample.open("rb") as file, np.load(file) as arrays:
        images, digits = arrays[f"{split}_images"], arrays[f"{split}_digits"].astype(np.int64)
    return SHAPE.flatten(shrink(images / 255, 20, 20)), np.where(digits == 0, 10, digits)


def shrink(images: Array, height: int, width: int) -> NDArray[np.float64]:
    """Images made smaller as MATLAB's `imresize` does: bicubic, antialiased and not clipped."""
    return _resampling(images.shape[1], height) @ images @ _resampling(images.shape[2], width).T


def _resampling(old: int, new: int) -> NDArray[np.float64]:
    scale = new / old
    centres = np.arange(1, new + 1) / scale + (1 - 1 / scale) / 2
    taps = np.arange(1 - 2 * old, 3 * old)
    d = np.abs(min(scale, 1) * (centres[:, None] - taps))
    near, far = 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2
    weights = np.select([d <= 1, d < 2], [near, far])  # Keys' cubic with a = -0.5
    weights /= weights.sum(axis=1, keepdims=True)
    return weights @ np.eye(old)[np.clip(taps, 1, old) - 1]
