"""One digit's ink as a network expects it: sized, inked and centred as MNIST's digits are."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from fastmlp.arrays import Array
from fastmlp.digits.exercise import shrink
from fastmlp.digits.ink import stroke_width
from fastmlp.digits.marks import Mark
from fastmlp.model.model import Model

SIDE, _BOX, _FINE = 28, 20, 3  # the frame, the digit within it, and how much finer the work is
_STROKE = 2.4  # pixels, as is usual in MNIST
_MNIST_SPREAD = 0.205  # the deviation of its ink from top to bottom, as a share of the side


def _resized(image: Array, longest: float) -> NDArray[np.float32]:
    size = [max(1, round(side * longest / max(image.shape))) for side in image.shape[::-1]]
    return np.asarray(
        Image.fromarray(image.astype(np.float32)).resize(
            (size[0], size[1]), Image.Resampling.BILINEAR
        )
    )


def frame(contrast: NDArray[np.float32], mark: Mark) -> NDArray[np.uint8]:
    """A 28x28 picture of a mark, in light ink on black."""
    ink = contrast[mark.place] * mark.own
    fine = _resized(ink / np.quantile(ink[mark.own], 0.75), _FINE * _BOX)
    # Shrinking dims a hairline, so ink is judged against the brightest pixel nearby.
    solid = np.pad(
        (fine > 0.45 * ndimage.maximum_filter(fine, 7).clip(max=1)) & (fine > 0.05), 2 * _FINE
    )
    if not solid.any():
        return np.zeros((SIDE, SIDE), np.uint8)
    growth = (_FINE * _STROKE - stroke_width(solid)) / 2
    if growth > 0:
        inked = (growth + 1 - ndimage.distance_transform_edt(~solid)).clip(0, 1)
    else:  # only a very bold stroke is thinned, and only by half of its excess
        inked = (ndimage.distance_transform_edt(solid) + min(0, growth / 2 + 1)).clip(0, 1)
    small = _resized(
        inked[ndimage.find_objects(((inked > 0.3) | (inked == inked.max())) * 1)[0]], _BOX
    )
    masses = small.sum(axis=1), small.sum(axis=0)
    top, left = (
        int(np.clip(round(14 - np.average(np.arange(len(m)), weights=m + 1e-9)), 0, SIDE - len(m)))
        for m in masses
    )
    framed = np.zeros((SIDE, SIDE), np.uint8)
    framed[top : top + small.shape[0], left : left + small.shape[1]] = (small * 1.15).clip(
        0, 1
    ) * 255
    return framed


def as_inputs(frames: NDArray[np.uint8], model: Model) -> NDArray[np.float64]:
    """Frames as rows for any model of pictures: its size, pixel order, range, ground and margin."""
    image_shape, scaling = model.image_shape, model.encoder.scaling
    assert image_shape is not None
    images, ground, ink = frames / 255, 0.0, getattr(model.encoder, "largest", 0) or 1.0
    if scaling is not None:
        mean = image_shape.upright(scaling[0])[
            0
        ]  # the training pictures' mean shows how they were made
        ground = float(np.median(mean[[0, 0, -1, -1], [0, -1, 0, -1]]))
        ink = 0.0 if ground > mean.mean() else ink
        mass, places = abs(mean - ground).sum(axis=1) + 1e-12, np.arange(len(mean)) / len(mean)
        spread = float(np.sqrt(np.cov(places, aweights=mass, ddof=0)))
        margin = (
            int(np.clip(round(SIDE / 2 * (1 - _MNIST_SPREAD / spread)), 0, 4))
            if spread > 1.1 * _MNIST_SPREAD
            else 0
        )
        images = images[:, margin : SIDE - margin, margin : SIDE - margin]
    if images.shape[1:] != (image_shape.height, image_shape.width):
        images = shrink(images, image_shape.height, image_shape.width)
    return image_shape.flatten(ground + (ink - ground) * images)
