"""Reading the digits in a photo, a scan or a drawing."""

import functools
import os
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from fastmlp.arrays import Array
from fastmlp.digits.framing import SIDE, as_inputs, frame
from fastmlp.digits.ink import find_ink
from fastmlp.digits.marks import Mark, find_marks
from fastmlp.encoding.targets import Classes
from fastmlp.exports.modelfile import load
from fastmlp.files import PathLike
from fastmlp.io.images import as_grey, open_grey
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.model import Model

type ImageLike = PathLike | Image.Image | ArrayLike

MIN_CONFIDENCE = 0.85
_MAX_SIDE, _MAX_PIXELS = 2100, 1_500_000  # of the image that is worked on


@dataclass
class Digit:
    """One digit that was found.

    Attributes:
        box: Its bounding box: left, top, right and bottom, in pixels of the upright image.
        doubt: Why it may be wrong, or "" if there is no reason to think so.
        seen: The image that the network was given.
    """

    text: str
    row: int
    box: tuple[int, int, int, int]
    confidence: float
    doubt: str
    seen: Array = field(repr=False)


@dataclass
class Reading:
    """The digits of one image, row by row. `image` is the grey copy that was read."""

    digits: list[Digit]
    size: tuple[int, int]
    image: Image.Image = field(repr=False)

    @property
    def text(self) -> str:
        """The digits, with rows joined by newlines."""
        rows = sorted({digit.row for digit in self.digits})
        return "\n".join("".join(d.text for d in self.digits if d.row == row) for row in rows)

    def as_dict(self) -> dict[str, Any]:
        """The result as plain data."""
        digits = [
            {
                "text": d.text,
                "row": d.row,
                "box": d.box,
                "confidence": d.confidence,
                "doubtful": bool(d.doubt),
                "doubt": d.doubt,
            }
            for d in self.digits
        ]
        return {"text": self.text, "digits": digits}


@functools.cache
def bundled_model() -> Model:
    """The digit model that comes with fastmlp. scripts/build_digit_model.py makes it."""
    with resources.as_file(resources.files(__package__) / "digits.safetensors") as path:
        return load(path)


def digit_model(model: ModelLike | None) -> Model:
    """The given model or the bundled one, if it can read images."""
    model = bundled_model() if model is None else as_model(model)
    has_only_pixels = model.image_shape and model.schema.width == model.encoder.width
    if not has_only_pixels or not isinstance(model.target, Classes):
        raise ValueError("reading needs a classifier of images; train one with --picture HxW")
    return model


def _from_array(array: Array) -> Image.Image:
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(f"an image needs a height and a width; its shape is {array.shape}")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype != np.uint8:
        low = min(0, array.min())
        array = np.rint((array - low) * (255 / max(1, array.max() - low))).astype(np.uint8)
    return Image.fromarray(array)


def locate(image: ImageLike) -> tuple[Image.Image, tuple[int, int], list[list[Mark]], Array]:
    """The image at its working size, its full size, its rows of marks, and all their frames."""
    if isinstance(image, str | os.PathLike):
        grey, size = open_grey(Path(image), at_least=1000)
    else:
        grey = as_grey(image if isinstance(image, Image.Image) else _from_array(np.asarray(image)))
        size = grey.size
    factor = max(max(grey.size) / _MAX_SIDE, (grey.width * grey.height / _MAX_PIXELS) ** 0.5)
    if factor > 1:
        width, height = (max(1, round(side / factor)) for side in grey.size)
        grey = grey.resize((width, height), Image.Resampling.BOX)
    contrast, mask = find_ink(np.asarray(grey))
    rows = find_marks(mask)
    frames = np.array([frame(contrast, mark) for row in rows for mark in row], np.uint8)
    return grey, size, rows, frames.reshape(-1, SIDE, SIDE)


def read_digits(image: ImageLike, model: ModelLike | None = None) -> Reading:
    """Read one digit, or rows of separate digits.

    Args:
        image: A file's path, a Pillow image or an array.
        model: A `Model`, an estimator or a `Network` of images. By default the bundled one.
    """
    model = digit_model(model)
    grey, size, rows, frames = locate(image)
    if not rows:
        return Reading([], size, grey)
    assert model.image_shape and isinstance(model.target, Classes)
    inputs = as_inputs(frames, model)
    probabilities = model.predict_values(inputs, warn=False)
    images = model.image_shape.upright(inputs)
    marks = [(number, mark) for number, row in enumerate(rows) for mark in row]
    digits, scale = [], np.tile(np.divide(size, grey.size), 2)
    for (row, mark), P, seen in zip(marks, probabilities, images, strict=True):
        y, x = mark.box
        box = tuple(np.rint(scale * [x.start, y.start, x.stop, y.stop]).astype(int).tolist())
        text, confidence = model.target.names[P.argmax()], float(P.max())
        digits.append(Digit(text, row, box, confidence, _doubt(mark, rows[row], confidence), seen))
    return Reading(digits, size, grey)


def _doubt(mark: Mark, row: list[Mark], confidence: float) -> str:
    height, width = mark.mask.shape
    if width > 1.3 * height:
        return "it is too wide for one digit, and may be several that touch"
    if mark.mask.mean() > 0.68 and width > 0.5 * height:
        return "it is a blot, not strokes"
    if not 0.55 < height / np.median([len(other.mask) for other in row]) < 1.8:
        return "its size is unlike its neighbours'"
    return "the network is unsure" if confidence < MIN_CONFIDENCE else ""
