"""Winograd's F(4x4, 3x3), after Lavin and Gray (2016).

It computes a 4x4 tile of a 3x3 convolution with 36 multiplications per channel pair in place of
144. The transforms run along one axis at a time, as sums of whole slices that XLA vectorises.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

TILE = 4
_POINTS = np.array([0, 1, -1, 0.5, -2])  # these round less than the usual 0, +-1, +-2


def _evaluation(terms: int) -> np.ndarray:
    """Evaluates a polynomial at the five points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_KERNEL = np.kron(_evaluation(3), _evaluation(3)).astype(np.float32)
# By the width of a tile on that side of the convolution: 6 pixels go in, and 4 come out.
_TRANSFORMS = {6: np.linalg.inv(_evaluation(6)).T.astype("f"), 4: _evaluation(4).astype("f")}


def _total(terms: list[jax.Array]) -> jax.Array:
    # Without the barrier XLA would repeat these sums in every reader.
    return lax.optimization_barrier(sum(terms[1:], terms[0]))


@partial(jax.custom_vjp, nondiff_argnames="width")
def _to_tiles(lines: jax.Array, width: int) -> jax.Array:
    """[lines, pixels, rest] to [6, lines, tiles, rest], from a window at every fourth pixel."""
    span = lines.shape[1] - width + 1
    columns = _TRANSFORMS[width].T[..., None, None, None]
    return _total([lines[None, :, at : at + span : TILE] * columns[at] for at in range(width)])


@partial(jax.custom_vjp, nondiff_argnames="width")
def _from_tiles(tiles: jax.Array, width: int) -> jax.Array:
    """The transpose of `_to_tiles`. Each is the other's gradient, faster than JAX derives it."""
    _, count, _, rest = tiles.shape
    rows = _TRANSFORMS[width][..., None]
    windows = _total([tiles[point, :, :, None] * rows[point] for point in range(6)])
    lines = windows[:, :, :TILE].reshape(count, -1, rest)
    if width == TILE:
        return lines
    overlaps = jnp.pad(windows[:, :, TILE:], ((0, 0), (1, 0), (0, 2), (0, 0)))
    lines = jnp.pad(lines, ((0, 0), (0, 2), (0, 0)))
    return _total([lines, overlaps.reshape(count, -1, rest)[:, :-2]])


_to_tiles.defvjp(lambda x, w: (_to_tiles(x, w), None), lambda w, _, g: (_from_tiles(g, w),))
_from_tiles.defvjp(lambda x, w: (_from_tiles(x, w), None), lambda w, _, g: (_to_tiles(g, w),))


def transform_kernel(kernel: jax.Array) -> jax.Array:
    """[3, 3, in, out] to [36, in, out]."""
    with jax.ensure_compile_time_eval():  # done once where the weights are constants
        taps = kernel.swapaxes(0, 1).reshape(9, -1)
        return (_KERNEL @ taps).reshape(36, *kernel.shape[2:])


def convolve(padded: jax.Array, transformed_kernel: jax.Array) -> jax.Array:
    """Images [N, side + 2, side + 2, in] to [N, side, side, out]."""
    count, length, _, channels = padded.shape
    across = length // TILE
    tiles = _to_tiles(padded.reshape(count, length, -1), 6)
    tiles = _to_tiles(tiles.reshape(-1, length, channels), 6)
    products = tiles.reshape(36, -1, channels) @ transformed_kernel
    output = _from_tiles(products.reshape(6, 6 * count * across, across, -1), TILE)
    output = _from_tiles(output.reshape(6, count, across, -1), TILE)
    return output.reshape(count, length - 2, length - 2, -1)
