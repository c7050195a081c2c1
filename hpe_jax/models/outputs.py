"""From a network's raw outputs to degrees and classes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.geometry.angles import MIRROR_SIGNS, columns
from hpe_jax.geometry.rotations import to_angles
from hpe_jax.models.pose import Pose, average_poses, decode_pose, mirror_pose
from hpe_jax.models.spec import ModelSpec


class Outputs(NamedTuple):
    """One network's outputs for its K angles. A kind that it does not give is None."""

    degrees: jax.Array | None  # [N, K]; with bins, their mean, which has a gradient
    bins: jax.Array | None  # log probabilities [N, K, bins], spread evenly over the range
    classes: jax.Array | None  # log probabilities [N, K, 3]
    pose: Pose | None = None


def bin_centres(count: int) -> np.ndarray:
    """In units of an angle's range."""
    return np.linspace(-1, 1, count, dtype=np.float32)


def decode(spec: ModelSpec, angles: tuple[str, ...], raw: jax.Array) -> Outputs:
    if spec.gives_pose:
        return Outputs(None, None, None, decode_pose(raw))
    if spec.activation != "linear":
        raw = jax.nn.sigmoid(raw) if spec.activation == "sigmoid" else jnp.tanh(raw)
    values = raw.reshape(len(raw), len(angles), -1)
    scale, zero = spec.output_scale(angles)
    classes = jax.nn.log_softmax(values[..., -3:]) if spec.gives_classes else None
    if not spec.gives_angles:
        return Outputs(None, None, classes)
    if not spec.bins:
        return Outputs((values[..., 0] - zero) * scale, None, classes)
    bins = jax.nn.log_softmax(values[..., : spec.bins])
    return Outputs(jnp.exp(bins) @ bin_centres(spec.bins) * scale, bins, classes)


def average_mirrored(outputs: Outputs, angles: tuple[str, ...]) -> Outputs:
    """Merges each even row with the next, which holds the same face mirrored."""
    if outputs.pose is not None:
        plain, mirrored = (Pose(*(part[start::2] for part in outputs.pose)) for start in (0, 1))
        return outputs._replace(pose=average_poses(plain, mirror_pose(mirrored)))
    signs = np.array(MIRROR_SIGNS, np.float32)[columns(angles)]

    def merge(values: jax.Array) -> jax.Array:
        plain, mirrored = values[::2], values[1::2]
        if values.ndim == 2:
            return (plain + mirrored * signs) / 2
        mirrored = jnp.where(signs[:, None] < 0, mirrored[..., ::-1], mirrored)
        return jnp.logaddexp(plain, mirrored) - np.log(2)

    return jax.tree.map(merge, outputs)


def best_degrees(spec: ModelSpec, angles: tuple[str, ...], outputs: Outputs) -> jax.Array | None:
    """With bins, their median: the answer of least expected absolute error."""
    if outputs.pose is not None:
        return to_angles(outputs.pose.rotation, spec.euler_order)[:, np.array(columns(angles))]
    if outputs.bins is None:
        return outputs.degrees
    mass = jnp.exp(outputs.bins)
    # The share of each bin that lies below the median; their sum is its place among the bins.
    below = jnp.clip((0.5 - (jnp.cumsum(mass, axis=-1) - mass)) / (mass + 1e-12), 0, 1)
    return (2 * (below.sum(axis=-1) - 0.5) / (spec.bins - 1) - 1) * spec.output_scale(angles)[0]
