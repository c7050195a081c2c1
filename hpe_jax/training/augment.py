"""Random changes to training faces, made on the device. A setting of zero costs nothing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.geometry.angles import MIRROR_SIGNS
from hpe_jax.geometry.crop import GRID, SIDE, Crop, normalise, sample, warped_grid
from hpe_jax.geometry.landmarks import MIRRORED
from hpe_jax.geometry.rotations import Array, to_matrix
from hpe_jax.models.layers import layer_scope
from hpe_jax.models.spec import ModelSpec
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.tilting import tilt

_DRAWS = {"warp": 7, "light": 3, "cutout": 5, "background": 8, "faceless": 3, "quality": 4}
_ACROSS, _DOWN = 2 * GRID[None, None, :, None], 2 * GRID[None, :, None, None]  # -1 to 1


class Block(NamedTuple):
    """Faces on the device. Places are in sides of the box, from its centre."""

    patches: Array  # uint8, in the model's colours
    angles: Array
    photo: Array  # [N, 2, 2]: the corners of the part of the patch that is no padding
    landmarks: Array  # [N, 21, 2]


class Targets(NamedTuple):
    """What holds for the changed faces. Places are as in Pose."""

    angles: jax.Array  # before the turn, which would mix a missing angle into the others
    turn: jax.Array  # [N, 3, 3]: takes the rotation of those angles to the one that is shown
    mirrored: jax.Array
    box: jax.Array
    landmarks: jax.Array
    has_face: jax.Array


def draw(key: jax.Array, count: int) -> jax.Array:
    """A row of numbers in -1..1 for each face."""
    return jax.random.uniform(key, (count * sum(_DRAWS.values()),), minval=-1).reshape(count, -1)


@layer_scope("augmentation")
def augment(
    recipe: Recipe, spec: ModelSpec, key: jax.Array, draws: jax.Array, faces: Block
) -> tuple[jax.Array, Targets]:
    """The network's input, and its targets. The key draws the grain that all faces share."""
    parts = jnp.split(draws.T, np.cumsum(list(_DRAWS.values()))[:-1])
    crop, random = spec.crop, dict(zip(_DRAWS, parts, strict=True))
    warps, targets = _geometry(recipe, crop, random["warp"], faces)
    flow: Any = (0, 0)
    if recipe.tilt:
        rotations = targets.turn @ to_matrix(targets.angles, spec.euler_order)
        degrees = recipe.tilt * (random["warp"][5:] * jnp.abs(random["warp"][5:])).T
        flow, tilts, landmarks = tilt(degrees, rotations, targets.box, targets.landmarks)
        targets = targets._replace(turn=tilts @ targets.turn, landmarks=landmarks)
    # Half of the faceless pictures are close-ups of anything in the patch; the rest are background.
    chance, kind, size = random["faceless"]
    faceless = (chance + 1) / 2 < recipe.faceless
    if recipe.faceless:
        close_up = warps * jnp.stack([0.2 + 0.1 * size] * 2 + [4 + 0 * size], axis=-1)[:, None]
        warps = jnp.where((faceless & (kind < 0))[:, None, None], close_up, warps)
    moves = recipe.mirror, recipe.zoom, recipe.shift, recipe.turn, recipe.tilt, recipe.faceless
    pixels = sample(faces.patches, crop, warps if any(moves) else None, flow)

    random = {name: values[..., None, None, None] for name, values in random.items()}
    if recipe.backgrounds or recipe.faceless:
        shown = jnp.where(faceless & (kind >= 0), 0.0, 1.0)[:, None, None, None]
        if recipe.backgrounds:
            shown *= _photo_mask(warps, faces.photo / crop.margin, random["background"][:5])
        behind = _backgrounds(pixels, random["background"][5:])
        pixels = jax.lax.optimization_barrier(behind + shown * (pixels - behind))
    pixels = _cut_out(recipe, _relight(recipe, pixels, random["light"]), random["cutout"])
    pixels = _degrade(recipe, pixels, key, random["quality"])
    images = jax.lax.optimization_barrier(normalise(pixels, crop))
    return images, targets._replace(has_face=~faceless)


def _geometry(
    recipe: Recipe, crop: Crop, random: jax.Array, faces: Block
) -> tuple[jax.Array, Targets]:
    mirrored, zoom = (random[0] < 0) & recipe.mirror, recipe.zoom * random[1]
    shift, turn = recipe.shift * random[2:4].T, recipe.turn * random[4] * jnp.abs(random[4])
    cos, sin = jnp.cos(jnp.radians(turn)), jnp.sin(jnp.radians(turn))
    flip = jnp.where(mirrored, -1, 1)
    frame = jnp.stack([flip * cos, -flip * sin, sin, cos], axis=-1).reshape(-1, 2, 2)
    warps = jnp.concatenate([frame * jnp.exp(zoom)[:, None, None], shift[..., None]], axis=-1)

    def into_crop(places: jax.Array) -> jax.Array:
        return (places / crop.margin - shift[:, None]) @ frame * jnp.exp(-zoom)[:, None, None]

    swapped = faces.landmarks[:, np.array(MIRRORED)]
    centre = into_crop(jnp.zeros_like(shift)[:, None])[:, 0]
    return warps, Targets(
        jnp.where(mirrored[:, None], faces.angles * np.float32([MIRROR_SIGNS]), faces.angles),
        to_matrix(turn[:, None] * np.float32([0, 0, -1]), "xyz"),
        mirrored,
        jnp.column_stack([centre, -zoom - np.log(crop.margin)]),
        into_crop(jnp.where(mirrored[:, None, None], swapped, faces.landmarks)),
        jnp.ones_like(mirrored),
    )


def _photo_mask(warps: jax.Array, photo: jax.Array, random: jax.Array) -> jax.Array:
    """1 in the photo, 0 in padding. Its edge wanders, or it would give the box and roll away."""
    (x, y), corners = warped_grid(warps), photo.reshape(-1, 4).T[..., None, None]
    inside = jnp.minimum(
        jnp.minimum(x - corners[0], corners[2] - x), jnp.minimum(y - corners[1], corners[3] - y)
    )
    waves = jnp.sin(5 * random[0] * _ACROSS + 3 * random[1])
    waves += jnp.sin(5 * random[2] * _DOWN + 3 * random[3])
    inset = jax.lax.optimization_barrier(0.02 * (2 + waves) + 0.03 * random[4])
    return jnp.clip((inside[..., None] - inset) / 0.04 + 0.5, 0, 1)


def _backgrounds(pixels: jax.Array, random: jax.Array) -> jax.Array:
    """Another picture with its corners brought to the middle, streaks of it, or one shade."""
    kind, brightness, direction = random
    other = jax.lax.optimization_barrier(jnp.roll(pixels, (2, SIDE // 2, SIDE // 2), (0, 1, 2)))
    other = jax.lax.optimization_barrier(other.swapaxes(1, 2))
    streaks = jnp.where(direction < 0, other[:, :1], other[:, :, :1])
    shade = 255 * jnp.clip(0.4 + 0.6 * brightness, 0, 1)
    return jnp.where(kind < -0.6, shade, jnp.where(kind < -0.2, streaks, other))


def _relight(recipe: Recipe, pixels: jax.Array, random: jax.Array) -> jax.Array:
    if recipe.gamma:
        pixels = 255 * jnp.exp(jnp.log((pixels + 1) / 256) * jnp.exp(recipe.gamma * random[0]))
    if recipe.shading:
        pixels *= 1 + recipe.shading * (random[1] * _ACROSS + random[2] * _DOWN)
    return pixels


def _cut_out(recipe: Recipe, pixels: jax.Array, random: jax.Array) -> jax.Array:
    if not recipe.cutout:
        return pixels
    x, y, width, height, fill = random
    columns = jnp.abs(_ACROSS - x) < recipe.cutout * jnp.abs(width)
    rows = jnp.abs(_DOWN - y) < recipe.cutout * jnp.abs(height)
    return jnp.where(columns & rows, 255 * jnp.abs(fill), pixels)


def _degrade(recipe: Recipe, pixels: jax.Array, key: jax.Array, random: jax.Array) -> jax.Array:
    """Each fault spares half of the faces, and is mostly slight on the others."""
    ghost, blur, darkness, noise = jnp.square(jnp.maximum(random, 0))
    if recipe.ghost:
        other = jax.lax.optimization_barrier(jnp.roll(pixels, 4, axis=0))
        pixels += recipe.ghost * ghost * (other - pixels)
    if recipe.blur:
        apart = SIDE * (GRID[:, None] - GRID) / (recipe.blur * blur[:, 0] + 0.1)
        bells = jax.nn.softmax(-0.5 * jnp.square(apart))[:, None]
        pixels = (bells @ pixels.transpose(0, 3, 1, 2) @ bells.mT).transpose(0, 2, 3, 1)
    if recipe.darkness:
        pixels *= jnp.exp(-recipe.darkness * darkness)
    if recipe.noise:
        grain = jax.random.normal(key, (SIDE * SIDE,)).reshape(1, SIDE, SIDE, 1)
        pixels += recipe.noise * noise * jax.lax.optimization_barrier(grain)
    return pixels
