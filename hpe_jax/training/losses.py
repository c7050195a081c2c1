"""The losses. A missing label (NaN) adds nothing to a loss or its gradient."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hpe_jax.geometry.angles import columns
from hpe_jax.geometry.directions import classify
from hpe_jax.geometry.rotations import MIRROR, complete
from hpe_jax.models.layers import layer_scope
from hpe_jax.models.outputs import Outputs, bin_centres
from hpe_jax.models.pose import COVERAGE, Pose
from hpe_jax.models.spec import ModelSpec, Params
from hpe_jax.training.augment import Targets
from hpe_jax.training.recipe import Recipe

_GUESS_DEGREES = 120.0
_RADIUS_WEIGHT = 0.1  # small, so that the uncertainty takes little from the pose


def angle_loss(kind: str, errors: jax.Array, known: jax.Array) -> jax.Array:
    """Of errors [N, K] in units of the network's output."""
    if kind == "squares":
        return jnp.sum(jnp.square(errors), where=known) / 2
    return jnp.sum(jnp.abs(errors), where=known) / jnp.maximum(known.sum(), 1)


def cross_entropy(log_probabilities: jax.Array, weights: jax.Array) -> jax.Array:
    return -jnp.sum(weights * log_probabilities) / jnp.maximum(weights.sum(), 1)


def bin_loss(bins: jax.Array, labels: jax.Array, known: jax.Array, blur: float) -> jax.Array:
    """Against a narrow bell about each label [N, K], given in units of the range."""
    count = bins.shape[-1]
    bins_away = (labels[..., None] - bin_centres(count)) * (count - 1) / 2
    return cross_entropy(bins, jax.nn.softmax(-0.5 * (bins_away / blur) ** 2) * known[..., None])


def class_loss(classes: jax.Array, truth: jax.Array, known: jax.Array, centre: float) -> jax.Array:
    weights = jax.nn.one_hot(truth, 3) * jnp.array([1, centre, 1])
    return cross_entropy(classes, weights * known[..., None])


def _length(vectors: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum(jnp.square(vectors), axis=-1) + 1e-6)  # smooth at zero


def pose_loss(recipe: Recipe, pose: Pose, targets: Targets, order: str) -> jax.Array:
    """Mostly the rotation's error in radians. A missing angle is taken to be the predicted one."""
    rotation = targets.turn.mT @ pose.rotation
    wanted = complete(targets.angles, lax.stop_gradient(rotation), order)
    error = _length((rotation - wanted).reshape(-1, 9)) / np.sqrt(2)
    labelled = ~jnp.isnan(targets.angles).all(axis=1)
    hidden = jnp.isnan(targets.landmarks).any(axis=-1)
    points = _length(pose.landmarks - jnp.nan_to_num(targets.landmarks)) * ~hidden
    on_faces = error * labelled + recipe.landmark_weight * points.mean(axis=1)
    on_faces += recipe.box_weight * _length(pose.box - targets.box)
    if recipe.consistency:
        misses = (rotation - wanted) * jnp.where(targets.mirrored[:, None, None], MIRROR, 1)
        apart = _length((misses[::2] - misses[1::2]).reshape(-1, 9)) / np.sqrt(2)
        on_faces += recipe.consistency * jnp.repeat(
            apart * targets.has_face.reshape(-1, 2).all(1), 2
        )
    # The pinball loss has its least at a quantile. With no face, the pose is as good as a guess.
    degrees = jnp.where(targets.has_face, jnp.degrees(lax.stop_gradient(error)), _GUESS_DEGREES)
    excess = jnp.log(degrees) - pose.log_radius
    pinball = jnp.maximum(COVERAGE * excess, (COVERAGE - 1) * excess) * labelled
    return jnp.mean(on_faces * targets.has_face + _RADIUS_WEIGHT * pinball)


@layer_scope("loss")
def total_loss(
    recipe: Recipe,
    spec: ModelSpec,
    angles: tuple[str, ...],
    params: Params,
    outputs: Outputs,
    targets: Targets,
) -> jax.Array:
    """Of the one network that gives `angles`."""
    labels, scale = targets.angles[:, columns(angles)], spec.output_scale(angles)[0]
    known, labels = ~jnp.isnan(labels), jnp.nan_to_num(labels)
    loss = jnp.zeros(())
    if outputs.pose is not None:
        loss += pose_loss(recipe, outputs.pose, targets, spec.euler_order)
    if outputs.degrees is not None:
        loss += angle_loss(recipe.loss, (outputs.degrees - labels) / scale, known)
    if outputs.bins is not None:
        loss += recipe.bin_weight * bin_loss(outputs.bins, labels / scale, known, recipe.bin_blur)
    if outputs.classes is not None:
        truth = classify(labels, recipe.class_edges)
        loss += recipe.class_weight * class_loss(
            outputs.classes, truth, known, recipe.centre_weight
        )
    if recipe.l2:
        squares = sum(
            jnp.sum(jnp.square(leaf)) for leaf in jax.tree.leaves(params) if leaf.ndim > 1
        )
        loss += recipe.l2 * squares / 2
    return loss
