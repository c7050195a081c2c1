"""The outputs of a network that predicts a whole rotation, with a box and an uncertainty."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.geometry.landmarks import LANDMARKS, MIRRORED

POSE_OUTPUTS = 10 + 2 * LANDMARKS
RADIUS_OUTPUT = 9  # the uncertainty's logarithm, so calibrating adds to its bias
COVERAGE = 0.9  # the share of true poses that lie within the uncertainty


class Pose(NamedTuple):
    """Places are in sides of the crop, from its centre, with y down."""

    rotation: jax.Array  # [N, 3, 3]
    box: jax.Array  # [N, 3]: the centre, and the logarithm of the side
    log_radius: jax.Array  # [N], of degrees
    landmarks: jax.Array  # [N, 21, 2]; they only help training


def _unit(vectors: jax.Array) -> jax.Array:
    return vectors * jax.lax.rsqrt(jnp.sum(jnp.square(vectors), axis=-1, keepdims=True) + 1e-12)


def nearest_rotation(right: jax.Array, up: jax.Array) -> jax.Array:
    """From the head's x and y axes [..., 3], which are made square by moving both alike."""
    right, up = _unit(right), _unit(up)
    between, across = _unit(right + up) * 0.5**0.5, _unit(right - up) * 0.5**0.5
    right, up = between + across, between - across
    return jnp.stack([right, up, jnp.cross(right, up)], axis=-1)


def decode_pose(raw: jax.Array) -> Pose:
    """Zeros are a frontal face in the middle."""
    axes = raw[:, :6] + np.float32([1, 0, 0, 0, 1, 0])
    return Pose(
        nearest_rotation(axes[:, :3], axes[:, 3:]),
        raw[:, 6:9] / 4,
        raw[:, RADIUS_OUTPUT] + np.log(np.float32(20)),
        raw[:, 10:].reshape(-1, LANDMARKS, 2) / 4,
    )


def mirror_pose(pose: Pose) -> Pose:
    flip = np.float32([-1, 1, 1])
    return Pose(
        pose.rotation * np.outer(flip, flip),
        pose.box * flip,
        pose.log_radius,
        pose.landmarks[:, np.array(MIRRORED)] * flip[:2],
    )


def average_poses(one: Pose, other: Pose) -> Pose:
    mean = jax.tree.map(lambda a, b: (a + b) / 2, one, other)
    return mean._replace(rotation=nearest_rotation(mean.rotation[..., 0], mean.rotation[..., 1]))
