"""The losses. A missing label (NaN) adds nothing to a loss or its gradient."""

import jax
import jax.numpy as jnp

from hpe_jax.geometry.directions import classify
from hpe_jax.models.model import Outputs, Params
from hpe_jax.training.recipes import Recipe


def angle_loss(kind: str, errors: jax.Array, known: jax.Array) -> jax.Array:
    """Of errors [N, K] in units of the network's output."""
    if kind == "squares":
        return jnp.sum(jnp.square(errors), where=known) / 2
    return jnp.sum(jnp.abs(errors), where=known) / jnp.maximum(known.sum(), 1)


def class_loss(logits: jax.Array, classes: jax.Array, known: jax.Array, balance: bool) -> jax.Array:
    """Mean softmax cross-entropy of logits [N, K, 3]."""
    weights = jax.nn.one_hot(classes, 3) * known[..., None]
    if balance:
        weights /= jnp.maximum(weights.sum(axis=0, keepdims=True), 1)
    return -jnp.sum(weights * jax.nn.log_softmax(logits)) / jnp.maximum(weights.sum(), 1)


def total_loss(
    recipe: Recipe, params: Params, outputs: Outputs, labels: jax.Array, scale: jax.Array
) -> jax.Array:
    """`labels` are degrees [N, K], and `scale` is the degrees in a unit of each output."""
    known, labels = ~jnp.isnan(labels), jnp.nan_to_num(labels)
    loss = jnp.zeros(())
    if outputs.degrees is not None:
        loss += angle_loss(recipe.loss, (outputs.degrees - labels) / scale[None], known)
    if outputs.logits is not None:
        classes = classify(labels, recipe.class_edges)
        loss += class_loss(outputs.logits, classes, known, recipe.class_balance)
    if recipe.l2:
        squares = sum(jnp.sum(jnp.square(layer["kernel"])) for layer in params.values())
        loss += recipe.l2 * squares / 2
    return loss
