"""An image with its reading drawn on it, beside what the network saw."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastmlp.digits.reader import Reading
from fastmlp.files import PathLike, atomic_write

_SURE, _DOUBTFUL = "#1a8f3c", "#e8590c"
_SIDE, _CELL, _CAPTION = 900, 84, 22


def annotate(reading: Reading) -> Image.Image:
    """The image with a box around each digit, orange if doubtful, and the network's inputs."""
    digits = reading.digits
    longest, shortest = max(reading.size), min(reading.size)
    scale = min(_SIDE / longest, 300 / shortest if longest < 300 else math.inf)
    width, height = (max(1, round(side * scale)) for side in reading.size)
    columns = min(len(digits), max(5, math.isqrt(len(digits))))
    grid_height = math.ceil(len(digits) / max(columns, 1)) * (_CELL + _CAPTION)
    size = width + 20 + columns * (_CELL + 6), max(height, grid_height) + 30
    page = Image.new("RGB", size, "white")
    page.paste(reading.image.resize((width, height)), (0, 30))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    for i, digit in enumerate(digits):
        colour, label = (_DOUBTFUL, f"{digit.text}?") if digit.doubt else (_SURE, digit.text)
        left, top, right, bottom = (scale * edge for edge in digit.box)
        draw.rectangle((left - 2, top + 28, right + 2, bottom + 32), outline=colour, width=2)
        draw.rectangle(draw.textbbox((left, top + 26), f" {label} ", font, "ld"), fill=colour)
        draw.text((left, top + 26), f" {label} ", "white", font, "ld")
        x, y = width + 20 + i % columns * (_CELL + 6), 30 + i // columns * (_CELL + _CAPTION)
        pixels = 255 * (digit.seen - digit.seen.min()) / (np.ptp(digit.seen) or 1)
        seen = Image.fromarray(pixels.astype(np.uint8))
        page.paste(seen.resize((_CELL, _CELL), Image.Resampling.NEAREST), (x, y))
        draw.text((x, y + _CELL), f"{label}  {digit.confidence:.0%}", colour, font)
    draw.text((width + 20, 6), "It saw:" if digits else "", "black", font)
    return page


def save_annotated(reading: Reading, path: PathLike) -> None:
    """Write `annotate`'s image as PNG, or as JPEG if the name ends so."""
    is_jpeg = str(path).lower().endswith((".jpg", ".jpeg"))
    with atomic_write(path) as file:
        annotate(reading).save(file, "JPEG" if is_jpeg else "PNG")
