"""One digit's ink as a network expects it: with MNIST's size, stroke width and centring."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from fastmlp.arrays import Array
from fastmlp.digits.exercise import shrink
from fastmlp.digits.ink import Contrast, stroke_width
from fastmlp.digits.marks import Mark
from fastmlp.model.model import Model

SIDE, _BOX = 28, 20  # pixels, of the frame and of the digit's bounding box within it
_OVERSAMPLING = 3
_STROKE = 2.4  # pixels, as is usual in MNIST
_MNIST_SPREAD = 0.205  # its ink's vertical standard deviation, as a fraction of the side


def _resized(image: Array, longest: float) -> NDArray[np.float32]:
    height, width = (max(1, round(side * longest / max(image.shape))) for side in image.shape)
    original = Image.fromarray(image.astype(np.float32))
    return np.asarray(original.resize((width, height), Image.Resampling.BILINEAR))


def _centring_offset(mass: Array) -> int:
    """Along one axis, the offset that puts the centre of mass in the middle of the frame."""
    centre = np.average(np.arange(len(mass)), weights=mass + 1e-9)
    return int(np.clip(round(SIDE / 2 - centre), 0, SIDE - len(mass)))


def frame(contrast: Contrast, mark: Mark) -> NDArray[np.uint8]:
    """A 28x28 image of a mark, in light ink on black."""
    ink = contrast[mark.box] * mark.mask
    fine = _resized(ink / np.quantile(ink[mark.mask], 0.75), _OVERSAMPLING * _BOX)
    # Shrinking dims a hairline, so the threshold follows the brightest pixel nearby.
    threshold = 0.45 * ndimage.maximum_filter(fine, 7).clip(max=1)
    mask = np.pad((fine > threshold) & (fine > 0.05), 2 * _OVERSAMPLING)
    framed = np.zeros((SIDE, SIDE), np.uint8)
    if not mask.any():
        return framed
    dilation = (_OVERSAMPLING * _STROKE - stroke_width(mask)) / 2
    if dilation > 0:
        strokes = (dilation + 1 - ndimage.distance_transform_edt(~mask)).clip(0, 1)
    else:  # only a very bold stroke is thinned, and only by half of its excess
        strokes = (ndimage.distance_transform_edt(mask) + min(0, dilation / 2 + 1)).clip(0, 1)
    box = ndimage.find_objects(((strokes > 0.3) | (strokes == strokes.max())) * 1)[0]
    digit = _resized(strokes[box], _BOX)
    top, left = _centring_offset(digit.sum(axis=1)), _centring_offset(digit.sum(axis=0))
    height, width = digit.shape
    framed[top : top + height, left : left + width] = (digit * 1.15).clip(0, 1) * 255
    return framed


def as_inputs(frames: NDArray[np.uint8], model: Model) -> NDArray[np.float64]:
    """Frames as rows in a model's own format: its size, pixel order, range, background and margin."""
    image_shape, scaling = model.image_shape, model.encoder.scaling
    assert image_shape is not None
    images, background, ink = frames / 255, 0.0, getattr(model.encoder, "largest", 0) or 1.0
    if scaling is not None:
        # The mean of the training images shows how they were made.
        mean = image_shape.upright(scaling[0])[0]
        background = float(np.median(mean[[0, 0, -1, -1], [0, -1, 0, -1]]))
        ink = 0.0 if background > mean.mean() else ink
        mass = abs(mean - background).sum(axis=1) + 1e-12
        spread = float(np.sqrt(np.cov(np.arange(len(mean)) / len(mean), aweights=mass, ddof=0)))
        if spread > 1.1 * _MNIST_SPREAD:
            margin = min(4, round(SIDE / 2 * (1 - _MNIST_SPREAD / spread)))
            images = images[:, margin : SIDE - margin, margin : SIDE - margin]
    if images.shape[1:] != (image_shape.height, image_shape.width):
        images = shrink(images, image_shape.height, image_shape.width)
    return image_shape.flatten(background + (ink - background) * images)
