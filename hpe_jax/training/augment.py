"""Random changes to training faces, made on the device. A setting of zero costs nothing."""

import jax
import jax.numpy as jnp

from hpe_jax.geometry.angles import MIRROR_SIGNS
from hpe_jax.geometry.crop import SIDE, Crop, normalise, sample
from hpe_jax.models.layers import layer_scope
from hpe_jax.training.recipes import Recipe


def draw(key: jax.Array, count: int) -> jax.Array:
    """All the randomness that `augment` needs: a row of numbers in -1..1 for each face."""
    return jax.random.uniform(key, (12 * count,), minval=-1).reshape(12, -1).T


@layer_scope("augmentation")
def augment(
    recipe: Recipe, crop: Crop, draws: jax.Array, patches: jax.Array, angles: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The network's input, and the angles that now hold for it."""
    draws, warps = draws.T, None
    if recipe.mirror or recipe.zoom or recipe.shift:
        mirrored = (draws[0] < 0) & recipe.mirror
        warps = _warps(mirrored, jnp.exp(recipe.zoom * draws[1]), recipe.shift * draws[2:4])
        angles = jnp.where(mirrored[:, None], angles * jnp.array([MIRROR_SIGNS]), angles)
    pixels = sample(patches, crop, warps)

    gamma, slope_x, slope_y, x, y, width, height, fill = draws[4:, :, None, None, None]
    grid = (jnp.arange(SIDE) + 0.5) * 2 / SIDE - 1
    across, down = grid[None, None, :, None], grid[None, :, None, None]
    if recipe.gamma:
        pixels = 255 * jnp.exp(jnp.log((pixels + 1) / 256) * jnp.exp(recipe.gamma * gamma))
    if recipe.shading:
        pixels *= 1 + recipe.shading * (slope_x * across + slope_y * down)
    if recipe.cutout:
        columns = jnp.abs(across - x) < recipe.cutout * jnp.abs(width)
        rows = jnp.abs(down - y) < recipe.cutout * jnp.abs(height)
        pixels = jnp.where(columns & rows, 255 * jnp.abs(fill), pixels)
    return jax.lax.optimization_barrier(normalise(pixels, crop)), angles


def _warps(mirrored: jax.Array, scale: jax.Array, shift: jax.Array) -> jax.Array:
    zero = jnp.zeros_like(scale)
    cells = [jnp.where(mirrored, -scale, scale), zero, shift[0], zero, scale, shift[1]]
    return jnp.stack(cells, axis=-1).reshape(-1, 2, 3)
