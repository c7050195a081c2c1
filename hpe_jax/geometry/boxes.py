"""Face boxes, and the patch that is cut around one.

A box is x, y, width, height in pixels, from the top left corner. A patch is what data sets store
and crops are sampled from: the face's square box in its middle, and context around that.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

PATCH_SIDE = 128
BOX_SIDE = 64  # the box's side inside a patch

Box = tuple[float, float, float, float]


def square(box: Box) -> Box:
    """The square of the box's longer side, about its centre."""
    x, y, width, height = box
    side = max(width, height)
    return x + (width - side) / 2, y + (height - side) / 2, side, side


def bounding_square(points: np.ndarray) -> Box:
    """Of points [count, 2]. That of a face's 68 3D landmarks is its standard box."""
    (x, y), (width, height) = points.min(axis=0), np.ptp(points, axis=0)
    return square((x, y, width, height))


def restyle(box: Box, scale: float, lower: float) -> Box:
    """The box's square, scaled, with its centre lowered by a share of its side."""
    x, y, side, _ = square(box)
    inset = side * (1 - scale) / 2
    return x + inset, y + inset + lower * side, side * scale, side * scale


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[N, M]: the area that two boxes share, as a share of the smaller."""
    a, b = boxes[:, None], others[None]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0).prod(axis=-1)
    return shared / np.minimum(a[..., 2] * a[..., 3], b[..., 2] * b[..., 3])


def touches(boxes: np.ndarray, image: np.ndarray, share: float = 0.1) -> np.ndarray:
    """Marks the boxes of a sound size that have this share of each side in the image."""
    rows, columns = image.shape[:2]
    marks = [
        2 <= min(width, height) <= max(width, height) <= 8 * max(rows, columns)
        and min(x + width, columns) - max(x, 0) >= max(share * width, 1)
        and min(y + height, rows) - max(y, 0) >= max(share * height, 1)
        and math.isfinite(x + y + width + height)
        for x, y, width, height in boxes.tolist()  # few, and NumPy is slower for few
    ]
    return np.array(marks, bool)


def central_square(image: np.ndarray) -> Box:
    height, width = image.shape[:2]
    side = min(height, width)
    return (width - side) / 2, (height - side) / 2, side, side


def _resize(region: np.ndarray, pixels: int) -> np.ndarray:
    """By area. A large square is brought to a power of two and then halved, which is far faster."""
    if (halvings := math.ceil(math.log2(len(region) / pixels)) - 1) < 1:
        method = cv2.INTER_AREA if len(region) >= pixels else cv2.INTER_LINEAR
        return cv2.resize(region, (pixels, pixels), interpolation=method)
    region = cv2.resize(region, (pixels << halvings, pixels << halvings))
    for _ in range(halvings):
        region = cv2.resize(region, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return region


def cut_patch(
    image: np.ndarray,
    box: Box,
    margin: float = PATCH_SIDE / BOX_SIDE,
    pixels: int = PATCH_SIDE,
    recolour: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> tuple[np.ndarray, Box]:
    """The patch around a box, and that box squared and moved to whole pixels of the image.

    The image's edge is repeated where the patch leaves it. The box must overlap the image.
    `recolour` is given only the part that is needed, before it is resized.
    """
    x, y, side, _ = square(box)
    span = round(side * margin)
    left, top = round(x + (side - span) / 2), round(y + (side - span) / 2)
    inside = recolour(image[max(top, 0) : top + span, max(left, 0) : left + span])
    above, before = max(-top, 0), max(-left, 0)
    if (step := min(span // 512, *inside.shape[:2])) > 1:  # so that little padding is ever made
        origin = np.array([left + before, top + above, 0, 0])
        small = cv2.resize(inside, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        patch, found = cut_patch(small, tuple(((x, y, side, side) - origin) / step), margin, pixels)
        return patch, tuple(np.multiply(found, step) + origin)
    below, after = span - above - inside.shape[0], span - before - inside.shape[1]
    if inside.shape[:2] != (span, span):
        inside = cv2.copyMakeBorder(inside, above, below, before, after, cv2.BORDER_REPLICATE)
    patch = _resize(inside, pixels)
    side = span / margin
    return patch, (left + (span - side) / 2, top + (span - side) / 2, side, side)


def to_patch(points: np.ndarray, box: Box | np.ndarray) -> np.ndarray:
    """Image points [..., 2] in the pixels of the patch that `cut_patch` returned with `box`."""
    square = np.asarray(box)
    return (points - square[..., :2]) * BOX_SIDE / square[..., 2:] + (PATCH_SIDE - BOX_SIDE) / 2


def from_patch(boxes: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Boxes [N, 4] in the pixels of patches, back in those of the image."""
    scale, inset = squares[:, 2:3] / BOX_SIDE, (PATCH_SIDE - BOX_SIDE) / 2
    return (boxes - (inset, inset, 0, 0)) * scale + squares * (1, 1, 0, 0)
