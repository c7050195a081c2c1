"""The outputs of a network that predicts a whole rotation, with a box and an uncertainty."""

from typing import NamedTuple

import numpy as np

from hpe_jax.geometry.landmarks import LANDMARKS, MIRRORED
from hpe_jax.geometry.rotations import Array

POSE_OUTPUTS = 10 + 2 * LANDMARKS
RADIUS_OUTPUT = 9  # the uncertainty's logarithm, so calibrating adds to its bias
COVERAGE = 0.9  # the share of true poses that lie within the uncertainty


class Pose(NamedTuple):
    """Places are in sides of the crop, from its centre, with y down."""

    rotation: Array  # [N, 3, 3]
    box: Array  # [N, 3]: the centre, and the logarithm of the side
    log_radius: Array  # [N], of degrees
    landmarks: Array  # [N, 21, 2]; they only help training


def _unit(vectors: Array) -> Array:
    xp = vectors.__array_namespace__()
    return vectors / xp.sqrt(xp.sum(vectors * vectors, axis=-1, keepdims=True) + 1e-12)


def nearest_rotation(right: Array, up: Array) -> Array:
    """From the head's x and y axes [..., 3], which are made square by moving both alike."""
    xp, right, up = right.__array_namespace__(), _unit(right), _unit(up)
    between, across = _unit(right + up) * 0.5**0.5, _unit(right - up) * 0.5**0.5
    right, up = between + across, between - across
    return xp.stack([right, up, xp.linalg.cross(right, up)], axis=-1)


def decode_pose(raw: Array) -> Pose:
    """Zeros are a frontal face in the middle."""
    axes = raw[:, :6] + np.float32([1, 0, 0, 0, 1, 0])
    return Pose(
        nearest_rotation(axes[:, :3], axes[:, 3:]),
        raw[:, 6:9] / 4,
        raw[:, RADIUS_OUTPUT] + np.log(np.float32(20)),
        raw[:, 10:].reshape(-1, LANDMARKS, 2) / 4,
    )


def mirror_raw(raw: Array) -> Array:
    """The raw outputs that the mirrored face should give."""
    points = 10 + 2 * np.array(MIRRORED)[:, None] + (0, 1)
    signs = [1, -1, -1, -1, 1, 1, -1, 1, 1, 1, *(-1, 1) * LANDMARKS]
    return raw[:, np.append(np.arange(10), points)] * np.float32(signs)
