"""Separating ink from the background, under shadows, on squared paper, and whichever is darker."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmlp.arrays import Array

type Grey = NDArray[np.uint8]
type Contrast = NDArray[np.float32]
type Mask = NDArray[np.bool_]

EIGHT_CONNECTED = np.ones((3, 3), bool)
_FAINTEST = 0.11  # of the background's brightness; fainter marks are creases and stains
_THICKEST = 0.3  # a stroke, as a fraction of the image's longer side


def find_ink(grey: Grey) -> tuple[Contrast, Mask]:
    """How much each pixel stands out from the background, with 1 for typical ink, and the ink's mask."""
    grey = grey if _is_ink_dark(grey) else 255 - grey
    if max(grey.shape) > 150:  # a photograph's noise
        grey = ndimage.uniform_filter(grey, 3 if max(grey.shape) > 700 else 2)
    window = _odd(_THICKEST * max(grey.shape))
    contrast, mask = _threshold(grey, window)
    # A narrower window follows a shadow's edge more closely, if the strokes allow it.
    if mask.any() and (narrow := _odd(max(15, 7 * stroke_width(mask)))) < window / 2:
        contrast, mask = _threshold(grey, narrow)
    return contrast, mask


def stroke_width(mask: Mask) -> float:
    """Twice the area over the perimeter."""
    padded = np.pad(mask, 1)
    edges = sum(np.count_nonzero(np.diff(padded, axis=axis)) for axis in (0, 1))
    return 2 * np.count_nonzero(mask) / (0.8 * edges)  # steps along the axes overstate a curve


def _odd(size: float) -> int:
    return max(3, int(size) | 1)


def _is_ink_dark(grey: Grey) -> bool:
    stride = 1 + max(grey.shape) // 500
    small = grey[::stride, ::stride]
    stride = 1 + max(small.shape) // 100
    coarse = small[::stride, ::stride]
    is_dark = coarse < (float(coarse.min()) + float(coarse.max())) / 2
    if max(grey.shape) > 150:  # pen strokes would make the paper between them look thin
        is_dark = ndimage.uniform_filter(is_dark * 1.0, 7) > 0.5
    square = [min(side, _odd(_THICKEST * max(coarse.shape))) for side in coarse.shape]
    is_dark_thin = not ndimage.minimum_filter(is_dark, square, mode="constant").any()
    is_light_thin = not ndimage.minimum_filter(~is_dark, square, mode="constant").any()
    if is_dark_thin and is_light_thin and max(grey.shape) < 8 * min(grey.shape):  # a tight crop
        corners = is_dark[[0, 0, -1, -1], [0, -1, 0, -1]].mean()
        return bool(0.7 * is_dark.mean() + 0.3 * corners < 0.5)
    # A desk, or a page's edge, can frame a large image.
    is_framed = max(grey.shape) > 150 and _border(is_dark == is_dark_thin).mean() > 0.15
    if is_dark_thin != is_light_thin and 0 < is_dark.mean() < 1 and not is_framed:
        return is_dark_thin
    # Wiping out the ink leaves a smoother image than wiping out the paper between the strokes.
    window = _odd(0.05 * max(small.shape))
    without_dark = ndimage.grey_closing(small, window)
    without_light = ndimage.grey_opening(small, window)
    return bool(_roughness(without_dark) <= _roughness(without_light))


def _roughness(grey: Grey) -> float:
    return sum(np.square(np.diff(grey.astype(np.float32), axis=axis)).sum() for axis in (0, 1))


def _threshold(grey: Grey, window: int) -> tuple[Contrast, Mask]:
    """`find_ink` for dark ink, with the background estimated over a window of this size."""
    background = ndimage.grey_closing(grey, window)
    floor = np.float32(max(1, 0.4 * background.max()))
    contrast = (background - grey) / np.maximum(background, floor)
    noise = float(np.quantile(contrast[::3, ::3], 0.3))  # closing finds the noise's peaks
    contrast -= noise
    _remove_surroundings(contrast, grey, background)
    peak = _peak(contrast)
    if peak < max(_FAINTEST, 1.5 * noise):
        return contrast, np.zeros(grey.shape, bool)
    contrast /= np.quantile(contrast[contrast > peak / 2], 0.75)
    strong = contrast > 0.65
    # What is still dark far from any strong ink is the paper's own pattern, such as squares.
    far = contrast[~ndimage.maximum_filter(strong, _odd(max(5, max(grey.shape) / 30)))]
    pattern = np.quantile(far[:: 1 + len(far) // 100_000], 0.99) if len(far) > grey.size / 4 else 0
    faint, clear = (0.2, 0.28) if max(grey.shape) > 200 else (0.25, 0.4)  # a page may have two pens
    # Hysteresis: a connected component above the low threshold is ink if it reaches the high one.
    low, high = np.clip(1.15 * pattern, faint, 0.6), np.clip(1.3 * pattern, clear, 0.65)
    labels, count = ndimage.label(contrast > low, EIGHT_CONNECTED)
    is_ink = np.zeros(count + 1, bool)
    is_ink[labels[contrast > high]] = True
    return contrast, (is_ink & ~_are_soft(grey, background, labels, count))[labels]


def _are_soft(grey: Grey, background: Grey, labels: Array, count: int) -> Mask:
    """For each connected component, whether it darkens as gently as a shadow does. Ink has edges."""
    if (longest := max(grey.shape)) <= 200:
        return np.zeros(count + 1, bool)
    gradient, depth, brightness = np.zeros((3, count + 1), np.int16)
    y, x = np.nonzero(labels)
    here, component = grey[y, x].astype(np.int16), labels[y, x]
    for neighbour in grey[(y - 2).clip(0), x], grey[y, (x - 2).clip(0)]:
        np.maximum.at(gradient, component, abs(here - neighbour))
    np.maximum.at(depth, component, background[y, x] - here)
    np.maximum.at(brightness, component, background[y, x].astype(np.int16))
    return (depth > 0.009 * longest * gradient) | (gradient < min(0.044, 30 / longest) * brightness)


def _peak(contrast: Contrast) -> float:
    """The strongest contrast, but for a few stray pixels."""
    strong = contrast[contrast >= contrast.max() / 4 - 1e-6] if contrast.max() > 0 else np.zeros(1)
    rank = max(0, len(strong) - 1 - max(contrast.shape) // 25)
    return float(np.partition(strong, rank)[rank])


def _remove_surroundings(contrast: Contrast, grey: Grey, background: Grey) -> None:
    """Blank out a page's dark edge or the desk around it, but not a digit that fills its image."""
    if max(contrast.shape) <= 64:
        return
    threshold = max(_FAINTEST, _peak(contrast) / 4)
    if not (_border(contrast) > threshold).any():
        return
    labels, count = ndimage.label(contrast > threshold, EIGHT_CONNECTED)
    boxes, border = ndimage.find_objects(labels), _border(labels)
    touching = np.bincount(border, minlength=len(boxes) + 1)[1:]
    sizes = np.array([max(side.stop - side.start for side in box) for box in boxes])
    inner = sizes[touching < 0.03 * len(border)].max(initial=0)
    margins = tuple(slice(side // 10, side - side // 10) for side in contrast.shape)
    longest, are_soft = max(contrast.shape), _are_soft(grey, background, labels, count)
    for k in np.flatnonzero(touching >= 0.03 * len(border)):
        component = labels == k + 1
        hugs_the_border = np.count_nonzero(component[margins]) < 0.08 * np.count_nonzero(component)
        is_frame = touching[k] > (0.3 if longest > 400 else 0.7) * len(border)
        dwarfs_the_ink = longest > 200 and max(12, 0.02 * longest) < inner < sizes[k] / 2
        # The lines of squared paper reach the border too, and join up with the darker ink.
        holds_ink = contrast[component].max() > 1.5 * _border(contrast)[border == k + 1].max()
        if not holds_ink and (hugs_the_border or is_frame or dwarfs_the_ink or are_soft[k + 1]):
            contrast[ndimage.maximum_filter(component, 7)] = 0


def _border(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
