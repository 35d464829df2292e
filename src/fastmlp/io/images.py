"""Image files, and folders of them with a subfolder for each class."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fastmlp.arrays import Array
from fastmlp.data.images import ImageShape
from fastmlp.errors import FileError, preview
from fastmlp.io.source import Options, Source
from fastmlp.memory import check_fits

MOST_PIXELS = 120_000_000
_LARGEST_KEPT, _USUAL = 64 * 64, (28, 28)
_SPLIT = re.compile(
    r"(?i)(.*[-_ ])?(train(ing)?|test(ing)?|val(id(ation)?)?|dev)([-_ ]?(set|data|images))?"
)
# EPS runs Ghostscript, and Pillow only identifies the others.
_UNREAD = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}


@functools.cache
def image_suffixes() -> dict[str, str]:
    """The format for each file ending that Pillow reads."""
    known = Image.registered_extensions()
    return {end: name for end, name in known.items() if name in Image.OPEN and name not in _UNREAD}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # From an open file, since Pillow maps a named TIFF with the wrong size if it is rotated.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            is_usual = file.read(3) in (b"\x89PN", b"\xff\xd8\xff")  # spares loading the rest
            formats = ["PNG", "JPEG"] if is_usual else [*dict.fromkeys(image_suffixes().values())]
            with Image.open(file, formats=formats) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except Image.DecompressionBombError:
        raise FileError(f"{path} has more than {MOST_PIXELS:,} pixels") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        if getattr(error, "errno", None):
            raise
        raise FileError(f"{path} is not a readable image, or is cut short") from None


def open_grey(path: Path, at_least: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """An image as `as_grey` gives it, and its full width and height.

    A JPEG is decoded at a smaller size, which is quicker, while its sides stay `at_least` so long.
    """
    with _opened(path) as image:
        shortest, longest = sorted(image.size)
        image.draft("L", (at_least, at_least) if at_least else None)
        grey = as_grey(image)
    return grey, (longest, shortest) if grey.width > grey.height else (shortest, longest)


def as_grey(image: Image.Image) -> Image.Image:
    """Any image as 8-bit grey, the right way up, and on a background if it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, np.float32)
        white = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        return Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("L")
    grey, alpha = image.convert("RGBA").convert("LA").split()
    cover: Array = np.asarray(alpha)
    # Light ink on nothing needs a dark background; anything else is taken to lie on white paper.
    is_light_ink = (
        cover.mean() < 128 and cover.any() and np.average(np.asarray(grey), weights=cover) > 170
    )
    return Image.composite(grey, Image.new("L", image.size, 0 if is_light_ink else 255), alpha)


def image_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images in a folder and below it, and the other files. Hidden files are neither."""
    found = []
    for directory, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [Path(directory, name) for name in names if not name.startswith(".")]
    is_image = {path: path.suffix.lower() in image_suffixes() for path in sorted(found)}
    return [p for p in is_image if is_image[p]], [p for p in is_image if not is_image[p]]


def read_images(path: Path, options: Options) -> Source:
    """One image or a folder of them, in grey. Small ones of one size keep it."""
    files, others = image_files(path) if path.is_dir() else ([path], [])
    if not files:
        raise ValueError("it holds no images or Parquet files")
    places = [file.relative_to(path).parts if path.is_dir() else (file.name,) for file in files]
    classes = [parts[0] if len(parts) > 1 else "" for parts in places]
    folders = sorted(set(classes) - {""})
    if not options.schema and folders and all(map(_SPLIT.fullmatch, folders)):
        raise ValueError(
            f"its folders {preview(folders)} are splits, not classes; name one of them"
        )
    first = open_grey(files[0])[1][::-1]
    shape = options.shape or (first if first[0] * first[1] <= _LARGEST_KEPT else _USUAL)
    check_fits(f"Reading {len(files):,} images", 12 * len(files) * shape[0] * shape[1])
    images, resized = np.empty((len(files), *shape), np.float32), 0
    is_deep = np.zeros(len(files), bool)
    for i, file in enumerate(files):
        with _opened(file) as image:
            resized += sorted(image.size) != sorted(shape)
            image.draft("L", (2 * max(shape),) * 2)
            is_deep[i] = image.mode.startswith(("I", "F"))
            grey = ImageOps.exif_transpose(image).convert("F") if is_deep[i] else as_grey(image)
            images[i] = np.asarray(grey.resize(shape[::-1], Image.Resampling.LANCZOS))
    notes = [f"Resized {resized:,} images to {shape[0]}x{shape[1]}."] if resized else []
    if others:
        names = preview((str(file.relative_to(path)) for file in others), 3)
        notes.append(f"Skipped {len(others):,} file(s) that are not images: {names}.")
    # Deep images keep their own values, so that one scale holds for every file and every folder.
    if is_deep.any() and not is_deep.all() and images[is_deep].max() > 255:
        images[~is_deep] *= 257
    image_shape = ImageShape(*shape, options.order or "C")
    return Source.of(
        image_shape.flatten(images if is_deep.any() else images.astype(np.uint8)),
        labels=np.array(classes, object) if folders else None,
        ids=np.array(list(map("/".join, places)), object),
        image_shape=image_shape,
        notes=notes,
        files=files,
    )
