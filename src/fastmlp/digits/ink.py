"""Telling ink from paper, under shadows, on squared paper, and whichever of the two is darker."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmlp.arrays import Array

EIGHT_WAYS = np.ones((3, 3), bool)
_FAINTEST = 0.11  # of the paper's brightness; fainter marks are creases and stains
_THICKEST = 0.3  # a stroke, as a share of the picture's longer side


def find_ink(grey: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """How much each pixel stands out from the paper, with 1 for typical ink, and which are ink."""
    grey = grey if _is_ink_dark(grey) else 255 - grey
    if max(grey.shape) > 150:  # a photograph's grain
        grey = ndimage.uniform_filter(grey, 3 if max(grey.shape) > 700 else 2)
    window = _odd(_THICKEST * max(grey.shape))
    contrast, mask = _against_paper(grey, window)
    # A narrower window follows a shadow's edge more closely, if the strokes allow it.
    if mask.any() and (narrow := _odd(max(15, 7 * stroke_width(mask)))) < window / 2:
        contrast, mask = _against_paper(grey, narrow)
    return contrast, mask


def stroke_width(mask: NDArray[np.bool_]) -> float:
    """Twice the area over the perimeter."""
    padded = np.pad(mask, 1)
    edges = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(
        padded[:, 1:] != padded[:, :-1]
    )
    return 2 * np.count_nonzero(mask) / (0.8 * edges)  # steps along the axes overstate a curve


def _odd(size: float) -> int:
    return max(3, int(size) | 1)


def _is_ink_dark(grey: NDArray[np.uint8]) -> bool:
    every = 1 + max(grey.shape) // 500
    small = grey[::every, ::every]
    coarse = small[:: 1 + max(small.shape) // 100, :: 1 + max(small.shape) // 100]
    is_dark = coarse < (float(coarse.min()) + float(coarse.max())) / 2
    if max(grey.shape) > 150:  # pen strokes would make the paper between them look thin
        is_dark = ndimage.uniform_filter(is_dark * 1.0, 7) > 0.5
    square = [min(side, _odd(_THICKEST * max(coarse.shape))) for side in coarse.shape]
    is_dark_thin, is_light_thin = (
        not ndimage.minimum_filter(part, square, mode="constant").any()
        for part in (is_dark, ~is_dark)
    )
    if is_dark_thin and is_light_thin and max(grey.shape) < 8 * min(grey.shape):  # a tight crop
        corners = is_dark[[0, 0, -1, -1], [0, -1, 0, -1]].mean()
        return bool(0.7 * is_dark.mean() + 0.3 * corners < 0.5)
    is_framed = _rim(is_dark == is_dark_thin).mean() > 0.15  # by a desk, or a page's edge
    if (
        is_dark_thin != is_light_thin
        and 0 < is_dark.mean() < 1
        and (max(grey.shape) <= 150 or not is_framed)
    ):
        return is_dark_thin
    # Wiping out the ink leaves a smoother picture than wiping out the paper between the strokes.
    window = _odd(0.05 * max(small.shape))
    wiped = (
        wipe(small, window).astype(np.float32)
        for wipe in (ndimage.grey_closing, ndimage.grey_opening)
    )
    without_dark, without_light = (
        sum(np.square(np.diff(left, axis=axis)).sum() for axis in (0, 1)) for left in wiped
    )
    return bool(without_dark <= without_light)


def _against_paper(
    grey: NDArray[np.uint8], window: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    paper = ndimage.grey_closing(grey, window)
    contrast = (paper - grey) / np.maximum(paper, np.float32(max(1, 0.4 * paper.max())))
    grain = float(np.quantile(contrast[::3, ::3], 0.3))  # closing finds the grain's peaks
    contrast -= grain
    _remove_surroundings(contrast, grey, paper)
    top = _top(contrast)
    if top < max(_FAINTEST, 1.5 * grain):
        return contrast, np.zeros(grey.shape, bool)
    contrast /= np.quantile(contrast[contrast > top / 2], 0.75)
    sure = contrast > 0.65
    # What is as dark as this far from any sure ink is the paper's own pattern, such as squares.
    far = contrast[~ndimage.maximum_filter(sure, _odd(max(5, max(grey.shape) / 30)))]
    pattern = np.quantile(far[:: 1 + len(far) // 100_000], 0.99) if len(far) > grey.size / 4 else 0
    faint, clear = (0.2, 0.28) if max(grey.shape) > 200 else (0.25, 0.4)  # a page may have two pens
    labels, count = ndimage.label(contrast > np.clip(1.15 * pattern, faint, 0.6), EIGHT_WAYS)
    is_ink = np.zeros(count + 1, bool)
    is_ink[labels[contrast > np.clip(1.3 * pattern, clear, 0.65)]] = True
    return contrast, (is_ink & ~_are_soft(grey, paper, labels, count))[labels]


def _are_soft(
    grey: NDArray[np.uint8], paper: NDArray[np.uint8], labels: Array, count: int
) -> NDArray[np.bool_]:
    """For each label, whether its region darkens as gently as a shadow does. Ink has edges."""
    longest, (slope, depth, brightness) = max(grey.shape), np.zeros((3, count + 1), np.int16)
    if longest <= 200:
        return np.zeros(count + 1, bool)
    y, x = np.nonzero(labels)
    here, own = grey[y, x].astype(np.int16), labels[y, x]
    for neighbour in grey[(y - 2).clip(0), x], grey[y, (x - 2).clip(0)]:
        np.maximum.at(slope, own, abs(here - neighbour))
    np.maximum.at(depth, own, paper[y, x] - here)
    np.maximum.at(brightness, own, paper[y, x].astype(np.int16))
    return (depth > 0.009 * longest * slope) | (slope < min(0.044, 30 / longest) * brightness)


def _top(contrast: NDArray[np.float32]) -> float:
    """The strongest contrast, but for a few stray pixels."""
    strong = contrast[contrast >= contrast.max() / 4 - 1e-6] if contrast.max() > 0 else np.zeros(1)
    place = max(0, len(strong) - 1 - max(contrast.shape) // 25)
    return float(np.partition(strong, place)[place])


def _remove_surroundings(
    contrast: NDArray[np.float32], grey: NDArray[np.uint8], paper: NDArray[np.uint8]
) -> None:
    """Blank out a page's dark edge or the desk around it, but not a digit that fills its picture."""
    if max(contrast.shape) <= 64:
        return
    least = max(_FAINTEST, _top(contrast) / 4)
    if not (_rim(contrast) > least).any():
        return
    labels, count = ndimage.label(contrast > least, EIGHT_WAYS)
    boxes, rim = ndimage.find_objects(labels), _rim(labels)
    touching = np.bincount(rim, minlength=len(boxes) + 1)[1:]
    sizes = np.array(
        [max(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in boxes]
    )
    inner = sizes[touching < 0.03 * len(rim)].max(initial=0)
    margins = tuple(slice(side // 10, side - side // 10) for side in contrast.shape)
    longest, are_soft = max(contrast.shape), _are_soft(grey, paper, labels, count)
    for k in np.flatnonzero(touching >= 0.03 * len(rim)):
        own = labels == k + 1
        hugs_the_rim = np.count_nonzero(own[margins]) < 0.08 * np.count_nonzero(own)
        is_frame = touching[k] > (0.3 if longest > 400 else 0.7) * len(rim)
        dwarfs_the_ink = longest > 200 and max(12, 0.02 * longest) < inner < sizes[k] / 2
        # The lines of squared paper reach the rim too, and join up with the darker ink.
        holds_ink = contrast[own].max() > 1.5 * _rim(contrast)[rim == k + 1].max()
        if not holds_ink and (hugs_the_rim or is_frame or dwarfs_the_ink or are_soft[k + 1]):
            contrast[ndimage.maximum_filter(own, 7)] = 0


def _rim(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
