"""Euler angles and rotation matrices, for NumPy and JAX arrays alike.

With x right, y up and z towards the viewer, the two orders are
`xyz`: R = Rx(-pitch) Ry(-yaw) Rz(-roll), and `yxz`: R = Ry(-yaw) Rx(-pitch) Rz(-roll).
"""

import math
from typing import Any

Array = Any  # NumPy or JAX: results are of the kind given
_RADIAN = 180 / math.pi
_ANGLE_ABOUT = {"y": 0, "x": 1, "z": 2}
_PLANE = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}


def _about(axis: str, degrees: Array) -> Array:
    xp = degrees.__array_namespace__()
    cos, sin = xp.cos(degrees / _RADIAN), xp.sin(degrees / _RADIAN)
    i, j = _PLANE[axis]
    plane = {(i, i): cos, (j, j): cos, (i, j): -sin, (j, i): sin}
    cells = [plane.get((r, c), xp.full_like(cos, r == c)) for r in range(3) for c in range(3)]
    return xp.stack(cells, axis=-1).reshape(*degrees.shape, 3, 3)


def to_matrix(angles: Array, order: str) -> Array:
    """[..., 3] yaw, pitch, roll to [..., 3, 3]."""
    first, second, third = (_about(axis, -angles[..., _ANGLE_ABOUT[axis]]) for axis in order)
    return first @ second @ third


def to_angles(matrix: Array, order: str) -> Array:
    """Of the two Euler solutions the more upright, whose angles are smaller. Yaw may pass 90."""
    xp = matrix.__array_namespace__()
    nose_x, nose_y, nose_z = (matrix[..., row, 2] for row in range(3))
    if order == "xyz":
        yaw = xp.atan2(-nose_x, xp.hypot(nose_y, nose_z)) * _RADIAN
        pitch = xp.atan2(nose_y, nose_z) * _RADIAN
        other_yaw, other_pitch = 180 - yaw, pitch + 180
    else:
        yaw = xp.atan2(-nose_x, nose_z) * _RADIAN
        pitch = xp.atan2(nose_y, xp.hypot(nose_x, nose_z)) * _RADIAN
        other_yaw, other_pitch = yaw + 180, 180 - pitch
    # Roll is whatever turn remains, which stays right at gimbal lock too.
    rest = to_matrix(xp.stack([yaw, pitch, xp.zeros_like(yaw)], axis=-1), order).mT @ matrix
    roll = xp.atan2(rest[..., 0, 1], rest[..., 0, 0]) * _RADIAN
    one = xp.stack([yaw, pitch, roll], axis=-1)
    other = wrap(xp.stack([other_yaw, other_pitch, roll + 180], axis=-1))
    tilts = [xp.sum(xp.abs(each), axis=-1, keepdims=True) for each in (one, other)]
    return xp.where(tilts[0] <= tilts[1], one, other)


def wrap(degrees: Array) -> Array:
    return (degrees + 180) % 360 - 180


def reorder(angles: Array, order: str, new_order: str) -> Array:
    """The same rotations in another order. A missing angle counts as zero, and stays missing."""
    if order == new_order:
        return angles
    xp = angles.__array_namespace__()
    converted = to_angles(to_matrix(xp.nan_to_num(angles), order), new_order)
    return xp.where(xp.isnan(angles), xp.nan, converted)


def complete(angles: Array, matrix: Array, order: str) -> Array:
    """The rotations of `angles`, with each missing angle taken from `matrix`."""
    xp = matrix.__array_namespace__()
    return to_matrix(xp.where(xp.isnan(angles), to_angles(matrix, order), angles), order)


def geodesic(first: Array, second: Array) -> Array:
    """Degrees of the shortest turn between rotation matrices."""
    xp = first.__array_namespace__()
    chord = xp.sqrt(xp.sum((first - second) ** 2, axis=(-2, -1)) / 8)
    return 2 * xp.asin(xp.clip(chord, 0, 1)) * _RADIAN
