"""Turns a face out of the picture's plane, by bending the picture as its landmarks would move.

One photo then shows its face in many poses, so a network cannot learn the pose from who it is.
"""

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.geometry.crop import GRID
from hpe_jax.geometry.landmarks import SKETCH
from hpe_jax.geometry.rotations import to_matrix

_REACH = 0.2  # of a landmark's pull on the pixels about it, in sides of the box
_UP = np.float32([1, -1])  # pictures have y down, and rotations have it up


def tilt(
    degrees: jax.Array, rotations: jax.Array, boxes: jax.Array, landmarks: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The crop's flow, the turns as matrices, and the moved landmarks. Places are as in Pose.

    `degrees` [N, 2] are yaw and pitch. A face that lacks an angle or a landmark is left as it is.
    """
    whole = ~(jnp.isnan(rotations).any(axis=(1, 2)) | jnp.isnan(landmarks).any(axis=(1, 2)))
    turns = to_matrix(jnp.pad(degrees * whole[:, None], ((0, 0), (0, 1))), "xyz")
    towards_us, side = jnp.nan_to_num(rotations[:, 2]), jnp.exp(boxes[:, 2:])
    flat = (jnp.nan_to_num(landmarks) - boxes[:, None, :2]) * _UP
    points = jnp.concatenate([flat, (towards_us @ SKETCH.T * side)[..., None]], axis=-1)
    moves = ((points @ turns.mT)[..., :2] - flat) * _UP

    def pull(distances: jax.Array) -> jax.Array:
        return jnp.exp(-0.5 * jnp.square(distances / (_REACH * side[..., None])))

    # Gaussian-process interpolation of the moves. Those on the head's far side count for little.
    x, y = jnp.moveaxis(jnp.nan_to_num(landmarks) + moves, -1, 0)[..., None]
    doubt = 0.02 + jnp.square(10 * jax.nn.relu(-SKETCH[:, 0] * towards_us[:, :1] - 0.06))
    kernel = pull(x - x.mT) * pull(y - y.mT) + doubt[..., None] * np.eye(len(SKETCH), dtype="f")
    weights = jnp.moveaxis(jnp.linalg.solve(kernel, moves), -1, 0)[..., None]
    return pull(y - GRID).mT @ (weights * pull(x - GRID)), turns, landmarks + moves
