"""Grouping strokes of ink into digits, and digits into rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmlp.arrays import Array
from fastmlp.digits.ink import EIGHT_WAYS, stroke_width

MOST_STROKES = 5000


@dataclass
class Mark:
    """One digit's ink: a box in the picture, and which pixels in the box are its own."""

    top: int
    left: int
    own: NDArray[np.bool_]

    @property
    def place(self) -> tuple[slice, slice]:
        """Its box, as an index."""
        height, width = self.own.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


def find_marks(mask: NDArray[np.bool_]) -> list[list[Mark]]:
    """The digits in rows from the top, each from the left. Specks and rules are left out."""
    labels, count = ndimage.label(mask, EIGHT_WAYS)
    if not count:
        return []
    places = ndimage.find_objects(labels)
    boxes = np.array([(r.start, c.start, r.stop, c.stop) for r, c in places])
    areas, (heights, widths) = np.bincount(labels[mask])[1:], (boxes[:, 2:] - boxes[:, :2]).T
    is_page = max(mask.shape) > 200
    is_rule = is_page & (
        (widths > 12 * heights) & (widths > mask.shape[1] / 3)
        | (widths > 5 * heights) & (widths == mask.shape[1]) & (heights < mask.shape[0] / 3)
        | (heights > 25 * widths) & (heights > 0.8 * mask.shape[0])
    )
    fill = areas / (heights * widths)
    is_rule |= (
        is_page & (abs(fill - np.pi / 4) < 0.05) & (abs(widths / heights - 1) < 0.12)
    )  # a punched hole
    rim = 0.025 * np.array(mask.shape)  # what lies wholly within it is left of a page's edge
    is_rule |= is_page & ((boxes[:, 2:] < rim) | (boxes[:, :2] > mask.shape - rim)).any(axis=1)
    for k in np.flatnonzero(
        is_page & (heights > 0.8 * mask.shape[0]) & (widths > 0.8 * mask.shape[1])
    ):
        is_rule[k] |= (
            ndimage.label(labels[places[k]] != k + 1)[1] > 10
        )  # squares, or lines and a margin
    strokes = np.flatnonzero(~is_rule & (areas > np.where(is_rule, 0, areas).max() / 400))
    if len(strokes) > MOST_STROKES:
        raise ValueError(
            f"it has {len(strokes):,} separate marks, and the limit is {MOST_STROKES:,}"
        )
    if not len(strokes):
        return []
    groups = _group(boxes[strokes], areas[strokes])
    usual = _usual_height(
        np.array([box for box, _ in groups]), np.array([areas[strokes[g]].sum() for _, g in groups])
    )
    smallest = max(
        0.4 * usual,
        8 if is_page else min(5, mask.shape[0] / 2),
        0.008 * max(mask.shape),
        0.12 * mask.shape[0] * (not is_page),
    )
    marks = [
        Mark(top, left, np.isin(labels[top:bottom, left:right], strokes[members] + 1))
        for (top, left, bottom, right), members in groups
        if bottom - top >= smallest
    ]
    return _in_rows([mark for mark in marks if not (is_page and _is_corner(mark, mask.shape))])


def _is_corner(mark: Mark, shape: tuple[int, ...]) -> bool:
    """Whether a mark is a solid wedge at the picture's rim: the corner of a shadow or of a desk."""
    (height, width), (down, across) = mark.own.shape, mark.place
    is_at_rim = not (
        down.start > 0 and down.stop < shape[0] and across.start > 0 and across.stop < shape[1]
    )
    is_small = height < 0.7 * shape[0]
    return (
        is_at_rim
        and is_small
        and width > height / 4
        and stroke_width(mark.own) > min(height, width) / 4
    )


def _usual_height(boxes: Array, areas: Array) -> float:
    """The median height, counting each by its ink, so that specks have no say."""
    heights = boxes[:, 2] - boxes[:, 0]
    order = np.argsort(heights)
    mass = np.cumsum(areas[order])
    return float(heights[order][np.searchsorted(mass, mass[-1] / 2)])


def _group(boxes: Array, areas: Array) -> list[tuple[list[int], list[int]]]:
    """Join strokes that are parts of one digit, such as the cap of a 5, the smallest first."""
    boxes, usual = boxes.copy(), _usual_height(boxes, areas)
    is_lone = np.count_nonzero(areas > areas.max() / 8) <= 4  # then `usual` may be half a digit's
    members = {k: [k] for k in range(len(boxes))}
    is_alive = np.ones(len(boxes), bool)
    for k in np.argsort(areas, kind="stable").tolist():
        box, sizes = boxes[k], boxes[:, 2:] - boxes[:, :2]
        down, across = (
            np.maximum(boxes[:, :2], box[:2]) - np.minimum(boxes[:, 2:], box[2:])
        ).T  # gaps; under 0 if they overlap
        tall, wide = (np.maximum(boxes[:, 2:], box[2:]) - np.minimum(boxes[:, :2], box[:2])).T
        overlap = -across / np.minimum(sizes[:, 1], sizes[k, 1])
        is_piece = np.minimum(sizes[k, 0], sizes[:, 0]) < 0.6 * np.maximum(
            np.maximum(sizes[k, 0], sizes[:, 0]), usual
        )
        reach = np.where(areas[k] < areas / 25, 0.06, 0.2) * tall
        is_near = (
            is_piece
            & (down < reach)
            & (across < reach)
            & (tall < (2.2 if is_lone else 1.5) * usual)
        )
        is_stacked = (
            (overlap > 0.3)
            & (down < (0.06 if is_lone else 0.03) * tall)
            & (tall < (2.4 if is_lone else 1.5) * usual)
        )
        is_tangled = is_lone & (across < 0.02 * tall) & (down < 0) & (wide < 0.95 * tall)
        fits = is_alive & (is_near | is_stacked | is_tangled) & (wide < 1.7 * tall)
        fits[k] = False
        if fits.any():
            other = int(np.where(fits, np.maximum(down, 0) + across, np.inf).argmin())
            boxes[other] = [
                *np.minimum(boxes[other, :2], box[:2]),
                *np.maximum(boxes[other, 2:], box[2:]),
            ]
            members[other] += members.pop(k)
            is_alive[k] = False
    return [(boxes[k].tolist(), group) for k, group in members.items()]


def _in_rows(marks: list[Mark]) -> list[list[Mark]]:
    """Each mark continues the row whose last mark is level with it, so rows may slope."""

    def middle(mark: Mark) -> float:
        return mark.top + len(mark.own) / 2

    rows: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.left + mark.own.shape[1] / 2):
        row = min(rows, key=lambda row: abs(middle(row[-1]) - middle(mark)), default=None)
        if row and abs(middle(row[-1]) - middle(mark)) < 0.4 * (len(row[-1].own) + len(mark.own)):
            row.append(mark)
        else:
            rows.append([mark])
    return sorted(rows, key=lambda row: np.mean(list(map(middle, row))))
