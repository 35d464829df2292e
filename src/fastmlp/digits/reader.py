"""Reading the digits in a photo, a scan or a drawing."""

import functools
import os
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fastmlp.arrays import Array
from fastmlp.digits.framing import SIDE, as_inputs, frame
from fastmlp.digits.ink import find_ink
from fastmlp.digits.marks import Mark, find_marks
from fastmlp.encoding.targets import Classes
from fastmlp.exports.modelfile import load
from fastmlp.io.images import as_grey, open_grey
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.model import Model

SURE = 0.85
_LONGEST, _MOST_PIXELS = 2100, 1_500_000  # of the picture that is worked on


@dataclass
class Digit:
    """One digit that was found.

    Attributes:
        box: Left, top, right and bottom, in the pixels of the upright picture.
        doubt: Why it may be wrong, or "" if there is no reason to think so.
        seen: The picture that the network was given.
    """

    text: str
    row: int
    box: tuple[int, int, int, int]
    confidence: float
    doubt: str
    seen: Array = field(repr=False)


@dataclass
class Reading:
    """The digits of one picture, row by row. `image` is the grey copy that was read."""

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


def digit_model(model: ModelLike | None) -> Any:
    """The given model or the bundled one, if it can read pictures."""
    model = bundled_model() if model is None else as_model(model)
    if (
        model.image_shape is None
        or not isinstance(model.target, Classes)
        or model.schema.width != model.encoder.width
    ):
        raise ValueError("reading needs a classifier of pictures; train one with --picture HxW")
    return model


def locate(image: Any) -> tuple[Image.Image, tuple[int, int], list[list[Mark]], NDArray[np.uint8]]:
    """The picture at its working size, its full size, its rows of marks, and all their frames."""
    if isinstance(image, str | os.PathLike):
        grey, size = open_grey(Path(image), at_least=1000)
    else:
        if not isinstance(image, Image.Image):
            array = np.asarray(image)
            if array.ndim not in (2, 3) or not array.size:
                raise ValueError(
                    f"a picture needs a height and a width; its shape is {array.shape}"
                )
            array = array[..., 0] if array.shape[2:] == (1,) else array
            if array.dtype != np.uint8:
                array = np.rint(
                    (array - min(0, array.min()))
                    * (255 / max(1, array.max() - min(0, array.min())))
                ).astype(np.uint8)
            image = Image.fromarray(array)
        grey = as_grey(image)
        size = grey.size
    factor = max(max(grey.size) / _LONGEST, (grey.width * grey.height / _MOST_PIXELS) ** 0.5)
    if factor > 1:
        grey = grey.resize(
            (max(1, round(grey.width / factor)), max(1, round(grey.height / factor))),
            Image.Resampling.BOX,
        )
    contrast, mask = find_ink(np.asarray(grey))
    rows = find_marks(mask)
    frames = np.array([frame(contrast, mark) for row in rows for mark in row], np.uint8)
    return grey, size, rows, frames.reshape(-1, SIDE, SIDE)


def read_digits(image: Any, model: ModelLike | None = None) -> Reading:
    """Read one digit, or rows of separate digits.

    Args:
        image: A file's path, a Pillow image or an array.
        model: A `Model`, an estimator or a `Network` of pictures. By default the bundled one.
    """
    model = digit_model(model)
    grey, size, rows, frames = locate(image)
    if not rows:
        return Reading([], size, grey)
    inputs = as_inputs(frames, model)
    found = zip(
        model.predict_values(inputs, warn=False), model.image_shape.upright(inputs), strict=True
    )
    digits, scale = [], np.tile(np.divide(size, grey.size), 2)
    for number, row in enumerate(rows):
        for mark, (P, seen) in zip(row, found, strict=False):
            down, across = mark.place
            left, top, right, bottom = (
                np.rint(scale * [across.start, down.start, across.stop, down.stop])
                .astype(int)
                .tolist()
            )
            doubt = _doubt(mark, row, float(P.max()))
            digits.append(
                Digit(
                    model.target.names[P.argmax()],
                    number,
                    (left, top, right, bottom),
                    float(P.max()),
                    doubt,
                    seen,
                )
            )
    return Reading(digits, size, grey)


def _doubt(mark: Mark, row: list[Mark], confidence: float) -> str:
    height, width = mark.own.shape
    if width > 1.3 * height:
        return "it is too wide for one digit, and may be several that touch"
    if mark.own.mean() > 0.68 and width > 0.5 * height:
        return "it is a blot, not strokes"
    if not 0.55 < height / np.median([len(other.own) for other in row]) < 1.8:
        return "its size is unlike its neighbours'"
    return "the network is unsure" if confidence < SURE else ""
