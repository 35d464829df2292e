"""Grouping connected components of ink into digits, and digits into rows."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fastmlp.arrays import Array
from fastmlp.digits.ink import EIGHT_CONNECTED, Mask, stroke_width

MAX_STROKES = 5000


@dataclass
class Mark:
    """One digit's ink: the corner of its bounding box, and a mask of its pixels in that box."""

    top: int
    left: int
    mask: Mask

    @property
    def box(self) -> tuple[slice, slice]:
        """Its bounding box, as an index."""
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


def find_marks(mask: Mask) -> list[list[Mark]]:
    """The digits in rows from the top, each from the left. Specks and ruled lines are left out."""
    labels, count = ndimage.label(mask, EIGHT_CONNECTED)
    if not count:
        return []
    boxes = np.array([(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(labels)])
    areas, is_page = np.bincount(labels[mask])[1:], max(mask.shape) > 200
    if is_page:
        areas[_is_stationery(labels, boxes, areas)] = 0
    strokes = np.flatnonzero(areas > areas.max() / 400)
    if len(strokes) > MAX_STROKES:
        raise ValueError(
            f"it has {len(strokes):,} separate marks, and the limit is {MAX_STROKES:,}"
        )
    if not len(strokes):
        return []
    groups = _group(boxes[strokes], areas[strokes])
    group_areas = np.array([areas[strokes[members]].sum() for _, members in groups])
    median = _median_height(np.array([box for box, _ in groups]), group_areas)
    legible = 8 if is_page else max(min(5, len(mask) / 2), 0.12 * len(mask))
    min_height = max(0.4 * median, legible, 0.008 * max(mask.shape))
    marks = [
        Mark(top, left, np.isin(labels[top:bottom, left:right], strokes[members] + 1))
        for (top, left, bottom, right), members in groups
        if bottom - top >= min_height
    ]
    return _in_rows([mark for mark in marks if not (is_page and _is_corner(mark, mask.shape))])


def _is_stationery(labels: Array, boxes: Array, areas: Array) -> Mask:
    """For each connected component, whether it is a ruled line, a punched hole or the page's edge."""
    (height, width), (heights, widths) = labels.shape, (boxes[:, 2:] - boxes[:, :2]).T
    is_line = (widths > 12 * heights) & (widths > width / 3)
    is_line |= (widths > 5 * heights) & (widths == width) & (heights < height / 3)
    is_line |= (heights > 25 * widths) & (heights > 0.8 * height)
    for k in np.flatnonzero((heights > 0.8 * height) & (widths > 0.8 * width)):
        top, left, bottom, right = boxes[k]
        _, cells = ndimage.label(labels[top:bottom, left:right] != k + 1)
        is_line[k] |= cells > 10  # squares, or lines and a margin
    fill = areas / (heights * widths)
    is_hole = (abs(fill - np.pi / 4) < 0.05) & (abs(widths / heights - 1) < 0.12)
    border = 0.025 * np.array(labels.shape)  # what lies wholly within it is left of a page's edge
    is_edge = ((boxes[:, 2:] < border) | (boxes[:, :2] > labels.shape - border)).any(axis=1)
    return is_line | is_hole | is_edge


def _is_corner(mark: Mark, shape: tuple[int, ...]) -> bool:
    """Whether a mark is a solid wedge at the image's border: the corner of a shadow or of a desk."""
    (height, width), (rows, columns) = mark.mask.shape, mark.box
    if min(rows.start, columns.start, shape[0] - rows.stop, shape[1] - columns.stop) > 0:
        return False
    is_solid = stroke_width(mark.mask) > min(height, width) / 4
    return is_solid and height < 0.7 * shape[0] and width > height / 4


def _median_height(boxes: Array, areas: Array) -> float:
    """The median height, weighted by area so that specks have no say."""
    heights = boxes[:, 2] - boxes[:, 0]
    order = np.argsort(heights)
    mass = np.cumsum(areas[order])
    return float(heights[order][np.searchsorted(mass, mass[-1] / 2)])


def _group(boxes: Array, areas: Array) -> list[tuple[list[int], list[int]]]:
    """Join strokes that are parts of one digit, such as the cap of a 5, the smallest first."""
    boxes, median = boxes.copy(), _median_height(boxes, areas)
    is_lone = np.count_nonzero(areas > areas.max() / 8) <= 4  # then `median` may be half a digit's
    members = {k: [k] for k in range(len(boxes))}
    is_alive = np.ones(len(boxes), bool)
    for k in np.argsort(areas, kind="stable").tolist():
        starts, stops = boxes[:, :2], boxes[:, 2:]
        heights, widths = (stops - starts).T
        # Between stroke k and each other: the gaps, which are negative where they overlap,
        gap_y, gap_x = (np.maximum(starts, starts[k]) - np.minimum(stops, stops[k])).T
        # and the bounding box of the two together.
        union = np.hstack([np.minimum(starts, starts[k]), np.maximum(stops, stops[k])])
        height, width = (union[:, 2:] - union[:, :2]).T
        overlap = -gap_x / np.minimum(widths, widths[k])
        taller = np.maximum(heights, max(heights[k], median))
        is_piece = np.minimum(heights, heights[k]) < 0.6 * taller
        reach = np.where(areas[k] < areas / 25, 0.06, 0.2) * height
        is_near = is_piece & (gap_y < reach) & (gap_x < reach)
        is_near &= height < (2.2 if is_lone else 1.5) * median
        is_stacked = (overlap > 0.3) & (gap_y < (0.06 if is_lone else 0.03) * height)
        is_stacked &= height < (2.4 if is_lone else 1.5) * median
        is_tangled = is_lone & (gap_x < 0.02 * height) & (gap_y < 0) & (width < 0.95 * height)
        fits = is_alive & (is_near | is_stacked | is_tangled) & (width < 1.7 * height)
        fits[k] = False
        if fits.any():
            other = int(np.where(fits, np.maximum(gap_y, 0) + gap_x, np.inf).argmin())
            boxes[other] = union[other]
            members[other] += members.pop(k)
            is_alive[k] = False
    return [(boxes[k].tolist(), group) for k, group in members.items()]


def _in_rows(marks: list[Mark]) -> list[list[Mark]]:
    """Each mark continues the row whose last mark is level with it, so rows may slope."""

    def middle(mark: Mark) -> float:
        return mark.top + len(mark.mask) / 2

    rows: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.left + mark.mask.shape[1] / 2):
        row = min(rows, key=lambda row: abs(middle(row[-1]) - middle(mark)), default=None)
        if row and abs(middle(row[-1]) - middle(mark)) < 0.4 * (len(row[-1].mask) + len(mark.mask)):
            row.append(mark)
        else:
            rows.append([mark])
    return sorted(rows, key=lambda row: np.mean(list(map(middle, row))))
