"""The one crop function: from patches to a network's input, in training and in use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from etils.epy import lazy_imports

from hpe_jax.geometry.boxes import BOX_SIDE, PATCH_SIDE
from hpe_jax.geometry.rotations import Array

with lazy_imports():  # the estimator starts without JAX
    import jax
    import jax.numpy as jnp

SIDE = 64
GRID = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE - 0.5  # pixel centres, in crop sides


@dataclass(frozen=True)
class Crop:
    """Preprocessing, as saved with a model. The recipe's fields of these names explain them."""

    framing: str
    margin: float
    colour: str
    pixel_scale: float

    @property
    def channels(self) -> int:
        return 1 if self.colour == "grey" else 3


def in_colours(image: np.ndarray, crop: Crop) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if crop.colour == "grey" else cv2.COLOR_RGB2BGR)


def convert_colour(patches: np.ndarray, crop: Crop) -> np.ndarray:
    """RGB patches as uint8 [N, side, side, channels], done once before they go to the device."""
    rows = in_colours(patches.reshape(-1, PATCH_SIDE, 3), crop)
    return rows.reshape(*patches.shape[:3], crop.channels)


def warped_grid(warps: jax.Array, flow: Any = (0, 0)) -> list[jax.Array]:
    """The x and the y [N, SIDE, SIDE] of the place that each pixel shows."""
    x, y = GRID - flow[0], GRID[:, None] - flow[1]
    rows = (warps[:, axis].T[..., None, None] for axis in (0, 1))
    return [across * x + down * y + offset for across, down, offset in rows]


def sample_planes(planes: Array, crop: Crop) -> Array:
    """What `sample` gives with no warp, for float [N, channels, 128, 128] of any array kind."""
    places = np.clip((PATCH_SIDE - 1) / 2 + crop.margin * BOX_SIDE * GRID, 0, PATCH_SIDE - 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(PATCH_SIDE, dtype="f")), 0)
    return weights @ (planes @ weights.T)


def sample(
    patches: jax.Array, crop: Crop, warps: jax.Array | None = None, flow: Any = (0, 0)
) -> jax.Array:
    """Float pixels [N, SIDE, SIDE, channels] in 0..255.

    `warps` [N, 2, 3] take a crop's (x, y, 1) to the place that it shows. Both are measured from
    the centre in crop sides, with y down. `flow` [2, N, SIDE, SIDE] then bends the picture: it is
    how far each pixel has come, across and down.
    """
    count, *_, channels = patches.shape
    span = crop.margin * BOX_SIDE
    if warps is None:
        if span == SIDE:
            start = (PATCH_SIDE - SIDE) // 2
            return patches[:, start : start + SIDE, start : start + SIDE].astype(jnp.float32)
        planes = patches.transpose(0, 3, 1, 2).astype(jnp.float32)
        return jax.lax.optimization_barrier(sample_planes(planes, crop).transpose(0, 2, 3, 1))

    def locate(place: jax.Array) -> tuple[jax.Array, jax.Array]:
        position = jnp.clip((PATCH_SIDE - 1) / 2 + span * place, 0, PATCH_SIDE - 1)
        whole = jnp.minimum(position.astype(jnp.int32), PATCH_SIDE - 2)
        return whole, (position - whole)[..., None]

    (x, right), (y, lower) = map(locate, warped_grid(warps, flow))
    corner = (jnp.arange(count)[:, None, None] * PATCH_SIDE + y) * PATCH_SIDE + x
    pixels = patches.reshape(-1, channels)
    a, b, c, d = (
        pixels.at[corner + offset].get(mode="promise_in_bounds").astype(jnp.float32)
        for offset in (0, 1, PATCH_SIDE, PATCH_SIDE + 1)
    )
    top, bottom = a + (b - a) * right, c + (d - c) * right
    # Without the barrier XLA repeats the gathers in every reader.
    return jax.lax.optimization_barrier(top + (bottom - top) * lower)


def normalise(pixels: Array, crop: Crop) -> Array:
    return (pixels - 127) * crop.pixel_scale
