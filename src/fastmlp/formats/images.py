"""Picture files, and folders of them with a subfolder for each class."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fastmlp.encoding.pictures import Picture
from fastmlp.engine import memory
from fastmlp.formats.raw import Expected, Options, Raw

SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
)
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]  # none that runs another program
MOST_PIXELS = 120_000_000
_LARGEST_KEPT, _USUAL = 64 * 64, (28, 28)


def open_grey(path: Path, at_least: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """A picture as 8-bit grey and the right way up, and its full width and height.

    A JPEG is decoded at a smaller size, which is quicker, while its sides stay `at_least` so long.
    """
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as opened:
            size = opened.size
            if size[0] * size[1] > MOST_PIXELS:
                raise Image.DecompressionBombError
            opened.draft("L", (at_least, at_least) if at_least else None)
            is_turned = opened.getexif().get(0x0112, 1) > 4
            return as_grey(opened), size[::-1] if is_turned else size
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has more than {MOST_PIXELS:,} pixels") from None
    except (OSError, SyntaxError) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"{path} is not a readable picture, or is cut short") from None


def as_grey(image: Image.Image) -> Image.Image:
    """Any picture as 8-bit grey, the right way up, and on a ground if it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, np.float32)
        top = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        return Image.fromarray((values * (255 / top)).clip(0, 255).round().astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("L")
    grey, alpha = image.convert("RGBA").convert("LA").split()
    cover: NDArray[Any] = np.asarray(alpha)
    # Light ink on nothing needs a dark ground; anything else is taken to lie on white paper.
    is_light_ink = (
        cover.mean() < 128 and cover.any() and np.average(np.asarray(grey), weights=cover) > 170
    )
    return Image.composite(grey, Image.new("L", image.size, 0 if is_light_ink else 255), alpha)


def picture_files(folder: Path) -> list[Path]:
    """The pictures in a folder and below it, but not hidden ones."""
    found = (
        path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file()
    )
    return sorted(
        p
        for p in found
        if not any(part.startswith((".", "__MACOSX")) for part in p.relative_to(folder).parts)
    )


def read_pictures(path: Path, options: Options, expected: Expected) -> Raw:
    """One picture or a folder of them, in grey. Small ones of one size keep it."""
    files = picture_files(path) if path.is_dir() else [path]
    if not files:
        raise ValueError("it holds no pictures or Parquet files")
    first = open_grey(files[0])[1][::-1]
    shape = options.shape or (first if first[0] * first[1] <= _LARGEST_KEPT else _USUAL)
    memory.check_fits(f"Reading {len(files):,} pictures", 8 * len(files) * shape[0] * shape[1])
    images, resized = np.empty((len(files), *shape), np.uint8), 0
    for i, file in enumerate(files):
        image, size = open_grey(file, 2 * max(shape))
        images[i] = np.asarray(image.resize(shape[::-1], Image.Resampling.LANCZOS))
        resized += size != shape[::-1]
    places = [file.relative_to(path).parts if path.is_dir() else (file.name,) for file in files]
    classes = [parts[0] if len(parts) > 1 else "" for parts in places]
    picture = Picture(*shape, options.order or "C")
    notes = [f"Resized {resized:,} pictures to {shape[0]}x{shape[1]}."] if resized else []
    return Raw(
        picture.flatten(images),
        np.array(classes, object) if any(classes) else None,
        picture=picture,
        ids=list(map("/".join, places)),
        notes=notes,
    )
