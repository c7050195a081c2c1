"""The losses. A missing label (NaN) adds nothing to a loss or its gradient."""

import jax
import jax.numpy as jnp

from hpe_jax.geometry.directions import classify
from hpe_jax.models.layers import layer_scope
from hpe_jax.models.model import Params
from hpe_jax.models.outputs import Outputs, bin_centres
from hpe_jax.training.recipes import Recipe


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


@layer_scope("loss")
def total_loss(
    recipe: Recipe, params: Params, outputs: Outputs, labels: jax.Array, scale: jax.Array
) -> jax.Array:
    """`labels` are degrees [N, K], and `scale` is the degrees in a unit of each output."""
    known, labels = ~jnp.isnan(labels), jnp.nan_to_num(labels)
    loss = jnp.zeros(())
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
        squares = sum(jnp.sum(jnp.square(layer["kernel"])) for layer in params.values())
        loss += recipe.l2 * squares / 2
    return loss
