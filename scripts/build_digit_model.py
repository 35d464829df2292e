"""Rebuild the bundled digit model: python scripts/build_digit_model.py MNIST_FOLDER SCANS_FOLDER

The scans are a folder for each digit, of files named WRITER-NUMBER.png.
"""

import sys
from pathlib import Path

import numpy as np

import fastmlp
from fastmlp.digits.reader import locate

TARGET = Path(__file__).parents[1] / "src/fastmlp/digits/digits.safetensors"
SCAN_REPEATS = 12  # so that continental ones and sevens are a fair fraction of what it sees
REFRAMED = 20_000
CREDIT = "Trained on MNIST (LeCun, Cortes and Burges) and on scans from kensanata/numbers (CC0)."


def framed(images, labels):
    """What the reader makes of each image in which it finds one mark, and which those are."""
    frames = [locate(image)[-1] for image in images]
    found = np.flatnonzero([len(marks) == 1 for marks in frames])
    return np.concatenate([frames[i] for i in found]), np.asarray(labels)[found]


def mnist(folder):
    """MNIST's training digits, of which some have been through the reader."""
    data = fastmlp.read_data(Path(folder) / "train-images-idx3-ubyte.gz")
    X, y = data.image_shape.upright(data.X), data.y
    again = framed(X[:REFRAMED], y[:REFRAMED])
    return np.concatenate([again[0], X[REFRAMED:]]), np.concatenate([again[1], y[REFRAMED:]])


def train(base, scans):
    frames, digits = framed(scans, [int(path.parent.name) for path in scans])
    X = np.concatenate([base[0], *[frames] * SCAN_REPEATS])
    y = np.concatenate([base[1], *[digits] * SCAN_REPEATS])
    # Milder smoothing than the default, left uncalibrated, keeps odd marks from looking sure.
    recipe = {
        "augment": 1.2,
        "label_smoothing": 0.03,
        "calibrate": False,
        "validation_fraction": 0.0,
    }
    return fastmlp.Classifier((512, 256), epochs=40, recipe=recipe, random_state=0).fit(X, y).model_


if __name__ == "__main__":
    model = train(mnist(sys.argv[1]), sorted(Path(sys.argv[2]).glob("*/*.png")))
    model.training.credit = CREDIT
    model.save(TARGET)
