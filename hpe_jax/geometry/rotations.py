"""Euler angles and rotation matrices, for NumPy, JAX and ONNX arrays alike.

With x right, y up and z towards the viewer, the two orders are
`xyz`: R = Rx(-pitch) Ry(-yaw) Rz(-roll), and `yxz`: R = Ry(-yaw) Rx(-pitch) Rz(-roll).
"""

import math
from typing import Any

import numpy as np

Array = Any  # any with an array namespace: results are of the kind given
MIRROR = np.float32(np.outer([-1, 1, 1], [-1, 1, 1]))  # multiplies a matrix, cell by cell
_RADIAN = 180 / math.pi
# Degrees by which the second Euler solution must be smaller. Near profile, with pitch and roll
# about 90, neither is upright, and a face is far more often short of profile than past it.
_CLEARLY = 60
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
    """Of the two Euler solutions the clearly more upright, if there is one. Yaw may pass 90."""
    xp = matrix.__array_namespace__()
    x, y, z = (matrix[..., row, :] for row in range(3))
    nose_x, nose_y, nose_z = x[..., 2], y[..., 2], z[..., 2]
    # Roll is whatever turn remains, which stays right at gimbal lock too.
    if order == "xyz":
        yaw, pitch = xp.atan2(-nose_x, xp.hypot(nose_y, nose_z)), xp.atan2(nose_y, nose_z)
        depth, signs = xp.sin(pitch)[..., None] * y + xp.cos(pitch)[..., None] * z, (-1, 1, 1)
    else:
        yaw, pitch = xp.atan2(-nose_x, nose_z), xp.atan2(nose_y, xp.hypot(nose_x, nose_z))
        depth, signs = z, (1, -1, 1)
    rest = xp.cos(yaw)[..., None] * x + xp.sin(yaw)[..., None] * depth
    one = xp.stack([yaw, pitch, xp.atan2(rest[..., 1], rest[..., 0])], axis=-1) * _RADIAN
    other = wrap(one * np.float32(signs) + 180)
    gain = xp.sum(xp.abs(one) - xp.abs(other), axis=-1, keepdims=True)
    return xp.where(gain > _CLEARLY, other, one)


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
